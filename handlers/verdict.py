"""The one decision: whether a PR may merge, as a tree that says why."""

from dataclasses import dataclass

from handlers.gates import cla, content, outside_labels, votes
from handlers.gates.check import Check
from handlers.gates.tests import Testing, tests_pass
from handlers.review.tally import Review
from handlers.snapshot import Snapshot


@dataclass(frozen=True, slots=True)
class Verdict:
    review: Review
    testing: Testing | None
    """None where tests are not ours, or there is nothing to merge."""
    checks: tuple[Check, ...]

    @property
    def blockers(self) -> list[Check]:
        return [check for check in self.checks if not check.passed]

    @property
    def ready(self) -> bool:
        return not self.blockers

    @property
    def waits_only_for_tests(self) -> bool:
        return all(check.name == "tests" for check in self.blockers)

    def named(self, name: str) -> Check | None:
        return next((check for check in self.checks if check.name == name), None)


def decide(snapshot: Snapshot, review: Review, testing: Testing | None) -> Verdict:
    checks = (
        *content.mergeable(snapshot),
        *content.check_submodule_pins(snapshot),
        *content.rules_stay_readable(snapshot),
        *content.holds(snapshot),
        *content.check_objections(snapshot),
        *cla.cla_signed(snapshot),
        *votes.modules_reviewed(snapshot, review),
        *votes.keeper(snapshot, review),
        *tests_pass(snapshot, testing),
        *content.linked_issue(snapshot),
        *outside_labels.outside_labels(snapshot),
        *content.forge_obstacles(snapshot),
    )
    return Verdict(review, testing, checks)
