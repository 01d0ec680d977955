"""Running git on repositories whose configuration the runner wrote. No job has had access to them yet."""

import os
import subprocess
from collections.abc import Generator
from pathlib import Path
from typing import IO

from runners.agent.errors import MachineFault

TIMEOUT_SECONDS = 3600
READ_BYTES = 1 << 16


class GitFailure(MachineFault):
    """A git command exited with an error."""


def _get_variables() -> dict[str, str]:
    """Without HOME and the system's files, git finds no filter, hook or attribute other than the repository's."""
    return {"PATH": os.environ.get("PATH", os.defpath), "LC_ALL": "C"} | dict.fromkeys(
        ("GIT_CONFIG_NOSYSTEM", "GIT_ATTR_NOSYSTEM", "GIT_NO_REPLACE_OBJECTS"), "1"
    )


def create_git_directory(path: Path, config: str) -> None:
    for name in ("objects/pack", "refs"):
        (path / name).mkdir(parents=True)
    (path / "HEAD").write_text("ref: refs/heads/main\n")
    (path / "config").write_text(config, "utf-8")


def run_git(git_directory: Path, *arguments: str, stdin: bytes | IO[bytes] = b"", cwd: Path | None = None) -> bytes:
    """Return the command's output. `cwd` is the work tree."""
    result = subprocess.run(
        ["git", f"--git-dir={git_directory}", *arguments],
        input=stdin if isinstance(stdin, bytes) else None,
        stdin=None if isinstance(stdin, bytes) else stdin,
        capture_output=True,
        cwd=cwd,
        env=_get_variables(),
        timeout=TIMEOUT_SECONDS,
        start_new_session=True,
    )
    if result.returncode:
        raise GitFailure(f"git {arguments[0]} failed: {result.stderr.decode(errors='replace').strip()[-250:]}")
    return result.stdout


def iterate_records(git_directory: Path, *arguments: str) -> Generator[bytes]:
    """Yield the NUL-terminated records of a command whose output may be too large to hold."""
    command = ["git", f"--git-dir={git_directory}", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=_get_variables(), start_new_session=True) as process:
        assert process.stdout
        remainder = b""
        while chunk := process.stdout.read(READ_BYTES):
            *records, remainder = (remainder + chunk).split(b"\0")
            yield from records
    if process.returncode:
        raise GitFailure(f"git {arguments[0]} exited with code {process.returncode}.")
