"""One status comment, and labels that change for a reason and end up true."""

from tests.soak.oracle.evidence import Finding
from tests.soak.oracle.review import counted_votes, lacks
from tests.soak.status import asked_to_repeat

TESTS = "ci-pipeline-"


def one_status(evidence):
    for pull in evidence.pulls.values():
        made = {event.id for event in pull.statuses}
        left = made - {event.id for event in pull.did("comment deleted")}
        evidence.figures["second status comments, since deleted"] += len(made - left)
        if len(left) != 1:
            yield Finding("status", f"!{pull.number} has {len(left)} status comments", may_pass=True)


def _may_remove(event, label):
    """Whether something that a person did to a PR is a reason for the bot to take this label off."""
    if event.what == "labeled":
        return label in event.labels
    if label == "do-not-merge/hold":
        return event.clears_objection()
    if label.startswith("cla/"):
        return False
    takes_back = event.what in ("comment edited", "comment deleted") or event.body.endswith(" cancel")
    interrupts = event.what == "closed" or event.says("stop")
    return event.what in ("pushed", "retargeted") or takes_back or (interrupts and label.startswith(TESTS))


def _stirrings_of_queue(evidence, pull):
    """The merge queue may test an approved PR again when it joins, and whenever its branch or those ahead change."""
    if not (approvals := [vote.at for vote in pull.votes if vote.body.startswith("/approve")]):
        return []
    targets = {event.target for event in pull.events}
    others = (event for other in evidence.pulls.values() if other is not pull for event in other.of_bot)
    stirrings = [event for event in others if event.what == "unlabeled" and event.target in targets]
    stirrings += [move for target in targets for move in evidence.moves[target]]
    return [*approvals, *(event.at for event in stirrings if event.at > approvals[0])]


def labels_steady(evidence):
    """A label may come back only as often as there was a reason for it to go."""
    for pull in evidence.pulls.values():
        added = [(label, event.at) for event in pull.of_bot if event.what == "labeled" for label in event.labels]
        for label in sorted({label for label, _ in added}):
            if not (returns := [at for name, at in added if name == label][1:]):
                continue
            reasons = [event.at for event in pull.of_people if _may_remove(event, label)]
            reasons += _stirrings_of_queue(evidence, pull) if label.startswith(TESTS) else []
            reasons += evidence.list_revert_times(pull) if label in ("lgtm", "approved") else []
            if any(sum(reason < at for reason in reasons) < count for count, at in enumerate(returns, 1)):
                yield Finding("flap", f"!{pull.number} had {label} removed and added again for no reason")


def labels_true(evidence):
    for pull in evidence.pulls.values():
        labels, untrue = pull.labels(), {f"{TESTS}running"} & pull.labels()
        if pull.is_open():
            short = lacks(counted_votes(evidence.git, pull, pull.state())).keys()
            untrue |= labels & short
            untrue |= set() if asked_to_repeat(pull.status()) else {"lgtm", "approved"} - short - labels
            is_blocked = pull.is_held() or bool(pull.get_objections())
            untrue |= {"do-not-merge/hold"} if is_blocked != ("do-not-merge/hold" in labels) else set()
        if untrue:
            yield Finding("labels", f"!{pull.number} ends with {sorted(untrue)} wrong", may_pass=True)
