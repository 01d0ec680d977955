"""The CLA, labels, and the other gates. Each says what is missing before anyone asks."""

from bot import metrics
from tests.support.world import rules_file, until

ROOT = "repo-Ascend/gym"


async def test_case_18_labels_set_by_hand_are_put_right(world):
    await world.begin()
    pr = await world.open_pr(email="unsigned@example.com")
    for label in ("lgtm", "approved", "ascend-cla/yes", "bug"):
        await pr.add_label(label, by="mei")
    await pr.remove_label("ascend-cla/no", by="mei")
    assert not pr.merged
    assert pr.labels == {"ascend-cla/no", "bug"}


async def test_case_19_an_outside_label_needs_the_right_account_and_the_last_push(world):
    ours = [{"label": name, "operator": "old-robot"} for name in ("lgtm", "approved", "ascend-cla/yes")]
    await world.begin(require_labels=[*ours, {"label": "st-success", "operator": "jenkins"}])
    pr = await world.open_pr()
    await pr.add_label("st-success", by="jenkins")
    await pr.push({"src/new.py": "NEW = 2\n"})
    await pr.review()
    assert "`st-success` is not known to be newer than the last push" in pr.status

    await pr.remove_label("st-success", by="mei")
    await pr.add_label("st-success", by="mei")
    assert "`st-success` was added by mei, and does not count" in pr.status
    assert not pr.merged

    await pr.remove_label("st-success", by="jenkins")
    await pr.add_label("st-success", by="jenkins")
    assert pr.merged


async def test_a_blocking_label_blocks_only_from_its_operators(world):
    await world.begin(block_labels=[{"label": "risky", "operator": "qa"}])
    blocked, free = await world.open_pr(), await world.open_pr({"src/other.py": ""})
    await blocked.add_label("risky", by="qa")
    await free.add_label("risky", by="kai")
    await blocked.review()
    await free.review()
    assert free.merged
    assert "`risky` blocks merging" in blocked.status
    await blocked.remove_label("risky", by="qa")
    assert blocked.merged


async def test_case_20_an_unsigned_commit_is_named_and_clears_unprompted(world, monkeypatch):
    monkeypatch.setattr("bot.cla.UNSIGNED_SECONDS", 1)
    await world.begin()
    pr = await world.open_pr()
    unsigned = await pr.push({"src/b.py": ""}, email="mei+laptop@example.org", message="Second step")
    await pr.push({"src/c.py": ""})
    assert pr.labels == {"ascend-cla/no"}
    assert f"`{unsigned[:8]}` Second step: `me***@example.org` has not signed" in pr.status
    assert "laptop" not in pr.status
    assert "CLA Signature Guide" in pr.status
    assert world.forge.cla.sign_url in pr.status

    world.forge.cla.sign("mei+laptop@example.org")
    await pr.reaches("ascend-cla/yes")
    assert pr.labels == {"ascend-cla/yes"}
    assert world.forge.cla.queries.count("mei@example.com") == 1


async def test_case_21_a_cla_outage_is_unknown_and_blocks(world):
    await world.begin()
    pr = await world.open_pr()
    world.forge.cla.down = True
    await pr.push({"src/b.py": ""}, email="kai@example.com")
    await pr.review()
    assert not pr.merged
    assert "unknown, retrying" in pr.status
    assert [change[:2] for change in pr.label_history if "cla" in change[1]] == [("add", "ascend-cla/yes")]

    world.forge.cla.down = False
    await pr.lands()


async def test_waiting_for_a_signature_costs_the_forge_nothing(gitcode):
    await gitcode.begin()
    pr = await gitcode.open_pr(email="new@example.com")
    spent, asked = (len(gitcode.forge.calls), gitcode.forge.git_requests), len(gitcode.forge.cla.queries)
    redis = gitcode.service.bot.redis
    await redis.delete(*await redis.keys("*:cla:*"))
    await until(lambda: len(gitcode.forge.cla.queries) > asked)
    await gitcode.settle()
    assert (len(gitcode.forge.calls), gitcode.forge.git_requests) == spent

    gitcode.forge.cla.sign("new@example.com")
    await redis.delete(*await redis.keys("*:cla:*"))
    await pr.reaches("ascend-cla/yes")


async def test_the_cla_can_go_by_committer_and_exempt_robots(gitcode):
    gitcode.settings["repos"][0]["cla"] |= {"check_by": "committer", "exempt_emails": ["Robot@example.com"]}
    await gitcode.begin()
    pr = await gitcode.open_pr()
    await pr.push({"src/b.py": ""}, email="unsigned@example.com", committer_email="robot@example.com")
    assert pr.labels == {"ascend-cla/yes"}
    await pr.push({"src/c.py": ""}, committer_email="unsigned@example.com")
    assert pr.labels == {"ascend-cla/no"}

    gitcode.forge.cla.sign("unsigned@example.com")
    await pr.comment("/check-cla", by="mei")
    assert pr.labels == {"ascend-cla/yes"}


async def test_a_cancelled_cla_is_restored_only_by_a_committer(gitcode):
    await gitcode.begin()
    pr = await gitcode.open_pr()
    await pr.comment("/cla cancel", by="wei")
    await pr.review()
    await pr.comment("/check-cla", by="mei")
    assert "ascend-cla/no" in pr.labels
    await pr.comment("/check-cla", by="wei")
    assert pr.merged


async def test_case_22_ten_pushes_leave_one_comment_and_steady_labels(world):
    await world.begin()
    pr = await world.open_pr()
    for number in range(10):
        await pr.push({"src/new.py": f"NEW = {number}\n"})
    assert len(pr.bot_comments) == 1
    assert [change[:2] for change in pr.label_history] == [("add", "ascend-cla/yes")]


async def test_drafts_and_conflicts_are_explained(world):
    await world.begin()
    pr = await world.open_pr({"src/util.py": "MINE = 1\n"}, title="[WIP] Rework util")
    await pr.review()
    assert "**Draft**" in pr.status
    await world.repo.commit({"src/util.py": "THEIRS = 1\n"})
    assert "**Conflict** with `master` in `src/util.py`" in pr.status
    await pr.edit(title="Rework util")
    assert "**Draft**" not in pr.status
    assert not pr.merged


async def test_a_frozen_branch_needs_its_keeper_for_this_content(gitcode):
    await gitcode.begin(branches={"v2.*": {"frozen": True, "branch_keepers": ["qin"]}})
    await gitcode.repo.create_branch("v2.1")
    pr = await gitcode.open_pr(target="v2.1")
    await pr.comment("/merge", by="qin")
    assert "keeper_approved" in pr.labels
    await pr.push({"src/new.py": "NEW = 2\n"})
    await pr.review()
    await pr.comment("/merge", by="wei")
    assert not pr.merged
    assert "`v2.1` is frozen, and needs `/merge` from one of qin" in pr.status
    await pr.comment("/merge", by="qin")
    assert pr.merged


async def test_a_linked_issue_can_be_required_or_waived(world):
    await world.begin(needs_issue=True)
    linked, waived = await world.open_pr(), await world.open_pr({"src/other.py": ""})
    for pr in (linked, waived):
        await pr.review()
        assert "needs-issue" in pr.labels
        assert "must be linked to at least one issue" in pr.status
    await linked.link_issue()
    await linked.comment("/check-issue", by="mei")
    assert linked.merged
    await waived.comment("/remove-needs-issue", by="mei")
    assert not waived.merged
    await waived.comment("/remove-needs-issue", by="wei")
    assert waived.merged


async def test_unresolved_discussions_are_explained_and_watched(gitcode):
    gitcode.forge.quirks.discussions_must_be_resolved = True
    gitcode.settings["forges"]["gitcode"]["poll_seconds"] = 1
    await gitcode.begin()
    pr = await gitcode.open_pr()
    thread = await pr.comment("Why?", by="lin", on_line=True)
    await pr.review()
    await until(lambda: "**Unresolved discussions**" in pr.status)
    assert not [call for call in gitcode.writes if call.path.endswith("/merge")]

    gitcode.forge.quirks.hooks = "drop"
    await thread.resolve()
    await pr.lands()


async def test_case_44_broken_rules_leave_the_last_good_ones_in_force(gitcode):
    await gitcode.begin()
    breaking = await gitcode.open_pr({".infra/dukou.yaml": "lgtm_need_num: 0\n"})
    await breaking.review()
    assert not breaking.merged
    assert ".infra/dukou.yaml:1" in breaking.status
    assert "lgtm_need_nums" in breaking.status

    await gitcode.repo.commit({".infra/dukou.yaml": "modules: [\n"})
    mending = await gitcode.open_pr(rules_file(lgtm_need_nums=1))
    assert "the last good rules stay in force" in mending.status
    assert mending.table == {ROOT: ("0/2", "0/1")}
    await mending.review()
    assert mending.merged


async def test_rules_that_were_never_whole_block_until_mended(gitcode):
    await gitcode.begin({".infra/dukou.yaml": "modules: [\n"})
    pr = await gitcode.open_pr()
    await pr.review()
    assert not pr.merged
    assert "no good version of it is known" in pr.status
    await gitcode.repo.commit(rules_file())
    assert pr.merged


async def test_the_organisations_rules_and_the_communitys_owners_apply_at_once(gitcode):
    def sig(*committers):
        people = "".join(f"  - gitcode_id: {login}\n" for login in committers)
        return {"A/sigs/gym/sig-info.yaml": f"name: gym\nrepositories:\n- repo: [Ascend/gym]\n  committers:\n{people}"}

    await gitcode.forge.create_repo("Ascend/infrastructure", files={".infra/robot.yaml": "lgtm_need_nums: 3\n"})
    community = await gitcode.forge.create_repo("Ascend/community", files=sig("wei", "lin", "zhao"))
    gitcode.settings["repos"][0]["community"] = "Ascend/community"
    await gitcode.begin({".infra/dukou.yaml": "tests: false\n"})
    pr = await gitcode.open_pr()
    await pr.comment("/approve", by="wei")
    assert pr.table == {ROOT: ("1/3", "1/1")}
    assert "/Ascend/community/blob/HEAD/A/sigs/gym/sig-info.yaml" in pr.status

    await community.commit(sig("lin", "zhao", "sun"))
    await gitcode.poll()
    assert pr.table == {ROOT: ("0/3", "0/1")}

    await gitcode.poll()
    passes = metrics.TASKS.labels("gitcode", "pull", "done").collect
    before = passes()[0].samples[0].value
    await community.commit({"A/sigs/other/sig-info.yaml": "name: other\nrepositories:\n- repo: [Ascend/other]\n"})
    await gitcode.poll()
    assert passes()[0].samples[0].value == before


async def test_a_label_that_becomes_required_is_judged_by_who_asked_and_when(world):
    await world.begin()
    world.repo.labels.add("by-command")
    pr = await world.open_pr()
    await pr.add_label("before-push", by="jenkins")
    world.later()
    await pr.push({"src/new.py": "NEW = 2\n"})
    await pr.comment("/label add by-command", by="mei")
    required = [{"label": "before-push"}, {"label": "by-command", "operator": world.forge.bot_login}]
    await world.repo.commit(rules_file(require_labels=required))
    assert "`before-push` is not known to be newer than the last push" in pr.status
    assert "`by-command` was added by mei, and does not count" in pr.status


async def test_a_missing_community_is_explained_and_waited_for_at_no_api_cost(gitcode):
    gitcode.settings["repos"][0]["community"] = "Ascend/community"
    await gitcode.begin()
    pr = await gitcode.open_pr()
    assert "cannot read the repository that holds the owners" in pr.status
    gitcode.forge.calls.clear()
    await gitcode.forge.create_repo("Ascend/community", files={"README.md": ""})
    await until(lambda: pr.table)
    assert not [call for call in gitcode.forge.calls if not call.is_write]


async def test_a_deleted_target_is_explained(gitcode):
    await gitcode.begin()
    await gitcode.repo.create_branch("v2")
    pr = await gitcode.open_pr(target="v2")
    await gitcode.poll()
    await gitcode.repo.git("update-ref", "-d", "refs/heads/v2")
    await gitcode.poll()
    assert "The target branch `v2` does not exist" in pr.status
    await pr.retarget("master")
    assert pr.table
