"""The poll of recently updated PRs. It repairs lost webhooks, and costs the same however many PRs are open."""

import asyncio
import time
from dataclasses import dataclass, field

from bot.context import Repo, Site
from bot.forges.budget import Share
from bot.store.cell import Cell
from bot.store.pulls import KEEP_SECONDS
from bot.store.wakeups import Again, Need
from bot.web.visibility import recheck_visibility
from handlers.commands.ledger import digest
from handlers.facts import PullRequest, State

OVERLAP_SECONDS = 10
CROWD = 50
"""With this many PRs in the overlap, a poll might need a second page even when nothing has happened."""
BUDGET_FOR_POLLS = 0.25
LIST_EVERY_SECONDS = 3600


@dataclass(slots=True)
class Progress:
    cutoff: int
    """What is older was addressed to the robot before us. This and the next two are on the forge's clock."""
    floor: int
    newest: int
    seen: dict[int, tuple[int, str]] = field(default_factory=dict)
    changed_at: float = 0


def _progress(repo: Repo) -> Cell[Progress]:
    return Cell(repo.bot.redis, Progress, "repo", repo.id, "poll")


async def cutoff(repo: Repo) -> int:
    progress = await _progress(repo).get()
    # What is older than a stored record can be has been dealt with, even if we no longer know of it.
    return max(progress.cutoff if progress else int(await repo.began()), int(time.time()) - KEEP_SECONDS)


def _facts(pull: PullRequest) -> str:
    return digest(repr((pull.state, pull.title, pull.body, pull.target, sorted(pull.labels), pull.draft)))


async def _baseline(repo: Repo) -> Progress:
    """Note where history ends. No PR is disturbed until it has activity after that."""
    began, latest = await repo.began(), list[PullRequest]()
    async for pull in repo.forge.updated_pulls(repo.name, None):
        if began < pull.updated_at <= time.time():
            continue
        if len(latest) == CROWD or (latest and pull.updated_at < latest[0].updated_at):
            break
        latest.append(pull)
    newest = latest[0].updated_at if latest else 0
    if len(latest) == CROWD or newest + 1 < int(began):
        return Progress(newest + 1, newest + 1, newest)
    return Progress(newest, newest, newest, {pull.number: (pull.updated_at, _facts(pull)) for pull in latest})


async def _wake(repo: Repo, pull: PullRequest) -> None:
    record = await repo.pulls.load(pull.number)
    if _facts(record.pull) != _facts(pull) if record else pull.state is not State.CLOSED:
        await repo.wake(pull.number, need=Need.EVERYTHING)
    elif pull.state is not State.CLOSED:
        await repo.wake(pull.number, need=Need.COMMENTS)


async def _interval(site: Site) -> float:
    settings = site.forge.settings
    calls_per_second = min(settings.calls_per_minute / 60, settings.calls_per_hour / 3600)
    return max(settings.poll_seconds, len(await site.known_repositories()) / (BUDGET_FOR_POLLS * calls_per_second))


async def ensure_baseline(repo: Repo) -> Progress:
    stored = _progress(repo)
    if (progress := await stored.get()) is None:
        await stored.set(progress := await _baseline(repo), only_if_absent=True)
    return progress


async def poll(repo: Repo) -> Again:
    await repo.wake("branches")
    await recheck_visibility(repo)
    await repo.forge.budget.admit(Share.ROUTINE)
    repo.site.login = (await repo.forge.login()).lower()
    progress = await ensure_baseline(repo)
    since = max(progress.floor, progress.newest - OVERLAP_SECONDS)
    listed = {pull.number: pull async for pull in repo.forge.updated_pulls(repo.name, since)}
    seen = {number: (pull.updated_at, _facts(pull)) for number, pull in listed.items()}
    if changed := [pull for number, pull in listed.items() if progress.seen.get(number) != seen[number]]:
        # Times are whole seconds. Once that second is over, one look sees all that happened in it.
        await asyncio.sleep(1)
        for pull in changed:
            await _wake(repo, pull)
        progress.newest = max(progress.newest, *(pull.updated_at for pull in changed))
        progress.seen, progress.changed_at = seen, time.time()
        await _progress(repo).set(progress)
    elif len(seen) >= CROWD and time.time() - progress.changed_at > OVERLAP_SECONDS:
        await _progress(repo).set(Progress(progress.cutoff, progress.newest + 1, progress.newest))
    return Again(await _interval(repo.site))


async def list_repositories(site: Site, owner: str) -> Again | None:
    """For an entry `Org/*`."""
    entries = [entry.name for entry in site.bot.config.repos if entry.forge == site.name]
    if not (entry := next((name for name in entries if name.lower() == f"{owner}/*"), None)):
        return None
    await site.forge.budget.admit(Share.ROUTINE)
    for name in await site.forge.repositories(entry.partition("/")[0]):
        if (repo := site.repo(name)) and await site.remember(repo.name):
            await repo.wake("poll")
    return Again(LIST_EVERY_SECONDS)
