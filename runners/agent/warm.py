"""The runner's side of a warm parent: one process in a job's sandbox, which forks another for each test file."""

import asyncio
import json
import math
import os
import socket
import stat
import tempfile
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

from runners.agent.launcher import TIMED_OUT, WATCH_SECONDS, Launch, Launcher, Output
from runners.footprints.trail import MAX_TRAIL_BYTES
from runners.protocol import MAX_RESULT_BYTES, Problem
from runners.transcript import TOO_LARGE, Ending

TRAIL, OPEN_LOG = "trail", "opens"
EMPTIED = ("tmp", "home", "cann-log")


class NeedsFreshInterpreter(Exception):
    """The file did something before it imported a preloaded library that a real import would have noticed."""


class NeedsNewParent(Exception):
    """What the last file left behind could not be cleared away."""


_REQUESTS = {b"fresh": NeedsFreshInterpreter, b"untidy": NeedsNewParent}


@dataclass(frozen=True, slots=True)
class Process:
    report: bytes
    trail: bytes
    ending: Ending


def read_job_file(path: Path, start: int = 0) -> bytes:
    """The job could have put anything in this file's place."""
    with suppress(OSError):
        status = path.lstat()
        if stat.S_ISREG(status.st_mode):
            with path.open("rb") as file:
                file.seek(start)
                return file.read(max(0, min(status.st_size - start, MAX_TRAIL_BYTES)))
    return b""


class WarmParent:
    def __init__(self, launcher: Launcher, launch: Launch) -> None:
        """`launch` gives the environment, the folders, the grant and the variables."""
        self._launcher, self._folders = launcher, launch.folders
        self._socket, self._its_socket = socket.socketpair()
        self._socket.setblocking(False)
        descriptor = self._its_socket.fileno()
        command = [launch.environment.python, *launcher.entry("parent"), str(descriptor)]
        own = replace(launch, command=command, seconds=math.inf, inherits=descriptor)
        self.open_log = (launcher.seat.folder if launcher.shares_checkout else launch.folders.scratch) / OPEN_LOG
        """Where recording processes log what they open. All that share a checkout share this file."""
        self._life = asyncio.create_task(launcher.run(own))

    @property
    def alive(self) -> bool:
        return not self._life.done()

    async def close(self) -> None:
        """Returns only once every process of the job is gone."""
        ended_by_itself = not self._life.cancel()
        await asyncio.wait([self._life])
        self._socket.close()
        self._its_socket.close()
        if not ended_by_itself and not self._life.cancelled():
            self._life.result()

    def _places(self) -> dict[str, object]:
        sandbox = self._launcher.sandbox
        scratch = sandbox.inside(self._folders).scratch
        return {
            "entry": self._launcher.entry("start"),
            "trail": str(scratch / TRAIL),
            "open_log": str(self.open_log if self._launcher.shares_checkout else scratch / OPEN_LOG),
            "shares_checkout": self._launcher.shares_checkout,
            "private": str(sandbox.temporary(self._folders)),
            "scratch": [str(scratch / name) for name in EMPTIED],
            "temporary": str(self._launcher.get_temporary_directory(self._folders)),
            "isolated": sandbox.isolates,
        }

    async def _send(self, spec: dict[str, object], report: int) -> tuple[asyncio.StreamReader, asyncio.BaseTransport]:
        reading, writing = os.pipe()
        if self._launcher.sandbox.user:
            os.fchmod(writing, 0o666)  # or the job could not open /dev/stdout
        with os.fdopen(writing, "wb"), tempfile.TemporaryFile(dir=self._folders.scratch) as source:
            stream = asyncio.StreamReader()
            transport, _ = await asyncio.get_running_loop().connect_read_pipe(
                lambda: asyncio.StreamReaderProtocol(stream), os.fdopen(reading, "rb", buffering=0)
            )
            source.write(json.dumps(spec | self._places()).encode())
            source.flush()
            socket.send_fds(self._socket, [b"."], [writing, report, source.fileno()])
        return stream, transport

    async def _answer(self, output: Output, stream: asyncio.StreamReader) -> bytes:
        await output.copy(stream)
        return await asyncio.get_running_loop().sock_recv(self._socket, 16)

    async def _overstep(self, report: int, seconds: float) -> tuple[Problem, str]:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while os.fstat(report).st_size <= MAX_RESULT_BYTES:
                    await asyncio.sleep(WATCH_SECONDS)
                return Problem.LIMIT, TOO_LARGE
        return Problem.TIMEOUT, TIMED_OUT

    async def _follow(self, output: Output, stream: asyncio.StreamReader, report: int, seconds: float) -> Ending:
        answering = asyncio.create_task(self._answer(output, stream))
        watching = asyncio.create_task(self._overstep(report, seconds))
        overflowing = asyncio.create_task(output.overflow.wait())
        try:
            await asyncio.wait([answering, watching, overflowing, self._life], return_when=asyncio.FIRST_COMPLETED)
            answer = answering.result() if answering.done() else b""
            verdict = watching.result() if watching.done() else (None, "")
        finally:
            for task in (answering, watching, overflowing):
                task.cancel()
        if answer in _REQUESTS:
            raise _REQUESTS[answer]
        if answer.isdigit():
            return output.ending(int(answer), *verdict)
        if self.alive:
            await self.close()
            return output.ending(128 + 9, *verdict)
        death = self._life.result()
        output.add(death.tail.encode())
        return output.ending(death.code, death.stopped_for, death.why)

    async def run(self, spec: dict[str, object], log: BinaryIO, seconds: float) -> Process:
        """Once this returns, every process that the file started is gone."""
        trail = self._folders.scratch / TRAIL
        self._launcher.seat.discard(trail)
        with tempfile.TemporaryFile(dir=self._folders.scratch) as report:
            stream, transport = await self._send(spec, report.fileno())
            try:
                ending = await self._follow(self._launcher.output(log, self._folders), stream, report.fileno(), seconds)
            finally:
                transport.close()
            if (written := os.fstat(report.fileno()).st_size) > MAX_RESULT_BYTES:
                return Process(b"", b"", replace(ending, stopped_for=Problem.LIMIT, why=TOO_LARGE))
            return Process(os.pread(report.fileno(), written, 0), read_job_file(trail), ending)
