"""A repository's list of PRs, and the page of one."""

import heapq
from dataclasses import asdict

from aiohttp import web

from bot.privacy import redact_merge
from bot.store.dossier import Stage
from bot.store.merges import Merges
from bot.web.access import Ask, Missing
from bot.web.pages.common import Paging, about, index_of
from bot.web.pages.queue import branch_queue
from bot.web.site import Data, redirect
from handlers.redaction import redact_report

ROWS = 25
LARGEST_NUMBER = 10**12


async def to_pulls(request: web.Request) -> web.Response:
    raise redirect(request, f"{request.rel_url.raw_path.strip('/')}/pulls")


async def pulls(ask: Ask) -> Data:
    repo, paging = await ask.repo(), Paging.of(ask, ROWS)
    if number := ask.number("number", None, LARGEST_NUMBER):
        raise redirect(ask.request, f"r/{repo.id}/pulls/{number}")
    index, chosen = index_of(repo), next((stage for stage in Stage if stage == ask.request.query.get("stage")), None)
    shown = [chosen] if chosen else [stage for stage in Stage if stage.is_open]
    stages = await index.stages(paging.stop, shown)
    latest = heapq.nlargest(paging.stop, (pair for stage in shown for pair in stages[stage].scored))
    return {
        "repo": about(repo),
        "stage": chosen,
        "counts": {stage: ranked.total for stage, ranked in stages.items()},
        "open": sum(ranked.total for stage, ranked in stages.items() if stage.is_open),
        "pulls": await index.rows(number for _, number in latest[paging.start :]),
        "paging": paging.among(sum(stages[stage].total for stage in shown)),
    }


async def pull(ask: Ask) -> Data:
    repo, number = await ask.repo(), int(ask.request.match_info["number"])
    dossier, merge = await index_of(repo).dossier(number), await Merges(repo.bot.redis, repo.id).get(number)
    merge = redact_merge(merge) if merge and not ask.trusted else merge
    data = {"repo": about(repo), "number": number, "url": repo.pull_url(number), "merge": merge}
    if not dossier:
        if not merge and ask.request.path.endswith(".json"):
            raise Missing
        return data | {"pull": None}
    row, place = dossier.row, None
    if row.stage is Stage.QUEUED:
        entries = (await branch_queue(repo, row.target)).entries
        place = next((entry for entry in entries if entry.pull.number == number), None)
    shown = {name: value for name, value in asdict(dossier).items() if name not in ("row", "evidence", "cleared")}
    report = await repo.bot.tests.views.report(row.run) if row.run else None
    if report and (hidden_paths := await ask.find_hidden_paths(repo, row.run)):
        report = redact_report(report, hidden_paths)
    return data | shown | {"pull": row, "place": place, "tests": report}
