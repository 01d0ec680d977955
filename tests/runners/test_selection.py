import pytest
from pydantic import ValidationError

from runners import globs, signatures
from runners.protocol import Recipe
from runners.selection import asked_for, select
from runners.settings import TestSettings

ATTENTION, NORM, CORE, SLOW = (f"tests/{name}/test_it.py" for name in ("ops/a[1]", "ops/norm", "core", "slow"))
PATHS = {ATTENTION, NORM, CORE, SLOW, "tests/ops/conftest.py", "docs/test_example.py"}
RULES = {
    "map": {"src/{model}/**": ["tests/ops/{model}/test_*.py"], "docs/api.md": ["tests/ops/norm"]},
    "fallback": ["tests/core/**"],
    "exclude": ["tests/slow/**"],
}


@pytest.mark.parametrize(
    ("changed", "rules", "expected"),
    [
        ([NORM], {}, {NORM: "edited"}),
        (["src/a[1]/deep/x.py"], {}, {ATTENTION: "mapped"}),
        (["src/*/x.py"], {}, {CORE: "fallback"}),
        (["src/untested/x.py", "src/norm/x.py"], {}, {NORM: "mapped", CORE: "fallback"}),
        (["docs/api.md"], {}, {NORM: "mapped"}),
        (["docs/test_example.py", "a/b.MD", SLOW, "tests/test_deleted.py"], {}, {}),
        (["notes.md/run.py"], {}, {CORE: "fallback"}),
        (["tests/ops/conftest.py"], {}, {ATTENTION: "conftest", NORM: "conftest", CORE: "fallback"}),
        (["setup.py"], {"fallback": ["tests/misspelt/**"]}, dict.fromkeys([ATTENTION, NORM, CORE], "fallback")),
        (["setup.py"], {"fallback": []}, {}),
    ],
)
def test_what_a_change_selects(changed, rules, expected):
    selection = select(changed, PATHS, TestSettings(**RULES | rules))
    assert {path: reason.why for path, reason in selection.files.items()} == expected


def test_an_excluded_file_can_be_asked_for():
    for name in (SLOW, "./tests/slow/", f"{SLOW}::test_a", "tests\\slow"):
        assert asked_for(name, PATHS, TestSettings(**RULES)) == [SLOW]
    assert asked_for("../tests/slow", PATHS, TestSettings(**RULES)) == []


@pytest.mark.parametrize(
    ("pattern", "yes", "no"),
    [
        ("**/test_*.py", "test_a.py", "latest_a.py"),
        ("test/*.py", "test/a.py", "test/b/a.py"),
        ("third_party/op/**", "third_party/op", "third_party/op2"),
        ("v[0-9]/{a}/{a}.py", "v1/x/x.py", "v1/x/y.py"),
        ("**/*KernelNpu*", "a\nb/AddKernelNpu.cpp", "AddKernel.cpp"),
    ],
)
def test_patterns(pattern, yes, no):
    assert globs.among([pattern], [yes, no]) == [yes]


def test_overrides_add_variables_and_later_ones_win():
    overrides = {"tests/**": {"cards": 2, "env": {"B": 2}}, "tests/core/**": {"cards": 4, "socs": "a3"}}
    recipe = Recipe.for_file(CORE, TestSettings(env={"A": 1}, timeout=5, overrides=overrides))
    assert (recipe.cards, recipe.socs, recipe.env, recipe.timeout) == (4, ("A3",), {"A": "1", "B": "2"}, 5)


@pytest.mark.parametrize("rules", [{"socs": ["A4"]}, {"cwd": "../up"}, {"cards": 0}, {"map": {"a/**": ["{b}"]}}])
def test_bad_rules_are_refused(rules):
    with pytest.raises(ValidationError):
        TestSettings(**rules)


def test_skips_for_want_of_devices_are_told_from_others():
    reasons = {
        "Multi-NPU 4 condition not satisfied": 4,
        "Multi-NPU condition not satisfied": 2,
        "requires multi-NPU": 2,
        "only one NPU detected": 2,
        "device_count < 4": 4,
        "2 NPUs needed": 2,
        "needs >= 8 NPUs": 8,
        "Need at least two NPUs": 2,
        "requires more than 2 cards": 3,
        "需要至少2张NPU卡": 2,
        "需要四卡环境": 4,
        "NPU only": 1,
        "hangs on 8 NPUs": None,
        "not for the A2 NPU or the 950 NPU": None,
        "float64 on NPU is not available yet": None,
        "CUDA test, needs at least 4 devices": None,
        "need at least 2 devices": 2,
        "NPU is not available": 1,
        "requires an Ascend NPU": 1,
        "could not import 'torch_npu': No module named 'torch_npu'": 1,
        "CUDA device not available": None,
        "not supported on NPU": None,
        "requires device memory above 64 GB": None,
    }
    assert {reason: signatures.cards_wanted(reason) for reason in reasons} == reasons


def test_a_number_in_a_tensor_is_no_error_code():
    assert signatures.machine_sign("expected 0.507033, got 1507033") == ""
    assert signatures.machine_sign("error code is 507033.") == "507033"
