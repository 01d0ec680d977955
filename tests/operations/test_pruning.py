"""Whatever has passed through the bot, what it keeps returns to a fixed set."""

import os
import time

from bot.config import load_config
from bot.merging.queue import Stop
from bot.playground.changes import Submodule
from bot.pruning.sweep import sweep
from bot.store.disuse import MOST_DAYS
from bot.store.keys import key
from bot.store.wakeups import Need
from tests.support.world import FILES, ON_CPU, REPO, rules_file

GYM, OLD = "gitcode/ascend/gym", "gitcode/ascend/old"
FOR_GOOD = {
    "forge:gitcode:account-ids",
    "forge:gitcode:repositories",
    "tests:revision",
    "tests:usage:totals",
    "unused-days",
    "wakeups:gitcode:due",
    "wakeups:gitcode:needs",
    f"forge:gitcode:began:{REPO.lower()}",
    *(f"repo:{repo}:{name}" for repo in (GYM, OLD) for name in ("merges", "merge-times")),
    *(f"repo:{GYM}:{name}" for name in ("poll", "targets", "branch:master", "last-good-rules:master")),
    *(f"repo:{GYM}:pages:{name}" for name in ("branches", "stage:closed", "stage:merged")),
}
OF_THE_RUNNER = {"tests:runners", "tests:seen", "tests:served"}


async def names(redis):
    """Of the keys that have no expiry."""
    return {name.removeprefix(key("")) for name in await redis.keys(key("*")) if await redis.ttl(name) == -1}


def files(world):
    """A mirror counts as one."""
    root = world.root / ".dukou"
    found = (str(path.relative_to(root)) for path in root.rglob("*") if path.is_file() and "store" not in path.parts)
    return {name.partition(".git")[0] for name in found}


async def pass_days(world, days):
    """Whatever has an expiry is gone, files are a year old, and the last of the days is swept."""
    bot, long_ago = world.service.bot, time.time() - 365 * 86400
    for name in await bot.redis.keys(key("*")):
        if await bot.redis.ttl(name) >= 0:
            await bot.redis.delete(name)
        elif name.endswith("unused-days"):
            for thing in await bot.redis.zrange(name, 0, -1):
                await bot.redis.zincrby(name, days - 1, thing)
    for path in (world.root / ".dukou").rglob("*"):
        os.utime(path, (long_ago, long_ago), follow_symlinks=False)
    await world.poll()
    await sweep(bot)


async def serve(world, *repos):
    world.settings["repos"] = [{"forge": "gitcode", "name": name} for name in repos]
    await world.service.reload(load_config(world.write_config()))
    await world.settle()


async def test_keys_files_and_refs_return_to_a_fixed_set(gitcode, monkeypatch):
    monkeypatch.setattr("bot.worker.BACKOFF_SECONDS", (0,))
    old = await gitcode.forge.create_repo("Ascend/old", files=FILES | rules_file(lgtm_need_nums=1))
    await gitcode.begin(lgtm_need_nums=1, tests=ON_CPU)
    await serve(gitcode, REPO, old.name)
    bot, repo = gitcode.service.bot, gitcode.service.bot.find_repo(REPO, None)

    await gitcode.repo.git("branch", "short-lived", "master")
    submodule = f'[submodule "old"]\npath = old\nurl = {old.web_url}.git\n'
    await gitcode.repo.commit({".gitmodules": submodule, "old": Submodule(await old.tip())}, branch="short-lived")
    merged = await gitcode.open_pr({"src/util.py": ""}, target="short-lived")
    await merged.comment("/approve", by="wei")
    await merged.lands()
    await repo.queue("short-lived").stop.set(Stop(1, last_good=merged.head))
    await gitcode.poll()
    await gitcode.repo.git("branch", "-D", "short-lived")

    await (await gitcode.open_pr({"README.md": "Closed"})).close()
    vanished = await gitcode.open_pr({"README.md": "Vanished"})
    del gitcode.repo.pulls[vanished.number]
    await repo.wake(vanished.number, need=Need.EVERYTHING)
    await (await old.open_pr(by="mei", files={"a.md": ""})).comment("/approve", by="wei")
    await (await old.open_pr(by="mei", files={"b.md": ""})).comment("/hold", by="wei")
    await gitcode.settle()
    await serve(gitcode, REPO)
    await gitcode.poll()
    assert {name.split("/")[1] for name in files(gitcode)} >= {"logs", "submodules", "footprints"}

    await pass_days(gitcode, 1)
    await pass_days(gitcode, MOST_DAYS - 2)
    assert await names(bot.redis) >= {
        f"repo:{OLD}:pull:2",
        f"repo:{GYM}:pull:{vanished.number}",
        f"repo:{GYM}:stop:short-lived",
        f"repo:{GYM}:safety-net:short-lived",
        f"tests:chart:{GYM}:short-lived",
        f"tests:history:{GYM}",
    }
    assert "mirrors/gitcode/ascend/old" in files(gitcode)
    assert await repo.mirror.pulls() == {vanished.number}
    assert "ascend/old#poll" in await gitcode.wakeups.subjects()

    await pass_days(gitcode, 1)
    await pass_days(gitcode, 1)
    assert await names(bot.redis) - OF_THE_RUNNER == FOR_GOOD
    assert files(gitcode) - {"mirrors/gitcode/ascend/infrastructure"} == {"mirrors/gitcode/ascend/gym"}
    assert await repo.mirror.pulls() == set()
    assert await bot.redis.smembers(key("repo", GYM, "pages", "branches")) == {"master"}
    assert await gitcode.wakeups.subjects() == ["ascend/gym#poll"]
