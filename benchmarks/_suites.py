"""Real test suites, each fetched by its package's name into a git checkout under ~/.cache/dukou/benchmarks."""

import os
import resource
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "dukou" / "benchmarks"
PYTHON = str(CACHE / "venv" / "bin" / "python")
PYTEST = (PYTHON, "-m", "pytest", "-q")
DUKOU_TEST = (sys.executable, "-m", "bot", "test")
VERSIONS = {"networkx": "3.6.1", "pygments": "2.21.1", "sympy": "1.14.0", "boltons": "26.2.0", "toolz": "1.2.0"}
# That folder of pygments needs a library that it does not declare.
WITH_TESTMON = {"PYTEST_ADDOPTS": "--ignore=tests/contrast"}
WITHOUT_TESTMON = {"PYTEST_ADDOPTS": "--ignore=tests/contrast -p no:pytest-testmon"}


@dataclass(frozen=True, slots=True)
class Timing:
    wall: float
    cpu: float
    code: int
    output: str


def _cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def timed(
    command: Sequence[str], folder: Path, env: Mapping[str, str] = WITHOUT_TESTMON, limit: float | None = None
) -> Timing:
    """The CPU time is that of all its processes. At the limit it is ended."""
    wall, cpu = time.monotonic(), _cpu()
    with subprocess.Popen(
        command,
        cwd=folder,
        env={**os.environ, "PYTHONDONTWRITEBYTECODE": "", **env},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        try:
            output, _ = process.communicate(timeout=limit)
        except subprocess.TimeoutExpired:
            process.terminate()
            output, _ = process.communicate()
    return Timing(time.monotonic() - wall, _cpu() - cpu, process.returncode, output)


def git(folder: Path, *words: str) -> None:
    subprocess.run(["git", "-c", "user.name=a", "-c", "user.email=a@example.org", *words], cwd=folder, check=True)


def commit_all(folder: Path) -> None:
    git(folder, "init", "-q")
    (folder / ".git" / "info" / "exclude").write_text("__pycache__\n.testmondata*\n")
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "The suite")


def make_interpreter() -> None:
    if not (done := CACHE / "venv" / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", done.parent], check=True)
        subprocess.run([PYTHON, "-m", "pip", "-qq", "install", "pytest", "numpy", "pytest-testmon"], check=True)
        done.touch()


def suite(name: str, purpose: str = "dukou") -> Path:
    """A clean checkout. Each purpose has its own, which keeps what was recorded in it."""
    make_interpreter()
    release = f"{name}-{VERSIONS[name]}"
    folder, archive = CACHE / purpose / release, CACHE / f"{release}.tar.gz"
    if not archive.exists():
        wanted = ("--no-deps", "--no-binary", name, f"{name}=={VERSIONS[name]}")
        subprocess.run([PYTHON, "-m", "pip", "-qq", "download", "-d", CACHE, *wanted], check=True)
    if not folder.exists():
        folder.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as unpacked, tarfile.open(archive) as members:
            members.extractall(unpacked, filter="data")
            commit_all(Path(unpacked, release))
            Path(unpacked, release).rename(folder)
    git(folder, "checkout", "-q", "--", ".")
    git(folder, "clean", "-fdq")
    return folder


def dukou_test(folder: Path, *words: str, limit: float | None = None) -> Timing:
    return timed([*DUKOU_TEST, "--python", PYTHON, *words], folder, limit=limit)


def testmon(folder: Path, limit: float | None = None) -> Timing:
    return timed([*PYTEST, "--testmon"], folder, WITH_TESTMON, limit)


def recorded(name: str) -> Path:
    folder = suite(name)
    if not (folder / ".git" / "dukou").exists():
        dukou_test(folder, "--all")
    return folder
