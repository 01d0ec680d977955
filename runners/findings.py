"""A failure, with whose fault it is: the PR's, the target's, the machine's, or nobody's."""

from dataclasses import dataclass
from enum import StrEnum

from runners import signatures
from runners.ledger import Outcome
from runners.protocol import CaseResult, Problem, Status


class Blame(StrEnum):
    PR = "pr"
    INTERMITTENT = "intermittent"
    """It fails in some runs, and not so on the base."""
    NEW_SKIP = "new_skip"
    """It passes on the base, and is skipped here."""
    UNSTEADY = "unsteady"
    """In an edited file: it failed with an error that a test can cause, and then passed."""
    STARVED = "starved"
    NO_CHIP = "no_chip"
    UNPROVEN = "unproven"
    """It fails on the target too, but nothing passed in this run, so the set-up may be at fault."""
    NOTHING_RAN = "nothing_ran"
    NO_TEST_FILES = "no_test_files"
    RULES = "rules"
    MACHINE = "machine"
    HOST = "host"
    """It fails so on both trees in one environment, and not in another. The results there count."""
    BROKEN = "broken"
    FLAKY = "flaky"

    @property
    def blocks(self) -> bool:
        return self not in (Blame.HOST, Blame.BROKEN, Blame.FLAKY)


class Evidence(StrEnum):
    """Why a failure counts as flaky."""

    BRANCH = "branch"
    PASSES = "passes"
    BASE = "base"


@dataclass(frozen=True, slots=True)
class Finding:
    blame: Blame
    outcome: Outcome
    case: CaseResult | None = None
    """None where the task failed as a whole."""
    on_base: Outcome | None = None
    evidence: Evidence | None = None
    flaky_at: float = 0
    run_count: int = 0
    failure_count: int = 0
    other_runners: tuple[str, ...] = ()
    """Runners with other environments, on which the failure was checked."""

    @property
    def name(self) -> str | None:
        return self.case.name if self.case else None

    @property
    def problem(self) -> Problem | None:
        return None if self.case else self.outcome.result.problem

    @property
    def headline(self) -> str:
        return (self.case or self.outcome.result).headline

    @property
    def signatures(self) -> tuple[str, ...]:
        """A crash or a timeout has none from the job, so its headline serves."""
        result = self.outcome.result
        header = self.case.phase if self.case else f"{result.problem} {result.timed_out_in!r}"
        return (self.case or result).signatures or (f"{header}\n{signatures.mask_incidentals(self.headline)}",)

    @property
    def suspect(self) -> str:
        """Words in this very failure that point at the machine."""
        result = self.outcome.result
        if self.case or not result.suspect:
            return self.case.suspect if self.case else ""
        return signatures.machine_sign(f"{result.headline}\n{result.detail}")


def failures(outcome: Outcome) -> list[Finding]:
    found = [Finding(Blame.PR, outcome, case) for case in outcome.cases(Status.FAILED).values()]
    if outcome.result.problem:
        blames = {Problem.MACHINE: Blame.MACHINE, Problem.RULES: Blame.RULES}
        found.append(Finding(blames.get(outcome.result.problem, Blame.PR), outcome))
    return found


def has_passed(outcome: Outcome, name: str | None) -> bool:
    """Whether the test `name`, which failed or skipped earlier in the run, passed. None stands for the whole file."""
    if name is not None:
        return name in outcome.cleared
    return outcome.result.problem is None and Status.PASSED in outcome.counts
