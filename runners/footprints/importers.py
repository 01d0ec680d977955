"""Test files import one another. Until a file has a footprint, only its text can show that."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable

from runners.protocol import encode_path

SEARCH = ("grep", "-I", "-z", "--no-line-number", "--no-column", "-Ee", r"^[[:space:]]*(from|import)[[:space:]].*test")
"""Arguments for git that list the lines of interest."""


def _module(path: str) -> str:
    return posixpath.basename(path).removesuffix(".py")


def importable_tests(changed: Iterable[str]) -> list[str]:
    return [path for path in changed if path.endswith(".py") and re.search(r"^test|_test$", _module(path))]


def importers(changed: Iterable[str], found: bytes, prefix: str = "") -> dict[str, str]:
    """Each file that imports a changed one, at any remove, with that one. `found` is what `SEARCH` printed."""
    naming = defaultdict[str, set[str]](set)
    for row in encode_path(found).split("\n"):
        path, _, line = row.removeprefix(prefix).partition("\0")
        for word in re.findall(r"\w+", line) if path.endswith(".py") else ():
            naming[word].add(path)
    causes: dict[str, str] = {}
    open_ends = [(path, path) for path in changed]
    while open_ends:
        imported, cause = open_ends.pop()
        for path in naming.pop(_module(imported), set()).difference(causes):
            causes[path] = cause
            open_ends.append((path, cause))
    return causes
