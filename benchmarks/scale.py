"""The bot as a process, as repositories grow: its memory, and the time of each thing that people wait for.

The bot keeps nothing of a PR until it has activity, so every open PR is made active. The first 2,500 go through real
passes. For the rest, which would take half an hour, the stored state of the first is copied.
"""

import asyncio
import statistics
import time
from dataclasses import replace

import psutil

from benchmarks._stage import stage
from bot.config import load_config
from bot.context import open_bot
from bot.store.index import Index
from bot.store.wakeups import Lease, Need
from tests.support.world import REPO, until

SIZES = ((25, 300, 25), (2500, 3000, 2500), (25_000, 30_000, 250))
"""Open PRs, files, and PRs that go through real passes."""
AT_ONCE = 8
COMMANDS = (("explain", REPO, 1), ("pause", REPO, "other"), ("export", REPO), ("doctor",))


async def seconds(action):
    began = time.perf_counter()
    await action
    return time.perf_counter() - began


async def take_in(world, count):
    pulls = world.repo.pulls
    for number in range(1, count + 1):
        await pulls[number].comment("Any news?", by="kai")
        await until(lambda number=number: number <= AT_ONCE or pulls[number - AT_ONCE].comments[1:])
    await world.settle()


async def copy_first(world, numbers):
    async with open_bot(load_config(world.config_path), as_guest=True) as bot:
        repo, lease = bot.find_repo(REPO, None), Lease("copies", Need.NOTHING, "token", "holder-of-copies", 0)
        await bot.redis.hset(lease.holders, lease.subject, lease.token)
        index = Index(bot.redis, repo.id)
        record, summary, dossier = await repo.pulls.load(1), (await repo.pulls.summaries())[1], await index.dossier(1)

        async def copy(number):
            await repo.pulls.save(replace(record, pull=replace(record.pull, number=number)), lease)
            await repo.pulls.summarise(number, summary)
            await index.replace(None, replace(dossier, row=replace(dossier.row, number=number)), lease)

        for start in range(0, len(numbers), 50):
            await asyncio.gather(*map(copy, numbers[start : start + 50]))
        heads = [f"+refs/merge-requests/*/head:refs/dukou/pulls/*/{name}" for name in ("head", "base", "kept/head")]
        await repo.mirror.git.run("-c", "protocol.file.allow=always", "fetch", str(world.repo.path), *heads)
        await repo.mirror.git.run("pack-refs", "--all")


async def review_some(world):
    times = {
        "From opening a PR to its status": [],
        "From a vote to its label": [],
        "From the last vote to the merge": [],
    }
    opened, voted, approved = times.values()
    for number in range(9):
        pull = await world.repo.raw.open_pr(by="mei", files={f"lib/part1/new{number}.py": ""})
        opened.append(await seconds(until(lambda pull=pull: pull.labels)))
        await world.settle()
        await pull.comment("/lgtm", by="lin")
        voted.append(await seconds(until(lambda pull=pull: "lgtm" in pull.labels)))
        await world.settle()
        await pull.comment("/approve", by="wei")
        approved.append(await seconds(until(lambda pull=pull: pull.merged)))
        await world.settle()
    return {name: f"{1000 * statistics.median(taken):.0f} ms" for name, taken in times.items()}


async def command(world, *arguments):
    began = time.perf_counter()
    code, output = await world.cli(*arguments)
    # The playground has no webhook registered, which the doctor points out.
    assert not code or arguments == ("doctor",), output
    return {f"`dukou {arguments[0]}`": f"{time.perf_counter() - began:.1f} s"}


async def measure(pulls, files, real):
    async with stage(idle_pulls=pulls, lgtm_need_nums=1) as world:
        world.forge.cla.sign("idler@example.com")
        await world.repo.commit({f"lib/part{n % 100}/file{n}.py": f"VALUE = {n}\n" for n in range(files)})
        await world.repo.create_branch("other")
        figures = {"First start": f"{await seconds(world.start_bot_process()):.1f} s"}
        figures["Taking in a PR, 8 at a time"] = f"{1000 * await seconds(take_in(world, real)) / real:.0f} ms"
        await world.poll()
        if real < pulls:
            await copy_first(world, range(real + 1, pulls + 1))
        figures |= await review_some(world)
        bot = psutil.Process(world.process.pid)
        figures["The bot's memory"] = f"{bot.memory_info().rss / 1e6:.0f} MB"
        figures["The store's memory"] = (
            f"{sum(child.memory_info().rss for child in bot.children(recursive=True)) / 1e6:.0f} MB"
        )
        for arguments in (*COMMANDS, ("backup", world.root / "backup.gz")):
            figures |= await command(world, *arguments)
        await world.stop_bot()
        return figures | await command(world, "restore", "--replace", world.root / "backup.gz")


async def run():
    columns = [await measure(*size) for size in SIZES]
    print("| Open PRs, and files |", *(f"{pulls:,} and {files:,} |" for pulls, files, _ in SIZES))
    for row in columns[0]:
        print(f"| {row} |", *(f"{figures[row]} |" for figures in columns))


if __name__ == "__main__":
    asyncio.run(run())
