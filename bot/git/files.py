"""Reading chosen files of a commit."""

import io
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

from async_lru import alru_cache

from bot.git.content import fields
from bot.git.process import Git
from handlers.files.kinds import BROKEN_LINK, may_be_link

LARGEST_FILE = 4 << 20
MOST_BYTES = 64 << 20
LINK_MODE = "120000"


class TooLarge(Exception):
    def __init__(self, path: str) -> None:
        self.path = path


@dataclass(frozen=True, slots=True)
class Files:
    blobs: tuple[tuple[str, str], ...] = ()
    """Each path with its object id. A symbolic link has that of its target, or none if it cannot be followed."""
    has_links: bool = field(default=False, repr=False)

    def restore(self, paths: Collection[str], older: Files) -> Files:
        """Return these files with `paths` as they are in `older`."""
        kept = (blob for blob in self.blobs if blob[0] not in paths)
        return Files(tuple(sorted([*kept, *(blob for blob in older.blobs if blob[0] in paths)])))

    async def read(self, git: Git) -> dict[str, bytes]:
        contents = {path: BROKEN_LINK for path, sha in self.blobs if not sha}
        if not (blobs := [(path, sha) for path, sha in self.blobs if sha]):
            return contents
        asked = "".join(f"{sha}\n" for _, sha in blobs).encode()
        sizes, total = await git.run("cat-file", "--batch-check=%(objectsize)", stdin=asked), 0
        for (path, sha), size in zip(blobs, sizes.splitlines(), strict=True):
            if not size.isdigit():
                await git.run("cat-file", "-e", sha)
            total += int(size)
            if int(size) > LARGEST_FILE or total > MOST_BYTES:
                raise TooLarge(path)
        stream = io.BytesIO(await git.run("cat-file", "--batch=%(objectsize)", stdin=asked))
        for path, _ in blobs:
            contents[path] = stream.read(int(stream.readline()) + 1)[:-1]
        return contents


async def _follow_links(git: Git, tree: str, paths: Sequence[str]) -> dict[str, str]:
    """Return the target's object id for each of the links `paths` that leads to a file inside `tree`."""
    names = "".join(f"{tree}:{path}\n" for path in paths).encode()
    output = await git.run("cat-file", "--batch-check=%(objecttype) %(objectname)", "--follow-symlinks", stdin=names)
    stream, targets = io.BytesIO(output), {}
    for path in paths:
        kind, _, value = stream.readline().rstrip(b"\n").partition(b" ")
        if kind == b"blob":
            targets[path] = value.decode()
        elif kind in (b"symlink", b"dangling", b"loop", b"notdir"):
            stream.read(int(value) + 1)
    return targets


@alru_cache(maxsize=512)
async def find_files(git: Git, tree: str, is_selected: Callable[[str], bool]) -> Files:
    entries = (entry.split("\t", 1) for entry in fields(await git.run("ls-tree", "-r", "-z", tree)))
    found = {path: about.split() for about, path in entries if is_selected(path) and " blob " in about}
    links = [path for path, (mode, *_) in found.items() if mode == LINK_MODE and may_be_link(path) and "\n" not in path]
    targets = await _follow_links(git, tree, links) if links else {}
    blobs = ((path, targets.get(path, "") if mode == LINK_MODE else sha) for path, (mode, _, sha) in found.items())
    return Files(tuple(blobs), has_links=bool(links))


async def all_paths(git: Git, tree: str) -> list[str]:
    return fields(await git.run("ls-tree", "-r", "-z", "--name-only", tree))
