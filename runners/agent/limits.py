"""The limits on a job, which the runner watches itself since a host may give it no cgroup."""

import errno
import os
import shutil
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

GB = 1 << 30


@dataclass(frozen=True, slots=True)
class Limits:
    memory: int = field(default_factory=lambda: psutil.virtual_memory().total // 2)
    processes: int = 1024
    disk: int = 50 * GB
    log: int = 32 << 20
    files: int = 2_000_000


def size(count: int) -> str:
    return f"{count / GB:.3g} GB" if count >= GB else f"{count / (1 << 20):.3g} MB"


def _memory(processes: Iterable[psutil.Process], *, exact: bool) -> int:
    total = 0
    for process in processes:
        with suppress(psutil.Error):
            usage = process.memory_full_info() if exact else process.memory_info()
            total += getattr(usage, "pss", usage.rss)
    return total


def _shared_memory(processes: Iterable[psutil.Process]) -> int:
    for process in processes:
        with suppress(OSError):
            return shutil.disk_usage(f"/proc/{process.pid}/root/dev/shm").used
    return 0


def _nameless(processes: Iterable[psutil.Process], *, own_shared_memory: bool) -> tuple[int, int]:
    """The bytes of memory and of disk in open files that no folder lists."""
    memory, disk = dict[tuple[int, int], int](), dict[tuple[int, int], int]()
    for process in processes:
        with suppress(OSError), os.scandir(f"/proc/{process.pid}/fd") as descriptors:
            for descriptor in descriptors:
                with suppress(OSError):
                    status, name = descriptor.stat(), str(Path(descriptor).readlink())
                    shared = name.startswith("/dev/shm/")
                    if stat.S_ISREG(status.st_mode) and not status.st_nlink and not (shared and own_shared_memory):
                        sizes = memory if shared or name.startswith("/memfd:") else disk
                        sizes[status.st_dev, status.st_ino] = status.st_blocks * 512
    return sum(memory.values()), sum(disk.values())


def _over_on_disk(limits: Limits, folders: Iterable[Path], used: int, on_scan: Callable[[str], None]) -> str:
    """Files come and go meanwhile."""
    count, unread = 0, list(map(str, folders))
    while unread:
        on_scan(unread[-1])
        try:
            with os.scandir(unread.pop()) as entries:
                for entry in entries:
                    if (count := count + 1) > limits.files:
                        return f"It has more than {limits.files:,} files."
                    unread += [entry.path] if entry.is_dir(follow_symlinks=False) else []
                    with suppress(FileNotFoundError):
                        used += max(entry.stat(follow_symlinks=False).st_blocks, 1) * 512
        except OSError as error:
            if error.errno == errno.ENAMETOOLONG:
                return "It made a path so long that its use of disk cannot be measured."
    return f"It used more than {size(limits.disk)} of disk." if used > limits.disk else ""


def exceeded(
    limits: Limits, pid: int, folders: Iterable[Path], on_scan: Callable[[str], None], *, own_shared_memory: bool
) -> str:
    """The limit that the process's descendants or the folders are over, as a sentence; else nothing.

    `on_scan` is called with each directory before it is opened.
    """
    try:
        processes = psutil.Process(pid).children(recursive=True)
    except psutil.Error:
        return ""
    if len(processes) > limits.processes:
        return f"It started more than {limits.processes} processes."
    memory, disk = _nameless(processes, own_shared_memory=own_shared_memory)
    room = limits.memory - memory - (_shared_memory(processes) if own_shared_memory else 0)
    # The quick sum counts a page once for each process that shares it.
    if _memory(processes, exact=False) > room and _memory(processes, exact=True) > room:
        return f"It used more than {size(limits.memory)} of memory."
    return _over_on_disk(limits, folders, disk, on_scan)
