"""When `make` rebuilds the virtual environment, and with which interpreter."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.operations.tools import system_program

ROOT = Path(__file__).parents[2]
CURRENT_PYTHON = f'exec {sys.executable} "$@"'
# The Makefile calls an interpreter as `python -c CODE`.
OLD_PYTHON = f'exec {sys.executable} -c "import sys; sys.version_info = (3, 11, 7); $2"'
FUTURE_PYTHON = OLD_PYTHON.replace("11, 7", "99, 0")


def write_script(path, command):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{command}\n")
    path.chmod(0o755)


def run_make(directory, interpreters, *arguments, venv_python=None):
    for name in ("Makefile", ".python-version", "pyproject.toml"):
        shutil.copy2(ROOT / name, directory)
    for name, command in interpreters.items():
        write_script(directory / "bin" / name, command)
    (directory / "bin" / "cat").symlink_to(shutil.which("cat"))
    if venv_python:
        write_script(directory / ".venv/bin/python", venv_python)
        (directory / ".venv/installed").touch()
    command = [system_program("make", "make"), ".venv/installed", *arguments]
    return subprocess.run(command, cwd=directory, env={"PATH": str(directory / "bin")}, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("interpreters", "expected"),
    [
        ({"python3.14": CURRENT_PYTHON, "python3": CURRENT_PYTHON}, "python3.14"),
        ({"python3.14": "exit 127", "python3": CURRENT_PYTHON}, "python3"),
        ({"python3": OLD_PYTHON, "python3.15": CURRENT_PYTHON}, "python3.15"),
    ],
)
def test_first_supported_interpreter_builds_the_environment(tmp_path, interpreters, expected):
    assert f"\n{expected} -m venv" in run_make(tmp_path, interpreters, "--dry-run").stdout


@pytest.mark.parametrize("arguments", [[], ["PYTHON=python3"]])
def test_old_interpreter_is_rejected_and_the_environment_is_kept(tmp_path, arguments):
    process = run_make(tmp_path, {"python3": OLD_PYTHON}, *arguments, venv_python=OLD_PYTHON)
    assert process.returncode
    assert "dukou needs Python 3.14 or later" in process.stderr
    assert (tmp_path / ".venv/installed").exists()


@pytest.mark.parametrize(
    ("venv_python", "arguments", "is_rebuilt"),
    [
        (OLD_PYTHON, [], True),
        ("exit 127", [], True),
        (FUTURE_PYTHON, [], False),
        (FUTURE_PYTHON, ["PYTHON=python3"], True),
        (CURRENT_PYTHON, ["PYTHON=python3"], False),
    ],
    ids=["old", "broken", "supported", "other_version_requested", "same_version_requested"],
)
def test_only_a_stale_environment_is_rebuilt(tmp_path, venv_python, arguments, is_rebuilt):
    process = run_make(tmp_path, {"python3": CURRENT_PYTHON}, "--dry-run", *arguments, venv_python=venv_python)
    assert (process.returncode, "-m venv --clear" in process.stdout) == (0, is_rebuilt)
