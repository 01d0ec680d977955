"""Which files are tests where the rules have no `files`: those that pytest collects under the project's settings.

A job asks pytest. The estimate here, from pytest's settings alone, serves where no job has run or pytest failed.
"""

import configparser
import posixpath
import shlex
import tomllib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import pairwise

from runners import globs
from runners.footprints.diff import list_parent_directories
from runners.planning import digest
from runners.selection import PYTEST_FILES, is_test
from runners.settings import TestSettings

# In the order in which pytest looks for them, each with the sections that it reads.
_CONFIG_SECTIONS = {
    "pytest.toml": ["pytest"],
    ".pytest.toml": ["pytest"],
    "pytest.ini": ["pytest"],
    ".pytest.ini": ["pytest"],
    "pyproject.toml": ["tool.pytest.ini_options", "tool.pytest"],
    "tox.ini": ["pytest"],
    "setup.cfg": ["tool:pytest"],
}
MAX_PATTERNS = 100


def is_pytest_input(path: str) -> bool:
    """Whether the file's content may decide what pytest collects."""
    name = posixpath.basename(path)
    return name in _CONFIG_SECTIONS or name in PYTEST_FILES


def digest_configuration(entries: Mapping[str, object], settings: TestSettings) -> str:
    """Digest all that decides what pytest collects, apart from the names of the files. `entries` identify contents."""
    contents = {path: entry for path, entry in entries.items() if is_pytest_input(path)}
    return digest(contents, settings.model_dump(include={"cwd", "env", "args", "environment"}))


def list_config_paths(settings: TestSettings) -> list[str]:
    """Return the paths at which pytest looks for its settings, in order."""
    cwd = posixpath.normpath(settings.cwd).removeprefix("./")
    directories = [""] if cwd == "." else [cwd, *list_parent_directories(cwd), ""]
    return [posixpath.join(directory, name) for directory in directories for name in _CONFIG_SECTIONS]


def _read_section(name: str, content: bytes, section: str) -> Mapping[str, object] | None:
    text = content.decode("utf-8-sig", errors="replace")
    try:
        if not name.endswith(".toml"):
            parser = configparser.ConfigParser(interpolation=None, strict=False)
            parser.read_string(text)
            return dict(parser[section])
        table = tomllib.loads(text)
        for key in section.split("."):
            table = table[key]
        return dict(table)
    except configparser.Error, KeyError, TypeError, ValueError, RecursionError:
        return {} if name in PYTEST_FILES else None


def _split_words(value: object) -> list[str]:
    try:
        return [str(each) for each in (value if isinstance(value, list) else shlex.split(str(value)))][:MAX_PATTERNS]
    except ValueError:
        return []


def _matches_any(path: str, patterns: Iterable[str]) -> bool:
    name = posixpath.basename(path)
    return any(fnmatchcase(f"/{path}", f"*/{each}") if "/" in each else fnmatchcase(name, each) for each in patterns)


@dataclass(frozen=True, slots=True)
class CollectionOptions:
    roots: tuple[str, ...]
    file_patterns: tuple[str, ...]
    skipped_directories: tuple[str, ...]
    ignored: tuple[str, ...]

    def includes(self, path: str) -> bool:
        if not _matches_any(path, self.file_patterns):
            return False
        for ancestor in (path, *list_parent_directories(path), "."):
            if any(fnmatchcase(ancestor, root) for root in self.roots):
                return True
            is_skipped = ancestor != path and _matches_any(ancestor, self.skipped_directories)
            if is_skipped or any(fnmatchcase(ancestor, each) for each in self.ignored):
                break
        return False


def parse_collection_options(configs: Mapping[str, bytes], settings: TestSettings) -> CollectionOptions:
    """`configs` has the content of those files of `list_config_paths` that exist, in that order."""
    sections = (
        (posixpath.dirname(path) or ".", _read_section(posixpath.basename(path), content, section))
        for path, content in configs.items()
        for section in _CONFIG_SECTIONS[posixpath.basename(path)]
    )
    directory, values = next(((d, values) for d, values in sections if values is not None), (".", {}))
    options = [*_split_words(values.get("addopts", "")), *settings.args]
    words = [part for word in options for part in (word.split("=", 1) if word.startswith("--") else [word])]
    pairs = list(pairwise(words))

    def resolve(paths: Iterable[str]) -> tuple[str, ...]:
        return tuple(posixpath.normpath(posixpath.join(settings.cwd, path)) for path in paths)

    roots = _split_words(values.get("testpaths", "")) if resolve(["."]) == (directory,) else []
    return CollectionOptions(
        resolve(roots or ["."]),
        (
            *_split_words(values.get("python_files", "test_*.py *_test.py")),
            *([value for name, value in pairs if name == "--doctest-glob"] or ["test*.txt"]),
            *["*.py"] * ("--doctest-modules" in words),
        ),
        tuple(_split_words(values.get("norecursedirs", "*.egg .* _darcs build CVS dist node_modules venv {arch}"))),
        resolve(value for name, value in pairs if name in ("--ignore", "--ignore-glob")),
    )


def list_separate_patterns(settings: TestSettings) -> list[str]:
    """Return the patterns of the overrides that start files as scripts or in another directory."""
    return [pattern for pattern, each in settings.overrides.items() if each.style == "script" or each.cwd]


def complete_tests(found: Iterable[str], paths: Collection[str], settings: TestSettings) -> list[str]:
    """Return the test files among `paths`, excluded ones too. `found` is what pytest collects in `settings.cwd`.

    It says nothing of the files in `list_separate_patterns`, so those go by name.
    """
    by_name = (path for path in globs.among(list_separate_patterns(settings), paths) if is_test(path, settings))
    return sorted({*(path for path in found if path in paths), *by_name})


def may_break_collection(added_or_deleted: Iterable[str], tests: Collection[str], settings: TestSettings) -> bool:
    """Whether a change alters the module names of `tests`, which may then clash when one process imports them all."""
    known = set(tests)
    changes_names = any(path in known or posixpath.basename(path) == "__init__.py" for path in added_or_deleted)
    return settings.style == "pytest" and len(known) > 1 and changes_names


def has_duplicate_names(tests: Collection[str]) -> bool:
    return len(set(map(posixpath.basename, tests))) < len(tests)
