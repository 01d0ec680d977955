import pytest

from tests.rules.helpers import DUKOU, ORG, SHARED, SIG, logins, owners, people, policy, refusal, rendered

OTHER = "Project/sigs/other/sig-info.yaml"
ORG_INFO = f"tc_members: {people('tc1 tc2')}\nsigs: [{{sig_name: ops, maintainers: {people('m1 m2')}}}]"
SIG_INFO = f"""
name: ops
committers: {people("s1")}
reviewers: {people("s2")}
repositories:
- repo: [Org/plain]
- repo: [org/REPO]
  committers: {people("r1 r2")}
  entry_configs:
  - path: [src]
    committers: {people("p1 p2 both1 both2")}
  - path: [docs]
    committers: {people("d1 d2")}
  branch_configs:
  - branch: [9.10]
    committers: {people("b1 b2 both1 both2")}
    entry_configs: [{{path: [tools], committers: {people("t1 t2")}}}]
  - branch: [kept]
    branch_keeper: {people("k1")}
"""
COMMUNITY = {SIG: SIG_INFO, ORG: ORG_INFO}


def committers(path, community=COMMUNITY, **more):
    return " ".join(sorted(owners(None, community, **more).module_of(path).committers))


def edited(old, new):
    assert old in SIG_INFO
    return COMMUNITY | {SIG: SIG_INFO.replace(old, new, 1)}


def test_the_most_specific_level_replaces_the_wider():
    assert committers("a", repo="Org/plain") == "m1 m2 s1"
    assert owners(None, COMMUNITY, repo="Org/plain").root.reviewers == logins("m1 m2 s1 s2")
    assert owners(None, COMMUNITY).root.reviewers == logins("r1 r2")
    assert owners(None, COMMUNITY).module_of("docs/a").reviewers == logins("d1 d2")
    assert committers("a", branch="9.10") == "b1 b2 both1 both2"
    assert committers("tools/a", branch="9.10") == "t1 t2"
    assert committers("tools/a", branch="9.1") == "r1 r2"
    assert policy({"OWNERS": "{"}, COMMUNITY).sig_info == SIG


def test_where_a_branch_and_a_path_both_apply_those_in_both_decide_or_else_the_branch():
    assert committers("src/a", branch="9.10") == "both1 both2"
    assert committers("docs/a", branch="9.10") == "b1 b2 both1 both2"


def test_a_branch_entry_with_only_keepers_changes_nothing_else():
    kept, master = owners(None, COMMUNITY, branch="kept"), owners(None, COMMUNITY)
    assert (kept.keepers, master.keepers) == ({"k1"}, set())
    assert kept.modules == master.modules


def test_a_sig_cannot_escape_the_shared_config():
    shared = f"""
    entry_configs: [{{path: [.ci], committers: {people("ci1 ci2")}}}]
    branch_configs: [{{branch: [9.10], committers: {people("rel1 rel2")}}}]
    """
    community = edited("[docs]", "[.ci, .ci/deep]") | {SHARED: shared}
    assert committers(".ci/a", community) == committers(".ci/deep/a", community) == "ci1 ci2"
    assert committers("a", community, branch="9.10") == committers("tools/a", community, branch="9.10") == "rel1 rel2"
    assert committers(".ci/a", COMMUNITY | {"Elsewhere/shared_config.yaml": shared}) == "r1 r2"


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("- path: [src]", "- pth: [src]", "Did you mean `path`?"),
        ("- path: [src]", "- folders: [src]", "`path` is missing"),
        ("- path: [src]", "- path: [[src]]", "plain text"),
        ("- path: [docs]", "  path: [docs]", "written twice"),
        ("- branch: [9.10]", "- brnch: [9.10]", "Did you mean `branch`?"),
        ("  entry_configs:", "  entry_confgs:", "Did you mean `entry_configs`?"),
        ("  entry_configs:", "  areas:", "could loosen"),
        ("  branch_configs:", "branch_configs:", "indentation"),
        ("- repo: [org/REPO]", "- rpeo: [org/REPO]", "Did you mean `repo`?"),
    ],
)
def test_a_slip_that_would_hand_paths_to_a_wider_group_is_an_error(old, new, words):
    assert words in refusal({"OWNERS": "approvers: [leftover]"}, edited(old, new))


@pytest.mark.parametrize(
    ("old", "new", "path", "expected"),
    [
        ("gitcode_id: p1", "gitcode-id: p1", "src/a", "both1 both2 p1 p2"),
        ("- path: [src]", "- Paths: [src]", "src/a", "both1 both2 p1 p2"),
        ("[src]", "src", "src/a", "both1 both2 p1 p2"),
        ("[org/REPO]", "[org/REPO/]", "a", "r1 r2"),
        ("  committers: [{gitcode_id: r1", "  Committer: [{gitcode_id: r1", "a", "r1 r2"),
        ("  committers: [{gitcode_id: r1", "  comitters: [{gitcode_id: r1", "a", ""),
        ("gitcode_id: r1", "gitcode_id: r1, eamil: x", "a", "r1 r2"),
        ("gitcode_id: r1", "gitcode_id: r 1", "a", "r2"),
        ("gitcode_id: r1", "gitcode_id: R2", "a", "r2"),
        ("gitcode_id: r1", "gitcode_id: null", "a", "r2"),
        ("gitcode_id: r1", "gitee_id: r1", "a", "r2"),
        (people("r1 r2"), "[{gitcode_id: ''}]", "a", ""),
        ("[docs]", "[docs, src]", "src/a", "both1 both2 p1 p2"),
        ("name: ops", "name: oops", "a", "r1 r2"),
    ],
)
def test_an_oddity_is_a_warning_and_widens_nothing(old, new, path, expected):
    assert committers(path, edited(old, new)) == expected
    assert [finding.path for finding in policy(None, edited(old, new)).warnings] == [SIG]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_broken_file_blocks_only_the_repositories_that_it_may_concern(encoding):
    community = COMMUNITY | {OTHER: "repositories:\n- repo: [Org/repo-two, Org/plain\n".encode(encoding)}
    assert committers("a", community) == "r1 r2"
    assert refusal(None, community, repo="Org/plain").startswith(OTHER)
    assert refusal({"OWNERS": "approvers: [leftover]"}, community, repo="Org/unlisted").startswith(OTHER)
    assert owners({DUKOU: "modules: [{paths: [.], committers: [wei]}]"}, community, repo="Org/plain").everyone == {
        "wei"
    }


def test_a_broken_org_info_blocks_only_those_who_need_its_maintainers():
    assert committers("a", COMMUNITY | {ORG: "sigs: ["}) == "r1 r2"
    assert refusal(None, COMMUNITY | {ORG: "sigs: ["}, repo="Org/plain").startswith(ORG)
    assert refusal(None, COMMUNITY | {SHARED: "entry_configs: ["}).startswith(SHARED)


def test_one_sig_cannot_take_the_repository_of_another():
    grab = f"maintainers: {people('eve')}\nrepositories: [{{repo: [Org/repo]}}]"
    assert "Keep it in one SIG" in refusal(None, COMMUNITY | {OTHER: grab})


def euler(maintainer, group):
    return f"maintainers: {people(maintainer)}\ncommitters: {people(maintainer + 'c')}\nrepositories: [{group}]"


def test_in_the_openeuler_family_people_add_up_across_sigs():
    community = {
        "sig/a/sig-info.yaml": euler("a", f"{{repo: [Org/repo], repo_admin: {people('admin')}}}"),
        "sig/b/sig-info.yaml": euler("b", f"{{repo: [Org/repo], committers: {people('c')}}}"),
    }
    assert committers("x", community) == "a ac admin b bc c"


@pytest.mark.parametrize(
    "limit",
    [
        "repo: [Org/repo], directory: [lite]",
        "repo: [Org/repo, directories: [lite]]",
        "repo: [Org/repo: {directories: [lite]}]",
    ],
)
def test_a_group_limited_to_directories_has_no_rights_elsewhere(limit):
    community = {
        "sigs/a/sig-info.yaml": euler("a", "{repo: [Org/repo]}"),
        "sigs/b/sig-info.yaml": euler("b", f"{{{limit}, maintainers: {people('m')}}}"),
    }
    assert (committers("x", community), committers("lite/x", community)) == ("a ac", "b bc m")


def test_the_community_repository_guards_its_own_files():
    ownership = owners({"OWNERS": "approvers: [clerk]"}, COMMUNITY, repo="org/Community")
    assert ownership.module_of(ORG).committers == logins("tc1 tc2")
    assert ownership.module_of(SIG).committers == logins("m1 m2")
    assert ownership.module_of("Project/sigs/ops/README.md").committers == {"clerk"}
    assert ownership.module_of("Project/sigs/new/sig-info.yaml").committers == {"clerk"}


def test_counting_by_label_in_the_community_repository_asks_each_touched_sig():
    community = {"sig/a/sig-info.yaml": euler("a", ""), "sig/tc/sig-info.yaml": euler("tc", "{repo: [Org/community]}")}
    ownership = owners({DUKOU: "counting: label"}, community, repo="Org/community")
    modules = [ownership.module_of(path) for path in ("sig/a/src/x.yaml", "sig/ab/x")]
    assert [(each.name, each.committers) for each in modules] == [
        ("sig/a", logins("a ac")),
        ("repo-Org/community", logins("tc tcc")),
    ]


def test_another_sigs_oddities_are_not_reported():
    assert rendered(policy(None, COMMUNITY | {OTHER: "eamil: x"}).warnings) == []


def test_a_file_with_too_many_combinations_is_refused():
    names = ", ".join(f"n{number}" for number in range(150))
    community = COMMUNITY | {SIG: SIG_INFO.replace("[docs]", f"[{names}]").replace("[kept]", f"[{names}]")}
    assert "20,000 combinations" in refusal(None, community)
