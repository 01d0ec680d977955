"""How long a slot stands idle between two jobs, with a real store, real HTTP and a real runner.

    python -m benchmarks.slot_turnaround

Each test file notes the time on its first line and just before it exits. The gap
has the interpreter's own start-up in it, so the same files are also run back to back without dukou.
"""

import asyncio
import itertools
import os
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from redis.asyncio import Redis

from bot.store.embedded import embedded_store
from tests.support.lab import Lab

JOBS = 40
OTHER_FILES = 2700
"""As many as Ascend/pytorch has. The runner checks each between two jobs."""
STAMPS = """
import time
print("began", time.monotonic())
import atexit, os, sys, unittest
atexit.register(lambda: (print("ended", time.monotonic(), flush=True), os._exit(0)))
class T(unittest.TestCase):
    def test(self): pass
unittest.main()
"""


def gaps(output: str) -> list[float]:
    began, ended = (
        sorted(map(float, re.findall(rf"^{word} (\S+)", output, re.MULTILINE))) for word in ("began", "ended")
    )
    return sorted(1000 * (start - end) for end, start in zip(ended, began[1:], strict=False))


async def through_dukou(folder: Path, sandbox: str, queued: int) -> list[float]:
    async with (
        embedded_store(folder / "store") as url,
        Redis.from_url(url, decode_responses=True) as redis,
        Lab(folder, redis) as lab,
    ):
        lab.target({f"src/{n % 150}/{n}.py": "x = 1\n" for n in range(OTHER_FILES)})
        await lab.cpu_runner(slots=1, sandbox=sandbox)
        run = await lab.start({f"test_{n}.py": STAMPS for n in range(JOBS + queued)}, style="script")
        logs = lab.folder / "data" / (await lab.service.report(run)).logs_folder
        while len(list(logs.glob("*.json"))) < JOBS:
            await asyncio.sleep(0.5)
        return gaps("".join(path.with_suffix(".log").read_text() for path in logs.glob("*.json")))


def back_to_back() -> list[float]:
    return gaps(
        "".join(
            subprocess.run([sys.executable, "-c", STAMPS], capture_output=True, text=True).stdout for _ in range(JOBS)
        )
    )


def show(label: str, milliseconds: list[float]) -> None:
    median, p90 = statistics.median(milliseconds), milliseconds[len(milliseconds) * 9 // 10]
    print(f"{label:44} median {median:5.1f} ms   p90 {p90:5.1f} ms")


def main() -> None:
    print(f"From one file's last line to the next one's first, on one slot. Load average: {os.getloadavg()[0]:.1f}")
    show("plain interpreters, back to back", back_to_back())
    for sandbox, queued in itertools.product(("bubblewrap", "none"), (0, 800)):
        with tempfile.TemporaryDirectory() as folder:
            show(
                f"sandbox {sandbox}, a run of {JOBS + queued} files",
                asyncio.run(through_dukou(Path(folder), sandbox, queued)),
            )


if __name__ == "__main__":
    main()
