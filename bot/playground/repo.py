import asyncio
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from bot.playground.changes import Change, Files, summary_of
from bot.playground.comment import Comment
from bot.playground.events import NO_COMMIT, BranchEvent, Refused
from bot.playground.hooks import Hook
from bot.playground.pull import Pull
from bot.playground.storage import Storage

if TYPE_CHECKING:
    from bot.playground.forge import Playground

ROLES = ("none", "read", "report", "write", "maintain", "admin")
IDLE_SECONDS = 10 * 24 * 3600


class Repo:
    """`members` maps logins to `ROLES`, and the bot starts as an admin. Unless `private`, anyone may fetch."""

    def __init__(self, forge: Playground, name: str, path: Path, default_branch: str) -> None:
        self.forge = forge
        self.name = name
        self.owner, self.slug = name.split("/")
        # GitCode and Gitee show this as `name`, and it is not what URLs take.
        self.display_name = f"{self.slug.title()}-Project"
        self.path = path
        self.default_branch = default_branch
        self.created_at = forge.now()
        self.storage = Storage(path, default_branch)
        self.private = True
        self.branches: dict[str, str] = {}
        self.protected: set[str] = set()
        self.members = {forge.bot_login: "admin"}
        self.labels: set[str] = set()
        self.label_colors: dict[str, str] = {}
        self.hooks: list[Hook] = []
        self.pulls: dict[int, Pull] = {}
        self.comments: dict[int, Comment] = {}
        self._lock = asyncio.Lock()

    @property
    def web_url(self) -> str:
        return f"{self.forge.web_url}/{self.name}"

    def role_of(self, login: str) -> str:
        return next((role for member, role in self.members.items() if member.lower() == login.lower()), "none")

    def allows(self, login: str, role: str) -> bool:
        return ROLES.index(self.role_of(login)) >= ROLES.index(role)

    def require_branch(self, branch: str) -> str:
        if branch not in self.branches:
            raise Refused(404, f"Branch {branch} does not exist.")
        return self.branches[branch]

    async def tip(self, branch: str | None = None) -> str:
        return (await self.storage.commit(branch or self.default_branch)).sha

    async def read(self, path: str, branch: str | None = None) -> str | None:
        return await self.storage.read(branch or self.default_branch, path)

    async def git(self, *args: str) -> str:
        """Any git command, with its output stripped. A branch that it moves counts as pushed."""
        async with self.changing():
            printed = await self.storage.git.text(*args)
            await self.notice_pushes("admin")
        return printed

    async def commit(
        self, files: Files, branch: str | None = None, message: str | None = None, by: str = "admin"
    ) -> str:
        """Push one commit straight to a branch, protected or not."""
        branch = branch or self.default_branch
        async with self.changing():
            parent = self.require_branch(branch) if self.branches else None
            sha = await self.write([Change(files, message=message)], parent, by)
            await self.move_branch(branch, sha, by)
        return sha

    async def create_branch(self, name: str, start: str | None = None) -> None:
        async with self.changing():
            await self.move_branch(name, await self.tip(start), "admin")

    async def open_pr(
        self,
        by: str,
        files: Files,
        title: str | None = None,
        body: str = "",
        target: str | None = None,
        email: str | None = None,
        message: str | None = None,
        committer_email: str | None = None,
        date: datetime | float | None = None,
        start: str | None = None,
        draft: bool = False,
    ) -> Pull:
        """Open a pull request from a fork, with one commit on top of `start` or of the target."""
        target, title = target or self.default_branch, title or summary_of(files)
        async with self.changing():
            parent = await self.tip(start) if start else self.require_branch(target)
            head = await self.write([Change(files, email, message or title, committer_email, date=date)], parent, by)
            pull = self._new_pull(self._next_number(), by, title, body, target, head, self.forge.now())
            pull.marked_draft = draft
            await self._publish(pull)
        return pull

    async def open_pr_from_branch(
        self, by: str, branch: str, title: str, body: str = "", target: str | None = None, draft: bool = False
    ) -> Pull:
        target = target or self.default_branch
        async with self.changing():
            self.require_branch(target)
            head = self.require_branch(branch)
            pull = self._new_pull(self._next_number(), by, title, body, target, head, self.forge.now())
            pull.branch, pull.from_fork, pull.marked_draft = branch, False, draft
            await self._publish(pull)
        return pull

    def add_idle_pulls(
        self, count: int, comments: Iterable[tuple[str, str]] = (), labels: Iterable[str] = (), by: str = "idler"
    ) -> list[Pull]:
        """Add open pull requests last touched ten days ago, a second apart, with no webhooks. Each adds a text file."""
        comments, labels = list(comments), set(labels)
        numbers = range(self._next_number(), self._next_number() + count)
        base, start = self.branches[self.default_branch], self.forge.now() - IDLE_SECONDS - count
        commits = [Change({f"idle-{number}.txt": "idle\n"}).for_import(by, start, base) for number in numbers]
        heads = self.storage.import_commits_blocking(commits)
        pulls = []
        for seconds, (number, head) in enumerate(zip(numbers, heads, strict=True)):
            pull = self._new_pull(number, by, f"Idle change {number}", "", self.default_branch, head, start + seconds)
            pull.conflict_free_head = head
            pull.labels.update(labels)
            for login, body in comments:
                pull.add_comment(login, body, pull.created_at)
            pulls.append(pull)
        self.storage.add_packed_refs({pull.ref: pull.head for pull in pulls})
        self.pulls |= {pull.number: pull for pull in pulls}
        self.labels |= labels
        return pulls

    def open_pulls_from(self, branch: str) -> list[Pull]:
        return [p for p in self.pulls.values() if not p.from_fork and p.branch == branch and p.state == "open"]

    @asynccontextmanager
    async def changing(self) -> AsyncIterator[None]:
        """Hold the refs still for one change, then wait for its webhooks."""
        async with self._lock:
            yield
        await self.forge.hooks.settle()

    async def write(self, changes: Sequence[Change], parent: str | None, by: str) -> str:
        now = self.forge.now()
        commits = [change.for_import(by, now, None if index else parent) for index, change in enumerate(changes)]
        return await self.storage.import_commits(commits)

    async def move_branch(self, branch: str, sha: str, by: str) -> None:
        await self.storage.set_ref(f"refs/heads/{branch}", sha)
        await self._branch_moved(branch, sha, by)

    async def notice_pushes(self, by: str) -> None:
        for branch, sha in (dict.fromkeys(self.branches, NO_COMMIT) | await self.storage.branches()).items():
            if sha != self.branches.get(branch):
                await self._branch_moved(branch, sha, by)

    async def _branch_moved(self, branch: str, sha: str, by: str) -> None:
        self.forge.hooks.emit(self, BranchEvent(by, self, branch, self.branches.pop(branch, NO_COMMIT), sha))
        if sha != NO_COMMIT:
            self.branches[branch] = sha
            for pull in self.open_pulls_from(branch):
                await pull.move_head(sha, by)

    def _next_number(self) -> int:
        return next(reversed(self.pulls), 0) + 1

    def _new_pull(self, number: int, by: str, title: str, body: str, target: str, head: str, at: float) -> Pull:
        return Pull(self, self.forge.next_id(), number, by, title, body, target, f"change-{number}", head, at, at)

    async def _publish(self, pull: Pull) -> None:
        await self.storage.set_ref(pull.ref, pull.head)
        self.pulls[pull.number] = pull
        pull.record("opened", pull.author)
