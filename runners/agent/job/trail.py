"""What one process has used, and the file to which every process of a test file adds it.

The records, each a letter and a text:

    m NAMES:PATH   a module was imported, and these of its functions were used
    r, p, l PATH   read, probed, listed
    c NAME         a test class
    x NAME:PATH    a top-level package or module was imported from outside the checkout
    u              another program was started
    i              a subinterpreter was started
    +, - PID       a subprocess holds some of the checkout's code; it has named the functions that it ran
    ? WHY          something could not be followed
    e              the test file's own process has reached its end
"""

from __future__ import annotations

import sys

from . import calls
from .places import Places, System, append_records

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from types import CodeType

EVERYTHING = "*"


def _get_file(module: object) -> str:
    # Asking a lazy module for an attribute would load it.
    is_module = issubclass(type(module), type(sys))
    file = object.__getattribute__(module, "__dict__").get("__file__") if is_module else None
    return file if isinstance(file, str) else ""


class Trail:
    def __init__(self, root: str, file: str, foreign: Iterable[str] = (), *, is_main: bool) -> None:
        self._foreign = foreign
        self.places, self._file, self._is_main = Places(root), file, is_main
        self._reader = calls.watch()
        self._said: set[str] = set()
        self._unsent: list[str] = []
        self._modules: list[tuple[str, CodeType]] = []
        self._files: set[str] = set()
        self._exposed: dict[str, set[str]] = {}
        self._loading: set[str] = set()

    def say(self, record: str) -> None:
        if record not in self._said:
            self._said.add(record)
            self._unsent.append(record)
            # A subprocess may be killed as a matter of course, as a pool's workers are.
            if not self._is_main:
                self._send()

    def fail(self, error: Exception) -> None:
        """This may run with no stack to spare, so it only appends."""
        self._unsent.append(f"?recording met {type(error).__name__}")

    def note(self, letter: str, path: object) -> None:
        for place in self.places.of(path):
            self.say(letter + place)

    def _send(self) -> None:
        records = [self._unsent.pop() for _ in range(len(self._unsent))]
        if not append_records(self._file, records):
            self._unsent += records

    def executed(self, code: CodeType) -> None:
        places = [] if code.co_filename.startswith("<") else self.places.of(code.co_filename)
        for place in places:
            self._modules.append((place, code))
            self._files.add(code.co_filename)
            self._hold()
            self.say(f"m:{place}")

    def loading(self, path: object) -> None:
        """A source that is read for import counts as a whole, unless its code is then seen to run."""
        self._loading.update(self.places.of(path))

    def expose(self, file: str, name: str) -> None:
        if file in self._files:
            self._exposed.setdefault(file, set()).add(name)

    def _hold(self) -> None:
        if not self._is_main and self._modules:
            self.say(f"+{System.getpid()}")

    def _loaded_unseen(self) -> None:
        """Native modules, those imported before recording began, and those whose cached code names another file."""
        seen = {place for place, _ in self._modules}
        places = set(self._loading)
        for module in map(sys.modules.get, sys.modules.keys() - self._foreign):
            if (file := _get_file(module)) and file not in self._files and not file.startswith(self.places.foreign):
                places.update(self.places.of(file))
        for place in places - seen:
            self.say(f"m{EVERYTHING}:{place}" if place.endswith(".py") else f"r{place}")

    def _record_external_packages(self) -> None:
        modules = dict(sys.modules)
        standard_library = _get_file(modules.get("os")).rpartition("/")[0]
        for name, module in modules.items():
            # The parent of a top-level package is absent, or is a namespace package.
            if _get_file(modules.get(name.rpartition(".")[0])) or not (file := _get_file(module)).endswith(".py"):
                continue
            is_standard = file.startswith(f"{standard_library}/") and "-packages/" not in file
            if not is_standard and not self.places.of(file):
                self.say(f"x{name}:{file}")

    def catch_up(self) -> None:
        started = self._reader() if self._modules else None
        for place, code in list(self._modules):
            exposed = self._exposed.get(code.co_filename, set())
            if names := calls.used(code, started, exposed) if started else [EVERYTHING]:
                self.say(f"m{' '.join(names)}:{place}")
        self._send()

    def forked(self) -> None:
        self._is_main, self._unsent = False, []
        self._hold()

    def finish(self) -> None:
        self._loaded_unseen()
        self._record_external_packages()
        self.catch_up()
        self._unsent.append("e" if self._is_main else f"-{System.getpid()}")
        self._send()
