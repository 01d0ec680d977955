"""The sweep. Each step may be taken twice, so one that is cut short is finished on the next day."""

import asyncio
import shutil
from contextlib import suppress

import structlog

from bot.context import Bot, Repo
from bot.git.process import GitError
from bot.pruning.census import DAY, lasting_keys, take_census
from bot.pruning.owners import Kind, Owner, owners_of_key, owners_of_subject
from bot.safety.rounds import watch_over
from bot.store.disuse import Disuse
from bot.store.index import Index
from bot.store.keys import key
from bot.store.wakeups import Wakeups

log = structlog.get_logger()

FIRST_AFTER_SECONDS = 60
EVERY_SECONDS = 3600


async def note_poll(repo: Repo) -> None:
    await Disuse(repo.bot.redis).end(str(Owner(Kind.REPO, repo.id)))


async def _note_settings(bot: Bot) -> None:
    """What one replica's settings name is in use, whatever the others' say, and even if the forge refuses it."""
    named = [f"{entry.forge}/{entry.name.lower()}" for entry in bot.config.repos]
    owners = [Owner(kind, name) for name in named for kind in (Kind.REPO, Kind.MIRROR)]
    await Disuse(bot.redis).end(*map(str, owners + [Owner(Kind.FORGE, name) for name in bot.sites]))


async def _release(bot: Bot, owner: Owner) -> None:
    """What it holds besides keys of its own."""
    forge, _, name = owner.name.partition("/")
    match owner.kind:
        case Kind.MIRROR:
            path = bot.mirror_path(owner.name)
            await asyncio.to_thread(shutil.rmtree, path, ignore_errors=True)
            path.with_suffix(".git.lock").unlink(missing_ok=True)
        case Kind.REPO:
            await Wakeups(bot.redis, forge).drop(name)
            if site := bot.sites.get(forge):
                await site.forget(name)
        case Kind.BRANCH if repo := await bot.repo(owner.name):
            await watch_over(repo, owner.part, "", None)
            await Index(bot.redis, repo.id).forget_branch(owner.part)
        case Kind.PULL if repo := await bot.repo(owner.name):
            with suppress(GitError):
                await repo.mirror.release(int(owner.part))


async def _remove(bot: Bot, owners: set[Owner]) -> None:
    for owner in owners:
        log.info("pruning what has long been unused", owner=str(owner))
        await _release(bot, owner)
    for subject in await bot.tests.subjects():
        if owners.intersection(owners_of_subject(subject)):
            await bot.tests.forget(subject)
    async for name in lasting_keys(bot):
        if owners.intersection(owners_of_key(name)):
            await bot.redis.delete(name)


async def _count_day(bot: Bot) -> None:
    owners = {str(owner): owner for owner in await take_census(bot)}
    if abandoned := await Disuse(bot.redis).count_day(owners):
        await _remove(bot, {owners[name] for name in abandoned})
    for owner in owners.values():
        if owner.kind is Kind.REPO:
            await bot.tests.age_history(owner.name)
    # The watch on target branches tidies only their own repositories' mirrors.
    for mirror in [mirror for site in bot.sites.values() for mirror in site.mirrors.values() if mirror.generation]:
        with suppress(GitError):
            await mirror.tidy()


async def sweep(bot: Bot) -> None:
    await bot.tests.sweep()
    await _note_settings(bot)
    if await bot.redis.set(key("day-counted"), 1, ex=DAY, nx=True):
        await _count_day(bot)


async def keep_pruning(bot: Bot) -> None:
    await asyncio.sleep(FIRST_AFTER_SECONDS)
    while True:
        try:
            await sweep(bot)
        except Exception:
            log.exception("pruning failed; it will be tried again")
        await asyncio.sleep(EVERY_SECONDS)
