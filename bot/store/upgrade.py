"""Bringing a store of an earlier format to this one. Each step may be repeated, and by several replicas at once."""

import structlog
from redis.asyncio import Redis

from bot.store.keys import FORMAT_KEY, FORMAT_VERSION
from bot.store.merges import pack_plain_records

log = structlog.get_logger()

UPGRADING = f"{FORMAT_VERSION} (upgrading)"
"""In place of the format, until an upgrade is complete. Earlier releases refuse it."""


async def upgrade(redis: Redis) -> None:
    if await redis.get(FORMAT_KEY) != str(FORMAT_VERSION):
        log.info("upgrading the store", format=FORMAT_VERSION)
        await redis.set(FORMAT_KEY, UPGRADING)
        await pack_plain_records(redis)
        await redis.set(FORMAT_KEY, FORMAT_VERSION)
