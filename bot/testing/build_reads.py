"""Storing what each target branch's builds were seen to read. Only builds of reviewed trees contribute."""

from collections.abc import Collection, Mapping
from contextlib import suppress

from redis.asyncio import Redis

from bot.store.keys import key
from bot.testing.contents import Contents, Scope
from bot.testing.shelf import Shelf
from bot.testing.trees import Entry
from runners.build_inputs import ObservedInputs
from runners.ledger import Opened, Outcome, Side
from runners.planning import digest
from runners.protocol import Result
from runners.selection import is_ignored
from runners.settings import TestSettings

EXPIRY_SECONDS = 180 * 24 * 3600


def get_blob_ids(entries: Mapping[str, Entry], settings: TestSettings) -> dict[str, str]:
    """Return the mode and blob id of each path that `ignore` does not cover."""
    return {path: f"{entry.mode} {entry.sha}" for path, entry in entries.items() if not is_ignored(path, settings)}


def _get_key(repo: str, branch: str, settings: TestSettings) -> str:
    return key("tests", "build-reads", repo, digest(branch, settings.build and settings.build.command))


class BuildReads:
    def __init__(self, redis: Redis, contents: Contents, shelf: Shelf) -> None:
        self._redis, self._contents, self._shelf = redis, contents, shelf

    async def _load(self, name: str) -> ObservedInputs | None:
        stored = await self._redis.get(name)
        return ObservedInputs.model_validate_json(stored) if stored else None

    async def get(self, scope: Scope) -> ObservedInputs | None:
        """Return None until a build of the branch with this command has been observed."""
        return await self._load(_get_key(scope.repo, scope.branch, scope.settings)) if scope.settings.build else None

    async def record(self, opened: Opened, side: Side, read_paths: Collection[str]) -> None:
        """Add `read_paths`, from a build of `side`. A lost update only delays a rebuild: runners check each reuse."""
        settings, git = opened.get_settings(side), self._contents.scope_of(opened).git
        name, paths = (
            _get_key(opened.repo, opened.branch, settings),
            {p for p in read_paths if not is_ignored(p, settings)},
        )
        if observed := await self._load(name):
            observed = observed.add_paths(paths)
        else:
            tree = get_blob_ids(await self._contents.get_entries(git, side.tree), settings)
            observed = ObservedInputs.from_build(paths, tree)
        await self._redis.set(name, observed.model_dump_json(), ex=EXPIRY_SECONDS)

    async def record_stored(self, opened: Opened, build: Outcome) -> None:
        """Record a build of the run's head, which has merged. The ledger does not keep its paths."""
        with suppress(FileNotFoundError):
            result = Result.model_validate_json((self._shelf.logs / opened.secret / f"{build.log}.json").read_bytes())
            if result.build_reads is not None:
                await self.record(opened, opened.head, result.build_reads)
