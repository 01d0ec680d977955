"""Restoring a backup, and making its state safe to act on in a world that has moved on."""

import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import aiohttp
from pydantic import TypeAdapter
from redis.asyncio import Redis

from bot.config import Config
from bot.context import Bot
from bot.errors import UserError
from bot.merging.queue import MergeQueue, Stop
from bot.store.backup import Backup, Item, our_keys, put_back
from bot.store.connection import IN_BULK, connect, has_other_users
from bot.store.fitness import RESTORING, check_server
from bot.store.gap import RestoreGap, get_restore_gap
from bot.store.keys import FORMAT_KEY, FORMAT_VERSION, key
from bot.store.merges import pack_plain_records
from bot.store.record import Posted, Record
from bot.store.wakeups import Need, Wakeups
from bot.testing.board import LEASES, RUNNERS, SEEN
from handlers.facts import State

_RECORD_KEY = re.compile(key("repo", "([^:]+)", "pull", r"\d+"))
_records = TypeAdapter(Record)


@dataclass(slots=True)
class Restored:
    """Repositories are named FORGE/OWNER/REPO."""

    subjects: list[str] = field(default_factory=list)
    """The PRs to be read again, as REPOSITORY#NUMBER."""
    queues: set[tuple[str, str]] = field(default_factory=set)
    """Repository and branch, of those that wait for `dukou resume`."""
    unchecked: list[str] = field(default_factory=list)
    """The PRs whose merge was under way."""


def _without_stale_beliefs(record: Record) -> Record:
    # The PR may since have merged with other, reviewed content, which checking the old attempt would revert.
    # Our comments may since have been edited.
    posted = {name: Posted(each.id, "") if each.id else each for name, each in record.posted.items()}
    return replace(record, attempt=None, posted=posted)


def _revised(items: list[Item], restored: Restored, *, up_to_date: bool) -> Iterator[Item]:
    for item in items:
        if found := _RECORD_KEY.fullmatch(item.name):
            record = _records.validate_json(item.words[0])
            subject = f"{found[1]}#{record.pull.number}"
            unsettled = record.pull.state is not State.CLOSED and not record.finished
            if unsettled and not record.shadowed:
                restored.subjects.append(subject)
            if not up_to_date:
                restored.queues.add((found[1], record.pull.target))
                restored.unchecked += [subject] if record.attempt else []
                item = item._replace(words=[_records.dump_json(_without_stale_beliefs(record)).decode()])
        # Runners join again by themselves, and are told to drop what they hold.
        if item.name not in (LEASES, RUNNERS, SEEN):
            yield item


async def _require_free(redis: Redis, *, overwrite: bool) -> None:
    if await has_other_users(redis):
        raise UserError("The store is in use. Stop the bot, every replica of it, and restore again.")
    if not overwrite and await redis.get(FORMAT_KEY) != RESTORING and await our_keys(redis):
        raise UserError("The store is not empty. Keep what it holds with `dukou backup`, then add --replace.")


async def restore(config: Config, backup: Backup, *, overwrite: bool, up_to_date: bool) -> Restored:
    """`up_to_date` says that the bot has not run since the backup was taken."""
    restored = Restored()
    try:
        backup = replace(backup, items=list(_revised(backup.items, restored, up_to_date=up_to_date)))
    except ValueError:
        raise UserError("The backup is damaged: the record of a PR cannot be read. Use another backup.") from None
    async with connect(config, as_guest=True, **IN_BULK) as redis, aiohttp.ClientSession() as session:
        await check_server(redis)
        await _require_free(redis, overwrite=overwrite)
        await redis.set(FORMAT_KEY, RESTORING)
        await put_back(redis, backup)
        await pack_plain_records(redis)
        if not up_to_date:
            await get_restore_gap(redis).set(RestoreGap(backup.taken_at, time.time()))
        # Each PR starts its run again once it has been read, which brings its commits into the mirror.
        await Bot(config, redis, session).tests.stop_all()
        # A queue may have been stopped since, for a reason that is now forgotten.
        for repo, branch in restored.queues:
            await MergeQueue(redis, repo, branch).stop.set(Stop(), only_if_absent=True)
        for forge in {subject.partition("/")[0] for subject in restored.subjects}:
            wakeups, start = Wakeups(redis, forge), f"{forge}/"
            subjects = [subject.removeprefix(start) for subject in restored.subjects if subject.startswith(start)]
            await wakeups.end_leases()
            await wakeups.wake(*subjects, need=Need.EVERYTHING)
        await redis.set(FORMAT_KEY, FORMAT_VERSION)
    return restored
