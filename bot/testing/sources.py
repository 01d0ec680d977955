"""What a runner needs for a job's checkout: its repositories, the git objects that it lacks, and LFS objects."""

import asyncio
import os
import posixpath
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from yarl import URL

from bot.git.content import make_commit
from bot.git.process import GitError, Remote
from bot.recent import Recent
from bot.testing.contents import Contents, Scope
from bot.testing.lfs import LfsEndpoint, download_objects
from bot.testing.shelf import Shelf
from bot.testing.submodules import Checkout, Submodules, declared, pins_in, read_config
from bot.testing.trees import BadSource
from runners.ledger import Opened, Side
from runners.planning import digest
from runners.protocol import MAX_ARCHIVE_BYTES, Layer, LfsPointer, Source

MAX_CACHED_LAYERS = 4096
HEAD_MESSAGE = "The pull request, merged onto its target branch\n"
LFS_SUFFIX = "/info/lfs"
LFS_CONFIG = ".lfsconfig"


@dataclass(frozen=True, slots=True)
class LayerSource:
    layer: Layer
    checkout: Checkout


@dataclass(frozen=True, slots=True)
class RemoteInput:
    """A submodule or an LFS server from which a checkout gets content."""

    path: str
    url: str
    uses_credentials: bool
    is_listed: bool = True
    """False if the submodule could not be fetched, so that its own inputs are unknown."""


class SourceProvider:
    def __init__(
        self, contents: Contents, submodules: Submodules, shelf: Shelf, remote_for: Callable[[str], Awaitable[Remote]]
    ) -> None:
        self._contents, self._submodules, self._shelf, self._remote_for = contents, submodules, shelf, remote_for
        self._layers = Recent[list[LayerSource]](MAX_CACHED_LAYERS)

    async def _collect_layers(self, checkout: Checkout, layer: Layer) -> list[LayerSource]:
        entries = await self._contents.get_entries(checkout.git, checkout.tree)
        if sum(entry.size for entry in entries.values()) > MAX_ARCHIVE_BYTES:
            raise BadSource(f"The tree of {layer.path or 'the repository'} exceeds {MAX_ARCHIVE_BYTES >> 30} GB.")
        layers = [LayerSource(layer, checkout)]
        for pin in await pins_in(checkout, entries):
            inner = Layer(path=pin.path, name=pin.name, url=_remove_credentials(pin.url), commit=pin.commit)
            layers += await self._collect_layers(await self._submodules.open(pin), inner)
        return layers

    async def get_layers(self, opened: Opened, side: Side) -> list[LayerSource]:
        """Return the repository at `side`, then its submodules, parents first. Raises `BadSource` or `GitError`."""
        if layers := self._layers.get((opened.secret, side.commit)):
            return layers
        scope, commit, base = self._contents.scope_of(opened), side.commit, None
        if side is opened.head and side.commit != opened.base.commit:
            # The trial merge has the PR's own history as a second parent, which the job does not get.
            commit, base = (
                await make_commit(scope.git, side.tree, [opened.base.commit], HEAD_MESSAGE),
                opened.base.commit,
            )
        checkout = Checkout("", scope.git, scope.url, side.tree, scope.trusted)
        root = Layer(path="", url=_remove_credentials(scope.url), commit=commit, base=base)
        layers = await self._submodules.mending(partial(self._collect_layers, checkout, root))
        return self._layers.put((opened.secret, side.commit), layers, len(layers))

    async def get_source(self, opened: Opened, side: Side) -> Source:
        layers = tuple(each.layer for each in await self.get_layers(opened, side))
        return Source(layers=layers, branch=opened.branch, lfs_exclude=opened.get_settings(side).lfs_exclude)

    async def _describe_input(self, path: str, url: str) -> RemoteInput:
        remote = await self._remote_for(url)
        return RemoteInput(path, remote.url, bool(remote.token) or "@" in url)

    async def _list_lfs_inputs(self, checkout: Checkout) -> list[RemoteInput]:
        path, url = posixpath.join(checkout.path, LFS_CONFIG), await _read_lfs_url(checkout)
        return [await self._describe_input(path, url.removesuffix(LFS_SUFFIX))] if url else []

    async def _list_submodule_inputs(self, checkout: Checkout) -> list[RemoteInput]:
        inputs = []
        for pin in await pins_in(checkout, await self._contents.get_entries(checkout.git, checkout.tree)):
            described = await self._describe_input(pin.path, pin.url)
            try:
                inner = await self._submodules.open(pin)
                inputs += [described, *await self._list_lfs_inputs(inner), *await self._list_submodule_inputs(inner)]
            except BadSource:
                # Its repository lacks the pinned commit, so no job had it.
                inputs.append(described)
            except GitError:
                inputs.append(replace(described, is_listed=False))
        return inputs

    async def list_inputs(self, scope: Scope, trees: Sequence[str]) -> list[RemoteInput]:
        """Return the inputs of checkouts of `trees`, at any depth. Raises `GitError` if the mirror lacks an object."""
        if not scope.trusted:
            return []
        await scope.git.run("cat-file", "-e", scope.trusted)
        roots = [Checkout("", scope.git, scope.url, tree, scope.trusted) for tree in dict.fromkeys(trees)]
        inputs = await self._list_lfs_inputs(roots[0])
        for root in roots if await declared(scope.git, scope.trusted, scope.url) else ():
            inputs += await self._list_submodule_inputs(root)
        return list(dict.fromkeys(inputs))

    async def list_run_inputs(self, opened: Opened) -> list[RemoteInput]:
        return await self.list_inputs(self._contents.scope_of(opened), [opened.head.tree, opened.base.tree])

    async def stream_pack(self, source: LayerSource, held_commits: Sequence[str]) -> AsyncGenerator[bytes]:
        """Yield a thin pack of the layer's commits, without history or any object of `held_commits`."""
        git, layer = source.checkout.git, source.layer
        try:
            names = "".join(f"{commit}\n" for commit in held_commits).encode()
            found = (await git.run("cat-file", "--batch-check", stdin=names)).decode().splitlines() if names else []
            # The first few are the bases for deltas, so the runner sends the most similar first.
            excluded = [line.split()[0] for line in found if " commit " in line]
            shallow = (f"--shallow {commit}" for commit in (*layer.commits, *excluded))
            revisions = "\n".join([*shallow, *layer.commits, "--not", *excluded, ""]).encode()
            options = ("--revs", "--thin", "--shallow", "--delta-base-offset", "--stdout", "--quiet")
            async with aclosing(git.stream("pack-objects", *options, stdin=revisions)) as chunks:
                async for chunk in chunks:
                    yield chunk
        except GitError:
            # The mirror was rebuilt, evicted or damaged. The next attempt resolves its layers again.
            self._layers = Recent(MAX_CACHED_LAYERS)
            await self._submodules.repair(git.path)
            raise
        if layer.path:
            os.utime(git.path)

    def get_lfs_path(self, source: LayerSource, oid: str) -> Path:
        """Objects are not shared between repositories: an id is no proof of access to another repository."""
        return self._shelf.sources / f"{digest(source.checkout.url)}-{oid}"

    async def _get_lfs_endpoint(self, checkout: Checkout) -> LfsEndpoint:
        if not (url := await _read_lfs_url(checkout)):
            return LfsEndpoint.from_remote(await self._remote_for(checkout.url))
        return replace(LfsEndpoint.from_remote(await self._remote_for(url.removesuffix(LFS_SUFFIX))), url=url)

    async def fetch_lfs_objects(self, source: LayerSource, pointers: Sequence[LfsPointer]) -> None:
        """Raises `BadSource` or `OSError`."""
        missing = {}
        for pointer in pointers:
            try:
                os.utime(path := self.get_lfs_path(source, pointer.oid))
            except FileNotFoundError:
                missing[path] = pointer
        if missing:
            await download_objects(await self._get_lfs_endpoint(source.checkout), missing)
            await asyncio.to_thread(self._shelf.enforce_size_limit)


async def _read_lfs_url(checkout: Checkout) -> str:
    config = await read_config(checkout.git, checkout.trusted, LFS_CONFIG) if checkout.trusted else {}
    return (config.get("lfs.url") or config.get("remote.origin.lfsurl") or "").rstrip("/")


def _remove_credentials(url: str) -> str:
    return str(URL(url).with_user(None))
