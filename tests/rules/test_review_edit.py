from handlers.policy import review_edit
from tests.rules.helpers import DUKOU, ORG, ROBOT, SIG, people, rendered, sources
from tests.rules.test_community import COMMUNITY, ORG_INFO, OTHER, edited

BASE = "modules:\n- {paths: [.], committers: [Wei], reviewers: [lin]}\n"
TREE = ["README.md", "src/a.py", "docs/a.md"]


def review(before, after, community=None):
    changed = [path for path in before | after if before.get(path) != after.get(path)]
    result = review_edit(sources(before, community), sources(after, community), changed, TREE)
    return result.findings, rendered(result.changes)


def review_community(after):
    changed = [path for path in COMMUNITY | after if COMMUNITY.get(path) != after.get(path)]
    states = (sources(None, files, repo="Org/community") for files in (COMMUNITY, after))
    result = review_edit(*states, changed, list(after))
    return result.findings, rendered(result.changes)


def test_a_comment_changes_nothing():
    assert review({DUKOU: BASE}, {DUKOU: f"# ours\n{BASE}"}) == ((), [])


def test_case_12_an_author_adds_herself_and_lowers_the_count():
    after = BASE.replace("[Wei]", "[Wei, Eve, lin]") + "lgtm_need_nums: 1\ntrusted_authors: [eve]\ntests: false"
    assert review({DUKOU: BASE}, {DUKOU: after})[1] == [
        "lin: may now /approve in repo-Org/repo.",
        "Eve: may now /approve and /lgtm in repo-Org/repo.",
        "Eve: may now start tests unaided in Org/repo.",
        "lgtm_need_nums changes from 2 to 1.",
        "Tests are switched off.",
    ]


def test_a_new_module_takes_rights_from_the_wider_one_and_a_removed_one_gives_them_back():
    carved = BASE + "- {paths: [src], committers: [chen], reviewers: [lin], lgtm_need_nums: 1}"
    assert review({DUKOU: BASE}, {DUKOU: carved})[1] == [
        "chen: may now /approve and /lgtm in src.",
        "Wei: may no longer /approve or /lgtm in src.",
        "The /lgtm count for src changes from 2 to 1.",
    ]
    assert review({DUKOU: carved}, {DUKOU: BASE})[1][0] == "Wei: may now /approve and /lgtm in src."


def test_counts_out_of_reach_and_paths_that_match_nothing_are_warnings():
    after = BASE + "- {paths: [Docs], committers: [a, b]}\n- {paths: [src], reviewers: [a, b]}"
    findings, _ = review({DUKOU: BASE}, {DUKOU: after})
    assert not any(finding.is_error for finding in findings)
    assert rendered(findings) == [
        f"{DUKOU}:3: `Docs` matches no file. Did you mean `docs`?",
        f"{DUKOU}:4: `src` needs 1 /approve, but only 0 may give it. Add people, or lower the count.",
    ]


def test_a_raised_count_is_held_against_the_communitys_modules():
    findings, changes = review({}, {ROBOT: "lgtm_need_nums: 3\nblock_labels: [{label: x}]"}, COMMUNITY)
    assert [(finding.path, finding.text.values["module"]) for finding in findings] == [
        (SIG, "repo-Org/repo"),
        (SIG, "docs"),
    ]
    assert changes == ["lgtm_need_nums changes from 2 to 3.", "block_labels changes from [] to [x]."]


def test_case_44_an_edit_that_breaks_the_file_and_one_that_mends_it():
    [finding], changes = review({DUKOU: BASE}, {DUKOU: BASE + "frozn: true"})
    assert (finding.is_error, finding.line, changes) == (True, 3, [])
    findings, [change] = review({DUKOU: "{"}, {DUKOU: BASE})
    assert (findings, "were broken" in change) == ((), True)


def test_deleting_a_file_is_judged_by_the_one_that_takes_over():
    assert (
        "old: may now /approve and /lgtm in repo-Org/repo."
        in review({DUKOU: BASE, "OWNERS": "approvers: [old]"}, {"OWNERS": "approvers: [old]"})[1]
    )
    [finding], _ = review({DUKOU: BASE, "OWNERS": "{"}, {"OWNERS": "{"})
    assert (finding.path, finding.is_error) == ("OWNERS", True)


def test_an_edit_to_a_leftover_file_is_told_that_it_has_no_effect():
    findings, changes = review({}, {"OWNERS": "approvers: [eve"}, COMMUNITY)
    assert f"the owners come from {SIG}" in findings[0].render()
    assert (any(finding.is_error for finding in findings), changes) == (False, [])


def test_an_alias_and_a_filter_are_followed():
    before = {"OWNERS": "approvers: [team]", "OWNERS_ALIASES": "aliases: {team: [a, b]}"}
    assert review(before, before | {"OWNERS_ALIASES": "aliases: {team: [a, b, c]}"})[1] == [
        "c: may now /approve and /lgtm in repo-Org/repo."
    ]
    after = before | {"OWNERS": "approvers: [team]\nfiles: {README: {approvers: [a, c]}, nothing: {approvers: [a, b]}}"}
    findings, changes = review(before, after)
    assert changes[1] == "b: may no longer /approve or /lgtm in repo-Org/repo [README]."
    assert [finding.text.values["module"] for finding in findings] == ["repo-Org/repo [nothing]"]


def test_an_edit_in_the_community_names_repository_branch_and_path():
    assert review_community(edited("gitcode_id: d1", "gitcode_id: eve")) == (
        (),
        [
            "eve: may now /approve and /lgtm in org/REPO: docs.",
            "d1: may no longer /approve or /lgtm in org/REPO: docs.",
        ],
    )
    assert review_community(edited(people("k1"), people("k1 k2")))[1] == ["k2: may now /merge in org/REPO (kept)."]


def test_a_new_maintainer_gains_the_sigs_file_and_its_plain_repositories():
    after = COMMUNITY | {ORG: ORG_INFO.replace(people("m1 m2"), people("m1 m2 m3"))}
    assert review_community(after)[1] == [f"m3: may now /approve and /lgtm in {SIG}, Org/plain."]


def test_dropping_a_repository_from_its_sig():
    assert review_community(edited("- repo: [Org/plain]\n", ""))[1] == [
        "m1, m2, s1: may no longer /approve or /lgtm in Org/plain.",
        "s2: may no longer /lgtm in Org/plain.",
    ]


def test_claiming_the_repository_of_another_sig_is_an_error():
    [finding], _ = review_community(COMMUNITY | {OTHER: "repositories: [{repo: [Org/plain]}]"})
    assert (finding.path, finding.is_error) == (OTHER, True)
