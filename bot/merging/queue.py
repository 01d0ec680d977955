"""The stored merge queue of one branch: the PRs that may merge, in the order in which they became ready."""

import shlex
from dataclasses import dataclass

from pydantic import TypeAdapter
from redis.asyncio import Redis

from bot.store.cell import Cell
from bot.store.keys import key
from handlers.queue import MOST_DEPTH, OUTCOMES_KEPT, Action, Entry, next_steps

LANDINGS_KEPT = 200

_JOIN = """
local last = redis.call('ZRANGE', KEYS[1], -1, -1, 'WITHSCORES')[2]
redis.call('ZADD', KEYS[1], 'NX', (last or 0) + 1, ARGV[1])
redis.call('HSET', KEYS[2], ARGV[1], ARGV[2])
"""
_TO_FRONT = "redis.call('ZADD', KEYS[1], 'XX', redis.call('ZRANGE', KEYS[1], 0, 0, 'WITHSCORES')[2] - 1, ARGV[1])"
_END_TURN = "return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call('DEL', KEYS[1]) or 0"


@dataclass(frozen=True, slots=True)
class Stop:
    """With neither field, an operator has paused the queue."""

    number: int = 0
    """The PR whose merge went wrong."""
    last_good: str = ""


@dataclass(frozen=True, slots=True)
class Seat:
    entry: Entry
    fork_point: str
    head: str
    compared: bool = False
    """Whether it is known which of those ahead it is entangled with."""
    run_id: str = ""
    """The run that its progress is about."""


@dataclass(frozen=True, slots=True)
class Landed:
    number: int
    before: str
    commit: str


_seats, _landings = TypeAdapter(Seat), TypeAdapter(Landed)


def resume_command(repo: str, branch: str) -> str:
    return shlex.join(["dukou", "resume", repo, branch])


class MergeQueue:
    def __init__(self, redis: Redis, repo: str, branch: str) -> None:
        self._redis = redis
        names = ("queue", "seats", "turn", "landings", "outcomes")
        self._order, self._seats, self._turn, self._landings, self._outcomes = (
            key("repo", repo, name, branch) for name in names
        )
        self.stop = Cell(redis, Stop, "repo", repo, "stop", branch)

    async def sit(self, seat: Seat) -> None:
        """At the end, unless the PR has a place already."""
        arguments: list[int | bytes] = [seat.entry.number, _seats.dump_json(seat)]
        await self._redis.register_script(_JOIN)([self._order, self._seats], arguments)

    async def move_to_front(self, number: int) -> None:
        await self._redis.register_script(_TO_FRONT)([self._order], [number])

    async def leave(self, number: int) -> bool:
        async with self._redis.pipeline() as pipeline:
            pipeline.zrem(self._order, number)
            pipeline.hdel(self._seats, str(number))
            pipeline.eval(_END_TURN, 1, self._turn, str(number))
            return any(await pipeline.execute())

    async def numbers(self) -> list[int]:
        return [int(str(number)) for number in await self._redis.zrange(self._order, 0, -1)]

    async def seat(self, number: int) -> Seat | None:
        stored = await self._redis.hget(self._seats, str(number))
        return _seats.validate_json(stored) if stored else None

    async def seats(self) -> dict[int, Seat]:
        async with self._redis.pipeline() as pipeline:
            pipeline.zrange(self._order, 0, -1)
            pipeline.hgetall(self._seats)
            order, stored = await pipeline.execute()
        return {int(number): _seats.validate_json(stored[number]) for number in order}

    async def due(self) -> list[int]:
        """Those that may have something to do."""
        if await self.stop.get() or not (entries := [seat.entry for seat in (await self.seats()).values()]):
            return []
        steps = next_steps(entries, {landed.number for landed in await self.landings()}, MOST_DEPTH)
        return [number for number, step in steps.items() if step.action is not Action.WAIT]

    async def begin_turn(self, number: int) -> bool:
        """One PR at a time holds the turn, from its last look until what it landed has been checked."""
        return await self._redis.set(self._turn, number, nx=True, get=True) in (None, str(number))

    async def is_merging(self) -> bool:
        return bool(await self._redis.exists(self._turn))

    async def end_turn(self, number: int) -> bool:
        return bool(await self._redis.register_script(_END_TURN)([self._turn], [number]))

    async def note_outcome(self, passed: bool) -> None:
        await self._redis.rpush(self._outcomes, int(passed))
        await self._redis.ltrim(self._outcomes, -OUTCOMES_KEPT, -1)

    async def outcomes(self) -> list[bool]:
        return [outcome == "1" for outcome in await self._redis.lrange(self._outcomes, 0, -1)]

    async def note_landing(self, landed: Landed) -> None:
        if landed not in await self.landings():
            await self._redis.rpush(self._landings, _landings.dump_json(landed))
            await self._redis.ltrim(self._landings, -LANDINGS_KEPT, -1)
            await self.note_outcome(passed=True)

    async def forget_history(self) -> None:
        await self._redis.delete(self._landings, self._outcomes)

    async def landings(self) -> list[Landed]:
        return [_landings.validate_json(landed) for landed in await self._redis.lrange(self._landings, 0, -1)]
