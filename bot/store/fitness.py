"""Whether a store may be used: by the format of what it holds, and by how its server is set up."""

import structlog
from redis.asyncio import Redis

from bot.errors import UserError
from bot.programs import OLDEST_STORE
from bot.store.keys import FORMAT_KEY, FORMAT_VERSION
from bot.store.upgrade import UPGRADING

log = structlog.get_logger()

RESTORING = "restoring"
"""In place of the format, until a restore is complete."""
_FORMATS = {str(number): number for number in range(1, FORMAT_VERSION + 1)} | {UPGRADING: FORMAT_VERSION}


def known_format(found: str, holder: str) -> int:
    if found == RESTORING:
        raise UserError("A restore of this store has not finished. Wait for it, or run `dukou restore` again.")
    if found not in _FORMATS:
        raise UserError(
            f"{holder} has format {found[:20]}, from a newer dukou; this one reads up to format {FORMAT_VERSION}. "
            "Upgrade dukou, or `dukou restore --replace` a backup that this release made."
        )
    return _FORMATS[found]


async def check_format(redis: Redis) -> None:
    # Reading comes first, because a store that is full takes no write and must still give a backup.
    found = await redis.get(FORMAT_KEY) or await redis.set(FORMAT_KEY, FORMAT_VERSION, nx=True, get=True)
    known_format(str(found or FORMAT_VERSION), "The store")


async def check_server(redis: Redis) -> None:
    info = await redis.info()
    if int(str(info["redis_version"]).partition(".")[0]) < OLDEST_STORE[0]:
        raise UserError(f"The store is Redis {info['redis_version']}. dukou needs Redis 7 or later, or Valkey.")
    if info.get("cluster_enabled"):
        raise UserError("The store is a cluster, and dukou needs all its keys on one server. Use a single server.")
    if info.get("maxmemory") and (policy := info.get("maxmemory_policy")) != "noeviction":
        raise UserError(
            f"The store drops keys when it is full (maxmemory-policy {policy}), and could forget a hold "
            "or a stopped queue. Set `maxmemory-policy noeviction` on the server."
        )
    if not info.get("aof_enabled"):
        log.warning("the store loses recent votes if it crashes: set `appendonly yes` and `appendfsync always` on it")
