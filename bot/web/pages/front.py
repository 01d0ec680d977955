"""The front page: each repository at a glance, the API budget, and what needs an operator."""

import asyncio
import heapq
from collections.abc import Callable
from dataclasses import dataclass

from bot.context import Repo, Site
from bot.merging.queue import resume_command
from bot.store.dossier import Stage, Words, words
from bot.web.access import Ask
from bot.web.pages.common import about, index_of
from bot.web.site import Data
from bot.web.visibility import silence
from handlers.texts import say
from handlers.texts.markup import code, listing, plain

ROWS = 5
NEARLY_SPENT = 0.9
COLUMNS = {
    "waiting": (Stage.REVIEW, Stage.AUTHOR, Stage.OTHERS),
    "running": (Stage.TESTING, Stage.QUEUED),
    "merged": (Stage.MERGED,),
}


@dataclass(frozen=True, slots=True)
class Trouble:
    text: Words
    path: str = ""


def _trouble(key: str, path: str = "", **values: object) -> Trouble:
    return Trouble(words(say(f"pages.trouble_{key}", **values)), path)


async def _glance(repo: Repo) -> Data:
    index = index_of(repo)
    stages = await index.stages(ROWS, list(Stage))
    latest = {
        name: [number for _, number in heapq.nlargest(ROWS, (pair for s in column for pair in stages[s].scored))]
        for name, column in COLUMNS.items()
    }
    rows = {row.number: row for row in await index.rows(number for column in latest.values() for number in column)}
    return {
        "repo": about(repo),
        "counts": {stage: ranked.total for stage, ranked in stages.items()},
        "columns": {name: [rows[n] for n in column if n in rows] for name, column in latest.items()},
        "active": bool(rows),
    }


async def _troubles_of_repo(repo: Repo) -> list[Trouble]:
    index, troubles = index_of(repo), []
    for branch in await index.branches():
        if stop := await repo.queue(branch).stop.get():
            command = code(resume_command(repo.name, branch))
            values = {"repo": plain(repo.name), "branch": code(branch), "command": command}
            troubles.append(_trouble("stopped" if stop.number else "paused", "queue", number=stop.number, **values))
    if (stuck := await index.stuck(1)).total:
        first = stuck.numbers[0]
        troubles.append(_trouble("stuck", f"r/{repo.id}/pulls/{first}", repo=plain(repo.name), count=stuck.total))
    return troubles


async def _forge(site: Site) -> tuple[Data, list[Trouble]]:
    used, allowed = await site.forge.budget.used_this_hour(), site.forge.budget.per_hour
    signs = {"budget": used >= NEARLY_SPENT * allowed, "silent": await silence(site).get()}
    facts = {"name": site.name, "calls_last_hour": used, "calls_per_hour": allowed}
    troubles = [_trouble(key, forge=plain(site.name)) for key, present in signs.items() if present]
    return facts | {"backlog": await site.wakeups.backlog()}, troubles


async def front(stalled: Callable[[], list[str]], ask: Ask) -> Data:
    repos = await ask.repos()
    forges = [await _forge(site) for site in ask.bot.sites.values()]
    troubles = [_trouble("stalled", names=listing(map(plain, names))) for names in [stalled()] if names]
    for found in (*(found for _, found in forges), *await asyncio.gather(*map(_troubles_of_repo, repos))):
        troubles += found
    pool = await ask.bot.tests.views.pool()
    if sick := [host.name for host in pool.hosts if any(card.trouble for card in host.cards)]:
        troubles.append(_trouble("cards", "pool", names=listing(map(code, sick))))
    for repo in repos:
        if unserved := [run for run in pool.runs if run.repo == repo.id and run.lacks_runner]:
            path = f"r/{repo.id}/runs/{unserved[0].id}"
            troubles.append(_trouble("no_runner", path, repo=plain(repo.name), count=len(unserved)))
    return {
        "troubles": troubles,
        "repos": await asyncio.gather(*map(_glance, repos)),
        "forges": [facts for facts, _ in forges],
        "cards": pool.card_counts(),
    }
