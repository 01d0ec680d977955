from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal

from bot.playground.changes import Change, Files, Person
from bot.playground.comment import Comment
from bot.playground.events import PullAction, PullEvent, Refused
from bot.playground.merging import land
from bot.playground.storage import Size

if TYPE_CHECKING:
    from bot.playground.forge import Playground
    from bot.playground.repo import Repo

DRAFT_PREFIX = "[WIP]"


@dataclass(slots=True)
class Gate:
    """A native review or test. Until `needed` is set, the repository's own number applies."""

    needed: int | None = None
    people: set[str] = field(default_factory=set)
    passed: set[str] = field(default_factory=set)
    forced: bool = False


@dataclass(eq=False, slots=True, repr=False)
class Pull:
    repo: Repo
    id: int
    number: int
    author: str
    title: str
    body: str
    target: str
    branch: str
    head: str
    created_at: float
    updated_at: float
    from_fork: bool = True
    state: Literal["open", "closed", "merged"] = "open"
    marked_draft: bool = False
    labels: set[str] = field(default_factory=set)
    comments: list[Comment] = field(default_factory=list)
    log: list[PullEvent] = field(default_factory=list)
    issues: list[int] = field(default_factory=list)
    gates: dict[str, Gate] = field(default_factory=dict)
    fork_deleted: bool = False
    closed_at: float | None = None
    merges: int = 0
    merged_by: str | None = None
    merge_commit: str | None = None
    base_at_merge: str | None = None
    refuse_merge: str | None = None
    before_merge: Callable[[], Awaitable[object]] | None = None
    _stale_head: str | None = None
    # A head that cannot conflict, so that listing thousands of idle pull requests needs no trial merges.
    conflict_free_head: str | None = None

    def __repr__(self) -> str:
        return f"<Pull {self.repo.name}#{self.number} {self.state} at {self.head[:8]}>"

    @property
    def forge(self) -> Playground:
        return self.repo.forge

    @property
    def ref(self) -> str:
        return f"{self.forge.dialect.pull_refs}/{self.number}/head"

    @property
    def base(self) -> str:
        return self.base_at_merge or self.repo.branches.get(self.target, self.head)

    @property
    def shown_head(self) -> str:
        """The head according to REST."""
        return self._stale_head if self._stale_head and self.forge.quirks.stale_head else self.head

    @property
    def source_name(self) -> str:
        return f"{self.author}/{self.repo.slug}" if self.from_fork else self.repo.name

    @property
    def source_missing(self) -> bool:
        return self.fork_deleted if self.from_fork else self.branch not in self.repo.branches

    @property
    def merged(self) -> bool:
        return self.state == "merged"

    @property
    def merged_at(self) -> float | None:
        return self.closed_at if self.merged else None

    @property
    def draft(self) -> bool:
        return self.marked_draft or self.title.startswith(DRAFT_PREFIX)

    @property
    def has_open_threads(self) -> bool:
        return any(comment.on_line and not comment.thread.resolved_at for comment in self.comments)

    @property
    def label_history(self) -> list[tuple[str, str, str]]:
        verbs = {"labeled": "add", "unlabeled": "remove"}
        return [(verbs[event.action], name, event.by) for event in self.log for name in event.labels]

    def gate(self, name: str) -> Gate:
        return self.gates.setdefault(name, Gate())

    def passes_needed(self, name: str) -> int:
        needed = self.gate(name).needed
        return int(self.forge.quirks.native_gates) if needed is None else needed

    def has_passed(self, name: str) -> bool:
        gate = self.gate(name)
        return gate.forced or len(gate.passed & gate.people) >= self.passes_needed(name)

    async def conflicts(self) -> bool:
        if self.state != "open" or self.head == self.conflict_free_head:
            return False
        return await self.repo.storage.merged_tree(self.base, self.head) is None

    async def size(self) -> Size:
        return await self.repo.storage.size(self.base, self.head)

    async def push(
        self,
        files: Files,
        by: str | None = None,
        email: str | None = None,
        committer_email: str | None = None,
        message: str | None = None,
        date: datetime | float | None = None,
    ) -> str:
        return await self.push_commits([Change(files, email, message, committer_email, date=date)], by)

    async def push_commits(self, changes: Sequence[Change], by: str | None = None) -> str:
        return await self._push(lambda: self.repo.write(changes, self.head, by or self.author), by)

    async def force_push(self, sha: str, by: str | None = None) -> str:
        return await self._push(lambda: self.repo.tip(sha), by)

    async def squash(self) -> str:
        async def squashed() -> str:
            storage, author = self.repo.storage, Person.of(self.author, self.forge.now())
            commits = await storage.log(f"{self.base}..{self.head}")
            start = await storage.git.text("merge-base", self.base, self.head)
            message = "\n".join([self.title, "", *(f"* {commit.subject}" for commit in commits)])
            return await storage.commit_tree(commits[-1].tree, [start], message, commits[0].author, author)

        return await self._push(squashed)

    async def rebase(self) -> str:
        author = Person.of(self.author, self.forge.now())
        return await self._push(lambda: self.repo.storage.rebase(self.head, self.base, author))

    async def _push(self, build: Callable[[], Awaitable[str]], by: str | None = None) -> str:
        async with self.repo.changing():
            if self.merged:
                raise Refused(405, "The pull request is already merged.")
            head = await build()
            if self.from_fork:
                await self.move_head(head, by or self.author)
            else:
                await self.repo.move_branch(self.branch, head, by or self.author)
        return head

    async def move_head(self, head: str, by: str) -> None:
        if (before := self.head) == head:
            return
        commits = await self.repo.storage.log(head, f"^{before}", f"^{self.base}")
        forced = not any(before in commit.parents for commit in commits)
        await self.repo.storage.set_ref(self.ref, head)
        self._stale_head = self.shown_head if forced and self.forge.quirks.stale_head else None
        self.head = head
        self.record("pushed", by, before=before, after=head, commits=commits, forced=forced)

    async def retarget(self, branch: str, by: str | None = None) -> None:
        self.repo.require_branch(branch)
        before, self.target = self.target, branch
        await self._did("retargeted", by, before=before, after=branch)

    async def edit(
        self, title: str | None = None, body: str | None = None, draft: bool | None = None, by: str | None = None
    ) -> None:
        before = {"title": self.title, "body": self.body, "draft": self.draft}
        self.title = self.title if title is None else title
        self.body = self.body if body is None else body
        self.marked_draft = self.marked_draft if draft is None else draft
        if edits := {name: (old, getattr(self, name)) for name, old in before.items() if old != getattr(self, name)}:
            await self._did("edited", by, edits=edits)

    async def close(self, by: str | None = None) -> None:
        if self.state == "open":
            self.state, self.closed_at = "closed", self.forge.now()
            await self._did("closed", by)

    async def reopen(self, by: str | None = None) -> None:
        if self.state == "closed":
            self.state, self.closed_at = "open", None
            await self._did("reopened", by)

    async def delete_fork(self) -> None:
        """The pull request stays open, and keeps its ref, but cannot merge. No webhook tells of it."""
        self.fork_deleted = True
        self.touch()

    async def delete_author(self) -> None:
        """The account disappears from everything that it wrote. No webhook tells of it."""
        self.forge.deleted_users.add(self.author)
        self.touch()

    async def merge_by_hand(self, by: str = "admin", method: str = "merge") -> str:
        async with self.repo.changing():
            return await land(self, by, method)

    async def comment(
        self,
        body: str,
        by: str | None = None,
        reply_to: Comment | None = None,
        on_line: bool = False,
        review_state: str | None = None,
    ) -> Comment:
        comment = self.add_comment(by or self.author, body, self.forge.now())
        comment.parent = reply_to.thread if reply_to else None
        comment.on_line = reply_to.on_line if reply_to else on_line
        comment.review_state = review_state
        await comment.announce("created")
        return comment

    async def review(self, body: str, by: str, state: str = "COMMENTED") -> Comment:
        """A review on GitHub, and a plain comment elsewhere."""
        return await self.comment(body, by, review_state=state)

    def add_comment(self, by: str, body: str, at: float) -> Comment:
        comment = Comment(self, self.forge.next_id(), by, body, at, self.head)
        self.comments.append(comment)
        self.repo.comments[comment.id] = comment
        return comment

    async def add_label(self, name: str, by: str | None = None) -> None:
        await self.add_labels([name], by)

    async def remove_label(self, name: str, by: str | None = None) -> None:
        await self.remove_labels([name], by)

    async def add_labels(self, names: Iterable[str], by: str | None = None) -> None:
        if new := [name for name in dict.fromkeys(names) if name not in self.labels]:
            self.labels.update(new)
            self.repo.labels.update(new)
            await self._did("labeled", by, labels=new)

    async def remove_labels(self, names: Iterable[str], by: str | None = None) -> None:
        if present := [name for name in dict.fromkeys(names) if name in self.labels]:
            self.labels.difference_update(present)
            await self._did("unlabeled", by, labels=present)

    async def link_issue(self) -> int:
        """Link a new issue, and return its number."""
        self.issues.append(number := self.forge.next_id())
        if self.forge.dialect.links_issues_by_text:
            await self.edit(body=f"{self.body}\n\nFixes #{number}".lstrip())
        await self._did("linked", None, after=str(number))
        return number

    def touch(self) -> None:
        self.updated_at = self.forge.now()

    def record(self, action: PullAction, by: str, **details: Any) -> None:
        self.touch()
        event = PullEvent(self.forge.next_id(), self.updated_at, by, self, action, **details)
        if action != "pushed" or self.forge.quirks.logs_pushes:
            self.log.append(event)
        self.forge.hooks.emit(self.repo, event)

    async def _did(self, action: PullAction, by: str | None, **details: Any) -> None:
        self.record(action, by or self.author, **details)
        await self.forge.hooks.settle()
