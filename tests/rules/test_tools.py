import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from bot.cli import main
from bot.config import ClaSettings, RepoEntry, ServerSettings, load_config
from bot.forges.settings import ForgeSettings
from handlers.rules import Rules
from tests.rules.helpers import DUKOU, ORG, SIG, make_checkout, policy
from tests.rules.test_community import COMMUNITY, edited
from tests.support.checkout import Checkout

DOCS = Path(__file__).parents[2] / "docs"
FORGES = "forges: {gitcode: {kind: gitcode, token: x}}\n"


@pytest.fixture
def dukou(tmp_path, monkeypatch):
    def run(*arguments, cwd=tmp_path):
        monkeypatch.chdir(cwd)
        return CliRunner().invoke(main, [str(each) for each in arguments], catch_exceptions=False)

    return run


def test_check_exits_with_1_on_errors_alone(dukou, tmp_path):
    files = {"good.yaml": "frozen: true", "x.OWNERS": "aprovers: [a]", "bad.yaml": "\nfrozn: 1"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    result = dukou("check", "good.yaml", "x.OWNERS")
    assert result.exit_code == 0
    assert result.output.startswith("good.yaml: ok\nx.OWNERS:1: warning: Unknown key `aprovers`")
    result = dukou("check", *files, "--language", "zh")
    assert result.exit_code == 1
    assert "bad.yaml:2: error: 未知的键 `frozn`。是否想写 `frozen`？" in result.output
    assert "cannot be read" in dukou("check", "absent.yaml").output


def test_check_tells_a_config_by_its_keys_and_names_unset_variables(dukou, tmp_path, monkeypatch):
    repos = "repos: [{forge: g, name: a/b, rules: {require_labels: [{label: approve}]}}]"
    (tmp_path / "bot.yaml").write_text("forges: {g: {kind: gitcode, token: '${SOME_TOKEN}'}}\n" + repos)
    result = dukou("check", "bot.yaml")
    assert (result.exit_code, "bot.yaml:1: error: The environment variable SOME_TOKEN" in result.output) == (1, True)
    monkeypatch.setenv("SOME_TOKEN", "x")
    result = dukou("check", "bot.yaml")
    assert (result.exit_code, "bot.yaml:2: warning: The bot never sets" in result.output) == (0, True)


def test_check_in_a_checkout_tries_the_paths_and_the_branches(dukou, tmp_path):
    rules = "modules:\n- paths: [., src, gone]\n  committers: [a, b]\nbranches: {'v*': {approve_need_nums: 3}}"
    make_checkout(tmp_path, {DUKOU: rules, "src/a.py": "", "draft.yaml": rules})
    for name in (f"../{DUKOU}", "../draft.yaml"):
        output = dukou("check", name, cwd=tmp_path / "src").output
        assert re.findall(r"`(\w+)` matches no file", output) == ["gone"]
        assert f"{name}:2: warning: `src` needs 3 /approve" in output


def test_check_in_a_checkout_knows_the_other_files(dukou, tmp_path):
    make_checkout(tmp_path, {"OWNERS": "approvers: [a]", "src/OWNERS": "approvers: [b]", **COMMUNITY})
    assert dukou("check", "src/OWNERS", SIG, ORG).output == f"src/OWNERS: ok\n{SIG}: ok\n{ORG}: ok\n"
    assert "needs 2 /lgtm" in dukou("check", "OWNERS").output
    assert "no `gitee_id`" in dukou("check", SIG, "--forge", "gitee").output


def test_check_imports_nothing_slow(tmp_path):
    (tmp_path / "config.yaml").write_text(FORGES)
    command = [sys.executable, "-X", "importtime", "-m", "bot", "check", tmp_path / "config.yaml"]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "pydantic" in imported
    assert not re.search(r"\| +(aiohttp|redis|structlog|rich|markdown_it)$", imported, re.MULTILINE)


def test_owners(dukou, tmp_path):
    community = make_checkout(tmp_path / "community", edited("gitcode_id: d1", "gitcode_id: D1"))
    repo = make_checkout(tmp_path / "work", {"docs/a.md": "", "b": ""}, "git@example.org:Org/repo.git")
    assert dukou("owners", "new.md", "--community", community, cwd=repo / "docs").output == (
        f"docs  ({SIG}:11)\n  for: docs/new.md\n  /approve, 1 of: D1, d2\n  /lgtm, 2 of: D1, d2\n"
    )
    output = dukou("owners", ".", "--community", community, "--branch", "kept", cwd=repo).output
    assert re.findall(r"(?m)^\S+", output) == ["repo-Org/repo", "docs", "Branch"]
    assert "give --repo" in dukou("owners", "b", "--community", community, "--repo", "me/fork", cwd=repo).output
    assert "tc1, tc2" in dukou("owners", ORG, "--community", ".", cwd=community).output
    assert "outside the checkout" in dukou("owners", "..", cwd=repo).output
    assert "not in a git checkout" in dukou("owners", "a").output


def imported(dukou, tmp_path, file):
    (tmp_path / "config.yaml").write_text(FORGES + dukou("import", file, "--community", "Ascend/community").stdout)
    config = load_config(tmp_path / "config.yaml", {})

    def rules(repo, branch):
        settings = config.repo("gitcode", repo)
        return policy(branch=branch, org_rules=settings.org_rules, repo_rules=settings.repo_rules).rules

    return rules


def test_import_keeps_the_effect_of_every_entry_of_the_real_file(dukou, tmp_path, shared):
    file = shared / "samples" / "ownership" / "ascend.bot-review-config.yaml"
    rules_of = imported(dukou, tmp_path, file)
    groups = yaml.safe_load(file.read_text())["configs"]
    cases = [(group, repo, entry) for group in groups for repo in group["repos"] for entry in group["branch_configs"]]
    assert len(cases) > 100
    for group, repo, entry in cases:
        rules = rules_of(repo, entry.get("branch", "any-other"))
        labels = [(each["label"], {each["person"]}) for each in entry["labels"]]
        assert (rules.lgtm_need_nums, rules.approve_need_nums) == (group["lgtm_need_nums"], group["approve_need_nums"])
        assert rules.default_merge_method == entry["merge_method"]
        assert [(rule.label, rule.operators) for rule in rules.require_labels] == labels
        assert (rules.tests is not None) == ("ci-pipeline-passed" in dict(labels))


def test_in_an_import_a_named_branch_replaces_the_default(dukou, tmp_path):
    entries = "[{is_default: true, merge_method: merge, labels: [{label: x, person: 'a,b'}]}, {branch: 9.10}]"
    text = f"configs:\n- {{repos: [Org], branch_configs: {entries}}}\n- {{repos: [Org/own], lgtm_need_nums: 3}}"
    (tmp_path / "central.yaml").write_text(text)
    rules_of = imported(dukou, tmp_path, "central.yaml")
    assert rules_of("Org/any", "9.1").require_labels[0].operators == {"a", "b"}
    assert rules_of("Org/any", "9.10") == Rules(tests=False)
    assert rules_of("Org/own", "master") == Rules(tests=False, lgtm_need_nums=3)
    (tmp_path / "central.yaml").write_text(text.replace("branch: ", "brnch: "))
    result = dukou("import", "central.yaml")
    assert (result.exit_code, result.stdout, "central.yaml:2: " in result.stderr) == (1, "", True)


def test_the_published_schema_is_current(dukou):
    published = json.loads((DOCS / "dukou.schema.json").read_text())
    assert json.loads(dukou("schema").output) == published, "Run: dukou schema > docs/dukou.schema.json"


@pytest.mark.parametrize(
    ("page", "models"),
    [("owners.md", [Rules]), ("configuration.md", [ServerSettings, ForgeSettings, RepoEntry, ClaSettings])],
)
def test_every_key_is_documented(page, models):
    text = (DOCS / page).read_text()
    assert [key for model in models for key in model.model_fields if f"`{key}`" not in text] == []


@pytest.mark.parametrize(
    ("tests", "expected"),
    [
        ("{files: [moved/**]}", ":1: warning: `tests.files` (moved/**) matches no test file"),
        ("{files: [tests/**, moved/**]}", ":1: warning: `tests.files` has moved/**, which matches no path"),
        ("{fallback: [core/**]}", ":1: warning: `tests.fallback` has core/**"),
        ("{cwd: test}", ":1: warning: `tests.cwd` has test"),
        ("{files: [tests/**], cwd: tests}", ": ok"),
        ("{files: []}", ": ok"),
    ],
)
def test_check_names_the_test_key_that_matches_nothing(dukou, tmp_path, tests, expected):
    Checkout(tmp_path / "checkout", {DUKOU: f"tests: {tests}", "tests/test_a.py": ""})
    assert dukou("check", DUKOU, cwd=tmp_path / "checkout").output.startswith(DUKOU + expected)
