"""Checkouts for jobs. Every file starts from an untouched one, so that no cache of an earlier file can help it."""

import asyncio
import math
import os
import stat
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from runners.agent.archives import Unpacker, is_git_metadata, walk
from runners.agent.errors import StaleBuild
from runners.agent.file_monitor import FileMonitor
from runners.agent.products import Origins
from runners.agent.seat import Seat
from runners.footprints.copies import Copy
from runners.footprints.kernel_reads import GIT_DIRECTORIES

CLOCK_TICK_SECONDS = 0.02
"""File times lag behind the clock by up to this much."""


@dataclass(frozen=True, slots=True)
class Supplies:
    blobs: Mapping[str, str]
    """The mode and blob id of each tracked path outside submodules."""
    product: Path | None = None
    ignore: Collection[str] = ()
    """Patterns of the paths whose changes never invalidate `product`."""


type Fetch = Callable[[Path], Awaitable[Supplies]]
"""Fills the given empty directory with the job's checkout."""


def _mark(status: os.stat_result) -> tuple[int, ...]:
    # No program can set ctime, so a file that has its old one has not been touched.
    return (status.st_mode,) if stat.S_ISDIR(status.st_mode) else (status.st_mode, status.st_ino, status.st_ctime_ns)


def _is_cache(path: str) -> bool:
    return path.rpartition("/")[2] == "__pycache__"


def _is_git_index(path: str) -> bool:
    return path.startswith(".git/") and path.endswith("/index") and "/refs/" not in path


def resolve_links(root: Path, links: Iterable[str]) -> dict[str, str]:
    """Return the path from `root` to which each of the symbolic links `links` leads."""
    return {link: os.path.relpath(os.path.realpath(root / link), root) for link in links}


class Workspace:
    copies: Sequence[Copy] = ()

    def __init__(self, seat: Seat, name: str, root: Path, supplies: Supplies, room: int) -> None:
        self.name, self.root, self._seat, self.blobs = name, root, seat, supplies.blobs
        seat.hand_over(root)
        unpacker = Unpacker(root, room, seat.hand_over)
        for path, status in walk(root):
            seat.hand_over(f"{root}/{path}")
            unpacker.add_existing(path, status)
        self.tracked = frozenset(path for path in unpacker.files if not is_git_metadata(path))
        if supplies.product:
            origins = Origins.of(supplies.product)
            if stale_path := origins.find_stale_path(root, self.tracked, self.blobs, supplies.ignore):
                raise StaleBuild(f"{stale_path[-200:]} differs from what was built, so the tree gets its own build.")
            self.copies = origins.copies
            unpacker.unpack(supplies.product)
            unpacker.lay_over(self.tracked, self.copies)
        self._marks = {path: _mark(status) for path, status in walk(root)}
        self._indexes = {path: (root / path).read_bytes() for path in filter(_is_git_index, self._marks)}
        self._created_at = time.time()
        self.links = resolve_links(root, (path for path, mark in self._marks.items() if stat.S_ISLNK(mark[0])))

    def open_monitor(self) -> AbstractAsyncContextManager[FileMonitor]:
        directories = (
            path for path, mark in self._marks.items() if stat.S_ISDIR(mark[0]) and not is_git_metadata(path)
        )
        return FileMonitor(self.root, ["", *directories, *GIT_DIRECTORIES])

    async def mark_indexes_fresh(self) -> None:
        """Git reads every file that is as new as its index. To a build's monitor, they would all look like inputs."""
        await asyncio.sleep(math.floor(self._created_at) + 1 + CLOCK_TICK_SECONDS - time.time())
        for path in self._indexes:
            (self.root / path).touch()

    def _restore_index(self, path: str) -> None:
        """Even `git status` rewrites the index, which is no reason to create the checkout again."""
        self._seat.discard(file := self.root / path)
        file.write_bytes(self._indexes[path])
        self._seat.hand_over(file)
        self._marks[path] = _mark(file.lstat())

    async def reset(self) -> bool:
        """Between the files of one job, bytecode stays: the sources that it was made from are untouched."""
        return await asyncio.to_thread(self.restore, keep_bytecode=True)

    def restore(self, *, keep_bytecode: bool = False) -> bool:
        """Remove what was added. False if anything else changed."""
        intact, changed_indexes = 0, []
        try:
            self.root.chmod(0o755)
            for path, status in walk(
                self.root, lambda path: path in self._marks or (keep_bytecode and _is_cache(path))
            ):
                if path not in self._marks:
                    is_bytecode = (
                        _is_cache(path)
                        if stat.S_ISDIR(status.st_mode)
                        else "__pycache__/" in path and path.endswith(".pyc")
                    )
                    if not (keep_bytecode and is_bytecode):
                        self._seat.discard(self.root / path)
                elif self._marks[path] == _mark(status):
                    intact += 1
                elif path in self._indexes:
                    changed_indexes.append(path)
            if intact + len(changed_indexes) != len(self._marks):
                return False
            for path in changed_indexes:
                self._restore_index(path)
        except OSError:
            return False
        return True


class Workspaces:
    def __init__(self, seat: Seat, room: int, most_idle: int) -> None:
        self._seat, self._room, self._most_idle = seat, room, most_idle
        self._idle: list[Workspace] = []

    async def _take(self, name: str, fetch: Fetch) -> Workspace:
        while found := next((each for each in reversed(self._idle) if each.name == name), None):
            self._idle.remove(found)
            if await asyncio.to_thread(found.restore):
                return found
            self._seat.discard(found.root)
        (root := self._seat.fresh()).mkdir()
        try:
            return await asyncio.to_thread(Workspace, self._seat, name, root, await fetch(root), self._room)
        except BaseException:
            self._seat.discard(root)
            raise

    @asynccontextmanager
    async def clean(self, name: str, fetch: Fetch) -> AsyncIterator[Workspace]:
        taking = asyncio.create_task(self._take(name, fetch))
        try:
            yield await asyncio.shield(taking)
        finally:
            # A thread cannot be cancelled, so a checkout that is still being made is kept once it is ready.
            if taking.done():
                self._keep(taking)
            else:
                taking.add_done_callback(self._keep)

    def _keep(self, taken: asyncio.Task[Workspace]) -> None:
        if not taken.cancelled() and not taken.exception():
            self._idle.append(taken.result())
            self.shrink(self._most_idle)

    def shrink(self, most: int) -> None:
        while len(self._idle) > most:
            self._seat.discard(self._idle.pop(0).root)
