"""One limiter per forge account, shared by replicas through the store."""

import asyncio
import time
import uuid
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from enum import Enum

from redis.asyncio import Redis

from bot.errors import Later
from bot.store.keys import key

LONGEST_WAIT_SECONDS = 65
# A call reaches the forge a little after we count it, so it also leaves the forge's window later.
TRANSIT_SECONDS = 1


class Share(float, Enum):
    """How full the windows may be for a kind of work to go ahead. What is above it is kept for more urgent work."""

    MERGE = 1.0
    VOTE = 0.94
    ROUTINE = 0.7
    COSMETIC = 0.5


# Returns the seconds until a call fits. If it fits now and has an id, it is counted.
_TAKE = """
local now, id, transit = tonumber(ARGV[1]), ARGV[2], tonumber(ARGV[3])
local wait = tonumber(redis.call('GET', KEYS[2]) or 0) - now
for window, allowed in pairs({[60] = tonumber(ARGV[4]), [3600] = tonumber(ARGV[5])}) do
    local oldest = redis.call('ZREVRANGE', KEYS[1], allowed - 1, allowed - 1, 'WITHSCORES')[2]
    if oldest then wait = math.max(wait, tonumber(oldest) + window + transit - now) end
end
if wait <= 0 and id ~= '' then
    redis.call('ZREMRANGEBYSCORE', KEYS[1], 0, now - 3600 - transit)
    redis.call('ZADD', KEYS[1], now, id)
    redis.call('EXPIRE', KEYS[1], 7200)
end
return tostring(math.max(wait, 0))
"""

_share: ContextVar[Share] = ContextVar("share", default=Share.VOTE)
_prepaid: ContextVar[bool] = ContextVar("prepaid", default=False)


@contextmanager
def spending(share: Share) -> Iterator[None]:
    token = _share.set(share)
    try:
        yield
    finally:
        _share.reset(token)


class Budget:
    """Work asks `admit` before it starts. Once started it waits in `take`, since dropping it would waste its calls."""

    def __init__(
        self, redis: Redis, account: str, per_minute: int, per_hour: int, clock: Callable[[], float] = time.time
    ) -> None:
        self.per_minute, self.per_hour = per_minute, per_hour
        self._redis, self._clock = redis, clock
        self._calls, self._paused = key("budget", account, "calls"), key("budget", account, "paused")
        self._script = redis.register_script(_TAKE)

    async def wait_for(self, share: Share, *, take: bool = False) -> float:
        allowed = (max(1, int(limit * share)) for limit in (self.per_minute, self.per_hour))
        arguments: list[str | float] = [self._clock(), uuid.uuid4().hex if take else "", TRANSIT_SECONDS, *allowed]
        return float(await self._script([self._calls, self._paused], arguments))

    async def admit(self, share: Share) -> None:
        if wait := await self.wait_for(share):
            raise Later("API calls are short", wait)

    async def take(self) -> None:
        """Pay for one request."""
        if _prepaid.get():
            _prepaid.set(False)
            return
        while wait := await self.wait_for(_share.get(), take=True):
            if wait > LONGEST_WAIT_SECONDS:
                raise Later("API calls are spent", wait)
            await asyncio.sleep(wait)

    @asynccontextmanager
    async def reserved(self) -> AsyncIterator[None]:
        """Pay now for the next request, so that it leaves at once."""
        await self.take()
        token = _prepaid.set(True)
        try:
            yield
        finally:
            _prepaid.reset(token)

    async def refund(self) -> None:
        """The forge did not count the request just made."""
        await self._redis.zpopmax(self._calls)

    async def pause(self, seconds: float) -> None:
        """The forge says that we are over its limit."""
        await self._redis.set(self._paused, self._clock() + seconds, ex=int(seconds) + 3600)

    async def used_this_hour(self) -> int:
        return int(await self._redis.zcount(self._calls, self._clock() - 3600, "+inf"))
