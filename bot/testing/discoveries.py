"""Storing which files pytest collects. A PR's discovery serves that PR alone, until its tree is the branch's."""

import posixpath
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import partial

from redis.asyncio import Redis

from bot.recent import Recent
from bot.store.keys import key
from bot.testing import trees
from bot.testing.board import KEEP_SECONDS
from bot.testing.contents import CACHED_PATHS, Contents, Scope, aside
from bot.testing.trees import Entry
from runners import discovery
from runners.planning import digest
from runners.protocol import Result, Wire
from runners.selection import is_ignored
from runners.settings import TestSettings

BRANCH_EXPIRY_SECONDS = 180 * 24 * 3600
MAX_CONFIG_BYTES = 1 << 20


class _Discovery(Wire):
    configuration: str
    files: tuple[str, ...]
    all_names: str = ""
    """If pytest collects a file that `_TreeDigests.version` omits, the digest of all the names in the tree."""


@dataclass(frozen=True, slots=True)
class _TreeDigests:
    configuration: str
    version: str
    """Covers the configuration and the files' names, other than `omitted`."""
    all_names: str
    omitted: frozenset[str]
    """The ignored files that pytest is not expected to collect. Adding one needs no discovery."""
    estimate: tuple[str, ...]


def _get_key(scope: Scope, owner: str, version: str) -> str:
    """`owner` is a PR's subject, or empty for the branch."""
    return key("tests", "discovery", scope.repo, digest(scope.branch, owner, version))


def _digest_tree(files: Mapping[str, Entry], configs: Mapping[str, bytes], settings: TestSettings) -> _TreeDigests:
    estimate = tuple(filter(discovery.parse_collection_options(configs, settings).includes, files))
    omitted = frozenset(path for path in files.keys() - estimate if is_ignored(path, settings))
    configuration = discovery.digest_configuration(files, settings)
    version = digest(configuration, sorted(files.keys() - omitted))
    return _TreeDigests(configuration, version, digest(sorted(files)), omitted, estimate)


class Discoveries:
    def __init__(self, redis: Redis, contents: Contents) -> None:
        self._redis, self._contents = redis, contents
        self._digests = Recent[_TreeDigests](CACHED_PATHS)

    async def _read_tree(self, scope: Scope, tree: str) -> tuple[Mapping[str, Entry], _TreeDigests]:
        listing = await self._contents.listing(scope, tree)
        name = (scope.git, tree, len(listing.files), scope.settings.model_dump_json())
        if not (digests := self._digests.get(name)):
            entries = {
                path: entry
                for path in discovery.list_config_paths(scope.settings)
                if (entry := listing.own.get(path)) and entry.mode != trees.SUBMODULE and entry.size <= MAX_CONFIG_BYTES
            }
            contents = await trees.blobs(scope.git, list(entries.values())) if entries else []
            configs = dict(zip(entries, contents, strict=True))
            digests = await aside(partial(_digest_tree, listing.files, configs, scope.settings))
            self._digests.put(name, digests, len(digests.omitted) + len(digests.estimate) + 1)
        return listing.files, digests

    async def _load(self, scope: Scope, owner: str, version: str) -> _Discovery | None:
        stored = await self._redis.get(_get_key(scope, owner, version))
        return _Discovery.model_validate_json(stored) if stored else None

    async def _load_matching(self, scope: Scope, owner: str, digests: _TreeDigests) -> _Discovery | None:
        found = await self._load(scope, owner, digests.version)
        return found if found and found.all_names in ("", digests.all_names) else None

    async def get_collected(self, scope: Scope, tree: str, subject: str = "") -> tuple[str, ...] | None:
        """Return what a job without a card found in `tree`, or None if none has run."""
        _, digests = await self._read_tree(scope, tree)
        for owner in dict.fromkeys(["", subject]):
            if found := await self._load_matching(scope, owner, digests):
                return found.files
        return None

    async def get_tests(self, scope: Scope, tree: str, subject: str = "") -> list[str] | None:
        """Return the files of `tree` to run, excluded ones too, or None if a job must find them first.

        A conftest may hide a file for lack of a card or a package. So all that pytest's settings include are run, and
        pytest decides again in each one's own job.
        """
        files, digests = await self._read_tree(scope, tree)
        found = await self.get_collected(scope, tree, subject)
        return None if found is None else discovery.complete_tests([*found, *digests.estimate], files, scope.settings)

    async def estimate_tests(self, scope: Scope, tree: str) -> list[str]:
        """Return the likely test files of `tree`, by pytest's settings and by what it last found on the branch."""
        files, digests = await self._read_tree(scope, tree)
        known = latest.files if (latest := await self._load(scope, "", "latest")) else ()
        # A plugin may collect Markdown, for example.
        suffixes = tuple({posixpath.splitext(path)[1] or path for path in digests.omitted.intersection(known)})
        similar = (path for path in digests.omitted if path.endswith(suffixes))
        return discovery.complete_tests([*digests.estimate, *known, *similar], files, scope.settings)

    async def _save(self, scope: Scope, subject: str, digests: _TreeDigests, tests: Collection[str]) -> None:
        all_names = "" if digests.omitted.isdisjoint(tests) else digests.all_names
        found = _Discovery(configuration=digests.configuration, files=tuple(tests), all_names=all_names)
        await self._redis.set(_get_key(scope, subject, digests.version), found.model_dump_json(), ex=KEEP_SECONDS)
        if not subject:
            await self._redis.set(_get_key(scope, "", "latest"), found.model_dump_json(), ex=BRANCH_EXPIRY_SECONDS)

    async def add_result(self, scope: Scope, tree: str, subject: str, result: Result) -> list[str]:
        """Return the test files by a discovery's `result`, and store them. `subject` is empty for the branch."""
        files, digests = await self._read_tree(scope, tree)
        if result.failed:
            # Running the files shows what is broken.
            estimate = await self.estimate_tests(scope, tree)
            return discovery.complete_tests([*result.files, *estimate], files, scope.settings)
        # Only a change to pytest's settings may drop a file. A conftest can also drop one because an import fails.
        latest = await self._load(scope, "", "latest")
        known = latest.files if latest and latest.configuration == digests.configuration else ()
        if found := sorted(files.keys() & {*result.files, *known}):
            await self._save(scope, subject, digests, found)
        return discovery.complete_tests([*found, *digests.estimate], files, scope.settings)

    async def record_merge(self, scope: Scope, tree: str, subject: str) -> None:
        _, digests = await self._read_tree(scope, tree)
        if found := await self._load_matching(scope, subject, digests):
            await self._save(scope, "", digests, found.files)
