"""The contributor's machine as a runner's host: their interpreter, their variables, and their checkout as it is."""

import os
import shutil
import sys
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from pathlib import Path

from bot.local.worktree import LINK, Files, Worktree
from runners.agent.devices import Devices
from runners.agent.environments import JOB_CODE, Environment
from runners.agent.errors import SetupError
from runners.agent.file_monitor import FileMonitor
from runners.agent.host import Host, HostOptions
from runners.agent.launcher import Launch, Launcher
from runners.agent.limits import Limits
from runners.agent.sandbox import Folders, Grant, Sandbox
from runners.agent.seat import JOB_PACKAGE, Seat
from runners.agent.workspaces import Fetch, Workspace, Workspaces, resolve_links
from runners.footprints.diff import list_directories
from runners.footprints.kernel_reads import GIT_DIRECTORIES

ENVIRONMENT = "default"
NPU_DRIVER = Path("/dev/davinci_manager")


class _Seat(Seat):
    def pack_kit(self) -> None:
        self.kit.mkdir()
        (self.kit / JOB_PACKAGE).symlink_to(JOB_CODE)


class _Launcher(Launcher):
    shares_checkout = True

    def __init__(self, seat: Seat, limits: Limits, bytecode: Path) -> None:
        super().__init__(seat, Sandbox(), limits)
        self._bytecode = bytecode

    def get_temporary_directory(self, folders: Folders) -> Path:
        return Path(tempfile.gettempdir()).resolve()

    def personal_variables(self, folders: Folders) -> dict[str, str]:
        return {"DUKOU_BYTECODE": str(self._bytecode)}

    async def excess(self, pid: int, launch: Launch) -> str:
        return ""


class _OwnNpus(Devices):
    """One file at a time, on whichever NPUs the contributor's variables show."""

    def grant(self, soc: str, ids: Sequence[int]) -> Grant:
        return Grant()


class _Checkout(Workspace):
    def __init__(self, root: Path, files: Files, monitor: FileMonitor) -> None:
        self.root, self.blobs, self._monitor = root, {}, monitor
        self.links = resolve_links(root, (path for path, entry in files.items() if entry.startswith(LINK)))

    def open_monitor(self) -> AbstractAsyncContextManager[FileMonitor]:
        return nullcontext(self._monitor)

    async def reset(self) -> bool:
        return True


class _InPlace(Workspaces):
    def __init__(self, checkout: _Checkout) -> None:
        self._checkout = checkout

    @asynccontextmanager
    async def clean(self, name: str, fetch: Fetch) -> AsyncIterator[Workspace]:
        yield self._checkout


async def load_environment(python: str | None) -> Environment:
    """By default the active interpreter: a virtual environment's, else the first on PATH that has pytest, else ours."""
    if python := python or (os.environ.get("VIRTUAL_ENV") and f"{os.environ['VIRTUAL_ENV']}/bin/python"):
        return await Environment.load(python, personal=True)
    if found := shutil.which("python") or shutil.which("python3"):
        with suppress(SetupError):
            return await Environment.load(found, personal=True)
    return await Environment.load(sys.executable, personal=True)


@asynccontextmanager
async def open_local_host(
    worktree: Worktree, files: Files, environment: Environment, cpu_slots: int | None
) -> AsyncIterator[Host]:
    on_npus = not cpu_slots and NPU_DRIVER.exists()
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    devices = _OwnNpus(1) if on_npus else Devices(cpu_slots or cores)
    with tempfile.TemporaryDirectory(prefix="dukou-", ignore_cleanup_errors=True) as folder:
        options, seat = HostOptions(Path(folder), sandboxed=False, min_free=0), _Seat(Path(folder), None)
        launcher = _Launcher(seat, options.limits, worktree.bytecode)
        async with FileMonitor(worktree.root, ["", *list_directories(files), *GIT_DIRECTORIES]) as monitor:
            workspaces = _InPlace(_Checkout(worktree.root, files, monitor))
            yield Host(options, seat, launcher, {ENVIRONMENT: environment}, devices, workspaces)
