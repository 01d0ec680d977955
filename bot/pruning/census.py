"""Finding the owners that hold something, and that show no sign of use today."""

import time
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress

from bot.context import Bot, Repo
from bot.git.process import GitError
from bot.pruning.owners import Kind, Owner, owners_of_key, owners_of_subject
from bot.store.backup import BATCH
from bot.store.index import Index
from bot.store.keys import key
from bot.store.wakeups import Wakeups

DAY = 86400


async def lasting_keys(bot: Bot) -> AsyncIterator[str]:
    """Those that have no expiry."""
    cursor = None
    while cursor != 0:
        cursor, names = await bot.redis.scan(cursor or 0, key("*"), BATCH)
        async with bot.redis.pipeline(transaction=False) as read:
            for name in names:
                read.ttl(name)
            lifetimes = await read.execute()
        for name, lifetime in zip(names, lifetimes, strict=True):
            if lifetime == -1:
                yield str(name)


async def _in_store(bot: Bot) -> set[Owner]:
    found = {owner async for name in lasting_keys(bot) for owner in owners_of_key(name)}
    subjects = await bot.tests.subjects()
    for forge in [owner.name for owner in found if owner.kind is Kind.FORGE]:
        subjects += [f"{forge}/{subject}" for subject in await Wakeups(bot.redis, forge).subjects() if "/" in subject]
    return found.union(*map(owners_of_subject, subjects))


def _unfetched_mirrors(bot: Bot) -> Iterator[Owner]:
    """Each fetch of a mirror's branches writes its lock file."""
    for lock in bot.mirrors.glob("*/*/*.git.lock"):
        if lock.stat().st_mtime < time.time() - DAY:
            yield Owner(Kind.MIRROR, str(lock.relative_to(bot.mirrors)).removesuffix(".git.lock"))


async def _ended_pulls(repo: Repo, stored: set[str]) -> set[str]:
    held = stored.union(map(str, await repo.mirror.pulls()))
    return held.difference(map(str, await repo.pulls.open_numbers()))


async def _deleted_branches(repo: Repo, stored: set[str]) -> set[str]:
    unwatched = stored.union(await Index(repo.bot.redis, repo.id).branches()) - await repo.pulls.targets()
    return unwatched and unwatched.difference(await repo.mirror.branches())


async def take_census(bot: Bot) -> set[Owner]:
    """Every forge and repository is among them: those in use are struck off when they are next polled."""
    found, parts = set(_unfetched_mirrors(bot)), defaultdict[tuple[Kind, str], set[str]](set)
    for owner in await _in_store(bot):
        if owner.part:
            parts[owner.kind, owner.name].add(owner.part)
        else:
            found.add(owner)
    for repo in filter(None, [await bot.repo(owner.name) for owner in found if owner.kind is Kind.REPO]):
        for kind, missing in ((Kind.PULL, _ended_pulls), (Kind.BRANCH, _deleted_branches)):
            with suppress(GitError):
                found |= {Owner(kind, repo.id, part) for part in await missing(repo, parts[kind, repo.id])}
    return found
