"""What the bot makes of an older state, and of none."""

import shutil

import pytest

from bot.programs import file_lock
from bot.store.backup import take_backup
from bot.store.backup_file import write_backup
from tests.operations.tools import dukou
from tests.support.world import ON_CPU, REPO, until

ROOT = "repo-Ascend/gym"
RESUME = ("resume", "--forge", "gitcode", REPO.lower(), "master")


async def run(world, *words):
    code, said = await dukou(world.write_config(), *words)
    assert code == 0, said
    await world.settle()
    return said


async def back_up(world):
    await run(world, "backup", world.root / "saved.gz")


async def restore(world, *options):
    await world.stop_bot()
    return await run(world, "restore", "--replace", *options, world.root / "saved.gz")


async def slip_in(pull):
    await pull.push({"src/evil.py": "EVIL = 1\n"})


async def test_what_happened_since_the_backup_is_read_again(gitcode):
    await gitcode.begin()
    cancelled, merged, withdrawn, idle = [await gitcode.open_pr({f"src/file{n}.py": ""}) for n in range(4)]
    await cancelled.comment("/lgtm", by="lin")
    await gitcode.poll()
    await back_up(gitcode)
    assert "in use" in (await dukou(gitcode.config_path, "restore", "--replace", gitcode.root / "saved.gz"))[1]
    await cancelled.comment("/lgtm cancel", by="lin")
    await cancelled.comment("/approve", by="wei")
    await merged.review()
    vote = await withdrawn.comment("/lgtm", by="lin")

    said = await restore(gitcode)
    await vote.delete()
    assert "PRs to be read again: 4." in said
    assert said.endswith(f"  dukou {' '.join(RESUME)}\n")
    gitcode.forge.calls.clear()
    await gitcode.start_bot()
    assert any(call.path.endswith(f"/pulls/{idle.number}/comments") for call in gitcode.forge.calls)
    await run(gitcode, *RESUME)
    assert cancelled.table == {ROOT: ("1/2", "1/1")}
    assert withdrawn.table == {ROOT: ("0/2", "0/1")}
    assert (cancelled.merged, merged.merges) == (False, 1)
    assert {call.method for call in gitcode.writes} <= {"PATCH"}


async def test_a_queue_that_was_stopped_since_the_backup_does_not_run(gitcode, redis_url):
    gitcode.settings["server"]["redis_url"] = redis_url
    await gitcode.begin(lgtm_need_nums=1)
    raced, waiting = await gitcode.open_pr(), await gitcode.open_pr({"src/other.py": ""})
    await back_up(gitcode)
    gitcode.repo.protected.add("master")
    raced.before_merge = lambda: slip_in(raced.raw)
    await raced.comment("/approve", by="wei")
    await waiting.comment("/approve", by="wei")
    assert "is stopped" in waiting.status

    await restore(gitcode)
    await gitcode.start_bot()
    assert not waiting.merged
    await run(gitcode, *RESUME)
    assert waiting.merged


async def back_up_during_a_merge(world, how):
    async def snap():
        write_backup(await take_backup(world.service.bot.redis), world.root / "saved.gz")

    await world.begin(lgtm_need_nums=1)
    pr = await world.open_pr()
    world.forge.fail_next("PUT", "/merge$", how, then=snap)
    return pr


async def test_an_old_merge_attempt_does_not_revert_what_was_reviewed_later(gitcode):
    pr = await back_up_during_a_merge(gitcode, "ok")
    pr.refuse_merge = "Not now"
    await pr.comment("/approve", by="wei")
    pr.refuse_merge = None
    await pr.push({"src/new.py": "NEW = 2\n"})
    gitcode.later()
    await pr.comment("/approve", by="wei")
    assert pr.merged
    tip = await gitcode.repo.tip()

    assert f"ascend/gym#{pr.number} was being merged" in await restore(gitcode)
    await gitcode.start_bot()
    assert await gitcode.repo.tip() == tip
    await run(gitcode, *RESUME)
    behind = await gitcode.open_pr({"src/other.py": ""})
    await behind.comment("/approve", by="wei")
    assert behind.merged


async def test_an_up_to_date_backup_keeps_its_merge_attempt(gitcode):
    await gitcode.create(lgtm_need_nums=1)
    await gitcode.start_bot_process()
    pr = await gitcode.open_pr()
    pr.before_merge = lambda: slip_in(pr.raw)
    gitcode.forge.fail_next("PUT", "/merge$", "lost", then=gitcode.kill_bot)
    await pr.raw.comment("/approve", by="wei")
    await until(lambda: gitcode.process is None)
    # The store outlives the bot by a moment, and holds this lock until it has gone.
    async with file_lock(gitcode.root / ".dukou" / "store" / "lock"):
        pass
    await back_up(gitcode)
    assert "paused" not in await restore(gitcode, "--up-to-date")
    assert await gitcode.repo.read("src/evil.py")
    await gitcode.start_bot()
    assert await gitcode.repo.read("src/evil.py") is None


async def test_runs_go_on_after_a_move_to_another_folder(gitcode):
    gate, starts = gitcode.root / "gate", gitcode.root / "starts"
    test = (
        f"import os, time\ndef test_it():\n    open({str(starts)!r}, 'a').write('.')\n"
        f"    while not os.path.exists({str(gate)!r}):\n        time.sleep(0.02)\n"
    )
    await gitcode.create(tests=ON_CPU)
    await gitcode.repo.create_branch("v2.1")
    await gitcode.start_bot()
    old_runner = await gitcode.start_runner()
    pr = await gitcode.open_pr({"tests/test_slow.py": test})
    await pr.review()
    on_a_moved_base = await gitcode.open_pr({"tests/test_slow.py": test}, target="v2.1")
    await gitcode.repo.commit({"README.md": "moved once\n"}, branch="v2.1")
    await on_a_moved_base.comment("compile", by="mei")
    await until(lambda: starts.exists() and starts.read_text() == "..")
    await gitcode.stop_bot()
    await back_up(gitcode)
    old_runner.kill()
    await gitcode.repo.commit({"README.md": "moved twice\n"}, branch="v2.1")
    shutil.rmtree(gitcode.root / ".dukou")
    gitcode.settings["server"]["data_dir"] = "elsewhere"
    await restore(gitcode, "--up-to-date")
    gate.touch()
    await gitcode.start_bot()
    assert not (await gitcode.service.bot.tests.views.pool()).hosts
    await gitcode.start_runner()
    await pr.lands()
    await on_a_moved_base.reaches("ci-pipeline-passed")
    assert starts.read_text() == "...."


async def test_a_port_that_was_opened_since_the_backup_is_not_opened_twice(gitcode):
    await gitcode.begin(lgtm_need_nums=1)
    await gitcode.repo.create_branch("v2.1")
    pr = await gitcode.open_pr()
    await pr.comment("/sync v2.1", by="mei")
    await back_up(gitcode)
    await pr.comment("/approve", by="wei")
    await restore(gitcode)
    await gitcode.start_bot()
    assert [pull.target for pull in gitcode.repo.pulls.values()] == ["master", "v2.1"]
    assert sum("Ports of this PR" in comment.body for comment in pr.bot_comments) == 1


@pytest.mark.parametrize("logs_pushes", [True, False])
async def test_with_the_store_lost_the_forge_proves_what_it_can(gitcode, logs_pushes):
    gitcode.forge.quirks.logs_pushes = logs_pushes
    await gitcode.begin()
    pr = await gitcode.open_pr()
    await pr.comment("/lgtm", by="zhao")
    gitcode.later()
    await pr.push({"src/new.py": "NEW = 2\n"})
    gitcode.later()
    await pr.comment("/lgtm", by="lin")
    await pr.comment("/hold", by="zhao")
    await gitcode.stop_bot()
    shutil.rmtree(gitcode.root / ".dukou")
    gitcode.later()
    gitcode.forge.calls.clear()
    await gitcode.start_bot()
    assert not gitcode.writes

    await pr.comment("/check-pr", by="mei")
    assert pr.table == {ROOT: ("1/2" if logs_pushes else "0/2", "0/1")}
    assert logs_pushes or f"`/lgtm {pr.head[:12]}`" in pr.status
    assert "**Hold** by zhao" in pr.status
    await pr.comment("/hold cancel", by="zhao")
    await pr.review()
    assert pr.merged
