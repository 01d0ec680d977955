"""What is sent as a file: the record of merges, and the logs to which comments link."""

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from bot.context import Bot
from bot.privacy import redact_merge
from bot.store.merges import Merges
from bot.web.access import Ask, Missing
from bot.web.pages.common import REPO_PATH
from bot.web.render import HEADERS
from bot.web.site import redirect, refusal

LATEST_TIME = 2**40


def export_routes(bot: Bot) -> list[web.RouteDef]:
    async def export(request: web.Request) -> web.StreamResponse:
        ask = Ask(bot, request)
        try:
            merges = Merges(bot.redis, (await ask.repo()).id)
        except Missing:
            return refusal(ask, "missing", 404, as_json=True)
        since = ask.number("since", 0, LATEST_TIME) or 0
        response = web.StreamResponse(headers=HEADERS | {"Content-Type": "application/jsonl; charset=utf-8"})
        await response.prepare(request)
        async for line in merges.lines(since, None if ask.trusted else redact_merge):
            await response.write(line.encode())
        return response

    return [web.get(f"{REPO_PATH}/merges.jsonl", export, allow_head=False)]


def guard_logs(bot: Bot) -> Middleware:
    """A log's address is not enough where an input of its run is private. A browser is led to the page of the log."""

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        if not (secret := request.match_info.get("secret")):
            return await handler(request)
        ask, in_browser = Ask(bot, request), "text/html" in request.headers.get("Accept", "")
        repo_id, run = await bot.tests.views.owner_of_logs(secret) or ("", "")
        try:
            repo = await ask.repo_by_id(repo_id)
            if await ask.find_hidden_paths(repo, run):
                raise Missing
        except Missing:
            return refusal(ask, "missing", 404, as_json=not in_browser)
        if in_browser and "raw" not in request.query and request.path.endswith(("/", ".log")):
            name = request.match_info.get("name")
            raise redirect(request, f"r/{repo.id}/runs/{run}" + (f"/logs/{name}" if name else ""))
        return await handler(request)

    return guard
