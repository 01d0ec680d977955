"""The lasting record of each merge. It is written once, and never expires."""

import base64
import bz2
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass

from pydantic import TypeAdapter
from redis.asyncio import Redis

from bot.store.keys import key
from runners.report import RunState

BATCH = 50


@dataclass(frozen=True, slots=True)
class Vote:
    login: str
    command: str
    """What the vote counted as."""
    head: str
    """The commit that the person saw."""
    at: int
    modules: tuple[str, ...]
    """Those whose content in `head` is what was merged, and for which the vote counted."""
    typed: str = ""
    """The command in the comment, if that is not `command`: `approve` from a reviewer counts as `lgtm`."""


@dataclass(frozen=True, slots=True)
class Evidence:
    """What a verdict rested on."""

    head: str
    base: str
    tree: str | None
    method: str
    votes: tuple[Vote, ...]
    unmet: tuple[str, ...]
    run: str = ""


@dataclass(frozen=True, slots=True)
class Tested:
    path: str
    soc: str
    tree: str
    runner: str
    fingerprint: str
    counts: dict[str, int]
    findings: dict[str, str]
    """By test, why it did not simply pass: `flaky`, `broken`, or a cause that blocks."""


@dataclass(frozen=True, slots=True)
class Merge:
    forge: str
    repo: str
    number: int
    title: str
    author: str
    target: str
    merged_at: float
    by_bot: bool
    """If not, `evidence` is as the bot last saw it."""
    commit: str | None
    onto: str | None
    stopped_queue: bool
    """What landed was not what had been reviewed and tested."""
    evidence: Evidence
    tests: tuple[Tested, ...]
    tests_state: RunState | None = None
    """Of the run in `evidence` when the PR merged. None without a run, and in records of earlier releases."""
    is_reconstructed: bool = False
    """It merged between a backup and its restore. `by_bot` is then false, whoever merged it."""
    private_paths: tuple[str, ...] = ()
    """Where the run had inputs that the public cannot read."""


_merges = TypeAdapter(Merge)


def _packed(text: bytes) -> str:
    return base64.b64encode(bz2.compress(text)).decode()


def _is_plain(stored: str) -> bool:
    """As format 1 has it."""
    return stored.startswith("{")


def _unpacked(stored: str) -> str:
    return stored if _is_plain(stored) else bz2.decompress(base64.b64decode(stored)).decode()


async def pack_plain_records(redis: Redis) -> None:
    async for name in redis.scan_iter(key("repo", "*", "merges"), count=1000, _type="hash"):
        # The pattern also matches the keys of a branch that is named `merges`.
        if name == key("repo", name.split(":")[3], "merges"):
            async for number, stored in redis.hscan_iter(name, count=BATCH):
                if _is_plain(stored):
                    await redis.hset(name, number, _packed(stored.encode()))


class Merges:
    def __init__(self, redis: Redis, repo: str) -> None:
        self._redis, self._records, self._order = redis, key("repo", repo, "merges"), key("repo", repo, "merge-times")

    async def add(self, merge: Merge) -> None:
        async with self._redis.pipeline() as transaction:
            transaction.hsetnx(self._records, str(merge.number), _packed(_merges.dump_json(merge)))
            transaction.zadd(self._order, {str(merge.number): merge.merged_at}, nx=True)
            await transaction.execute()

    async def get(self, number: int) -> Merge | None:
        stored = await self._redis.hget(self._records, str(number))
        return _merges.validate_json(_unpacked(str(stored))) if stored else None

    async def lines(self, since: float, redact: Callable[[Merge], Merge] | None = None) -> AsyncIterator[str]:
        """JSON Lines, oldest first. `redact` is applied to each record with `private_paths`."""
        numbers = [str(number) for number in await self._redis.zrangebyscore(self._order, since, "+inf")]
        for start in range(0, len(numbers), BATCH):
            for stored in await self._redis.hmget(self._records, numbers[start : start + BATCH]):
                line = _unpacked(str(stored))
                if redact and '"private_paths":["' in line:
                    line = _merges.dump_json(redact(_merges.validate_json(line))).decode()
                yield line + "\n"
