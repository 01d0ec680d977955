"""What `dukou test` prints."""

import re
import time
from collections import Counter
from collections.abc import Mapping

import click

from runners.footprints.model import Footprint
from runners.protocol import Problem, Result, Status, Step, Task
from runners.selection import Reason, Why

FAILURES_IN_FULL = 20
_WHY = {
    Why.EDITED: "it changed",
    Why.RAN: "it uses {function} in {path}",
    Why.IMPORTED: "it imports {path}",
    Why.READ: "it reads or looks for {path}",
    Why.DISABLED: "its entries in {path} changed",
    Why.MAPPED: "it is mapped from {path}",
    Why.CONFTEST: "it is under {path}",
    Why.UNKNOWN: "it may use {path}, since {doubt}",
    Why.FALLBACK: "no footprint explains {path}",
}


def say(text: str, *, err: bool = False, colour: str | None = None) -> None:
    """A test's name or output must not steer the terminal."""
    click.secho(re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "\ufffd", text), err=err, fg=colour)


def explain(reason: Reason, footprint: Footprint | None) -> str:
    doubt = footprint.doubt if footprint else "it has no footprint"
    return _WHY[reason.why].format(path=reason.path, function=reason.function, doubt=doubt)


def duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 100 else f"{seconds / 60:.1f} min"


def _counted(counts: Mapping[Status, int]) -> str:
    return ", ".join(
        f"{counts[status]} {'skipped for want of devices' if status is Status.STARVED else status}"
        for status in Status
        if counts.get(status)
    )


class Progress:
    def __init__(self, total: int, reasons: Mapping[str, str]) -> None:
        self._total, self._reasons, self._began = total, reasons, time.monotonic()
        self._done, self._counts = 0, Counter[Status]()
        self._failures: list[tuple[str, str, str]] = []
        self.results: dict[str, Result] = {}

    @property
    def failed(self) -> bool:
        return bool(self._failures)

    def hear(self, task: Task, result: Result, log: str) -> None:
        counts = Counter(case.status for case in result.cases)
        failures = [(f"{task.name}::{c.name}", c.headline, c.detail) for c in result.cases if c.status is Status.FAILED]
        # pytest, too, passes over a file that has no tests.
        if result.problem not in (None, Problem.EMPTY):
            failures.append((task.name, result.headline, result.detail or log))
        self._done, self._failures = self._done + 1, self._failures + failures
        self._counts += counts
        if task.step is Step.TEST:
            self.results[task.name] = result
        outcome = _counted(counts) or (failures and result.problem) or ("no tests" if task.step.runs_tests else "check")
        why = f": {self._reasons[task.name]}" if task.name in self._reasons else ""
        place, word = f"[{self._done:{len(str(self._total))}}/{self._total}]", "FAIL" if failures else "ok  "
        say(
            f"{place} {word} {task.name} ({outcome}, {duration(result.seconds)}){why}",
            colour="red" if failures else None,
        )

    def add_collection(self, result: Result) -> None:
        """Add the errors from collecting the whole suite, other than those of files that failed alone too."""
        errors = [(case.name, case.headline, case.detail) for case in result.cases]
        errors += [("the whole suite", result.headline, result.detail)] if result.problem else []
        reported = {name for name, _, _ in self._failures}
        self._failures += [each for each in errors if each[0] not in reported]

    def conclude(self, spared: Mapping[str, float | None]) -> None:
        """`spared` has each file that did not need to run, with what it last took."""
        for name, _, detail in self._failures[:FAILURES_IN_FULL]:
            say(f"\n---- {name}", colour="red")
            say(detail.strip())
        say("")
        for name, headline, _ in self._failures:
            say(f"FAILED {name}: {headline}", colour="red")
        counts, took = _counted(self._counts) or "no tests", duration(time.monotonic() - self._began)
        say(f"{len(self.results)} file(s) in {took}: {counts}.", colour="red" if self.failed else "green")
        spent, saved = sum(result.seconds for result in self.results.values()), sum(filter(None, spared.values()))
        if saved:
            share = saved / (saved + spent)
            say(f"Time saved: {duration(saved)}, {share:.0%} of the suite, by leaving out {len(spared)} file(s).")
