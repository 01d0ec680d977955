"""How the pages' time grows with the number of open PRs, and with the size of a log.

    python -m benchmarks.pages

Three bots run side by side and are asked in turn, over HTTP. Each has a few real PRs, whose stored results are copied
until 25, 2,500 or 25,000 are open. Idle hosts of 8 cards join over HTTP, one card for 50 PRs. The merge queue and the
run are the same in all. A time is the best of 60 requests, since other work on the machine only ever adds to it.
"""

import asyncio
import logging
import math
import tempfile
import time
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

import psutil

from bot.logs import set_up_logs
from bot.operations import Pause
from runners.protocol import VERSION, Offer, Platform, Poll, Slot
from tests.support.pages import BASE, multiply, set_public
from tests.support.world import ON_CPU, REPO, RUNNER_TOKEN, World

SIZES = (25, 2500, 25_000)
PRS_TO_A_CARD, CARDS_IN_A_HOST = 50, 8
ROUNDS = 60
LOG_SIZES = (100_000, 100_000_000)
LOG_LINE = b"test/npu/test_matmul.py::TestMatmul::test_shapes_float16 PASSED                               [ 42%]\n"


async def _get(world: Any, path: str) -> float:
    began = time.perf_counter()
    async with world.http.get(world.url + path, raise_for_status=True) as response:
        async for _ in response.content.iter_any():
            pass
    return time.perf_counter() - began


async def _json(world: Any, path: str) -> Any:
    async with world.http.get(f"{world.url}{path}.json", raise_for_status=True) as response:
        return await response.json()


async def _fill(world: Any, size: int) -> dict[str, str]:
    await world.begin(tests=ON_CPU)
    await set_public(world)
    await Pause(repo=REPO, branch="master").carry_out(world.service.bot)
    fresh, half, unsigned, queued = [
        await world.open_pr({f"{n}.md": "Hi\n"}, by=by) for n, by in enumerate(["mei", "mei", "eve", "mei"])
    ]
    await half.comment("/lgtm", by="zhao")
    await queued.review()
    tested = await world.open_pr({"src/ops/sub.py": "SUB = 1\n"})
    await tested.comment("compile", by="mei")
    await tested.reaches("ci-pipeline-passed")
    await multiply(world, [fresh, half, unsigned, tested], size)
    pull = f"{BASE}/pulls/{tested.number}"
    run = f"{BASE}/runs/{(await _json(world, pull))['pull']['run']}"
    pages = {"Overview": "/", "PRs": f"{BASE}/pulls", "PR": pull, "Run": run, "Inbox": "/inbox/wei"}
    return pages | {name.title(): f"/{name}" for name in ("queue", "pool", "commands", "metrics", "healthz")}


async def _poll(world: Any, size: int) -> float:
    """Each host polls once. The time is the quickest one's."""
    slots = tuple(Slot(id=number, soc="A2") for number in range(CARDS_IN_A_HOST))
    url, headers = f"{world.url}/runner/v{VERSION}/poll", {"Authorization": f"Bearer {RUNNER_TOKEN}"}
    environments, times = {"default": Platform(fingerprint="f" * 32, abi="a" * 32, versions={})}, []
    for host in range(math.ceil(size / PRS_TO_A_CARD / CARDS_IN_A_HOST)):
        offer = Offer(
            id=f"{host:032}", session=f"{host:032}", name=f"host-{host}", slots=slots, environments=environments
        )
        poll = Poll(offer=offer, serial=time.monotonic_ns(), running=(), hold=False).model_dump_json()
        began = time.perf_counter()
        async with world.http.post(url, data=poll, headers=headers, raise_for_status=True) as response:
            await response.read()
        times.append(time.perf_counter() - began)
    return min(times)


def _cells(best: list[float]) -> str:
    return "".join(f"{seconds * 1000:.1f} ms | " for seconds in best) + f"{best[-1] / best[0]:.2f}"


async def _compare(asks: list[tuple[Any, str]]) -> str:
    times = [[await _get(world, path) for world, path in asks] for _ in range(ROUNDS)]
    return _cells([min(column) for column in zip(*times, strict=True)])


async def _logs(world: Any, run: str) -> None:
    found = await _json(world, run)
    name = found["files"][0]["cells"]["cpu"]["logs"][0]["name"]
    folder, pages = world.root / ".dukou" / "tests" / "logs" / found["secret"], []
    for place, size in enumerate(LOG_SIZES, 1):
        with (folder / f"{name}{place}.log").open("wb") as log:
            log.writelines(LOG_LINE * 1000 for _ in range(size // len(LOG_LINE * 1000) or 1))
            log.write(b"AssertionError: the last line\n")
        pages.append(f"{name}{place}")
    await world.stop_bot()
    await world.start_bot_process()
    bot, peaks, searches = psutil.Process(world.process.pid), [], []

    async def watch() -> None:
        while True:
            peaks[-1] = max(peaks[-1], bot.memory_info().rss)
            await asyncio.sleep(0.002)

    for page in pages:
        peaks.append(0)
        watching = asyncio.create_task(watch())
        await _get(world, f"{run}/logs/{page}")
        searches.append(await _get(world, f"{run}/logs/{page}?q=assertionerror"))
        await _get(world, f"/logs/{found['secret']}/{page}.log")
        watching.cancel()
    print("\n| A log of | 0.1 MB | 100 MB | Ratio |\n|---|---|---|---|")
    print(f"| Opening it | {await _compare([(world, f'{run}/logs/{page}') for page in pages])} |")
    print(f"| Searching all of it | {searches[0] * 1000:.0f} ms | {searches[1] * 1000:.0f} ms | |")
    memory = f"{peaks[0] / 1e6:.0f} MB | {peaks[1] / 1e6:.0f} MB | {peaks[1] / peaks[0]:.2f}"
    print(f"| The bot's peak memory: open, search, download | {memory} |")


async def _measure() -> None:
    async with AsyncExitStack() as stack:
        worlds, pages = [], []
        for size in SIZES:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            worlds.append(await stack.enter_async_context(World(folder, "gitcode")))
            pages.append(await _fill(worlds[-1], size))
        print(f"| Page | {SIZES[0]} open PRs | {SIZES[1]:,} | {SIZES[2]:,} | Last over first |\n{'|---' * 5}|")
        polls = [min([await _poll(world, size) for _ in range(5)]) for world, size in zip(worlds, SIZES, strict=True)]
        print(f"| A runner's poll | {_cells(polls)} |")
        assert len((await _json(worlds[-1], "/pool"))["hosts"]) > 60
        for name in pages[0]:
            print(f"| {name} | {await _compare([(w, paths[name]) for w, paths in zip(worlds, pages, strict=True)])} |")
        await _logs(worlds[0], pages[0]["Run"])


def main() -> None:
    set_up_logs(logging.WARNING)
    asyncio.run(_measure())


if __name__ == "__main__":
    main()
