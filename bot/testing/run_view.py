"""One run as it stands this instant, file by file."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from bot.store.merges import Tested
from bot.testing.board import Lease
from runners.findings import Blame, Finding
from runners.ledger import Opened, Outcome
from runners.placing import judge_file
from runners.planning import Plan, Planner, totals
from runners.protocol import WHOLE_FILE, Status, Step, Task
from runners.report import RunReport
from runners.selection import Reason
from runners.summary import summarise

MOST_FINDINGS = 50


@dataclass(frozen=True, slots=True)
class Log:
    name: str
    task: Task
    runner: str
    soc: str
    running: bool


@dataclass(frozen=True, slots=True)
class Cell:
    """One file on one SoC."""

    state: str
    counts: dict[Status, int]
    seconds: float
    logs: tuple[Log, ...]
    reused_from: str = ""
    """The tree of the earlier run whose pass still holds."""


@dataclass(frozen=True, slots=True)
class FileView:
    path: str
    reason: Reason
    again: str
    """A path whose change ended its earlier pass."""
    cells: dict[str, Cell]


def pull_number(opened: Opened) -> int | None:
    """None for a run on a branch."""
    what = opened.subject.rpartition("#")[2]
    return int(what) if what.isdigit() else None


class RunView:
    """Planning is put off until it is needed: a log that is being followed asks every second, and needs none."""

    def __init__(self, planner: Planner, plan: Callable[[Planner], Plan], leases: Iterable[Lease]) -> None:
        self.ledger, self.opened = planner.ledger, planner.ledger.opened
        self._planner, self._make_plan = planner, plan
        self.running = [
            Log(lease.log_name(lease.reported), lease.open_tasks[0], lease.where.runner, lease.where.soc, True)
            for lease in leases
            if lease.open_tasks
        ]
        self._running_files = {log.task.name for log in self.running}

    @cached_property
    def _plan(self) -> Plan:
        return self._make_plan(self._planner)

    @cached_property
    def report(self) -> RunReport:
        return summarise(self._planner, self._plan)

    @cached_property
    def _findings(self) -> dict[str, list[Finding]]:
        by_file = defaultdict(list)
        for finding in self._plan.findings:
            by_file[finding.outcome.task.name].append(finding)
        return by_file

    def _state(self, findings: Sequence[Finding], *, running: bool, unfinished: bool) -> str:
        if any(finding.blame.blocks for finding in findings):
            return "failed"
        if running or unfinished:
            return "running" if running else "waiting" if self.report.state.going else "skipped"
        if findings:
            return "broken" if any(finding.blame is Blame.BROKEN for finding in findings) else "flaky"
        return "passed"

    def states(self) -> dict[str, str]:
        """Of each file, failures first."""
        order = ("failed", "running", "flaky", "broken", "waiting", "skipped", "passed", "reused")
        states = {
            path: self._state(
                self._findings.get(path, ()),
                running=path in self._running_files,
                unfinished=path in self._plan.unfinished,
            )
            for path in self.ledger.files
        }
        fresh = {outcome.task.name for outcome in self._plan.counted if not outcome.reused}
        states |= {path: "reused" for path, state in states.items() if state == "passed" and path not in fresh}
        return dict(sorted(states.items(), key=lambda item: (order.index(item[1]), item[0])))

    def _logs(self, outcomes: Iterable[Outcome]) -> list[Log]:
        return [Log(o.log, o.task, o.where.runner, o.where.soc, False) for o in outcomes]

    def log(self, name: str) -> Log | None:
        done = (*self.ledger.commands, *(o for outcomes in self.ledger.outcomes.values() for o in outcomes))
        return next(
            (log for log in (*self.running, *self._logs(o for o in done if o.log == name)) if log.name == name), None
        )

    def file(self, path: str) -> FileView:
        file = self.ledger.files[path]
        outcomes = self.ledger.outcomes.get(path, ())
        judgement = judge_file(file, outcomes)
        logs = [*self._logs(outcomes), *(log for log in self.running if log.task.name == path)]
        cells = {}
        for lane in dict.fromkeys([*file.lanes, *(log.task.lane for log in logs)]):
            counted = [outcome for outcome in judgement.counted if outcome.task.lane == lane]
            own = tuple(log for log in logs if log.task.lane == lane)
            state = self._state(
                [finding for finding in self._findings.get(path, ()) if finding.outcome.task.lane == lane],
                running=any(log.running for log in own),
                unfinished=any(each.task.lane == lane for each in judgement.wanted)
                or bool(judgement.wanted and not own),
            )
            counts, other = totals(counted), next((o.tree for o in counted if o.reused), "")
            if state == "passed":
                state = "skipped" if not counts[Status.PASSED] else "reused" if other else state
            cells[lane] = Cell(state, dict(counts), sum(o.result.seconds for o in counted), own, other)
        return FileView(path, file.reason, file.again, cells)

    def tested(self) -> tuple[Tested, ...]:
        checks = [o for o in self.ledger.commands if o.task.step is Step.CHECK and not o.machines_fault]
        return tuple(
            Tested(
                path=outcome.task.name,
                soc=outcome.where.soc,
                tree=outcome.tree,
                runner=outcome.where.runner,
                fingerprint=outcome.where.fingerprint,
                counts={str(status): count for status, count in outcome.counts.items()}
                or {"failed" if outcome.result.failed else "passed": 1},
                findings={
                    finding.name or WHOLE_FILE: str(finding.blame)
                    for finding in self._findings.get(outcome.task.name, [])[:MOST_FINDINGS]
                    if finding.outcome.task.lane == outcome.task.lane
                },
            )
            for outcome in (*checks, *self._plan.counted)
        )
