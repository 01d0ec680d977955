"""Mirrors of submodules. Their URLs always come from the target branch."""

import os
import posixpath
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit, urlunsplit

from async_lru import alru_cache

from bot.git.mirror import Mirror
from bot.git.process import Git, GitError, Remote
from bot.programs import file_lock
from bot.testing import trees
from bot.testing.shelf import Shelf
from runners.planning import digest

FETCH_SECONDS = 3600
DEEPEST = 4


class Move(StrEnum):
    FORWARD = "forward"
    BACKWARD = "backward"
    SIDEWAYS = "sideways"
    OFF_BRANCH = "off_branch"
    MISSING = "missing"


@dataclass(frozen=True, slots=True)
class Checkout:
    """The repository, or a submodule in its place."""

    path: str
    git: Git
    url: str
    tree: str
    trusted: str | None
    """What the target branch has in this place. It gives the URLs of the submodules inside."""
    depth: int = 0


class Declaration(NamedTuple):
    name: str
    url: str
    """Empty for a submodule that is marked `update = none`."""


@dataclass(frozen=True, slots=True)
class Pin:
    path: str
    name: str
    url: str
    commit: str
    trusted: str | None
    depth: int


def resolve(url: str, parent: str) -> str:
    """The HTTP address of a submodule, which may be written relative to its parent or for SSH."""
    if url.startswith(("./", "../")):
        parts = urlsplit(parent)
        return urlunsplit(parts._replace(path=posixpath.normpath(posixpath.join(parts.path, url))))
    over_ssh = re.fullmatch(r"(?:ssh://)?[\w.-]+@([\w.-]+)(?::\d+/|[:/])(.+)", url)
    return f"https://{over_ssh[1]}/{over_ssh[2]}" if over_ssh else url


async def read_config(git: Git, commit: str, path: str) -> dict[str, str]:
    """Return the keys of a file in git's config format. An absent or invalid file has none."""
    listed = await git.run("config", "-z", "--no-includes", "--blob", f"{commit}:{path}", "--list", ok=(0, 128))
    return dict(item.partition("\n")[::2] for item in listed.decode(errors="replace").split("\0"))


async def declared(git: Git, commit: str, own_url: str) -> dict[str, Declaration]:
    """Each submodule of `.gitmodules`, by path."""
    values = await read_config(git, commit, ".gitmodules")
    keys = (key.removesuffix(".path") for key in values if re.fullmatch(r"submodule\..+\.path", key))
    return {
        values[f"{key}.path"].rstrip("/"): Declaration(
            key.removeprefix("submodule."),
            "" if values.get(f"{key}.update") == "none" else resolve(values[f"{key}.url"], own_url),
        )
        for key in keys
        if f"{key}.url" in values
    }


@alru_cache(maxsize=256)
async def _read_trusted(git: Git, commit: str, own_url: str) -> tuple[dict[str, Declaration], dict[str, str]]:
    return await declared(git, commit, own_url), trees.pins(await trees.entries(git, commit))


async def pins_in(checkout: Checkout, listing: dict[str, trees.Entry]) -> list[Pin]:
    """The submodules that come with the code."""
    if not (pins := trees.pins(listing)) or not checkout.trusted or checkout.depth == DEEPEST:
        return []
    declarations, trusted = await _read_trusted(checkout.git, checkout.trusted, checkout.url)
    return [
        Pin(posixpath.join(checkout.path, path), *declaration, commit, trusted.get(path), checkout.depth + 1)
        for path, commit in pins.items()
        if (declaration := declarations.get(path)) and declaration.url
    ]


async def _has(git: Git, commit: str) -> bool:
    return git.path.exists() and bool(
        await git.run("rev-parse", "-q", "--verify", f"{commit}^{{commit}}", ok=(0, 1, 128))
    )


class Submodules:
    def __init__(self, shelf: Shelf, remote_for: Callable[[str], Awaitable[Remote]]) -> None:
        self._shelf, self._remote_for = shelf, remote_for
        self._mirrors: dict[Path | None, Mirror] = {}

    async def repair(self, path: Path) -> None:
        """Delete the mirror at `path` if it is a submodule's, and damaged."""
        if mirror := self._mirrors.get(path):
            await mirror.repair()

    async def mending[T](self, action: Callable[[], Awaitable[T]]) -> T:
        """A mirror that the action finds damaged is thrown away, and the action begins again."""
        mended = set[Mirror]()
        while True:
            try:
                return await action()
            except GitError as error:
                if not (mirror := self._mirrors.get(error.path)) or mirror in mended:
                    raise
                await mirror.repair()
                if mirror.git.path.exists():
                    raise
                mended.add(mirror)

    async def _mirror(self, url: str, *wanted: str | None, afresh: bool = False) -> tuple[Git, set[str]]:
        """With those of the wanted commits that could be had."""
        path, commits = self._shelf.submodules / f"{digest(url)}.git", set(filter(None, wanted))
        mirror = self._mirrors.setdefault(path, Mirror(path, partial(self._remote_for, url)))
        git = mirror.git
        with suppress(FileNotFoundError):
            os.utime(path)
        if not afresh and all([await _has(git, commit) for commit in commits]):
            return git, commits
        remote = await self._remote_for(url)
        fetch = ("fetch", "--quiet", "--no-tags", "--no-recurse-submodules")
        async with file_lock(path.with_suffix(".git.lock")):
            for leftover in (*git.path.glob("*.lock"), *git.path.glob("refs/**/*.lock")):
                leftover.unlink()
            await git.run("init", "--bare", "--quiet")
            await mirror.tidy()
            everything = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")
            await git.run(*fetch, "--prune", "--", remote.url, *everything, remote=remote, seconds=FETCH_SECONDS)
            for commit in commits:
                if not await _has(git, commit):
                    # Under no ref, so that it is pruned in time: any PR can name one.
                    await git.run(
                        *fetch, "--", remote.url, commit, remote=remote, ok=(0, 1, 128), seconds=FETCH_SECONDS
                    )
        return git, {commit for commit in commits if await _has(git, commit)}

    async def move(self, url: str, old: str | None, new: str) -> Move:
        return await self.mending(partial(self._move, url, old, new))

    async def _move(self, url: str, old: str | None, new: str) -> Move:
        git, present = await self._mirror(url, old, new, afresh=True)
        if new not in present:
            return Move.MISSING
        if not await git.text("for-each-ref", "--count=1", f"--contains={new}", "refs/heads", "refs/tags"):
            return Move.OFF_BRANCH
        if not old or old not in present:
            return Move.FORWARD
        common = (await git.run("merge-base", old, new, ok=(0, 1))).decode().strip()
        return {old: Move.FORWARD, new: Move.BACKWARD}.get(common, Move.SIDEWAYS)

    async def open(self, pin: Pin) -> Checkout:
        git, present = await self._mirror(pin.url, pin.commit, pin.trusted)
        if pin.commit not in present:
            # Damage can look like absence, which would be laid at the author's door.
            await git.run("fsck", "--connectivity-only", "--no-dangling", "--no-progress", seconds=FETCH_SECONDS)
            raise trees.BadSource(f"The submodule {pin.path} has no commit {pin.commit[:12]}.")
        trusted = pin.trusted if pin.trusted in present else None
        return Checkout(pin.path, git, pin.url, pin.commit, trusted, pin.depth)
