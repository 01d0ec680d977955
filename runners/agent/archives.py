"""Unpacking builds. An archive is never trusted: nothing in it is written through a link."""

import gzip
import os
import shutil
import stat
import tarfile
import zlib
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from runners.agent.errors import BadCode
from runners.agent.limits import size
from runners.footprints.copies import Copy

MOST_FILES = 1_000_000
MAX_PATH_BYTES = 100 << 20
"""For all the paths of a checkout together: they are kept in memory."""
LONGEST_NAME, LONGEST_PATH, DEEPEST_PATH, LONGEST_LINK = 255, 3000, 100, 4095
MAX_HEADER_BYTES, MAX_FIRST_HEADER_BYTES = 64 << 10, 16 << 20


def walk(root: Path, enter: Callable[[str], bool] = lambda _: True) -> Iterator[tuple[str, os.stat_result]]:
    """Every path under the root, without following a link."""
    unread = [""]
    while unread:
        folder = unread.pop()
        with os.scandir(f"{root}/{folder}") as entries:
            for entry in entries:
                path, status = folder + entry.name, entry.stat(follow_symlinks=False)
                yield path, status
                if stat.S_ISDIR(status.st_mode) and enter(path):
                    unread.append(f"{path}/")


def is_git_metadata(path: str) -> bool:
    return ".git" in path.split("/")


def inside(folder: str, paths: Sequence[str]) -> Sequence[str]:
    """`paths` are sorted, and in that order `0` comes just after `/`."""
    return paths[bisect_left(paths, f"{folder}/") : bisect_left(paths, f"{folder}0")]


class Allowance:
    """What one checkout may hold."""

    def __init__(self, room: int) -> None:
        self._room, self._bytes, self._paths, self._path_bytes = room, 0, 0, 0

    def spend(self, path: str, length: int) -> None:
        encoded = os.fsencode(path)
        if len(encoded) > LONGEST_PATH or path.count("/") >= DEEPEST_PATH:
            raise BadCode(f"The path {path[:100]!r} has more than {LONGEST_PATH:,} bytes or {DEEPEST_PATH} parts.")
        if b"\0" in encoded or any(n in (b"", b".", b"..") or len(n) > LONGEST_NAME for n in encoded.split(b"/")):
            raise BadCode(f"The path {path[:200]!r} cannot be part of a checkout.")
        self._bytes += max(0, length)
        self._paths += 1
        self._path_bytes += len(encoded)
        if self._bytes > self._room:
            raise BadCode(f"Unpacked, it is larger than {size(self._room)}, the runner's limit on disk.")
        if self._paths > MOST_FILES or self._path_bytes > MAX_PATH_BYTES:
            raise BadCode(f"It has more than {MOST_FILES:,} files and folders, or {size(MAX_PATH_BYTES)} of paths.")


class Archive:
    """Read once, from start to end. Left to itself, tarfile holds a header of any size in memory, and keeps each."""

    def __init__(self, content: gzip.GzipFile) -> None:
        self._content, self._may_read = content, MAX_FIRST_HEADER_BYTES + MAX_HEADER_BYTES
        self.tar = tarfile.open(fileobj=self, mode="r|")  # type: ignore[call-overload]  # noqa: SIM115

    def read(self, count: int) -> bytes:
        self._may_read -= count
        if self._may_read < 0:
            raise BadCode("A path or a link in it is far too long.")
        return self._content.read(count)

    def __iter__(self) -> Iterator[tarfile.TarInfo]:
        while member := self.tar.next():
            self.tar.members.clear()
            self._may_read = member.size + MAX_HEADER_BYTES
            yield member


@contextmanager
def opened(path: Path) -> Iterator[Archive]:
    try:
        with gzip.open(path) as content:
            yield Archive(content)
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, ValueError, RecursionError) as error:
        path.unlink(missing_ok=True)
        raise OSError(f"A downloaded archive is damaged: {error}") from None


class Unpacker:
    """Adds a build to a checkout. Its files replace the checkout's, but no link or directory."""

    def __init__(self, root: Path, room: int, hand_over: Callable[[str], None]) -> None:
        self._root, self._allowance, self._hand_over = root, Allowance(room), hand_over
        self._directories, self._links = {""}, set[str]()
        self.files: set[str] = set()

    def add_existing(self, path: str, status: os.stat_result) -> None:
        """Register a path that is already under the root."""
        self._allowance.spend(path, status.st_size if stat.S_ISREG(status.st_mode) else 0)
        kinds = {stat.S_IFDIR: self._directories, stat.S_IFLNK: self._links}
        kinds.get(stat.S_IFMT(status.st_mode), self.files).add(path)

    def _claim(self, path: str, length: int) -> str | None:
        """Make the path's folders, and return where to write it; None if it is taken."""
        self._allowance.spend(path, length)
        parts = [] if path.rpartition("/")[0] in self._directories else path.split("/")
        for depth in range(1, len(parts)):
            folder = "/".join(parts[:depth])
            if folder in self.files or folder in self._links:
                raise BadCode(f"The path {path[:200]!r} leads through a link or a file.")
            if folder not in self._directories:
                self._allowance.spend(folder, 0)
                (self._root / folder).mkdir()
                self._hand_over(f"{self._root}/{folder}")
                self._directories.add(folder)
        taken = path in self.files or path in self._links or path in self._directories
        return None if taken else f"{self._root}/{path}"

    def _write(self, path: str, length: int, mode: int, content: IO[bytes]) -> None:
        if target := self._claim(path, length):
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_NOFOLLOW
            with os.fdopen(os.open(target, flags, 0o755 if mode & 0o100 else 0o644), "wb") as file:
                shutil.copyfileobj(content, file)
            self._hand_over(target)
            self.files.add(path)

    def unpack(self, archive: Path) -> None:
        with opened(archive) as members:
            for member in members:
                path = member.name
                if member.isreg() and (content := members.tar.extractfile(member)):
                    if path in self.files:
                        self.files.remove(path)
                        (self._root / path).unlink()
                    self._write(path, member.size, member.mode, content)
                elif not member.issym():
                    raise BadCode(f"{path[:200]!r} is neither a file nor a symbolic link.")
                elif not 0 < len(os.fsencode(member.linkname)) <= LONGEST_LINK or "\0" in member.linkname:
                    raise BadCode(f"The link {path[:200]!r} has a target that no link can have.")
                elif target := self._claim(path, member.size):
                    Path(target).symlink_to(member.linkname)
                    self._links.add(path)

    def lay_over(self, tracked: Collection[str], copies: Iterable[Copy]) -> None:
        """Repeat the build's copying of source folders, now with this tree's files."""
        ordered = sorted(tracked)
        for source, target in copies:
            for path in [source] if source in tracked else inside(source, ordered):
                status = (self._root / path).stat()
                with (self._root / path).open("rb") as content:
                    self._write(target + path.removeprefix(source), status.st_size, status.st_mode, content)
