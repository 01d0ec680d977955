"""Whether `tests:` fits a tree, and what must run to validate a change to it."""

from collections import defaultdict
from collections.abc import Collection

from runners import globs
from runners.discovery import is_pytest_input
from runners.evidence import rules_for
from runners.selection import all_tests, is_ignored, is_test
from runners.settings import TestSettings

MAX_SAMPLE_SIZE = 20


def requires_test_files(settings: TestSettings) -> bool:
    """False if `files` is `[]`, or is absent while a build or a check is the gate."""
    return not (settings.build or settings.checks) if settings.files is None else bool(settings.files)


def lacks_test_files(paths: Collection[str], settings: TestSettings) -> bool:
    """Whether `files` should match some of `paths`, and does not. With settings for pytest, only a job can tell."""
    if not requires_test_files(settings) or (settings.uses_discovery and any(map(is_pytest_input, paths))):
        return False
    return not any(
        is_test(path, settings) and (settings.uses_discovery or not is_ignored(path, settings)) for path in paths
    )


def select_affected_tests(
    paths: Collection[str], tests: Collection[str], old: TestSettings | None, new: TestSettings
) -> list[str]:
    """Return those of `tests` that exercise each distinct change in how tests run. `old` is None if none ran before.

    Of the files that one change affects, those in `fallback` are selected, or else an evenly spaced sample.
    """
    groups = defaultdict[tuple[str, str], list[str]](list)
    old_tests = set(all_tests(paths, old, tests if old.uses_discovery and new.uses_discovery else None) if old else ())
    for path in tests:
        before, after = rules_for(path, old) if old and path in old_tests else "", rules_for(path, new)
        if before != after or (old and old.lfs_exclude != new.lfs_exclude):
            groups[before, after].append(path)
    return [
        path
        for group in groups.values()
        for path in globs.among(new.fallback, group) or group[:: -(-len(group) // MAX_SAMPLE_SIZE)]
    ]


def select_affected_checks(old: TestSettings | None, new: TestSettings) -> list[str]:
    if not old or (old.env, old.environment, old.lfs_exclude) != (new.env, new.environment, new.lfs_exclude):
        return list(new.checks)
    return [name for name, check in new.checks.items() if old.checks.get(name) != check]
