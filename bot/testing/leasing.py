"""The bot's side of the runner protocol, as changes to the board."""

from aiohttp import web

from bot.testing import history, usage
from bot.testing.baselines import BaselineUpdate
from bot.testing.board import Board, Lease
from runners.fleet import Runner
from runners.ledger import Outcome
from runners.protocol import Poll, Problem, Result, Work

REMEMBERED_SESSIONS = 16


class LeaseLost(Exception):
    """The attempt expired or was cancelled. By now its work may be someone else's."""


def held(board: Board, attempt: str, session: str) -> Lease:
    lease = board.leases.get(attempt)
    if not lease or lease.session != session or lease.cancelled:
        raise LeaseLost
    return lease


async def accept(board: Board, lease: Lease, result: Result, now: float) -> bool:
    """Record the result of the lease's next task. Returns whether the runner is to go on to another."""
    task = lease.open_tasks[0]
    if planner := await board.planner(lease.run):
        ledger, log = planner.ledger, lease.log_name(lease.reported)
        tree = planner.side(task).tree
        update = await BaselineUpdate.load(board, ledger, task, lease.where) if task.step.runs_tests else None
        kept = update.drop_known_skips(result) if update else result
        outcome = Outcome.of(task, tree, lease.where, log, now, kept, ledger.failed_in(task.name))
        board.record(planner, outcome)
        if update:
            update.save(result)
        board.write_all(usage.of_outcome(ledger, outcome, result))
        if result.problem is not Problem.MACHINE:
            history.learn(board, ledger, task, result)
    draining = board.runners[lease.where.runner_id].offer.draining
    go_on = len(lease.open_tasks) > 1 and not draining and result.problem is not Problem.MACHINE
    if go_on:
        board.put_lease(lease.model_copy(update={"reported": lease.reported + 1}))
    else:
        board.drop_lease(lease, now)
    return go_on


async def lose(board: Board, runner_id: str, why: str, now: float) -> None:
    for lease in [lease for lease in board.leases.values() if lease.where.runner_id == runner_id]:
        if lease.cancelled:
            board.drop_lease(lease, now)
        else:
            await accept(board, lease, Result(problem=Problem.MACHINE, headline=why), now)
    board.put_runner(runner_id, None)


async def check_in(board: Board, poll: Poll, now: float) -> None:
    offer, known = poll.offer, board.runners.get(poll.offer.id)
    replaced = known.replaced if known else ()
    if offer.session in replaced:
        raise web.HTTPConflict(text="A runner that started later has this id.")
    if known and known.offer.session != offer.session:
        replaced = (known.offer.session, *replaced)[:REMEMBERED_SESSIONS]
        await lose(board, offer.id, "The runner was restarted.", now)
        known = None
    if known and poll.serial < known.serial:
        return
    if not known or known.offer != offer:
        since = known.since if known and known.offer.environments == offer.environments else now
        board.put_runner(offer.id, Runner(offer=offer, since=since, serial=poll.serial, replaced=replaced))
    for lease in list(board.leases.values()):
        unstarted = lease.session == offer.session and lease.job.attempt not in poll.running
        if unstarted and (lease.cancelled or offer.draining):
            board.drop_lease(lease, now)


def work_for(board: Board, poll: Poll) -> Work:
    mine = {
        a: lease for a, lease in board.leases.items() if lease.session == poll.offer.session and not lease.cancelled
    }
    return Work(
        jobs=tuple(lease.job for attempt, lease in mine.items() if attempt not in poll.running),
        cancel=tuple(attempt for attempt in poll.running if attempt not in mine and attempt not in poll.cancelled),
    )
