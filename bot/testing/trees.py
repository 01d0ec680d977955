"""Reading trees from git."""

import io
from collections.abc import Iterable, Sequence
from functools import lru_cache
from sys import intern
from typing import NamedTuple

from bot.git.process import Git, GitError
from bot.recent import Recent
from runners.protocol import encode_path

LINK, SUBMODULE = "120000", "160000"
_trees = Recent[str](10_000)


class BadSource(Exception):
    """The tree itself cannot be served, whichever machine tries."""


class Entry(NamedTuple):
    mode: str
    sha: str
    size: int


async def tree_of(git: Git, commit: str) -> str:
    """`commit` is a full id, so the answer never changes."""
    return _trees.get((git, commit)) or _trees.put((git, commit), await git.text("rev-parse", f"{commit}^{{tree}}"))


@lru_cache(maxsize=100_000)
def _entry(record: bytes) -> tuple[str, Entry]:
    """Trees differ in few files. With the cache, their listings share the rest."""
    facts, _, path = record.partition(b"\t")
    mode, _, sha, size = facts.decode().split()
    return encode_path(path), Entry(intern(mode), sha, int(size) if size.isdigit() else 0)


async def entries(git: Git, tree: str) -> dict[str, Entry]:
    return dict(map(_entry, (await git.run("ls-tree", "-r", "-l", "-z", tree)).split(b"\0")[:-1]))


def pins(listing: dict[str, Entry], among: Iterable[str] | None = None) -> dict[str, str]:
    found = listing.items() if among is None else ((path, listing[path]) for path in among if path in listing)
    return {path: entry.sha for path, entry in found if entry.mode == SUBMODULE}


async def blobs(git: Git, files: Sequence[Entry]) -> list[bytes]:
    output = await git.run("cat-file", "--batch", stdin="".join(f"{entry.sha}\n" for entry in files).encode())
    stream, contents = io.BytesIO(output), []
    for entry in files:
        if not stream.readline().endswith(f" blob {entry.size}\n".encode()):
            raise GitError(f"the mirror lacks the file {entry.sha}", git.path)
        contents.append(stream.read(entry.size + 1)[:-1])
    return contents
