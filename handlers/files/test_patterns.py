"""Checking the `tests:` section of a rules file against the paths of a tree."""

from collections.abc import Collection, Iterator, Mapping

from handlers.files.findings import Finding, warning
from handlers.files.layers import Layer, Origin
from runners import globs
from runners.footprints.diff import list_parent_directories
from runners.rule_changes import lacks_test_files
from runners.settings import TestSettings


def check_test_patterns(settings: TestSettings, layer: Layer, tree_paths: Collection[str]) -> Iterator[Finding]:
    """Yield a warning for `files`, `fallback` or `cwd` where they match nothing. Submodules are not looked into."""
    if not isinstance(section := layer.data.get("tests"), Mapping):
        return
    paths, get_line = set(tree_paths), Origin(layer, ("tests",)).line
    # A submodule is listed like a file.
    inside_submodules = {
        pattern
        for pattern in (*settings.file_patterns, *settings.fallback, settings.cwd)
        if not paths.isdisjoint([pattern, *list_parent_directories(pattern)])
    }
    if lacks_test_files(paths, settings) and inside_submodules.isdisjoint(settings.file_patterns):
        yield warning(layer.path, get_line("files"), "no_test_files", patterns=", ".join(settings.file_patterns))
        return
    for key, patterns in (("files", settings.file_patterns), ("fallback", settings.fallback), ("cwd", [settings.cwd])):
        for pattern in patterns if key in section else ():
            if pattern not in inside_submodules and not globs.among([pattern], paths):
                yield warning(layer.path, get_line(key), "test_pattern_unmatched", name=key, pattern=pattern)
