"""What is waiting to be looked at. A burst of wake-ups folds into one, and none is lost to a crash.

One worker at a time holds a subject, on a lease. A wake-up that comes meanwhile waits for the lease to end, and a lease
that runs out counts as a wake-up.
"""

import asyncio
import time
import uuid
from dataclasses import dataclass
from enum import IntFlag

from redis.asyncio import Redis

from bot.store.keys import key

LEASE_SECONDS = 10
MOST_PER_REPOSITORY = 4


class Need(IntFlag):
    """What may have changed on the forge, and so has to be read. Git is always read."""

    NOTHING = 0
    COMMENTS = 1
    PULL = 2
    EVERYTHING = COMMENTS | PULL
    URGENT = 4


_PRELUDE = """
local due, needs, leases, holders = unpack(KEYS)
local clock = redis.call('TIME')
local now = clock[1] + clock[2] / 1e6
local function wake(subject, need, delay)
    need = bit.bor(need, tonumber(redis.call('HGET', needs, subject) or 0))
    redis.call('HSET', needs, subject, need)
    -- Urgent work is dated back, ahead of all that is routine.
    redis.call('ZADD', due, 'LT', (delay == 0 and need >= 4) and now - 1e9 or now + delay, subject)
end
local function release(subject)
    redis.call('ZREM', leases, subject)
    redis.call('HDEL', holders, subject)
end
"""
_WAKE = "for i = 3, #ARGV do wake(ARGV[i], tonumber(ARGV[1]), tonumber(ARGV[2])) end"
_CLAIM = """
for _, subject in ipairs(redis.call('ZRANGEBYSCORE', leases, '-inf', now)) do
    release(subject)
    wake(subject, 7, 0)
end
local held, busy = {}, {}
for _, subject in ipairs(redis.call('ZRANGE', leases, 0, -1)) do
    local repository = string.match(subject, '^[^#]*')
    held[subject], busy[repository] = true, (busy[repository] or 0) + 1
end
local offset, page = 0, 16
while true do
    local subjects = redis.call('ZRANGEBYSCORE', due, '-inf', now, 'LIMIT', offset, page)
    for _, subject in ipairs(subjects) do
        if not held[subject] and (busy[string.match(subject, '^[^#]*')] or 0) < tonumber(ARGV[3]) then
            local need = redis.call('HGET', needs, subject)
            local since = tonumber(redis.call('ZSCORE', due, subject))
            redis.call('HDEL', needs, subject)
            redis.call('ZREM', due, subject)
            redis.call('ZADD', leases, now + ARGV[2], subject)
            redis.call('HSET', holders, subject, ARGV[1])
            return {subject, need, tostring(now - since - (now - since >= 1e9 and 1e9 or 0))}
        end
    end
    if #subjects < page then return nil end
    offset, page = offset + page, page * 4
end
"""
_RENEW = """
if redis.call('HGET', holders, ARGV[1]) ~= ARGV[2] then return 0 end
redis.call('ZADD', leases, now + ARGV[3], ARGV[1])
return 1
"""
_RELEASE = """
if redis.call('HGET', holders, ARGV[1]) == ARGV[2] then release(ARGV[1]) end
if ARGV[3] then wake(ARGV[1], tonumber(ARGV[3]), tonumber(ARGV[4])) end
"""
_BACKLOG = "return redis.call('ZCOUNT', due, '-inf', now) + redis.call('ZCARD', leases)"


class LeaseLost(Exception):
    """This worker stalled, and another has taken over."""


@dataclass(frozen=True, slots=True)
class Lease:
    subject: str
    need: Need
    token: str
    holders: str
    """The hash whose field `subject` holds `token` for as long as the lease lasts."""
    due_at: float


@dataclass(frozen=True, slots=True)
class Again:
    """A task's wish to be woken once more."""

    seconds: float = 0
    need: Need = Need.NOTHING


class Wakeups:
    """Those of one forge. A subject is `owner/repo#what`."""

    def __init__(self, redis: Redis, forge: str) -> None:
        self._redis = redis
        self._keys = [key("wakeups", forge, name) for name in ("due", "needs", "leases", "holders")]
        self._scripts = {
            body: redis.register_script(_PRELUDE + body) for body in (_WAKE, _CLAIM, _RENEW, _RELEASE, _BACKLOG)
        }
        self.stirred = asyncio.Event()
        """Set when this process has made work claimable, which spares its workers the wait for their next look."""

    async def wake(self, *subjects: str, need: Need = Need.NOTHING, delay: float = 0) -> None:
        if subjects:
            await self._scripts[_WAKE](self._keys, [int(need), delay, *subjects])
            self.stirred.set()

    async def claim(self) -> Lease | None:
        token = uuid.uuid4().hex
        claimed = await self._scripts[_CLAIM](self._keys, [token, LEASE_SECONDS, MOST_PER_REPOSITORY])
        if not claimed:
            return None
        subject, need, waited = claimed
        return Lease(subject, Need(int(need)), token, self._keys[3], time.time() - float(waited))

    async def renew(self, lease: Lease) -> bool:
        return bool(await self._scripts[_RENEW](self._keys, [lease.subject, lease.token, LEASE_SECONDS]))

    async def release(self, lease: Lease, again: Again | None) -> None:
        wish: list[float] = [int(again.need), again.seconds] if again else []
        await self._scripts[_RELEASE](self._keys, [lease.subject, lease.token, *wish])
        self.stirred.set()

    async def end_leases(self) -> None:
        """For a bot that knows itself to be the only one: whoever held them is dead."""
        for subject in await self._redis.zrange(self._keys[2], 0, -1):
            await self._redis.zadd(self._keys[2], {str(subject): 0})

    async def subjects(self) -> list[str]:
        """Those that wait, whenever they are due."""
        return list(map(str, await self._redis.hkeys(self._keys[1])))

    async def drop(self, repository: str) -> None:
        if subjects := [subject for subject in await self.subjects() if subject.startswith(f"{repository}#")]:
            async with self._redis.pipeline() as transaction:
                transaction.zrem(self._keys[0], *subjects)
                transaction.hdel(self._keys[1], *subjects)
                await transaction.execute()

    async def backlog(self) -> int:
        """Subjects that are due or being worked on."""
        return int(await self._scripts[_BACKLOG](self._keys))
