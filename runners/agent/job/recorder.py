"""Records what a test file uses, in its forks and its Python subprocesses too. It imports next to nothing for them."""

from __future__ import annotations

import _posixsubprocess
import _thread
import atexit
import os
import sys

from .places import System
from .trail import Trail

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping, Sequence
    from types import CodeType, FrameType
    from typing import Any

VARIABLES = ("DUKOU_RECORD_ROOT", "DUKOU_RECORD_TRAIL", "DUKOU_RECORD_OPENS")
STARTUP = f"{__file__.rpartition('/')[0]}/startup"
_GO_BETWEENS = {"os", "posixpath", "genericpath", "pathlib", "glob", "codecs", "tokenize", "linecache", "inspect"}
_IMPORTERS = ("importlib._bootstrap", "_frozen_importlib", "_pytest.assertion.rewrite", "runpy")
_SHOWS_SOURCE = ("warnings", "_py_warnings", "traceback", "tracemalloc", "inspect")
_READS_HEADERS = ("typing", "functools", "dataclasses", "asyncio.coroutines", "unittest.mock", "pluggy.")
_FOR_TESTS = ("_pytest._py", "_pytest.pytester", "_pytest.doctest")
_CREATE_FLAGS = os.O_TRUNC | os.O_EXCL
_SHELL_SYNTAX = str.maketrans(dict.fromkeys("\"'`;|&<>()=", " "))
MAX_COMMAND_WORDS, MAX_WORD_LENGTH = 200, 500
_frame = sys._getframe


def _asker() -> tuple[str, FrameType | None]:
    """The module on whose behalf the standard library is acting, and its frame."""
    frame: FrameType | None = _frame(1)
    while frame and frame.f_globals is globals():
        frame = frame.f_back
    while frame:
        name = str(frame.f_globals.get("__name__"))
        if name == "inspect" and frame.f_code.co_name == "getframeinfo":
            return name, frame
        if name.partition(".")[0] not in _GO_BETWEENS and frame.f_globals is not globals():
            return name, frame
        frame = frame.f_back
    return "runpy", None


def _is_harness(module: str) -> bool:
    return module.startswith(("_pytest.", f"{__package__}.")) and not module.startswith(_FOR_TESTS)


class _Watched:
    """A proxy for a built-in function. A Python function would turn into a method where a class keeps it."""

    def __init__(self, original: Any, before: Callable[..., None]) -> None:
        self.__wrapped__, self._before = original, before
        self.__module__, self.__doc__ = original.__module__, original.__doc__

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """pyfakefs finds the functions to replace by their type, name and module."""
        return type(self.__wrapped__)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    def __call__(self, *args: Any, **named: Any) -> Any:
        self._before(*args, **named)
        return self.__wrapped__(*args, **named)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __eq__(self, other: object) -> bool:
        """So that it is in `os.supports_fd` and the like."""
        return other is self or other is self.__wrapped__

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __reduce__(self) -> Any:
        return eval, (f"__import__({self.__wrapped__.__module__!r}).{self.__wrapped__.__name__}",)


class Recorder:
    def __init__(self, trail: Trail, open_log: str) -> None:
        self.trail, self._open_log = trail, open_log
        self._sees_cached_sources = "linecache" in sys.modules

    def _survive(self, error: Exception) -> None:
        """A fault of ours must not become the test's. But a signal handler may raise its own while our code runs."""
        self.trail.fail(error)
        trace = error.__traceback__
        while trace and trace.tb_next:
            trace = trace.tb_next
        if trace and not isinstance(error, RecursionError):
            raiser = str(trace.tb_frame.f_globals.get("__name__"))
            if raiser.partition(".")[0] not in (__package__, "importlib", "ctypes", *_GO_BETWEENS):
                raise error

    def _guarded(self, action: Callable[..., None]) -> Callable[..., None]:
        def guarded(*args: Any, **named: Any) -> None:
            try:
                action(*args, **named)
            except Exception as error:
                self._survive(error)

        return guarded

    def _opened(self, path: Any, mode: str | None, flags: int) -> None:
        self.trail.places.report_open(path, self._open_log)
        if flags & _CREATE_FLAGS or not (places := self.trail.places.of(path)):
            return
        asker, frame = _asker()
        # A loader reads data for `pkgutil.get_data` as it reads code for an import.
        caller = frame and frame.f_back and frame.f_back.f_code.co_name
        if asker.startswith(_IMPORTERS[2:]) or (asker.startswith(_IMPORTERS) and caller == "get_code"):
            self.trail.loading(path)
        elif asker == "shutil" and mode is None:
            # `rmtree` opens names in a folder that the event does not give.
            pass
        elif not asker.startswith(f"{__package__}.") and not self._is_quoted(asker, places[0]):
            self.trail.note("r", path)

    def _is_quoted(self, asker: str, place: str) -> bool:
        """Once quoted, a source is in linecache, and only `_source_read` sees who else takes it."""
        return self._sees_cached_sources and place.endswith(".py") and _only_quotes(asker)

    def _source_read(self, filename: Any, module_globals: Any = None) -> None:
        if isinstance(filename, str) and not filename.startswith("<") and not _only_quotes(_asker()[0]):
            self.trail.note("r", filename)

    def _listed(self, path: Any) -> None:
        path, (asker, frame) = "." if path is None else path, _asker()
        self.trail.places.report_open(path, self._open_log)
        # From 3.15, `FileFinder.discover` returns a directory's modules to its caller, which an import never does.
        is_discovery = frame is not None and frame.f_code.co_name == "_find_children"
        is_import = asker.startswith((*_IMPORTERS, "importlib.metadata", "importlib_metadata")) and not is_discovery
        if not _is_harness(asker) and not is_import:
            self.trail.note("l", path)

    def _probed(self, path: Any = None, *_: Any, dir_fd: int | None = None, **__: Any) -> None:
        if dir_fd is None and not _is_harness(_asker()[0]):
            self.trail.note("p", path)

    def _attribute_read(self, holder: Any, name: str) -> None:
        """Whoever takes a function's code may trace, compile or copy it, and never call it."""
        if name == "__code__" and _frame(2).f_globals is not globals() and _takes_code(_frame(2)):
            self.trail.expose(holder.__code__.co_filename, holder.__code__.co_name)

    def _code_made(self, _: Any, file: str, name: str, *__: Any) -> None:
        if not _asker()[0].startswith(_IMPORTERS):
            self.trail.expose(file, name)

    def _executed(self, code: CodeType) -> None:
        if hasattr(code, "co_filename"):
            self.trail.executed(code)

    def _started(self, program: Any, words: Sequence[Any], cwd: Any, env: Any) -> None:
        """The kernel reports the files that a program opens, but not those that it only tests for existence."""
        self.trail.say("u")
        if b"PYTHONPYCACHEPREFIX" in os.environb or "PYTHONPYCACHEPREFIX" in (env or ()):
            self.trail.say("?it ran a program with PYTHONPYCACHEPREFIX set, which hides a Python's imports")
        arguments = [_decode(word) for word in (program, *words)][:MAX_COMMAND_WORDS]
        for word in {*arguments, *" ".join(arguments).translate(_SHELL_SYNTAX).split()[:MAX_COMMAND_WORDS]}:
            if word and len(word) < MAX_WORD_LENGTH:
                self.trail.note("p", word if word.startswith("/") else f"{_decode(cwd or '.')}/{word}")

    def _spawned(self, program: Any, words: Sequence[Any], env: Any) -> None:
        if _asker()[0] != "subprocess":
            self._started(program, words, None, env)

    def _forked_and_started(self, words: Sequence[Any], programs: Sequence[Any], *_: Any) -> None:
        """This is how multiprocessing starts an interpreter, with no audit event."""
        self._spawned(programs[0], words, None)

    def _replaced(self, program: Any, words: Sequence[Any], env: Any) -> None:
        self._started(program, words, None, env)
        if System.access(program, 1):
            self.trail.finish()

    def _flush_before_fork(self) -> None:
        # multiprocessing's fork server imports `__main__` and then only forks. It outlives the test file and is killed,
        # which would mark every function of every module as used.
        if _asker()[0] == "multiprocessing.forkserver" and not _thread._count():
            self.trail.finish()
        else:
            self.trail.catch_up()

    def _record_subinterpreter(self, *_: Any, **__: Any) -> None:
        """Audit hooks and `sys.monitoring` are per interpreter, and a function can be sent there without an import."""
        self.trail.say("i")

    def _listen(self) -> None:
        def taken(path: Any, *_: Any) -> None:
            self.trail.note("r", path)

        handlers: dict[str, Callable[..., object]] = {
            "open": self._opened,
            "os.listdir": self._listed,
            "os.scandir": self._listed,
            "exec": self._executed,
            "object.__getattr__": self._attribute_read,
            "code.__new__": self._code_made,
            "subprocess.Popen": self._started,
            "os.posix_spawn": self._spawned,
            "os.exec": self._replaced,
            "os.system": lambda command: self._started("sh", [command], None, None),
            "sqlite3.connect": lambda name: self.trail.note("p", name),
            **dict.fromkeys(("ctypes.dlopen", "os.link", "os.rename"), taken),
        }

        def hook(event: str, args: tuple[Any, ...]) -> None:
            if event in handlers:
                try:
                    handlers[event](*args)
                except Exception as error:
                    self._survive(error)

        sys.addaudithook(hook)

    def _watch(self, holder: Any, name: str, before: Callable[..., None]) -> None:
        if hasattr(holder, name):
            setattr(holder, name, _Watched(getattr(holder, name), self._guarded(before)))

    def _watch_imports(self) -> None:
        finder = sys.modules["_frozen_importlib_external"].FileFinder
        find, note = finder.find_spec, self._guarded(self.trail.note)

        def find_spec(self: Any, fullname: str, target: Any = None) -> Any:
            spec = find(self, fullname, target)
            if spec is None or spec.loader is None:
                note("p", f"{self.path}/{fullname.rpartition('.')[2]}")
            return spec

        finder.find_spec = find_spec

    def start(self) -> None:
        self._listen()
        self._watch_imports()
        # Some versions' pathlib keeps copies of these functions in a class.
        copies = (
            getattr(sys.modules.get(m), c, None)
            for m, c in (("pathlib", "_NormalAccessor"), ("glob", "_StringGlobber"))
        )
        for name in ("stat", "lstat", "statx", "access"):
            for holder in (os, *copies):
                self._watch(holder, name, self._probed)
            if hasattr(os, name):
                setattr(sys.modules["posix"], name, getattr(os, name))
        self._watch(sys.modules.get("linecache"), "getlines", self._source_read)
        self._watch(_posixsubprocess, "fork_exec", self._forked_and_started)
        self._watch(os, "_exit", lambda *_, **__: self.trail.finish())
        if sys.version_info >= (3, 14):
            self._watch(__import__("_interpreters"), "create", self._record_subinterpreter)
        os.register_at_fork(
            before=self._guarded(self._flush_before_fork), after_in_child=self._guarded(self.trail.forked)
        )
        atexit.register(self._guarded(self.trail.finish))


def _decode(path: Any) -> str:
    text = System.fspath(path)
    return text.decode(errors="surrogateescape") if isinstance(text, bytes) else str(text)


def _only_quotes(asker: str) -> bool:
    """Warnings, tracebacks and pytest's reports quote sources, and depend on nothing in them."""
    return asker in _SHOWS_SOURCE or _is_harness(asker)


def _takes_code(frame: FrameType) -> bool:
    module = str(frame.f_globals.get("__name__"))
    if module == "inspect":
        return frame.f_code.co_name in ("getclosurevars", "_getmembers", "getmembers")
    return not module.startswith(_READS_HEADERS) and not _is_harness(module)


def _get_variables(paths: Sequence[str], env: Mapping[str, str]) -> dict[str, str]:
    own_path = _decode(env.get("PYTHONPATH", ""))
    search_path = [own_path] if own_path.startswith(STARTUP) else list(filter(None, [STARTUP, own_path]))
    return {**dict(zip(VARIABLES, paths)), "PYTHONPATH": os.pathsep.join(search_path)}


def _pass_variables(popen: Any, method: str, env_index: int, default: Any, paths: Sequence[str]) -> None:
    """Give a child whose `env` was copied from `os.environ` the variables that it would have inherited.

    `env_index` is that of `env` among the arguments of `method`, and `default` is what None stands for there.
    """
    original, own_names = getattr(popen, method), set(os.environ)

    def spawn(*args: Any, **named: Any) -> Any:
        env = default if args[env_index] is None else args[env_index]
        if env and 2 * len(own_names.intersection(env)) > len(own_names):
            args = (*args[:env_index], {**env, **_get_variables(paths, env)}, *args[env_index + 1 :])
        return original(*args, **named)

    setattr(popen, method, spawn)


def _start(paths: Sequence[str], foreign: Iterable[str], *, is_main: bool) -> Trail:
    """`paths` are the values of VARIABLES. They go into the process's environment, but not into `os.environ`.

    So tests do not see them. A Python that does not inherit them is recorded by the kernel, as whole modules.
    """
    for name, value in _get_variables(paths, os.environ).items():
        os.putenv(name, value)
    if subprocess := sys.modules.get("subprocess"):
        _pass_variables(subprocess.Popen, "_execute_child", 7, None, paths)
        if sys.version_info < (3, 13):
            _pass_variables(subprocess.Popen, "_posix_spawn", 3, os.environ, paths)
    root, trail_file, open_log = paths
    recorder = Recorder(Trail(root, trail_file, foreign, is_main=is_main), open_log)
    recorder.start()
    return recorder.trail


def record_test_file(root: str, trail_file: str, open_log: str, foreign: Iterable[str] = ()) -> Trail:
    return _start([root, trail_file, open_log], foreign, is_main=True)


def record_subprocess() -> None:
    if entries := [entry for entry in os.environ.pop("PYTHONPATH").split(os.pathsep) if entry != STARTUP]:
        os.environ["PYTHONPATH"] = os.pathsep.join(entries)
    paths = [os.environ.pop(name) for name in VARIABLES]
    _start(paths, (), is_main=False).places.report_import_listings(paths[-1])
