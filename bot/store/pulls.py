"""The stored PRs of one repository."""

import time
from collections import Counter
from collections.abc import Sequence

from pydantic import TypeAdapter
from redis.asyncio import Redis

from bot.store.cell import Cell
from bot.store.keys import key
from bot.store.record import Origin, Record, Summary
from bot.store.wakeups import Lease, LeaseLost
from handlers.facts import Event, State

KEEP_SECONDS = 180 * 86400
MOST_HOOKED_EVENTS = 1000
MOST_SAMPLED = 200

_records, _summaries, _events = TypeAdapter(Record), TypeAdapter(Summary), TypeAdapter(Event)

_SAVE = """
if redis.call('HGET', KEYS[1], ARGV[1]) ~= ARGV[2] then return 0 end
if redis.call('GET', KEYS[2]) ~= ARGV[3] then redis.call('SET', KEYS[2], ARGV[3]) end
if ARGV[4] ~= '0' then redis.call('EXPIRE', KEYS[2], ARGV[4]) end
return 1
"""
_SAMPLE = """
local numbers = redis.call('HRANDFIELD', KEYS[1], ARGV[1])
return {redis.call('HLEN', KEYS[1]), #numbers > 0 and redis.call('HMGET', KEYS[1], unpack(numbers)) or {}}
"""


class PullStore:
    def __init__(self, redis: Redis, repo: str) -> None:
        self._redis, self._repo = redis, repo
        self._save, self._sample = redis.register_script(_SAVE), redis.register_script(_SAMPLE)

    def _key(self, *parts: object) -> str:
        return key("repo", self._repo, *parts)

    async def load(self, number: int) -> Record | None:
        stored = await self._redis.get(self._key("pull", number))
        return _records.validate_json(stored) if stored else None

    async def save(self, record: Record, lease: Lease) -> None:
        """Only while the lease lasts, so that a stalled worker cannot overwrite its successor."""
        lifetime = 0 if record.pull.state is State.OPEN or record.attempt else KEEP_SECONDS
        keys = [lease.holders, self._key("pull", record.pull.number)]
        if not await self._save(keys, [lease.subject, lease.token, _records.dump_json(record), lifetime]):
            raise LeaseLost(lease.subject)

    async def summarise(self, number: int, summary: Summary) -> None:
        await self._redis.sadd(self._key("targets"), summary.target)
        await self._redis.hset(self._key("open"), str(number), _summaries.dump_json(summary))

    async def unlist(self, number: int) -> None:
        await self._redis.hdel(self._key("open"), str(number))

    async def summaries(self) -> dict[int, Summary]:
        stored = await self._redis.hgetall(self._key("open"))
        return {int(number): _summaries.validate_json(summary) for number, summary in stored.items()}

    async def workloads(self) -> Counter[str]:
        """How many open PRs suggest each person. Among very many, it is estimated from a sample."""
        total, sample = await self._sample([self._key("open")], [MOST_SAMPLED])
        counts = Counter(login for summary in sample for login in _summaries.validate_json(summary).suggested)
        return Counter({login: count * total // len(sample) for login, count in counts.items()})

    async def open_numbers(self) -> set[int]:
        return set(map(int, await self._redis.hkeys(self._key("open"))))

    async def targets(self) -> set[str]:
        return {str(target) for target in await self._redis.smembers(self._key("targets"))}

    async def forget_target(self, branch: str) -> None:
        await self._redis.srem(self._key("targets"), branch)

    async def note_event(self, number: int, event: Event) -> None:
        name = self._key("hooked", number)
        async with self._redis.pipeline() as pipeline:
            pipeline.zadd(name, {_events.dump_json(event): time.time()}, nx=True)
            pipeline.zremrangebyrank(name, 0, -MOST_HOOKED_EVENTS - 1)
            pipeline.expire(name, KEEP_SECONDS)
            await pipeline.execute()

    async def hooked_events(self, number: int) -> list[Event]:
        return [
            _events.validate_json(str(event)) for event in await self._redis.zrange(self._key("hooked", number), 0, -1)
        ]

    async def note_opening(self, number: int, head: str) -> None:
        await self._redis.set(self._key("opening", number), head, ex=86400, nx=True)

    async def opening_head(self, number: int) -> str:
        return str(await self._redis.get(self._key("opening", number)) or "")

    async def expect_echo(self, number: int) -> None:
        await self._redis.set(self._key("echo", number), 1, ex=30)

    async def expects_echo(self, number: int) -> bool:
        return bool(await self._redis.exists(self._key("echo", number)))

    async def leave_message(self, number: int, name: str, body: str) -> None:
        await self._redis.hset(self._key("messages", number), name, body)
        await self._redis.expire(self._key("messages", number), KEEP_SECONDS)

    async def messages(self, number: int) -> dict[str, str]:
        stored = await self._redis.hgetall(self._key("messages", number))
        return {str(name): str(body) for name, body in stored.items()}

    def origin(self, commit: str) -> Cell[Origin]:
        return Cell(self._redis, Origin, "repo", self._repo, "origin", commit, seconds=KEEP_SECONDS)

    async def add_bot_fingerprints(self, fingerprints: Sequence[str]) -> None:
        """They have no expiry, since the commits stay in history. The key's owner is the repository."""
        await self._redis.sadd(self._key("bot-changes"), *fingerprints)

    async def find_bot_fingerprints(self, fingerprints: Sequence[str]) -> set[str]:
        flags = await self._redis.smismember(self._key("bot-changes"), list(fingerprints)) if fingerprints else []
        return {fingerprint for fingerprint, is_member in zip(fingerprints, flags, strict=True) if is_member}

    async def note_merged(self, author: str, has_merged: bool, *, seconds: int | None = None) -> None:
        """A yes expires, since the forge can give it again. A no that has no `seconds` is a ban, and stays."""
        seconds = seconds or (KEEP_SECONDS if has_merged else None)
        await self._redis.set(self._key("merged-by", author.lower()), int(has_merged), ex=seconds)

    async def has_merged(self, author: str) -> bool | None:
        stored = await self._redis.get(self._key("merged-by", author.lower()))
        return None if stored is None else stored == "1"
