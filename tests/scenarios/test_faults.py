"""Lost events, outages and damage end where a clean run ends."""

import random
import shutil

import pytest

from tests.support.world import Pull, World, until

ROOT = "repo-Ascend/gym"


async def test_case_39_dropped_doubled_and_shuffled_webhooks(world):
    dice = random.Random(39)

    def mangle(held):
        kept = [hook for hook in held if dice.random() > 0.1] * 2
        return dice.sample(kept, len(kept))

    async def deliver():
        world.later()
        await world.forge.release_hooks(order=mangle)
        await world.poll()

    await world.begin()
    world.forge.quirks.hooks = "hold"
    prs = [await world.open_pr({f"src/file{n}.py": ""}) for n in range(6)]
    await deliver()
    for pr in prs:
        await pr.push({f"src/more{pr.number}.py": ""})
    await deliver()
    for pr in prs:
        await pr.comment("/lgtm", by="lin")
        if pr.number % 2:
            await pr.comment("/lgtm cancel", by="lin")
        await pr.comment("/approve", by="wei")
    await deliver()
    assert [pr.merged for pr in prs] == [pr.number % 2 == 0 for pr in prs]
    assert all(pr.table == {ROOT: ("1/2", "1/1")} for pr in prs if not pr.merged)


@pytest.mark.parametrize("logs_pushes", [True, False])
async def test_case_39_the_bot_is_down_for_an_hour(world, logs_pushes):
    world.forge.quirks.logs_pushes = logs_pushes
    await world.begin()
    untouched, pushed = await world.open_pr(), await world.open_pr({"src/other.py": ""})
    await world.stop_bot()
    await pushed.push({"src/other.py": "OTHER = 1\n"})
    world.later(1800)
    await untouched.review()
    await pushed.review()
    world.later(1800)
    await world.start_bot()
    assert untouched.merged
    assert pushed.merged == logs_pushes
    if not logs_pushes:
        assert f"`/approve {pushed.head[:12]}`" in pushed.status
        await pushed.review()
        assert pushed.merged


async def test_a_pr_opened_and_reviewed_while_the_bot_was_down(world):
    await world.begin()
    await world.stop_bot()
    pr = await world.open_pr()
    world.later()
    await pr.review()
    await world.start_bot()
    # Only a forge that is known to log pushes can show that there were none.
    assert pr.merged == (world.kind == "gitcode")
    assert pr.merged or "Please repeat it" in pr.status


async def test_the_poll_is_enough_without_webhooks(world):
    world.forge.quirks.hooks = "drop"
    world.settings["forges"][world.kind]["poll_seconds"] = 0.2
    await world.begin()
    pr = await world.open_pr()
    await until(lambda: pr.status)
    await pr.review()
    await pr.lands()


async def test_rest_that_lags_behind_a_force_push_is_not_believed(gitcode):
    gitcode.forge.quirks.stale_head = True
    await gitcode.begin()
    pr = await gitcode.open_pr()
    original = pr.head
    await pr.push({"src/new.py": "NEW = 2\n"})
    await pr.comment("/approve", by="wei")
    await pr.force_push(original)
    await pr.comment("/lgtm", by="lin")
    assert pr.table == {ROOT: ("1/2", "0/1")}


async def test_case_40_the_first_start_disturbs_no_pr(world):
    await world.create(tests={"socs": ["A2"]})
    old = [("lin", "/lgtm"), ("wei", "compile"), ("wei", "/help"), ("wei", "/close"), ("zhao", "/hold")]
    world.repo.add_idle_pulls(2500, comments=old)
    await world.start_bot()
    await world.poll()
    assert not world.writes
    assert len(world.forge.calls) < 6

    pr = Pull(world, world.repo.pulls[7])
    await pr.comment("Any news?", by="kai")
    assert pr.state == "open"
    assert len(pr.bot_comments) == 1
    assert "**Hold** by zhao" in pr.status
    assert "ci-pipeline-running" not in pr.labels
    assert all("/pulls/7/" in call.path or call.path.endswith("/gym/labels") for call in world.writes)


async def test_case_42_an_outage_makes_work_late_and_loses_none(world):
    await world.begin()
    pr = await world.open_pr()
    world.forge.quirks.outage = True
    await pr.review()
    assert pr.table == {ROOT: ("0/2", "0/1")}
    world.forge.quirks.outage = False
    await pr.lands()


async def test_case_42_when_calls_are_short_a_merge_goes_before_an_edit(world):
    world.settings["forges"][world.kind]["calls_per_minute"] = 100
    await world.begin(lgtm_need_nums=1)
    edited, approved = await world.open_pr(), await world.open_pr({"src/other.py": ""})
    budget = world.service.bot.sites[world.kind].forge.budget
    while await budget.used_this_hour() < 55:
        await budget.take()
    await edited.edit(title="[WIP] Not yet")
    await approved.comment("/approve", by="wei")
    assert approved.merged
    assert "**Draft**" not in edited.status

    budget.per_minute = 1000
    await world.wakeups.wake(f"ascend/gym#{edited.number}")
    await until(lambda: "**Draft**" in edited.status)


@pytest.mark.parametrize("damage", ["gone", "corrupt"])
async def test_case_59_a_damaged_mirror_is_rebuilt(world, damage):
    await world.begin()
    pr = await world.open_pr()
    await pr.comment("/lgtm", by="lin")
    mirror = world.root / ".dukou" / "mirrors" / world.kind / "ascend" / "gym.git"
    if damage == "gone":
        shutil.rmtree(mirror)
    for file in [path for path in mirror.glob("objects/*/*") if path.is_file()]:
        file.chmod(0o644)
        file.write_bytes(b"rubbish")
    await pr.comment("/approve", by="wei")
    await pr.lands()


async def test_trouble_on_one_forge_stalls_no_other(tmp_path):
    async with World(tmp_path / "a", "gitcode") as sound, World(tmp_path / "b", "gitee") as troubled:
        await troubled.create()
        sound.settings["forges"] |= troubled.settings["forges"]
        sound.settings["repos"] = [{"forge": kind, "name": "Ascend/*"} for kind in ("gitcode", "gitee")]
        troubled.forge.send_hooks_to(f"{sound.url}/webhook/gitee")
        await sound.begin()
        troubled.forge.quirks.outage = True
        stuck = [await troubled.open_pr({f"src/file{n}.py": ""}) for n in range(20)]
        pr = await sound.open_pr()
        await pr.review()
        assert pr.merged
        troubled.forge.quirks.outage = False
        await until(lambda: all(each.status for each in stuck))
