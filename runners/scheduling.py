"""Which waiting work starts now, and on which cards."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import inf
from operator import attrgetter
from typing import NamedTuple

SHORT_SECONDS = 30
BATCH_SECONDS = 90
BATCH_FILES = 32
PATIENCE_SECONDS = 3600
"""An author who has had no card for this long ranks with the merge queue."""


class Demand(NamedTuple):
    pools: frozenset[str]
    """The names of the pools that could run it."""
    cards: int


class Share(NamedTuple):
    """Those between whom cards are shared fairly."""

    author: str
    in_queue: bool


@dataclass(frozen=True, slots=True)
class Waiting:
    id: Hashable
    share: Share
    demand: Demand
    seconds: float
    rank: tuple[float, ...]
    batch: Hashable = None
    """Short work with the same value here, and the same demand, may share a job."""


def rank(since: float, likely_to_fail: bool, cards: int, seconds: float) -> tuple[float, ...]:
    """An author's older runs first; in a run, likely failures, then the longest, then the widest."""
    return (since, not likely_to_fail, -seconds, -cards)


@dataclass(frozen=True, slots=True)
class Pool:
    """One runner's slots of one SoC, in the order of their ids."""

    name: str
    busy_until: Sequence[float | None]
    """None for a free slot; infinity for one that is out of use."""
    dies_per_card: int = 1
    one_wide_job: bool = False
    wide_until: float | None = None
    """When its job on several cards should end, if it runs one."""


@dataclass(frozen=True, slots=True)
class Start:
    work: tuple[Waiting, ...]
    pool: str
    positions: range


def groups(size: int, cards: int, dies_per_card: int = 1) -> list[range]:
    """Where a job can sit: at a multiple of the next power of two, and on whole cards if it has several devices."""
    width = cards if cards == 1 else cards + -cards % dies_per_card
    return [range(first, first + width) for first in range(0, size - width + 1, 1 << (width - 1).bit_length())]


@dataclass(slots=True)
class _Floor:
    """A pool as it fills during one decision."""

    pool: Pool
    ends: list[float]
    free: int
    """A bit for each free slot."""
    wide_until: float | None
    promised: dict[int, float] = field(default_factory=dict)
    """When each reserved slot is needed."""
    wide_promised: float = inf

    def gap(self, group: range, now: float) -> float:
        """For how long the group can be had from now; negative if it cannot."""
        mask = _mask(group)
        exclusive = self.pool.one_wide_job and len(group) > 1
        if self.free & mask != mask or (exclusive and self.wide_until is not None):
            return -1
        needed = min([self.promised.get(position, inf) for position in group]) if self.promised else inf
        return min(needed, self.wide_promised if exclusive else inf) - now

    def ready_at(self, group: range) -> float:
        cards_free = max(self.ends[group.start : group.stop])
        return max(cards_free, self.wide_until or 0) if self.pool.one_wide_job else cards_free

    def room_around(self, group: range) -> int:
        """The size of the largest free aligned block that taking the group would break."""
        size = 1 << (len(group) - 1).bit_length()
        while size < len(self.ends):
            first = group.start - group.start % (2 * size)
            block = _mask(range(first, first + 2 * size))
            if self.free & block != block:
                break
            size *= 2
        return size


def _mask(group: range) -> int:
    return (1 << group.stop) - (1 << group.start)


_Place = tuple[_Floor, range]


class _Decision:
    def __init__(self, pools: Iterable[Pool], now: float) -> None:
        self._now = now
        self._floors = {pool.name: self._floor(pool) for pool in pools}
        self._open = {name for name, floor in self._floors.items() if floor.free}
        self._free_places: dict[Demand, list[_Place]] = {}
        self._later_places: dict[Demand, Iterator[_Place]] = {}
        self.longest: dict[Demand, float] = {}
        """For a demand with nothing left to reserve: no longer work than this can start."""

    def _floor(self, pool: Pool) -> _Floor:
        now = self._now
        ends = [now if until is None or until < now else until for until in pool.busy_until]
        free = sum(1 << position for position, until in enumerate(pool.busy_until) if until is None)
        return _Floor(pool, ends, free, pool.wide_until)

    @property
    def has_room(self) -> bool:
        return bool(self._open)

    def capacity(self, demand: Demand) -> int:
        return max(1, sum(len(self._floors[name].ends) for name in demand.pools) // demand.cards)

    def _places(self, names: Iterable[str], cards: int) -> Iterator[_Place]:
        for floor in map(self._floors.__getitem__, sorted(names)):
            yield from ((floor, group) for group in groups(len(floor.ends), cards, floor.pool.dies_per_card))

    def place(self, work: Waiting) -> tuple[_Floor, range, float] | None:
        """Where the work can start now, and for how long. If nowhere, it reserves a place."""
        demand, now = work.demand, self._now
        if demand not in self._free_places:
            free = [(f, g) for f, g in self._places(demand.pools & self._open, demand.cards) if f.gap(g, now) >= 0]
            # From the end: gaps before a reservation, then the places that break the smallest blocks.
            free.sort(key=lambda place: (place[0].gap(place[1], now), place[0].room_around(place[1])))
            self._free_places[demand] = free[::-1]
        places, longest = self._free_places[demand], -1.0
        for index in range(len(places) - 1, -1, -1):
            floor, group = places[index]
            gap = floor.gap(group, now)
            if gap >= work.seconds:
                return floor, group, gap
            if gap < 0:
                del places[index]
            longest = max(longest, gap)
        if not self._reserve(demand):
            self.longest[demand] = longest
        return None

    def _reserve(self, demand: Demand) -> bool:
        # Single cards free up one by one, and whoever ranks first then takes them.
        if demand.cards == 1 or demand.pools.isdisjoint(self._open):
            return False
        if demand not in self._later_places:
            places = sorted(self._places(demand.pools, demand.cards), key=lambda place: place[0].ready_at(place[1]))
            self._later_places[demand] = iter(places)
        for floor, group in self._later_places[demand]:
            if floor.wide_promised < inf or not floor.promised.keys().isdisjoint(group):
                continue
            if (ready := floor.ready_at(group)) < inf:
                floor.promised |= dict.fromkeys(group, ready)
                floor.wide_promised = ready if floor.pool.one_wide_job else inf
                return True
        return False

    def occupy(self, floor: _Floor, group: range, seconds: float) -> None:
        floor.free &= ~_mask(group)
        floor.ends[group.start : group.stop] = [self._now + seconds] * len(group)
        if len(group) > 1:
            floor.wide_until = self._now + seconds
        if not floor.free:
            self._open.discard(floor.pool.name)


def _companions(first: Waiting, line: list[Waiting], gap: float, capacity: int) -> list[Waiting]:
    """Take short work out of the line to share a job with `first`, leaving enough to keep the other cards busy."""
    alike = [
        work
        for work in reversed(line)
        if work.batch == first.batch and work.seconds < SHORT_SECONDS and work.demand == first.demand
    ]
    budget = min(gap, BATCH_SECONDS, sum(work.seconds for work in alike) / (2 * capacity)) - first.seconds
    taken = []
    for work in alike[: BATCH_FILES - 1]:
        if (budget := budget - work.seconds) < 0:
            break
        taken.append(work)
    if gone := {id(work) for work in taken}:
        line[:] = [work for work in line if id(work) not in gone]
    return taken


def decide(
    waiting: Iterable[Waiting], pools: Iterable[Pool], held: Counter[str], served: Mapping[str, float], now: float
) -> list[Start]:
    """`held` counts each author's cards in use; `served` is when each author last got or gave back a card."""
    decision = _Decision(pools, now)
    if not decision.has_room:
        return []
    lines: defaultdict[Share, list[Waiting]] = defaultdict(list)
    for work in waiting:
        lines[work.share].append(work)

    held, starts, ordered = held.copy(), [], set()

    def standing(share: Share, since: float) -> tuple[bool, int, float, Share]:
        return not share.in_queue and now - since < PATIENCE_SECONDS, held[share.author], since, share

    turns = [standing(share, max(served.get(share.author, 0), line[0].rank[0])) for share, line in lines.items()]
    heapq.heapify(turns)
    longest = decision.longest
    while turns and decision.has_room:
        share = heapq.heappop(turns)[-1]
        line = lines[share]
        if share not in ordered:
            ordered.add(share)
            line[:] = [work for work in reversed(line) if work.seconds <= longest.get(work.demand, inf)]
            line.sort(key=attrgetter("rank"), reverse=True)
        while line:
            work = line.pop()
            if work.seconds > longest.get(work.demand, inf) or not (place := decision.place(work)):
                continue
            floor, group, gap = place
            job = [work]
            if work.batch is not None and work.seconds < SHORT_SECONDS:
                job += _companions(work, line, gap, decision.capacity(work.demand))
            decision.occupy(floor, group, sum(part.seconds for part in job))
            starts.append(Start(tuple(job), floor.pool.name, group))
            held[share.author] += len(group)
            heapq.heappush(turns, standing(share, now))
            break
    return starts
