"""Replacing the Git LFS pointers of a work tree with their content."""

import os
import re
import shutil
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path

from runners.agent.git import run_git
from runners.protocol import LfsPointer

MAX_POINTER_BYTES = 1024
_POINTER = re.compile(rb"version https://\S+/spec/v1\s+oid sha256:([0-9a-f]{64})\s+size (\d{1,18})\s*")


def find_pointers(git_directory: Path, work_tree: Path) -> Iterator[tuple[str, LfsPointer]]:
    """Yield each path that has the attribute `filter=lfs` and holds a pointer."""
    listing = run_git(git_directory, "ls-files", "-z", "--", ":(attr:filter=lfs)", cwd=work_tree)
    for raw_path in listing.split(b"\0")[:-1]:
        status = (file := work_tree / os.fsdecode(raw_path)).lstat()
        may_be_pointer = stat.S_ISREG(status.st_mode) and status.st_size < MAX_POINTER_BYTES
        if may_be_pointer and (match := _POINTER.fullmatch(file.read_bytes())):
            pointer = LfsPointer(oid=match[1].decode(), size=int(match[2]), path=raw_path.decode(errors="replace"))
            yield os.fsdecode(raw_path), pointer


def replace_pointers(git_directory: Path, work_tree: Path, contents: Mapping[str, Path]) -> None:
    """Copy each file of `contents` over the pointer at its key."""
    for path, content in contents.items():
        shutil.copyfile(content, work_tree / path)
    # The job has no LFS filter, so `git status` would otherwise list these files as modified.
    paths = b"".join(os.fsencode(path) + b"\0" for path in contents)
    run_git(git_directory, "update-index", "--assume-unchanged", "-z", "--stdin", stdin=paths, cwd=work_tree)
