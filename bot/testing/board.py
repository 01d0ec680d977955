"""The shared state of runs, leases and runners: in the store, with a copy in memory.

Every change is one transaction that holds only if no other replica wrote in between, so a replica may be killed or
paused at any moment.
"""

import asyncio
import secrets
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, cast

from pydantic import TypeAdapter
from redis.asyncio import Redis
from redis.exceptions import WatchError

from bot.store.keys import key
from bot.testing import usage
from runners.fleet import Fleet, Runner
from runners.ledger import Entry, Ledger, Opened, Where
from runners.planning import Planner
from runners.protocol import Job, Task, Wire
from runners.report import RunReport

KEEP_SECONDS = 14 * 24 * 3600
CACHED_RUNS = 64
REVISION, LIVE, LEASES, RUNNERS, SERVED, SEEN, WAKES, RETIRED = (
    key("tests", name) for name in ("revision", "live", "leases", "runners", "served", "seen", "wakes", "retired")
)
ENTRY: TypeAdapter[Entry] = TypeAdapter(Entry)


def ledger_key(run_id: str) -> str:
    return key("tests", "ledger", run_id)


def report_key(run_id: str) -> str:
    return key("tests", "report", run_id)


def logs_key(secret: str) -> str:
    return key("tests", "logs", secret)


def subject_key(subject: str) -> str:
    return key("tests", "subject", subject)


class Lease(Wire):
    run: str
    author: str
    secret: str
    session: str
    rack: str
    where: Where
    job: Job
    log: str
    """Log names are public, so they must not give the attempt's id away."""
    ends_at: float
    began_at: float = 0
    reported: int = 0
    cancelled: bool = False
    background: bool = False

    @property
    def open_tasks(self) -> list[Task]:
        return [] if self.cancelled else [order.task for order in self.job.orders[self.reported :]]

    def log_name(self, index: int) -> str:
        return f"{self.log}-{index}"


class Board:
    def __init__(self, redis: Redis) -> None:
        self.redis, self._lock = redis, asyncio.Lock()
        self._revision: str | None = None
        self._writes: list[tuple[Any, ...]] = []
        self._planners: OrderedDict[str, Planner] = OrderedDict()
        self._changed = asyncio.Event()
        self.live: dict[str, Planner] = {}
        self.reports: dict[str, RunReport] = {}
        """The last that was stored, for each live run."""
        self.leases: dict[str, Lease] = {}
        self.runners: dict[str, Runner] = {}
        self.served: dict[str, float] = {}
        self.fleet = Fleet(())

    async def change[T](self, action: Callable[[], Awaitable[T]]) -> T:
        """Run `action` on fresh state and store what it wrote. It may be run again."""
        async with self._lock:
            while True:
                try:
                    return await self._attempt(action)
                except BaseException as error:
                    if self._writes:
                        self._revision, self._writes, self.live = None, [], {}
                        self._planners.clear()
                    if not isinstance(error, WatchError):
                        raise

    async def _attempt[T](self, action: Callable[[], Awaitable[T]]) -> T:
        async with self.redis.pipeline() as transaction:
            await transaction.watch(REVISION)
            if (await transaction.get(REVISION) or "") != self._revision:
                await self._load()
            result = await action()
            if self._writes:
                revision = secrets.token_hex(8)
                transaction.multi()  # type: ignore[no-untyped-call]
                for command in (*self._writes, ("SET", REVISION, revision)):
                    transaction.execute_command(*command)
                await transaction.execute()
                self._revision, self._writes = revision, []
                self.announce()
            return result

    async def _load(self) -> None:
        async with self.redis.pipeline() as read:
            read.get(REVISION)
            read.smembers(LIVE)
            read.hgetall(LEASES)
            read.hgetall(RUNNERS)
            read.zrange(SERVED, 0, -1, withscores=True)
            read.smembers(RETIRED)
            revision, live, leases, runners, served, retired = await read.execute()
        self.leases = {attempt: Lease.model_validate_json(lease) for attempt, lease in leases.items()}
        known = {name: Runner.model_validate_json(runner) for name, runner in runners.items()}
        if known != self.runners or retired != self.fleet.retired:
            self.runners, self.fleet = known, Fleet(known.values(), retired)
        self.served = dict(served)
        self.live = {run_id: planner for run_id in sorted(live) if (planner := await self._catch_up(run_id))}
        self.reports = {run_id: report for run_id in self.live if (report := await self.stored_report(run_id))}
        self._revision = revision or ""
        self.announce()

    async def _catch_up(self, run_id: str) -> Planner | None:
        planner = self.live.get(run_id) or self._planners.get(run_id)
        if planner and not await self.redis.exists(logs_key(planner.ledger.opened.secret)):
            planner = None
        stored = await self.redis.lrange(ledger_key(run_id), planner.ledger.length if planner else 0, -1)
        for entry in map(ENTRY.validate_json, stored):
            if planner:
                planner.ledger.add(entry)
            else:
                planner = Planner(Ledger(run_id, cast(Opened, entry)))
        return planner and self._remember(planner)

    def _remember(self, planner: Planner) -> Planner:
        self._planners[planner.ledger.id] = planner
        self._planners.move_to_end(planner.ledger.id)
        if len(self._planners) > CACHED_RUNS:
            self._planners.popitem(last=False)
        return planner

    async def planner(self, run_id: str) -> Planner | None:
        return self.live.get(run_id) or await self._catch_up(run_id)

    async def stored_report(self, run_id: str) -> RunReport | None:
        stored = await self.redis.get(report_key(run_id))
        return RunReport.model_validate_json(stored) if stored else None

    def announce(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    @property
    def next_change(self) -> asyncio.Event:
        return self._changed

    @property
    def dirty(self) -> bool:
        return bool(self._writes)

    def write(self, *command: object) -> None:
        self._writes.append(command)

    def write_all(self, commands: Iterable[usage.Command]) -> None:
        self._writes.extend(commands)

    def open(self, run_id: str, opened: Opened) -> Planner:
        self.write("RPUSH", ledger_key(run_id), opened.model_dump_json())
        self.write("SET", logs_key(opened.secret), run_id)
        return self._remember(Planner(Ledger(run_id, opened)))

    def record(self, planner: Planner, entry: Entry) -> None:
        self.write("RPUSH", ledger_key(planner.ledger.id), entry.model_dump_json())
        planner.ledger.add(entry)

    def revive(self, planner: Planner) -> None:
        self.write("SADD", LIVE, planner.ledger.id)
        self.live[planner.ledger.id] = planner

    def store_report(self, report: RunReport) -> None:
        self.write("SET", report_key(report.run_id), report.model_dump_json(), "KEEPTTL")
        self.reports[report.run_id] = report
        if not report.state.going:
            self.write("SREM", LIVE, report.run_id)
            self._remember(self.live.pop(report.run_id))
            del self.reports[report.run_id]

    def keep(self, ledger: Ledger, *, for_good: bool) -> None:
        for name in (ledger_key(ledger.id), report_key(ledger.id), logs_key(ledger.opened.secret)):
            self.write(*(("PERSIST", name) if for_good else ("EXPIRE", name, KEEP_SECONDS)))

    def put_lease(self, lease: Lease) -> None:
        self.write("HSET", LEASES, lease.job.attempt, lease.model_dump_json())
        self.leases[lease.job.attempt] = lease

    def drop_lease(self, lease: Lease, now: float) -> None:
        self.write("HDEL", LEASES, lease.job.attempt)
        self.write_all(usage.of_job(lease.rack, lease.job, lease.began_at, now))
        del self.leases[lease.job.attempt]
        self.serve(lease.author, now)

    def serve(self, author: str, now: float) -> None:
        self.write("ZADD", SERVED, now, author)
        self.served[author] = now

    def forget_names(self, *, before: float) -> None:
        """Those of authors and runners that have not been here since."""
        self.write_all(("ZREMRANGEBYSCORE", name, 0, before) for name in (SERVED, SEEN))
        self.served = {author: at for author, at in self.served.items() if at > before}

    def put_runner(self, runner_id: str, runner: Runner | None) -> None:
        if runner:
            self.write("HSET", RUNNERS, runner_id, runner.model_dump_json())
            self.runners[runner_id] = runner
        else:
            self.write("HDEL", RUNNERS, runner_id)
            self.write("ZREM", SEEN, runner_id)
            del self.runners[runner_id]
        self.fleet = Fleet(self.runners.values(), self.fleet.retired)

    def retire_fingerprint(self, fingerprint: str) -> None:
        self.write("SADD", RETIRED, fingerprint)
        self.fleet = Fleet(self.runners.values(), {*self.fleet.retired, fingerprint})
