"""A build's product: what goes into it, and whether it serves another tree once that tree's Python is laid over it.

Copies of the tree's own Python stay out of it: kept, they would hide a later PR's changes. Where it is unclear how a
source went into the product, the product serves only trees in which that source is the same.
"""

import hashlib
import os
import posixpath
import stat
import tarfile
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import multimode
from typing import Self

from pydantic import Field

from runners import globs
from runners.agent.archives import MAX_FIRST_HEADER_BYTES, Allowance, inside, is_git_metadata, opened, walk
from runners.agent.errors import BadCode
from runners.agent.file_monitor import FileAccesses
from runners.agent.limits import size
from runners.build_inputs import find_similar_paths
from runners.footprints.copies import Copies, Copy
from runners.footprints.diff import list_parent_directories
from runners.footprints.reach import is_native_file
from runners.protocol import MAX_ARCHIVE_BYTES, Wire
from runners.selection import matches_ignore

HEADER = "dukou.origins"
LINK_MODE = "120000"
MIN_PACKAGED_COUNT = 3
EMPTY = hashlib.sha256().hexdigest()


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _modules_in(folders: Iterable[str], tracked: Iterable[str]) -> dict[str, Sequence[str]]:
    """Of the root, only its own."""
    modules = sorted(path for path in tracked if path.endswith(".py"))
    return {folder: inside(folder, modules) if folder else [p for p in modules if "/" not in p] for folder in folders}


class Origins(Wire):
    copies: tuple[Copy, ...] = ()
    """The files and folders that the build copied, and where to."""
    sources: dict[str, str] = Field(default={})
    """The hashes of files that may have gone into it in another way."""
    folders: dict[str, Sequence[str]] = Field(default={})
    """The modules of folders from which it copied only some."""
    read: dict[str, str] = Field(default={})
    """The mode and blob id of each tracked file that the build read, other than to copy it."""
    similar: tuple[str, ...] = ()
    """The tracked files that are similar to those, and were not read."""

    @classmethod
    def of(cls, product: Path) -> Self:
        with opened(product) as archive:
            return cls.model_validate_json(archive.tar.pax_headers.get(HEADER, "{}"))

    def find_stale_path(
        self, root: Path, tracked: Collection[str], blobs: Mapping[str, str], ignore: Collection[str]
    ) -> str | None:
        """Return a path in which the checkout at `root` differs from the tree that was built, if it matters."""
        changed = {p for p, known in self.sources.items() if p not in tracked or _hash(root / p) != known}
        for folder, modules in _modules_in(self.folders, tracked).items():
            changed |= set(modules).symmetric_difference(self.folders[folder])
        read = {path: blob for path, blob in self.read.items() if not matches_ignore(ignore, path)}
        changed |= {path for path, blob in read.items() if blobs.get(path) != blob}
        added = set(find_similar_paths(read, blobs)).difference(self.read, self.similar)
        return min(changed | {path for path in added if not matches_ignore(ignore, path)}, default=None)


def hash_sources(root: Path, tracked: Collection[str], outputs: Collection[str]) -> dict[str, str]:
    """Call this before the build."""
    return {path: _hash(root / path) for path in tracked if path.endswith(".py") or globs.matches(outputs, path)}


def _tails(path: str) -> list[str]:
    """The path, and what is left as each folder is taken from its start."""
    return [path.split("/", depth)[-1] for depth in range(path.count("/") + 1)]


def _copies(sources: Mapping[str, str], made: Mapping[str, str]) -> set[Copy]:
    """Both map Python files to their hashes."""
    alike, beside = dict[tuple[str, str], str](), defaultdict[str, list[str]](list)
    for path in sorted(sources, reverse=True):
        alike |= {(tail, sources[path]): path for tail in _tails(path)}
        beside[posixpath.dirname(path)].append(path)

    @cache
    def is_twin(here: str, there: str) -> bool:
        twins = (made.get(there + path.removeprefix(here)) == sources[path] for path in beside[here])
        return bool(here and there and beside[here]) and all(twins)

    def widened(source: str, target: str) -> Copy:
        """A folder can be copied under another name."""
        folders = posixpath.dirname(source), posixpath.dirname(target)
        return folders if is_twin(*folders) else (source, target)

    tops = set()
    for path, content in made.items():
        if content != EMPTY and (tail := next((each for each in _tails(path) if (each, content) in alike), None)):
            depth = tail.count("/")
            tops.add((alike[tail, content].rsplit("/", depth)[0], path.rsplit("/", depth)[0]))
    return {widened(*top) for top in tops}


def _unclear(sources: Mapping[str, str], made: Mapping[str, str], kept: Iterable[str], copies: set[Copy]) -> set[str]:
    """Sources that the build may have rewritten, renamed, or copied though they were empty."""
    python = [path for path in kept if path in made]
    names, contents = set(map(posixpath.basename, python)), set(made.values()) - {EMPTY}
    originals, copied = Copies(copies).originals, {source for source, _ in copies}
    rewritten = {original for path in python for original in originals(path)}
    others = (path for path in sources if copied.isdisjoint([path, *list_parent_directories(path)]))
    return (rewritten & sources.keys()) | {
        p for p in others if posixpath.basename(p) in names or sources[p] in contents
    }


def _survey(root: Path, outputs: Collection[str], room: int) -> dict[str, os.stat_result]:
    """Raises BadCode if the folder would not do as a checkout. A sparse file has got past the limit on disk."""
    found, allowance = {}, Allowance(room)
    for path, status in walk(root, enter=lambda folder: not folder.endswith("__pycache__") and folder != ".git"):
        if is_git_metadata(path):
            continue
        is_output = not stat.S_ISDIR(status.st_mode) and globs.matches(outputs, path)
        allowance.spend(path, status.st_size if is_output else 0)
        found[path] = status
    return found


def _write(root: Path, paths: Sequence[str], origins: Origins, target: Path) -> None:
    if len(header := origins.model_dump_json().encode()) > MAX_FIRST_HEADER_BYTES:
        raise BadCode(f"The list of the sources that it copied is larger than {size(MAX_FIRST_HEADER_BYTES)}.")
    with tarfile.open(target, "w:gz", compresslevel=1, pax_headers={HEADER: header.decode()}) as archive:
        if not paths:
            archive.addfile(tarfile.TarInfo(f".{HEADER}"))  # A header with no member after it cannot be read.
        for path in paths:
            archive.inodes.clear()  # type: ignore[attr-defined]  # or a second name for a file becomes a hard link
            archive.add(root / path, path)
    if target.stat().st_size > MAX_ARCHIVE_BYTES:
        raise BadCode(f"Packed, it is larger than {size(MAX_ARCHIVE_BYTES)}.")


def _list_read_paths(blobs: Collection[str], accesses: FileAccesses, copied: Collection[str]) -> list[str]:
    """Return the tracked paths that went into the build other than as one of the `copied` files."""
    if not accesses.is_complete:
        return sorted(path for path in blobs if not (path in copied and path.endswith(".py")))
    counts = accesses.open_counts
    # A build may copy its sources several times. One that it opened more often than most was also run or parsed.
    copy_count = min(multimode(counts[path] for path in copied if path in counts), default=0)
    return sorted(p for p, count in counts.items() if p not in copied or count > copy_count or is_native_file(p))


def _list_read_copies(statuses: Mapping[str, os.stat_result]) -> list[str]:
    """Return the copies that the build read after it wrote them, going by their access times.

    A build that reads every file with some suffix is packaging or byte-compiling them, which a reuse does not need.
    """
    groups = defaultdict[str, dict[str, bool]](dict)
    for path, status in statuses.items():
        if status.st_size:
            groups[posixpath.splitext(path)[1]][path] = status.st_atime_ns > status.st_ctime_ns
    selective = (group for group in groups.values() if len(group) < MIN_PACKAGED_COUNT or not all(group.values()))
    return [path for group in selective for path, was_read in group.items() if was_read]


def _find_followed_links(root: Path, blobs: Mapping[str, str], read_paths: Collection[str]) -> set[str]:
    """Return the tracked symbolic links that lead to one of `read_paths`. inotify reports only a link's target."""
    targets = {root.resolve() / each for path in read_paths for each in (path, *list_parent_directories(path))}
    return {path for path, blob in blobs.items() if blob.startswith(LINK_MODE) and (root / path).resolve() in targets}


@dataclass(frozen=True, slots=True)
class BuildTree:
    """A checkout as it was before its build, and what the build opened in it."""

    root: Path
    tracked: Collection[str]
    blobs: Mapping[str, str]
    source_hashes: Mapping[str, str]
    accesses: FileAccesses


def pack(tree: BuildTree, outputs: Collection[str], target: Path, room: int) -> Origins | None:
    """Pack what the build made or changed. Returns None if no file matches `outputs`."""
    root, tracked, before = tree.root, tree.tracked, tree.source_hashes
    found = _survey(root, outputs, room)
    regular = {path for path, status in found.items() if stat.S_ISREG(status.st_mode)}
    made = [path for path in globs.among(outputs, found) if path in regular or stat.S_ISLNK(found[path].st_mode)]
    made = [path for path in made if path not in tracked or (path in regular and _hash(root / path) != before[path])]
    python = {path: _hash(root / path) for path in made if path.endswith(".py") and path in regular}
    sources = {path: content for path, content in before.items() if path.endswith(".py")}
    copies = _copies(sources, {path: content for path, content in python.items() if path not in tracked})
    originals = Copies(copies).originals

    def is_copy(path: str) -> bool:
        hashes = [
            before.get(each) or _hash(root / each) for each in originals(path) if each in tracked and each in regular
        ]
        return bool(hashes) and path in regular and path not in tracked and _hash(root / path) in hashes

    kept = sorted(path for path in made if not is_copy(path))
    unclear = _unclear(sources, python, kept, copies) | {path for path in kept if path in tracked}
    picked_from = {posixpath.dirname(source) for source, _ in copies if source in sources}
    copy_statuses = {path: found[path] for path in set(made).difference(kept)}
    copied = {original for path in copy_statuses for original in originals(path)}
    read_paths = {
        *_list_read_paths(tree.blobs, tree.accesses, copied),
        *(original for path in _list_read_copies(copy_statuses) for original in originals(path)),
    }
    read_paths |= _find_followed_links(root, tree.blobs, read_paths)
    read = {path: tree.blobs[path] for path in sorted(read_paths) if path in tree.blobs}
    origins = Origins(
        read=read,
        similar=tuple(path for path in find_similar_paths(read, tree.blobs) if path not in read),
        copies=tuple(sorted(copies)),
        sources={path: before[path] for path in unclear},
        folders=_modules_in(picked_from, tracked),
    )
    _write(root, kept, origins, target)
    return origins if made else None
