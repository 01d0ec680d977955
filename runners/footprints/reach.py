"""Whether a diff reaches one footprint, and which changes no footprint can see."""

import posixpath
from collections.abc import Iterator

from runners import globs
from runners.footprints.diff import Diff, is_disabled_list, list_parent_directories
from runners.footprints.model import EVERYTHING, Footprint
from runners.selection import PYTEST_FILES, Reason, Why, is_ignored, is_test
from runners.settings import TestSettings

_NATIVE = "c cc cpp cxx c++ h hh hpp hxx inl inc cu cuh cce asc s m mm pyx pxd pxi f f90 rs go proto so a o dylib pyd"
_BUILDING = "cmake mk bzl bazel gn gni ninja map lds lock pth"
_UNSEEN_SUFFIXES = frozenset(f".{suffix}" for suffix in f"{_NATIVE} {_BUILDING}".split())
_PACKAGING = "setup.py setup.cfg pyproject.toml manifest.in cargo.toml dockerfile .gitmodules"
_BUILD_FILES = frozenset(f"{_PACKAGING} cmakelists.txt makefile meson.build build.sh".split())


def is_native_file(path: str) -> bool:
    return posixpath.splitext(path)[1].lower() in _UNSEEN_SUFFIXES


def is_unseen(path: str, settings: TestSettings) -> bool:
    """Native code and build files act through their product, whether or not a test also reads them."""
    if settings.build and globs.matches(settings.build.inputs, path):
        return True
    name = posixpath.basename(path).lower()
    pins_libraries = name.startswith(("requirements", "constraints")) and name.endswith(".txt")
    looks_so = pins_libraries or name in _BUILD_FILES or is_native_file(name)
    return looks_so and not is_ignored(path, settings)


def _device_blind(name: str) -> str:
    return name.replace("PRIVATEUSE1", "NPU")


class Reach:
    """A diff, laid out so that asking about a footprint costs no more than reading it."""

    def __init__(self, diff: Diff, settings: TestSettings) -> None:
        paths = sorted(diff.changed, reverse=True)
        self._parts = {path: parts for path, parts in diff.changed.items() if parts}
        self._content = {place: path for path in paths for place in ("", *list_parent_directories(path), path)}
        self._listings = {posixpath.dirname(path): path for path in sorted(diff.came_or_went, reverse=True)}
        # Asking about a data file may be all that shows of native code's reading it.
        self._presence = {path: path for path in (*diff.came_or_went, *(p for p in paths if not p.endswith(".py")))}
        # A failed import of `a.b` is on record as a probe for `a/b`.
        self._presence |= {path.removesuffix(".py"): path for path in diff.came_or_went if path.endswith(".py")}
        relevant = [path for path in paths if not is_ignored(path, settings) and not is_test(path, settings)]
        if data_path := next((path for path in relevant if not path.endswith(".py")), None):
            self._content[EVERYTHING] = data_path
        if moved_path := next((path for path in relevant if path in diff.came_or_went), None):
            self._presence[EVERYTHING] = moved_path
        self.lists = {
            path: ("",) if EVERYTHING in parts else tuple(map(_device_blind, parts))
            for path, parts in self._parts.items()
            if is_disabled_list(path, settings)
        }
        self._pytest = [path for path in diff.came_or_went if posixpath.basename(path) in PYTEST_FILES]

    def reasons(self, test: str, footprint: Footprint) -> Iterator[Reason]:
        for path in sorted(self._parts.keys() & footprint.modules.keys()):
            parts, used = self._parts[path], footprint.modules[path].split(" ")
            if EVERYTHING in parts or EVERYTHING in used:
                yield Reason(Why.IMPORTED, path)
            elif ran := parts.intersection(used):
                yield Reason(Why.RAN, path, min(ran))
        for changes, places in (
            (self._content, footprint.read),
            (self._presence, footprint.probed),
            (self._listings, footprint.listed),
        ):
            yield from (Reason(Why.READ, changes[place]) for place in sorted(changes.keys() & places))
        for path, prefixes in self.lists.items():
            if any(_device_blind(name).startswith(prefixes) for name in footprint.classes):
                yield Reason(Why.DISABLED, path)
        yield from (Reason(Why.CONFTEST, path) for path in self._pytest if test.startswith(path[: path.rfind("/") + 1]))
