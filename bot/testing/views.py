"""What the pages and the metrics read of runs and runners. Nothing here changes anything."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bot.testing.board import Lease, logs_key
from bot.testing.desk import Desk
from bot.testing.run_view import RunView, pull_number
from bot.testing.usage import Usage
from runners.chips import HOST
from runners.fleet import Runner
from runners.planning import Plan, Planner
from runners.protocol import Offer, Slot, Step
from runners.report import RunReport, RunState

CARD_STATES = ("busy", "idle", "sick", "drained")


@dataclass(frozen=True, slots=True)
class Work:
    repo: str
    number: int | None
    run: str
    step: Step
    name: str
    log: str


@dataclass(frozen=True, slots=True)
class Card:
    id: int
    soc: str
    chip: str
    state: str
    trouble: str
    busy_since: float | None
    work: Work | None


@dataclass(frozen=True, slots=True)
class Host:
    id: str
    name: str
    since: float
    draining: bool
    versions: dict[str, str]
    cards: tuple[Card, ...]


@dataclass(frozen=True, slots=True)
class LiveRun:
    id: str
    repo: str
    state: RunState
    since: float
    lacks_runner: bool


@dataclass(frozen=True, slots=True)
class PoolView:
    hosts: list[Host]
    runs: list[LiveRun]
    """Without those that only fill idle cards."""

    def card_counts(self) -> dict[str, int]:
        counts = Counter(card.state for host in self.hosts for card in host.cards)
        return {state: counts[state] for state in CARD_STATES}


class Views:
    def __init__(self, desk: Desk) -> None:
        self._desk, self._board = desk, desk.board
        self.usage = Usage(desk.redis)

    async def report(self, run_id: str) -> RunReport | None:
        return await self._board.stored_report(run_id)

    def _leases(self, run_id: str) -> list[Lease]:
        return [lease for lease in self._board.leases.values() if lease.run == run_id]

    def _plan(self, planner: Planner) -> Plan:
        running = {
            task
            for lease in self._board.leases.values()
            for task in lease.open_tasks
            if lease.run == planner.ledger.id or task.step is Step.BUILD
        }
        return planner.plan(self._board.fleet, running, self._desk.shelf.built())

    async def run(self, run_id: str) -> RunView | None:
        async def read() -> RunView | None:
            planner = await self._board.planner(run_id)
            return RunView(planner, self._plan, self._leases(run_id)) if planner else None

        return await self._board.change(read)

    async def owner_of_logs(self, secret: str) -> tuple[str, str] | None:
        """The repository and the run."""
        run_id = str(await self._desk.redis.get(logs_key(secret)) or "")
        planner = await self._board.change(lambda: self._board.planner(run_id)) if run_id else None
        return (planner.ledger.opened.repo, run_id) if planner else None

    def log_path(self, run: RunView, name: str) -> Path:
        return self._desk.shelf.logs / run.opened.secret / f"{name}.log"

    def _expected_end(self, run_id: str, now: float) -> float | None:
        if not (planner := self._board.live.get(run_id)):
            return None
        leases, report = self._leases(run_id), self._board.reports.get(run_id)
        if not leases:
            return report.queue.expected_at if report and report.queue else float("inf")
        waiting = sum(work.seconds for work in self._plan(planner).waiting)
        return max(now, *(lease.ends_at for lease in leases)) + waiting / len(leases)

    async def expected_ends(self, run_ids: Sequence[str]) -> list[float | None]:
        """None for a run that is not under way, and infinity for one that nothing foretells."""

        async def read() -> list[float | None]:
            return [self._expected_end(run_id, time.time()) for run_id in run_ids]

        return await self._board.change(read)

    def _card(self, offer: Offer, slot: Slot, lease: Lease | None) -> Card:
        work = None
        if lease and lease.open_tasks and (planner := self._board.live.get(lease.run)):
            opened, task = planner.ledger.opened, lease.open_tasks[0]
            work = Work(
                opened.repo, pull_number(opened), lease.run, task.step, task.name, lease.log_name(lease.reported)
            )
        state = "busy" if lease else "sick" if slot.trouble else "drained" if offer.draining else "idle"
        return Card(slot.id, slot.soc, slot.chip, state, slot.trouble, lease.began_at if lease else None, work)

    def _host(self, runner: Runner) -> Host:
        offer = runner.offer
        leases = [lease for lease in self._board.leases.values() if lease.where.runner_id == offer.id]
        held = {(lease.job.soc, slot): lease for lease in leases for slot in lease.job.slots}
        cards = tuple(self._card(offer, s, held.get((s.soc, s.id))) for s in offer.slots if s.soc != HOST)
        versions = next((platform.versions for platform in offer.environments.values()), {})
        return Host(offer.id, offer.name, runner.since, offer.draining, versions, cards)

    def _lacks_runner(self, planner: Planner, report: RunReport) -> bool:
        drained = {name for name, rack in self._board.fleet.racks.items() if rack.offer.draining}
        return bool(report.waits or (drained and any(w.demand.pools <= drained for w in self._plan(planner).waiting)))

    async def pool(self) -> PoolView:
        board = self._board

        async def read() -> PoolView:
            runs = [
                LiveRun(
                    run_id,
                    planner.ledger.opened.repo,
                    report.state,
                    planner.ledger.since,
                    self._lacks_runner(planner, report),
                )
                for run_id, planner in board.live.items()
                if not planner.ledger.opened.background and (report := board.reports.get(run_id))
            ]
            return PoolView(sorted(map(self._host, board.runners.values()), key=lambda host: host.name), runs)

        return await board.change(read)
