"""Ascend/pytorch's busiest day in simulated time, through the real limiter, at what each event costs the real bot.

Each PR merges when it did. In the hours before, it is opened, pushed three times, tested three times, and gets ten
comments: three `compile`, three votes and four remarks. Every call takes 100 ms.
"""

import asyncio
import heapq
import itertools
import json
import random
import sys
from collections import Counter
from datetime import datetime

from benchmarks._stage import SAMPLES, cost, stage
from bot.forges.budget import Budget, Share
from tests.support.world import ON_CPU

CALL_SECONDS = 0.1
POLL_SECONDS = 60
URGENT = {"compile", "vote", "last vote"}


async def measure_costs(world):
    async def result():
        runner = await world.start_runner()
        await pr.reaches("ci-pipeline-passed")
        runner.terminate()
        await runner.wait()

    await world.start_bot()
    costs = {}
    costs["open"], _, pr = await cost(world, world.open_pr({"tests/test_new.py": "def test_it(): pass\n"}))
    for event, action in (
        ("compile", lambda: pr.comment("compile", by="mei")),
        ("result", result),
        ("remark", lambda: pr.comment("Why?", by="lin")),
        ("push", lambda: pr.push({"tests/test_new.py": "def test_it(): assert 1\n"})),
        ("result", result),
        ("vote", lambda: pr.comment("/lgtm", by="lin")),
        ("vote", lambda: pr.comment("/lgtm", by="zhao")),
        ("last vote", lambda: pr.comment("/approve", by="wei")),
    ):
        costs[event] = max(costs.get(event, 0), (await cost(world, action()))[0])
    assert pr.merged
    return costs


def busiest_day():
    lines = (SAMPLES / "npu" / "ascend-pytorch-merged-changes.jsonl").read_text().splitlines()
    times = [datetime.fromisoformat(json.loads(line)["merged_at"]) for line in lines]
    day = Counter(each.date() for each in times).most_common(1)[0][0]
    return [each.timestamp() for each in times if each.date() == day]


def events(merges, hours):
    dice = random.Random(hours)
    story = ["open", *["push", "compile", "result", "remark"] * 3, "remark", "vote", "vote"]
    for number, merged_at in enumerate(merges):
        times = sorted(merged_at - dice.uniform(0, hours * 3600) for _ in story)
        yield from ((at, event, number) for at, event in zip([*times, merged_at], [*story, "last vote"], strict=True))


class Simulation:
    def __init__(self, redis, account, costs):
        self.now, self.costs, self.calls = 0.0, costs, 0
        self.budget = Budget(redis, account, 50, 4000, lambda: self.now)
        self.agenda, self.order, self.updated, self.vote_delays = [], itertools.count(), set(), []

    def at(self, when, task, urgent=False):
        heapq.heappush(self.agenda, (when, not urgent, next(self.order), task))

    async def work(self, event, number, calls):
        """Yields each time that it must wait, as a pass does: for admission, then for each call."""
        began = self.now
        while wait := await self.budget.wait_for(Share.VOTE if event in URGENT else Share.ROUTINE):
            yield wait
        for call in range(calls):
            merging = event == "last vote" and call >= 2
            while wait := await self.budget.wait_for(Share.MERGE if merging else Share.VOTE, take=True):
                yield wait
            self.calls += 1
            yield CALL_SECONDS
        if event.endswith("vote"):
            self.vote_delays.append(self.now - began)
        if number is not None:
            self.updated.add(number)

    async def poll(self, until):
        while self.now < until:
            async for wait in self.work("poll", None, 1):
                yield wait
            for _ in self.updated:
                self.at(self.now + 1, self.work("look", None, 1))
            self.updated = set()
            yield POLL_SECONDS

    async def run(self, happenings):
        for at, event, number in happenings:
            self.at(at, self.work(event, number, self.costs[event]), event in URGENT)
        self.at(min(happenings)[0], self.poll(max(happenings)[0]))
        while self.agenda:
            self.now, routine, _, task = heapq.heappop(self.agenda)
            if (wait := await anext(task, None)) is not None:
                self.at(self.now + max(wait, 0.001), task, not routine)


async def run():
    merges = busiest_day()
    for kind in ("gitcode", "gitee"):
        async with stage(kind, tests=ON_CPU) as world:
            costs = await measure_costs(world)
            print(f"{kind}: {len(merges)} PRs; calls for each event: {costs}")
            for hours in (24, 8, 2):
                simulation = Simulation(world.service.bot.redis, f"simulated-{hours}", costs)
                await simulation.run(list(events(merges, hours)))
                delays = sorted(simulation.vote_delays)
                prompt = sum(delay <= 10 for delay in delays) / len(delays)
                print(
                    f"  each PR's events within {hours:2} h: {simulation.calls:,} calls, {prompt:.1%} of votes show"
                    f" within 10 s, the slowest in {delays[-1]:.0f} s (simulated)"
                )


def main():
    if not SAMPLES.is_dir():
        return print("Skipped: it needs the recorded month of Ascend/pytorch's merges.", file=sys.stderr)
    return asyncio.run(run())


if __name__ == "__main__":
    main()
