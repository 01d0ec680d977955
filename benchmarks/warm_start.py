"""Small torch files on two slots: dukou beside two new interpreters a file, and beside pytest-xdist.

    python -m benchmarks.warm_start

It needs the interpreter that `make test-tools` sets up. xdist isolates nothing and records nothing.
"""

import tempfile
from pathlib import Path

from benchmarks._suites import DUKOU_TEST, Timing, commit_all, timed
from tests.support.npu_host import TORCH_PYTHON

FILES, SLOTS, ROUNDS = 96, "2", 3
SAMPLE = 8
"""Today's way costs the same for each file, so it runs this many and is scaled."""
TEST = """
import unittest
import torch

class TestOps(unittest.TestCase):
    def test_add(self):
        self.assertEqual(torch.ones({n}).add(1).sum().item(), 2 * {n})

    def test_matmul(self):
        self.assertEqual((torch.eye({n}) @ torch.eye({n})).trace().item(), {n})

if __name__ == "__main__":
    unittest.main()
"""
DRIVER = "import subprocess, sys, torch; sys.exit(subprocess.call([sys.executable, sys.argv[1], '-v']))"


def best(command: list[str], folder: Path) -> Timing:
    runs = [timed(command, folder) for _ in range(ROUNDS)]
    assert not any(run.code for run in runs), runs[-1].output
    return min(runs, key=lambda run: run.wall)


def main() -> None:
    python = str(TORCH_PYTHON)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for n in range(1, FILES + 1):
            (folder / f"test_{n}.py").write_text(TEST.format(n=n))
        commit_all(folder)
        dukou = [*DUKOU_TEST, "--all", "--python", python, "--cpu-slots", SLOTS]
        timings = {
            "pytest-xdist": best([python, "-m", "pytest", "-q", "-n", SLOTS], folder),
            "dukou test --all, with pytest": best(dukou, folder),
        }
        (folder / ".infra").mkdir()
        (folder / ".infra" / "dukou.yaml").write_text("tests: {style: script}")
        timings["dukou test --all, as scripts"] = best(dukou, folder)
        each = f'ls test_*.py | head -{SAMPLE} | xargs -n1 -P{SLOTS} "$0" -c "$1"'
        sample, scale = timed(["sh", "-c", each, python, DRIVER], folder), FILES / SAMPLE
        assert not sample.code, sample.output
    today, xdist = Timing(sample.wall * scale, sample.cpu * scale, 0, ""), timings["pytest-xdist"]
    print(f"{FILES} files{'wall s':>34}{'CPU s':>8}   faster than today (wall, CPU)   times xdist (wall, CPU)")
    for way, it in ({"two new interpreters a file": today} | timings).items():
        gains = f"{today.wall / it.wall:22.1f}{today.cpu / it.cpu:6.1f}"
        print(f"{way:34}{it.wall:8.1f}{it.cpu:8.1f}{gains}{it.wall / xdist.wall:22.2f}{it.cpu / xdist.cpu:6.2f}")


if __name__ == "__main__":
    main()
