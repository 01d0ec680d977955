"""Whether one test's failures are flaky or already broken, by its runs on the PR and on the base."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

from runners import signatures
from runners.baseline import digest_failure
from runners.findings import Blame, Evidence, Finding
from runners.ledger import FileSpec, Outcome
from runners.protocol import Problem
from runners.selection import Why

REQUIRED_PASSES = 5
MAX_HEAD_RUNS = 12
MAX_BASE_RUNS = 10
# How often a failure must repeat on the base. A flaky test fails there by chance, and a PR could hide behind that.
BASE_FAILURES_IF_FLAKY, BASE_FAILURES_IF_NEW = 5, 3


class NextRun(Enum):
    HEAD = auto()
    BASE = auto()


@dataclass(frozen=True, slots=True)
class Observation:
    """One test in one run. If it neither failed nor passed, it did not run."""

    outcome: Outcome
    failure: Finding | None
    passed: bool
    is_earlier: bool = False
    """It is from before a `retry` or a move of the base."""


def _is_same_failure(failure: Finding, twin: Finding, others: Sequence[Finding]) -> bool:
    """Whether `twin`, on the base, has all that `failure` has, apart from what differs in the base's `others`."""
    # A full disk or a held card would fail both trees alike.
    if failure.suspect or twin.suspect or (twin.outcome.result.suspect and not failure.outcome.result.suspect):
        return False
    return signatures.includes_all(twin.signatures, failure.signatures, [each.signatures for each in others])


def _are_all_on_base(failures: Sequence[Finding], twins: Sequence[Finding]) -> bool:
    return all(any(_is_same_failure(failure, twin, twins) for twin in twins) for failure in failures)


def _get_flaky_time(failures: Sequence[Finding], file: FileSpec) -> float:
    """Return when all of `failures` had last been flaky on the branch, or 0."""
    return min(file.get_baseline(f.outcome).flaky.get(digest_failure(f.name, f.signatures), 0) for f in failures)


def _count_required_base_failures(failure: Finding, file: FileSpec, *, is_flaky: bool) -> int:
    if is_flaky:
        return BASE_FAILURES_IF_FLAKY
    baseline = file.get_baseline(failure.outcome)
    last_pass = baseline.last_pass if failure.case and failure.name not in baseline.failing else None
    return BASE_FAILURES_IF_NEW if last_pass and last_pass.fingerprint == failure.outcome.where.fingerprint else 1


def _judge_intermittent(head: Sequence[Observation], base: Sequence[Observation], file: FileSpec) -> Finding | NextRun:
    failures = [each.failure for each in head if each.failure]
    finding = replace(failures[-1], run_count=len(head), failure_count=len(failures))
    passes = [each.passed for each in head]
    if flaky_at := _get_flaky_time(failures, file):
        return replace(finding, blame=Blame.FLAKY, evidence=Evidence.BRANCH, flaky_at=flaky_at)
    if passes[-REQUIRED_PASSES:] == [True] * REQUIRED_PASSES:
        return replace(finding, blame=Blame.FLAKY, evidence=Evidence.PASSES)
    twins = [each.failure for each in base if each.failure]
    if _are_all_on_base(failures, twins):
        return replace(finding, blame=Blame.FLAKY, evidence=Evidence.BASE, on_base=twins[-1].outcome)
    if all(passes[passes.index(True) :]) and len(head) < MAX_HEAD_RUNS:
        return NextRun.HEAD
    if len(base) < MAX_BASE_RUNS and not any(failure.suspect for failure in failures):
        return NextRun.BASE
    return replace(finding, blame=Blame.INTERMITTENT, on_base=base[-1].outcome if base else None)


def _judge_persistent(head: Sequence[Observation], base: Sequence[Observation], file: FileSpec) -> Finding | NextRun:
    failures, twins = ([each.failure for each in side if each.failure] for side in (head, base))
    finding, is_on_base = failures[-1], _are_all_on_base(failures, twins)
    is_flaky = bool(_get_flaky_time(failures, file)) or (is_on_base and any(each.passed for each in base))
    # A timeout is never flaky, so a rerun would hold the devices for nothing.
    if finding.problem is not Problem.TIMEOUT and len(head) <= (REQUIRED_PASSES if is_flaky else 1):
        return NextRun.HEAD
    if finding.suspect:
        return finding
    if not base:
        return NextRun.BASE
    finding = replace(finding, on_base=base[-1].outcome)
    if len(twins) < len(base):
        return finding
    if not is_on_base:
        # If the message differs from run to run, a second run on the base shows which of its words do.
        varies = len({failure.signatures for failure in failures}) > 1
        is_close = signatures.have_same_headers(finding.signatures, twins[0].signatures)
        return NextRun.BASE if varies and is_close and len(base) == 1 else finding
    if len(base) < _count_required_base_failures(finding, file, is_flaky=is_flaky):
        return NextRun.BASE
    return replace(finding, blame=Blame.BROKEN)


def judge_failures(head: Sequence[Observation], base: Sequence[Observation], file: FileSpec) -> Finding | NextRun:
    """Return the finding for one test, or the run that it needs first. `head` begins with its first failure."""
    failures, has_passed = [each.failure for each in head if each.failure], any(each.passed for each in head)
    finding = failures[-1]
    if file.is_edited(finding.name or finding.outcome.result.timed_out_in or None):
        recent = [each.failure for each in head if each.failure and not each.is_earlier]
        if not has_passed or not all(failure.suspect for failure in recent):
            return finding
        if any(signatures.may_be_the_tests(failure.suspect) for failure in recent):
            return replace(finding, blame=Blame.UNSTEADY)
    if file.reason.why is Why.SUITE:
        if has_passed:
            return replace(finding, blame=Blame.FLAKY, evidence=Evidence.BRANCH, flaky_at=finding.outcome.at)
        return NextRun.HEAD if len(head) == 1 and finding.problem is not Problem.TIMEOUT else finding
    if file.reason.why is Why.RULES and base and base[-1].outcome.result.problem is Problem.RULES:
        # The file runs only because the PR repairs the rules, and could not run before.
        return replace(finding, blame=Blame.BROKEN)
    return (_judge_intermittent if has_passed else _judge_persistent)(head, base, file)
