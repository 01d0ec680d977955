"""Gates on votes: each module's thresholds, and the branch keeper."""

from collections.abc import Iterator

from handlers.gates.check import Check
from handlers.labels import KEEPER_APPROVED
from handlers.review.tally import ModuleTally, Review
from handlers.snapshot import Snapshot
from handlers.texts import say
from handlers.texts.markup import code, listing, plain

MOST_UNREACHABLE = 5


def _module(tally: ModuleTally) -> Check:
    parts = tuple(
        Check(
            kind,
            not count.missing,
            say(
                "gates.count_short" if count.missing else "gates.count",
                have=len(count.voters),
                need=count.need,
                voters=listing(map(plain, count.voters)) or "-",
                people=listing(map(plain, sorted(count.askable))) or "-",
            ),
        )
        for kind, count in tally.counts.items()
    )
    source = code(tally.module.source) if tally.module.source else "-"
    return Check(tally.module.name, all(part.passed for part in parts), say("gates.owners_from", source=source), parts)


def modules_reviewed(snapshot: Snapshot, review: Review) -> Iterator[Check]:
    if not review.modules:
        return
    short = [tally for tally in review.modules if tally.is_short]
    reason = say("gates.review_short", modules=listing(code(tally.module.name) for tally in short))
    yield Check("review", not short, reason if short else say("gates.reviewed"), tuple(map(_module, review.modules)))
    unreachable = [
        (tally.module, kind, count)
        for tally in short
        for kind, count in tally.counts.items()
        if len(count.pool) < count.need
    ]
    for module, kind, count in unreachable[:MOST_UNREACHABLE]:
        source = code(module.source or ".infra/dukou.yaml")
        menders = listing(map(plain, sorted(snapshot.policy.ownership.root.committers)), 5)
        who = say("gates.menders", people=menders) if menders else say("gates.administrator")
        values = {"module": code(module.name), "kind": kind, "need": count.need, "have": len(count.pool)}
        yield Check("owners", False, say("gates.unreachable", **values, source=source, who=who))


def keeper(snapshot: Snapshot, review: Review) -> Iterator[Check]:
    rules, target = snapshot.policy.rules, code(snapshot.pull.target)
    if not rules.frozen and all(rule.label != KEEPER_APPROVED for rule in rules.require_labels):
        return
    if review.keepers:
        yield Check("keeper", True, say("gates.keeper_agrees", people=listing(map(plain, review.keepers))))
    elif people := listing(map(plain, sorted(snapshot.policy.ownership.keepers - {snapshot.author}))):
        yield Check(
            "keeper", False, say("gates.frozen" if rules.frozen else "gates.keeper", target=target, people=people)
        )
    else:
        yield Check("keeper", False, say("gates.no_keeper", target=target))
