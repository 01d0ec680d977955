"""A run as it is stored: what was asked for, then everything that happened, in order."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import replace
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field

from runners import signatures
from runners.baseline import Baseline, EnvironmentSample, get_baseline_key
from runners.edited_tests import is_test_edited
from runners.protocol import CaseResult, Need, Problem, Recipe, Result, Status, Step, Task, Wire, get_parameter_wildcard
from runners.selection import Reason, Why
from runners.settings import TestSettings

DETAILED_CAUSES = 20
MOST_SKIP_REASONS = 10
MAX_EARLIER_FAILURES = 4


class Timing(Wire):
    seconds: float
    classes: dict[str, float] = Field(default={})


class FileSpec(Wire):
    path: str
    reason: Reason
    recipe: Recipe
    lanes: tuple[str, ...]
    content: str = ""
    """A digest of the file, its conftests and its rules: the key of what is known of its needs."""
    known_needs: tuple[Need, ...] | None = None
    seconds: dict[int, float] = Field(default={})
    """Learned durations, by the number of cards."""
    parts: tuple[tuple[str, ...], ...] = ()
    """Groups of classes that run apart. All other classes make one more part."""
    failed_before: bool = False
    may_be_generic: bool = False
    again: str = ""
    """A path whose change ended the file's pass in an earlier run."""
    test_edits: dict[str, bool] | None = None
    """For a changed file, which tests the PR edits. None stands for all."""
    base_recipe: Recipe | None = None
    """The target branch's rules for the file, where `recipe` has those that the PR proposes."""
    base_path: str = ""
    """Its path on the base, if the PR renames it."""
    omitted: tuple[Task, ...] = ()
    """Tasks without an edited test, for which no runner had the chip or enough devices."""

    is_discovered: bool = False
    """pytest collects it by itself."""
    has_new_settings: bool = False
    """The PR changes a conftest or pytest's settings above the file, which may skip tests on purpose."""
    baselines: dict[str, Baseline] = Field(default={})
    """By `get_baseline_key`."""
    other_environments: tuple[EnvironmentSample, ...] = ()
    """Where it must also run before a failure or a skip is excused."""

    earlier_failures: tuple[Outcome, ...] = ()
    """From before a `retry` or a move of the base, with the same change. One pass does not clear them."""

    def get_baseline(self, outcome: Outcome) -> Baseline:
        return self.baselines.get(get_baseline_key(outcome.where.soc, outcome.task)) or Baseline()

    @property
    def is_in_bumped_submodule(self) -> bool:
        """Whether the file changes with a submodule's pin, which may bring new skip conditions."""
        return self.reason.why is Why.EDITED and self.test_edits == {} and not self.base_path

    @property
    def requires_tests(self) -> bool:
        """Whether the PR adds the file, or edits something in it that is named like a test."""
        edits = self.test_edits
        return self.is_edited() and (
            edits is None or any(is_edited and "::test" in key for key, is_edited in edits.items())
        )

    def is_edited(self, test_name: str | None = None) -> bool:
        """Without `test_name`, whether the PR edits any test of the file."""
        return self.reason.why is Why.EDITED and is_test_edited(self.test_edits, test_name)


class Side(Wire):
    """The tree that would land, or the target's."""

    commit: str
    tree: str
    build_inputs: str = ""
    disabled_tests: str | None = None


class SuiteFacts(Wire):
    """What follows from the list of all test files."""

    controls: tuple[FileSpec, ...] = ()
    collects_suite: bool = False
    uncollected: frozenset[str] = frozenset()
    """The files that were selected by the estimate, and that pytest does not collect."""


class Opened(Wire):
    kind: Literal["opened"] = "opened"
    subject: str
    repo: str
    branch: str = ""
    remote_url: str
    author: str
    head: Side
    base: Side
    trusted: Side | None = None
    """The last reviewed commit of the branch, if that is not `base`."""
    settings: TestSettings
    base_settings: TestSettings | None = None
    """The target branch's, where `settings` are those that the PR proposes."""
    files: tuple[FileSpec, ...]
    controls: tuple[FileSpec, ...] = ()
    """Files that are likely to pass. They run, one by one, if a failure is to be excused and no test has passed."""
    collects_suite: bool = False
    """The whole suite is also collected in one process."""
    needs_discovery: bool = False
    """`files` rest on an estimate, and wait for a job that lists the test files. `Revised` then corrects them."""
    requires_test_files: bool = False
    ahead: tuple[str, ...] = ()
    changes_rules: bool = False
    uses_own_rules: bool = False
    checks: tuple[str, ...]
    changed: tuple[str, ...]
    changed_sources: tuple[str, ...] = ()
    change_digest: str = ""
    """The same for runs of the same change on different bases."""
    secret: str
    """Names the run's logs."""
    rebuilt: str = ""
    """Names the PR's last `rebuild` of these build inputs."""
    background: bool = False
    """It runs on idle cards, and gives way to any other run."""
    at: float

    def get_settings(self, side: Side) -> TestSettings:
        return self.settings if side is self.head else self.base_settings or self.settings


class Where(Wire):
    runner_id: str
    runner: str
    soc: str
    chip: str
    fingerprint: str
    versions: dict[str, str]


class ResultKey(NamedTuple):
    tree: str
    file: str
    soc: str
    fingerprint: str


def footprint_name(packed: str) -> str:
    return hashlib.sha256(packed.encode()).hexdigest()[:32]


class Skips(Wire):
    """Tests that were skipped with the same reason."""

    reason: str
    first: str
    count: int

    @classmethod
    def among(cls, cases: Collection[CaseResult]) -> tuple[Self, ...]:
        by_reason = defaultdict[str, list[str]](list)
        for case in cases:
            if case.status is Status.SKIPPED:
                by_reason[case.headline].append(case.name)
        listed = list(by_reason.items())[:MOST_SKIP_REASONS]
        return tuple(cls(reason=reason, first=names[0], count=len(names)) for reason, names in listed)


class Outcome(Wire):
    """A result without the names of the tests that went well."""

    kind: Literal["outcome"] = "outcome"
    task: Task
    tree: str
    where: Where
    log: str
    at: float
    result: Result
    counts: dict[Status, int] = Field(default={})
    cleared: frozenset[str] = frozenset()
    """Tests that passed here and had failed or skipped earlier in the run."""
    skips: tuple[Skips, ...] = ()
    footprint: str = ""
    reused: bool = False

    @classmethod
    def of(
        cls, task: Task, tree: str, where: Where, log: str, at: float, result: Result, failed_earlier: Collection[str]
    ) -> Self:
        kept, detailed = [], set[str]()
        for case in result.cases:
            if case.status in (Status.FAILED, Status.STARVED):
                cause = signatures.cause(case.headline)
                repeats = cause in detailed or len(detailed) >= DETAILED_CAUSES
                suspect = signatures.machine_sign(f"{case.headline}\n{case.detail}") if result.suspect else ""
                kept.append(replace(case, detail="" if repeats else case.detail, suspect=suspect))
                detailed.add(cause)
        passed = (case.name for case in (result.cases if failed_earlier else ()) if case.status is Status.PASSED)
        return cls(
            task=task,
            tree=tree,
            where=where,
            log=log,
            at=at,
            result=result.model_copy(update={"cases": tuple(kept), "footprint": None, "build_reads": None}),
            footprint=footprint_name(result.footprint) if result.footprint else "",
            skips=Skips.among(result.cases),
            counts=Counter(case.status for case in result.cases),
            cleared=frozenset(
                name for each in passed for name in (each, get_parameter_wildcard(each)) if name in failed_earlier
            ),
        )

    @property
    def key(self) -> ResultKey:
        return ResultKey(self.tree, self.task.name, self.where.soc, self.where.fingerprint)

    @property
    def machines_fault(self) -> bool:
        return self.result.problem is Problem.MACHINE

    def get_skip_reason(self, name: str) -> str:
        """Only the first test of each reason is on record."""
        if self.result.is_empty:
            return "pytest collects no test from the file."
        return next((each.reason for each in self.skips if each.first == name or len(self.skips) == 1), "")

    def cases(self, status: Status) -> dict[str, CaseResult]:
        return {case.name: case for case in self.result.cases if case.status is status}


class Note(Wire):
    kind: Literal["no_such_test", "no_such_soc", "soc_not_offered"]
    word: str


class Asked(Wire):
    """One `/test PATH [SOC]`."""

    kind: Literal["asked"] = "asked"
    request: tuple[str, str | None]
    files: tuple[FileSpec, ...] = ()
    note: Note | None = None


class Revised(Wire):
    """What the branch's records and the PR's earlier runs add to a run."""

    kind: Literal["revised"] = "revised"
    stamp: str
    """Names the state of those records."""
    files: tuple[FileSpec, ...] = ()
    outcomes: tuple[Outcome, ...] = ()
    suite: SuiteFacts | None = None
    """Set by the revision that follows a discovery."""


class Switched(Wire):
    kind: Literal["switched"] = "switched"
    stopped: bool
    in_queue: bool
    at: float


class Retried(Wire):
    kind: Literal["retried"] = "retried"
    token: str
    everything: bool = False
    files: tuple[str, ...] | None = None
    """Failed checks and builds go with these. None if the request came while the run was going."""
    at: float


class Outdated(Wire):
    kind: Literal["outdated"] = "outdated"
    platforms: frozenset[tuple[str, str]]
    """Pairs of SoC and fingerprint."""
    at: float


Entry = Annotated[Opened | Outcome | Asked | Revised | Switched | Retried | Outdated, Field(discriminator="kind")]


class Ledger:
    def __init__(self, run_id: str, opened: Opened) -> None:
        self.id, self.opened = run_id, opened
        self.length = 1
        self.files = {file.path: file for file in opened.files}
        self.outcomes: dict[str, tuple[Outcome, ...]] = {}
        """By test file."""
        self.commands: tuple[Outcome, ...] = ()
        """Those of all steps that run no tests."""
        facts = SuiteFacts(controls=opened.controls, collects_suite=opened.collects_suite)
        self.suite = None if opened.needs_discovery else facts
        self.asked: dict[tuple[str, str | None], Note | None] = {}
        self.tokens: set[str] = set()
        self.stamp = ""
        self.stopped = self.in_queue = False
        self.since = opened.at
        self.rounds = self.rebuilds = 0
        self.rebuilt = opened.rebuilt
        self.outgrown: set[str] = set()
        """Trees whose Python could not be laid over another tree's build."""

    def add(self, entry: Entry) -> None:
        self.length += 1
        match entry:
            case Outcome():
                self._keep(entry)
            case Revised():
                self.stamp, self.suite = entry.stamp, self.suite or entry.suite
                self.files |= {
                    file.path: self._with_lanes(file, self.files.get(file.path, file)) for file in entry.files
                }
                for outcome in entry.outcomes:
                    self._keep(outcome)
                for path in entry.suite.uncollected if entry.suite else ():
                    self.files.pop(path, None)
                    self.outcomes.pop(path, None)
            case Asked():
                self._ask(entry)
            case Switched():
                self.since = entry.at if self.stopped else self.since
                self.stopped, self.in_queue = entry.stopped, entry.in_queue
            case Retried():
                self._retry(entry)
            case Outdated():
                self.rounds, self.since = self.rounds + 1, entry.at
                self.outcomes = {
                    path: outcomes
                    for path, outcomes in self.outcomes.items()
                    if entry.platforms.isdisjoint((o.key.soc, o.key.fingerprint) for o in outcomes)
                }

    def _keep(self, outcome: Outcome) -> None:
        if outcome.result.stale_build:
            self.outgrown.add(outcome.tree)
        if not outcome.task.step.runs_tests:
            self.commands += (outcome,)
        else:
            self.outcomes[outcome.task.name] = (*self.outcomes.get(outcome.task.name, ()), outcome)

    @staticmethod
    def _with_lanes(file: FileSpec, other: FileSpec) -> FileSpec:
        return file.model_copy(update={"lanes": tuple(dict.fromkeys(file.lanes + other.lanes))})

    def _ask(self, asked: Asked) -> None:
        self.asked[asked.request] = asked.note
        self.files |= {file.path: self._with_lanes(self.files.get(file.path, file), file) for file in asked.files}

    def news_in(self, revised: Revised) -> Revised:
        """Without whatever has a result of its own by now."""
        begun = {*self.outcomes, *(outcome.task.name for outcome in self.commands)}
        outcomes = tuple(o for o in revised.outcomes if o.task.name not in begun and not self.rebuilds)
        files = tuple(file for file in revised.files if file.path not in begun and file != self.files.get(file.path))
        return Revised(stamp=revised.stamp, files=files, outcomes=outcomes, suite=None if self.suite else revised.suite)

    def _retry(self, retried: Retried) -> None:
        self.tokens.add(retried.token)
        if retried.files is None:
            return
        self.stopped, self.rounds, self.since = False, self.rounds + 1, retried.at
        for path in self.files.keys() & set(retried.files):
            self.files[path] = self.files[path].model_copy(update={"earlier_failures": self.list_failed_outcomes(path)})
        if retried.everything:
            self.outcomes, self.commands, self.rebuilds = {}, (), self.rebuilds + 1
            self.rebuilt = f"{self.id} {self.rebuilds}"
            self.files = {path: file.model_copy(update={"known_needs": None}) for path, file in self.files.items()}
        else:
            self.outcomes = {path: kept for path, kept in self.outcomes.items() if path not in retried.files}
            self.commands = tuple(outcome for outcome in self.commands if not outcome.result.failed)

    def every_outcome(self) -> list[Outcome]:
        return [*self.commands, *(outcome for outcomes in self.outcomes.values() for outcome in outcomes)]

    def list_failed_outcomes(self, path: str) -> tuple[Outcome, ...]:
        """Return the latest outcomes on the head in which a test of the file `path` failed."""
        own = (each for each in self.outcomes.get(path, ()) if each.task.step is not Step.BASE)
        failed = (*self.files[path].earlier_failures, *(each for each in own if each.cases(Status.FAILED)))
        return failed[-MAX_EARLIER_FAILURES:]

    def failed_in(self, path: str) -> set[str]:
        """The tests that have failed, or skipped through a condition."""
        earlier = self.files[path].earlier_failures if path in self.files else ()
        outcomes = (*earlier, *self.outcomes.get(path, ()))
        return {name for each in outcomes for name in (*each.cases(Status.FAILED), *each.result.conditional_skips)}
