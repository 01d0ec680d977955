"""The labels that show a verdict."""

from collections.abc import Iterator

from handlers import labels
from handlers.gates.content import lacks_issue
from handlers.snapshot import Snapshot
from handlers.verdict import Verdict
from runners.report import RunState

TEST_LABELS = {
    RunState.WAITING: "running",
    RunState.RUNNING: "running",
    RunState.PASSED: "passed",
    RunState.FAILED: "failed",
}


def _review_labels(snapshot: Snapshot, verdict: Verdict) -> Iterator[str]:
    review, rules = verdict.review, snapshot.policy.rules
    if rules.counting == "label" and rules.lgtm_need_nums > 1:
        yield from (f"{labels.LGTM}-{login}"[: snapshot.label_limit] for login in review.reviewers)
    elif review.has_lgtm:
        yield labels.LGTM
    if review.has_approve:
        yield labels.APPROVED
    if review.keepers:
        yield labels.KEEPER_APPROVED


def _cla_labels(snapshot: Snapshot, verdict: Verdict) -> set[str]:
    if not snapshot.cla or not (check := verdict.named("cla")):
        return set()
    yes, no = f"{snapshot.cla.label_prefix}/yes", f"{snapshot.cla.label_prefix}/no"
    if check.unknown:
        return {yes, no} & snapshot.pull.labels
    return {yes if check.passed else no}


def _test_labels(snapshot: Snapshot, verdict: Verdict, inherited_pass: bool) -> set[str]:
    if not (settings := snapshot.policy.rules.tests):
        return set()
    if verdict.testing and (state := verdict.testing.state) and state in TEST_LABELS:
        return {f"{settings.label_prefix}-{TEST_LABELS[state]}"}
    return {f"{settings.label_prefix}-passed"} & snapshot.pull.labels if inherited_pass else set()


def wanted_labels(snapshot: Snapshot, verdict: Verdict, *, inherited_pass: bool = False) -> frozenset[str]:
    """Every label that the PR should carry. `inherited_pass` keeps the one from the CI that ran before us."""
    orders = snapshot.orders
    shown = {
        labels.HOLD: bool(orders.holds or orders.objections),
        labels.NEEDS_SQUASH: labels.needs_squash(snapshot),
        labels.NEEDS_ISSUE: lacks_issue(snapshot),
        **{label: orders.method == method for method, label in labels.METHODS.items()},
    }
    return frozenset().union(
        (label for label in snapshot.pull.labels if not labels.is_output(label, snapshot)),
        (label for label, applies in shown.items() if applies),
        _review_labels(snapshot, verdict),
        _cla_labels(snapshot, verdict),
        _test_labels(snapshot, verdict, inherited_pass),
    )
