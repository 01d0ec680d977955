"""Looking again for changes that send no event, less and less often as a PR goes quiet."""

import time

from bot.context import Repo
from bot.reconcile.visit import Visit
from bot.store.record import Record
from bot.store.wakeups import Again, Need
from handlers.facts import State
from handlers.verdict import Verdict

SOONEST_SECONDS = 2
LATEST_SECONDS = 900


def patience(record: Record) -> float:
    return min(max((time.time() - record.active_at) / 4, SOONEST_SECONDS), LATEST_SECONDS)


def next_look(visit: Visit, verdict: Verdict) -> Again | None:
    record, blockers = visit.record, verdict.blockers
    if blockers and all(check.name == "forge" or (check.name == "label" and check.unknown) for check in blockers):
        return Again(max(patience(record), min(visit.forge.settings.poll_seconds, 30)), Need.EVERYTHING)
    if record.refusal and not blockers and record.refusal.retry_at > time.time():
        return Again(record.refusal.retry_at - time.time())
    return None


async def await_signatures(visit: Visit) -> None:
    if visit.record.unsigned:
        await visit.repo.wake(f"cla/{visit.number}", delay=patience(visit.record))


async def check_signatures(repo: Repo, number: int) -> Again | None:
    """Hundreds of PRs may wait for months, so only a new answer from the CLA service costs a pass."""
    record, cla = await repo.pulls.load(number), repo.settings.cla
    if not (cla and record and record.unsigned and record.pull.state is State.OPEN):
        return None
    if await repo.bot.cla.signed(cla.check_url, record.unsigned.keys(), refresh=False) != record.unsigned:
        await repo.wake(number)
    return Again(patience(record))
