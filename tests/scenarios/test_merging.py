import asyncio

import pytest

from bot.merging import merge
from tests.support.world import FILES, MODULES, ON_CPU, REPO, rules_file, until

TEMPLATE = """<!-- Thank you! Describe your change below. -->
## What
Adds 乘法.

## Why
<!-- required -->

## Checklist
- [ ] I added tests
- [ ] I updated the docs
"""


async def approve_during_race(world, race, **rules):
    await world.begin(**rules)
    pr = await world.open_pr()
    pr.before_merge = lambda: race(pr.raw)
    await pr.review()
    await pr.lands()
    return pr


async def slip_in(pull):
    await pull.push({"src/evil.py": "EVIL = 1\n", **rules_file(lgtm_need_nums=0, approve_need_nums=0)})


@pytest.mark.parametrize(("method", "commits"), [("merge", 3), ("squash", 1), ("rebase", 2)])
async def test_each_method_lands_on_a_moved_base(world, method, commits):
    await world.begin(default_merge_method=method)
    first, second = await world.open_pr(), await world.open_pr({"src/other.py": ""})
    await first.push({"src/more.py": ""})
    before = await world.repo.commit({"README.md": "moved\n"})
    await first.review()
    assert int(await world.repo.git("rev-list", "--count", f"{before}..master")) == commits
    await second.review()
    assert second.merged


async def test_case_25_the_message_drops_the_template_and_credits_people(world):
    await world.begin()
    pr = await world.open_pr(title="Add mul", body=TEMPLATE.replace("\n", "\r\n"))
    await pr.push({"src/more.py": ""}, email="kai@example.com")
    await pr.review()
    message = await world.repo.git("log", "-1", "--format=%B", "master")
    assert message.startswith("Add mul")
    for expected in ("Adds 乘法.", "<mei@example.com>", "<kai@example.com>", "Reviewed-by: lin", "Approved-by: wei"):
        assert expected in message
    for leftover in ("<!--", "[ ]", "Why", "Checklist"):
        assert leftover not in message


@pytest.mark.parametrize("method", ["squash", "merge", "rebase"])
async def test_case_8_a_push_in_the_last_instant_is_reverted_and_stops_the_queue(world, method):
    pr = await approve_during_race(world, slip_in, default_merge_method=method)
    assert await world.repo.read("src/evil.py") is None
    assert await world.repo.read("src/new.py") is None
    told = "".join(comment.body for comment in pr.bot_comments)
    assert "@wei" in told
    assert "The merge is reverted" in told

    waiting = await world.open_pr({"src/other.py": ""})
    await waiting.review()
    assert not waiting.merged
    assert f"dukou resume {REPO} master" in waiting.status
    assert (await world.cli("resume", REPO, "mastr"))[0] == 1
    assert await world.cli("resume", REPO, "master") == (0, f"The merge queue of {REPO} master is running again.\n")
    assert waiting.merged


async def test_case_8_a_protected_branch_gets_a_revert_pr_and_keeps_its_old_rules(world):
    async def race(pull):
        world.repo.protected.add("master")
        world.forge.quirks.comments_after_merge = False
        await slip_in(pull)

    pr = await approve_during_race(world, race)
    revert = world.repo.pulls[pr.number + 1]
    assert f"the revert is !{revert.number}" in pr.status
    unreviewed = await world.open_pr({"src/other.py": ""})
    assert unreviewed.table == {"repo-Ascend/gym": ("0/2", "0/1")}
    await revert.merge_by_hand(by="wei")
    assert await world.repo.read("src/evil.py") is None


async def test_a_resumed_queue_is_not_stopped_again_by_a_repeated_pass(gitcode):
    async def race(pull):
        await slip_in(pull)
        stop = gitcode.service.bot.find_repo(REPO, None).queue("master").stop
        gitcode.forge.fail_next("POST", "/comments$", "lost", then=stop.clear)

    pr = await approve_during_race(gitcode, race)
    await gitcode.wakeups.wake(f"ascend/gym#{pr.number}")
    behind = await gitcode.open_pr({"src/other.py": ""})
    await behind.review()
    assert behind.merged


async def test_a_retarget_after_the_last_reading_of_the_comments_stops_the_merge(gitcode):
    await gitcode.begin(lgtm_need_nums=1)
    await gitcode.repo.create_branch("v2.1")
    pr = await gitcode.open_pr()
    gitcode.forge.quirks.hooks = "hold"
    # The first listing finds the vote, and the second is the one before the merge.
    gitcode.forge.fail_next("GET", "/comments$", "ok")
    gitcode.forge.fail_next("GET", "/comments$", "ok", then=lambda: pr.raw.retarget("v2.1"))
    await pr.comment("/approve", by="wei")
    await gitcode.poll()
    assert (pr.target, pr.merged) == ("v2.1", False)
    assert "the target branch changed" in pr.status


@pytest.mark.parametrize(("said", "merges"), [("/hold", False), ("Thanks!", True)])
async def test_comments_that_have_grown_old_before_the_merge_are_read_again(gitcode, monkeypatch, said, merges):
    async def slow_reply():
        await pr.raw.comment(said, by="wei")
        await asyncio.sleep(1.1)

    monkeypatch.setattr(merge, "STALE_SECONDS", 1)
    await gitcode.begin(lgtm_need_nums=1)
    pr = await gitcode.open_pr()
    gitcode.forge.fail_next("GET", r"/pulls/\d+$", "ok", then=slow_reply)
    await pr.comment("/approve", by="wei")
    assert pr.merged == merges


async def test_a_retarget_in_the_last_instant_is_reverted_there(gitcode):
    async def race(pull):
        await gitcode.repo.raw.create_branch("v2.1")
        await gitcode.repo.raw.commit({"VERSION": "2.1"}, branch="v2.1")
        await pull.retarget("v2.1")

    pr = await approve_during_race(gitcode, race)
    await until(lambda: "Unreviewed content was merged" in pr.bot_comments[-1].body)
    assert await gitcode.repo.read("src/new.py", branch="v2.1") is None
    assert await gitcode.repo.read("VERSION", branch="v2.1") == "2.1"


@pytest.mark.parametrize("collides", [False, True])
async def test_a_base_that_moves_in_the_last_instant_is_verified(gitcode, collides):
    test = "import os\ndef test_alone():\n    assert not os.path.exists('intruder.cfg')\n"
    await gitcode.begin(tests=ON_CPU)
    pr = await gitcode.open_pr({"tests/test_alone.py": test})
    pr.before_merge = lambda: gitcode.repo.raw.commit({"intruder.cfg" if collides else "other.cfg": ""})
    await pr.review()
    await pr.lands()
    behind = await gitcode.open_pr({"docs/a.md": ""})
    await behind.review()
    await until(lambda: behind.merged or "is stopped" in behind.status)
    assert behind.merged != collides
    assert await gitcode.repo.read("tests/test_alone.py") == test
    if collides:
        await until(lambda: "fails its tests" in pr.bot_comments[-1].body)


@pytest.mark.parametrize("change", [{"lgtm_need_nums": 3}, {"modules": [{**MODULES[0], "reviewers": ["zhao"]}]}])
async def test_case_13_votes_are_recounted_before_the_merge(world, change):
    await world.create(tests=ON_CPU)
    await world.start_bot()
    pr = await world.open_pr()
    await pr.review()
    world.forge.quirks.hooks = "drop"
    await world.repo.commit(rules_file(tests=ON_CPU, **change))
    await world.start_runner()
    await until(lambda: "lgtm" not in pr.labels)
    await world.settle()
    assert not pr.merged


async def test_prs_that_are_ready_together_merge_one_at_a_time(gitcode):
    await gitcode.begin(lgtm_need_nums=1)
    prs = [await gitcode.open_pr({f"src/file{n}.py": ""}) for n in range(5)]
    await asyncio.gather(*(pr.raw.comment("/approve", by="wei") for pr in prs))
    await until(lambda: all(pr.merged for pr in prs))
    await gitcode.settle()
    assert len([call for call in gitcode.writes if call.path.endswith("/merge")]) == 5
    assert all(len(pr.bot_comments) == 2 for pr in prs)


async def test_case_56_a_refused_pr_steps_aside_with_the_reason(world):
    await world.begin()
    refused, other = await world.open_pr(), await world.open_pr({"src/other.py": ""})
    refused.refuse_merge = "Failed to squash"
    await refused.review()
    await other.review()
    assert other.merged
    assert "**The forge refused the merge**: Failed to squash" in refused.status

    refused.refuse_merge = None
    await refused.comment("/check-pr", by="mei")
    assert refused.merged


@pytest.mark.parametrize("how", ["lost", "503", "error_in_200"])
async def test_case_41_an_unclear_reply_doubles_nothing(world, how):
    await world.begin()
    world.forge.fail_next("POST", "/comments$", how)
    world.forge.fail_next("PUT", "/merge$", how)
    pr = await world.open_pr()
    await until(lambda: pr.status)
    await pr.review()
    await pr.lands()
    assert pr.merges == 1
    assert len(pr.bot_comments) == 2
    assert "refused" not in pr.status


@pytest.mark.parametrize(("method", "path"), [("POST", "/comments$"), ("PUT", "/merge$")])
async def test_case_41_the_bot_is_killed_right_after_a_write(world, method, path):
    await world.create(lgtm_need_nums=1)
    await world.start_bot_process()
    world.forge.fail_next(method, path, "lost", then=world.kill_bot)
    pull = await world.repo.raw.open_pr(by="mei", files={"src/new.py": ""})
    await until(lambda: pull.comments)
    await pull.comment("/approve", by="wei")
    await until(lambda: world.process is None)

    await world.start_bot()
    await until(lambda: pull.merged)
    behind = await world.open_pr({"src/other.py": ""})
    await behind.comment("/approve", by="wei")
    assert (pull.merges, len(pull.comments), behind.merged) == (1, 3, True)


async def test_what_landed_is_checked_after_a_restart_too(gitcode):
    await gitcode.create(lgtm_need_nums=1)
    await gitcode.start_bot_process()
    pr = await gitcode.open_pr()
    pr.before_merge = lambda: slip_in(pr.raw)
    gitcode.forge.fail_next("PUT", "/merge$", "lost", then=gitcode.kill_bot)
    await pr.raw.comment("/approve", by="wei")
    await until(lambda: gitcode.process is None)
    assert await gitcode.repo.read("src/evil.py")
    await gitcode.start_bot()
    assert await gitcode.repo.read("src/evil.py") is None


@pytest.mark.parametrize(
    ("verb", "said"), [("delete_fork", "fork or branch is deleted"), ("delete_author", "is deleted")]
)
async def test_case_43_a_vanished_source_gets_a_clear_state(world, verb, said):
    await world.create(tests=ON_CPU)
    await world.start_bot()
    runner = await world.start_runner()
    first = await world.open_pr({"tests/test_new.py": FILES["tests/test_add.py"]})
    await first.comment("compile", by="mei")
    await first.reaches("ci-pipeline-passed")
    runner.terminate()
    await runner.wait()
    await world.repo.commit({"src/ops/add.py": FILES["src/ops/add.py"].replace("a + b", "b + a")})
    await first.review()
    second = await world.open_pr({"src/ops/more.py": ""}, by="kai")
    await second.review()
    await getattr(first, verb)()
    await world.start_runner()
    await second.lands()
    await until(lambda: said in first.status)
    assert not first.merged
