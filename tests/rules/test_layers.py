import pytest

from handlers.rules import LabelRule, Rules
from tests.rules.helpers import DUKOU, ROBOT, logins, owners, policy, refusal, rendered


def test_no_file_gives_the_defaults_and_no_rights():
    result = policy({DUKOU: "# nothing yet\n"})
    assert result.rules == Rules()
    assert result.ownership.module_of("a").reviewers == set()


@pytest.mark.parametrize("layers", range(1, 6))
def test_a_later_layer_wins(layers):
    counts = [{"lgtm_need_nums": 3 + n} if n < layers else {} for n in range(5)]
    result = policy(
        {ROBOT: str(counts[3]), DUKOU: str(counts[4])},
        org_rules=counts[0] | {"approve_need_nums": 2},
        org_file=str(counts[1]).encode(),
        repo_rules=counts[2],
    )
    assert (result.rules.lgtm_need_nums, result.rules.approve_need_nums) == (2 + layers, 2)


@pytest.mark.parametrize(("branch", "count"), [("master", 2), ("v1/x", 3), ("v2.0", 4), ("v2.1", 5)])
def test_patterns_apply_in_order_and_the_exact_name_last(branch, count):
    text = "branches: {v2.1: {lgtm_need_nums: 5}, 'v*': {lgtm_need_nums: 3}, 'v2.*': {lgtm_need_nums: 4}}"
    assert policy({DUKOU: text}, branch=branch).rules.lgtm_need_nums == count


def test_a_branch_section_applies_within_its_layer():
    below = {"branches": {"master": {"lgtm_need_nums": 5, "frozen": True}}}
    rules = policy({DUKOU: "lgtm_need_nums: 3"}, org_rules=below).rules
    assert (rules.lgtm_need_nums, rules.frozen, rules.branches) == (3, True, {})


def test_tests_merge_key_by_key_and_can_be_switched():
    below = {"tests": {"socs": ["A2"], "timeout": 5}}
    text = "tests: {timeout: 9}\nbranches: {docs: {tests: false}, v1: {tests: {cards: 2}}}"
    tests = policy({DUKOU: text}, org_rules=below, branch="v1").rules.tests
    assert (tests.socs, tests.timeout, tests.cards) == (("A2",), 9, 2)
    assert policy({DUKOU: text}, org_rules=below, branch="docs").rules.tests is None
    assert policy({DUKOU: "tests: true"}, org_rules=below, repo_rules={"tests": False}).rules.tests.socs == ("A2",)


def test_label_rules():
    text = "require_labels:\n- {label: a, operator: 'Wei, lin，zhao'}\n- {label: b, operator: ''}\n- {label: approve}"
    result = policy({ROBOT: text})
    assert result.rules.require_labels[:2] == (
        LabelRule(label="a", operators=logins("wei lin zhao")),
        LabelRule(label="b"),
    )
    [warning] = rendered(result.warnings)
    assert warning.startswith(f"{ROBOT}:4: The bot never sets a label named `approve`")


def test_an_oddity_in_robot_yaml_is_a_warning_and_the_rest_counts():
    result = policy({ROBOT: "LGTM-need-num: 3\nwelcome: hello\ntrusted_authors: [eve]"})
    assert (result.rules.lgtm_need_nums, result.rules.trusted_authors) == (3, set())
    assert [finding.line for finding in result.warnings] == [1, 2, 3]


@pytest.mark.parametrize(
    "text",
    [
        "lgtm_ned_nums: 3",
        "lgtm_need_nums: three",
        "lgtm_need_nums: 1\nlgtm_need_nums: 3",
        "must_have: [{label: a}]",
        "require_labels: [{label: a, operater: wei}]",
        "require_labels: [{label: a}]\noperator: wei",
        "block_labels: [{operator: wei}]",
        "block_labels: [hold]",
    ],
)
def test_a_slip_in_robot_yaml_that_would_loosen_the_rules_is_an_error(text):
    assert refusal({ROBOT: text}).startswith(ROBOT)
    assert refusal(org_file=text.encode()).startswith("infrastructure/")


MODULES = """
modules:
  - {paths: ["."], committers: [Wei], reviewers: [lin, zhao]}
  - {paths: [src/ops/**], committers: [chen], reviewers: [lin, sun], lgtm_need_nums: 3}
  - {paths: [src, "**/*.cmake", repo-Org/repo], committers: [li]}
branch_keepers: [Keeper]
"""


def test_modules():
    ownership = owners({DUKOU: MODULES, "OWNERS": "approvers: [leftover]"})
    paths = ["a", "src2/a", "src/a", "src/ops", "src/ops/a\nb\udcff", "src/ops2", "a.cmake", "x/y/a.cmake"]
    root = "repo-Org/repo"
    expected = [root, root, "src", "src/ops", "src/ops", "src", "**/*.cmake", "**/*.cmake"]
    assert [ownership.module_of(path).name for path in paths] == expected
    ops = ownership.module_of("src/ops/a")
    assert (ops.committers, ops.reviewers, ops.lgtm_need, ops.approve_need) == ({"chen"}, logins("chen lin sun"), 3, 1)
    assert ownership.module_of("repo-Org/repo/a").name == "repo-Org/repo #2"
    assert ownership.everyone == logins("wei lin zhao chen sun li")
    assert (ownership.committers, ownership.keepers) == (logins("wei chen li"), {"keeper"})
    assert (ownership.display_name("wei"), ownership.spelling("stranger")) == ("Wei", "stranger")


def test_counting_by_label_makes_one_module_of_all_members():
    ownership = owners({DUKOU: MODULES + "counting: label"})
    assert ownership.module_of("src/ops/a") == ownership.root
    assert ownership.root.committers == logins("wei chen li")
    assert ownership.root.reviewers == logins("wei lin zhao chen sun li")
