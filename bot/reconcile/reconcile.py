"""One pass over one PR. It works everything out afresh, so it does not matter what woke it, or how often."""

import time
from dataclasses import replace

import structlog

from bot.context import Repo
from bot.errors import Later
from bot.forges.base import Refused
from bot.forges.budget import Share, spending
from bot.merging.merge import ATTEMPT_SECONDS, merge
from bot.merging.turn import Turn, take_turn
from bot.porting.ports import plan_ports
from bot.reconcile.assess import NoVerdict, read
from bot.reconcile.comments import STATUS, post, read_comments, retry_refused_comments
from bot.reconcile.errands import answer_help_after_merge, run_errands
from bot.reconcile.finish import finish
from bot.reconcile.poll import cutoff
from bot.reconcile.publish import choose_reviewers, publish
from bot.reconcile.recheck import SOONEST_SECONDS, await_signatures, next_look, patience
from bot.reconcile.remember import remember, remember_end, remember_no_verdict
from bot.reconcile.runs import look_at_tests, steer_tests
from bot.reconcile.visit import Visit
from bot.store.record import Posted, Record
from bot.store.wakeups import Again, Lease, Need
from handlers.facts import State
from handlers.review.proof import Sighting, Trail
from handlers.review.tally import tally
from handlers.snapshot import Snapshot
from handlers.texts.status import render_without_verdict
from handlers.verdict import decide

log = structlog.get_logger()


async def _new_record(repo: Repo, number: int) -> Record:
    pull = await repo.forge.pull(repo.name, number)
    record = Record(pull, active_at=time.time(), inherited_pass=pull.created_at < await cutoff(repo))
    if pull.state is State.MERGED:
        record.ports_since = await cutoff(repo)
    # The PR had no comments yet when it was opened, so that counts as a listing.
    if head := await repo.pulls.opening_head(number):
        record.trail, record.sighting = Trail((head,)), Sighting(0)
    return record


async def look(repo: Repo, number: int) -> Record:
    """Work out a PR's verdict, and leave no trace."""
    visit = Visit(repo, await _new_record(repo, number), None)
    try:
        if snapshot := await read(visit, Need.EVERYTHING, has_pull=True):
            await _only_judge(visit, snapshot)
    except NoVerdict as trouble:
        await remember_no_verdict(visit, trouble.reason, trouble.findings)
    return visit.record


async def _only_judge(visit: Visit, snapshot: Snapshot) -> None:
    review = tally(snapshot)
    verdict = decide(snapshot, review, await look_at_tests(visit, snapshot, review))
    visit.record.done.update(request.id for request in snapshot.orders.requests)
    await remember(visit, snapshot, verdict.checks, verdict)


async def _stand_down(visit: Visit) -> None:
    await visit.leave_queue()
    await visit.repo.bot.tests.stop(visit.id)


async def _judge(visit: Visit, snapshot: Snapshot) -> Turn:
    record = visit.record
    if record.attempt and time.time() - record.attempt.at > ATTEMPT_SECONDS:
        record.attempt = None
    if record.attempt and snapshot.content.tree and not snapshot.content.landing_paths:
        raise Later("git shows the merge, and the forge's API does not yet", SOONEST_SECONDS)
    review = tally(snapshot)
    turn = await take_turn(visit, snapshot, decide(snapshot, review, await steer_tests(visit, snapshot, review)))
    await choose_reviewers(visit, snapshot, turn.verdict)
    await remember(visit, snapshot, (*turn.verdict.checks, *turn.checks), turn.verdict)
    return turn


async def _say_why_not(visit: Visit, trouble: NoVerdict) -> Again:
    await _stand_down(visit)
    await remember_no_verdict(visit, trouble.reason, trouble.findings)
    if not visit.record.shadowed:
        if not visit.record.posted.get(STATUS, Posted(None, "")).digest:
            await read_comments(visit)
        await post(visit, STATUS, render_without_verdict(trouble.reason, trouble.findings))
    return Again(patience(visit.record))


async def _merge_if_still_ready(visit: Visit) -> Again | None:
    with spending(Share.MERGE):
        if (snapshot := await read(visit, Need.EVERYTHING, before_merge=True)) is None:
            return Again(0, Need.COMMENTS | Need.URGENT)
        # A request that has only just come in, such as `/close`, is carried out first.
        if visit.heard_command or not (turn := await _judge(visit, snapshot)).may_merge:
            return Again(0, Need.URGENT)
        again = await merge(visit, snapshot, turn.verdict.review)
    if visit.record.pull.state is State.MERGED:
        await finish(visit, listen=False)
    return again


async def _pass(visit: Visit, need: Need, *, has_pull: bool) -> Again | None:
    if (snapshot := await read(visit, need, has_pull=has_pull)) is None:
        await finish(visit, listen=Need.COMMENTS in need)
        if visit.record.finished:
            await answer_help_after_merge(visit)
        return None
    if visit.record.shadowed:
        await _stand_down(visit)
        await _only_judge(visit, snapshot)
        return None
    if await run_errands(visit, snapshot):
        return Again(0, Need.EVERYTHING | Need.URGENT)
    snapshot = replace(snapshot, pull=visit.record.pull)
    await plan_ports(visit, snapshot.orders, snapshot.policy.rules.language)
    turn = await _judge(visit, snapshot)
    await visit.save()
    await await_signatures(visit)
    urgent = visit.heard_command or turn.may_merge or Need.URGENT in need
    with spending(Share.MERGE if turn.may_merge else Share.VOTE):
        again = await publish(visit, snapshot, turn.verdict, turn.obstruction, urgent=urgent, admitted=bool(need))
    if not turn.may_merge:
        return again or next_look(visit, turn.verdict)
    visit.heard_command = False
    return await _merge_if_still_ready(visit)


async def _visit(visit: Visit, need: Need, *, has_pull: bool) -> Again | None:
    visit.record.inherited_pass |= visit.repo.settings.shadow
    visit.record.shadowed = visit.repo.settings.shadow
    try:
        again = await _pass(visit, need, has_pull=has_pull)
    except NoVerdict as trouble:
        again = await _say_why_not(visit, trouble)
    if not visit.record.shadowed and visit.record.pull.state is not State.CLOSED:
        await retry_refused_comments(visit)
    return again


def _to_read(repo: Repo, record: Record | None, need: Need) -> Need | None:
    """None if the PR is to be left alone."""
    asked = bool(need & Need.EVERYTHING)
    if record is None:
        return need | Need.EVERYTHING
    if record.pull.state is State.MERGED:
        return need & ~Need.PULL
    if record.shadowed and not repo.settings.shadow and not asked:
        # After the switch from shadowing, a PR waits for activity of its own.
        return None
    unsure = (record.sighting is None and not record.is_behind) or record.attempt
    return (
        need | Need.EVERYTHING if unsure or (asked and (record.shadowed or record.pull.state is State.CLOSED)) else need
    )


async def reconcile(repo: Repo, number: int, lease: Lease, *, keeps_failing: bool) -> Again | None:
    record = await repo.pulls.load(number)
    if (need := _to_read(repo, record, lease.need)) is None:
        return None
    if record and keeps_failing and not record.attempt:
        await Visit(repo, record, lease).leave_queue()
    share = Share.VOTE if Need.URGENT in need else Share.ROUTINE
    if need & Need.EVERYTHING and (wait := await repo.forge.budget.wait_for(share)):
        return Again(wait, need)
    try:
        visit = Visit(repo, record or await _new_record(repo, number), lease)
        again = await _visit(visit, need, has_pull=record is None)
    except Refused as refusal:
        # One 404 can be false.
        if refusal.status != 404 or not keeps_failing:
            raise
        log.warning("the forge does not have this PR", reason=str(refusal))
        if record:
            await _stand_down(gone := Visit(repo, record, lease))
            await remember_end(gone)
        return None
    await visit.save()
    return again
