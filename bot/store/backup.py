"""All of our keys at one instant, as plain values. A server's own dumps do not pass from Valkey to Redis."""

import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import NamedTuple

from redis.asyncio import Redis

from bot.store.fitness import known_format
from bot.store.keys import ALL_KEYS, FORMAT_KEY, FORMAT_VERSION

BATCH = 500

# One script, so that nothing changes between two keys.
_READ_ALL = """#!lua flags=no-writes
local readers = {
    string = function(name) return {redis.call('GET', name)} end,
    hash = function(name) return redis.call('HGETALL', name) end,
    list = function(name) return redis.call('LRANGE', name, 0, -1) end,
    set = function(name) return redis.call('SMEMBERS', name) end,
    zset = function(name) return redis.call('ZRANGE', name, 0, -1, 'WITHSCORES') end,
}
local found = {}
for _, name in ipairs(redis.call('KEYS', ARGV[1])) do
    local kind = redis.call('TYPE', name).ok
    found[#found + 1] = {name, kind, redis.call('PTTL', name), readers[kind](name)}
end
return found
"""
_WRITERS = {"string": "SET", "hash": "HSET", "list": "RPUSH", "set": "SADD", "zset": "ZADD"}


class Item(NamedTuple):
    name: str
    kind: str
    lifetime: int
    """Milliseconds left when the backup was taken, or -1 for no end."""
    words: list[str]


@dataclass(frozen=True, slots=True)
class Backup:
    format: int
    taken_at: float
    items: list[Item]


async def take_backup(redis: Redis) -> Backup:
    taken_at, found = time.time(), await redis.register_script(_READ_ALL)(args=[ALL_KEYS])
    items = {each[0]: Item(*each) for each in found}
    marked = items.pop(FORMAT_KEY, None)
    version = known_format(marked.words[0], "The store") if marked else FORMAT_VERSION
    return Backup(version, taken_at, sorted(items.values()))


def _checked_item(value: object) -> Item:
    match value:
        case [str(name), str(kind), int(lifetime), list(words)] if all(isinstance(word, str) for word in words):
            for text in (name, *words):
                text.encode(errors="surrogateescape")
            counts = {"string": len(words) == 1, "hash": len(words) % 2 == 0, "zset": len(words) % 2 == 0}
            is_ours = fnmatchcase(name, ALL_KEYS) and name != FORMAT_KEY
            has_scores = kind != "zset" or not any(math.isnan(float(score)) for score in words[1::2])
            is_whole = kind in _WRITERS and words and counts.get(kind, True) and has_scores
            if is_ours and is_whole and lifetime < 1 << 53:
                return Item(name, kind, lifetime, words)
    raise ValueError("not one of our keys")


def checked_backup(version: int, taken_at: object, values: Iterable[object]) -> Backup:
    """Raises ValueError for what the store would refuse, which must show before the store has been emptied."""
    items = list(map(_checked_item, values))
    names = {item.name.encode(errors="surrogateescape") for item in items}
    if not isinstance(taken_at, float) or not 0 < taken_at < 1 << 35 or len(names) < len(items):
        raise ValueError("not one instant of a store")
    return Backup(version, taken_at, items)


async def our_keys(redis: Redis) -> list[str]:
    return [name async for name in redis.scan_iter(ALL_KEYS, count=BATCH) if name != FORMAT_KEY]


def _commands(item: Item, age: int) -> Iterator[tuple[str | float, ...]]:
    words: list[str | float] = list(item.words)
    if item.kind == "zset":
        # It is read as member, score and written as score, member.
        words[::2], words[1::2] = map(float, item.words[1::2]), item.words[::2]
    yield _WRITERS[item.kind], item.name, *words
    if item.lifetime >= 0:
        yield "PEXPIRE", item.name, item.lifetime - age


async def put_back(redis: Redis, backup: Backup) -> None:
    """In place of all our keys. What would have expired by now stays away."""
    age = max(round((time.time() - backup.taken_at) * 1000), 0)
    commands: list[tuple[str | float, ...]] = [("DEL", name) for name in await our_keys(redis)]
    commands += [command for item in backup.items for command in _commands(item, age)]
    for start in range(0, len(commands), BATCH):
        async with redis.pipeline() as batch:
            for command in commands[start : start + BATCH]:
                batch.execute_command(*command)
            await batch.execute()
