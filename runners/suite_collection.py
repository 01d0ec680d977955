"""Judging the collection of the whole suite in one process. Only errors that the base lacks block."""

from collections.abc import Sequence
from dataclasses import replace

from runners.blame import NEVER_EXCUSED, Wanted, settle
from runners.findings import Finding, failures
from runners.ledger import Outcome
from runners.protocol import Step, Task

HEAD, BASE = "head", "base"


def _list_new_errors(head: Outcome, base: Outcome) -> list[Finding]:
    if base.machines_fault:
        return failures(base)
    known = {(finding.name, finding.problem) for finding in failures(base)}
    # A base on which pytest stops has no list of errors to compare with.
    new = [] if base.result.problem else [f for f in failures(head) if (f.name, f.problem) not in known]
    return [replace(finding, on_base=base) for finding in new]


def judge_collection(outcomes: Sequence[Outcome], socs_by_cards: dict[int, tuple[str, ...]]) -> list[Finding] | Wanted:
    """`socs_by_cards` has the leases to try, in order: a file may fail to import only for lack of a device."""
    errors = list[Finding]()
    for cards, socs in socs_by_cards.items():
        head = settle(Wanted(Task(Step.COLLECT, ".", HEAD, cards), socs), outcomes)
        if isinstance(head, Wanted):
            return head
        if not head.result.failed or head.result.problem in NEVER_EXCUSED:
            return failures(head)
        task = Task(Step.COLLECT, ".", BASE, cards)
        base = settle(Wanted(task, (head.where.soc,), fingerprint=head.where.fingerprint), outcomes)
        if isinstance(base, Wanted):
            return base
        if not (errors := _list_new_errors(head, base)):
            break
    return errors
