import pytest

from handlers.policy import check_file, is_community_file, is_policy_file
from tests.rules.helpers import DUKOU, ROBOT, owners, policy, refusal, rendered

CLEAN = "lgtm_need_nums: 3\ndefault_merge_method: merge\nmodules:\n  - paths: [src]\n    committers: [wei]\n"


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", " \t\n\t\n\t# note\n"),
        CLEAN.replace(": ", ":\t"),
        CLEAN.replace(": ", ":\xa0"),
        CLEAN.replace(": merge", ": Merge").replace("wei", "WEI"),
        CLEAN.replace("[wei]", "['@wei ']").replace("[src]", "[./src/]"),
        CLEAN.replace("modules:\n", "modules:\n  -\n") + "block_labels:\n",
        f"---\n{CLEAN}---\n",
        CLEAN.rstrip(),
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_result(saved):
    clean, result = policy({DUKOU: CLEAN}), policy({DUKOU: saved.encode()})
    assert (result.rules.lgtm_need_nums, result.rules.default_merge_method) == (3, "merge")
    assert result.ownership.modules == clean.ownership.modules


@pytest.mark.parametrize(
    ("content", "start", "words"),
    [
        (b"frozen: true\nlgtm_need_num: 3", 2, "Did you mean `lgtm_need_nums`?"),
        (b"LGTM_NEED_NUMS: 3", 1, "Did you mean `lgtm_need_nums`?"),
        (b"modules:\n-\n- paths: [a]\n  comitters: [b]", 4, "Did you mean `committers`?"),
        (b"branches:\n  tests:\n    tests:\n      overrides:\n        a: {card: 2}", 5, "Did you mean `cards`?"),
        (b"require_labels:\n- label: a\n  operater: b", 3, "Did you mean `operator`?"),
        (b"branches: {a: {branches: {}}}", 1, "Unknown key `branches`"),
        (b"frozen: true\nlanguage: zh\nfrozen: false", 3, "`frozen` is written twice"),
        (b"branches: {v1: {lgtm_need_nums:3}}", 1, "Did you mean `lgtm_need_nums`?"),
        (b"lgtm_need_nums: two", 1, "whole number"),
        (b"approve_need_nums: 0", 1, "1 or more"),
        (b"default_merge_method: ff", 1, "'merge', 'squash' or 'rebase'"),
        (b"trusted_authors: wei", 1, "must be a list"),
        (b"trusted_authors: [wei lin]", 1, "not a login"),
        (b"require_labels: [{label: a, operator: ','}]", 1, "not a login"),
        (b"modules:\n- committers: [a]", 2, "`paths` is missing"),
        (b"modules:\n- paths: [../a]", 2, "cannot be used as a path"),
        (b"modules:\n- paths: [a]\n- paths:\n  - a/", 4, "listed twice"),
        (b"tests:\n  socs: [B9]", 2, "not a SoC"),
        (b"modules:\n\t- paths: [a]", 2, "tab"),
        ("frozen: true\nlanguage：zh\n".encode(), 2, "full-width"),
        (b"frozen: true\nlanguage: 'zh\n\nneeds_issue: true", 2, "not valid YAML"),
        (b"modules:\n- paths:\n  - *md", 3, "Put quotes"),
        (b"tests:\n  ignore:\n  - !docs", 3, "Put quotes"),
        (b"frozen: true\n---\nfrozen: false", 3, "second YAML document"),
        ("frozen: true\n# 注释".encode("gbk"), 2, "UTF-8"),
        ("frozen: true".encode("utf-16"), 1, "UTF-8"),
        ("frozen: true".encode("utf-16-le"), 1, "UTF-8"),
        ("# 注释注释\nfrozen: \x07\n\n\n".encode(), 2, "control character"),
        (b"```yaml\nfrozen: true\n```", 1, "code fence"),
        (b"- a", 1, "`key: value`"),
    ],
)
def test_a_mistake_is_named_with_its_line(content, start, words):
    [finding] = check_file(DUKOU, content)
    assert finding.is_error
    assert finding.render().startswith(f"{DUKOU}:{start}: ")
    assert words in finding.render()
    assert finding.render("zh") != finding.render()


def test_scalars_stay_the_text_that_was_typed():
    text = "modules: [{paths: [1.10], committers: [007, no, 1e3]}]\nbranches: {9.10: {frozen: yes}}"
    assert owners({DUKOU: text}).module_of("1.10/a").committers == {"007", "no", "1e3"}
    assert policy({DUKOU: text}, branch="9.10").rules.frozen
    assert not policy({DUKOU: text}, branch="9.1").rules.frozen


def test_aliases_and_merge_keys_work():
    text = "modules:\n- &a {paths: [a], committers: &core [wei]}\n- {<<: *a, paths: [b], reviewers: *core}"
    assert owners({DUKOU: text}).module_of("b/x").committers == {"wei"}


def doubling(wrap):
    return "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} {wrap(f'*a{n - 1}')}\n" for n in range(1, 60))


@pytest.mark.parametrize("name", [DUKOU, ROBOT, "OWNERS", "sig-info.yaml"])
@pytest.mark.parametrize(
    ("text", "words"),
    [
        (doubling(lambda alias: f"[{alias}, {alias}, {alias}]"), "100,000 values"),
        (f"a: &a {'x' * 400_000}\nb: [{'*a, ' * 1000}]", "100,000 values"),
        (doubling(lambda alias: f"[{alias}]"), "32 levels"),
        ("a: " + "[" * 500_000, "32 levels"),
        ("- " * 400_000, "32 levels"),
        ("a: &a [*a]", "alias"),
        ("#" * (2**20 + 1), "1 MiB"),
    ],
    ids=["aliases", "long-text", "deep-aliases", "deep-flow", "deep-block", "cycle", "large"],
)
def test_input_past_a_limit_is_refused(name, text, words):
    [finding] = check_file(name, text.encode())
    assert finding.is_error
    assert words in finding.render()


def test_endless_oddities_stop_the_reading():
    findings = check_file("OWNERS", "".join(f"key{n}: 1\n" for n in range(20_000)).encode())
    assert len(findings) == 1001
    assert "Reading stopped" in findings[0].render()


def test_patterns_that_backtrack_elsewhere_finish():
    path = "a" * 200 + "!"
    assert owners({"OWNERS": "files: {'^(a+)+$': {approvers: [wei]}}"}).module_of(path).committers == set()
    glob = "*a" * 100 + "b"
    assert owners({DUKOU: f"modules: [{{paths: ['{glob}']}}]"}).module_of(path).name == "repo-Org/repo"
    assert not policy({DUKOU: f"branches: {{'{glob}': {{frozen: true}}}}"}, branch=path).rules.frozen


def test_a_branch_pattern_has_a_length():
    assert "500 characters" in refusal({DUKOU: f"branches: {{'{'[' * 501}': {{frozen: true}}}}"})


def test_too_many_paths_are_refused():
    assert "more than 5,000 paths" in refusal({"CODEOWNERS": "".join(f"/d{n} @a\n" for n in range(5001))})
    assert "2,000 wildcards" in refusal({"CODEOWNERS": "".join(f"*.{n}* @a\n" for n in range(700))})


@pytest.mark.parametrize(("regex", "words"), [(r"\pL{1000}", "too large"), ("x{900}", "too intricate")])
def test_regexes_that_are_costly_to_compile_are_refused(regex, words):
    assert words in refusal({"OWNERS": "files:\n" + "".join(f"  '{regex}{n}': {{}}\n" for n in range(300))})


def test_a_misnamed_rules_file_is_pointed_out():
    result = policy({".infra/Dukou.yml": "frozen: true", ".infra/other.yaml": "{"})
    assert not result.rules.frozen
    assert rendered(result.warnings) == [
        f".infra/Dukou.yml: This file is not read under this name. Rename it to {DUKOU}."
    ]


def test_which_files_bear_on_the_rules():
    assert all(map(is_policy_file, [DUKOU, ROBOT, "OWNERS", "a/b/OWNERS", "OWNERS_ALIASES", ".github/CODEOWNERS"]))
    assert not any(map(is_policy_file, ["a/.infra/dukou.yaml", "MY_OWNERS", "vendor/CODEOWNERS", "sig-info.yaml"]))
    assert all(map(is_community_file, ["a/sig-info.yaml", "org-info.yaml", "a/sigs/shared_config.yaml"]))
    assert not is_community_file("a/old-sig-info.yaml")
