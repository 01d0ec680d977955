"""What finished runs leave behind, and what it says about the next run: more files to run, or passes that hold."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from runners.blame import Judgement
from runners.build_inputs import ObservedInputs
from runners.findings import Blame
from runners.footprints.choice import Footprints, select_by_footprints, to_run_again, voids_every_pass
from runners.footprints.diff import Diff
from runners.footprints.model import RECORDER_VERSION, Footprint
from runners.footprints.reach import Reach
from runners.ledger import FileSpec, Outcome
from runners.placing import lanes_of
from runners.planning import Planner, digest
from runners.protocol import Recipe, Step, Wire
from runners.selection import Reason, Selection, Why, select
from runners.settings import TestSettings

UNKNOWN = Footprint(doubt="it has not run to its end")


class Trace(Wire):
    """One process of a test file."""

    soc: str
    fingerprint: str
    tree: str
    at: float
    footprint: str


class Record(Wire):
    """A test file that ran to its end on every SoC."""

    traces: tuple[Trace, ...]
    passed: bool
    rules: str = ""
    stale: bool = False


class Escape(Wire):
    """A change that broke tests on a target branch."""

    branch: str
    commit: str
    number: int | None
    """None for a commit that did not come through the merge queue."""
    tests: tuple[str, ...]
    paths: tuple[str, ...]
    at: float


@dataclass(frozen=True, slots=True)
class Known:
    """What the target branch has taught, as it holds for one tree."""

    footprints: Footprints = field(default_factory=dict)
    escapes: Sequence[Escape] = ()
    proven: frozenset[str] = frozenset()
    """The files that passed on this very tree."""
    awaited: frozenset[str] = frozenset()
    """The files that were there when the branch's records began, and are not in them yet."""
    build_inputs: ObservedInputs | None = None
    passing: frozenset[str] = frozenset()
    """The files whose last pass still holds for this tree."""

    def mark_build_inputs(self, diff: Diff) -> Diff:
        """Python is left to footprints, since some builds read every source file."""
        read = self.build_inputs.blobs.keys() & diff.changed.keys() if self.build_inputs else ()
        return replace(diff, build_inputs=frozenset(path for path in read if not path.endswith(".py")))

    def picks(self, pick: Callable[[Footprints], dict[str, Reason]]) -> dict[str, Reason]:
        """The awaited go by the rules as before. Or else the first footprint would make every PR run them all."""
        picked = {test: why for test, why in pick(self.footprints).items() if test not in self.awaited}
        return picked | {test: why for test, why in (pick({}) if self.awaited else {}).items() if test in self.awaited}


@dataclass(frozen=True, slots=True)
class Change:
    diff: Diff
    opaque: str = ""
    """A submodule that moved, and is built or could not be looked into."""
    is_whole: bool = True
    """False if a submodule could not be had this time."""


def rules_for(path: str, settings: TestSettings) -> str:
    """Differs when the file would run in another way."""
    shared = settings.model_dump(include={"environment", "build", "disabled_tests", "generic_without_card"})
    return digest(Recipe.for_file(path, settings).model_dump(), shared, RECORDER_VERSION)


def is_pass(judgement: Judgement) -> bool:
    """Being broken on the target too is no pass: it is an excuse, and for that exact base alone."""
    return not judgement.wanted and all(finding.blame in (Blame.FLAKY, Blame.HOST) for finding in judgement.findings)


def _record(planner: Planner, file: FileSpec) -> Record | None:
    judgement = planner.judgement(file)
    cut_short = any(finding.blame in (Blame.STARVED, Blame.MACHINE) for finding in judgement.findings)
    if judgement.wanted or cut_short or not all(outcome.footprint for outcome in judgement.counted):
        return None
    # `/test PATH SOC` says nothing of the other SoCs.
    if not set(lanes_of(file.recipe)) <= set(file.lanes):
        return None
    traces = tuple(
        Trace(soc=o.where.soc, fingerprint=o.where.fingerprint, tree=o.tree, at=o.at, footprint=o.footprint)
        for o in planner.ledger.outcomes[file.path]
        if o.footprint and o.task.step is not Step.BASE
    )
    return Record(traces=traces, passed=is_pass(judgement))


def records(planner: Planner) -> dict[str, Record]:
    found = ((path, _record(planner, planner.ledger.files[path])) for path in planner.ledger.outcomes)
    return {path: record for path, record in found if record}


def card_seconds(outcomes: Iterable[Outcome]) -> float:
    return sum(outcome.result.seconds * outcome.task.cards for outcome in outcomes)


def _escaped(diff: Diff, escapes: Iterable[Escape]) -> dict[str, Reason]:
    hits = ((escape, next((path for path in escape.paths if path in diff.changed), None)) for escape in escapes)
    return {test: Reason(Why.ESCAPED, path) for escape, path in hits if path for test in escape.tests}


def needed(
    diff: Diff, known: Known, ahead: Sequence[Footprints], settings: TestSettings, tests: Collection[str]
) -> Selection:
    """`ahead` are the footprints of PRs that lie under this one. They have not merged, so they only add files."""
    diff = known.mark_build_inputs(diff)
    reach = Reach(diff, settings)
    files = known.picks(lambda footprints: select_by_footprints(diff, footprints, settings, tests).files)
    more = _escaped(diff, known.escapes)
    for footprints in ahead:
        more |= {test: why for test, each in footprints.items() if (why := next(reach.reasons(test, each), None))}
    added = {test: more[test] for test in tests if test in more and test not in files}
    return replace(select(diff.changed, diff.paths, settings, tests=()), files=files | added)


def spoiled(
    files: Collection[str], change: Change, known: Known, own: Footprints, settings: TestSettings
) -> Mapping[str, str]:
    """Those of the files whose pass does not outlast the change, each with a changed path that is to blame."""
    if path := change.opaque or voids_every_pass(known.mark_build_inputs(change.diff), settings):
        return dict.fromkeys(files, path)
    diff = replace(change.diff, paths={*change.diff.paths, *files})
    own = {test: own.get(test, UNKNOWN) for test in files}
    again = known.picks(lambda footprints: to_run_again(diff, footprints, own, settings))
    blamed = {test: reason.path for test, reason in (_escaped(diff, known.escapes) | again).items()}
    return {test: blamed.get(test, test) for test in files if test in blamed or test in diff.changed}
