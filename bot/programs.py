"""The programs that the bot runs: the ones on PATH where they will do, else conda-forge's."""

import asyncio
import fcntl
import os
import re
import shutil
import subprocess
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import structlog

from bot.errors import UserError

log = structlog.get_logger()

OLDEST_GIT = (2, 39)
OLDEST_STORE = (7, 0)


@asynccontextmanager
async def file_lock(path: Path) -> AsyncIterator[int]:
    """Exclude other tasks and processes. Yields the descriptor, for a child that is to hold the lock too."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            await asyncio.sleep(0.02)
        yield file.fileno()


def cached_prefix(package: str) -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "dukou" / package


async def _install(package: str, versions: str, prefix: Path) -> None:
    import rattler

    log.info("installing from conda-forge", package=package, into=str(prefix))
    records = await rattler.solve(
        ["conda-forge"], [f"{package} {versions}"], virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, prefix, show_progress=False)


async def from_conda_forge(package: str, versions: str = "") -> Path:
    """Install a package once for this user, and return the folder of its programs."""
    prefix = cached_prefix(package)
    finished = prefix / ".installed"
    try:
        async with file_lock(prefix.with_suffix(".lock")):
            if not finished.exists():
                await _install(package, versions, prefix)
                finished.touch()
    except Exception as error:  # rattler's errors share no base class
        raise UserError(
            f"Could not install {package} from conda-forge: {error}. Put {package} {versions} on PATH."
        ) from error
    return prefix / "bin"


def _on_path(name: str, oldest: tuple[int, int]) -> Path | None:
    if not (path := shutil.which(name)):
        return None
    printed = subprocess.run([path, "--version"], capture_output=True, text=True, check=False).stdout
    version = re.search(r"(\d+)\.(\d+)", printed)
    return Path(path) if version and (int(version[1]), int(version[2])) >= oldest else None


async def store_server() -> Path:
    found = _on_path("valkey-server", OLDEST_STORE) or _on_path("redis-server", OLDEST_STORE)
    return found or await from_conda_forge("valkey-server", ">=8") / "valkey-server"


async def ensure_git() -> None:
    """Make `git` mean one that has `merge-tree --write-tree`."""
    if not _on_path("git", OLDEST_GIT):
        folder = await from_conda_forge("git", ">=2.39")
        os.environ["PATH"] = f"{folder}{os.pathsep}{os.environ.get('PATH', '')}"
