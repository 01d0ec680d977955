"""The one place where a PR's code is started, watched and ended."""

import asyncio
import io
import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import psutil

from runners.agent.environments import SEARCH_PATHS, Environment
from runners.agent.errors import MachineFault, SetupError
from runners.agent.limits import Limits, exceeded, size
from runners.agent.programs import output_of
from runners.agent.sandbox import Folders, Grant, Sandbox
from runners.agent.seat import JOB_PACKAGE, Seat
from runners.protocol import Problem, filled
from runners.transcript import Ending

WATCH_SECONDS = 0.5
EXIT_SECONDS = 20
TAIL_BYTES = 32_000
THREADS_PER_PROCESS = 32
TIMED_OUT = "It was stopped at its time limit."
SANDBOX_CURE = (
    "Install bubblewrap 0.5 or later, and allow user namespaces (sysctl user.max_user_namespaces=10000; on Ubuntu also "
    "kernel.apparmor_restrict_unprivileged_userns=0; for a container see docs/runners.md). The interpreter must be "
    "readable by all users. Only for code that you trust, use --sandbox none."
)


@dataclass(frozen=True, slots=True)
class Launch:
    command: Sequence[str]
    environment: Environment
    folders: Folders
    grant: Grant
    seconds: float
    log: BinaryIO = field(default_factory=io.BytesIO)
    cwd: str = "."
    variables: Mapping[str, str] = field(default_factory=dict)
    inherits: int | None = None
    """A descriptor that the command keeps."""
    on_scan: Callable[[str], None] = lambda _: None
    """Called with each directory that the runner opens to measure the use of disk."""


class Output:
    def __init__(self, log: BinaryIO, limit: int, root: Path) -> None:
        self._log, self._limit, self._root = log, limit, root
        self._tail, self.overflow = b"", asyncio.Event()
        self._error: OSError | None = None

    def add(self, chunk: bytes) -> None:
        self._tail = (self._tail + chunk)[-TAIL_BYTES:]
        room = max(0, self._limit - self._log.tell())
        try:
            self._log.write(chunk[:room])
        except OSError as error:
            self._error = error
        if len(chunk) > room or self._error:
            self.overflow.set()

    async def copy(self, stream: asyncio.StreamReader) -> None:
        while chunk := await stream.read(1 << 16):
            self.add(chunk)

    def ending(self, code: int, stopped_for: Problem | None, why: str) -> Ending:
        if self._error:
            raise self._error
        if self.overflow.is_set():
            stopped_for, why = Problem.LIMIT, f"It printed more than {size(self._limit)}."
        return Ending(code, self._tail.decode(errors="replace").replace(f"{self._root}/", ""), stopped_for, why)


def _keepers_variables(environment: Environment) -> dict[str, str]:
    return {**environment.variables, "PATH": os.environ.get("PATH", os.defpath)}


class Launcher:
    shares_checkout = False
    """Whether the files that run at the same time use one checkout."""

    def __init__(self, seat: Seat, sandbox: Sandbox, limits: Limits) -> None:
        self.seat, self.sandbox, self.limits = seat, sandbox, limits
        self.trouble = ""
        """Why the sandbox has stopped starting."""
        self._unended: dict[asyncio.subprocess.Process, Grant] = {}

    def still_held(self) -> set[Path]:
        """The device nodes of jobs whose processes could not be ended."""
        self._unended = {process: grant for process, grant in self._unended.items() if process.returncode is None}
        return {node for grant in self._unended.values() for node in grant.nodes}

    def fill(self, text: str, folders: Folders, cards: int) -> str:
        return filled(text, root=self.sandbox.inside(folders).code, tmp=self.sandbox.temporary(folders), cards=cards)

    def output(self, log: BinaryIO, folders: Folders) -> Output:
        return Output(log, self.limits.log, self.sandbox.inside(folders).code)

    def get_temporary_directory(self, folders: Folders) -> Path:
        return self.sandbox.temporary(folders)

    def personal_variables(self, folders: Folders) -> dict[str, str]:
        home = self.sandbox.inside(folders).scratch / "home"
        return {"HOME": str(home), "LANG": "C.UTF-8", "TMPDIR": str(self.sandbox.temporary(folders))}

    def _variables(self, launch: Launch) -> dict[str, str]:
        scratch, base = self.sandbox.inside(launch.folders).scratch, launch.environment.variables
        own = self.personal_variables(launch.folders) | {"ASCEND_PROCESS_LOG_PATH": str(scratch / "cann-log")}
        asked = {
            name: os.pathsep.join([value, base[name]]) if name in SEARCH_PATHS and name in base else value
            for name, value in launch.variables.items()
        }
        return {**base, **own, **asked, **launch.grant.variables}

    def _command(self, launch: Launch) -> list[str]:
        inside, environment, user = self.sandbox.inside(launch.folders), launch.environment, self.sandbox.user
        prefix = self.sandbox.prefix(launch.folders, environment.folders(), launch.grant)
        if prefix and (libraries := environment.variables.get("LD_LIBRARY_PATH")):
            prefix += ["--setenv", "LD_LIBRARY_PATH", libraries]
        # Anyone on the host can read a command line, and in a contributor's shell the variables hold secrets.
        inherited = {} if self.sandbox.isolates else _keepers_variables(environment)
        groups = {node.stat().st_gid for node in launch.grant.nodes if node.exists()} - {0}
        return [
            *prefix,
            *(environment.python, "-I", "-S", str(inside.kit / JOB_PACKAGE / "keeper.py")),
            *(str(user or ""), " ".join(map(str, groups))),
            *(str(self.limits.disk + 1), str(max(self.limits.processes, 1024) * THREADS_PER_PROCESS)),
            str(inside.code / launch.cwd),
            *(f"{name}={value}" for name, value in self._variables(launch).items() if inherited.get(name) != value),
            *("--", *launch.command),
        ]

    async def run(self, launch: Launch) -> Ending:
        """Returns, or is cancelled, only once every process that the command started is gone."""
        output = self.output(launch.log, launch.folders)
        process = await asyncio.create_subprocess_exec(
            *self._command(launch),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            env=_keepers_variables(launch.environment),
            pass_fds=[] if launch.inherits is None else [launch.inherits],
            start_new_session=True,
        )
        assert process.stdout
        copying = asyncio.create_task(output.copy(process.stdout))
        watching = asyncio.create_task(self._watch(launch, process.pid))
        overflowing = asyncio.create_task(output.overflow.wait())
        try:
            await asyncio.wait([copying, watching, overflowing], return_when=asyncio.FIRST_COMPLETED)
        finally:
            verdict = watching.result() if watching.done() else (None, "")
            watching.cancel()
            overflowing.cancel()
            if not await _end(process, copying):
                self._unended[process] = launch.grant
                raise MachineFault("The job's processes could not be ended. A driver may be stuck.")
        return output.ending(process.returncode or 0, *verdict)

    async def excess(self, pid: int, launch: Launch) -> str:
        folders, isolates = launch.folders, self.sandbox.isolates
        written = (folders.code, folders.scratch, *(() if isolates else [self.sandbox.temporary(folders)]))
        return await asyncio.to_thread(exceeded, self.limits, pid, written, launch.on_scan, own_shared_memory=isolates)

    async def _watch(self, launch: Launch, pid: int) -> tuple[Problem | None, str]:
        deadline, pause = time.monotonic() + launch.seconds, WATCH_SECONDS
        while (left := deadline - time.monotonic()) > 0:
            await asyncio.sleep(min(left, pause))
            began = time.monotonic()
            if why := await self.excess(pid, launch):
                return Problem.LIMIT, why
            pause = min(max(WATCH_SECONDS, 10 * (time.monotonic() - began)), 5)
        return Problem.TIMEOUT, TIMED_OUT

    async def run_own(
        self, arguments: Sequence[str], environment: Environment, grant: Grant, seconds: float
    ) -> tuple[Ending, str]:
        """Run Python as a job would be run, on no PR's code. Returns its whole output too."""
        with self.seat.scratch() as scratch, (scratch / "log").open("w+b", buffering=0) as log:
            folders = Folders(scratch / "home", scratch, self.seat.kit)
            ending = await self.run(Launch([environment.python, *arguments], environment, folders, grant, seconds, log))
            log.seek(0)
            return ending, log.read().decode(errors="replace")

    def entry(self, module: str) -> list[str]:
        """The interpreter's arguments that call `main` in one of the job's modules."""
        kit = self.sandbox.inside(Folders(Path(), Path(), self.seat.kit)).kit
        setup = f"import faulthandler, sys; faulthandler.enable(); sys.path[0] = {str(kit)!r}"
        return ["-uc", f"{setup}; from {JOB_PACKAGE}.{module} import main; main()"]

    async def prepare(self, environment: Environment) -> None:
        """Compile the job's modules, which a job may not write to, and see that the sandbox starts."""
        await output_of([environment.python, "-ISm", "compileall", "-q", str(self.seat.kit)], 60, environment.variables)
        if self.sandbox.isolates:
            await self._try_sandbox(environment)

    async def examine(self, environment: Environment) -> None:
        """See whether the sandbox still starts, and say so in `trouble`."""
        try:
            if self.sandbox.isolates:
                await self._try_sandbox(environment)
            self.trouble = ""
        except (SetupError, MachineFault, OSError) as error:
            self.trouble = str(error)

    async def _try_sandbox(self, environment: Environment) -> None:
        finds_pytest = "import importlib.util, sys; sys.exit(0 if importlib.util.find_spec('pytest') else 'no pytest')"
        try:
            ending, output = await self.run_own(["-c", finds_pytest], environment, Grant(), 60)
        except FileNotFoundError:
            raise SetupError(f"The sandbox cannot start: there is no bwrap on PATH. {SANDBOX_CURE}") from None
        if ending.code:
            raise SetupError(f"The sandbox cannot start {environment.python}: {output.strip()[-500:]}\n{SANDBOX_CURE}")


async def _end(process: asyncio.subprocess.Process, copying: asyncio.Task[None]) -> bool:
    assert process.stdin
    process.stdin.close()
    ended = asyncio.gather(process.wait(), copying)
    if (await asyncio.wait([ended], timeout=EXIT_SECONDS / 4))[0]:
        return True
    # The job may have stopped its keeper.
    with suppress(psutil.Error):
        for member in psutil.Process(process.pid).children(recursive=True) or [psutil.Process(process.pid)]:
            with suppress(psutil.Error):
                member.kill()
        psutil.Process(process.pid).resume()
    return bool((await asyncio.wait([ended], timeout=EXIT_SECONDS))[0])
