"""The difference between two trees, in the terms in which footprints are recorded."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Self

from runners.footprints.model import EVERYTHING, fits
from runners.footprints.sources import changed_functions
from runners.settings import TestSettings

DISABLED_LIST = ".pytorch-disabled-tests.json"
Tree = Mapping[str, object]
"""Each file's path, with anything that differs when its content or mode does."""


def is_disabled_list(path: str, settings: TestSettings) -> bool:
    if settings.disabled_tests:
        return path == settings.disabled_tests
    return path == DISABLED_LIST or path.endswith(f"/{DISABLED_LIST}")


def disabled_list(paths: Iterable[str], settings: TestSettings) -> str | None:
    """The one nearest the root."""
    lists = (path for path in paths if is_disabled_list(path, settings))
    return min(lists, key=lambda path: (path.count("/"), path), default=None)


def _classes_in(key: str) -> set[str]:
    """As `agent/job/disabled.py` reads a key, by PyTorch's rules and by torch_npu's."""
    readings = (key.split(maxsplit=2), re.split(r" (?=\(__main__)", key, maxsplit=2))
    return {words[1][1:-1].rpartition(".")[2] or EVERYTHING for words in readings if len(words) > 1}


def _changed_classes(old: bytes, new: bytes) -> frozenset[str]:
    if not (fits(old) and fits(new)):
        return frozenset([EVERYTHING])
    try:
        before, after = ({key: value[1:] for key, value in json.loads(side).items()} for side in (old, new))
    except ValueError, AttributeError, TypeError, KeyError, RecursionError:
        return frozenset([EVERYTHING])
    keys = (key for key in before | after if before.get(key) != after.get(key))
    return frozenset(name for key in keys for name in _classes_in(key) or [EVERYTHING])


def worth_reading(old: Tree, new: Tree, settings: TestSettings) -> list[str]:
    """The paths for which `changed_parts` can narrow a diff."""
    edited = (path for path, entry in new.items() if old.get(path, entry) != entry)
    return [path for path in edited if path.endswith(".py") or is_disabled_list(path, settings)]


def changed_parts(path: str, old: bytes, new: bytes) -> frozenset[str]:
    """A Python file's functions, or the test classes of a list of disabled tests. Cache it by the two blobs' ids."""
    return changed_functions(old, new) if path.endswith(".py") else _changed_classes(old, new)


def list_parent_directories(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


def list_directories(paths: Iterable[str]) -> set[str]:
    nearest = {path[: path.rfind("/") + 1] for path in paths}
    return {folder for each in nearest for folder in list_parent_directories(each)}


@dataclass(frozen=True, slots=True)
class Diff:
    changed: Mapping[str, frozenset[str]]
    """Each path that differs, with the parts of it that do."""
    came_or_went: frozenset[str]
    """The files and folders that only one of the trees has."""
    paths: Collection[str]
    """The newer tree's files."""
    importers: Mapping[str, str] = field(default_factory=dict)
    """The files whose text imports a changed test file, each with that file."""
    build_inputs: frozenset[str] = frozenset()
    """The changed paths that the build was seen to read."""

    @classmethod
    def between(cls, old: Tree, new: Tree, parts: Mapping[str, frozenset[str]]) -> Self:
        """All of a path has changed unless `parts` says otherwise."""
        files, whole = old.keys() ^ new.keys(), frozenset([EVERYTHING])
        edited = {path: parts.get(path, whole) for path, entry in new.items() if old.get(path, entry) != entry}
        folders = list_directories(old) ^ list_directories(new) if files else set()
        return cls(dict.fromkeys(files, whole) | edited, frozenset(files | folders), new.keys())
