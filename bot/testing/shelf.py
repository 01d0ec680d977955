"""The files of test runs, under the data folder that replicas share."""

import os
import secrets
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

UNUSED_SECONDS = 7 * 24 * 3600
UNUSED_MIRROR_SECONDS = 30 * 24 * 3600
IN_USE_SECONDS = 600
"""A file used this recently is never evicted: a job may be about to download it."""


@contextmanager
def appearing(path: Path) -> Iterator[Path]:
    """Yield a place to write, which becomes `path` only once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{secrets.token_hex(8)}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def remove_unused(paths: Iterable[Path], seconds: float) -> None:
    for path in paths:
        with suppress(FileNotFoundError):
            if path.stat().st_mtime < time.time() - seconds:
                (shutil.rmtree if path.is_dir() else os.unlink)(path)


def _measure_size(path: Path) -> int:
    return sum(file.stat().st_size for file in (path.rglob("*") if path.is_dir() else [path]))


class Shelf:
    def __init__(self, data_dir: Path, get_max_bytes: Callable[[], int]) -> None:
        self._get_max_bytes = get_max_bytes
        root = data_dir.resolve() / "tests"
        self.logs, self.products = root / "logs", root / "builds"
        self.submodules, self.sources = root / "submodules", root / "sources"
        """`sources` holds LFS objects."""
        self.footprints = root / "footprints"
        for folder in (self.logs, self.products, self.sources, self.submodules, self.footprints):
            folder.mkdir(parents=True, exist_ok=True)

    def built(self) -> frozenset[str]:
        return frozenset(path.name for path in self.products.glob("[0-9a-f]*"))

    def append_log(self, secret: str, name: str, offset: int, chunk: bytes) -> int:
        """Take the chunk unless it would leave a hole; a repeat changes nothing. Returns the log's size."""
        (self.logs / secret).mkdir(parents=True, exist_ok=True)
        descriptor = os.open(self.logs / secret / f"{name}.log", os.O_WRONLY | os.O_CREAT, 0o600)
        try:
            size = os.fstat(descriptor).st_size
            return size + os.pwrite(descriptor, chunk[size - offset :], size) if offset <= size else size
        finally:
            os.close(descriptor)

    def link_logs(self, logs: Iterable[tuple[str, str]], secret: str) -> None:
        """Make other runs' logs, each given by its run's secret and its name, part of this run too."""
        for source, name in logs:
            (self.logs / secret).mkdir(exist_ok=True)
            for file in (f"{name}.log", f"{name}.json"):
                with suppress(FileNotFoundError, FileExistsError):
                    os.link(self.logs / source / file, self.logs / secret / file)

    def sweep(self, orphaned_logs: list[Path]) -> None:
        for folder in orphaned_logs:
            shutil.rmtree(folder, ignore_errors=True)
        remove_unused([*self.products.glob("*"), *self.sources.glob("*")], UNUSED_SECONDS)
        remove_unused(self.submodules.glob("*"), UNUSED_MIRROR_SECONDS)
        self.enforce_size_limit()

    def enforce_size_limit(self) -> None:
        """Delete the least recently used builds, LFS objects and submodule mirrors until the rest fit the limit."""
        entries = []
        for path in (*self.products.glob("*"), *self.sources.glob("*"), *self.submodules.glob("*.git")):
            with suppress(FileNotFoundError):
                entries.append((path.stat().st_mtime, _measure_size(path), path))
        excess = sum(size for _, size, _ in entries) - self._get_max_bytes()
        for used_at, size, path in sorted(entries):
            if excess > 0 and used_at < time.time() - IN_USE_SECONDS:
                remove_unused([path], IN_USE_SECONDS)
                excess -= size
