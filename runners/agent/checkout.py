"""Creating a job's checkout: a shallow clone with attributes applied, LFS objects and submodules."""

import asyncio
import os
import posixpath
from collections.abc import Awaitable, Iterable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Protocol

from runners import globs
from runners.agent import lfs
from runners.agent.archives import Allowance
from runners.agent.errors import BadCode
from runners.agent.git import GitFailure, create_git_directory, iterate_records, run_git
from runners.protocol import Layer, LfsPointer, Source

_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n"})


class ObjectTransport(Protocol):
    async def export_objects(self, index: int, layer: Layer, git_directory: Path) -> None:
        """Write the git objects of the layer at `index` to `git_directory`."""

    async def fetch_lfs_objects(self, index: int, layer: Layer, pointers: Sequence[LfsPointer]) -> Mapping[str, Path]:
        """Return a file for each object id."""


async def wait_for_all(awaitables: Iterable[Awaitable[object]]) -> None:
    """Raise the first error only after all have finished, since their threads cannot be cancelled."""
    for result in await asyncio.gather(*awaitables, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result


def _quote(value: object) -> str:
    return f'"{str(value).translate(_ESCAPES)}"'


def _render_config(layer: Layer, submodules: Iterable[Layer], work_tree: str) -> str:
    # Files change their owner and ctime after the index is written, so git must compare only size and mtime.
    lines = ["[core]", "repositoryformatversion = 0", "bare = false", "trustctime = false", "checkStat = minimal"]
    lines += [f"worktree = {_quote(work_tree)}"] if layer.path else []
    lines += ["[checkout]", "workers = 0"]
    lines += ['[remote "origin"]', f"url = {_quote(layer.url)}", "fetch = +refs/heads/*:refs/remotes/origin/*"]
    for submodule in submodules:
        lines += [f"[submodule {_quote(submodule.name)}]", "active = true", f"url = {_quote(submodule.url)}"]
    return "\n".join([*lines, ""])


def _write_refs(git_directory: Path, layer: Layer, branch: str) -> None:
    """Detach HEAD at the layer's commit, and point `branch` and `origin/HEAD` at its base."""
    base = layer.base or layer.commit
    (git_directory / "HEAD").write_text(f"{layer.commit}\n")
    (git_directory / "shallow").write_text(f"{base}\n")
    if branch:
        refs = "".join(f"{base} refs/{kind}/{branch}\n" for kind in ("heads", "remotes/origin"))
        (git_directory / "packed-refs").write_text(refs, "utf-8")
        (git_directory / "refs/remotes/origin").mkdir(parents=True)
        (git_directory / "refs/remotes/origin/HEAD").write_text(f"ref: refs/remotes/origin/{branch}\n", "utf-8")


class CheckoutBuilder:
    def __init__(self, source: Source, root: Path, max_bytes: int, transport: ObjectTransport) -> None:
        self._source, self._root, self._transport = source, root, transport
        self._allowance = Allowance(max_bytes)

    async def create(self) -> dict[str, str]:
        """Fill the empty directory `root`. Returns the mode and blob id of each path outside submodules."""
        return await self._create_layer(0, self._root / ".git")

    def _list_submodules(self, parent: Layer) -> dict[int, Layer]:
        """Return the direct submodules of `parent`, by index."""
        prefix = posixpath.join(parent.path, "")
        inner = {i: each for i, each in enumerate(self._source.layers) if each.path.startswith(prefix) and each.path}
        return {
            index: layer
            for index, layer in inner.items()
            if not any(layer.path.startswith(f"{other.path}/") for other in inner.values())
        }

    def _list_tree(self, layer: Layer, git_directory: Path) -> dict[str, str]:
        """Check every path against the limits before any is written: a few objects can name billions of paths."""
        entries, seen = {}, set[str]()
        with closing(iterate_records(git_directory, "ls-tree", "-r", "-t", "-l", "-z", layer.commit)) as records:
            for record in records:
                metadata, _, name = os.fsdecode(record).partition("\t")
                mode, kind, object_id, size = metadata.split()
                path = posixpath.join(layer.path, "") + name
                self._allowance.spend(path, int(size) if kind == "blob" else 0)
                # A link and a directory of the same name would let a submodule be written outside the checkout.
                if name in seen or not (posixpath.dirname(name) in seen or "/" not in name):
                    raise BadCode(f"The tree has a duplicate or malformed entry at {path[:200]!r}.")
                seen.add(name)
                if kind == "blob":
                    entries[name] = f"{mode} {object_id}"
        return entries

    def _write_files(self, layer: Layer, git_directory: Path, work_tree: Path) -> dict[str, str]:
        entries = self._list_tree(layer, git_directory)
        try:
            run_git(git_directory, "read-tree", "--reset", "-u", "HEAD", cwd=work_tree)
        except GitFailure as error:
            if "invalid path" in str(error) or "unable to create symlink" in str(error):
                raise BadCode(f"The tree cannot be checked out: {error}") from None
            raise
        return entries

    async def _replace_lfs_pointers(self, index: int, layer: Layer, git_directory: Path, work_tree: Path) -> None:
        pointers = {}
        for path, pointer in await asyncio.to_thread(lambda: list(lfs.find_pointers(git_directory, work_tree))):
            if not globs.matches(self._source.lfs_exclude, full_path := posixpath.join(layer.path, pointer.path)):
                self._allowance.spend(posixpath.join(layer.path, path), pointer.size)
                pointers[path] = pointer.model_copy(update={"path": full_path})
        if pointers:
            files = await self._transport.fetch_lfs_objects(index, layer, list(pointers.values()))
            contents = {path: files[pointer.oid] for path, pointer in pointers.items()}
            await asyncio.to_thread(lfs.replace_pointers, git_directory, work_tree, contents)

    async def _create_layer(self, index: int, git_directory: Path) -> dict[str, str]:
        layer = self._source.layers[index]
        work_tree, submodules = self._root / layer.path, self._list_submodules(layer)
        if layer.path and (work_tree.resolve() != work_tree or not work_tree.is_dir()):
            raise BadCode(f"The submodule path {layer.path[:200]!r} is not a directory of the checkout.")
        config = _render_config(layer, submodules.values(), os.path.relpath(work_tree, git_directory))
        create_git_directory(git_directory, config)
        _write_refs(git_directory, layer, "" if layer.path else self._source.branch)
        await self._transport.export_objects(index, layer, git_directory)
        entries = await asyncio.to_thread(self._write_files, layer, git_directory, work_tree)
        if layer.path:
            (work_tree / ".git").write_bytes(b"gitdir: %s\n" % os.fsencode(os.path.relpath(git_directory, work_tree)))
        if any(posixpath.basename(path) == ".gitattributes" for path in entries):
            await self._replace_lfs_pointers(index, layer, git_directory, work_tree)
        for submodule in submodules.values():
            self._allowance.spend(submodule.name, 0)
        await wait_for_all(
            self._create_layer(inner_index, git_directory / "modules" / submodule.name)
            for inner_index, submodule in submodules.items()
        )
        return entries
