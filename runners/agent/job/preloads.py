"""Libraries that the parent imports once. Each stays out of sight until a test file's process imports it too.

By then the file may have done something that a real import would have noticed. It is then run in a new interpreter.
"""

from __future__ import annotations

import copy
import importlib
import mmap
import os
import re
import sys
import warnings
from dataclasses import dataclass
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

LIBRARIES = ("numpy", "torch")
"""Each imports those before it."""
AUTOLOAD = "TORCH_DEVICE_BACKEND_AUTOLOAD"
_IMPORT = re.compile(rf"^[ \t]*(?:import|from)[ \t]+({'|'.join(LIBRARIES)})".encode(), re.MULTILINE)
_OF_NO_CONCERN = ("PYTEST_", "PYTHONPATH")
_OBJECTION = len(LIBRARIES)


def _variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith(_OF_NO_CONCERN)}


@dataclass
class _Library:
    modules: dict[str, Any]
    heard: list[warnings.WarningMessage]
    filters: list[Any]


def _import(name: str) -> _Library:
    chosen = os.environ.get(AUTOLOAD)
    # A backend might open its devices here, or be code that the candidate changes.
    os.environ[AUTOLOAD] = "0"
    try:
        with warnings.catch_warnings(record=True) as heard:
            warnings.simplefilter("always")
            known = list(warnings.filters)
            importlib.import_module(name)
            filters = [each for each in warnings.filters if each not in known]
    finally:
        os.environ.pop(AUTOLOAD) if chosen is None else os.environ.update({AUTOLOAD: chosen})
    return _Library({key: value for key, value in sys.modules.items() if key.partition(".")[0] == name}, heard, filters)


def _awaken(name: str, library: _Library) -> None:
    """Do what a real import would have done in this process."""
    sys.modules.update(library.modules)
    warnings.filters[:0] = library.filters  # type: ignore[index]
    for each in library.heard:
        warnings.warn_explicit(each.message, each.category, each.filename, each.lineno)
    if "numpy.random" in library.modules:
        library.modules["numpy.random"].seed()
    if name == "torch":
        torch = library.modules[name]
        torch.default_generator.seed()
        if getattr(torch, "_is_device_backend_autoload_enabled", bool)():
            torch._import_device_backends()


class Preloads:
    """It is also the finder and the loader of what it holds."""

    def __init__(self) -> None:
        self._held: dict[str, _Library] = {}
        self._variables = _variables()
        self._from_children = mmap.mmap(-1, _OBJECTION + 1)
        """A byte for each library that a child had to import by itself, and one for a child's objection."""

    def wanted_by(self, source: bytes) -> list[str]:
        named = {name.decode() for name in _IMPORT.findall(source)}
        wanted = [index for index, name in enumerate(LIBRARIES) if name in named or self._from_children[index]]
        names = LIBRARIES[: max(wanted, default=-1) + 1]
        return [name for name in names if name not in self._held and name not in sys.modules]

    def load(self, name: str) -> None:
        self.show_all()
        self._held[name] = _import(name)
        self._variables = _variables()
        for key in self.names():
            sys.modules.pop(key, None)

    def names(self) -> list[str]:
        return [key for library in self._held.values() for key in library.modules]

    def show_all(self) -> None:
        for library in self._held.values():
            sys.modules.update(library.modules)

    def objected(self) -> bool:
        """Whether the last child asked for a new interpreter."""
        objection, self._from_children[_OBJECTION] = self._from_children[_OBJECTION], 0
        return bool(objection)

    def _object(self) -> None:
        self._from_children[_OBJECTION] = 1
        os._exit(1)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in self._held:
            if name in LIBRARIES:
                self._from_children[LIBRARIES.index(name)] = 1
            return None
        spec, found = copy.copy(self._held[name].modules[name].__spec__), PathFinder.find_spec(name)
        if not found or found.origin != spec.origin:
            self._object()
        spec.loader = self
        return spec

    def get_data(self, path: str) -> bytes:
        return Path(path).read_bytes()

    def create_module(self, spec: Any) -> None:
        return None

    def exec_module(self, module: Any) -> None:
        names = [name for name in LIBRARIES[: LIBRARIES.index(module.__name__) + 1] if name in self._held]
        # Only a plain import lets us put our module in the place of the one it made. A lazy loader does not.
        is_plain = sys._getframe(1).f_code.co_name == "_load_unlocked"
        if not is_plain or _variables() != self._variables or any(name in sys.modules for name in names[:-1]):
            self._object()
        for name in names:
            _awaken(name, self._held.pop(name))
