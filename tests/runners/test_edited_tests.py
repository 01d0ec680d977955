"""Which tests of a changed file count as edited."""

import pytest

from runners.edited_tests import find_test_edits, is_test_edited

SOURCE = '''"""A module docstring."""
import pytest
from lib import add, mul
CASES = [1]
CASES.append(2)

def helper(): return inner()
def inner(): return 1

@pytest.fixture(name="device")
def device_fixture(): return "npu"

def test_helper(): assert helper()
def test_fixture(device): pass
@pytest.mark.usefixtures("device")
def test_fixture_by_name(): pass
@pytest.mark.parametrize("case", CASES)
def test_cases(case): assert mul(case, 1)

class Mixin:
    def test_inherited(self): self.check()

class TestOps(Mixin, Base):
    """A class docstring."""
    size = 2
    def setUp(self): self.value = 0
    def check(self): assert add(1, 1)
    def test_add(self): super(TestOps, self).run_case("first")
    def test_add_out(self): self.check()

class TestOther:
    def check(self): pass
    def test_add(self): self.check()

instantiate_device_type_tests(TestOps, globals(), only_for="npu")
if __name__ == "__main__":
    run_tests()
'''
FUNCTIONS = {"test_helper", "test_fixture", "test_fixture_by_name", "test_cases[2]"}
ADD, ADD_OUT = "TestOpsPRIVATEUSE1::test_add_npu_float32", "TestOpsPRIVATEUSE1::test_add_out_npu"
INHERITED, EXTERNAL = "TestOpsPRIVATEUSE1::test_inherited_npu", "TestOpsPRIVATEUSE1::test_from_another_file"
OPS = {ADD, ADD_OUT, INHERITED, EXTERNAL}
EVERY_TEST = {*FUNCTIONS, *OPS, "TestOther::test_add"}


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("docstring", "comment", set()),
        ("\n", "  # a comment\r\n", set()),
        ("import add, mul", "import add, mul, sub", set()),
        ("class TestOther:", "def test_new(): pass\nclass TestOther:", set()),
        ("return 1", "return 2", {"test_helper"}),
        ('return "npu"', 'return "cpu"', {"test_fixture", "test_fixture_by_name"}),
        ("append(2)", "append(3)", {"test_cases[2]"}),
        ("import add, mul", "import add\nfrom other import mul", {"test_cases[2]"}),
        ("def test_helper", "@pytest.mark.soc('950')\ndef test_helper", {"test_helper"}),
        ('"first"', '"second"', {ADD}),
        ("add(1, 1)", "add(1, 2)", {ADD_OUT, INHERITED, EXTERNAL}),
        ("inherited(self): self", "inherited(self): assert self", {INHERITED}),
        ("self.value = 0", "self.value = 1", OPS),
        ("size = 2", "size = 4", OPS),
        ("size = 2", "size = 2\n    LIMIT = 1", {EXTERNAL}),
        ('only_for="npu"', 'only_for="cpu"', OPS),
        ("CASES = [1]", "CASES = [1]\npytestmark = pytest.mark.soc('950')", EVERY_TEST),
        ("def inner", "@pytest.fixture(autouse=True)\ndef inner", EVERY_TEST),
        ("return 1", "return (", EVERY_TEST),
    ],
)
def test_edit_reaches_only_the_tests_that_use_the_changed_code(old, new, expected):
    assert old in SOURCE
    edits = find_test_edits(SOURCE.encode(), SOURCE.replace(old, new).encode())
    assert {name for name in EVERY_TEST if is_test_edited(edits, name)} == expected


def test_added_test_and_unrecognised_name_count_as_edited():
    edits = find_test_edits(SOURCE.encode(), f"{SOURCE}class TestNew:\n    def test_add(self): pass\n".encode())
    assert all(is_test_edited(edits, name) for name in ("TestNew::test_add", "Generated::test_x", "(file)", None))
    assert not any(is_test_edited({}, name) for name in ("TestNew::test_add", "(file)", None))
