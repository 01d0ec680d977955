"""Who may start tests, and the gate on their result."""

from collections.abc import Iterator
from dataclasses import dataclass

from handlers.commands.declaration import Role
from handlers.files.kinds import DUKOU_FILE
from handlers.gates.check import Check
from handlers.policy import TestsOrigin
from handlers.review.proof import same_target
from handlers.review.tally import Review
from handlers.snapshot import Snapshot
from handlers.texts import Text, say
from handlers.texts.markup import listing, plain
from runners.report import RunReport, RunState


@dataclass(frozen=True, slots=True)
class Testing:
    needed: bool = True
    report: RunReport | None = None
    notes: tuple[Text, ...] = ()
    on_top_of: tuple[int, ...] = ()
    """PRs ahead in the merge queue. Until they have merged, a failure is not this PR's."""
    blocker: Text | None = None
    """Why the rules cannot test the PR."""
    needs_target_rules: bool = True
    """It needs a run under the target branch's rules."""
    needs_own_rules: bool = False
    """It changes `tests:`, and needs a run under the result. That starts after the first, once it is fully voted."""
    uses_own_rules: bool = False
    """`report` is of that second run."""

    @property
    def awaits_own_rules(self) -> bool:
        is_first_run_done = not self.needs_target_rules or self.state is RunState.PASSED
        return self.needs_own_rules and not self.uses_own_rules and is_first_run_done

    @property
    def state(self) -> RunState | None:
        if not self.needed:
            return RunState.PASSED
        state = self.report.state if self.report else None
        return RunState.RUNNING if state is RunState.FAILED and self.on_top_of else state

    @property
    def under_way(self) -> bool:
        return self.state is not None and self.state.going


def changes_test_rules(snapshot: Snapshot) -> bool:
    edit, policy = snapshot.rules_edit, snapshot.policy
    if not edit or not edit.tests_origin or DUKOU_FILE not in snapshot.content.landing_paths:
        return False
    adds_settings = policy.tests_origin is TestsOrigin.MISSING and edit.tests_origin is TestsOrigin.CONFIGURED
    return adds_settings or edit.tests != policy.rules.tests


def is_trusted(snapshot: Snapshot) -> bool:
    policy, author = snapshot.policy, snapshot.author
    is_listed = author in policy.ownership.everyone or author in policy.rules.trusted_authors
    return (snapshot.author_has_merged or is_listed) and not snapshot.is_author_unconfirmed


def is_stopped(snapshot: Snapshot) -> bool:
    """A `stop` also holds back the run that full votes would start, until a push or another vote."""
    stop = snapshot.orders.stop
    return (
        stop is not None
        and stop.moment.after.moves == snapshot.trail.moves
        and all(vote.order <= stop.order for vote in snapshot.orders.votes)
    )


def may_run(snapshot: Snapshot, review: Review) -> bool:
    asked = [said for said in snapshot.orders.go_aheads if same_target(said.moment, snapshot.trail)]
    if asked and is_trusted(snapshot):
        return True
    if any(Role.OWNER in said.roles and snapshot.is_unchanged_since(snapshot.head_of(said)) for said in asked):
        return True
    return review.complete and not is_stopped(snapshot)


def _why_not_started(snapshot: Snapshot) -> Text:
    if snapshot.content.tree is None:
        return say("gates.tests_need_merge")
    if is_stopped(snapshot):
        return say("gates.tests_stopped")
    if is_trusted(snapshot) or not snapshot.orders.go_aheads:
        return say("gates.tests_not_asked")
    ownership = snapshot.policy.ownership
    people = sorted(ownership.root.committers or ownership.everyone)
    return say("gates.tests_need_owner", people=listing(map(plain, people), 5))


def tests_pass(snapshot: Snapshot, testing: Testing | None) -> Iterator[Check]:
    if testing is None:
        return
    if testing.blocker:
        yield Check("tests", False, testing.blocker)
    elif testing.awaits_own_rules:
        yield Check("tests", False, say("gates.tests_stopped" if is_stopped(snapshot) else "gates.tests_own_rules"))
    elif not testing.needed:
        yield Check("tests", True, say("gates.tests_not_needed"))
    elif testing.state in (None, RunState.STOPPED):
        yield Check("tests", False, _why_not_started(snapshot))
    elif testing.under_way and testing.on_top_of and testing.report:
        key = "gates.tests_on_top" if testing.report.state.going else "gates.tests_fail_on_top"
        yield Check("tests", False, say(key, ahead=listing(f"!{number}" for number in testing.on_top_of)))
    elif testing.under_way:
        yield Check("tests", False, say("gates.tests_running"))
    else:
        passed = testing.state is RunState.PASSED
        yield Check("tests", passed, say("gates.tests_passed" if passed else "gates.tests_failed"))
