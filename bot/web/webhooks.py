"""A webhook only says where to look. It is acknowledged once the wake-up is durable."""

import asyncio

from aiohttp import web
from redis.exceptions import RedisError

from bot import metrics
from bot.context import Bot, Repo, Site
from bot.forges.base import Delivery, Forged, Malformed, Topic
from bot.store.wakeups import Need
from bot.web.visibility import close_pages
from handlers.commands.declaration import Trait
from handlers.commands.parser import apparent_calls

LARGEST_BODY = 4 << 20
BODY_SECONDS = 30


def _need(delivery: Delivery) -> Need:
    if delivery.topic is not Topic.COMMENT:
        return Need.EVERYTHING
    calls = apparent_calls(delivery.comment)
    if not calls:
        return Need.COMMENTS
    # Votes and tests need only the comments and git. The other commands are about the PR's own state.
    only_comments = all(call.command.traits & (Trait.VOTE | Trait.TESTING) for call in calls)
    return Need.URGENT | (Need.COMMENTS if only_comments else Need.EVERYTHING)


async def _is_echo(repo: Repo, delivery: Delivery) -> bool:
    """Other systems may share our account. If we mistake their change for ours, the poll finds it."""
    if not repo.site.login or delivery.sender.lower() != repo.site.login or delivery.push or delivery.retarget:
        return False
    return delivery.topic is Topic.COMMENT or await repo.pulls.expects_echo(delivery.number)


async def _take(site: Site, delivery: Delivery | None) -> str:
    if delivery is None or not (repo := site.repo(delivery.repo)):
        return "ignored"
    if delivery.is_private:
        await close_pages(repo)
    if await site.remember(repo.name):
        await repo.wake("poll")
    if delivery.topic is Topic.BRANCH:
        await repo.wake("branches")
        return "queued"
    if await _is_echo(repo, delivery):
        return "echo"
    if event := delivery.push or delivery.retarget:
        await repo.pulls.note_event(delivery.number, event)
    if delivery.opened_at_head:
        await repo.pulls.note_opening(delivery.number, delivery.opened_at_head)
    await repo.wake(delivery.number, need=_need(delivery))
    return "queued"


def webhook_routes(bot: Bot) -> list[web.RouteDef]:
    async def receive(request: web.Request) -> web.Response:
        if not (site := bot.sites.get(request.match_info["forge"])):
            raise web.HTTPNotFound(text="No forge of this name is in the settings.")
        try:
            async with asyncio.timeout(BODY_SECONDS):
                body = await request.read()
            status, outcome = 200, await _take(site, site.forge.delivery(request.headers, body))
        except web.HTTPRequestEntityTooLarge:
            status, outcome = 413, "too large"
        except TimeoutError:
            status, outcome = 408, "too slow"
        except Forged:
            status, outcome = 401, "wrong signature"
        except Malformed:
            status, outcome = 400, "not a JSON object"
        except RedisError:
            status, outcome = 503, "store unavailable"
        metrics.WEBHOOKS.labels(site.name, outcome).inc()
        return web.Response(status=status, text=outcome)

    return [web.post("/webhook/{forge}", receive)]
