"""One odd line or file never blocks other paths."""

import pytest
from click.testing import CliRunner

from bot.cli.check import command as check_command
from handlers.policy import check_file, review_edit
from tests.rules.helpers import SIG, encoded, make_checkout, owners, policy, refusal, sources
from tests.rules.test_community import committers, edited


def list_committers(ownership, path):
    return " ".join(sorted(ownership.module_of(path).committers))


@pytest.mark.parametrize("path", ["vendor/kit/OWNERS", "OWNERS"])
@pytest.mark.parametrize("text", ["", "# See CODEOWNERS\n", "approvers: [someone@example.org]\n"])
def test_owners_file_without_people_leaves_codeowners_in_force(path, text):
    assert owners({path: text, "CODEOWNERS": "* @a"}).everyone == {"a"}


@pytest.mark.parametrize("text", ["approvers: [stranger]", "set noparent\nsomeone@example.org\n", "approvers: [a"])
def test_nested_owners_file_beside_codeowners_is_a_warning(text):
    before = {"CODEOWNERS": "* @a @b"}
    after = before | {"vendor/kit/OWNERS": text}
    assert list_committers(owners(after), "vendor/kit/x") == "a b"
    review = review_edit(sources(before), sources(after), ["vendor/kit/OWNERS"], list(after))
    assert not review.changes
    assert not any(finding.is_error for finding in review.findings)
    assert any("the owners come from CODEOWNERS" in finding.render() for finding in review.findings)


@pytest.mark.parametrize("text", ["", "* @org/team"])
def test_codeowners_without_people_leaves_nested_owners_files_in_force(text):
    assert owners({"src/OWNERS": "approvers: [a]", ".github/CODEOWNERS": text}).everyone == {"a"}


def test_broken_root_owners_file_does_not_fall_back_to_codeowners():
    assert refusal({"OWNERS": "approvers: [a", "CODEOWNERS": "* @b"}).startswith("OWNERS:1: ")


@pytest.mark.parametrize(
    ("line", "path", "expected", "warning"),
    [
        ("/app/[id]/sign-in/[step]/ @a", "app/[id]/sign-in/[step]/page.tsx", "a", ""),
        ("/app/[id]/sign-in/[step]/ @a", "app/i/sign-in/s/page.tsx", "all", ""),
        ("[user-id]/page.tsx @a", "[user-id]/page.tsx", "a", ""),
        ("/app/[[...slug]]/ @a", "app/[[...slug]]/page.tsx", "a", ""),
        (r"/app/\[a-z\]/ @a", "app/[a-z]/x", "a", ""),
        ("/v[0-9] @a", "v[0-9]/x", "a", "not as a character range"),
        ("/a,@a;@b，@c", "a/x", "a b c", ""),
        ("!secret @a", "secret", "all", "this line is ignored"),
        ("../up @a", "up", "all", "this line is ignored"),
        ("[Web pages][2] @a\n/web/", "web/x", "a", "GitLab section"),
        ("^[Optional]\n/web/ @a", "web/x", "a", "GitLab section"),
        ("# 负责人".encode("gbk"), "x", "all", ""),
        ("/文档/ @a".encode("gbk"), "文档/x", "all", "not UTF-8"),
        ("\n".join(f"/d{index} @org/team @a" for index in range(1500)), "d7/x", "a", "not a single account"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_odd_codeowners_line_affects_only_its_own_path(line, path, expected, warning):
    found = policy({"CODEOWNERS": b"* @all\n" + encoded(line) + b"\n/last/ @last\n"})
    assert [list_committers(found.ownership, each) for each in (path, "other", "last/x")] == [expected, "all", "last"]
    assert [warning in finding.render() for finding in found.warnings] == ([True] if warning else [])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("[org/REPO]", "[a/b/c, org/REPO]"),
        ("[org/REPO]", "[org/REPO, /, 'a / b', Org/*, 中文]"),
        ("[org/REPO]", "org/more org/REPO"),
        ("[org/REPO]", "org/more，org/REPO"),
        ("[org/REPO]", "https://gitcode.com/org/REPO.git"),
        ("[9.10]", "['9.11, 9.10']"),
        ("[src]", "[../up, src, '!x']"),
    ],
)
def test_odd_sig_info_row_is_a_warning(old, new):
    community = edited(old, new)
    assert committers("src/a", community) == "both1 both2 p1 p2"
    assert committers("tools/a", community, branch="9.10") == "t1 t2"
    findings = check_file(SIG, encoded(community[SIG]))
    assert findings
    assert not any(finding.is_error for finding in findings)


def test_error_in_one_group_of_sig_info_leaves_other_groups_usable():
    community = edited("- path: [src]", "- pth: [src]")
    assert "Did you mean `path`?" in refusal(None, community)
    assert committers("a", community, repo="Org/plain") == "m1 m2 s1"
    assert any(finding.is_error for finding in check_file(SIG, encoded(community[SIG])))


def test_group_that_lost_its_dash_does_not_fall_back_to_other_files():
    assert "written twice" in refusal({"OWNERS": "approvers: [leftover]"}, edited("- repo: [org/", "  repo: [org/"))


@pytest.mark.parametrize(("target", "exit_code"), [("../teams/a.yaml", 0), ("../../outside.yaml", 1)])
def test_check_follows_only_links_inside_the_checkout(tmp_path, target, exit_code):
    team = "approvers: [a, b]"
    root = make_checkout(tmp_path / "repo", {"OWNERS": team, "teams/a.yaml": team, "src/x": ""})
    (tmp_path / "outside.yaml").write_text(team)
    (root / "src/OWNERS").symlink_to(target)
    result = CliRunner().invoke(check_command, [str(root / "src/OWNERS")])
    assert (result.exit_code, "symbolic link is not followed" in result.output) == (exit_code, bool(exit_code))
