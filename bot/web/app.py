"""The web application."""

import asyncio
from collections.abc import AsyncIterator, Callable
from functools import partial

import structlog
from aiohttp import web
from aiohttp.typedefs import Handler
from redis.exceptions import RedisError

from bot.context import Bot
from bot.tasks import cancel_all
from bot.web.downloads import export_routes, guard_logs
from bot.web.health import health_routes
from bot.web.operator import operator_routes
from bot.web.pages import commands, front, inbox, pool, pulls, queue, run
from bot.web.pages.common import REPO_PATH
from bot.web.render import static_routes
from bot.web.site import Page, page_routes, sign_in_routes
from bot.web.visibility import keep_asking
from bot.web.webhooks import LARGEST_BODY, webhook_routes

log = structlog.get_logger()

RUN_PATH = REPO_PATH + "/runs/{run:[0-9a-f]{1,64}}"


@web.middleware
async def _ride_out_outages(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except ConnectionResetError:
        raise
    except (RedisError, OSError) as error:
        log.warning("the store or the disk is failing", cause=f"{type(error).__name__}: {error}")
        raise web.HTTPServiceUnavailable(text="The bot's store or disk is failing. Try again shortly.") from None


def _pages(stalled: Callable[[], list[str]]) -> list[Page]:
    return [
        Page("/", "front", partial(front.front, stalled)),
        Page("/inbox", "inbox", inbox.choose_inbox),
        Page("/inbox/{login}", "inbox", inbox.inbox),
        Page("/queue", "queue", queue.queues),
        Page("/pool", "pool", pool.pool),
        Page("/commands", "commands", commands.commands),
        Page(REPO_PATH + "/pulls", "pulls", pulls.pulls),
        Page(REPO_PATH + "/pulls/{number:[0-9]{1,12}}", "pull", pulls.pull),
        Page(RUN_PATH, "run", run.run),
        Page(RUN_PATH + "/logs/{log:[0-9a-f]{1,64}-[0-9]{1,6}}", "log", run.log),
    ]


def build_app(bot: Bot, stalled: Callable[[], list[str]]) -> web.Application:
    async def learn_what_is_public(_: web.Application) -> AsyncIterator[None]:
        task = asyncio.create_task(keep_asking(bot))
        yield
        await cancel_all([task])

    app = web.Application(
        client_max_size=LARGEST_BODY,
        middlewares=[_ride_out_outages, guard_logs(bot)],
        # No forge or runner compresses a request, and aiohttp would unpack even one that it has refused.
        handler_args={"auto_decompress": False},
    )
    app.cleanup_ctx.append(learn_what_is_public)
    app.add_routes([*webhook_routes(bot), *health_routes(bot, stalled), *bot.tests.routes(), *operator_routes(bot)])
    app.add_routes([*page_routes(bot, _pages(stalled)), *sign_in_routes(bot), *export_routes(bot), *static_routes()])
    app.router.add_get(REPO_PATH, pulls.to_pulls)
    return app
