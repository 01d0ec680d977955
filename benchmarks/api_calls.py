"""Forge calls for everyday work, counted by the playground, and the time from a comment to its label."""

import asyncio
import statistics
import time

from benchmarks._stage import cost, stage
from tests.support.world import until

KINDS = ("gitcode", "gitee")
LATENCY = 0.1


async def smallest_pr(kind):
    async with stage(kind) as world:
        await world.start_bot()
        *costs, pr = await cost(world, world.open_pr())
        for login, vote in (("lin", "/lgtm"), ("zhao", "/lgtm"), ("wei", "/approve")):
            more = await cost(world, pr.comment(vote, by=login))
            costs = [costs[0] + more[0], costs[1] + more[1]]
        assert pr.merged
        return f"{costs[0]} + {costs[1]}"


async def push(kind):
    async with stage(kind) as world:
        await world.start_bot()
        pr = await world.open_pr(title="[WIP] Kept from merging")
        await pr.review()
        await world.poll()
        comments = len(pr.comments)
        at_once, by_poll, _ = await cost(world, pr.push({"src/new.py": "NEW = 2\n"}))
        return f"{at_once} + {by_poll}, {len(pr.comments) - comments} comments"


async def idle_hour(kind, pulls):
    async with stage(kind, pulls) as world:
        await world.start_bot()
        world.forge.calls.clear()
        for _ in range(60):
            world.later(60)
            await world.poll()
        return len(world.forge.calls)


async def comment_to_label(kind):
    """Against the three REST calls that it needs (comments, operate log, label) and one git fetch, timed alike."""
    async with stage(kind, lgtm_need_nums=1) as world:
        await world.start_bot()
        prs = [await world.open_pr({f"src/file{n}.py": ""}) for n in range(7)]
        world.forge.quirks.latency, taken = LATENCY, []
        for pr in prs:
            began = time.perf_counter()
            await pr.raw.comment("/lgtm", by="lin")
            await until(lambda pr=pr: "lgtm" in pr.labels)
            taken.append(time.perf_counter() - began)
            await world.settle()
        before = world.forge.git_requests
        await world.service.bot.find_repo("Ascend/gym", kind).mirror.branches()
        trips = 3 + world.forge.git_requests - before
        median = statistics.median(taken)
        return f"{median:.2f} s, {median / (trips * LATENCY):.2f} times {trips} trips"


async def run():
    rows = {
        "Open, two /lgtm, /approve, merge (at once + after polls)": smallest_pr,
        "A push onto a reviewed PR": push,
        **{f"An idle hour, {n:,} open PRs": lambda kind, n=n: idle_hour(kind, n) for n in (25, 2500, 25_000)},
        "Comment to label, 100 ms added to each request": comment_to_label,
    }
    print(f"{'':58}", *(f"{kind:28}" for kind in KINDS))
    for name, measure in rows.items():
        print(f"{name:58}", *[f"{await measure(kind)!s:28}" for kind in KINDS], flush=True)


def main():
    asyncio.run(run())


if __name__ == "__main__":
    main()
