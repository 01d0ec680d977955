"""`dukou test` beside pytest-testmon, from start to exit, on the same changes.

    python -m benchmarks.start_to_exit

The changes are some of the faults that `benchmarks.recall` puts into one function of networkx. Then, in a small
project, come the four kinds of fault that testmon is known to miss.
"""

import statistics
import tempfile
from pathlib import Path

from benchmarks._faults import BODIES, apply, faults
from benchmarks._suites import Timing, commit_all, dukou_test, recorded, suite, testmon
from benchmarks.recall import SEED
from bot.local.worktree import Worktree

CHANGES = 15
LIMIT_SECONDS = 30
"""A run that is ended here counts as longer than any other, which leaves the median as it is."""
LIBRARY = """import functools
LIMIT = "constant"
@functools.cache
def cached():
    return "cached call"
def elsewhere():
    return "subprocess"
"""
SMALL = {
    "lib.py": LIBRARY,
    "data.txt": "data file",
    "test_a.py": "import lib\ndef test_it(): assert lib.cached()",
    "test_b.py": "import lib\ndef test_it(): assert lib.cached() == 'cached call'",
    "test_c.py": "from lib import LIMIT\ndef test_it(): assert LIMIT == 'constant'",
    "test_d.py": "def test_it(): assert open('data.txt').read() == 'data file'",
    "test_e.py": "import subprocess, sys\ncode = 'import lib; print(lib.elsewhere())'\n"
    "def test_it(): assert subprocess.check_output([sys.executable, '-c', code]) == b'subprocess\\n'",
}


def change_and_time(ours: Path, theirs: Path, path: str, content: bytes) -> tuple[Timing, Timing]:
    saved = {file: file.read_bytes() for file in (ours / path, theirs / path, *theirs.glob(".testmondata*"))}
    try:
        for folder in (ours, theirs):
            (folder / path).write_bytes(content)
        Worktree.around(theirs).forget_bytecode([path])
        return dukou_test(ours, "--base", "HEAD", limit=LIMIT_SECONDS), testmon(theirs, LIMIT_SECONDS)
    finally:
        for file in theirs.glob(".testmondata*"):
            file.unlink()
        for file, before in saved.items():
            file.write_bytes(before)
        Worktree.around(theirs).forget_bytecode([path])


def on_networkx() -> None:
    ours, theirs = recorded("networkx"), suite("networkx", "testmon")
    if not (theirs / ".testmondata").exists():
        testmon(theirs)
    tests = dukou_test(ours, "--all", "--dry-run").output.splitlines()
    chosen = [f for f in faults(ours, "networkx", Worktree.around(ours).now().files, tests, SEED) if f.kind in BODIES]
    pairs = []
    print(f"{'wall s, CPU s':78}{'dukou':>12}{'testmon':>12}")
    for fault in chosen[:: len(chosen) // CHANGES][:CHANGES]:
        pairs.append(change_and_time(ours, theirs, fault.path, apply([fault], (ours / fault.path).read_bytes())))
        print(f"{fault!s:78.78}", *(f"{it.wall:6.1f}{it.cpu:5.1f}" for it in pairs[-1]), flush=True)
    for clock in ("wall", "cpu"):
        one, other = (
            statistics.median(getattr(it, clock) if it.code >= 0 else float("inf") for it in side)
            for side in zip(*pairs, strict=True)
        )
        print(f"Median {clock} time: dukou {one:.2f} s, testmon {other:.2f} s, a ratio of {one / other:.2f}")


def on_known_misses() -> None:
    with tempfile.TemporaryDirectory() as name:
        ours, theirs = Path(name, "ours"), Path(name, "theirs")
        for folder in (ours, theirs):
            folder.mkdir()
            for path, content in SMALL.items():
                (folder / path).write_text(content)
            commit_all(folder)
        assert not dukou_test(ours, "--all").code and not testmon(theirs).code
        print(f"\n{'':14}{'dukou':>8}{'testmon':>9}")
        for kind in ("constant", "data file", "cached call", "subprocess"):
            path = "data.txt" if kind == "data file" else "lib.py"
            runs = change_and_time(ours, theirs, path, SMALL[path].replace(kind, "fault").encode())
            print(f"{kind:14}", *(f"{'caught' if run.code == 1 else 'missed':>8}" for run in runs))


def main() -> None:
    on_networkx()
    on_known_misses()


if __name__ == "__main__":
    main()
