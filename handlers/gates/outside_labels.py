"""Gates on the labels that other systems and people set."""

from collections.abc import Iterator

from handlers.gates.check import Check
from handlers.labels import NEEDS_SQUASH, is_output, needs_squash
from handlers.review.proof import head_at, same_target
from handlers.rules import LabelRule
from handlers.snapshot import Snapshot
from handlers.texts import Text, say
from handlers.texts.markup import code, listing, plain


def _who(rule: LabelRule) -> Text:
    if rule.operators:
        return say("gates.operators", people=listing(map(plain, sorted(rule.operators))))
    return say("gates.anyone_with_rights")


def _required(snapshot: Snapshot, rule: LabelRule) -> Check:
    mark = snapshot.label_marks.get(rule.label)
    if rule.label not in snapshot.pull.labels:
        state = "missing"
    elif mark is None:
        state = "unlogged"
    elif rule.operators and mark.by not in rule.operators:
        state = "wrong_account"
    elif not same_target(mark.moment, snapshot.trail) or head_at(mark.moment, snapshot.trail) != snapshot.content.head:
        state = "stale"
    else:
        state = "present"
    reason = say(f"gates.label_{state}", label=code(rule.label), who=_who(rule), by=plain(mark.by) if mark else "")
    return Check("label", state == "present", reason, unknown=state == "unlogged")


def gating_labels(snapshot: Snapshot) -> frozenset[str]:
    rules = snapshot.policy.rules
    traced = [*rules.require_labels, *(rule for rule in rules.block_labels if rule.operators)]
    return frozenset(rule.label for rule in traced if not is_output(rule.label, snapshot))


def outside_labels(snapshot: Snapshot) -> Iterator[Check]:
    rules = snapshot.policy.rules
    yield from (_required(snapshot, rule) for rule in rules.require_labels if not is_output(rule.label, snapshot))
    for rule in rules.block_labels:
        if rule.label == NEEDS_SQUASH and needs_squash(snapshot):
            yield Check("label", False, say("gates.squash_first", most=rules.commits_threshold))
        elif rule.label in snapshot.pull.labels and not is_output(rule.label, snapshot):
            mark = snapshot.label_marks.get(rule.label)
            if not rule.operators or mark is None or mark.by in rule.operators:
                yield Check("label", False, say("gates.label_blocks", label=code(rule.label), who=_who(rule)))
