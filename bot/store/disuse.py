"""Counting the days for which things have gone unused.

A day counts only if the bot ran on it, so that an outage, an old backup or a wrong clock makes nothing look abandoned.
"""

from collections.abc import Collection

from redis.asyncio import Redis

from bot.store.keys import key

MOST_DAYS = 180


def days_key(*name: object) -> str:
    return key(*name, "unused-days")


class Disuse:
    def __init__(self, redis: Redis, name: str = days_key()) -> None:
        self._redis, self._key = redis, name

    async def end(self, *things: str) -> None:
        await self._redis.zrem(self._key, *things)

    async def count_day(self, things: Collection[str]) -> set[str]:
        """Returns those whose days are up. Whatever is not among `things` starts again from zero."""
        counted = set(map(str, await self._redis.zrange(self._key, 0, -1)))
        async with self._redis.pipeline() as transaction:
            for thing in counted.difference(things):
                transaction.zrem(self._key, thing)
            for thing in things:
                transaction.zincrby(self._key, 1, thing)
            transaction.zrangebyscore(self._key, MOST_DAYS, "+inf")
            return set((await transaction.execute())[-1])
