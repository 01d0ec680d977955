from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal


@dataclass(slots=True)
class Quirks:
    """Ways in which a live forge varies, or may. Each can be changed at any time."""

    hooks: Literal["send", "drop", "hold"] = "send"
    logs_pushes: bool = True
    # REST keeps showing the head from before a force push, until this is switched off or a plain push follows.
    stale_head: bool = False
    latency: float = 0
    outage: bool = False
    calls_per_minute: int | None = None
    calls_per_hour: int | None = None
    comments_after_merge: bool = True
    # GitCode: the reply to a new comment lacks its note id.
    omit_note_id: bool = False
    # 405, 409, "400/405" or "400/409" (a 400 that wraps the other code), or 200 (with `merged: false`).
    refusal_style: int | str = 405
    # Gitee: each pull request needs one native review and one native test.
    native_gates: bool = False
    # Gitee: False is an enterprise in which only its admins create labels.
    may_create_labels: bool = True
    discussions_must_be_resolved: bool = False
    may_merge_own_pulls: bool = True
    allowed_merge_methods: Collection[str] = ("merge", "squash", "rebase")
