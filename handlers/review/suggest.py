"""Whom to ask: few people who together cover every missing vote."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from handlers.review.tally import Count, Review


def _open_counts(review: Review) -> list[Count]:
    return [count for count in review.counts if count.askable]


def _gaps(counts: Sequence[Count], people: Iterable[str]) -> list[int]:
    chosen = set(people)
    return [max(0, min(count.missing, len(count.askable)) - len(count.askable & chosen)) for count in counts]


def covers(review: Review, people: Iterable[str]) -> bool:
    return not any(_gaps(_open_counts(review), people))


def suggest(
    review: Review, previous: Sequence[str], familiarity: Mapping[str, int], waiting: Mapping[str, int], seed: str
) -> list[str]:
    """Those asked before stay while they are of use. `seed` spreads PRs over people who are otherwise equal."""
    counts = _open_counts(review)
    serves: dict[str, list[int]] = defaultdict(list)
    for index, count in enumerate(counts):
        for login in count.askable:
            serves[login].append(index)
    chosen = [login for login in previous if login in serves]
    gaps = _gaps(counts, chosen)
    gains = Counter(
        {login: sum(gaps[i] > 0 for i in served) for login, served in serves.items() if login not in chosen}
    )
    merit = {
        login: ((1 + familiarity.get(login, 0)) / (1 + waiting.get(login, 0)), _lot(seed, login)) for login in gains
    }
    while any(gaps):
        best = max(gains, key=lambda login: (gains[login], merit[login]))
        chosen.append(best)
        del gains[best]
        for index in serves[best]:
            if gaps[index] == 1:
                gains.subtract(gains.keys() & counts[index].askable)
            gaps[index] = max(0, gaps[index] - 1)
    return _without_spares(chosen, counts, serves)


def _lot(seed: str, login: str) -> bytes:
    return hashlib.blake2b(f"{seed} {login}".encode()).digest()


def _without_spares(chosen: list[str], counts: Sequence[Count], serves: Mapping[str, list[int]]) -> list[str]:
    spare = [len(count.askable.intersection(chosen)) - count.missing for count in counts]
    for login in reversed(chosen.copy()):
        if all(spare[index] > 0 for index in serves[login]):
            chosen.remove(login)
            for index in serves[login]:
                spare[index] -= 1
    return chosen
