import pytest

from tests.rules.helpers import logins, owners, policy, refusal

ROOT = "repo-Org/repo"
TREE = {
    "OWNERS": "approvers: [Root]\nreviewers: [Team]\nbranch_keeper: [keeper]",
    "OWNERS_ALIASES": "aliases: {team: [T1, t2]}",
    "a/OWNERS": "approvers: [a]\nemeritus_approvers: [old]\nbranch_keeper: [eve]",
    "a/b/c/OWNERS": "options: {no_parent_owners: true}\napprovers: [c]",
    "a/b/c/d/OWNERS": "reviewers: [d]",
}


def seen(ownership, path):
    module = ownership.module_of(path)
    return module.name, " ".join(sorted(module.committers))


def test_a_folder_has_its_parents_owners_up_to_no_parent_owners():
    ownership = owners(TREE)
    assert seen(ownership, "ab/x") == (ROOT, "root")
    assert seen(ownership, "a/b/x") == ("a", "a root")
    assert ownership.module_of("a/x").reviewers == logins("a root t1 t2")
    assert ownership.module_of("a/b/c/d/x").reviewers == logins("c d")
    assert (ownership.keepers, ownership.spelling("t1")) == ({"keeper"}, "T1")
    assert not ownership.everyone & logins("team old eve")


def test_files_replace_everyone_for_that_folder_alone():
    text = r"files: {'\.md$': {approvers: [x, y]}, 'a/READ': {approvers: [y, z]}}"
    ownership = owners(TREE | {"a/OWNERS": text})
    assert seen(ownership, "a/x.md") == (r"a [\.md$]", "x y")
    assert seen(ownership, "a/README.md") == (r"a [\.md$, a/READ]", "y")
    assert seen(ownership, "a/b/x.md") == ("a", "root")


def test_filters_add_people_below_their_folder():
    text = r"filters: {'.*': {approvers: [a]}, '\.go$': {approvers: [team]}, '^b/': {approvers: [b]}}"
    ownership = owners(TREE | {"a/OWNERS": text, "a/e/OWNERS": "approvers: [e]"})
    assert seen(ownership, "a/x") == ("a", "a root")
    assert seen(ownership, "a/b/x.go") == (r"a [\.go$, ^b/]", "a b root t1 t2")
    assert seen(ownership, "a/e/x.go") == (r"a/e [\.go$]", "a e root t1 t2")
    assert seen(ownership, "a/b/c/x.go") == ("a/b/c", "c")


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("a/OWNERS", "options: {no_parent_owner_s: true}"),
        ("a/OWNERS", "options: {no_parent_owners: ture}"),
        ("a/OWNERS", "no_parent_owners: true"),
        ("a/OWNERS", "fiels: {x: {approvers: [a]}}"),
        ("a/OWNERS", "files: {'*.md': {approvers: [a]}}"),
        ("a/OWNERS", "files: {'(?!x)': {approvers: [a]}}"),
        ("a/OWNERS", "files: {'a)|(b': {approvers: [a]}}"),
        ("a/OWNERS", "approvers: [a"),
        ("OWNERS_ALIASES", "team: [t1]"),
    ],
)
def test_a_slip_that_would_let_others_in_is_an_error(path, text):
    assert refusal(TREE | {path: text}).startswith(f"{path}:1: ")


def test_owners_come_before_codeowners():
    assert owners({"OWNERS": "approvers: [a]", "CODEOWNERS": "* @b"}).everyone == {"a"}


CODEOWNERS = r"""
/early @hidden
* @All   # everything
*.js @js
docs @anydocs
/docs/* @topdocs
/build/ @build
/build/free
apps/**/x\ y @spaced
/team @org/team someone@example.org @one
"""


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("early/x", (ROOT, "all")),
        ("a/b.js", ("**/*.js", "js")),
        ("a/docs/b.js", ("**/docs", "anydocs")),
        ("docs/a", ("docs/*", "topdocs")),
        ("docs/a/b", ("**/docs", "anydocs")),
        ("build", (ROOT, "all")),
        ("build/a/b", ("build/", "build")),
        ("build/free/a", ("build/free", "")),
        ("apps/x y", ("apps/**/x y", "spaced")),
        ("team/a", ("team", "one")),
    ],
)
def test_the_last_line_of_codeowners_that_matches_wins(path, expected):
    assert seen(owners({".github/CODEOWNERS": CODEOWNERS, "docs/CODEOWNERS": "* @eve"}), path) == expected


def test_teams_and_addresses_in_codeowners_are_warnings():
    assert [finding.line for finding in policy({"CODEOWNERS": CODEOWNERS}).warnings] == [9, 9]
