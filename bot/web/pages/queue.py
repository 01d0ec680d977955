"""The merge queues: their order, and when each PR should merge."""

import asyncio
import itertools
import math
import statistics
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bot.context import Repo
from bot.merging.queue import Seat, Stop, resume_command
from bot.store.dossier import Row, Stage
from bot.store.index import Landing
from bot.web.access import Ask
from bot.web.pages.common import about, index_of
from bot.web.site import Data
from handlers.queue import Progress

MOST_ENTRIES = 50
MOST_MERGED = 5
MOST_COLLISIONS = 5
LATELY_SECONDS = 7 * 86400


@dataclass(frozen=True, slots=True)
class Entry:
    place: int
    pull: Row
    expected_at: float | None


@dataclass(frozen=True, slots=True)
class BranchQueue:
    branch: str
    stop: Stop | None
    resume: str
    length: int
    pace_seconds: float | None
    entries: list[Entry]
    merged: list[Row]


@dataclass(frozen=True, slots=True)
class Listed:
    repo: Data
    queue: BranchQueue
    collided: list[Row]
    """Open PRs that have left this queue."""


def pace(landings: Sequence[Landing]) -> float | None:
    """How long a PR usually spends at the front. `landings` has the latest first."""
    turns = [
        this.merged_at - max(this.queued_at, earlier.merged_at if earlier else 0)
        for this, earlier in itertools.zip_longest(landings, landings[1:])
    ]
    return statistics.median(turns) if turns else None


def expected_times(
    rows: Sequence[Row], tests_end: Sequence[float | None], turn_seconds: float | None
) -> list[float | None]:
    """A PR merges after its tests and the PRs under it. If its tests have not begun, it takes a usual turn last."""
    times: dict[int, float] = {}
    for row, end in zip(rows, tests_end, strict=True):
        if end is None:
            end = max(times.values(), default=time.time()) + (math.inf if turn_seconds is None else turn_seconds)
        times[row.number] = max([end, *(times[under] for under in row.tested_on if under in times)])
    return [at if at < math.inf else None for at in times.values()]


async def _tests_end(repo: Repo, rows: Sequence[Row], seats: Mapping[int, Seat]) -> list[float | None]:
    """None where the queue has not begun to test the PR."""
    ends = await repo.bot.tests.views.expected_ends([row.run for row in rows]) if rows else []
    return [
        None if seats[row.number].entry.progress is Progress.WAITING else end or time.time()
        for row, end in zip(rows, ends, strict=True)
    ]


async def branch_queue(repo: Repo, branch: str) -> BranchQueue:
    index, queue, now = index_of(repo), repo.queue(branch), time.time()
    seats, stop, landings = await queue.seats(), await queue.stop.get(), await index.landings(branch)
    numbers = list(seats)
    rows = await index.rows(numbers[:MOST_ENTRIES])
    times = [None] * len(rows) if stop else expected_times(rows, await _tests_end(repo, rows, seats), pace(landings))
    entries = [Entry(numbers.index(row.number) + 1, row, at) for row, at in zip(rows, times, strict=True)]
    merged = await index.rows(each.number for each in landings[:MOST_MERGED] if each.merged_at > now - LATELY_SECONDS)
    return BranchQueue(branch, stop, resume_command(repo.name, branch), len(numbers), pace(landings), entries, merged)


async def _of_repo(repo: Repo) -> list[Listed]:
    index = index_of(repo)
    queues = [await branch_queue(repo, branch) for branch in await index.branches()]
    collided = await index.rows((await index.collided(MOST_COLLISIONS)).numbers)
    return [
        Listed(about(repo), queue, out)
        for queue in queues
        for out in [[row for row in collided if row.target == queue.branch and row.stage is not Stage.QUEUED]]
        if queue.length or queue.stop or queue.merged or out
    ]


async def queues(ask: Ask) -> Data:
    found = itertools.chain.from_iterable(await asyncio.gather(*map(_of_repo, await ask.repos())))
    return {"queues": sorted(found, key=lambda each: not (each.queue.length or each.queue.stop))}
