from pathlib import Path

import pytest

from bot.config import load_config
from bot.errors import UserError

SECRET = "s3cret: #{x}"
CONFIG = """\
server:
  listen: "[::1]:0"
forges:
  code:
    kind: gitcode
    token: abc${TOKEN}
    webhook_secret: ${SECRET}
repos:
  - forge: code
    name: Org/*
    community: Org/community
    shadow: true
    cla: {check_url: "https://cla.example.org/c", sign_url: "https://cla.example.org/s", exempt_emails: [Bot@X.org]}
    rules: {lgtm_need_nums: 3}
  - forge: code
    name: Org/Named
    shadow: false
    rules: {frozen: true, tests: {env: {A: "$${HOME}"}}}
  - {forge: code, name: Org/open, cla: false}
"""


@pytest.fixture
def load(tmp_path):
    def load(text=CONFIG):
        (tmp_path / "config.yaml").write_text(text)
        return load_config(tmp_path / "config.yaml", {"TOKEN": "s3cret\n", "SECRET": SECRET, "EMPTY": ""})

    return load


def test_values_are_expanded_after_parsing(load, tmp_path):
    config = load()
    assert config.forges["code"].token.get_secret_value() == "abcs3cret"
    assert config.forges["code"].webhook_secret.get_secret_value() == SECRET
    assert config.repos[1].rules["tests"]["env"] == {"A": "${HOME}"}
    assert (config.server.host, config.server.port, config.server.data_dir) == ("::1", 0, tmp_path / ".dukou")
    assert "s3cret" not in repr(config)


def test_a_named_entry_inherits_what_it_does_not_set(load):
    config = load()
    named, other = config.repo("code", "org/named"), config.repo("code", "ORG/Other")
    assert (named.name, named.community, named.shadow) == ("Org/Named", "Org/community", False)
    assert (set(named.org_rules), set(named.repo_rules)) == ({"lgtm_need_nums"}, {"frozen", "tests"})
    assert (named.cla.exempt_emails, named.cla.label_prefix, named.cla.check_by) == ({"bot@x.org"}, "cla", "author")
    assert (other.name, other.shadow, other.repo_rules) == ("ORG/Other", True, {})
    assert config.repo("code", "Org/open").cla is None
    assert config.repo("elsewhere", "Org/Named") is None


@pytest.mark.parametrize(
    "name", ["Else/a", "Org/*", "Org/..", "Org/a/b", "Org/-a", "Org/a\n", "Org/a b", "Org/a.git", ""]
)
def test_a_name_that_is_not_ours_or_not_a_name_has_no_settings(load, name):
    assert load().repo("code", name) is None


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("${TOKEN}", "${MISSING}", 6, "MISSING is not set"),
        ("${SECRET}", "${EMPTY}", 7, "EMPTY is not set, or is empty"),
        ("${TOKEN}", "${TOKEN:-s3cret}", 6, "Only a variable's name"),
        ("${TOKEN}", "${SECRET}", 6, "access token alone"),
        ("${TOKEN}", "s3cret: x", 6, "not valid YAML"),
        ("kind: gitcode", "kind: ${SECRET}", 5, "'gitcode', 'gitee'"),
        ("webhook_secret: ${SECRET}", "webhook_secrt: s3cret", 7, "Did you mean `webhook_secret`?"),
        ('  listen: "[::1]:0"', "  {runner_token:s3cret}", 2, "Did you mean `runner_token`?"),
        ('listen: "[::1]:0"', "redis_url: s3cret@host", 2, "must start with redis://"),
        ('listen: "[::1]:0"', "public_url: bot.example.org", 2, "https://"),
        ('listen: "[::1]:0"', "data_dir: ~nobody-here/x", 2, "folder's path"),
        ("[::1]:0", "8080", 2, "HOST:PORT"),
        ("[::1]:0", "localhost:80800", 2, "HOST:PORT"),
        ("{lgtm_need_nums: 3}", "\n      branches:\n        v1:\n          frozn: 1", 17, "Did you mean `frozen`?"),
        ("{lgtm_need_nums: 3}", "{lgtm_need_nums: 0}", 14, "1 or more"),
        ("{lgtm_need_nums: 3}", "{trusted_authors: [a b]}", 14, "not a login"),
        ("exempt_emails", "exempt_email", 13, "Did you mean `exempt_emails`?"),
        ("{forge: code", "{forge: coed", 19, "Did you mean `code`?"),
        ("Org/open", "org/named", 19, "has an entry already"),
        ("Org/Named", "https://example.org/Org/Named", 16, "OWNER/REPO"),
        ("shadow: false", "shadow: false\n    shadow: true", 18, "written twice"),
    ],
)
def test_a_mistake_names_file_line_and_cure_but_no_secret(load, old, new, line, words):
    with pytest.raises(UserError) as raised:
        load(CONFIG.replace(old, new, 1))
    assert f"config.yaml:{line}: " in str(raised.value)
    assert words in str(raised.value)
    assert "s3cret" not in str(raised.value)


def test_a_missing_or_empty_file(load, tmp_path):
    with pytest.raises(UserError, match="cannot be read"):
        load_config(tmp_path / "absent.yaml")
    with pytest.raises(UserError, match="`forges` is missing"):
        load("")


def test_the_example_loads():
    environ = dict.fromkeys(["DUKOU_RUNNER_TOKEN", "GITCODE_TOKEN", "GITCODE_WEBHOOK_SECRET"], "x")
    assert load_config(Path(__file__).parents[2] / "config.yaml", environ).repo("gitcode", "your-org/your-repo")
