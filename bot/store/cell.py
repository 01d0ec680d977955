"""One typed value under one key."""

from functools import cache
from typing import Any

from pydantic import TypeAdapter
from redis.asyncio import Redis

from bot.store.keys import key


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


class Cell[T]:
    def __init__(self, redis: Redis, kind: type[T], *name: object, seconds: int | None = None) -> None:
        self._redis, self._key, self._seconds = redis, key(*name), seconds
        self._adapter: TypeAdapter[T] = _adapter(kind)  # type: ignore[arg-type]

    async def get(self) -> T | None:
        stored = await self._redis.get(self._key)
        return None if stored is None else self._adapter.validate_json(stored)

    async def set(self, value: T, *, only_if_absent: bool = False) -> None:
        await self._redis.set(self._key, self._adapter.dump_json(value), nx=only_if_absent, ex=self._seconds)

    async def clear(self) -> bool:
        return bool(await self._redis.delete(self._key))
