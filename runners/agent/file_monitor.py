"""Counting how often any process opens each file of a checkout, through inotify. It works across the sandbox."""

import asyncio
import errno
import os
import posixpath
import sys
import threading
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from inotify_simple import INotify, flags

BYTECODE_DIRECTORY = "__pycache__"
# The kernel merges identical consecutive events, so the close events keep two opens of one file apart.
_EVENTS = flags.OPEN | flags.CLOSE_NOWRITE | flags.MOVED_FROM | flags.CREATE | flags.ONLYDIR | flags.DONT_FOLLOW


@dataclass(slots=True, eq=False)
class FileAccesses:
    open_counts: Counter[str] = field(default_factory=Counter)
    """Moving a file counts as opening it."""
    directory_open_counts: Counter[str] = field(default_factory=Counter)
    is_complete: bool = True
    """False if the kernel dropped events or refused a watch."""


class FileMonitor:
    """Watches `directories`, which are relative to `root`, and their bytecode directories."""

    def __init__(self, root: Path, directories: Iterable[str]) -> None:
        self._root, self._initial_directories = root, directories
        self._inotify: INotify | None = None
        self._directories: dict[int, str] = {}
        self._watched: set[str] = set()
        self._recordings: list[FileAccesses] = []
        self._expected_opens, self._lock = Counter[str](), threading.Lock()
        self._has_all_watches = sys.platform == "linux"

    async def __aenter__(self) -> Self:
        if self._has_all_watches:
            with self._tolerate_exhaustion():
                self._inotify = INotify()
                for directory in self._initial_directories:
                    self._watch(directory)
                    self._watch(posixpath.join(directory, BYTECODE_DIRECTORY))
                asyncio.get_running_loop().add_reader(self._inotify, self._read_events)
        return self

    async def __aexit__(self, *_: object) -> None:
        if inotify := self._inotify:
            asyncio.get_running_loop().remove_reader(inotify)
            # The kernel takes tens of milliseconds to release the watches.
            threading.Thread(target=inotify.close).start()

    @contextmanager
    def _tolerate_exhaustion(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno not in (errno.EMFILE, errno.ENOSPC, errno.EACCES):
                raise
            self._has_all_watches = False

    def _watch(self, directory: str) -> None:
        assert self._inotify
        with suppress(FileNotFoundError, NotADirectoryError):
            self._directories[self._inotify.add_watch(self._root / directory, _EVENTS)] = directory
            self._watched.add(directory)

    def expect_directory_open(self, path: str) -> None:
        """Do not count the next open of the directory at the absolute `path`. Any thread may call this."""
        if f"{path}/".startswith(prefix := f"{self._root}/") and path[len(prefix) :] in self._watched:
            with self._lock:
                self._expected_opens[path[len(prefix) :]] += 1

    def _count_open(self, path: str) -> None:
        for accesses in self._recordings:
            accesses.open_counts[path] += 1

    def _count_directory_open(self, directory: str) -> None:
        with self._lock:
            if self._expected_opens[directory]:
                self._expected_opens[directory] -= 1
                return
        for accesses in self._recordings:
            accesses.directory_open_counts[directory] += 1

    def _watch_new_bytecode(self, directory: str) -> None:
        with suppress(FileNotFoundError, NotADirectoryError), self._tolerate_exhaustion():
            # This listing precedes the watch, and so is not counted.
            files = list((self._root / directory).iterdir())
            self._watch(directory)
            for file in files:
                if (status := file.stat()).st_atime_ns > status.st_mtime_ns:
                    self._count_open(f"{directory}/{file.name}")

    def _read_events(self) -> bool:
        events = self._inotify.read(timeout=0) if self._inotify else []
        for descriptor, mask, _, name in events:
            directory = self._directories.get(descriptor, "")
            if mask & flags.Q_OVERFLOW:
                for accesses in self._recordings:
                    accesses.is_complete = False
            elif not mask & flags.ISDIR:
                if mask & (flags.OPEN | flags.MOVED_FROM):
                    self._count_open(posixpath.join(directory, name))
            elif mask & flags.OPEN and not name:
                self._count_directory_open(directory)
            elif mask & flags.CREATE and name == BYTECODE_DIRECTORY:
                self._watch_new_bytecode(posixpath.join(directory, name))
        return bool(events)

    @contextmanager
    def record(self) -> Iterator[FileAccesses]:
        """Count the opens during the block. Several recordings may overlap."""
        while self._read_events():
            pass
        self._recordings.append(accesses := FileAccesses())
        try:
            yield accesses
            while self._read_events():
                pass
            accesses.is_complete &= self._has_all_watches
        finally:
            self._recordings.remove(accesses)


def keep_tracked_files(accesses: FileAccesses, root: Path, paths: Collection[str]) -> FileAccesses:
    """Return the opens of `paths` alone. A hard link to a file counts as one."""
    counts = Counter({path: count for path, count in accesses.open_counts.items() if path in paths})
    for path in paths:
        with suppress(OSError):
            if os.lstat(root / path).st_nlink > 1:
                counts[path] += 1
    return FileAccesses(counts, is_complete=accesses.is_complete)
