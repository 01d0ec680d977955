"""A local copy of one repository. It can be thrown away at any time: the forge has everything."""

import asyncio
import re
import shutil
import time
import uuid
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from itertools import batched
from pathlib import Path

import structlog

from bot.git.apart import Refs, apart, change_refs, list_refs
from bot.git.process import Git, GitError, Remote
from bot.programs import file_lock

log = structlog.get_logger()

NETWORK_SECONDS = 3600
CHECK_EVERY_SECONDS = 60
MOST_UNSERVED = 1000
FETCH_OPTIONS = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--no-auto-gc", "--prune")
BRANCHES = "refs/heads/"
DEFAULT_BRANCH = "refs/dukou/default"
PULLS = "refs/dukou/pulls/"
_DENIED = re.compile(r"not found|error: (30.|40[0-7])|Authentication failed|could not read Username|remote rejected")
_UNREACHABLE = re.compile(r"unable to access|RPC failed|hung up|early EOF|took more than")


class MissingRef(GitError):
    def __init__(self, ref: str) -> None:
        super().__init__(f"the forge has no {ref}")
        self.ref = ref


class Denied(GitError):
    """The repository does not exist, or the bot may not do this in it."""


class Unreachable(GitError):
    pass


class Mirror:
    def __init__(self, path: Path, remote: Callable[[], Awaitable[Remote]]) -> None:
        self.git = Git(path)
        self.remote = remote
        self._stamp = path / "dukou-generation"
        self._lock = path.with_name(f"{path.name}.lock")
        self._fetched: dict[str, tuple[float, dict[str, str]]] = {}
        self._checked_at = float("-inf")
        self._unserved = deque[str](maxlen=MOST_UNSERVED)

    @property
    def generation(self) -> str:
        """Differs after a rebuild, which loses every object that we made ourselves. Empty before the first fetch."""
        return self._stamp.read_text() if self._stamp.exists() else ""

    async def _exchange(self, git: Git, command: str, options: Iterable[str], refspecs: Iterable[str]) -> bytes:
        remote = await self.remote()
        try:
            return await git.run(command, *options, "--", remote.url, *refspecs, remote=remote, seconds=NETWORK_SECONDS)
        except GitError as error:
            if missing := re.search(r"couldn't find remote ref (\S+)", str(error)):
                raise MissingRef(missing[1]) from None
            if _DENIED.search(str(error)):
                raise Denied(str(error)) from None
            if _UNREACHABLE.search(str(error)):
                raise Unreachable(str(error)) from None
            raise

    async def _fetch(self, into: str, *refspecs: str) -> dict[str, str]:
        """The refs under `into` afterwards. The branches tell the forge what need not be sent."""
        before = await list_refs(self.git, BRANCHES, into)
        async with apart(self.git, before) as git:
            await self._exchange(git, "fetch", FETCH_OPTIONS, refspecs)
            after = await list_refs(git)
        await change_refs(self.git, before, after)
        return _under(into, after)

    async def _fetch_shared(self, into: str, refspec: str) -> dict[str, str]:
        """Callers who queue up behind one another share the next fetch."""
        asked_at = time.monotonic()
        async with file_lock(self._lock):
            if not self.generation:
                await self.git.run("init", "--bare", "--quiet", "--template=")
            elif refspec in self._fetched and self._fetched[refspec][0] >= asked_at:
                return self._fetched[refspec][1]
            self._fetched[refspec] = time.monotonic(), await self._fetch(into, refspec)
            if not self.generation:
                self._stamp.write_text(uuid.uuid4().hex)
            return self._fetched[refspec][1]

    async def branches(self) -> dict[str, str]:
        return await self._fetch_shared(BRANCHES, f"+{BRANCHES}*:{BRANCHES}*")

    async def default_tip(self) -> str:
        return (await self._fetch_shared(DEFAULT_BRANCH, f"+HEAD:{DEFAULT_BRANCH}"))[""]

    async def pull_tips(self, number: int, head_ref: str, target: str) -> tuple[str, str]:
        """The PR's head and the target's tip, as the forge has them now. Each PR has its own refs, so none waits."""
        if not self.generation:
            await self.branches()
        own = _refs_of(number)
        tips = await self._fetch(own, f"+{head_ref}:{own}head", f"+{BRANCHES}{target}:{own}base")
        return tips["head"], tips["base"]

    async def list_remote_refs(self, pattern: str) -> dict[str, str]:
        """Return the forge's refs that match the glob `pattern`, each with its commit. Nothing is fetched."""
        words = (await self._exchange(self.git, "ls-remote", [], [pattern])).split()
        return {ref.decode(errors="replace"): sha.decode() for sha, ref in batched(words, 2, strict=True)}

    async def find_pulls_at(self, commit: str) -> set[int]:
        """Return the PRs with refs here whose head is `commit`."""
        refs = await self.git.text("for-each-ref", f"--points-at={commit}", "--format=%(refname)", f"{PULLS}*/head")
        return {int(ref.split("/")[-2]) for ref in refs.split()}

    async def has(self, commit: str) -> bool:
        return bool(await self.git.run("rev-parse", "--quiet", "--verify", f"{commit}^{{commit}}", ok=(0, 1)))

    async def recover(self, number: int, commit: str) -> bool:
        """Whether we have a head that was pushed over, if need be from a forge that still serves it."""
        if await self.has(commit):
            return True
        if commit not in self._unserved:
            try:
                await self._fetch(_refs_of(number), f"{commit}:{_refs_of(number)}kept/{commit}")
            except Unreachable:
                raise
            except GitError:
                self._unserved.append(commit)
        return commit not in self._unserved

    async def keep(self, number: int, commit: str) -> None:
        """Hold on to a commit for as long as the PR is open, whatever is pushed over it."""
        await self.git.run("update-ref", f"{_refs_of(number)}kept/{commit}", commit)

    async def pulls(self) -> set[int]:
        """Those that have refs here."""
        names = _under(PULLS, await list_refs(self.git, PULLS)) if self.generation else ()
        return {int(name.partition("/")[0]) for name in names}

    async def release(self, number: int) -> None:
        if self.generation:
            await change_refs(self.git, await list_refs(self.git, _refs_of(number)), {})

    async def push(self, commit: str, branch: str, *, force: bool = False) -> None:
        await self._exchange(self.git, "push", ["--quiet"], [f"{'+' if force else ''}{commit}:refs/heads/{branch}"])

    async def delete_branch(self, branch: str) -> None:
        await self.push("", branch)

    async def tidy(self) -> None:
        settings = ("-c", "gc.auto=6700", "-c", "gc.autoDetach=false")
        await self.git.run(*settings, "gc", "--auto", "--quiet", seconds=NETWORK_SECONDS)

    async def repair(self) -> None:
        """For errors that the network does not explain. A damaged mirror goes, and the next fetch makes a new one."""
        async with file_lock(self._lock):
            if time.monotonic() - self._checked_at < CHECK_EVERY_SECONDS:
                return
            for lock in [*self.git.path.glob("*.lock"), *self.git.path.glob("refs/**/*.lock")]:
                if time.time() - lock.stat().st_mtime > CHECK_EVERY_SECONDS:
                    lock.unlink(missing_ok=True)
            try:
                await self.git.run("fsck", "--no-dangling", "--no-progress", seconds=NETWORK_SECONDS)
                self._checked_at = time.monotonic()
            except GitError as error:
                log.warning("the mirror is damaged, and will be rebuilt", mirror=str(self.git.path), cause=str(error))
                self._stamp.unlink(missing_ok=True)
                await asyncio.to_thread(shutil.rmtree, self.git.path, ignore_errors=True)


def _under(prefix: str, refs: Refs) -> dict[str, str]:
    named = ((name.decode(errors="replace"), sha.decode()) for name, sha in refs.items())
    return {name.removeprefix(prefix): sha for name, sha in named if name.startswith(prefix)}


def _refs_of(number: int) -> str:
    return f"{PULLS}{number}/"
