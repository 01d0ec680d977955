"""Trees with their submodules' files in place, and the differences between them."""

import asyncio
import posixpath
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

import structlog

from bot.git.process import Git, GitError
from bot.recent import Recent
from bot.testing import trees
from bot.testing.submodules import Checkout, Pin, Submodules, pins_in
from bot.testing.trees import BadSource, Entry
from runners.comparing.apart import compare_apart
from runners.evidence import Change
from runners.footprints.diff import Diff, worth_reading
from runners.footprints.importers import SEARCH, importable_tests, importers
from runners.ledger import Opened
from runners.settings import TestSettings

log = structlog.get_logger()

MOST_FILES_READ = 500
MOST_BYTES_READ = 64 << 20
"""Past either limit, a file counts as changed throughout."""
CACHED_PATHS = 500_000

# One thread: one comparer's memory at a time, and the caches have no locks.
_THINKER = ThreadPoolExecutor(1, "selection")


async def aside[T](work: Callable[[], T]) -> T:
    """For work that would hold up the event loop."""
    return await asyncio.get_running_loop().run_in_executor(_THINKER, work)


@dataclass(frozen=True, slots=True)
class Scope:
    """A target branch and its rules."""

    repo: str
    branch: str
    git: Git
    url: str
    trusted: str | None
    """The commit that gives the submodules' URLs. With None, submodules are not looked into."""
    settings: TestSettings


@dataclass(slots=True)
class Listing:
    own: dict[str, Entry]
    """The repository's alone, with an entry for each submodule."""
    files: dict[str, Entry] = field(default_factory=dict)
    """Here a submodule has an entry only if its files are missing."""
    homes: dict[str, Git] = field(default_factory=dict)
    whole: bool = True
    """False if a submodule could not be had this time."""

    def home(self, path: str) -> Git:
        while (path := posixpath.dirname(path)) not in self.homes:
            pass
        return self.homes[path]


def _opaque(old: Listing, new: Listing, diff: Diff, settings: TestSettings) -> str:
    moved = {path for side in (old, new) for path in trees.pins(side.files, diff.changed)}
    if settings.build:
        moved |= {path for path, _ in trees.pins(old.own).items() ^ trees.pins(new.own).items()}
    return min(moved, default="")


class Contents:
    def __init__(self, submodules: Submodules, mirror_of: Callable[[str], Git]) -> None:
        self._submodules, self._mirror_of = submodules, mirror_of
        self._entries = Recent[dict[str, Entry]](CACHED_PATHS)
        self._listings = Recent[Listing](CACHED_PATHS)
        self._changes = Recent[Change](CACHED_PATHS)
        self._parts = Recent[frozenset[str]](10_000)

    def scope_of(self, opened: Opened) -> Scope:
        git, trusted = self._mirror_of(opened.repo), (opened.trusted or opened.base).commit
        return Scope(opened.repo, opened.branch, git, opened.remote_url, trusted, opened.settings)

    async def get_entries(self, git: Git, tree: str) -> dict[str, Entry]:
        """Return the files and submodule pins of `tree` itself."""
        found = self._entries.get((git, tree)) or await trees.entries(git, tree)
        return self._entries.put((git, tree), found, len(found) + 1)

    async def _add(self, listing: Listing, checkout: Checkout) -> None:
        own, prefix = await self.get_entries(checkout.git, checkout.tree), posixpath.join(checkout.path, "")
        pins = await pins_in(checkout, own)
        listing.files.pop(checkout.path, None)
        listing.files |= {prefix + path: entry for path, entry in own.items()} if prefix else own
        listing.homes[checkout.path] = checkout.git
        for pin in pins:
            try:
                await self._submodules.mending(partial(self._add_submodule, listing, pin))
            except (GitError, BadSource) as error:
                log.warning("a submodule could not be listed", path=pin.path, cause=str(error))
                listing.whole = False

    async def _add_submodule(self, listing: Listing, pin: Pin) -> None:
        await self._add(listing, await self._submodules.open(pin))

    async def listing(self, scope: Scope, tree: str) -> Listing:
        root = Checkout("", scope.git, scope.url, tree, scope.trusted)
        if not (listing := self._listings.get(root)):
            await self._add(listing := Listing(await self.get_entries(scope.git, tree)), root)
        return self._listings.put(root, listing, len(listing.files) + 1) if listing.whole else listing

    async def _narrowed(self, old: Listing, new: Listing, settings: TestSettings) -> dict[str, frozenset[str]]:
        parts, unread, room = {}, defaultdict[Git, list[str]](list), MOST_BYTES_READ
        for path in worth_reading(old.files, new.files, settings)[:MOST_FILES_READ]:
            before, after = old.files[path], new.files[path]
            if before.mode != after.mode or after.mode in (trees.LINK, trees.SUBMODULE):
                continue
            if (known := self._parts.get((path, before.sha, after.sha))) is not None:
                parts[path] = known
            elif before.size + after.size <= room:
                room -= before.size + after.size
                unread[new.home(path)].append(path)
        for git, paths in unread.items():
            with suppress(GitError):
                blobs = await trees.blobs(git, [side.files[path] for path in paths for side in (old, new)])
                versions = {path: (was, now) for path, was, now in zip(paths, blobs[::2], blobs[1::2], strict=True)}
                for path, found in (await aside(partial(compare_apart, versions))).items():
                    parts[path] = self._parts.put((path, old.files[path].sha, new.files[path].sha), found)
        return parts

    async def change(self, scope: Scope, old: str, new: str) -> Change:
        """Between two trees or commits."""
        settings = scope.settings
        name = (scope.git, scope.trusted, old, new, settings.disabled_tests, bool(settings.build))
        if known := self._changes.get(name):
            return known
        before, after = await self.listing(scope, old), await self.listing(scope, new)
        parts = await self._narrowed(before, after, settings)
        diff = await aside(partial(Diff.between, before.files, after.files, parts))
        if edited := importable_tests(path for path in diff.changed if path in before.files):
            found = await scope.git.run(*SEARCH, new, "--", ok=(0, 1))
            diff = replace(diff, importers=importers(edited, found, f"{new}:"))
        change = Change(diff, _opaque(before, after, diff, settings), before.whole and after.whole)
        return self._changes.put(name, change, len(diff.paths) + 1) if change.is_whole else change
