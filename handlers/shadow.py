"""Where our verdict on review and CLA differs from the labels of the robot that is still in charge."""

from collections.abc import Iterator

from handlers import labels
from handlers.plan import wanted_labels
from handlers.snapshot import Snapshot
from handlers.verdict import Verdict


def _why_review(verdict: Verdict) -> list[str]:
    review = verdict.review
    counts = [
        f"{tally.module.name}: {kind} {len(count.voters)} of {count.need} ({', '.join(count.voters) or 'nobody'})"
        for tally in review.modules
        for kind, count in tally.counts.items()
    ]
    lapses = [f"{', '.join(lapse.modules)} changed after {', '.join(lapse.logins)} voted" for lapse in review.lapses]
    return [*(counts or ["nothing to merge"]), *lapses, *(note.render() for note in review.notes)]


def differences(snapshot: Snapshot, verdict: Verdict) -> Iterator[str]:
    ours, cla = wanted_labels(snapshot, verdict), verdict.named("cla")
    for label in sorted(ours ^ snapshot.pull.labels):
        if label in (labels.LGTM, labels.APPROVED) or label.startswith(f"{labels.LGTM}-"):
            reasons = _why_review(verdict)
        elif cla and snapshot.cla and label.startswith(f"{snapshot.cla.label_prefix}/"):
            reasons = [check.reason.render() for check in cla.parts or [cla]]
        else:
            continue
        side = "dukou would set it, the robot has not" if label in ours else "the robot has set it, dukou would not"
        yield f"{label}: {side}. {'; '.join(reasons[:12])}"
