"""Which test files a change needs by the rules, and why. `footprints.choice` adds what tests were seen to use."""

import heapq
import posixpath
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from runners import globs
from runners.footprints.diff import list_parent_directories
from runners.settings import TestSettings

PYTEST_FILES = ("conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml")
MAX_CHANGED_SOURCES = 1000
MOST_FILLINGS, MOST_MATCHES = 1000, 5_000_000
"""Each filling of a map's names is a search through every test, and a PR brings both the paths and the tests."""


class Why(StrEnum):
    """From the strongest reason to the weakest."""

    EDITED = "edited"
    ASKED = "asked"
    RAN = "ran"
    IMPORTED = "imported"
    READ = "read"
    DISABLED = "disabled"
    ESCAPED = "escaped"
    MAPPED = "mapped"
    CONFTEST = "conftest"
    UNKNOWN = "unknown"
    FALLBACK = "fallback"
    RULES = "rules"
    CONTROL = "control"
    SUITE = "suite"


@dataclass(frozen=True, slots=True)
class Reason:
    why: Why
    path: str = ""
    """The changed path that led to the file."""
    function: str = ""


@dataclass(frozen=True, slots=True)
class Selection:
    files: dict[str, Reason]
    excluded: tuple[str, ...]
    """Changed test files that run only when asked for."""


@dataclass(frozen=True, slots=True)
class Evidence:
    """What footprints say about a change."""

    picks: Mapping[str, Reason] = field(default_factory=dict)
    explained: Collection[str] = ()
    """Changed paths that need no fallback."""
    inert: Collection[str] = ()
    """Changed paths that mean what they did before."""
    imported_by_sources: Collection[str] = ()


def matches_ignore(patterns: Collection[str], path: str) -> bool:
    stem, suffix = posixpath.splitext(path)
    return globs.matches(patterns, path) or globs.matches(patterns, stem + suffix.lower())


def is_ignored(path: str, settings: TestSettings) -> bool:
    return matches_ignore(settings.ignore, path)


def is_test(path: str, settings: TestSettings) -> bool:
    """Whether `path` is named like a test module. pytest may also collect other files, such as sources for doctests."""
    is_module = path.endswith(".py") and posixpath.basename(path) not in ("conftest.py", "__init__.py")
    return is_module and globs.matches(settings.file_patterns, path)


def all_tests(paths: Iterable[str], settings: TestSettings, discovered: Iterable[str] | None = None) -> list[str]:
    """The test files that run without being asked for by name. `discovered` replaces the patterns."""
    if discovered is not None:
        return [path for path in discovered if not globs.matches(settings.exclude, path)]
    tests = (path for path in paths if is_test(path, settings))
    return sorted(
        path for path in tests if not globs.matches(settings.exclude, path) and not is_ignored(path, settings)
    )


def asked_for(name: str, paths: Iterable[str], settings: TestSettings, discovered: Collection[str] = ()) -> list[str]:
    """The test files that a person means by a file's or folder's name, excluded ones too."""
    wanted = posixpath.normpath(name.partition("::")[0].replace("\\", "/"))
    named = (path for path in paths if wanted in (".", path) or path.startswith(f"{wanted}/"))
    return sorted(path for path in named if is_test(path, settings) or path in discovered)


class _Map:
    def __init__(self, entries: Mapping[str, Iterable[str]], tests: Collection[str]) -> None:
        self._entries, self._tests = entries, tests
        self._most_fillings = min(MOST_FILLINGS, MOST_MATCHES // max(1, len(tests)))
        self._has_tests: dict[tuple[str, tuple[tuple[str, str], ...]], bool] = {}

    def follow(self, path: str) -> tuple[list[str], bool]:
        """The path's targets, less those that an earlier one is known to have had; and whether they explain it."""
        targets, explained = list[str](), False
        for source, patterns in self._entries.items():
            if (values := globs.captured(source, path)) is None:
                continue
            own = entry = (source, tuple(values.items()))
            if own not in self._has_tests and len(self._has_tests) >= self._most_fillings:
                # Unfilled, a name matches anything.
                entry = (source, ())
            if entry not in self._has_tests:
                found = globs.among(patterns, self._tests, dict(entry[1]))
                targets += found
                self._has_tests[entry] = bool(found)
            explained = explained or self._has_tests.get(own, False)
        return targets, explained


def _under_conftests(changed: Iterable[str], tests: Iterable[str]) -> dict[str, Reason]:
    conftests = {posixpath.dirname(path): path for path in changed if posixpath.basename(path) == "conftest.py"}
    above = ((test, conftests.keys() & {"", *list_parent_directories(test)}) for test in (tests if conftests else ()))
    return {test: Reason(Why.CONFTEST, conftests[min(folders)]) for test, folders in above if folders}


def select(
    changed: Collection[str],
    paths: Collection[str],
    settings: TestSettings,
    evidence: Evidence | None = None,
    tests: Collection[str] | None = None,
) -> Selection:
    """`changed` has both sides of a rename; `paths` are the files of the tree that would land."""
    evidence, tests = evidence or Evidence(), all_tests(paths, settings) if tests is None else tests
    files = {path: Reason(Why.EDITED, path) for path in sorted(set(tests).intersection(changed))}
    edited = set(files)
    files |= {path: why for path, why in evidence.picks.items() if path not in edited and why.why is not Why.UNKNOWN}
    mapped, aimed = _Map(settings.map, tests), _Map(settings.fallback_map, tests)
    unexplained = []

    def pick(picked: Iterable[str], reason: Reason) -> None:
        files.update({path: reason for path in picked if path not in files})

    for path in sorted(set(changed).difference(evidence.inert)):
        # A source file may only be named like a test: pytest does not collect it, or another source imports it.
        is_collected = path in edited or path not in paths or globs.matches(settings.exclude, path)
        is_only_test = is_test(path, settings) and is_collected and path not in evidence.imported_by_sources
        explained = path in evidence.explained or is_only_test or is_ignored(path, settings)
        # pytest also collects files that are not Python, and a data file may be one of them.
        explained = explained or (path in edited and not path.endswith(".py"))
        targets, has_targets = mapped.follow(path)
        pick(targets, Reason(Why.MAPPED, path))
        if not explained and not has_targets:
            unexplained.append(path)
    files |= {test: why for test, why in _under_conftests(unexplained, tests).items() if test not in files}
    for path in unexplained:
        pick(aimed.follow(path)[0], Reason(Why.MAPPED, path))
    files |= {path: why for path, why in evidence.picks.items() if path not in files}
    if unexplained and settings.fallback:
        # A fallback that matches nothing is a slip in the rules, and must not let a change through untested.
        pick(globs.among(settings.fallback, tests) or tests, Reason(Why.FALLBACK, unexplained[0]))
    edited_tests = (path for path in changed if path in paths and is_test(path, settings))
    return Selection(files, excluded=tuple(sorted(globs.among(settings.exclude, edited_tests))))


def list_changed_sources(changed: Iterable[str], settings: TestSettings) -> list[str]:
    """Return the `changed` paths that an installed copy of their package could hide, Python first."""
    paths = (path for path in changed if not is_ignored(path, settings))
    return heapq.nsmallest(MAX_CHANGED_SOURCES, paths, key=lambda path: (not path.endswith(".py"), path))
