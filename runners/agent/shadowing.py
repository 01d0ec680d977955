"""Detecting that a test imported an installed copy of a package that the PR changes, and not the checkout's."""

import filecmp
import posixpath
from collections.abc import Collection, Mapping
from pathlib import Path

from runners.footprints.reach import is_native_file

PACKAGE_MARKER = "__init__.py"
SOURCE_DIRECTORIES = ("src", "lib", "python")
BUILD_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
MAX_COMPARED_BYTES = 2 << 20


def _is_source_root(root: Path, directory: Path) -> bool:
    """Whether `directory` is where a project keeps the packages that it installs."""
    projects = (directory, *([directory.parent] if directory != root and directory.parent != root else []))
    has_build_file = any((project / name).exists() for project in projects for name in BUILD_FILES)
    return directory == root or directory.name in SOURCE_DIRECTORIES or has_build_file


def _is_similar(file: Path, installed: Path) -> bool:
    if file.is_symlink() or max(file.stat().st_size, installed.stat().st_size) > MAX_COMPARED_BYTES:
        return False
    lines, others = ({line.strip() for line in each.read_bytes().splitlines()} - {b""} for each in (file, installed))
    return 2 * len(lines & others) > len(lines)


def _is_copy(root: Path, source: Path, installed: Path) -> bool:
    """Whether the directory `installed` is a version of the package at `source`, and not only of the same name."""
    modules = (path for path in source.rglob("*.py") if path.is_file() and path.name != "conftest.py")
    pairs = ((path, twin) for path in modules if (twin := installed / path.relative_to(source)).is_file())
    return _is_source_root(root, source.parent) or any(_is_similar(*pair) for pair in pairs)


def _differs(file: Path, installed: Path) -> bool:
    if not (file.is_file() and installed.is_file()):
        return file.is_file() != installed.is_file() and (file.suffix == ".py" or installed.is_file())
    return not filecmp.cmp(file, installed, shallow=False)


def _is_shadowed(root: Path, path: str, module_path: str, origin: Path, changed: Collection[str]) -> bool:
    """Whether the changed `path` belongs to the top-level module `module_path`, which was loaded from `origin`."""
    is_package = origin.name == PACKAGE_MARKER
    before, found, inner = f"/{path}".partition(f"/{module_path}/" if is_package else f"/{module_path}.py")
    parent = root / before[1:]
    if not found or (before and (parent / PACKAGE_MARKER).exists()):
        return False
    if not is_package:
        is_own = _is_source_root(root, parent) or ((root / path).is_file() and _is_similar(root / path, origin))
        return not inner and is_own and _differs(root / path, origin)
    marker = posixpath.join(before[1:], module_path, PACKAGE_MARKER)
    if not (root / marker).exists():
        return marker in changed and _differs(root / path, origin.parent / inner)
    return _differs(root / path, origin.parent / inner) and _is_copy(root, parent / module_path, origin.parent)


def find_shadowed_change(root: Path, changed: Collection[str], origins: Mapping[str, str]) -> str:
    """Return a sentence on a path in `changed` whose package was loaded from elsewhere, or nothing.

    `origins` has the file of each top-level package and module that was loaded from outside the checkout at `root`.
    """
    native_path = next(filter(is_native_file, changed), None)
    for name, origin in sorted(origins.items()):
        module_path = name.replace(".", "/")
        if not all(map(str.isidentifier, name.split("."))):
            continue
        suspects = (path for path in changed if module_path in path)
        path = next((each for each in suspects if _is_shadowed(root, each, module_path, Path(origin), changed)), None)
        if not path and native_path and origin.endswith(PACKAGE_MARKER):
            # Native sources lie anywhere, and are compiled into the project's own package, which lies near the root.
            markers = (each for prefix in ("", "*/") for each in root.glob(f"{prefix}{module_path}/{PACKAGE_MARKER}"))
            packages = (each.parent for each in markers if not (each.parent.parent / PACKAGE_MARKER).exists())
            path = native_path if any(_is_copy(root, each, Path(origin).parent) for each in packages) else None
        if path:
            return f"{name} was loaded from {origin}, so the change to {path} did not run."
    return ""
