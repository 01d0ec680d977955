import base64
import json
import random
import zlib

import pytest

from runners.footprints.choice import carried, select_by_footprints, to_run_again, voids_every_pass
from runners.footprints.diff import Diff, changed_parts, worth_reading
from runners.footprints.kernel_reads import KernelReads
from runners.footprints.model import MAX_PACKED, Footprint, merged
from runners.footprints.trail import footprint_of
from runners.settings import TestSettings

A, B, CORE = "t/test_a.py", "t/test_b.py", "core/test_core.py"
LIST = "t/.pytorch-disabled-tests.json"
LIBRARY = "def f(): return 1\ndef g(): return 2\n"
TREE = dict.fromkeys([A, B, CORE, "op.cpp", "data.csv", "README.md", "tool.py", "gen/ops.py"], "") | {
    "lib.py": LIBRARY,
    LIST: json.dumps({"test_x (__main__.TestAPRIVATEUSE1)": ["", [""]]}),
}
FOOTPRINTS = {
    A: Footprint({"lib.py": "f", "gen/ops.py": ""}, read=frozenset({"data.csv"}), classes=frozenset({"TestANPU"})),
    B: Footprint({"lib.py": "g", A: ""}, read=frozenset({"op.cpp", "tool.py"}), classes=frozenset({"TestB"})),
    CORE: Footprint(),
}
RULES = TestSettings(fallback=["core/**"], build={"command": "make", "inputs": "gen", "outputs": "out"})
F, G = ({"lib.py": LIBRARY.replace(digit, "3")} for digit in "12")


def diff(changes):
    new = {path: content for path, content in (TREE | changes).items() if content is not None}
    edited = worth_reading(TREE, new, RULES)
    return Diff.between(TREE, new, {p: changed_parts(p, TREE[p].encode(), new[p].encode()) for p in edited})


def picks(changes, footprints=FOOTPRINTS, rules=RULES):
    return {test: reason.why for test, reason in select_by_footprints(diff(changes), footprints, rules).files.items()}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        (F, {A: "ran"}),
        ({"lib.py": LIBRARY + "x = 1"}, {A: "imported", B: "imported"}),
        ({"lib.py": None}, {A: "imported", B: "imported"}),
        ({"lib.py": "# note\n" + LIBRARY, "README.md": "new"}, {}),
        ({"data.csv": "1"}, {A: "read"}),
        ({A: "x = 1"}, {A: "edited", B: "imported"}),
        ({A: "# note"}, {A: "edited"}),
        ({"op.cpp": "1"}, {B: "read", CORE: "fallback"}),
        ({"gen/ops.py": "x = 1"}, {A: "imported", CORE: "fallback"}),
        ({"tool.py": "x = 1"}, {B: "read", CORE: "fallback"}),
        ({"new.py": ""}, {CORE: "fallback"}),
        ({"t/pytest.ini": ""}, {A: "conftest", B: "conftest", CORE: "fallback"}),
    ],
)
def test_what_a_change_selects(changes, expected):
    assert picks(changes) == expected


def test_a_map_entry_adds_to_what_footprints_find():
    assert picks(F, rules=TestSettings(map={"lib.py": [CORE]})) == {A: "ran", CORE: "mapped"}


def test_with_nothing_on_record_the_rules_decide():
    assert picks(F, {}) == {CORE: "fallback"}


def test_case_28_the_test_that_is_enabled_again_runs():
    disabled = {f"test_{n} (__main__.TestOther)": ["", [""]] for n in range(90)}
    assert picks({LIST: json.dumps(disabled, indent=4)}) == {A: "disabled"}
    assert A in picks({LIST: json.dumps(disabled)}, {})
    assert picks({LIST: json.dumps(json.loads(TREE[LIST]), indent=4)}) == {}
    assert picks({LIST: "{"}) == {A: "disabled", B: "disabled"}


def test_a_stale_or_missing_footprint_only_ever_adds_tests():
    chance = random.Random(1)
    edits = [F, G, {"data.csv": "1"}, {"lib.py": None}, {"gen/ops.py": None}, {"op.cpp": "1"}, {A: "x = 1"}]
    for _ in range(200):
        changes, test = chance.choice(edits) | chance.choice(edits), chance.choice([A, B])
        needed = picks(changes).keys()
        assert picks(changes, FOOTPRINTS | {test: FOOTPRINTS[test].stale()}).keys() >= needed
        # A file that was never recorded is not taken to use native sources.
        if changes.keys() - {"op.cpp", "gen/ops.py"}:
            assert picks(changes, {name: FOOTPRINTS[name] for name in FOOTPRINTS if name != test}).keys() >= needed


def test_a_footprint_goes_stale_once_the_branch_changes_what_it_ran():
    """`f` may call `g` now."""
    now = carried(FOOTPRINTS, FOOTPRINTS, diff(F), RULES)
    assert [test for test in now if now[test].doubt] == [A]
    assert picks(G, now) == {A: "unknown", B: "ran"}


@pytest.mark.parametrize("changes", [{"op.cpp": "1"}, {"new.py": ""}, {"tool.py": None}, {"gen/ops.py": "x = 1"}])
def test_case_48_what_footprints_cannot_see_voids_every_pass(changes):
    assert voids_every_pass(diff(changes), RULES) == next(iter(changes))
    assert set(to_run_again(diff(changes), FOOTPRINTS, FOOTPRINTS, RULES)) == {A, B, CORE}


def test_a_pass_holds_where_the_difference_cannot_reach_and_the_prs_own_footprint_only_adds():
    assert set(to_run_again(diff({"README.md": "1", "t/test_new.py": ""}), FOOTPRINTS, {}, RULES)) == {"t/test_new.py"}
    own = {A: Footprint(), B: Footprint({"lib.py": "f", "tool.py": ""})}
    assert set(to_run_again(diff(F), FOOTPRINTS, own, RULES)) == {A, B}
    assert CORE in to_run_again(diff({"tool.py": "x = 1"}), FOOTPRINTS, own, RULES)


def test_the_parts_of_a_split_file_add_up():
    whole = merged([FOOTPRINTS[A], FOOTPRINTS[B].stale()])
    assert (whole.modules["lib.py"], whole.read, bool(whole.doubt)) == ("f g", {"data.csv", "op.cpp", "tool.py"}, True)


def packed(value):
    return base64.b64encode(zlib.compress(json.dumps(value).encode())).decode()


def test_the_stored_form_is_bounded_and_never_trusted():
    odd = Footprint({"a b/\udcff.py": "f"}, listed=frozenset({""}))
    assert Footprint.unpack(odd.pack()) == odd
    bomb = packed([1, {"a": " " * 20_000_000}, [], [], [], [], ""])
    for text in (
        "",
        "é",
        odd.pack()[:-12],
        bomb,
        packed([1, {"a": 1}, [], [], [], [], ""]),
        packed([2, {}, [], [], [], [], ""]),
    ):
        assert Footprint.unpack(text).doubt
    chance = random.Random(1)
    huge = Footprint(read=frozenset(chance.randbytes(500).hex() for _ in range(2500))).pack()
    assert len(huge) <= MAX_PACKED and Footprint.unpack(huge).doubt


def test_python_that_a_build_copied_is_traced_to_its_source():
    footprint = footprint_of(b"mf:build/lib/pkg/a.py\0e\0", KernelReads(), [("src/pkg", "build/lib/pkg")])
    assert footprint.modules == {"src/pkg/a.py": "f"}
