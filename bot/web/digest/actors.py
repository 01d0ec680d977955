"""Who acts next on a PR, and so which lists it is in."""

from collections.abc import Iterable, Sequence

from bot.store.dossier import Actors, Duty, Node, Stage
from handlers.gates.check import Check
from handlers.review.tally import Review
from handlers.snapshot import Snapshot
from handlers.verdict import Verdict

FOR_THE_AUTHOR = {"source", "draft", "content", "rules", "issue", "cla", "tests", "queue"}
OWNER_REASONS = {"gates.tests_need_owner", "gates.no_keeper", "gates.tests_match_nothing", "gates.tests_not_configured"}


def _others(logins: Iterable[str], snapshot: Snapshot) -> tuple[str, ...]:
    return tuple(sorted(set(logins) - {snapshot.author}))


def actors_of(check: Check, snapshot: Snapshot, verdict: Verdict) -> Actors | None:
    ownership, reason = snapshot.policy.ownership, check.reason
    if check.passed:
        return None
    if check.unknown or (check.name == "tests" and verdict.testing and verdict.testing.under_way):
        return Actors("bot")
    if check.name in ("author", "owners") or reason.key in OWNER_REASONS:
        return Actors("owners", _others(ownership.root.committers or ownership.everyone, snapshot))
    if reason.key == "cla.cancelled":
        return Actors("owners", _others([snapshot.orders.cla_cancelled_by], snapshot))
    if reason.key in ("queue.stopped", "queue.paused"):
        return Actors("operator")
    if check.name in FOR_THE_AUTHOR or reason.key == "gates.squash_first":
        return Actors("author", (snapshot.author,) if snapshot.author else ())
    match check.name:
        case "review":
            return Actors("reviewers", _others((p for c in verdict.review.counts for p in c.askable), snapshot))
        case "keeper":
            return Actors("keepers", _others(ownership.keepers, snapshot))
        case "hold":
            return Actors("holder", tuple(sorted({*snapshot.orders.holds, *snapshot.orders.objections})))
    return Actors("others")


def pressing(checks: Sequence[Check], nodes: Sequence[Node]) -> list[Node]:
    """The blockers, less tests that nobody has asked for: those start by themselves once the rest is done."""
    blockers = [(check, node) for check, node in zip(checks, nodes, strict=True) if not check.passed]
    idle = ("gates.tests_not_asked", "gates.tests_need_merge", "gates.tests_own_rules")
    return [node for check, node in blockers if check.reason.key not in idle] or [node for _, node in blockers]


def stage_of(blockers: Sequence[Node], *, queued: bool) -> Stage:
    roles = {node.actors.role for node in blockers if node.actors}
    if queued:
        return Stage.QUEUED
    if "author" in roles:
        return Stage.AUTHOR
    if any(node.name == "tests" and node.actors == Actors("bot") for node in blockers):
        return Stage.TESTING
    return Stage.REVIEW if roles & {"reviewers", "keepers"} else Stage.OTHERS


def _last_voters(blockers: Sequence[Node], review: Review) -> set[str]:
    """Those who could give every missing vote alone."""
    gaps = [set(count.askable) if count.missing == 1 else set() for count in review.counts if count.missing]
    gaps += [set(node.actors.logins) for node in blockers if node.name == "keeper" and node.actors]
    return set.intersection(*gaps) if gaps else set()


def duties_of(blockers: Sequence[Node], snapshot: Snapshot, review: Review) -> dict[str, Duty]:
    """A draft waits for its author alone."""
    people = {login for node in blockers if node.actors for login in node.actors.logins}
    own = {snapshot.author: Duty.OWN} if snapshot.author in people else {}
    if snapshot.pull.draft:
        return own
    last = _last_voters(blockers, review)
    return {login: Duty.LAST if login in last else Duty.ASKED for login in sorted(people)} | own
