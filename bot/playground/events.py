"""What happens on the forge. Dialects turn events into webhooks and log entries."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from bot.playground.comment import Comment
    from bot.playground.pull import Pull
    from bot.playground.repo import Repo
    from bot.playground.storage import Commit

NO_COMMIT = "0" * 40

PullAction = Literal[
    "opened",
    "pushed",
    "retargeted",
    "edited",
    "closed",
    "reopened",
    "merged",
    "labeled",
    "unlabeled",
    "linked",
    "resolved",
]
CommentAction = Literal["created", "edited", "deleted"]


class Refused(Exception):
    """The forge will not do this. A dialect words it as an error reply."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.message = message


@dataclass(frozen=True, slots=True)
class PullEvent:
    """`before` and `after` are the heads of a push, or the branches of a retarget."""

    id: int
    at: float
    by: str
    pull: Pull
    action: PullAction
    before: str = ""
    after: str = ""
    commits: Sequence[Commit] = ()
    forced: bool = False
    labels: Sequence[str] = ()
    edits: Mapping[str, tuple[object, object]] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class CommentEvent:
    by: str
    comment: Comment
    action: CommentAction
    old_body: str = ""


@dataclass(frozen=True, slots=True)
class BranchEvent:
    by: str
    repo: Repo
    branch: str
    before: str
    after: str

    async def commits(self) -> list[Commit]:
        if NO_COMMIT in (self.before, self.after):
            return []
        return await self.repo.storage.log(f"{self.before}..{self.after}")


Event = PullEvent | CommentEvent | BranchEvent
