"""A PR's step in the merge queue: joining, being tested on top of those ahead, leaving, or taking its turn to merge."""

import time
from dataclasses import dataclass, replace

from bot.merging.merge import ATTEMPT_SECONDS
from bot.merging.queue import Seat, resume_command
from bot.merging.speculation import collisions, entangled_with, test_on_top
from bot.reconcile.gather import pending
from bot.reconcile.runs import look_at_tests
from bot.reconcile.visit import Visit
from handlers.commands.orders import Errand
from handlers.gates.check import Check
from handlers.gates.tests import Testing, may_run
from handlers.queue import Action, Entry, Progress, Step, depth, next_steps
from handlers.snapshot import Snapshot
from handlers.texts import Text, say
from handlers.texts.markup import code, listing, plain
from handlers.verdict import Verdict, decide
from runners.report import RunState

PROGRESS: dict[RunState | None, Progress] = {RunState.PASSED: Progress.PASSED, RunState.FAILED: Progress.FAILED}
CONFLICT = "conflict"
"""In place of a run, for a PR that does not merge onto those ahead of it."""


@dataclass(frozen=True, slots=True)
class Turn:
    verdict: Verdict
    may_merge: bool = False
    obstruction: Text | None = None
    """What the queue has to say, beyond the gates."""

    @property
    def checks(self) -> tuple[Check, ...]:
        return (Check("queue", False, self.obstruction),) if self.obstruction else ()


def _obstruction(visit: Visit, verdict: Verdict) -> Text | None:
    record, target = visit.record, code(visit.record.pull.target)
    if record.refusal and verdict.waits_only_for_tests:
        return say("queue.refused", reason=plain(record.refusal.reason))
    if record.collided_with is not None and verdict.testing and verdict.testing.state is RunState.FAILED:
        others = listing(f"!{number}" for number in record.collided_with)
        return say("queue.collides" if others else "queue.fails_on_new_base", others=others, target=target)
    record.collided_with = None
    return None


def _was_told_to_stop(snapshot: Snapshot, verdict: Verdict) -> bool:
    """A seat would start tests, even for a PR whose own have passed."""
    return verdict.ready and bool(verdict.testing and verdict.testing.needed) and not may_run(snapshot, verdict.review)


def _may_sit(visit: Visit, snapshot: Snapshot, verdict: Verdict, seat: Seat | None) -> bool:
    refusal = visit.record.refusal
    if (refusal and refusal.retry_at > time.time()) or _was_told_to_stop(snapshot, verdict):
        return False
    has_run = verdict.testing is not None and verdict.testing.state not in (None, RunState.STOPPED)
    return verdict.ready or (seat is not None and has_run and verdict.waits_only_for_tests)


async def _leave(visit: Visit, snapshot: Snapshot, verdict: Verdict) -> Verdict:
    """Away from the queue, a run on top of other PRs says nothing, so the PR's own result stands again."""
    record = visit.record
    await visit.leave_queue()
    if not (record.run and record.run.is_speculative):
        return verdict
    await visit.repo.bot.tests.stop(visit.id)
    record.run = record.run_before_queue
    return decide(snapshot, verdict.review, await look_at_tests(visit, snapshot, verdict.review))


async def _join(visit: Visit, snapshot: Snapshot, seat: Seat | None) -> Seat:
    queue = visit.queue
    if seat is None:
        seat = Seat(Entry(visit.number), snapshot.content.fork_point or visit.base, visit.head)
        visit.record.run_before_queue = visit.record.run
        await visit.save()
        await queue.sit(seat)
    if not seat.compared:
        entangled = await entangled_with(visit, seat) if snapshot.policy.rules.tests else frozenset()
        await queue.sit(seat := replace(seat, entry=replace(seat.entry, entangled=entangled), compared=True))
    if requests := pending(visit, snapshot.orders, Errand.FRONT):
        await queue.move_to_front(visit.number)
        await visit.stir_queue()
        visit.record.done.update(request.id for request in requests)
    return seat


def _with_progress(seat: Seat, visit: Visit, testing: Testing | None, under: tuple[int, ...]) -> Seat:
    progress = PROGRESS.get(testing.state if testing else RunState.PASSED, Progress.TESTING)
    run_id = visit.record.run.id if visit.record.run else ""
    return replace(seat, entry=replace(seat.entry, under=under, progress=progress), run_id=run_id)


async def _step(visit: Visit, seat: Seat) -> Step:
    queue = visit.queue
    entries = [each.entry for each in ((await queue.seats()) | {visit.number: seat}).values()]
    most = depth(await queue.outcomes(), cards_are_free=await visit.repo.bot.tests.has_free_cards())
    return next_steps(entries, {landed.number for landed in await queue.landings()}, most)[visit.number]


async def _advance(
    visit: Visit, snapshot: Snapshot, testing: Testing | None, seat: Seat
) -> tuple[Seat, Step, Testing | None]:
    """Returns MERGE only for a PR that is verified on the real tip."""
    run = visit.record.run
    if seat.run_id == (run.id if run else "") and seat.entry.progress is not Progress.WAITING:
        seat = _with_progress(seat, visit, testing, seat.entry.under)
    elif seat.run_id != CONFLICT:
        seat = replace(seat, entry=replace(seat.entry, progress=Progress.WAITING))
    step = await _step(visit, seat)
    if step.action in (Action.TEST, Action.MERGE) or (step.action is Action.LEAVE and seat.run_id == CONFLICT):
        if (started := testing and await test_on_top(visit, snapshot, testing, step.under)) or not testing:
            seat, testing = _with_progress(seat, visit, started, step.under), started
        else:
            seat = replace(seat, entry=replace(seat.entry, under=step.under, progress=Progress.FAILED), run_id=CONFLICT)
        on_tip, step = not step.under, await _step(visit, seat)
        if step.action is Action.MERGE and not on_tip:
            return await _advance(visit, snapshot, testing, seat)
    return seat, step, testing


async def _wait_or_merge(visit: Visit, snapshot: Snapshot, verdict: Verdict, before: Seat) -> Turn:
    record, queue = visit.record, visit.queue
    seat, step, testing = await _advance(visit, snapshot, verdict.testing, before)
    if step.action is Action.LEAVE and testing and testing.report and record.run:
        record.collided_with = await collisions(visit, testing.report.run_id)
        record.run = replace(record.run, is_speculative=False)
        await visit.save()
        await queue.note_outcome(passed=False)
        await visit.leave_queue()
        verdict = decide(snapshot, verdict.review, testing)
        return Turn(verdict, obstruction=_obstruction(visit, verdict))
    if seat != before:
        await visit.save()
        await queue.sit(seat)
        await visit.stir_queue()
    record.tested_on = step.under
    verdict = decide(snapshot, verdict.review, testing and replace(testing, on_top_of=step.under))
    may_merge = step.action is Action.MERGE and verdict.ready and await queue.begin_turn(visit.number)
    return Turn(verdict, may_merge, _obstruction(visit, verdict))


async def _turn(visit: Visit, snapshot: Snapshot, verdict: Verdict) -> Turn:
    record, queue, target = visit.record, visit.queue, snapshot.pull.target
    if record.refusal and record.refusal.head != visit.head:
        record.refusal = None
    seat = await queue.seat(visit.number)
    if seat and seat.head != visit.head:
        await visit.leave_queue()
        seat = None
    if not _may_sit(visit, snapshot, verdict, seat):
        verdict, seat = await _leave(visit, snapshot, verdict), None
    if _was_told_to_stop(snapshot, verdict):
        return Turn(verdict, obstruction=say("gates.tests_stopped"))
    # Its own result may let it in again, and nothing else would wake it.
    if not _may_sit(visit, snapshot, verdict, seat):
        return Turn(verdict, obstruction=_obstruction(visit, verdict))
    seat = await _join(visit, snapshot, seat)
    if stop := await queue.stop.get():
        command = code(resume_command(visit.repo.name, target))
        values = {"target": code(target), "number": stop.number, "command": command}
        return Turn(verdict, obstruction=say("queue.stopped" if stop.number else "queue.paused", **values))
    return await _wait_or_merge(visit, snapshot, verdict, seat)


async def take_turn(visit: Visit, snapshot: Snapshot, verdict: Verdict) -> Turn:
    turn = await _turn(visit, snapshot, verdict)
    if turn.may_merge:
        return turn
    if (attempt := visit.record.attempt) and visit.lease:
        # The call may yet take effect, so the turn is kept until it lapses, but not through a long run of tests.
        lapses_in = max(attempt.at + ATTEMPT_SECONDS - time.time(), 1)
        await visit.repo.wake(visit.number, delay=lapses_in)
    elif not attempt and await visit.queue.end_turn(visit.number):
        await visit.stir_queue()
    return turn
