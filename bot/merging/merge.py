"""The merge call. GitCode and Gitee cannot make it conditional on a commit, so the window is kept short."""

import time
from dataclasses import replace

import structlog

from bot.errors import Later
from bot.forges.base import MergeOrder, Refused, Unavailable
from bot.git.messages import read_messages
from bot.reconcile.observe import look_at_git, note_pull, observe_before_merge
from bot.reconcile.visit import Visit
from bot.store.record import Attempt, Refusal
from bot.store.wakeups import Again, Need
from handlers.facts import State
from handlers.merge_message import merge_body, merge_title
from handlers.review.tally import Review
from handlers.snapshot import Snapshot

log = structlog.get_logger()

ATTEMPT_SECONDS = 120
"""For this long after a call with no clear reply, a merge is taken to be ours."""
STALE_SECONDS = 10
MOST_UNCLEAR_TRIES = 3
FIRST_RETRY_SECONDS = 15
LAST_RETRY_SECONDS = 3600
AT_ONCE = Again(0, Need.EVERYTHING | Need.URGENT)


async def _step_aside(visit: Visit, head: str, reason: str) -> Again:
    record = visit.record
    count = record.refusal.count + 1 if record.refusal else 1
    wait = min(FIRST_RETRY_SECONDS * 2 ** min(count - 1, 10), LAST_RETRY_SECONDS)
    record.refusal = Refusal(head, reason, count, time.time() + wait)
    log.warning("the forge refused the merge", reason=reason)
    await visit.leave_queue()
    return Again(0, Need.URGENT)


def _is_stale(visit: Visit) -> bool:
    return time.monotonic() - visit.listed_at > STALE_SECONDS


async def _has_changed(visit: Visit) -> bool:
    """Reads the PR once more. Judging it again might take as long again, and so never end."""

    def facts() -> object:
        record = visit.record
        return record.ledger, record.trail, record.label_marks, replace(record.pull, updated_at=0)

    judged = facts()
    await observe_before_merge(visit)
    return facts() != judged


async def merge(visit: Visit, snapshot: Snapshot, review: Review) -> Again | None:
    """The snapshot has just been read afresh. Afterwards the record's PR says whether it merged."""
    record, forge, repo, content = visit.record, visit.forge, visit.repo.name, snapshot.content
    assert content.tree
    is_squash = snapshot.method == "squash"
    squashed = await read_messages(visit.repo.mirror.git, content.base, content.head) if is_squash else []
    if _is_stale(visit) and await _has_changed(visit):
        return AT_ONCE
    order = MergeOrder(snapshot.method, content.head, merge_title(snapshot), merge_body(snapshot, review, squashed))
    unclear = record.attempt
    expected = (record.pull.target, content.base, content.head, content.tree)
    tries = unclear.tries + 1 if unclear else 1
    await visit.repo.pulls.expect_echo(visit.number)
    try:
        await forge.prepare_merge(repo, record.pull)
        async with forge.budget.reserved():
            if _is_stale(visit):
                return AT_ONCE
            paths = content.touched(order.method)
            record.attempt = Attempt(*expected, order.method, order.title, paths, time.time(), tries)
            await visit.save()
            if await look_at_git(visit) or visit.base != content.base or record.pull.source_gone:
                record.attempt = unclear
                return AT_ONCE
            await forge.merge(repo, visit.number, order)
        record.pull = replace(record.pull, state=State.MERGED)
    except (Refused, Unavailable) as failure:
        await note_pull(visit, await forge.pull(repo, visit.number))
        if record.pull.state is not State.MERGED:
            if isinstance(failure, Refused):
                record.attempt = unclear
                return await _step_aside(visit, content.head, failure.reason)
            if tries < MOST_UNCLEAR_TRIES:
                raise Later(f"the merge call got no clear reply: {failure}", 2 * tries) from None
            return await _step_aside(visit, content.head, str(failure))
    await visit.save()
    log.info("merged", head=content.head, method=order.method)
    return None
