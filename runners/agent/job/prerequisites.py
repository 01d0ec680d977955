"""Finding the other test files on which a file's tests declare a dependency."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

# The marks of pytest-dependency, pytest-order and pytest-depends, each with its argument that names other tests.
_REFERENCE_ARGUMENTS = {"dependency": "depends", "order": "after", "depends": "on"}
# pytest-dependency's function, which a test or a fixture calls as it runs.
_DEPENDS_CALL = re.compile(r"""\bdepends\(\s*request\s*,([^=]*)scope\s*=\s*["'](?:session|package)""")


def _iterate_marks(items: Iterable[Any]) -> Iterator[Any]:
    return (mark for item in items for mark in item.iter_markers() if mark.name in _REFERENCE_ARGUMENTS)


def _list_references(items: list[Any]) -> set[str]:
    """Return the test names and node ids that the marks of `items` refer to, other than the names of `items`."""
    references = set[str]()
    for mark in _iterate_marks(items):
        # By default pytest-dependency looks only in the test's own module.
        if mark.name != "dependency" or mark.kwargs.get("scope") in ("session", "package"):
            value = mark.kwargs.get(_REFERENCE_ARGUMENTS[mark.name]) or ()
            references.update(map(str, value if isinstance(value, (list, tuple, set)) else [value]))
    for path in {item.path for item in items} if "pytest_dependency" in sys.modules else ():
        with suppress(OSError):
            for arguments in _DEPENDS_CALL.findall(path.read_text(encoding="utf-8", errors="replace")):
                references.update(re.findall(r"""["']([^"']+)["']""", arguments))
    own_names = {name for item in items for name in (item.nodeid, item.nodeid.partition("::")[2], item.name)}
    return references - own_names - {str(mark.kwargs.get("name")) for mark in _iterate_marks(items)}


def _iterate_test_files(config: Any) -> Iterator[Path]:
    patterns = config.getini("python_files")
    for directory, subdirectories, names in os.walk(config.rootpath):
        subdirectories[:] = [] if "pyvenv.cfg" in names else [each for each in subdirectories if each[0] != "."]
        yield from (path for name in names if any(map((path := Path(directory, name)).match, patterns)))


def find_prerequisites(items: list[Any], config: Any) -> set[Path]:
    """Return the files that define the tests on which `items` depend."""
    if not (references := _list_references(items)):
        return set()
    suffixes = tuple(f"/{each.partition('::')[0]}" for each in references if each.partition("::")[0].endswith(".py"))
    custom_names = "|".join(re.escape(each) for each in references if ".py" not in each)
    definition, files = re.compile(rf"""\bname\s*=\s*["']({custom_names})["']""".encode()), set()
    for path in _iterate_test_files(config):
        with suppress(OSError):
            if str(path).endswith(suffixes) or (custom_names and definition.search(path.read_bytes())):
                files.add(path)
    return files
