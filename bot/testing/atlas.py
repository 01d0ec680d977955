"""What each target branch has taught: its tests' footprints, and the faults that selection let through.

A branch's records are stored together with the commit for which they hold, and carried from there to wherever they are
needed. So when two writers race, or one is late, some records are lost or go stale, and none is wrong.
"""

import asyncio
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from redis.asyncio import Redis

from bot.git.process import Git, GitError
from bot.recent import Recent
from bot.store.keys import key
from bot.testing.board import KEEP_SECONDS, Board
from bot.testing.build_reads import BuildReads
from bot.testing.contents import Contents, Scope, aside
from bot.testing.discoveries import Discoveries
from bot.testing.footprints import FootprintShelf
from bot.testing.trees import tree_of
from runners.build_inputs import ObservedInputs
from runners.evidence import Escape, Known, Record, rules_for
from runners.footprints.choice import carried
from runners.planning import digest
from runners.protocol import Wire
from runners.selection import all_tests

MOST_ESCAPES = 200
CHARTS = key("tests", "charts")
Records = dict[str, Record]


class _Chart(Wire):
    commit: str
    records: Records
    awaited: frozenset[str] = frozenset()


@dataclass(frozen=True, slots=True)
class Edition:
    """What is on record for a branch at one moment."""

    chart: _Chart
    escapes: tuple[Escape, ...]
    upgraded: frozenset[tuple[str, str]]
    """The pairs of SoC and fingerprint, among those in the records, that the runners have left behind."""
    stamp: str
    build_inputs: ObservedInputs | None


def _chart_key(scope: Scope) -> str:
    return key("tests", "chart", scope.repo, scope.branch)


def _escapes_key(repo: str) -> str:
    return key("tests", "escapes", repo)


def _stale(record: Record, stale: bool = True) -> Record:
    return record.model_copy(update={"stale": True}) if stale and not record.stale else record


def _under_rules(records: Mapping[str, Record], scope: Scope) -> Records:
    return {path: each.model_copy(update={"rules": rules_for(path, scope.settings)}) for path, each in records.items()}


async def _later_of(git: Git, known: str, commit: str) -> str:
    common = await git.run("merge-base", known or commit, commit, ok=(0, 1, 128))
    return (known or commit) if common.decode().strip() == commit else commit


class Atlas:
    def __init__(
        self,
        redis: Redis,
        board: Board,
        contents: Contents,
        shelf: FootprintShelf,
        builds: BuildReads,
        discoveries: Discoveries,
    ) -> None:
        self._builds, self._discoveries = builds, discoveries
        self._redis, self._board, self._contents, self._shelf = redis, board, contents, shelf
        self._charts, self._known = Recent[_Chart](32), Recent[Known](32)
        self._writing = asyncio.Lock()

    async def _chart(self, name: str) -> tuple[str, _Chart]:
        if not (revision := str(await self._redis.hget(name, "revision") or "")):
            return "", _Chart(commit="", records={})
        if not (chart := self._charts.get(revision)):
            revision, body = map(str, await self._redis.hmget(name, ["revision", "body"]))
            chart = self._charts.put(revision, _Chart.model_validate_json(body))
        return revision, chart

    async def escapes(self, repo: str) -> tuple[Escape, ...]:
        """The oldest first. They serve all of a repository's branches, since changes are ported between them."""
        stored = await self._redis.hvals(_escapes_key(repo))
        return tuple(sorted(map(Escape.model_validate_json, stored), key=lambda escape: escape.at))

    async def note_escape(self, repo: str, escape: Escape) -> bool:
        """Whether the commit had not been caught before."""
        known = {each.commit: each for each in await self.escapes(repo)}
        if earlier := known.get(escape.commit):
            escape = earlier.model_copy(update={"tests": tuple(sorted({*earlier.tests, *escape.tests}))})
        is_new = await self._redis.hset(_escapes_key(repo), escape.commit, escape.model_dump_json())
        if surplus := list(known)[:-MOST_ESCAPES]:
            await self._redis.hdel(_escapes_key(repo), *surplus)
        return bool(is_new)

    async def edition(self, scope: Scope) -> Edition:
        (revision, chart), escapes = await self._chart(_chart_key(scope)), await self.escapes(scope.repo)
        traces = sorted((t.at, t.soc, t.fingerprint) for record in chart.records.values() for t in record.traces)
        last_used = {(soc, fingerprint): at for at, soc, fingerprint in traces}
        fleet, environment = self._board.fleet, scope.settings.environment
        upgraded = frozenset(pair for pair, at in last_used.items() if fleet.upgraded(environment, *pair, at))
        observed = await self._builds.get(scope)
        parts = (revision, [(each.commit, each.tests) for each in escapes], sorted(upgraded))
        stamp = digest(*parts, *([observed.model_dump()] if observed else []))
        return Edition(chart, escapes, upgraded, stamp, observed)

    async def _carried(self, scope: Scope, records: Records, others: Records, old: str, new: str) -> Records:
        """`others` only help to tell who uses a changed file."""
        if not records:
            return {}
        try:
            change = await self._contents.change(scope, await tree_of(scope.git, old), await tree_of(scope.git, new))
        except GitError:
            return {path: _stale(record) for path, record in records.items()}
        diff, footprints = change.diff, await self._shelf.load(others | records)

        def carry() -> Records:
            named = all_tests(diff.paths, scope.settings)
            recorded = {*named, *(path for path in footprints if path in diff.paths)}
            tests = all_tests((), scope.settings, recorded) if scope.settings.uses_discovery else named
            moved = carried(footprints, records.keys() & set(tests), diff, scope.settings, tests)
            return {path: _stale(records[path], bool(footprint.doubt)) for path, footprint in sorted(moved.items())}

        return await aside(carry)

    def _in_force(self, scope: Scope, edition: Edition) -> Records:
        def lapsed(path: str, record: Record) -> bool:
            platforms = ((trace.soc, trace.fingerprint) for trace in record.traces)
            return record.rules != rules_for(path, scope.settings) or not edition.upgraded.isdisjoint(platforms)

        return {path: _stale(record, lapsed(path, record)) for path, record in edition.chart.records.items()}

    async def known(self, scope: Scope, edition: Edition, tree: str) -> Known:
        name = (edition.stamp, tree, scope.settings.model_dump_json())
        if known := self._known.get(name):
            return known
        in_force = await aside(partial(self._in_force, scope, edition))
        records = await self._carried(scope, in_force, {}, edition.chart.commit, tree)
        passes = {path: record for path, record in records.items() if record.passed and not record.stale}
        proven = frozenset(path for path, record in passes.items() if all(t.tree == tree for t in record.traces))
        footprints, awaited = await self._shelf.load(records), edition.chart.awaited
        known = Known(footprints, edition.escapes, proven, awaited, edition.build_inputs, frozenset(passes))
        return self._known.put(name, known)

    async def tests_in(self, scope: Scope, commit: str) -> list[str]:
        """An estimate, if no job has discovered them."""
        if (tests := await self.get_exact_tests(scope, commit)) is not None:
            return tests
        return all_tests(
            (), scope.settings, await self._discoveries.estimate_tests(scope, await tree_of(scope.git, commit))
        )

    async def get_exact_tests(self, scope: Scope, commit: str) -> list[str] | None:
        """None if a job must discover them first."""
        settings, tree = scope.settings, await tree_of(scope.git, commit)
        if not settings.uses_discovery:
            return all_tests((await self._contents.listing(scope, tree)).files, settings)
        discovered = await self._discoveries.get_tests(scope, tree)
        return None if discovered is None else all_tests((), settings, discovered)

    async def adopt(self, scope: Scope, records: Mapping[str, Record], tree: str, commit: str) -> None:
        """Take in what ran on `tree`, all of which is on the branch as of `commit`."""
        async with self._writing:
            edition = await self.edition(scope)
            chart, before = edition.chart, await aside(partial(self._in_force, scope, edition))
            commit = await _later_of(scope.git, chart.commit, commit)
            ran = await aside(partial(_under_rules, records, scope))
            old = await self._carried(scope, before, ran, chart.commit, commit)
            new = await self._carried(scope, ran, before, tree, commit)
            kept = (
                old | new | {path: old[path] for path in old.keys() & new.keys() if old[path].stale < new[path].stale}
            )
            if kept != chart.records or (kept and commit != chart.commit):
                awaited = chart.awaited if chart.commit else await self.tests_in(scope, commit)
                body = _Chart(
                    commit=commit, records=kept, awaited=frozenset(awaited).difference(kept)
                ).model_dump_json()
                async with self._redis.pipeline() as transaction:
                    transaction.sadd(CHARTS, _chart_key(scope))
                    transaction.hset(_chart_key(scope), mapping={"revision": secrets.token_hex(8), "body": body})
                    await transaction.execute()

    async def sweep(self) -> None:
        kept = set[str]()
        for name in map(str, await self._redis.smembers(CHARTS)):
            revision, chart = await self._chart(name)
            kept.update(trace.footprint for record in chart.records.values() for trace in record.traces)
            if not revision:
                await self._redis.srem(CHARTS, name)
        await asyncio.to_thread(self._shelf.sweep, kept, KEEP_SECONDS)
