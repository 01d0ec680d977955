"""What the queue's policy needs from git and the tests: who can affect whom, and trees that do not exist yet."""

from bot.git.content import read_content
from bot.merging.queue import Seat
from bot.reconcile.runs import start_tests, trial_commit
from bot.reconcile.visit import Visit
from handlers.gates.tests import Testing
from handlers.snapshot import Snapshot


async def _reaches(visit: Visit, change: Seat, tested: Seat) -> bool:
    repo = visit.repo
    subject = repo.pull_id(tested.entry.number)
    return bool(await repo.bot.tests.reached(subject, change.fork_point, change.head))


async def entangled_with(visit: Visit, seat: Seat) -> frozenset[int]:
    entangled = set()
    for number, ahead in (await visit.queue.seats()).items():
        if number == visit.number:
            break
        if await _reaches(visit, ahead, seat) or await _reaches(visit, seat, ahead):
            entangled.add(number)
    return frozenset(entangled)


async def test_on_top(visit: Visit, snapshot: Snapshot, testing: Testing, under: tuple[int, ...]) -> Testing | None:
    """None if the PR does not merge onto those."""
    mirror, seats, base = visit.repo.mirror, await visit.queue.seats(), snapshot.content.base
    ahead = [number for number in under if number in seats] if testing.needed else []
    for number in ahead:
        stacked = await read_content(mirror.git, mirror.generation, base, seats[number].head)
        if stacked.tree and stacked.landing_paths:
            base = await trial_commit(visit, stacked)
    content = await read_content(mirror.git, mirror.generation, base, visit.head)
    if not content.tree or not content.landing_paths:
        return None
    return await start_tests(visit, snapshot, testing, is_fully_voted=True, queued=content, ahead=ahead)


async def collisions(visit: Visit, run_id: str) -> tuple[int, ...]:
    """The PRs that merged after this one's tests had passed, and can reach one that now fails."""
    git, green = visit.repo.mirror.git, visit.record.run_before_queue
    # The verdict's copy of the report may be redacted.
    report = await visit.repo.bot.tests.views.report(run_id)
    if not green or not report or not await visit.repo.mirror.has(green.base):
        return ()
    since = set((await git.text("rev-list", "--first-parent", f"{green.base}..{visit.base}")).split())
    return tuple(
        [
            landed.number
            for landed in await visit.queue.landings()
            if landed.commit in since
            and set(report.failed_files) & await visit.repo.bot.tests.reached(visit.id, landed.before, landed.commit)
        ]
    )
