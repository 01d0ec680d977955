"""A vote counts for the content that its reviewer saw, and for nothing else."""

import pytest

from bot.playground import Change, Executable, Submodule
from tests.support.world import FILES, MODULES, rules_file

ROOT = "repo-Ascend/gym"
BOTH = {"src/new.py": "NEW = 1\n", "src/ops/mul.py": "MUL = 1\n"}
FULL, NONE = ("2/2", "1/1"), ("0/2", "0/1")


async def held_and_reviewed(world, files=None):
    pr = await world.open_pr(files or BOTH)
    await pr.comment("/hold", by="mei")
    await pr.review()
    assert {"lgtm", "approved"} <= pr.labels
    return pr


@pytest.mark.parametrize("arrival", [lambda h: h, lambda h: h[::-1], lambda h: h[:1], lambda h: h[1:]])
async def test_case_7_a_push_after_an_approval_never_merges_on_it(world, arrival):
    await world.begin(lgtm_need_nums=1)
    pr = await world.open_pr()
    world.forge.quirks.hooks = "hold"
    await pr.comment("/approve", by="wei")
    await pr.push({"src/new.py": "NEW = 'unseen'\n"}, date=1_000_000_000)
    world.forge.quirks.hooks = "send"
    await world.forge.release_hooks(order=arrival)
    await world.settle()
    assert not pr.merged
    assert pr.table == {ROOT: ("0/1", "0/1")}

    world.later()
    await pr.comment("/approve", by="wei")
    assert pr.merged


async def test_a_vote_may_name_its_commit(world):
    await world.begin()
    pr = await world.open_pr()
    first = pr.head
    await pr.push({"src/new.py": "NEW = 2\n"})
    await pr.comment(f"/lgtm {first[:8]}", by="lin")
    await pr.comment("/lgtm 0123abc", by="zhao")
    assert pr.table == {ROOT: NONE}

    world.forge.quirks.hooks, world.forge.quirks.logs_pushes = "drop", False
    await pr.push({"src/new.py": "NEW = 3\n"})
    await pr.comment(f"/lgtm {pr.head[:7].upper()}", by="lin")
    await pr.comment(f"/approve {pr.head}", by="wei")
    await world.poll()
    assert pr.merged


async def test_the_operate_log_orders_pushes_and_votes_that_we_did_not_see(world):
    world.forge.quirks.logs_pushes = True
    await world.begin()
    pr = await world.open_pr(BOTH)
    world.forge.quirks.hooks = "drop"
    world.later()
    await pr.comment("/approve", by="chen")
    await pr.comment("/lgtm", by="zhao")
    world.later()
    await pr.push({"src/new.py": "NEW = 2\n"})
    world.later()
    await pr.comment("/lgtm", by="lin")
    await world.poll()
    assert pr.table == {ROOT: ("1/2", "0/1"), "src/ops": FULL}


@pytest.mark.parametrize(("hooks", "logs"), [("drop", True), ("hold", False)])
@pytest.mark.parametrize("seconds_apart", [0, 2])
async def test_case_45_a_vote_on_a_decoy_does_not_count(world, hooks, logs, seconds_apart):
    world.forge.quirks.logs_pushes = logs
    await world.begin(lgtm_need_nums=1)
    pr = await world.open_pr({"src/new.py": "HARM = 1\n"})
    harmful = pr.head

    world.forge.quirks.hooks = hooks
    await pr.push({"src/new.py": "HARMLESS = 1\n"})
    world.later(seconds_apart)
    await pr.comment("/approve", by="wei")
    world.later(seconds_apart)
    await pr.force_push(harmful)
    await world.forge.release_hooks(order=lambda held: held[:1])
    await world.poll()
    assert not pr.merged
    assert "cannot be proved which commit your `/approve` was for" in pr.status


async def test_a_webhook_that_comes_late_takes_back_a_vote(gitcode):
    gitcode.forge.quirks.logs_pushes = False
    await gitcode.begin()
    pr = await gitcode.open_pr()
    original = pr.head
    gitcode.forge.quirks.hooks = "hold"
    await pr.push({"src/new.py": "HARMLESS = 1\n"})
    gitcode.later()
    await pr.comment("/approve", by="wei")
    gitcode.later()
    await pr.force_push(original)
    await gitcode.poll()
    assert pr.table == {ROOT: ("1/2", "1/1")}

    await gitcode.forge.release_hooks()
    await gitcode.settle()
    assert pr.table == {ROOT: NONE}


@pytest.mark.parametrize("method", ["squash", "merge"])
async def test_case_9_a_squash_and_a_rebase_keep_votes_and_an_edit_lapses_one_module(world, method):
    await world.begin(default_merge_method=method)
    util = FILES["src/util.py"]
    pr = await world.open_pr({**BOTH, "src/util.py": util.replace("= 1\n", "= 'draft'\n")})
    await pr.push({"src/util.py": util.replace("= 1\n", "= 'one'\n")})
    await pr.comment("/hold", by="mei")
    await pr.review()
    await world.repo.commit({"src/util.py": util.replace("= 18\n", "= 'eighteen'\n")})
    await pr.rebase()
    await pr.squash()
    assert pr.table == {ROOT: FULL, "src/ops": FULL}
    assert not [change for change in pr.label_history if change[:2] in (("remove", "lgtm"), ("remove", "approved"))]

    await pr.push({"src/ops/mul.py": "MUL = 2\n"})
    assert pr.table == {ROOT: FULL, "src/ops": NONE}
    assert "`src/ops` changed after" in pr.status
    assert "-MUL = 1\n+MUL = 2" in pr.status
    assert "eighteen" not in pr.status
    assert not {"lgtm", "approved"} & pr.labels


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("run\n", Executable("run\n")),
        (b"\0\1", b"\0\2"),
        (Submodule("1" * 40), Submodule("2" * 40)),
        ("if a:\n    b\n    c\n", "if a:\n    b\nc\n"),
    ],
    ids=["mode", "binary", "pin", "indentation"],
)
async def test_case_10_changes_that_hide_lapse_the_vote(gitcode, before, after):
    await gitcode.begin()
    pr = await held_and_reviewed(gitcode, {"src/new.py": "", "src/ops/thing": before})
    await pr.push({"src/ops/thing": after})
    assert pr.table == {ROOT: FULL, "src/ops": NONE}


async def test_case_11_a_new_target_voids_votes_and_results(world):
    await world.begin(tests={"socs": ["cpu"]})
    await world.repo.create_branch("v2.1")
    pr = await held_and_reviewed(world)
    await pr.reaches("ci-pipeline-passed")
    await pr.retarget("v2.1")
    assert pr.labels == {"ascend-cla/yes", "do-not-merge/hold"}
    assert "the target branch changed" in pr.status

    await pr.retarget("master")
    assert pr.table == {ROOT: NONE, "src/ops": NONE}


async def test_case_12_a_pr_does_not_write_its_own_rules(world):
    await world.begin()
    own_rules = rules_file(lgtm_need_nums=1, modules=[{"paths": ["."], "committers": ["mei", "kai"]}])
    pr = await world.open_pr({**own_rules, "OWNERS": "approvers: [mei, kai]\n"})
    await pr.comment("/approve", by="kai")
    await pr.comment("/approve", by="mei")
    assert pr.table == {ROOT: NONE}
    assert "This PR edits rules or owners" in pr.status
    assert "kai" in pr.status.partition("This PR edits rules")[2]


async def test_a_change_of_rules_applies_as_it_lands(world):
    await world.begin()
    pr = await world.open_pr()
    await pr.comment("/approve", by="wei")
    await world.repo.commit(rules_file(lgtm_need_nums=1))
    assert pr.merged


async def test_case_14_nothing_hides_at_the_end_of_a_long_list(world):
    await world.begin()
    pr = await world.open_pr({**{f"data/{n:04}.txt": "" for n in range(3000)}, "src/ops/z.py": ""})
    await pr.comment("/lgtm", by="lin")
    world.forge.quirks.hooks = "drop"
    for number in range(220):
        await pr.raw.comment(f"remark {number}", by="kai")
    world.forge.quirks.hooks = "send"
    await pr.comment("/lgtm cancel", by="lin")
    assert pr.table == {ROOT: NONE, "src/ops": NONE}

    signed = [Change({"data/log.txt": str(n)}, email="mei@example.com") for n in range(249)]
    await pr.push_commits([*signed, Change({"data/log.txt": ""}, email="stranger@example.com")])
    assert "ascend-cla/no" in pr.labels
    assert pr.head[:8] in pr.status


async def test_case_15_a_pr_that_changes_nothing_is_left_alone(world):
    await world.begin(tests={"socs": ["A2"]}, lgtm_need_nums=1)
    pr = await world.open_pr({})
    await pr.comment("/approve\ncompile", by="wei")
    assert not pr.merged
    assert pr.labels == {"ascend-cla/yes"}
    assert "This PR changes nothing" in pr.status


async def test_case_16_a_person_counts_once_in_any_letter_case(world):
    await world.begin(modules=[{"paths": ["."], "committers": ["Alice"], "reviewers": ["lin"]}])
    pr = await world.open_pr()
    for vote in ("/lgtm", "/lgtm", "/approve"):
        await pr.comment(vote, by="alice")
    assert pr.table == {ROOT: ("1/2", "1/1")}


async def test_case_17_a_module_with_too_few_people_says_who_can_mend_it(world):
    await world.begin()
    pr = await world.open_pr({"src/ops/mul.py": ""}, by="chen")
    assert "`src/ops` needs 1 `/approve`, and only 0 can give one" in pr.status
    assert "`.infra/dukou.yaml`: the committers (wei)" in pr.status


async def test_edits_grant_nothing_and_withdraw_only_that_vote(world):
    await world.begin(lgtm_need_nums=3)
    pr = await world.open_pr()
    remark = await pr.comment("Looking.", by="wei")
    await remark.edit("/approve")
    lin, zhao = await pr.comment("/lgtm", by="lin"), await pr.comment("/lgtm", by="zhao")
    assert pr.table == {ROOT: ("2/3", "0/1")}
    assert "`/approve` in an edited comment does not count" in pr.status

    await zhao.edit("/lgtm\nNice work.")
    await lin.edit("On second thoughts, no.")
    await pr.comment("/check-pr", by="mei")
    await lin.edit("/lgtm")
    await pr.comment("/check-pr", by="mei")
    assert pr.table == {ROOT: ("1/3", "0/1")}

    cancel = await pr.comment("/lgtm cancel", by="zhao")
    await cancel.delete()
    await pr.comment("/check-pr", by="mei")
    assert pr.table == {ROOT: ("0/3", "0/1")}


async def test_a_vote_deleted_in_silence_is_missed_before_the_merge(world):
    await world.begin()
    pr = await world.open_pr()
    vote = await pr.comment("/lgtm", by="lin")
    world.forge.quirks.hooks = "drop"
    await vote.delete()
    world.forge.quirks.hooks = "send"
    await pr.comment("/approve", by="wei")
    assert not pr.merged


async def test_case_46_a_folder_renamed_on_the_target_needs_its_new_owners(world):
    await world.begin({"old/f.py": FILES["src/util.py"]})
    pr = await world.open_pr({"old/f.py": FILES["src/util.py"] + "MORE = 1\n"})
    await pr.comment("/lgtm", by="zhao")
    await world.repo.commit({"old/f.py": None, "src/ops/f.py": FILES["src/util.py"]})
    await pr.comment("/approve", by="wei")
    assert not pr.merged
    assert pr.table == {ROOT: FULL, "src/ops": NONE}


@pytest.mark.parametrize(("method", "modules"), [("merge", {ROOT, "src/ops"}), ("squash", {ROOT})])
async def test_case_47_what_enters_history_needs_its_owners(gitcode, method, modules):
    await gitcode.begin(default_merge_method=method)
    pr = await gitcode.open_pr({"src/new.py": "", "src/ops/secret.py": "KEY = 1\n"})
    await pr.push({"src/ops/secret.py": None})
    assert pr.table.keys() == modules


async def test_new_content_in_history_lapses_a_vote_though_the_tree_is_the_same(gitcode):
    await gitcode.begin(default_merge_method="merge")
    pr = await held_and_reviewed(gitcode)
    await pr.push({"src/ops/mul.py": "SECRET = 1\n"})
    await pr.push({"src/ops/mul.py": BOTH["src/ops/mul.py"]})
    assert pr.table == {ROOT: FULL, "src/ops": NONE}


async def test_case_52_a_reviewer_has_no_vote_on_what_they_pushed(world):
    world.forge.quirks.logs_pushes = True
    await world.begin()
    pr = await world.open_pr(BOTH)
    await pr.push({"src/ops/mul.py": "MUL = 'by lin'\n"}, by="lin")
    await pr.comment("/lgtm", by="lin")
    await pr.squash()
    assert pr.table == {ROOT: ("1/2", "0/1"), "src/ops": NONE}
    assert "lin: you pushed changes to `src/ops`" in pr.status


async def test_counting_by_label(world):
    await world.begin(counting="label", modules=[{"paths": ["."], "committers": ["wei", "lin", "zhao"]}])
    pr = await world.open_pr()
    await pr.comment("/approve", by="wei")
    await pr.comment("/lgtm", by="lin")
    await pr.add_label("lgtm-nobody", by="mei")
    assert pr.labels == {"ascend-cla/yes", "approved", "lgtm-lin"}
    await pr.comment("/lgtm", by="zhao")
    assert pr.merged


async def test_suggestions_are_spread_over_equal_reviewers(gitcode):
    await gitcode.begin()
    for number in range(4):
        await gitcode.open_pr({f"docs/{number}.md": ""})
    assert await gitcode.service.bot.find_repo("Ascend/gym", None).pulls.workloads() == {"wei": 4, "lin": 2, "zhao": 2}


async def test_the_fewest_people_are_asked_and_the_suggestion_stays(gitcode):
    many = [f"reviewer{n}" for n in range(8)]
    await gitcode.begin(modules=[{**module, "reviewers": [*module["reviewers"], *many]} for module in MODULES])
    await gitcode.repo.commit({"src/util.py": "KNOWN = 1\n"}, by="reviewer5")
    pr = await gitcode.open_pr({"src/util.py": "KNOWN = 2\n", "src/ops/mul.py": ""})

    def asked():
        return {login for login in ["wei", "chen", "lin", "zhao", "sun", *many] if f"[*{login}*]" in pr.status}

    assert asked() == {"wei", "chen", "reviewer5"}
    await pr.push({"src/ops/div.py": ""})
    assert asked() == {"wei", "chen", "reviewer5"}
    assert "@" not in pr.status


async def test_commits_that_the_target_loses_do_not_come_back_on_old_votes(world):
    await world.begin()
    good = await world.repo.tip()
    await world.repo.commit({"src/secret.py": "UNREVIEWED = 1\n"}, by="kai")
    pr = await held_and_reviewed(world)
    await world.repo.git("update-ref", "refs/heads/master", good)
    await pr.comment("/hold cancel", by="mei")
    assert not pr.merged
    assert pr.table == {ROOT: NONE, "src/ops": NONE}


async def test_votes_on_a_decoy_target_do_not_count(world):
    await world.begin()
    await world.repo.create_branch("decoy")
    pr = await world.open_pr()
    world.forge.quirks.hooks = "hold"
    await pr.retarget("decoy")
    await pr.review()
    await pr.retarget("master")
    await world.forge.release_hooks(order=lambda held: held[::-1])
    await world.settle()
    assert not pr.merged


async def test_a_vote_after_a_retarget_counts_where_the_log_gives_their_order(gitcode):
    await gitcode.begin()
    await gitcode.repo.create_branch("v2")
    pr = await gitcode.open_pr()
    gitcode.forge.quirks.hooks = "drop"
    await pr.comment("/lgtm", by="zhao")
    gitcode.later()
    await pr.retarget("v2")
    gitcode.later()
    await pr.comment("/lgtm", by="lin")
    await gitcode.poll()
    assert pr.table == {ROOT: ("1/2", "0/1")}


async def test_votes_after_a_retarget_whose_webhook_was_lost_merge_into_the_new_target(gitcode):
    await gitcode.begin()
    await gitcode.repo.create_branch("v2")
    pr = await gitcode.open_pr()
    gitcode.forge.quirks.hooks, delivery = "drop", gitcode.forge.quirks.hooks
    gitcode.later()
    await pr.retarget("v2")
    gitcode.later()
    gitcode.forge.quirks.hooks = delivery
    await pr.review()
    await pr.lands()
    assert "the target branch changed" not in pr.status


@pytest.mark.parametrize("lost", [0, 1])
async def test_a_push_that_is_undone_after_a_vote_was_proved_leaves_it_standing(gitcode, lost):
    await gitcode.begin()
    pr = await held_and_reviewed(gitcode)
    reviewed = pr.head
    gitcode.later()
    gitcode.forge.quirks.hooks = "hold"
    await pr.push({"src/new.py": "OOPS = 1\n"})
    await pr.force_push(reviewed)
    await gitcode.forge.release_hooks(order=lambda held: held[lost:])
    await gitcode.settle()
    assert pr.table == {ROOT: FULL, "src/ops": FULL}
