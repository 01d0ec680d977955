from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from bot.playground.events import CommentAction, CommentEvent

if TYPE_CHECKING:
    from bot.playground.pull import Pull


@dataclass(eq=False, slots=True)
class Comment:
    pull: Pull = field(repr=False)
    id: int
    author: str
    body: str
    created_at: float
    head: str = field(repr=False)
    parent: Comment | None = field(default=None, repr=False)
    on_line: bool = False
    # Set where this is the text of a GitHub review: COMMENTED, APPROVED or CHANGES_REQUESTED.
    review_state: str | None = None
    edits: int = 0
    edited_at: float | None = None
    resolved_at: float | None = None

    @property
    def updated_at(self) -> float:
        return self.edited_at or self.created_at

    @property
    def thread(self) -> Comment:
        return self.parent or self

    @property
    def replies(self) -> list[Comment]:
        return [comment for comment in self.pull.comments if comment.parent is self]

    async def edit(self, body: str, by: str | None = None) -> None:
        old_body, self.body = self.body, body
        self.edits += 1
        self.edited_at = self.pull.forge.now()
        await self.announce("edited", by, old_body)

    async def delete(self, by: str | None = None) -> None:
        """Its replies go with it."""
        self.pull.comments[:] = [other for other in self.pull.comments if self not in (other, other.parent)]
        del self.pull.repo.comments[self.id]
        await self.announce("deleted", by)

    async def resolve(self, by: str | None = None) -> None:
        self.thread.resolved_at = self.pull.forge.now()
        self.pull.touch()
        if not self.pull.has_open_threads:
            self.pull.record("resolved", by or self.author)
        await self.pull.forge.hooks.settle()

    async def announce(self, action: CommentAction, by: str | None = None, old_body: str = "") -> None:
        self.pull.touch()
        self.pull.forge.hooks.emit(self.pull.repo, CommentEvent(by or self.author, self, action, old_body))
        await self.pull.forge.hooks.settle()
