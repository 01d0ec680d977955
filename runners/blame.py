"""From one test file's outcomes to its findings, or to the runs that must come first."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import count, product

from runners import signatures
from runners.chips import includes_soc
from runners.excuses import NextRun, Observation, judge_failures
from runners.findings import Blame, Finding, failures, has_passed
from runners.ledger import FileSpec, Outcome
from runners.protocol import WHOLE_FILE, CaseResult, Problem, Status, Step, Task
from runners.selection import Why

MACHINE_ATTEMPTS = 4
NEVER_EXCUSED = (Problem.MACHINE, Problem.SOURCE, Problem.RULES, Problem.LIMIT, Problem.SHADOWED)


@dataclass(frozen=True, slots=True)
class Wanted:
    task: Task
    socs: tuple[str, ...]
    avoid: frozenset[str] = frozenset()
    """Runners on which it went wrong."""
    fingerprint: str = ""
    """The environment to prefer."""
    is_optional: bool = False
    """It is omitted if no runner has the chip or enough devices."""


@dataclass(slots=True)
class Judgement:
    wanted: list[Wanted] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    counted: list[Outcome] = field(default_factory=list)
    """The outcomes whose tests go into the totals."""
    omitted: list[Wanted] = field(default_factory=list)
    host_suspects: list[Finding] = field(default_factory=list)
    """Failures and skips that the base has too, and that the host's environment may cause."""

    def include(self, other: Judgement) -> None:
        self.wanted += other.wanted
        self.findings += other.findings
        self.counted += other.counted
        self.host_suspects += other.host_suspects

    def counts(self) -> Counter[Status]:
        return sum((Counter(outcome.counts) for outcome in self.counted), Counter())

    @property
    def blocks(self) -> bool:
        return any(finding.blame.blocks for finding in self.findings)


def settle(wanted: Wanted, outcomes: Iterable[Outcome]) -> Outcome | Wanted:
    """The outcome that stands, or else the attempt to make. What the machine may have caused is tried again."""
    tries = [each for each in outcomes if each.task == wanted.task and includes_soc(wanted.socs, each.where.soc)]
    ran = [outcome for outcome in tries if not outcome.machines_fault]
    if ran and (len(ran) > 1 or not ran[0].result.suspect):
        return ran[-1]
    if len(tries) - len(ran) >= MACHINE_ATTEMPTS:
        return tries[-1]
    return replace(wanted, avoid=frozenset(outcome.where.runner_id for outcome in tries)) if tries else wanted


def _settle_series(first: Wanted, outcomes: Sequence[Outcome]) -> tuple[list[Outcome], Wanted]:
    """Return the outcomes of `first` and of its repetitions, and the next repetition."""
    series = list[Outcome]()
    for attempt in count():
        settled = settle(replace(first, task=replace(first.task, attempt=attempt)), outcomes)
        if isinstance(settled, Wanted):
            return series, settled
        series.append(settled)
    raise AssertionError


def _observe(
    runs: Sequence[Sequence[Outcome]], outcomes: Sequence[Outcome], file: FileSpec
) -> dict[str | None, list[Observation]]:
    """Return each failing test's observations from its first failure on. Each of `runs` is the file, in parts."""
    observed = defaultdict[str | None, list[Observation]](list)
    for earlier, first in product(file.earlier_failures, runs[0]):
        if earlier.key[1:] == first.key[1:] and earlier.task.imports_suite == first.task.imports_suite:
            for finding in failures(earlier):
                if finding.case and has_passed(first, finding.name):
                    observed[finding.name] = [Observation(earlier, finding, False, is_earlier=True)]
    for parts in runs:
        # An attempt that looked like the machine's fault counts against the tests that passed in the next.
        for part in parts:
            for earlier in (o for o in outcomes if o.task == part.task and o.result.suspect and o is not part):
                for finding in failures(earlier):
                    if has_passed(part, finding.name) and finding.problem is not Problem.TIMEOUT:
                        observed[finding.name].append(Observation(earlier, finding, False))
        failed = {finding.name: finding for part in parts for finding in failures(part)}
        for name in dict.fromkeys([*observed, *failed]):
            is_timeout = any(each.failure and each.failure.problem is Problem.TIMEOUT for each in observed[name])
            passed = name not in failed and not is_timeout and any(has_passed(part, name) for part in parts)
            observed[name].append(Observation(parts[0], failed.get(name), passed))
    return observed


def _judge_runs(
    whole: Wanted, firsts: list[Outcome], outcomes: Sequence[Outcome], file: FileSpec, repeated: Container[object]
) -> Judgement:
    """Follow the failures of `firsts` through reruns, and through runs on the base.

    `repeated` has the names and signatures of failures under other conditions, which stand in for a rerun.
    """
    if not (observed := _observe([firsts], outcomes, file)):
        return Judgement(counted=firsts)
    where = next(iter(observed.values()))[0].outcome.where
    (reruns, next_rerun), (bases, next_base) = (
        _settle_series(Wanted(replace(whole.task, step=step), (where.soc,), fingerprint=where.fingerprint), outcomes)
        for step in (Step.RERUN, Step.BASE)
    )
    counted = reruns[-1:] or firsts
    if fault := next((each for each in (*reruns, *bases) if each.machines_fault), None):
        return Judgement([], failures(fault), firsts)
    if any(each.result.problem in NEVER_EXCUSED for each in counted):
        return Judgement([], [finding for each in counted for finding in failures(each)], counted)
    base_failures = [{finding.name: finding for finding in failures(base)} for base in bases]
    observed, verdicts = _observe([firsts, *([each] for each in reruns)], outcomes, file), []
    for name, head in observed.items():
        on_base = [Observation(o, f.get(name), has_passed(o, name)) for o, f in zip(bases, base_failures, strict=True)]
        is_repeated = head[0].failure and (name, head[0].failure.signatures) in repeated
        verdicts.append(judge_failures([head[0], *head] if is_repeated else head, on_base, file))
    judgement = Judgement([], [each for each in verdicts if isinstance(each, Finding)], counted)
    # A failure that only one host causes does not come back on another.
    avoid = frozenset(each.failure.outcome.where.runner_id for h in observed.values() for each in h if each.failure)
    for next_run, wanted in (
        (NextRun.HEAD, replace(next_rerun, avoid=next_rerun.avoid or avoid)),
        (NextRun.BASE, next_base),
    ):
        # Once the file blocks, further repetitions would only hold devices.
        if next_run in verdicts and not (judgement.blocks and wanted.task.attempt):
            return Judgement([wanted], [], counted)
    return judgement


def _check_skips(whole: Wanted, counted: Sequence[Outcome], outcomes: Sequence[Outcome], file: FileSpec) -> Judgement:
    """Run on the base those tests that skip, unless the PR edits them or the branch is known to skip them."""
    skips = {
        name: Finding(Blame.NEW_SKIP, outcome, CaseResult(name, Status.SKIPPED, headline=outcome.get_skip_reason(name)))
        for outcome in counted
        for name in outcome.result.conditional_skips
        if not file.is_edited(None if name == WHOLE_FILE else name)
    }
    if not skips or file.has_new_settings or file.is_in_bumped_submodule or file.reason.why in (Why.SUITE, Why.RULES):
        return Judgement()
    where, task = counted[0].where, replace(whole.task, step=Step.BASE, tests=tuple(skips))
    base = settle(Wanted(task, (where.soc,), fingerprint=where.fingerprint), outcomes)
    if isinstance(base, Wanted) or base.machines_fault:
        return Judgement([base]) if isinstance(base, Wanted) else Judgement([], failures(base))
    passed = [name for name in skips if (Status.PASSED in base.counts if name == WHOLE_FILE else name in base.cleared)]
    return Judgement([], [replace(skips[name], on_base=base) for name in passed], host_suspects=list(skips.values()))


def _judge_in_environment(
    whole: Wanted, parts: Sequence[Task], outcomes: Sequence[Outcome], file: FileSpec, repeated: Container[object] = ()
) -> Judgement:
    settled = [settle(replace(whole, task=part), outcomes) for part in parts]
    firsts = [each for each in settled if isinstance(each, Outcome)]
    if pending := [each for each in settled if isinstance(each, Wanted)]:
        failed = (finding for first in firsts for finding in failures(first))
        decided = [f for f in failed if file.is_edited(f.name) or f.outcome.result.problem in NEVER_EXCUSED]
        return Judgement(pending, decided, firsts)
    judgement = _judge_runs(whole, firsts, outcomes, file, repeated)
    if not judgement.wanted and not judgement.blocks:
        judgement.host_suspects += (f for f in judgement.findings if f.blame is Blame.BROKEN and f.on_base)
        judgement.include(_check_skips(whole, judgement.counted, outcomes, file))
    return judgement


def _merge_environments(own: Judgement, other: Judgement, *, is_complete: bool) -> Judgement:
    """Combine a judgement with that from another environment, which ran all tests if `is_complete`."""
    runner = other.counted[0].where.runner
    repeated = {finding.name for finding in other.findings if finding.blame is Blame.BROKEN}
    failed = {finding.name for finding in other.findings} - repeated
    broken = [replace(f, other_runners=(*f.other_runners, runner)) for f in own.findings if f.blame is Blame.BROKEN]
    differing = [
        replace(finding, blame=Blame.HOST)
        for finding in broken
        if finding.name not in repeated
        if finding.name is None or finding.name in failed or has_passed(other.counted[0], finding.name)
    ]
    kept = [finding for finding in own.findings if finding.blame is not Blame.BROKEN]
    if differing:
        return Judgement([], [*kept, *differing, *other.findings], other.counted, [], other.host_suspects)
    news = [f for f in other.findings if f.blame.blocks or not is_complete]
    counted = [*own.counted, *(other.counted if not is_complete and other.counts()[Status.PASSED] else ())]
    return Judgement([], [*kept, *broken, *news], counted, [], own.host_suspects)


def _judge_variant(task: Task, own: Judgement, outcomes: Sequence[Outcome], file: FileSpec) -> Judgement:
    """Judge `task`, which repeats the work of `own` under other conditions."""
    where, repeated = own.counted[0].where, {(each.name, each.signatures) for each in own.findings}
    return _judge_in_environment(
        Wanted(task, (where.soc,), fingerprint=where.fingerprint), [task], outcomes, file, repeated
    )


def _may_need_suite(own: Judgement, file: FileSpec) -> bool:
    """Whether the file may only lack what importing the other test files does."""
    failed = [each for each in own.findings if each.problem not in (Problem.TIMEOUT, *NEVER_EXCUSED)]
    if file.reason.why is Why.SUITE:
        return any(each.blame is Blame.PR for each in failed)
    blocking = [each for each in own.findings if each.blame.blocks]
    if not all(each in failed and each.blame is Blame.PR and file.is_edited(each.name) for each in blocking):
        return False
    is_missing_name = bool(blocking) and all(signatures.is_missing_name(each.headline) for each in blocking)
    return is_missing_name or any(each.blame is Blame.BROKEN for each in failed)


def _judge_with_suite(whole: Task, own: Judgement, outcomes: Sequence[Outcome], file: FileSpec) -> Judgement:
    if not file.is_discovered or own.wanted or not _may_need_suite(own, file):
        return own
    other = _judge_variant(replace(whole, step=Step.TEST, imports_suite=True), own, outcomes, file)
    if other.wanted:
        return Judgement(other.wanted, [], own.counted)
    # If importing the suite is itself broken, the file's own results stand.
    is_usable = other.counts()[Status.PASSED] or (other.blocks and not own.blocks)
    return other if is_usable else own


def judge(whole: Wanted, parts: Sequence[Task], outcomes: Sequence[Outcome], file: FileSpec) -> Judgement:
    """Follow one file on one SoC and one number of cards: its first run in `parts`, and all that an excuse needs."""
    judgement = _judge_with_suite(whole.task, _judge_in_environment(whole, parts, outcomes, file), outcomes, file)
    if not (suspects := judgement.host_suspects):
        return judgement
    where, template = (
        suspects[0].outcome.where,
        replace(whole.task, imports_suite=judgement.counted[0].task.imports_suite),
    )
    for environment in file.other_environments:
        if judgement.wanted or judgement.blocks or not judgement.host_suspects:
            break
        if environment.soc == where.soc and environment.fingerprint != where.fingerprint:
            skipped = [each.name for each in judgement.host_suspects if each.name and each.blame is Blame.NEW_SKIP]
            is_complete = len(skipped) < len(judgement.host_suspects)
            tests = template.tests if is_complete else tuple(skipped)
            task = replace(template, step=Step.TEST, fingerprint=environment.fingerprint, tests=tests)
            other = _judge_variant(task, judgement, outcomes, file)
            if other.wanted:
                return Judgement(other.wanted, [], judgement.counted, [], suspects)
            judgement = _merge_environments(judgement, other, is_complete=is_complete)
    return replace(judgement, host_suspects=suspects)
