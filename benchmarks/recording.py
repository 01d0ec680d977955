"""What it costs to record footprints, on networkx.

    python -m benchmarks.recording

First the ways to record, each in one pytest process on a part of the suite. Then the whole suite, where dukou also
pays for giving each file a process of its own.
"""

import os
from pathlib import Path

from benchmarks._suites import PYTEST, PYTHON, Timing, dukou_test, suite, testmon, timed
from runners.agent.environments import JOB_CODE

PART = ("networkx/classes", "networkx/algorithms/shortest_paths", "networkx/algorithms/flow")
OURS = f"""
import os, sys, pytest
sys.path.append({str(JOB_CODE.parent)!r})
from job.recorder import record_test_file
record_test_file(os.getcwd(), os.devnull, os.devnull)
sys.exit(pytest.main())
"""


def show(title: str, timings: dict[str, Timing]) -> None:
    plain = next(iter(timings.values()))
    print(f"\n{title:44}{'CPU s':>8}{'ratio':>8}{'wall s':>8}{'exit':>6}")
    for name, each in timings.items():
        print(f"{name:44}{each.cpu:8.1f}{each.cpu / plain.cpu:8.2f}{each.wall:8.1f}{each.code:6}", flush=True)


def compare_recorders(folder: Path) -> None:
    timed([*PYTEST, "--collect-only", *PART], folder)
    ways = {
        "plain pytest": ["-m", "pytest"],
        "dukou's recorder": ["-c", OURS],
        "cProfile": ["-m", "cProfile", "-o", os.devnull, "-m", "pytest"],
        "coverage.py": ["-m", "coverage", "run", "--data-file=.git/coverage", "--source=networkx", "-m", "pytest"],
    }
    show("A part of the suite", {name: timed([PYTHON, *words, "-q", *PART], folder) for name, words in ways.items()})


def main() -> None:
    ours, theirs = suite("networkx"), suite("networkx", "testmon")
    compare_recorders(ours)
    for folder in (ours, theirs):
        timed([*PYTEST, "--collect-only"], folder)
    for old in theirs.glob(".testmondata*"):
        old.unlink()
    whole = {
        "plain pytest": timed(PYTEST, ours),
        "pytest-testmon": testmon(theirs),
        "dukou test --all, on one slot": dukou_test(ours, "--all", "--cpu-slots", "1"),
    }
    show("The whole suite", whole)


if __name__ == "__main__":
    main()
