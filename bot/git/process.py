"""Running git so that neither a repository nor the host's settings can make it run anything else."""

import asyncio
import base64
import os
import signal
from collections.abc import AsyncGenerator, AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

LOCAL_SECONDS = 300
STREAM_CHUNK_BYTES = 1 << 18
WARY_BYTES = 48 << 20
WARY_SHELL = ("sh", "-c", 'ulimit -S -d 524288; ulimit -t 60; exec "$@"', "sh")
SETTINGS = {
    "core.hooksPath": os.devnull,
    "core.attributesFile": os.devnull,
    "core.quotePath": "false",
    "protocol.allow": "never",
    "protocol.http.allow": "always",
    "protocol.https.allow": "always",
    # A redirect would carry the token to another host.
    "http.followRedirects": "false",
    "http.lowSpeedLimit": "1",
    "http.lowSpeedTime": "60",
    "gc.auto": "0",
    "maintenance.auto": "false",
    "user.name": "dukou",
    "user.email": "dukou@localhost",
}
INHERITED = ("PATH", "TMPDIR", "GIT_SSL_CAINFO", "GIT_SSL_CAPATH", "SSL_CERT_FILE", "SSL_CERT_DIR")


class GitError(Exception):
    def __init__(self, message: str, path: Path | None = None) -> None:
        super().__init__(message)
        self.path = path
        """The repository in which a command failed."""


class TooMuch(GitError):
    """A wary command needed more memory or processor time, or printed more, than any real PR makes it."""


@dataclass(frozen=True, slots=True)
class Remote:
    url: str
    user: str = ""
    token: str = field(default="", repr=False)

    @property
    def authorization(self) -> str:
        return "Basic " + base64.b64encode(f"{self.user}:{self.token}".encode()).decode()

    def settings(self) -> dict[str, str]:
        return {f"http.{self.url}.extraHeader": f"Authorization: {self.authorization}"} if self.token else {}


def environment(settings: Mapping[str, str] = {}) -> dict[str, str]:
    """Settings travel in the environment, so that a token is in no argument list and no file."""
    env = {name: value for name, value in os.environ.items() if name in INHERITED or name.lower().endswith("_proxy")}
    merged = {**SETTINGS, **settings}
    for index, (name, value) in enumerate(merged.items()):
        env |= {f"GIT_CONFIG_KEY_{index}": name, f"GIT_CONFIG_VALUE_{index}": value}
    return env | {
        "GIT_CONFIG_COUNT": str(len(merged)),
        "GIT_CONFIG_GLOBAL": os.devnull,
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_LITERAL_PATHSPECS": "1",
        "GIT_NO_REPLACE_OBJECTS": "1",
        "GIT_TERMINAL_PROMPT": "0",
        "LC_ALL": "C",
    }


async def _read_warily(process: asyncio.subprocess.Process) -> tuple[bytes, bytes]:
    async def whole(stream: asyncio.StreamReader | None) -> bytes | None:
        assert stream
        try:
            await stream.readexactly(WARY_BYTES)
        except asyncio.IncompleteReadError as ended:
            return ended.partial
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        await stream.read()
        return None

    output, errors, code = await asyncio.gather(whole(process.stdout), whole(process.stderr), process.wait())
    if output is None or errors is None or code == -signal.SIGKILL or (code and b"out of memory" in errors.lower()):
        raise TooMuch("git needed too much memory, time or output")
    return output, errors


@dataclass(frozen=True, slots=True)
class Git:
    """A bare repository."""

    path: Path
    is_wary: bool = False
    """For a PR's content, where a few small objects can stand for billions of paths."""
    work_tree: Path | None = None
    """Where git reads `.gitattributes`."""

    @asynccontextmanager
    async def _spawn(
        self, args: tuple[str, ...], has_input: bool, env: Mapping[str, str]
    ) -> AsyncIterator[asyncio.subprocess.Process]:
        process = await asyncio.create_subprocess_exec(
            *(WARY_SHELL if self.is_wary else ()),
            *("git", f"--git-dir={self.path.absolute()}", *(["--work-tree=."] if self.work_tree else []), *args),
            stdin=asyncio.subprocess.PIPE if has_input else asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            cwd=self.work_tree,
            env=env,
            start_new_session=True,
        )
        try:
            yield process
        finally:
            if process.returncode is None:
                # On SIGTERM git removes its lock files.
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGTERM)

    def _create_error(self, command: str, errors: bytes) -> GitError:
        return GitError(f"git {command}: {errors.decode(errors='replace').strip()[-1000:]}", self.path)

    async def run(
        self,
        *args: str,
        stdin: bytes = b"",
        ok: Collection[int] = (0,),
        remote: Remote | None = None,
        env: Mapping[str, str] = {},
        seconds: float = LOCAL_SECONDS,
    ) -> bytes:
        variables = {**environment(remote.settings() if remote else {}), **env}
        try:
            async with self._spawn(args, bool(stdin), variables) as process, asyncio.timeout(seconds):
                output, errors = await (_read_warily(process) if self.is_wary else process.communicate(stdin or None))
        except TimeoutError:
            raise GitError(f"git {args[0]} took more than {seconds:.0f} seconds") from None
        if process.returncode not in ok:
            raise self._create_error(args[0], errors)
        return output

    async def stream(self, *args: str, stdin: bytes) -> AsyncGenerator[bytes]:
        """Yield the output in chunks. Use `aclosing`, so that git ends when the reader stops early."""
        async with self._spawn(args, True, environment()) as process:
            assert process.stdin and process.stdout
            process.stdin.write(stdin)
            process.stdin.close()
            try:
                while chunk := await process.stdout.read(STREAM_CHUNK_BYTES):
                    yield chunk
            except BaseException:
                process.kill()
                raise
            finally:
                # The pipes close only once they have been read to their end.
                _, errors = await process.communicate()
        if process.returncode:
            raise self._create_error(args[0], errors)

    async def text(self, *args: str) -> str:
        return (await self.run(*args)).decode(errors="replace").strip()
