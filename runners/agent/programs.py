"""Running the host's own programs, never a PR's."""

import asyncio
import os
import signal
from collections.abc import Mapping, Sequence
from contextlib import suppress

from runners.agent.errors import SetupError

MAX_OUTPUT_BYTES = 1 << 20


async def _end(process: asyncio.subprocess.Process, pipe: asyncio.StreamReader) -> None:
    if process.returncode is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    # The pipe closes only once it has been read to its end. A program that is stuck in the driver never gets there.
    with suppress(TimeoutError):
        async with asyncio.timeout(1):
            while await pipe.read(MAX_OUTPUT_BYTES):
                pass
            await process.wait()


async def output_of(command: Sequence[str], seconds: float, env: Mapping[str, str] | None = None) -> tuple[int, str]:
    try:
        process = await asyncio.create_subprocess_exec(
            *command,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            env=env,
            start_new_session=True,
        )
    except OSError as error:
        raise SetupError(f"Cannot run {command[0]}: {error.strerror}.") from None
    assert process.stdout
    output = b""
    try:
        async with asyncio.timeout(seconds):
            while chunk := await process.stdout.read(MAX_OUTPUT_BYTES):
                if len(output := output + chunk) > MAX_OUTPUT_BYTES:
                    raise SetupError(f"{command[0]} printed more than {MAX_OUTPUT_BYTES >> 20} MB.")
            await process.wait()
    except TimeoutError:
        raise SetupError(f"{command[0]} did not finish within {seconds:.0f} seconds.") from None
    finally:
        await _end(process, process.stdout)
    return process.returncode or 0, output.decode(errors="replace")
