"""Logs and JUnit XML, for whoever has a run's unguessable address."""

import asyncio

from aiohttp import web

from bot.testing.board import logs_key
from bot.testing.desk import Desk
from runners import junit
from runners.fleet import Fleet
from runners.ledger import Outcome
from runners.planning import Planner
from runners.protocol import Result, Step

HEADERS = {
    "Content-Type": "text/plain; charset=utf-8",
    "X-Content-Type-Options": "nosniff",
    "Content-Security-Policy": "sandbox; default-src 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Robots-Tag": "noindex",
    "Cache-Control": "no-store",
}


class LogPages:
    def __init__(self, desk: Desk) -> None:
        self._desk, self._board = desk, desk.board

    def routes(self) -> list[web.AbstractRouteDef]:
        run = "/logs/{secret:[0-9a-f]{32}}"
        return [
            web.get(f"{run}/", self._index),
            web.get(f"{run}/junit.xml", self._junit),
            web.get(run + "/{name:[0-9a-f]+-[0-9]+}.log", self._log),
        ]

    async def _planner(self, request: web.Request) -> Planner:
        run_id = await self._desk.redis.get(logs_key(request.match_info["secret"]))
        planner = await self._board.change(lambda: self._board.planner(str(run_id))) if run_id else None
        if not planner:
            raise web.HTTPNotFound(text="There is no such run, or its logs have expired.")
        return planner

    async def _index(self, request: web.Request) -> web.Response:
        ledger = (await self._planner(request)).ledger
        done = ledger.every_outcome()
        rows = [(o.log, o.result.problem or ("failed" if o.result.failed else "ok"), o.where, o.task) for o in done]
        rows += [
            (lease.log_name(lease.reported), "running", lease.where, lease.open_tasks[0])
            for lease in self._board.leases.values()
            if lease.run == ledger.id and lease.open_tasks
        ]
        lines = [f"The logs of tree {ledger.opened.head.tree}. Add a name to this page's address.\n", "junit.xml"]
        lines += [
            f"{log + '.log':20} {state:10} {task.step:6} {where.soc:5} {where.runner!r:20} {task.name!r}"
            for log, state, where, task in rows
        ]
        return web.Response(body="\n".join(lines).encode() + b"\n", headers=HEADERS)

    async def _junit(self, request: web.Request) -> web.Response:
        planner = await self._planner(request)
        folder = self._desk.shelf.logs / planner.ledger.opened.secret
        checks = [outcome for outcome in planner.ledger.commands if outcome.task.step is Step.CHECK]
        outcomes = checks + planner.plan(Fleet(()), (), ()).counted

        def full_result(outcome: Outcome) -> tuple[Outcome, Result]:
            path = folder / f"{outcome.log}.json"
            return outcome, Result.model_validate_json(path.read_bytes()) if path.exists() else outcome.result

        xml = await asyncio.to_thread(junit.to_xml, map(full_result, outcomes))
        return web.Response(body=xml, headers=HEADERS)

    async def _log(self, request: web.Request) -> web.FileResponse:
        path = self._desk.shelf.logs / request.match_info["secret"] / f"{request.match_info['name']}.log"
        if not path.exists():
            raise web.HTTPNotFound(text="This log is empty, or has expired.")
        return web.FileResponse(path, headers=HEADERS)
