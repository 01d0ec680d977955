"""Reaching the store that the settings name."""

import secrets
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from redis.asyncio import BlockingConnectionPool, Redis
from redis.exceptions import RedisError

from bot.config import Config
from bot.errors import UserError
from bot.store.embedded import embedded_store, running_store
from bot.store.fitness import check_format, check_server
from bot.store.upgrade import upgrade

CLIENT_PREFIX = "dukou-"
IN_BULK: dict[str, Any] = {"socket_timeout": 600, "encoding_errors": "surrogateescape"}
"""For moving a whole store, whatever bytes it holds."""


@asynccontextmanager
async def connect(config: Config, *, as_guest: bool, **options: Any) -> AsyncIterator[Redis]:
    """A guest, such as a command of the CLI, joins the embedded store of a running bot where there is one."""
    server, folder = config.server, config.server.data_dir / "store"
    options = {"socket_timeout": 10, "client_name": CLIENT_PREFIX + secrets.token_hex(4), **options}
    async with AsyncExitStack() as stack:
        if server.redis_url:
            url = server.redis_url.get_secret_value()
        else:
            joined = await running_store(folder) if as_guest else None
            url = joined or await stack.enter_async_context(embedded_store(folder))
        try:
            pool = BlockingConnectionPool.from_url(
                url, decode_responses=True, max_connections=64, socket_connect_timeout=5, **options
            )
            redis = await stack.enter_async_context(Redis.from_pool(pool))
            await redis.ping()
        except (RedisError, ValueError) as error:
            raise UserError(f"Cannot reach the store: {error}. Check `server.redis_url`, and that it runs.") from None
        try:
            yield redis
        except RedisError as error:
            raise UserError(f"The store failed: {error}. Check its log, its free space and our rights on it.") from None


@asynccontextmanager
async def open_store(config: Config, *, as_guest: bool, **options: Any) -> AsyncIterator[Redis]:
    """A guest may use a server that is unfit for the bot, since a backup is the way off it.

    A guest never upgrades the store, on which an earlier release may still be running.
    """
    async with connect(config, as_guest=as_guest, **options) as redis:
        if not as_guest:
            await check_server(redis)
        await check_format(redis)
        if not as_guest:
            await upgrade(redis)
        yield redis


async def has_other_users(redis: Redis) -> bool:
    """Whether another dukou process is connected to this database."""
    ours = await redis.client_info()
    names = {client["name"] for client in await redis.client_list() if int(client["db"]) == int(ours["db"])}
    return any(name.startswith(CLIENT_PREFIX) for name in names - {ours["name"]})
