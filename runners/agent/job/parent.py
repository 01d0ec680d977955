"""The process that imports what is slow once, and forks a process for each test file. It runs none of a PR's code.

The runner sends three descriptors for each file: its output, its report and its spec. The answer is the exit code, or
a word that asks for the file to be sent again.
"""

from __future__ import annotations

import atexit
import ctypes
import gc
import os
import shutil
import socket
import sys
import threading
import weakref
from importlib.machinery import EXTENSION_SUFFIXES, PathFinder
from os import _exit
from pathlib import Path
from typing import Any, NoReturn

from . import keeper, start
from .places import Places
from .preloads import LIBRARIES, Preloads

NEEDS_FRESH, NEEDS_NEW_PARENT = b"fresh", b"untidy"
Spec = dict[str, Any]


def _files(modules: dict[str, Any]) -> list[str]:
    files = (getattr(module, "__dict__", {}).get("__file__") for module in list(modules.values()))
    return [file for file in files if isinstance(file, str)]


class Parent:
    def __init__(self, spec: Spec) -> None:
        self.preloads, self.places = Preloads(), Places(spec["root"])
        self._styles: set[str] = set()
        self.loaded: set[str] = set()
        self._spoiled = False
        self._scratch = [*map(Path, spec["scratch"]), *([Path("/dev/shm")] if spec["isolated"] else [])]
        self._mount_points = self._in_scratch()

    def _in_scratch(self) -> set[Path]:
        return {path for folder in self._scratch for path in folder.iterdir()}

    def tidy(self) -> bool:
        """False if something that the last file left cannot be removed."""
        try:
            for path in self._in_scratch() - self._mount_points:
                shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
        except (OSError, RecursionError):
            return False
        return True

    def _load(self, spec: Spec, libraries: list[str]) -> None:
        self._styles.add(spec["style"])
        start.preload(spec["style"])
        for name in libraries:
            self.preloads.load(name)
        self.loaded = {*sys.modules, *self.preloads.names()}
        self._spoiled = any(map(self.places.of, _files(sys.modules)))
        # What the libraries would free at exit is the parent's. For torch, that is a third of a short file's time.
        for finalizer in list(vars(weakref.finalize)["_registry"]):
            finalizer.atexit = False
        gc.freeze()

    def _is_installed(self, name: str) -> bool:
        found = PathFinder.find_spec(name)
        return bool(found and found.origin and not self.places.of(found.origin))

    def warm_up(self, spec: Spec) -> bool:
        """False if this file needs a new interpreter."""
        if spec["fresh"] or self._spoiled:
            return False
        try:
            self.places.report_open(spec["file"], spec["open_log"])
            source = Path(spec["file"]).read_bytes() if Path(spec["file"]).is_file() else b""
            libraries = list(filter(self._is_installed, self.preloads.wanted_by(source)))
            if libraries or spec["style"] not in self._styles:
                self._load(spec, libraries)
        except Exception:
            self._spoiled = True
        return not self._spoiled


def _is_shadowed(directory: Path, places: Places, open_log: str) -> bool:
    """Whether a new interpreter would have imported one of the loaded modules from `directory`."""
    places.report_open(directory, open_log)
    names = {path.name.partition(".")[0] for path in directory.iterdir()} & sys.modules.keys() - {"__main__"}
    return any((directory / f"{name}.py").is_file() or (directory / name / "__init__.py").is_file() for name in names)


def _run_fresh(spec: Spec, source: int) -> NoReturn:
    for descriptor in (spec["report"], source):
        os.set_inheritable(descriptor, True)
    os.execv(sys.executable, [sys.executable, *spec["entry"], str(source), str(spec["report"])])


def _exit_code(spec: Spec, foreign: set[str]) -> int:
    try:
        start.run_file(spec, foreign)
    except SystemExit as ended:
        if isinstance(ended.code, (int, type(None))):
            return (ended.code or 0) & 0xFF
        print(ended.code, file=sys.stderr)
    except BaseException:
        sys.excepthook(*sys.exc_info())
    else:
        return 0
    return 1


def _run_forked(spec: Spec, parent: Parent) -> NoReturn:
    sys.meta_path.insert(0, parent.preloads)
    # This runs just before the exit handlers that the libraries registered in the parent.
    atexit.register(parent.preloads.show_all)
    code = _exit_code(spec, parent.loaded)
    names = (name for name in sys.modules.keys() - parent.loaded if name.partition(".")[0] not in LIBRARIES)
    added = _files({name: sys.modules.get(name) for name in names})
    natives = (file for file in added if file.endswith(tuple(EXTENSION_SUFFIXES)) and "/lib-dynload/" not in file)
    if any(natives):
        # Native code can crash, or hold on to a device, as it is unloaded.
        sys.exit(code)
    threading._shutdown()  # type: ignore[attr-defined]
    atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.stderr):
        if stream and not getattr(stream, "closed", False):
            stream.flush()
    ctypes.CDLL(None).fflush(None)
    # Taking the interpreter apart would cost more than most files do.
    _exit(code)


def _become_child(spec: Spec, output: int, source: int, parent: Parent, warm: bool) -> NoReturn:
    os.setsid()
    os.dup2(output, 1)
    os.dup2(output, 2)
    os.close(output)
    if not warm or _is_shadowed(start.first_on_path(spec), parent.places, spec["open_log"]):
        _run_fresh(spec, source)
    os.close(source)
    _run_forked(spec, parent)


def main() -> None:
    runner, parent = socket.socket(fileno=int(sys.argv[1])), None
    runner.set_inheritable(False)
    keeper.adopt_orphans()
    while descriptors := socket.recv_fds(runner, 1, 3)[1]:
        output, report, source = descriptors
        spec = start.read_spec(source, report)
        if parent and not parent.tidy():
            answer = NEEDS_NEW_PARENT
        else:
            parent = parent or Parent(spec)
            warm = parent.warm_up(spec)
            parent.places.report_import_listings(spec["open_log"])
            if not (child := os.fork()):
                runner.close()
                _become_child(spec, output, source, parent, warm)
            code = keeper.outlive(child)
            answer = NEEDS_FRESH if parent.preloads.objected() else str(code).encode()
        for descriptor in descriptors:
            os.close(descriptor)
        runner.sendall(answer)
