"""Decides the outcome of each test of the repository under soak, and logs it for the oracle.

This file is copied into that repository, so it imports only the standard library. An input is a number and a stamp,
such as `10 change7-0`. The stamp of a load may end in the name of the failure that it causes.
"""

import importlib
import json
import os
import tempfile
import time
from pathlib import Path

PACKAGE = "gymlib"
FLAKE_PERIOD = 3
"""An intermittent failure recurs every third run, so five passes in a row are impossible."""

OVERLOAD, MISSING_PACKAGE = "overload", "missing-package"
KNOWN_DEFECT, KNOWN_FLAKE = "known-defect", "known-flake"
SINGLE_FLAKE, NEW_FLAKE = "single-flake", "new-flake"
DEFECT_MESSAGE = "{instance!r} left {path} open"
DEFECT_VARIANTS = {
    "other-line": (1, AssertionError, DEFECT_MESSAGE),
    "other-type": (2, ValueError, DEFECT_MESSAGE),
    "other-message": (2, AssertionError, "{instance!r} left {path} empty"),
}
"""Each differs from `KNOWN_DEFECT` in one respect."""
FAILURES = {
    OVERLOAD: (1, AssertionError, "load and margin exceed the limit"),
    MISSING_PACKAGE: (1, ModuleNotFoundError, f"No module named {PACKAGE!r}"),
    KNOWN_DEFECT: (2, AssertionError, DEFECT_MESSAGE),
    KNOWN_FLAKE: (2, TimeoutError, "the worker did not reply"),
    SINGLE_FLAKE: (1, ConnectionError, "the connection was reset"),
    NEW_FLAKE: (1, AssertionError, "the results are out of order"),
    **DEFECT_VARIANTS,
}
"""By name: the step of the test that raises, the exception type and the message."""
FLAKES = (KNOWN_FLAKE, SINGLE_FLAKE, NEW_FLAKE)


def get_deterministic_failure(test, inputs):
    """Return the failure that every run of `test` on `inputs` has on a host with `PACKAGE`, or None."""
    load, margin, limit = (int(value.split()[0]) for value in inputs)
    if load + margin > limit:
        return OVERLOAD
    if test.endswith("test_broken.py"):
        return next((name for name in DEFECT_VARIANTS if inputs[0].endswith(name)), KNOWN_DEFECT)
    return None


def _allocate_run_index(*key):
    """Return how many earlier calls, in any process, had this `key`."""
    with Path(f"{os.environ['SOAK_LOG']}-{'-'.join(key).replace('/', '-')}").open("ab", buffering=0) as counter:
        counter.write(b".")
        return counter.tell() - 1


def _get_flake(test, inputs):
    load = inputs[0]
    if load.endswith(SINGLE_FLAKE):
        return None if _allocate_run_index(load) else SINGLE_FLAKE
    by_index = {0: KNOWN_FLAKE} if test.endswith("test_flaky.py") else {}
    if load.endswith(NEW_FLAKE):
        by_index = {0: NEW_FLAKE, 2: by_index.get(0)}
    if not by_index:
        return None
    # Runs are counted for each commit, so that another PR's run of this test takes no turn from this PR's reruns.
    commit = (Path(__file__).parent / ".git/HEAD").read_text().strip()
    return by_index.get(_allocate_run_index(test, commit) % FLAKE_PERIOD)


def _get_failure(test, inputs):
    if test.endswith("test_dependent.py"):
        try:
            importlib.import_module(PACKAGE)
        except ModuleNotFoundError:
            return MISSING_PACKAGE
    return get_deterministic_failure(test, inputs) or _get_flake(test, inputs)


def record_run(test, *inputs):
    """Log this run of `test`, and return the name of its failure, or None."""
    failure = _get_failure(test, inputs)
    start_ticks = int(Path("/proc/self/stat").read_text().rpartition(")")[2].split()[19])
    started_at = (start_ticks + 1) / os.sysconf("SC_CLK_TCK")
    runner = next(part for part in Path.cwd().parts if part.startswith("runner-"))
    span = [started_at, time.clock_gettime(time.CLOCK_BOOTTIME)]
    entry = {"test": test, "saw": inputs, "failure": failure, "runner": runner, "span": span, "at": time.time()}
    with Path(os.environ["SOAK_LOG"]).open("a") as log:
        log.write(json.dumps(entry) + "\n")
    return failure


def run_step(step, failure):
    """Raise `failure` if it belongs to `step`. The address and the path in a message differ from run to run."""
    if failure and FAILURES[failure][0] == step:
        _, exception_type, message = FAILURES[failure]
        with tempfile.NamedTemporaryFile() as file:
            raise exception_type(message.format(instance=object(), path=file.name))
