"""A runner's own folder: its identity, the code that it brings to jobs, and room for their files."""

import asyncio
import fcntl
import itertools
import os
import secrets
import shutil
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

from runners.agent.environments import JOB_CODE
from runners.agent.errors import SetupError
from runners.agent.programs import output_of

JOB_PACKAGE = "dukou_job"
TEMPORARY_LINK_SUFFIX = ".tmp-link"


class Seat:
    def __init__(self, folder: Path, owner: int | None, *, uses_system_temporary: bool = False) -> None:
        """`uses_system_temporary` is for jobs that see the host's paths: a Unix socket's path has at most 107 bytes."""
        self.folder, self._owner, self._uses_system_temporary = folder, owner, uses_system_temporary
        self.archives, self._busy, self._trash = folder / "archives", folder / "busy", folder / "trash"
        for part in (self.archives, self._trash):
            part.mkdir(exist_ok=True)
        for link in self._busy.glob(f"*{TEMPORARY_LINK_SUFFIX}"):
            shutil.rmtree(link.readlink(), ignore_errors=True)
        self.discard(self._busy)
        self._busy.mkdir()
        self.kit = self.fresh()
        self.pack_kit()
        self.id = (folder / "id").read_text() if (folder / "id").exists() else ""
        if not self.id:
            self.renew_identity()

    def renew_identity(self) -> None:
        self.id = secrets.token_hex(8)
        (self.folder / "id").write_text(self.id)

    def pack_kit(self) -> None:
        shutil.copytree(JOB_CODE, self.kit / JOB_PACKAGE)
        for path in (self.kit, *self.kit.rglob("*")):
            path.chmod(0o755)

    def fresh(self) -> Path:
        """A name that nothing has yet."""
        return self._busy / secrets.token_hex(4)

    def hand_over(self, path: str | Path) -> None:
        """Make a file the job's, where jobs run as another user."""
        if self._owner is not None:
            os.chown(path, self._owner, self._owner, follow_symlinks=False)

    def discard(self, path: Path) -> None:
        """Deleting a large tree takes long, and a card should not wait for it."""
        with suppress(FileNotFoundError):
            if path.is_dir() and not path.is_symlink():
                path.chmod(0o700)
                path.rename(self._trash / secrets.token_hex(8))
            else:
                path.unlink()

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        folder = self.fresh()
        # The job may change its scratch directory, so the link by which to clean up lies beside it.
        link = folder.with_suffix(TEMPORARY_LINK_SUFFIX)
        try:
            for part in (folder, folder / "tmp", folder / "home", folder / "cann-log"):
                part.mkdir()
                self.hand_over(part)
            if self._uses_system_temporary:
                link.symlink_to(tempfile.mkdtemp(prefix=""))
                (folder / "tmp").rmdir()
                (folder / "tmp").symlink_to(link.readlink())
            yield folder
        finally:
            if link.is_symlink():
                shutil.rmtree(link.readlink(), ignore_errors=True)
                link.unlink()
            self.discard(folder)

    async def empty_trash(self) -> None:
        # A job can leave folders that are unreadable, or deeper than Python can walk.
        if folders := [str(path) for path in itertools.islice(self._trash.iterdir(), 500)]:
            await output_of(["sh", "-c", 'exec 2>/dev/null; chmod -R u+rwX "$@"; rm -rf "$@"', "sh", *folders], 3600)

    async def keep_tidy(self) -> None:
        while True:
            await asyncio.sleep(2)
            await self.empty_trash()

    def free_bytes(self) -> int:
        return shutil.disk_usage(self.folder).free


@asynccontextmanager
async def take_seat(work_dir: Path, owner: int | None, *, alone: bool, sandboxed: bool) -> AsyncIterator[Seat]:
    """Runners of CPU slots may share a work folder; each takes the first seat in it that is free."""
    for number in itertools.count():
        folder = work_dir.resolve() / f"seat{number}"
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = (folder / "lock").open("w")
        except OSError as error:
            raise SetupError(f"Cannot write in {work_dir}: {error.strerror}. Choose another --work-dir.") from None
        with lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                if alone:
                    raise SetupError(f"Another runner is using {work_dir}. Run one for each host's NPUs.") from None
                continue
            seat = Seat(folder, owner, uses_system_temporary=not sandboxed)
            try:
                yield seat
            finally:
                seat.discard(folder / "busy")
                await seat.empty_trash()
            return
