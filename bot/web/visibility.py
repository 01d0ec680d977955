"""Which repositories are public. One is private until its forge says otherwise, and again if it stops saying so."""

import asyncio
import random
import time
from contextlib import suppress

import structlog
from redis.exceptions import RedisError

from bot.context import Bot, Repo, Site
from bot.errors import Later
from bot.forges.base import ForgeError, Refused
from bot.forges.budget import Share
from bot.git.anonymous import probe_anonymous_access
from bot.store.cell import Cell
from bot.store.keys import key

log = structlog.get_logger()

ASK_EVERY_SECONDS = 3600
BELIEVE_SECONDS = 3 * 3600
ROUND_SECONDS = 60


def _answers(site: Site) -> str:
    """Each public repository, with the time at which the forge last said so."""
    return key("forge", site.name, "public", site.forge.settings.api_url)


def silence(site: Site) -> Cell[float]:
    """Since when the forge has not answered our question. It may be down, or the token may be bad."""
    return Cell(site.bot.redis, float, "forge", site.name, "silent-since", seconds=ASK_EVERY_SECONDS)


async def public_names(site: Site) -> set[str]:
    return set(map(str, await site.bot.redis.zrangebyscore(_answers(site), time.time() - BELIEVE_SECONDS, "+inf")))


async def ask_forge(repo: Repo) -> None:
    redis, name, is_public = repo.bot.redis, repo.name.lower(), False
    with suppress(Refused):
        is_public = await repo.forge.is_public(repo.name)
    if is_public:
        await redis.zadd(_answers(repo.site), {name: time.time()})
        await redis.zremrangebyscore(_answers(repo.site), 0, time.time() - BELIEVE_SECONDS)
        await redis.expire(_answers(repo.site), BELIEVE_SECONDS)
    else:
        await redis.zrem(_answers(repo.site), name)


def _get_asked_flag(repo: Repo) -> Cell[bool]:
    return Cell(repo.bot.redis, bool, "repo", repo.id, "visibility-asked", seconds=ASK_EVERY_SECONDS)


async def close_pages(repo: Repo) -> None:
    """Treat the repository as private until its forge is asked again, which the next round does."""
    if await repo.bot.redis.zrem(_answers(repo.site), repo.name.lower()):
        await _get_asked_flag(repo).clear()


async def recheck_visibility(repo: Repo) -> None:
    """Close the pages of a public repository as soon as git refuses to serve it anonymously."""
    if repo.name.lower() not in await public_names(repo.site):
        return
    # Some forges need a login for every fetch. Only a change is a reason to spend an API call.
    was_denied = Cell(repo.bot.redis, bool, "repo", repo.id, "anonymous-fetch-denied", seconds=ASK_EVERY_SECONDS)
    access = await probe_anonymous_access((await repo.mirror.remote()).url)
    if access:
        await was_denied.clear()
    elif access is False and not await was_denied.get():
        await close_pages(repo)
        await ask_forge(repo)
        await was_denied.set(repo.name.lower() in await public_names(repo.site))


async def _ask_where_due(site: Site) -> None:
    named = [entry.name for entry in site.bot.config.repos if entry.forge == site.name]
    repos = {repo.id: repo for name in (*await site.known_repositories(), *named) if (repo := site.repo(name))}
    try:
        # A round ends at its first failure, so one repository that always fails must not always come first.
        for repo in random.sample(list(repos.values()), len(repos)):
            asked = _get_asked_flag(repo)
            if not await asked.get():
                await site.forge.budget.admit(Share.ROUTINE)
                await ask_forge(repo)
                await asked.set(True)
                await silence(site).clear()
    except ForgeError as error:
        log.warning("cannot learn which repositories are public", forge=site.name, cause=str(error))
        await silence(site).set(await silence(site).get() or time.time())


async def keep_asking(bot: Bot) -> None:
    while True:
        for outcome in await asyncio.gather(*map(_ask_where_due, bot.sites.values()), return_exceptions=True):
            if outcome and not isinstance(outcome, Later | RedisError):
                log.error("could not ask which repositories are public", exc_info=outcome)
        await asyncio.sleep(ROUND_SECONDS)
