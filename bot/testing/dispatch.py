"""What follows any change on the board: cancel what nobody needs, lease what fits, and store reports that are news."""

import secrets
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from math import inf
from typing import cast

import structlog

from bot.testing import history
from bot.testing.board import WAKES, Board, Lease
from bot.testing.shelf import Shelf
from runners import globs
from runners.chips import HOST
from runners.findings import Blame
from runners.fleet import Rack
from runners.forecast import forecast
from runners.ledger import Outdated, Revised, Where
from runners.planning import Plan, Planner, digest
from runners.protocol import Job, Step, Task
from runners.report import Lack, RunReport, RunState
from runners.scheduling import Pool, Start, Waiting, decide
from runners.summary import summarise

log = structlog.get_logger()

FORECAST_SECONDS = 1800
BACKGROUND = "safety net"
"""The author of runs in the background. No login has a space."""


def outdated(board: Board, report: RunReport, now: float) -> Outdated | None:
    gone = {
        (b.soc, b.fingerprint) for b in report.bases if board.fleet.upgraded(b.environment, b.soc, b.fingerprint, b.at)
    }
    return Outdated(platforms=frozenset(gone), at=now) if gone else None


def _log_differing_hosts(report: RunReport, subject: str) -> None:
    for cause in (cause for cause in report.causes if cause.blame is Blame.HOST):
        runners = {"runner": cause.runner, "passed_on": cause.other_runners[-1]}
        log.warning("a test fails only in one runner's environment", subject=subject, test=cause.names[0], **runners)
    for wait in (wait for wait in report.waits if wait.lack is Lack.FINGERPRINT):
        runners = {"runner": wait.failed_on, "last_offered_by": wait.runner}
        message = "a run waits for an environment that no runner has; restore it, or run `dukou retire FINGERPRINT`"
        log.warning(message, subject=subject, fingerprint=wait.word, **runners)


def _run_and_task(work: Waiting) -> tuple[str, Task]:
    return cast(tuple[str, Task], work.id)


class Dispatcher:
    def __init__(self, board: Board, shelf: Shelf, idle_seconds: float) -> None:
        self._board, self._shelf, self._idle_seconds = board, shelf, idle_seconds
        self._plans: dict[str, tuple[object, Plan]] = {}
        self._summarised: dict[str, Plan] = {}

    def advance(self, now: float, *, quiet: str | None = None) -> None:
        """`quiet` is a subject that is about to read its report, and needs no wake-up."""
        products = self._shelf.built()
        plans = self._plan_all(products)
        while revised := [(self._board.live[run_id], plan) for run_id, plan in plans.items() if plan.revisions]:
            for planner, plan in revised:
                self._board.record(planner, Revised(stamp=planner.ledger.stamp, files=tuple(plan.revisions.values())))
            plans = self._plan_all(products)
        self._cancel_unneeded(plans)
        plans = self._start(self._going(plans, background=False), self._pools(), products, now)
        if any(lease.background for lease in self._board.leases.values()):
            self._make_way(self._going(plans, background=False), now)
            plans = self._plan_all(products)
        if (spare := self._going(plans, background=True)) and self.is_idle(now):
            plans = self._start(spare, self._unwanted_pools(plans), products, now)
        for run_id in plans:
            self._report(self._board.live[run_id], plans, now, quiet)
        self._summarised = plans

    def list_discovered(self) -> list[Planner]:
        """Return the runs that await the selection of their files."""
        plans = self._going(self._plan_all(self._shelf.built()))
        return [self._board.live[run_id] for run_id, plan in plans.items() if plan.discovery]

    def is_idle(self, now: float) -> bool:
        """For a while, no job of a PR has begun or ended, and runners have been there."""
        board = self._board
        connected = min((runner.since for runner in board.runners.values()), default=inf)
        served = (at for author, at in board.served.items() if author != BACKGROUND)
        return now - max([connected, *served]) >= self._idle_seconds

    def is_stuck(self, planner: Planner, now: float) -> bool:
        """All that is left of the run needs a runner that the pool does not have."""
        plan = self._plan_all(self._shelf.built())[planner.ledger.id]
        return not (plan.waiting or plan.in_progress or plan.discovery) and self.is_idle(now)

    def _start(
        self, going: dict[str, Plan], pools: list[Pool], products: frozenset[str], now: float
    ) -> dict[str, Plan]:
        for start in self._decide(going.values(), pools, now):
            self._lease(start, now)
        return self._plan_all(products)

    def _unwanted_pools(self, plans: dict[str, Plan]) -> list[Pool]:
        demands = {work.demand for plan in self._going(plans, background=False).values() for work in plan.waiting}
        wanted = {name for demand in demands for name in demand.pools}
        return [replace(p, busy_until=[inf] * len(p.busy_until)) if p.name in wanted else p for p in self._pools()]

    def _make_way(self, going: dict[str, Plan], now: float) -> None:
        """Cancel those jobs in the background whose cards a PR could take this instant."""
        board = self._board
        shared = {task for plan in going.values() for task in plan.in_progress if task.step is Step.BUILD}
        yielding = [
            lease for lease in board.leases.values() if lease.background and shared.isdisjoint(lease.open_tasks)
        ]
        for start in self._decide(going.values(), self._pools(without=yielding), now):
            rack = board.fleet.racks[start.pool]
            slots = {rack.slots[position].id for position in start.positions}
            exclusive = rack.offer.shares_network and len(slots) > 1
            for lease in yielding:
                in_the_way = not slots.isdisjoint(lease.job.slots) or (exclusive and len(lease.job.slots) > 1)
                if lease.rack == rack.name and in_the_way and not lease.cancelled:
                    board.put_lease(lease.model_copy(update={"cancelled": True}))

    def _plan_all(self, products: frozenset[str]) -> dict[str, Plan]:
        board, running, builds = self._board, defaultdict[str, set[Task]](set), set[Task]()
        for lease in board.leases.values():
            running[lease.run].update(lease.open_tasks)
            builds.update(task for task in lease.open_tasks if task.step is Step.BUILD)
        plans = {}
        for run_id, planner in board.live.items():
            facts = (planner, planner.ledger.length, board.fleet, running[run_id] | builds, products)
            known = self._plans.get(run_id)
            plans[run_id] = known if known and known[0] == facts else (facts, planner.plan(*facts[2:]))
        self._plans = plans
        return {run_id: plan for run_id, (_, plan) in plans.items()}

    def _going(self, plans: dict[str, Plan], *, background: bool | None = None) -> dict[str, Plan]:
        ledgers = (planner.ledger for planner in self._board.live.values() if not planner.ledger.stopped)
        return {ledger.id: plans[ledger.id] for ledger in ledgers if background in (None, ledger.opened.background)}

    def _cancel_unneeded(self, plans: dict[str, Plan]) -> None:
        going = self._going(plans)
        for lease in list(self._board.leases.values()):
            if tasks := lease.open_tasks:
                # A build outlives the run that began it while another run waits for the same product.
                users = going.values() if tasks[0].step is Step.BUILD else filter(None, [going.get(lease.run)])
                if all(plan.in_progress.isdisjoint(tasks) for plan in users):
                    self._board.put_lease(lease.model_copy(update={"cancelled": True}))

    def _pools(self, without: Sequence[Lease] = ()) -> list[Pool]:
        busy, wide, gone = dict[tuple[str, int], float](), dict[str, float](), {lease.job.attempt for lease in without}
        for lease in (lease for attempt, lease in self._board.leases.items() if attempt not in gone):
            ends_at = 0 if lease.cancelled or lease.background else lease.ends_at
            busy |= {(lease.rack, slot): ends_at for slot in lease.job.slots}
            wide |= {lease.rack: ends_at} if len(lease.job.slots) > 1 else {}
        return [
            Pool(
                name,
                [inf if slot.trouble or rack.offer.draining else busy.get((name, slot.id)) for slot in rack.slots],
                rack.dies_per_card,
                rack.offer.shares_network,
                wide.get(name),
            )
            for name, rack in self._board.fleet.racks.items()
        ]

    def _decide(self, plans: Iterable[Plan], pools: list[Pool], now: float) -> list[Start]:
        waiting, builds = [], dict[Task, Waiting]()
        for plan in plans:
            for work in plan.waiting:
                if work.batch is None and (task := _run_and_task(work)[1]).step is Step.BUILD:
                    builds.setdefault(task, work)
                else:
                    waiting.append(work)
        held = Counter[str]()
        for lease in self._board.leases.values():
            held[lease.author] += len(lease.job.slots) if lease.job.soc != HOST else 0
        return decide([*waiting, *builds.values()], pools, held, self._board.served, now)

    def _job(self, planner: Planner, tasks: list[Task], rack: Rack, positions: range) -> Job:
        opened, step = planner.ledger.opened, tasks[0].step
        side, settings = planner.side(tasks[0]), planner.get_settings(tasks[0])
        product, environment = None, settings.environment
        revision = (side.commit, opened.base.commit, opened.branch, settings.lfs_exclude, settings.ignore)
        if settings.build and step not in (Step.CHECK, Step.BUILD):
            product = planner.product(side, rack.offer.environments[environment].abi).key
        changed = opened.changed_sources if step in (Step.TEST, Step.RERUN) else ()
        if step is Step.CHECK:
            changed = tuple(globs.among(settings.checks[tasks[0].name].paths, opened.changed))
        return Job(
            attempt=secrets.token_hex(16),
            soc=rack.soc,
            slots=tuple(rack.slots[position].id for position in positions),
            environment=environment,
            fingerprint=rack.offer.environments[environment].fingerprint,
            workspace=digest(opened.subject, side is opened.base, revision, product),
            product=product,
            disabled_tests=side.disabled_tests,
            changed=changed,
            ignore=settings.ignore if product else (),
            orders=tuple(map(planner.order, tasks)),
        )

    def _lease(self, start: Start, now: float) -> None:
        board = self._board
        planner, rack = board.live[_run_and_task(start.work[0])[0]], board.fleet.racks[start.pool]
        opened = planner.ledger.opened
        job = self._job(planner, [_run_and_task(work)[1] for work in start.work], rack, start.positions)
        platform = rack.offer.environments[job.environment]
        where = Where(
            runner_id=rack.offer.id,
            runner=rack.offer.name,
            soc=rack.soc,
            chip=rack.slots[start.positions[0]].chip,
            fingerprint=platform.fingerprint,
            versions=platform.versions,
        )
        lease = Lease(
            run=planner.ledger.id,
            author=opened.author,
            secret=opened.secret,
            session=rack.offer.session,
            rack=rack.name,
            where=where,
            job=job,
            log=secrets.token_hex(6),
            began_at=now,
            background=opened.background,
            ends_at=now + sum(work.seconds for work in start.work),
        )
        board.put_lease(lease)
        board.serve(opened.author, now)

    def _report(self, planner: Planner, plans: dict[str, Plan], now: float, quiet: str | None) -> None:
        board, ledger = self._board, planner.ledger
        plan, last = plans[ledger.id], board.reports.get(ledger.id)
        stale_place = bool(last and last.queue and now - last.queue.taken_at > FORECAST_SECONDS)
        if last and self._summarised.get(ledger.id) is plan and not stale_place:
            return
        report = summarise(planner, plan)
        if last and last.news == report.news and not stale_place:
            return
        opened = ledger.opened
        _log_differing_hosts(report, opened.subject)
        if report.state is RunState.WAITING and plan.waiting and not opened.background:
            others = (other.waiting for other in self._going(plans, background=False).values() if other is not plan)
            report = report.model_copy(update={"queue": forecast(plan.waiting, others, self._pools(), now)})
        if (report.state is RunState.PASSED and ledger.in_queue) or (opened.background and plan.over):
            history.publish(board, ledger)
        board.store_report(report)
        if opened.subject != quiet:
            subject = f"{opened.repo}#branches" if opened.background else opened.subject
            board.write("SADD", WAKES, f"{secrets.token_hex(4)} {subject}")
