"""The working tree that an owner runs `dukou check` or `dukou owners` in."""

import os
import re
import subprocess
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import click

from bot.errors import UserError
from bot.forges.kinds import KINDS
from handlers.files.kinds import BROKEN_LINK, may_be_link

forge_kinds = click.Choice(list(KINDS))


def _git(folder: Path, *arguments: str) -> str:
    """Empty if git says no."""
    # A checkout's own config must not make a listing run a program.
    command = ["git", "-c", "core.fsmonitor=false", "-C", str(folder), *arguments]
    try:
        done = subprocess.run(command, capture_output=True, check=False)
    except FileNotFoundError:
        raise UserError("git is not on PATH. Install it.") from None
    return "" if done.returncode else os.fsdecode(done.stdout).removesuffix("\n")


def read_files(root: Path, paths: Iterable[str], is_selected: Callable[[str], bool]) -> dict[str, bytes]:
    from bot.config import read_file

    def read_content(path: str) -> bytes:
        file = root / path
        if file.is_symlink():
            is_inside = not file.readlink().is_absolute() and file.resolve().is_relative_to(root.resolve())
            if not (may_be_link(path) and is_inside and file.is_file()):
                return BROKEN_LINK
        return read_file(file)

    files = ((path, root / path) for path in filter(is_selected, paths))
    return {path: read_content(path) for path, file in files if file.is_file() or file.is_symlink()}


@dataclass(frozen=True)
class Checkout:
    root: Path

    @classmethod
    def around(cls, directory: Path) -> Checkout | None:
        resolved = directory.resolve()
        return next((cls(each) for each in (resolved, *resolved.parents) if (each / ".git").exists()), None)

    @cached_property
    def paths(self) -> list[str]:
        """Files that are not committed yet count too."""
        listing = _git(self.root, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
        return sorted(set(filter(None, listing.split("\0"))))

    @cached_property
    def name(self) -> str:
        url = _git(self.root, "config", "--get", "remote.origin.url")
        match = re.search(r"([\w.+-]+/[\w.+-]+?)(?:\.git)?/?$", url)
        return match[1] if match else f"{self.root.parent.name}/{self.root.name}"

    @cached_property
    def branch(self) -> str:
        return _git(self.root, "branch", "--show-current")

    def relative(self, path: Path) -> str:
        whole = path.absolute()
        place = Path(os.path.normpath(whole.parent.resolve() / whole.name))
        if not place.is_relative_to(self.root):
            raise UserError(f"{path} is outside the checkout at {self.root}. Give a path within it.")
        return place.relative_to(self.root).as_posix()
