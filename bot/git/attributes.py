"""Applying a commit's `.gitattributes` to merges in a bare repository.

Git 2.39 reads attributes only from a work tree. No merge driver or filter is configured, so none can run a program.
"""

import os
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

from async_lru import alru_cache

from bot.git.process import Git

FILE_NAME = b".gitattributes"
MAX_FILE_COUNT = 1000
MAX_FILE_BYTES = 1 << 20


@alru_cache(maxsize=256)
async def _read_attribute_files(git: Git, commit: str) -> dict[str, bytes]:
    """Return the content of each regular `.gitattributes` file of `commit`, by path."""
    files: dict[str, bytes] = {}
    for record in (await git.run("ls-tree", "-r", "-z", commit)).split(b"\0"):
        if record.endswith(FILE_NAME) and record.startswith(b"100") and len(files) < MAX_FILE_COUNT:
            metadata, _, path = record.partition(b"\t")
            *directories, name = path.split(b"/")
            blob = metadata.split()[2].decode()
            is_relative = {b"", b".."}.isdisjoint(directories)
            if name == FILE_NAME and is_relative and int(await git.run("cat-file", "-s", blob)) <= MAX_FILE_BYTES:
                files[os.fsdecode(path)] = await git.run("cat-file", "blob", blob)
    return files


@asynccontextmanager
async def use_attributes(git: Git, commit: str) -> AsyncIterator[Git]:
    """Yield `git` with a temporary work tree that holds only the attribute files of `commit`, a full object id."""
    if not (files := await _read_attribute_files(git, commit)):
        yield git
        return
    with tempfile.TemporaryDirectory(prefix="dukou-attributes-") as work_tree:
        for path, content in files.items():
            Path(work_tree, path).parent.mkdir(parents=True, exist_ok=True)
            Path(work_tree, path).write_bytes(content)
        yield replace(git, work_tree=Path(work_tree))
