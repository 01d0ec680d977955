"""A checkout's files, as they are now and as they were at a commit, its submodules' included."""

import glob
import hashlib
import os
import re
import stat
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from bot.errors import UserError
from runners.footprints.importers import SEARCH, importers

Files = dict[str, str]
"""Each path, with its mode and the id of its content."""
SUBMODULE, LINK = "160000", "120000"
LARGEST_HASHED = 2 << 20
USUAL_BASES = ("upstream/HEAD", "origin/HEAD", "origin/main", "origin/master", "main", "master", "HEAD")
_TOOLS_FOLDERS = r"__pycache__|\.\w+_cache|\.hypothesis|[^/]+\.egg-info"
_TOOLS_FILES = r"\.coverage(\.[^/]*)?|\.testmondata[^/]*|\.DS_Store|\.[^/]+\.sw[op]"
# Git lists another repository inside this one as a folder.
_LITTER = re.compile(rf"(^|/)(({_TOOLS_FOLDERS})/|({_TOOLS_FILES})$)|/$")


def _git(folder: Path, *arguments: str, given: bytes = b"") -> bytes | None:
    """None if git says no."""
    command = ["git", "-c", "core.fsmonitor=false", "-C", str(folder), *arguments]
    try:
        done = subprocess.run(command, input=given, capture_output=True, check=False)
    except FileNotFoundError:
        raise UserError("git is not on PATH. Install it.") from None
    return None if done.returncode else done.stdout


def _text(folder: Path, *arguments: str) -> str:
    return os.fsdecode(_git(folder, *arguments) or b"").removesuffix("\n")


def _rows(folder: Path, *arguments: str) -> list[str]:
    if (listing := _git(folder, *arguments)) is None:
        raise UserError(f"`git {' '.join(arguments)}` failed in {folder}. Run it there to see why.")
    return os.fsdecode(listing).split("\0")[:-1]


def identify(path: Path) -> str | None:
    """What git would list for a file, or something as good for a large one. None if there is no such file."""
    with suppress(OSError):
        status = path.lstat()
        if stat.S_ISLNK(status.st_mode):
            mode, content = LINK, os.fsencode(path.readlink())
        elif not stat.S_ISREG(status.st_mode):
            return None
        elif status.st_size > LARGEST_HASHED:
            return f"large {status.st_size}-{status.st_mtime_ns}"
        else:
            mode, content = "100755" if status.st_mode & 0o100 else "100644", path.read_bytes()
        return f"{mode} {hashlib.sha1(b'blob %d%c' % (len(content), 0) + content, usedforsecurity=False).hexdigest()}"
    return None


@dataclass(frozen=True, slots=True)
class Snapshot:
    files: Files
    unstaged: frozenset[str]
    """Git has no copy of what these hold."""
    untracked: frozenset[str]
    bytecode: frozenset[str]
    """Cache folders that `git status` shows."""


@dataclass(frozen=True, slots=True)
class Worktree:
    root: Path
    git_dir: Path

    @classmethod
    def around(cls, directory: Path) -> Worktree:
        if not (paths := _text(directory, "rev-parse", "--show-toplevel", "--absolute-git-dir")):
            raise UserError(
                f"{directory} is not in a git checkout that git will read. See what `git status` says there."
            )
        return cls(*map(Path, paths.split("\n", 1)))

    @property
    def own_folder(self) -> Path:
        return self.git_dir / "dukou"

    @property
    def bytecode(self) -> Path:
        """For those who want none beside their sources."""
        return self.own_folder / "bytecode"

    def _commit(self, revision: str) -> str:
        return _text(self.root, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")

    def base(self, revision: str | None) -> tuple[str, str]:
        """A name, and the commit at which this branch left it: what came later there is not this change."""
        for name in USUAL_BASES if revision is None else [revision]:
            if commit := self._commit(name):
                return name, commit if name == "HEAD" else _text(self.root, "merge-base", commit, "HEAD") or commit
        if revision is None:
            raise UserError("This checkout has no commit to compare with. Use --all.")
        raise UserError(f"{revision!r} is not a commit in this checkout. Fetch it, or give another --base.")

    def _is_repository(self, path: str) -> bool:
        return (self.root / path / ".git").exists()

    def is_in_submodule(self, path: str) -> bool:
        return any(self._is_repository(str(parent)) for parent in Path(path).parents[:-1])

    def at(self, commit: str, under: str = "") -> Files:
        files: Files = {}
        for facts, _, name in (row.partition("\t") for row in _rows(self.root / under, "ls-tree", "-rz", commit)):
            (mode, _, blob), path = facts.split(), under + name
            if mode == SUBMODULE and self._is_repository(path) and _git(self.root / path, "cat-file", "-t", blob):
                files |= self.at(blob, f"{path}/")
            else:
                files[path] = f"{mode} {blob}"
        return files

    def _untracked(self, rows: list[str], litter: frozenset[str]) -> Iterator[str]:
        environments = tuple(path.removesuffix("pyvenv.cfg") for path in rows if path.endswith("/pyvenv.cfg"))
        return (path for path in rows if not (path.startswith(environments) or path in litter or _LITTER.search(path)))

    def now(self, litter: frozenset[str] = frozenset(), under: str = "") -> Snapshot:
        """`litter` is what tests are known to leave behind."""
        rows = _rows(self.root / under, "ls-files", "-ztsmo", "--exclude-standard")
        untracked = set(self._untracked([under + row[2:] for row in rows if row[0] == "?"], litter))
        bytecode = frozenset(
            under + row[2:].rpartition("/")[0] for row in rows if row[0] == "?" and "__pycache__/" in row
        )
        files, unstaged, inner = {}, set(untracked), []
        for facts, _, name in (row.partition("\t") for row in rows if row[0] != "?"):
            (tag, mode, blob, _), path = facts.split(), under + name
            if mode == SUBMODULE and self._is_repository(path):
                inner.append(path)
            elif tag in "HS" or mode == SUBMODULE:
                files[path] = f"{mode} {blob}"
            else:
                unstaged.add(path)
        for path in unstaged:
            files.pop(path, None)
            if entry := identify(self.root / path):
                files[path] = entry
        for snapshot in (self.now(litter, f"{path}/") for path in set(inner)):
            files |= snapshot.files
            unstaged |= snapshot.unstaged
            untracked |= snapshot.untracked
        return Snapshot(files, frozenset(unstaged & files.keys()), frozenset(untracked), bytecode)

    def contents(self, entries: Mapping[str, str]) -> dict[str, bytes]:
        """By entry, for those that git has. `entries` gives a path for each, to say which repository to ask."""
        by_repository: dict[str, list[str]] = {}
        for entry, path in entries.items():
            above = (str(folder) for folder in Path(path).parents)
            by_repository.setdefault(next(filter(self._is_repository, above), "."), []).append(entry)
        found = {}
        for repository, wanted in by_repository.items():
            names = "".join(f"{entry.split()[1]}\n" for entry in wanted).encode()
            answer, start = _git(self.root / repository, "cat-file", "--batch", given=names), 0
            for entry in wanted if answer else ():
                assert answer
                end = answer.index(b"\n", start)
                size, start = answer[start:end].rpartition(b" ")[2], end + 1
                if size.isdigit():
                    found[entry], start = answer[start : start + int(size)], start + int(size) + 1
        return found

    def importers_of(self, edited: list[str]) -> dict[str, str]:
        return importers(edited, _git(self.root, *SEARCH, "--untracked", "--no-color") or b"") if edited else {}

    def hide(self, folders: Iterable[str]) -> None:
        for folder in folders:
            with suppress(OSError):
                (self.root / folder / ".gitignore").write_text("*\n")

    def forget_bytecode(self, paths: Iterable[str]) -> None:
        """Python trusts cached code if its source has the same size and the same whole second as before."""
        for source in (self.root / path for path in paths if path.endswith(".py")):
            for folder in (source.parent / "__pycache__", self.bytecode.joinpath(*source.parent.parts[1:])):
                with suppress(OSError):
                    for cached in folder.glob(f"{glob.escape(source.stem)}.*.pyc"):
                        cached.unlink()
