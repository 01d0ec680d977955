"""The git objects that a runner has received, for one repository. Jobs never see this cache: it has every PR's."""

import asyncio
import shutil
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

from runners.agent.git import GitFailure, create_git_directory, run_git
from runners.agent.seat import Seat
from runners.protocol import MAX_HELD_COMMITS

MAX_PACK_COUNT = 2 * MAX_HELD_COMMITS
BARE_CONFIG = "[core]\nbare = true\n"

type PackDownloader = Callable[[Sequence[str], Path], Awaitable[None]]
"""Takes the commits that the cache holds, and the path at which to write a pack of the missing objects."""


class ObjectCache:
    """A bare repository without history. `commits/` has an empty file for each commit that it holds completely.

    The caller serialises access to one directory.
    """

    def __init__(self, seat: Seat, directory: Path) -> None:
        self._seat, self._directory, self._markers = seat, directory, directory / "commits"

    def _list_commits(self) -> list[str]:
        """Return the held commits, most recently used first."""
        return [path.name for path in sorted(self._markers.iterdir(), key=lambda path: -path.stat().st_mtime_ns)]

    def _write_pack(self, commits: Sequence[str], git_directory: Path) -> None:
        revisions = "\n".join([*(f"--shallow {commit}" for commit in commits), *commits, ""]).encode()
        options = ("--revs", "--window=0", "--delta-base-offset", "--quiet")
        run_git(self._directory, "pack-objects", *options, str(git_directory / "objects/pack/pack"), stdin=revisions)

    def _add_pack(self, pack: Path) -> None:
        with pack.open("rb") as file:
            run_git(self._directory, "index-pack", "--stdin", "--fix-thin", stdin=file)

    def _compact(self) -> None:
        """Replace the packs with one that holds only the most recently used commits."""
        commits, replacement = self._list_commits(), self._seat.fresh()
        create_git_directory(replacement, BARE_CONFIG)
        self._write_pack(commits[:MAX_HELD_COMMITS], replacement)
        shutil.copytree(self._markers, replacement / "commits", ignore=lambda *_: commits[MAX_HELD_COMMITS:])
        self._seat.discard(self._directory)
        replacement.rename(self._directory)

    async def _fetch(self, commits: Sequence[str], download_pack: PackDownloader) -> None:
        if not self._markers.exists():
            self._seat.discard(self._directory)
            create_git_directory(self._directory, BARE_CONFIG)
            self._markers.mkdir()
        self._directory.touch()
        if not set(commits) <= set(held := self._list_commits()):
            pack = self._seat.fresh()
            try:
                await download_pack(sorted(held, key=lambda commit: commit not in commits)[:MAX_HELD_COMMITS], pack)
                await asyncio.to_thread(self._add_pack, pack)
            finally:
                self._seat.discard(pack)

    async def export(self, commits: Sequence[str], git_directory: Path, download_pack: PackDownloader) -> None:
        """Write the objects of `commits`, and no others, to `git_directory`. A damaged cache is downloaded again."""
        for is_last_attempt in (False, True):
            try:
                await self._fetch(commits, download_pack)
                await asyncio.to_thread(self._write_pack, commits, git_directory)
                for commit in commits:
                    (self._markers / commit).touch()
                if len(list(self._directory.glob("objects/pack/*.pack"))) > MAX_PACK_COUNT:
                    await asyncio.to_thread(self._compact)
                return
            except GitFailure:
                self._seat.discard(self._directory)
                if is_last_attempt:
                    raise
