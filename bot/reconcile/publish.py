"""Making the forge show a verdict, with as few writes as will do."""

import asyncio
import time
from collections import Counter
from collections.abc import Collection
from dataclasses import replace

from bot.forges.base import Refused
from bot.forges.budget import Share
from bot.git.content import recent_authors
from bot.reconcile.comments import GUIDE, STATUS, is_deferred, is_posted, post
from bot.reconcile.visit import Visit
from bot.store.wakeups import Again
from handlers.plan import wanted_labels
from handlers.review.suggest import covers, suggest
from handlers.review.tally import Review
from handlers.snapshot import Snapshot
from handlers.texts import Text, say
from handlers.texts.markup import code, plain
from handlers.texts.replies import passes_review, review_guide
from handlers.texts.status import Status
from handlers.verdict import Verdict

MOST_PATHS_TRACED = 50
GUIDE_DELAY_SECONDS = 10


async def choose_reviewers(visit: Visit, snapshot: Snapshot, verdict: Verdict) -> None:
    record, familiarity, waiting = visit.record, Counter[str](), Counter[str]()
    if not covers(verdict.review, record.suggested):
        paths = sorted(snapshot.content.own_paths)[:MOST_PATHS_TRACED]
        familiarity = await recent_authors(visit.repo.mirror.git, visit.base, paths)
        waiting = await visit.repo.pulls.workloads()
    record.suggested = suggest(verdict.review, record.suggested, familiarity, waiting, visit.id)


async def _add_labels(visit: Visit, labels: Collection[str]) -> None:
    record = visit.record
    try:
        await visit.forge.add_labels(visit.repo.name, visit.number, sorted(labels))
        record.pull = replace(record.pull, labels=record.pull.labels.union(labels))
    except Refused as refusal:
        if len(labels) == 1:
            record.refused_labels |= dict.fromkeys(labels, refusal.reason)
            return
        for label in labels:
            await _add_labels(visit, [label])


async def remove_labels(visit: Visit, labels: Collection[str]) -> None:
    record = visit.record
    try:
        await visit.forge.remove_labels(visit.repo.name, visit.number, sorted(labels))
        record.pull = replace(record.pull, labels=record.pull.labels.difference(labels))
    except Refused as refusal:
        record.refused_labels |= dict.fromkeys(labels, refusal.reason)


async def _relabel(visit: Visit, add: Collection[str], remove: Collection[str]) -> None:
    if remove:
        await remove_labels(visit, remove)
    if add:
        await _add_labels(visit, add)


async def _post_all(visit: Visit, comments: dict[str, str]) -> None:
    for name, body in comments.items():
        await post(visit, name, body)
        visit.record.outbox.pop(name, None)


async def _render_guide(visit: Visit, snapshot: Snapshot, review: Review) -> dict[str, str]:
    """Return the Review Guide by its name, if it is due. It is created when review passes, and kept current."""
    record, body = visit.record, review_guide(snapshot, review)
    if passes_review(snapshot, review):
        return {GUIDE: body}
    if GUIDE not in record.posted or is_posted(record, GUIDE, body):
        return {}
    # After a push, the edit waits for a pass of its own, which has the lowest priority in the API budget.
    if review.lapses and (delay := record.active_at + GUIDE_DELAY_SECONDS - time.time()) > 0:
        await visit.repo.wake(visit.number, delay=delay)
        return {}
    return {GUIDE: body}


async def publish(
    visit: Visit, snapshot: Snapshot, verdict: Verdict, obstruction: Text | None, *, urgent: bool, admitted: bool
) -> Again | None:
    """`admitted` says that this pass has been let in to spend calls already. Returns when to come back, if it must."""
    record, language = visit.record, snapshot.policy.rules.language
    snapshot = replace(snapshot, pull=record.pull)
    wanted = wanted_labels(snapshot, verdict, inherited_pass=record.inherited_pass)
    refused = {label: why for label, why in record.refused_labels.items() if label in wanted ^ record.pull.labels}
    add, remove = wanted - record.pull.labels - refused.keys(), record.pull.labels - wanted - refused.keys()
    notes = [
        say("notes.label_refused", label=code(k), reason=plain(why)).render(language) for k, why in refused.items()
    ]
    status = Status(snapshot, verdict, record.suggested, obstruction, [*record.turned_down.values(), *notes])
    comments = {STATUS: status.render(), **record.outbox}
    comments |= await _render_guide(visit, snapshot, verdict.review)
    comments = {
        name: body
        for name, body in comments.items()
        if not is_posted(record, name, body) and not is_deferred(record, name, body)
    }
    record.outbox = {name: body for name, body in record.outbox.items() if name in comments}
    if not (add or remove or comments):
        return None

    is_cosmetic = not (add or remove) and comments.keys() <= record.posted.keys()
    may_wait = not urgent and (is_cosmetic or not admitted)
    if may_wait and (wait := await visit.forge.budget.wait_for(Share.COSMETIC if is_cosmetic else Share.ROUTINE)):
        return Again(wait)
    await visit.repo.pulls.expect_echo(visit.number)
    known_refusals = len(record.refused_labels)
    # Neither is cut short when the other fails, since a write that is cut short may or may not have happened.
    for outcome in await asyncio.gather(
        _post_all(visit, comments), _relabel(visit, add, remove), return_exceptions=True
    ):
        if outcome is not None:
            raise outcome
    return Again() if len(record.refused_labels) > known_refusals else None
