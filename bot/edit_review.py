"""Reviewing an edit to rules or ownership files in a process of its own, held to so much memory and time.

Anyone can propose files that each keep to their limits, but whose paths, people and branches multiply.
"""

import asyncio
import os
import pickle
import resource
import signal
import subprocess
import sys
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from handlers.files.findings import error
from handlers.policy import EditReview, Sources, review_edit

MOST_MEGABYTES = 512
MOST_CPU_SECONDS = 20.0
OUT_OF_MEMORY = 3

_one_at_a_time = ThreadPoolExecutor(1)


def _run(question: bytes) -> subprocess.CompletedProcess[bytes]:
    # It imports from where we do, and not from the current folder.
    command = [sys.executable, "-P", "-m", __name__, str(MOST_MEGABYTES), str(MOST_CPU_SECONDS)]
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    return subprocess.run(command, input=question, capture_output=True, env=env)


async def review_under_cap(
    before: Sources,
    after: Sources,
    edited: Collection[str],
    tree_paths: Collection[str],
    test_paths: Collection[str] = (),
) -> EditReview:
    question = pickle.dumps((before, after, edited, tree_paths, test_paths))
    ended = await asyncio.get_running_loop().run_in_executor(_one_at_a_time, _run, question)
    if ended.returncode in (OUT_OF_MEMORY, -signal.SIGPROF):
        return EditReview(
            (error(min(edited), None, "too_costly", megabytes=MOST_MEGABYTES, seconds=MOST_CPU_SECONDS),), ()
        )
    if ended.returncode:
        raise ChildProcessError(f"the review of an edit ended with {ended.returncode}: {ended.stderr[-2000:]!r}")
    review: EditReview = pickle.loads(ended.stdout)
    return review


def _answer(megabytes: int, cpu_seconds: float) -> None:
    # A ValueError says that the host's own limit is lower.
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_DATA, (megabytes << 20, megabytes << 20))
    signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
    try:
        sys.stdout.buffer.write(pickle.dumps(review_edit(*pickle.load(sys.stdin.buffer))))
    except MemoryError:
        os._exit(OUT_OF_MEMORY)


if __name__ == "__main__":
    _answer(int(sys.argv[1]), float(sys.argv[2]))
