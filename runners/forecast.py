"""A waiting run's place in the queue, and when it should finish."""

from collections.abc import Iterable, Sequence

from runners.report import QueuePlace
from runners.scheduling import Pool, Waiting


def _card_seconds(work: Iterable[Waiting]) -> float:
    return sum(each.seconds * each.demand.cards for each in work)


def forecast(
    own: Sequence[Waiting], others: Iterable[Sequence[Waiting]], pools: Iterable[Pool], now: float
) -> QueuePlace:
    """`own` and each of `others` are one run's waiting work."""
    names = frozenset().union(*{work.demand.pools for work in own})
    share, since, load = own[0].share, own[0].rank[0], _card_seconds(own)
    place, ahead = 1, 0.0
    for run in others:
        if not (rivals := [work for work in run if not names.isdisjoint(work.demand.pools)]):
            continue
        rival, earlier = rivals[0].share, rivals[0].rank[0] < since
        if rival.in_queue > share.in_queue or (rival == share and earlier):
            place, ahead = place + 1, ahead + _card_seconds(rivals)
        elif rival.in_queue == share.in_queue and rival != share:
            # Cards are shared evenly, so another author takes no more of them than we do.
            place, ahead = place + earlier, ahead + min(load, _card_seconds(rivals))
    usable = (until for pool in pools if pool.name in names for until in pool.busy_until if until != float("inf"))
    remaining = [max(0.0, (until or now) - now) for until in usable] or [0.0]
    spread = (sum(remaining) + ahead + load) / len(remaining)
    longest = min(remaining) + max(work.seconds for work in own)
    return QueuePlace(place=place, expected_at=now + max(spread, longest), taken_at=now)
