"""The judge of a soak. It reads the forge's history and repository, and the log that the tests wrote.

It imports nothing from bot, handlers or runners, and knows of the repository only what `project` and `witness` say.
"""

from dataclasses import dataclass

from tests.soak.oracle import cards, excuses, landings, manners, progress
from tests.soak.oracle.evidence import Evidence, Finding
from tests.soak.witness import MISSING_PACKAGE

CHECKS = (
    landings.reviewed_and_verified,
    excuses.check_flaky_excuses,
    landings.never_red,
    landings.each_once,
    progress.deserving_merged,
    progress.repeats_were_needed,
    progress.failures_were_real,
    manners.one_status,
    manners.labels_steady,
    manners.labels_true,
    cards.never_shared,
)


@dataclass(frozen=True)
class Verdict:
    findings: list[Finding]
    figures: dict[str, int]


def judge(folder):
    evidence = Evidence(folder)
    findings = [finding for check in CHECKS for finding in check(evidence)]
    pulls = evidence.pulls.values()
    counted = {
        "PRs": len(pulls),
        "merged": sum(bool(pull.merge) for pull in pulls),
        "votes": sum(len(pull.votes) for pull in pulls),
        "tests run": len(evidence.runs),
        "tests failed": sum(bool(run["failure"]) for run in evidence.runs),
        "tests that lacked a package": sum(run["failure"] == MISSING_PACKAGE for run in evidence.runs),
    }
    return Verdict(findings, counted | evidence.figures)
