"""What the rest of the bot knows of testing."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from pathlib import Path

import structlog
from aiohttp import web
from redis.asyncio import Redis

from bot.git.process import Git, GitError, Remote
from bot.recent import Recent
from bot.testing import history, leasing
from bot.testing.atlas import Atlas
from bot.testing.background import Background
from bot.testing.baselines import record_merged_run
from bot.testing.board import KEEP_SECONDS, SEEN, logs_key, subject_key
from bot.testing.build_reads import BuildReads
from bot.testing.contents import Contents, Scope
from bot.testing.desk import Desk
from bot.testing.discoveries import Discoveries
from bot.testing.dispatch import outdated
from bot.testing.log_pages import LogPages
from bot.testing.preview import Preview, Previewer
from bot.testing.reuse import Reuse
from bot.testing.runner_api import RunnerApi
from bot.testing.shelf import Shelf
from bot.testing.sources import SourceProvider
from bot.testing.standing import Roster
from bot.testing.starting import Extra, Starter, get_run_id
from bot.testing.submodules import Submodules
from bot.testing.survey import Candidate
from bot.testing.trees import tree_of
from bot.testing.views import Views
from handlers.texts import Text
from runners.chips import HOST
from runners.discovery import complete_tests
from runners.ledger import Retried
from runners.planning import Planner
from runners.report import RunReport, RunState
from runners.selection import all_tests

__all__ = ["Candidate", "Preview", "TestService"]

log = structlog.get_logger()

TICK_SECONDS = 0.25
CACHED_ANSWERS = 4096


class TestService:
    __test__ = False

    def __init__(
        self,
        redis: Redis,
        data_dir: Path,
        *,
        runner_token: Callable[[], str | None],
        public_url: Callable[[], str | None],
        max_cache_bytes: Callable[[], int],
        wake: Callable[[str], Awaitable[None]],
        remote_for: Callable[[str], Awaitable[Remote]],
        mirror_of: Callable[[str], Git],
        lease_seconds: float = 30,
        idle_seconds: float = 60,
    ) -> None:
        self._redis, self._public_url, self._lease_seconds = redis, public_url, lease_seconds
        self._desk = Desk(redis, Shelf(data_dir, max_cache_bytes), wake, idle_seconds)
        self._board = self._desk.board
        self.views, self.roster = Views(self._desk), Roster(self._desk)
        self._submodules = Submodules(self._desk.shelf, remote_for)
        self._contents = Contents(self._submodules, mirror_of)
        self.sources = sources = SourceProvider(self._contents, self._submodules, self._desk.shelf, remote_for)
        self._build_reads = BuildReads(redis, self._contents, self._desk.shelf)
        self._api = RunnerApi(self._desk, sources, self._build_reads, runner_token, hold_seconds=lease_seconds / 6)
        self._discoveries = Discoveries(redis, self._contents)
        self.atlas = Atlas(
            redis, self._board, self._contents, self._desk.footprints, self._build_reads, self._discoveries
        )
        self._reuse = Reuse(self._contents, self._desk.footprints)
        self._starter = Starter(self._desk, self._contents, self.atlas, self._reuse, self._discoveries)
        self.background = Background(self._desk, self._contents, self.atlas, self._starter)
        self._previewer = Previewer(self._contents, self._submodules, self.atlas, self._discoveries)
        self._reached = Recent[frozenset[str]](CACHED_ANSWERS)

    def routes(self) -> list[web.AbstractRouteDef]:
        return [*self._api.routes(), *LogPages(self._desk).routes()]

    async def keep_house(self) -> None:
        """Cancel this before closing the web server: that ends the runners' long polls at once."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._select_discovered_forever())
            await self._dispatch_forever()

    async def _select_discovered_forever(self) -> None:
        async def list_discovered() -> list[Planner]:
            return self._desk.dispatcher.list_discovered()

        while True:
            change = self._board.next_change
            try:
                has_pending = any(not planner.ledger.suite for planner in self._board.live.values())
                planners = await self._board.change(list_discovered) if has_pending else []
                results = await asyncio.gather(*map(self._starter.select_discovered, planners), return_exceptions=True)
                if error := next(filter(None, results), None):
                    raise error
            except Exception:
                log.exception("selecting tests after a discovery failed; it will be tried again")
                await asyncio.sleep(1)
            else:
                await change.wait()

    async def _dispatch_forever(self) -> None:
        listening_since, dispatched = time.time(), 0.0
        self._desk.closing = False
        try:
            while True:
                change, began = self._board.next_change, time.time()
                try:
                    # Runners cannot have called while we were down, so their silence counts from when we came up.
                    if began - dispatched > self._lease_seconds:
                        listening_since = began
                    due = began - dispatched > self._lease_seconds / 6
                    may_expire = due and began - listening_since > self._lease_seconds
                    await self._desk.change(self._expire if may_expire else _nothing, due=due)
                    dispatched = began if due else dispatched
                    await self._desk.deliver_wakes()
                except Exception:
                    log.exception("housekeeping of tests failed; it will be tried again")
                    await asyncio.sleep(1)
                with suppress(TimeoutError):
                    async with asyncio.timeout(TICK_SECONDS):
                        await change.wait()
        finally:
            self._desk.closing = True
            self._board.announce()

    async def _expire(self, now: float) -> None:
        alive = await self._redis.zrangebyscore(SEEN, now - self._lease_seconds, "+inf")
        for runner_id in [runner_id for runner_id in self._board.runners if runner_id not in alive]:
            log.warning("a runner stopped answering", runner=self._board.runners[runner_id].offer.name)
            await leasing.lose(self._board, runner_id, "The runner stopped answering.", now)

    async def sweep(self) -> None:
        shelf = self._desk.shelf
        orphaned = [folder for folder in shelf.logs.glob("*") if not await self._redis.exists(logs_key(folder.name))]
        await asyncio.to_thread(shelf.sweep, orphaned)
        await self.atlas.sweep()

        async def forget_names() -> None:
            self._board.forget_names(before=time.time() - KEEP_SECONDS)

        await self._board.change(forget_names)

    async def age_history(self, repo: str) -> None:
        await history.count_day(self._redis, repo)

    async def subjects(self) -> list[str]:
        """Those whose latest run stays until `forget`."""
        start = subject_key("")
        return [name.removeprefix(start) async for name in self._redis.scan_iter(f"{start}*", count=1000)]

    async def preview(self, candidate: Candidate) -> Preview:
        return await self._previewer.preview(candidate)

    async def find_rules_blocker(self, scope: Scope, tree: str) -> Text | None:
        """Return why the rules of `scope` cannot test any change to `tree`."""
        return await self._previewer.find_blocker(scope, tree)

    async def list_uncollected(self, scope: Scope, tree: str) -> list[str]:
        """Return the files of `tree` that are named like tests, and do not run since pytest does not collect them."""
        if not scope.settings.uses_discovery:
            return []
        files = (await self._contents.listing(scope, tree)).files
        found = await self._discoveries.get_collected(scope, tree) or await self._discoveries.estimate_tests(
            scope, tree
        )
        return sorted(set(all_tests(files, scope.settings)).difference(complete_tests(found, files, scope.settings)))

    async def retire_fingerprint(self, fingerprint: str) -> bool:
        """Stop waiting for the environment `fingerprint`. Return whether any run was waiting for it."""

        async def retire(now: float) -> bool:
            waits = [wait for report in self._board.reports.values() for wait in report.waits]
            self._board.retire_fingerprint(fingerprint)
            return any(wait.word == fingerprint for wait in waits)

        return await self._desk.change(retire)

    async def has_passed(self, candidate: Candidate) -> bool:
        """Whether the candidate's run has passed, even if a later run has replaced it."""
        report = await self._board.stored_report(await get_run_id(candidate))
        return bool(report and report.state is RunState.PASSED and not outdated(self._board, report, time.time()))

    async def start(self, candidate: Candidate, *, in_queue: bool, extra: Sequence[Extra] = ()) -> str:
        """Read the report afterwards: what this call itself changes causes no wake-up."""
        run_id = await self._starter.start(candidate, in_queue=in_queue, extra=extra)
        # A PR can return to an earlier run, as one in the merge queue does after every command.
        asked_at, token = await history.rebuild_request(self._redis, candidate.subject)
        if token and (past := await self._starter.past(run_id)) and past.opened.at < asked_at:
            await self.retry(run_id, everything=True, token=token)
        return run_id

    async def report(self, run_id: str) -> RunReport | None:
        board = self._board

        async def read(now: float) -> RunReport | None:
            report = await board.stored_report(run_id)
            entry = outdated(board, report, now) if report and report.state is RunState.PASSED else None
            if entry and (planner := await self._current(run_id)):
                board.record(planner, entry)
                board.revive(planner)
                return None
            return report

        if not (report := await self._desk.change(read) or await board.stored_report(run_id)):
            return None
        url = self._public_url()
        links = f"{url.rstrip('/')}/logs/{report.secret}/" if url else None
        return report.model_copy(update={"logs_url": links, "logs_folder": f"tests/logs/{report.secret}"})

    async def _current(self, run_id: str) -> Planner | None:
        planner = await self._board.planner(run_id)
        is_current = planner and await self._starter.latest(planner.ledger.opened.subject) == run_id
        return planner if is_current else None

    async def retry(self, run_id: str, *, everything: bool, token: str) -> None:
        board = self._board

        async def again(now: float) -> None:
            if not (planner := await self._current(run_id)) or token in planner.ledger.tokens:
                return
            subject = planner.ledger.opened.subject
            if everything and token != (await history.rebuild_request(self._redis, subject))[1]:
                history.note_rebuild_request(board, subject, token, now)
            failed = planner.plan(board.fleet, (), ()).findings
            files = tuple({finding.outcome.task.name for finding in failed if finding.blame.blocks})
            drops_reuse = everything and any(outcome.reused for outcome in planner.ledger.every_outcome())
            if (run_id in board.live and not drops_reuse) or not (everything or files or planner.ledger.stopped):
                board.record(planner, Retried(token=token, at=now))
            else:
                board.record(planner, Retried(token=token, everything=everything, files=files, at=now))
                board.revive(planner)
                if everything:
                    history.note_rebuild(board, planner.ledger)

        await self._desk.change(again)

    async def reached(self, subject: str, old: str, new: str) -> frozenset[str]:
        """Those files of the subject's latest run that the difference between two commits can reach."""
        if not (past := await self._starter.past(await self._starter.latest(subject))) or not past.files:
            return frozenset()
        scope = self._contents.scope_of(past.opened)
        edition = await self.atlas.edition(scope)
        name = (past.opened.secret, past.length, edition.stamp, old, new)
        if (reached := self._reached.get(name)) is not None:
            return reached
        try:
            change = await self._contents.change(scope, old, new)
        except GitError:
            return frozenset(past.files)
        known = await self.atlas.known(scope, edition, past.opened.base.tree)
        return self._reached.put(name, frozenset(await self._reuse.spoiled(list(past.files), past, change, known)))

    async def has_free_cards(self) -> bool:
        board = self._board

        async def look() -> bool:
            leases = (lease for lease in board.leases.values() if not lease.background)
            busy = {(lease.rack, slot) for lease in leases for slot in lease.job.slots}
            racks = (rack for rack in board.fleet.racks.values() if rack.soc != HOST and not rack.offer.draining)
            return any(not slot.trouble and (rack.name, slot.id) not in busy for rack in racks for slot in rack.slots)

        return await board.change(look)

    async def landed(self, subject: str, commit: str) -> None:
        """`commit` is the subject's verified merge. Call this before `forget`."""
        if not (past := await self._starter.past(await self._starter.latest(subject))):
            return
        scope, tree = self._contents.scope_of(past.opened), past.opened.head.tree
        # A run on any other tree may have executed code that nobody reviewed.
        if await tree_of(scope.git, commit) != tree:
            return

        async def record_baselines(now: float) -> None:
            if planner := await self._board.planner(await self._starter.latest(subject)):
                await record_merged_run(self._board, planner.ledger)

        await self._desk.change(record_baselines)
        if scope.settings.uses_discovery:
            await self._discoveries.record_merge(scope, tree, subject)
        for build in past.own_builds:
            await self._build_reads.record_stored(past.opened, build)
        if past.records:
            await self.atlas.adopt(scope, past.records, tree, commit)

    async def stop(self, subject: str) -> None:
        await self._desk.change(lambda now: self._starter.halt(subject, now), quiet=subject)

    async def stop_all(self) -> None:
        async def halt(now: float) -> None:
            for planner in self._board.live.values():
                await self._starter.halt(planner.ledger.opened.subject, now)

        await self._desk.change(halt)

    async def forget(self, subject: str) -> None:
        await self._desk.change(lambda now: self._starter.retire(subject, now), quiet=subject)


async def _nothing(now: float) -> None:
    """Catches up with the other replicas."""
