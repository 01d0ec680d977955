"""The PRs that wait for one person."""

import asyncio
import heapq
from urllib.parse import quote

from bot.context import Repo
from bot.store.dossier import Duty
from bot.store.index import Ranked
from bot.web.access import Ask
from bot.web.pages.common import Paging, about, index_of
from bot.web.site import Data, redirect

PREVIEW_ROWS = 10
ROWS = 25


def _login(given: str) -> str:
    return given.strip().removeprefix("@").lower()[:100]


async def choose_inbox(ask: Ask) -> Data:
    if login := _login(ask.request.query.get("login", "")).strip("."):
        raise redirect(ask.request, f"inbox/{quote(login, safe='')}")
    return {"login": "", "duty": None, "sections": []}


async def _section(duty: Duty, found: list[tuple[Repo, Ranked]], paging: Paging) -> Data:
    ages = ((at, place, number) for place, (_, ranked) in enumerate(found) for at, number in ranked.scored)
    oldest = [(place, number) for _, place, number in heapq.nsmallest(paging.stop, ages)[paging.start :]]
    rows = {
        (place, row.number): {"repo": about(found[place][0]), "pull": row}
        for place in {place for place, _ in oldest}
        for row in await index_of(found[place][0]).rows(number for other, number in oldest if other == place)
    }
    total = sum(ranked.total for _, ranked in found)
    return {"duty": duty, "pulls": [rows[each] for each in oldest if each in rows], "paging": paging.among(total)}


async def inbox(ask: Ask) -> Data:
    login, repos = _login(ask.request.match_info["login"]), await ask.repos()
    chosen = next((duty for duty in Duty if duty == ask.request.query.get("duty")), None)
    paging = Paging.of(ask, ROWS) if chosen else Paging(1, PREVIEW_ROWS)
    inboxes = await asyncio.gather(*(index_of(repo).inbox(login, paging.stop) for repo in repos))
    sections = [
        await _section(duty, [(repo, found[duty]) for repo, found in zip(repos, inboxes, strict=True)], paging)
        for duty in ([chosen] if chosen else Duty)
    ]
    return {"login": login, "duty": chosen, "sections": sections}
