"""`/healthz` and `/metrics`. Neither needs a token."""

from collections.abc import Callable

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from redis.exceptions import RedisError

from bot import metrics
from bot.context import Bot
from bot.web.access import Ask
from bot.web.gauges import stored_metrics


def health_routes(bot: Bot, stalled: Callable[[], list[str]]) -> list[web.RouteDef]:
    async def trouble() -> str:
        try:
            await bot.redis.ping()
        except RedisError:
            return "The store does not answer."
        return f"Stalled: {', '.join(names)}." if (names := stalled()) else ""

    async def health(request: web.Request) -> web.Response:
        found = await trouble()
        return web.Response(status=503 if found else 200, text=found or "ok")

    async def show_metrics(request: web.Request) -> web.Response:
        try:
            stored = await stored_metrics(Ask(bot, request))
        except RedisError:
            stored = b""
        metrics.HEALTHY.set(bool(stored) and not stalled())
        headers = {"Content-Type": CONTENT_TYPE_LATEST, "Cache-Control": "no-store"}
        return web.Response(body=generate_latest() + stored, headers=headers)

    return [web.get("/healthz", health), web.get("/metrics", show_metrics)]
