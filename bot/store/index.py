"""One repository's dossiers, sorted by stage and by person, so that no page has to load them all."""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from pydantic import TypeAdapter
from redis.asyncio import Redis

from bot.store.dossier import Dossier, Duty, Row, Stage
from bot.store.keys import key
from bot.store.pulls import KEEP_SECONDS
from bot.store.wakeups import Lease, LeaseLost

MOST_ENDED = 1000
MOST_LANDINGS = 20

Command = tuple[object, ...]

_FENCED = """
if redis.call('HGET', KEYS[1], ARGV[1]) ~= ARGV[2] then return 0 end
for _, command in ipairs(cjson.decode(ARGV[3])) do redis.call(unpack(command)) end
return 1
"""


@dataclass(frozen=True, slots=True)
class Landing:
    """One PR's way through a merge queue."""

    number: int
    queued_at: float
    merged_at: float


@dataclass(frozen=True, slots=True)
class Ranked:
    """A stretch of a sorted set."""

    total: int
    scored: list[tuple[float, int]]

    @property
    def numbers(self) -> list[int]:
        return [number for _, number in self.scored]


_dossiers, _rows, _landings = TypeAdapter(Dossier), TypeAdapter(Row), TypeAdapter(Landing)


class Index:
    def __init__(self, redis: Redis, repo: str) -> None:
        self._redis, self._repo = redis, repo

    def _key(self, *parts: object) -> str:
        return key("repo", self._repo, "pages", *parts)

    def _places(self, dossier: Dossier) -> dict[str, float]:
        """The sorted sets that hold this PR, each with its score."""
        row = dossier.row
        inboxes = {self._key("inbox", duty, login): row.created_at for login, duty in dossier.duties.items()}
        marks = {"stuck": row.needs_operator, "collided": row.collided_with}
        marked = {self._key(name): row.since for name, applies in marks.items() if applies}
        return {self._key("stage", row.stage): row.since, **inboxes, **marked}

    def _changes(self, old: Dossier | None, new: Dossier) -> Iterator[Command]:
        row, before, after = new.row, self._places(old) if old else {}, self._places(new)
        lifetime = () if row.stage.is_open else ("EX", KEEP_SECONDS)
        yield "SET", self._key("dossier", row.number), _dossiers.dump_json(new).decode(), *lifetime
        yield "SET", self._key("row", row.number), _rows.dump_json(row).decode(), *lifetime
        yield "SADD", self._key("branches"), row.target
        yield from (("ZREM", name, row.number) for name in before.keys() - after.keys())
        yield from (("ZADD", name, score, row.number) for name, score in after.items() - before.items())
        if not row.stage.is_open:
            yield "ZREMRANGEBYRANK", self._key("stage", row.stage), 0, -MOST_ENDED - 1
        if old and (old.row.stage, row.stage) == (Stage.QUEUED, Stage.MERGED):
            landing, name = Landing(row.number, old.row.since, row.since), self._key("landings", row.target)
            yield "LPUSH", name, _landings.dump_json(landing).decode()
            yield "LTRIM", name, 0, MOST_LANDINGS - 1
            yield "EXPIRE", name, KEEP_SECONDS

    async def replace(self, old: Dossier | None, new: Dossier, lease: Lease) -> None:
        """Only while the lease lasts, or a stalled worker could list a merged PR as open for ever."""
        if new != old:
            commands = json.dumps([list(map(str, command)) for command in self._changes(old, new)], ensure_ascii=False)
            if not await self._redis.register_script(_FENCED)([lease.holders], [lease.subject, lease.token, commands]):
                raise LeaseLost(lease.subject)

    async def dossier(self, number: int) -> Dossier | None:
        stored = await self._redis.get(self._key("dossier", number))
        return _dossiers.validate_json(stored) if stored else None

    async def rows(self, numbers: Iterable[object]) -> list[Row]:
        names = [self._key("row", number) for number in numbers]
        return [_rows.validate_json(row) for row in (await self._redis.mget(names) if names else ()) if row]

    async def _tops(self, wanted: Sequence[tuple[str, int]], *, desc: bool) -> list[Ranked]:
        """For each set, its size and as many of its first members as are wanted."""
        async with self._redis.pipeline(transaction=False) as read:
            for name, count in wanted:
                read.zcard(name)
                read.zrange(name, *((0, count - 1) if count else (1, 0)), desc=desc, withscores=True)
            answers = await read.execute()
        return [
            Ranked(total, [(score, int(number)) for number, score in members])
            for total, members in zip(answers[::2], answers[1::2], strict=True)
        ]

    async def stages(self, count: int, listed: Collection[Stage]) -> dict[Stage, Ranked]:
        """The latest to reach each stage come first. Stages that are not `listed` are only counted."""
        wanted = [(self._key("stage", stage), count if stage in listed else 0) for stage in Stage]
        return dict(zip(Stage, await self._tops(wanted, desc=True), strict=True))

    async def inbox(self, login: str, count: int) -> dict[Duty, Ranked]:
        """The oldest come first."""
        wanted = [(self._key("inbox", duty, login), count) for duty in Duty]
        return dict(zip(Duty, await self._tops(wanted, desc=False), strict=True))

    async def stuck(self, count: int) -> Ranked:
        """Those that only the operator or an administrator can help."""
        return (await self._tops([(self._key("stuck"), count)], desc=False))[0]

    async def collided(self, count: int) -> Ranked:
        return (await self._tops([(self._key("collided"), count)], desc=True))[0]

    async def branches(self) -> list[str]:
        return sorted(map(str, await self._redis.smembers(self._key("branches"))))

    async def note_branch(self, branch: str) -> None:
        await self._redis.sadd(self._key("branches"), branch)

    async def forget_branch(self, branch: str) -> None:
        await self._redis.srem(self._key("branches"), branch)

    async def landings(self, branch: str) -> list[Landing]:
        """The latest first."""
        return [
            _landings.validate_json(each) for each in await self._redis.lrange(self._key("landings", branch), 0, -1)
        ]
