"""A folder that makes a runner pose as an NPU host."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).resolve().parents[1]
STAND_IN = TESTS / "support" / "stand_in"
TORCH_PYTHON = TESTS.parent / ".venv-torch" / "bin" / "python"
A2, A5 = "Ascend910B3", "Ascend950PR_9579"
FIRST_NODE = 3
"""As in a container: physical ids differ from logic ids."""

needs_torch = pytest.mark.skipif(not TORCH_PYTHON.exists(), reason="needs torch: `make test-tools` gets it")
needs_bubblewrap = pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap: `make test-tools` gets it")
needs_compiler = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler: install gcc")


def program(folder, name, script):
    """Returns the variables that put it on PATH."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)
    return {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}


def fixture_files(name):
    root = TESTS / "fixtures" / name
    paths = (path for path in root.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {str(path.relative_to(root)): path.read_text() for path in paths}


class NpuHost:
    def __init__(self, folder, chip, count):
        self.devices, self.set_env, self._chip = folder / "dev", folder / "set_env.sh", chip
        self.devices.mkdir(parents=True)
        for number in range(count):
            self.set(number)
        self.env = program(
            folder / "bin", "npu-smi", f'exec {sys.executable} -S {STAND_IN}/npu_smi.py {self.devices} "$@"'
        )
        (folder / "cann-9.1.0").mkdir()
        self.set_env.write_text(
            f"export ASCEND_HOME_PATH={folder}/cann-9.1.0 PYTHONPATH={STAND_IN} STAND_IN_DEVICES={self.devices}\n"
        )
        self.arguments = ("--python", TORCH_PYTHON, "--set-env", self.set_env, "--device-dir", self.devices)

    def set(self, number, **state):
        """The state may have `sick`, `memory_held`, `health`, `process` and `torch_name`."""
        node = self.devices / f"davinci{FIRST_NODE + number}"
        with os.fdopen(os.open(node, os.O_WRONLY | os.O_CREAT), "w") as file:
            file.write(json.dumps({"name": self._chip, **state}).ljust(200))
        node.chmod(0o666)
