"""The default store: a real server, run as a child process on a private socket."""

import asyncio
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import structlog

from bot.errors import UserError
from bot.programs import file_lock, store_server

log = structlog.get_logger()

LOCK_WAIT_SECONDS = 15
START_WAIT_SECONDS = 300

# Our end of the child's standard input closes however we die, `kill -9` included, and that stops the server.
TETHER = 'exec 3<&0; "$@" & server=$!; { read _ <&3; kill $server; } & watcher=$!; wait $server; kill $watcher'


async def _answers(socket: Path) -> bool:
    try:
        reader, writer = await asyncio.open_unix_connection(socket)
        try:
            writer.write(b"PING\r\n")
            return await reader.readline() == b"+PONG\r\n"
        finally:
            writer.close()
    except OSError:
        return False


async def running_store(folder: Path) -> str | None:
    """The URL of the server that another process runs on this folder, if one does."""
    socket = (folder / "socket").resolve()
    return f"unix://{socket}" if await _answers(socket) else None


class _Server:
    def __init__(self, program: Path, folder: Path, socket: Path, lock: int) -> None:
        self._folder, self._socket, self._lock = folder, socket, lock
        self._log = folder / "server.log"
        settings = {
            "port": 0,
            "unixsocket": socket,
            "unixsocketperm": 700,
            "dir": folder,
            "logfile": self._log,
            "loglevel": "warning",
            "save": "",
            "appendonly": "yes",
            "appendfsync": "always",
            "maxmemory-policy": "noeviction",
        }
        self._command = [
            str(program),
            *(word for name, value in settings.items() for word in (f"--{name}", str(value))),
        ]

    async def start(self) -> None:
        # Its own session keeps Ctrl-C from stopping the store before the bot has finished with it.
        self._process = await asyncio.create_subprocess_exec(
            *("sh", "-c", TETHER, "dukou-store", *self._command),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.DEVNULL,
            stderr=asyncio.subprocess.DEVNULL,
            pass_fds=[self._lock],
            start_new_session=True,
        )
        async with asyncio.timeout(START_WAIT_SECONDS):
            while not await _answers(self._socket):
                if self._process.returncode is not None:
                    raise UserError(f"The embedded store did not start. Its log, {self._log}, says why.")
                await asyncio.sleep(0.01)

    async def keep_running(self) -> None:
        while True:
            await self._process.wait()
            log.error("the embedded store stopped; starting it again", log=str(self._log))
            try:
                await self.start()
            except UserError, TimeoutError:
                await asyncio.sleep(5)

    async def stop(self) -> None:
        await self._process.communicate(b"\n")


@asynccontextmanager
async def embedded_store(folder: Path) -> AsyncIterator[str]:
    """Run a server on the data in `folder`, and yield its URL."""
    program = await store_server()
    folder = folder.resolve()
    async with AsyncExitStack() as stack:
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            # The server inherits the lock, so after a crash we wait here until the old one has closed its files.
            async with asyncio.timeout(LOCK_WAIT_SECONDS):
                lock = await stack.enter_async_context(file_lock(folder / "lock"))
        except TimeoutError:
            raise UserError(
                f"Another dukou is using {folder}. Stop it, or give replicas a shared `server.redis_url`."
            ) from None
        except OSError as error:
            raise UserError(
                f"Cannot write to {folder}: {error.strerror}. Run as its owner, or change `server.data_dir`."
            ) from None
        # A socket's path may have about 100 bytes, which a data folder can exceed.
        socket = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="dukou-", dir="/tmp"))) / "store"
        (folder / "socket").unlink(missing_ok=True)
        (folder / "socket").symlink_to(socket)
        server = _Server(program, folder, socket, lock)
        await server.start()
        stack.push_async_callback(server.stop)
        stack.callback(asyncio.create_task(server.keep_running()).cancel)
        yield f"unix://{socket}"
