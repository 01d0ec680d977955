"""The modules, the lapsed votes and the votes that count."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from bot.store.dossier import Lapsed, ModuleSheet, Votes
from bot.store.merges import Vote
from handlers.review.tally import Count, Review
from handlers.snapshot import Snapshot

MOST_MODULES = 200
MOST_PLACED_PATHS = 3000
MOST_FILES = 50
MOST_LAPSES = 5
MOST_DIFFS = 30


def _votes(count: Count) -> Votes:
    return Votes(count.voters, count.need, tuple(sorted(count.askable)))


def module_sheets(snapshot: Snapshot, review: Review) -> tuple[ModuleSheet, ...]:
    """Those that lack votes come first."""
    files, counts = defaultdict[str, list[str]](list), Counter[str]()
    for path in sorted(snapshot.content.touched(snapshot.method))[:MOST_PLACED_PATHS]:
        name = snapshot.policy.ownership.module_of(path).name
        counts[name] += 1
        files[name] += [path] if counts[name] <= MOST_FILES else []
    tallies = sorted(review.modules, key=lambda tally: not tally.is_short)
    return tuple(
        ModuleSheet(name, t.module.source, _votes(t.lgtm), _votes(t.approve), counts[name], tuple(files[name]))
        for t in tallies[:MOST_MODULES]
        for name in [t.module.name]
    )


def lapses(snapshot: Snapshot, review: Review) -> Iterator[Lapsed]:
    for lapse in review.lapses[-MOST_LAPSES:]:
        drift = snapshot.drifts.get(lapse.head)
        diffs = {path: drift.diffs.get(path, "") for path in lapse.paths[:MOST_DIFFS]} if drift else {}
        yield Lapsed(lapse.head, lapse.logins, lapse.modules, diffs, len(lapse.paths))


def _changed_modules(snapshot: Snapshot, head: str) -> set[str] | None:
    if head == snapshot.content.head:
        return set()
    drift = snapshot.drifts.get(head)
    return {snapshot.policy.ownership.module_of(path).name for path in drift.paths} if drift else None


def counted_votes(snapshot: Snapshot, review: Review) -> tuple[Vote, ...]:
    """For each vote that the tally counts, the comment that gave it and the commit that it was about."""
    unexplained = {
        (login, kind, tally.module.name)
        for tally in review.modules
        for kind, count in tally.counts.items()
        for login in count.voters
    }
    keepers, votes = set(review.keepers), []
    changes = {head: _changed_modules(snapshot, head) for head in (*snapshot.drifts, snapshot.content.head)}
    for said in reversed(snapshot.orders.votes):
        command, head = said.call.name, snapshot.head_of(said) or ""
        if (changed := changes.get(head)) is None:
            continue
        kinds = (command, "lgtm") if command == "approve" and snapshot.orders.approve_implies_lgtm else (command,)
        given = {each for each in unexplained if each[0] == said.login and each[1] in kinds and each[2] not in changed}
        consents = command == "merge" and said.login in keepers and not changed
        as_typed = {module for _, kind, module in given if kind == command}
        if as_lgtm := {module for _, _, module in given} - as_typed:
            votes.append(Vote(said.login, "lgtm", head, said.moment.at, tuple(sorted(as_lgtm)), typed=command))
        if as_typed or consents:
            votes.append(Vote(said.login, command, head, said.moment.at, tuple(sorted(as_typed))))
        unexplained -= given
        keepers -= {said.login} if consents else set()
    return tuple(reversed(votes))
