"""What the cards did: when they were busy, hours spent and saved, results by cause, flaky and slow tests.

The `of_` functions give store commands, to be written with the change that they count, so nothing counts twice.
"""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from redis.asyncio import Redis

from bot.store.keys import key
from runners.chips import HOST
from runners.findings import Blame
from runners.ledger import Ledger, Outcome
from runners.placing import judge_file
from runners.protocol import Job, Result, Status, Step

DAY, DAYS = 86400, 7
MOST_RANKED = 200
MOST_FROM_ONE_FILE = 10
TOTALS = key("tests", "usage", "totals")
Command = tuple[object, ...]
Ranking = Literal["flaky", "slow"]


@dataclass(frozen=True, slots=True)
class Scale:
    """A timeline of `count` steps that ends now."""

    step: int
    count: int

    def steps(self, now: float) -> range:
        return range(int(now // self.step) - self.count + 1, int(now // self.step) + 1)

    def overlaps(self, start: float, end: float, now: float) -> Iterator[tuple[int, float]]:
        for step in self.steps(now):
            if (seconds := min(end, (step + 1) * self.step) - max(start, step * self.step)) > 0:
                yield step, seconds

    def key(self, rack: str, step: int) -> str:
        return key("tests", "usage", "busy", self.step, rack, step // self.count)


SCALES = {"hour": Scale(60, 60), "day": Scale(900, 96)}


def _daily(now: float, *name: object, ago: int = 0) -> str:
    return key("tests", "usage", *name, int(now // DAY) - ago)


def _add(field: str, amount: float, now: float) -> Iterator[Command]:
    yield "HINCRBYFLOAT", TOTALS, field, amount
    yield "HINCRBYFLOAT", _daily(now), field, amount
    yield "EXPIRE", _daily(now), DAYS * DAY


def of_saving(how: Literal["selection", "reuse"], card_seconds: float, now: float) -> Iterator[Command]:
    return _add(f"saved {how}", card_seconds, now)


def of_job(rack: str, job: Job, began_at: float, now: float) -> Iterator[Command]:
    if job.soc == HOST or not began_at:
        return
    yield from _add(f"spent {job.soc}", max(0, now - began_at) * len(job.slots), now)
    for scale in SCALES.values():
        overlaps = list(scale.overlaps(began_at, now, now))
        for step, seconds in overlaps:
            yield from (("HINCRBYFLOAT", scale.key(rack, step), f"{slot} {step}", seconds) for slot in job.slots)
        for name in {scale.key(rack, step) for step, _ in overlaps}:
            yield "EXPIRE", name, 2 * scale.step * scale.count


def _rank(name: str, commands: Iterable[Command]) -> Iterator[Command]:
    if listed := list(commands):
        yield from (*listed, ("ZREMRANGEBYRANK", name, 0, -MOST_RANKED - 1), ("EXPIRE", name, DAYS * DAY))


def of_outcome(ledger: Ledger, outcome: Outcome, whole: Result) -> Iterator[Command]:
    """The outcome is in the ledger already. A failure is counted once its cause is known, which can take more runs."""
    task, repo, now = outcome.task, ledger.opened.repo, outcome.at
    causes, flaky = set[str](), list[str]()
    if outcome.machines_fault:
        causes = {Blame.MACHINE}
    elif not task.step.runs_tests:
        causes = {Blame.PR if whole.failed else "passed"} if task.step in (Step.CHECK, Step.BUILD) else set()
    else:
        file, outcomes = ledger.files[task.name], ledger.outcomes[task.name]
        known = {(f.blame, f.name, f.outcome.log) for f in judge_file(file, outcomes[:-1]).findings}
        news = [f for f in judge_file(file, outcomes).findings if (f.blame, f.name, f.outcome.log) not in known]
        causes = {f.blame for f in news} or ({"passed"} if task.step is Step.TEST and not whole.failed else set())
        flaky = ["::".join(filter(None, [task.name, f.name])) for f in news if f.blame is Blame.FLAKY]
    yield from (("HINCRBYFLOAT", TOTALS, f"results {cause}", 1) for cause in causes)
    name = _daily(now, "flaky", repo)
    yield from _rank(name, (("ZINCRBY", name, 1, test) for test in flaky[:MOST_FROM_ONE_FILE]))
    passes = ((case.seconds, case.name) for case in whole.cases if case.status is Status.PASSED)
    name, slowest = _daily(now, "slow", repo), heapq.nlargest(MOST_FROM_ONE_FILE, passes)
    yield from _rank(name, (("ZADD", name, "GT", seconds, f"{task.name}::{test}") for seconds, test in slowest))


def _by_kind(hashes: Iterable[dict[str, str]]) -> dict[str, dict[str, float]]:
    sums: dict[str, dict[str, float]] = {"spent": {}, "saved": {}, "results": {}}
    for field, amount in (item for each in hashes for item in each.items()):
        kind, _, name = field.partition(" ")
        sums[kind][name] = sums[kind].get(name, 0) + float(amount)
    return sums


class Usage:
    def __init__(self, redis: Redis) -> None:
        self._redis = redis

    async def _hashes(self, names: Iterable[str]) -> list[dict[str, str]]:
        async with self._redis.pipeline(transaction=False) as read:
            for name in names:
                read.hgetall(name)
            return list(await read.execute())

    async def totals(self) -> dict[str, dict[str, float]]:
        """Card-seconds `spent` by SoC and `saved` by method, and `results` by cause, since the beginning."""
        return _by_kind(await self._hashes([TOTALS]))

    async def lately(self, now: float) -> dict[str, dict[str, float]]:
        return _by_kind(await self._hashes(_daily(now, ago=ago) for ago in range(DAYS)))

    async def busy(self, rack: str, scale: Scale, now: float) -> Counter[tuple[int, int]]:
        """Whole seconds of finished jobs, by slot and step."""
        stored = await self._hashes({scale.key(rack, step) for step in scale.steps(now)})
        fields = ((field.split(), seconds) for each in stored for field, seconds in each.items())
        return Counter({(int(slot), int(step)): round(float(seconds)) for (slot, step), seconds in fields})

    async def ranked(self, what: Ranking, repos: Sequence[str], most: int, now: float) -> list[tuple[float, str, str]]:
        """The highest scores, each with its repository and test."""
        async with self._redis.pipeline(transaction=False) as read:
            for repo in repos:
                days = [_daily(now, what, repo, ago=ago) for ago in range(DAYS)]
                read.zunion(days, aggregate="SUM" if what == "flaky" else "MAX", withscores=True)
            found = await read.execute()
        scores = ((float(n), repo, test) for repo, tests in zip(repos, found, strict=True) for test, n in tests[-most:])
        return heapq.nlargest(most, scores)
