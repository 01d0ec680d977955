"""Making a change to the board, with all that follows from it."""

import time
from collections.abc import Awaitable, Callable

from redis.asyncio import Redis

from bot.testing.board import WAKES, Board
from bot.testing.dispatch import Dispatcher
from bot.testing.footprints import FootprintShelf
from bot.testing.shelf import Shelf


class Desk:
    def __init__(self, redis: Redis, shelf: Shelf, wake: Callable[[str], Awaitable[None]], idle_seconds: float) -> None:
        self.redis, self.shelf, self.board = redis, shelf, Board(redis)
        self.footprints = FootprintShelf(shelf.footprints)
        self.dispatcher, self._wake = Dispatcher(self.board, shelf, idle_seconds), wake
        self.closing = False

    async def change[T](
        self, action: Callable[[float], Awaitable[T]], *, quiet: str | None = None, due: bool = False
    ) -> T:
        """`action` is given the time. `due` dispatches even if it changed nothing."""

        async def whole() -> T:
            now = time.time()
            result = await action(now)
            if due or self.board.dirty:
                self.dispatcher.advance(now, quiet=quiet)
            return result

        return await self.board.change(whole)

    async def deliver_wakes(self) -> None:
        """A wake-up is stored with the change that caused it, and removed only once it has been passed on."""
        for entry in await self.redis.smembers(WAKES):
            await self._wake(str(entry).partition(" ")[2])
            await self.redis.srem(WAKES, entry)
