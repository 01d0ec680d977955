"""Opening a run, and bringing one up to date with what has been learned since it was opened."""

import asyncio
import heapq
import secrets
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from bot.recent import Recent
from bot.store.keys import key
from bot.testing import history, usage
from bot.testing.atlas import Atlas, Edition
from bot.testing.board import KEEP_SECONDS, subject_key
from bot.testing.contents import Contents
from bot.testing.desk import Desk
from bot.testing.discoveries import Discoveries
from bot.testing.edits import find_renames, read_test_edits
from bot.testing.reuse import Past, Reuse, Salvage
from bot.testing.survey import Candidate, Survey
from runners import globs
from runners.blame import NEVER_EXCUSED
from runners.discovery import list_separate_patterns
from runners.evidence import Known, card_seconds
from runners.footprints.choice import Footprints
from runners.ledger import Asked, FileSpec, Note, Opened, Revised, SuiteFacts, Switched
from runners.planning import Planner, digest
from runners.protocol import Recipe, Result, Step
from runners.report import RunState
from runners.rule_changes import requires_test_files
from runners.selection import Reason, Why, asked_for, list_changed_sources
from runners.settings import soc_named

MOST_EXTRAS = 50
MAX_CONTROL_FILES = 3
RUNS_REMEMBERED = 8
CACHED_FILES = 20_000
_CANDIDATE_FIELDS = (
    "subject",
    "repo",
    "remote_url",
    "author",
    "settings",
    "branch",
    "ahead",
    "changes_rules",
    "uses_own_rules",
    "base_settings",
)
Extra = tuple[str, str | None]


def _runs_key(subject: str) -> str:
    return key("tests", "runs", subject)


async def get_run_id(candidate: Candidate) -> str:
    """The same tree over other content is another change, and selects other tests."""
    return digest(candidate.subject, candidate.branch, candidate.tree, await candidate.base_tree(), candidate.rules_key)


def _choose_controls(survey: Survey, known: Known) -> list[str]:
    """Return unselected files: those that are known to pass first, then those without overrides, then the smallest."""
    settings, selected = survey.candidate.settings, survey.selection.files
    others = (path for path in survey.tests if path not in selected) if selected else ()

    def get_rank(path: str) -> tuple[bool, bool, int]:
        return path not in known.passing, globs.matches(settings.overrides, path), survey.files[path].size

    return heapq.nsmallest(MAX_CONTROL_FILES, others, key=get_rank)


def _get_discovery_result(planner: Planner | None) -> Result | None:
    results = [o.result for o in (planner.ledger.commands if planner else ()) if o.task.step is Step.DISCOVER]
    return results[-1] if results and results[-1].problem not in NEVER_EXCUSED else None


def _requires_test_files(survey: Survey) -> bool:
    settings = survey.candidate.settings
    return requires_test_files(settings) and survey.should_have_tests and not list_separate_patterns(settings)


@dataclass(frozen=True, slots=True)
class _Preparation:
    opened: Opened
    asked: Sequence[Asked] = ()
    revised: Revised | None = None
    spared: float = 0
    """Card-seconds of the files that were not selected."""


class Starter:
    def __init__(self, desk: Desk, contents: Contents, atlas: Atlas, reuse: Reuse, discoveries: Discoveries) -> None:
        self._discoveries = discoveries
        self._desk, self._board, self._redis = desk, desk.board, desk.redis
        self._contents, self._atlas, self._reuse = contents, atlas, reuse
        self._seen = Recent[Past](CACHED_FILES)

    async def past(self, run_id: str) -> Past | None:
        async def read() -> Past | None:
            planner = await self._board.planner(run_id)
            if not planner:
                return None
            name = (planner.ledger.opened.secret, planner.ledger.length)
            return self._seen.get(name) or self._seen.put(name, Past.of(planner), len(planner.ledger.files) + 1)

        return await self._board.change(read)

    async def latest(self, subject: str) -> str:
        return str(await self._redis.get(subject_key(subject)) or "")

    async def _pasts(self, subject: str, but: str) -> list[Past]:
        runs = dict.fromkeys([await self.latest(subject), *await self._redis.lrange(_runs_key(subject), 0, -1)])
        return [past for run_id in runs if run_id not in ("", but) and (past := await self.past(str(run_id)))]

    async def _footprints_ahead(self, candidate: Candidate) -> list[Footprints]:
        pasts = [await self.past(await self.latest(subject)) for subject in candidate.ahead]
        return [await self._desk.footprints.load(past.records) for past in pasts if past]

    async def _describe(
        self, survey: Survey, files: Mapping[str, Reason], soc: str | None = None
    ) -> tuple[FileSpec, ...]:
        if not files:
            return ()
        base_settings, renames = survey.candidate.base_settings, find_renames(survey)
        changed_paths = (path for path, reason in files.items() if reason.why is Why.EDITED)
        edits = await read_test_edits(survey, changed_paths, renames)

        def complete(file: FileSpec) -> FileSpec:
            if file.path in edits:
                # Needs from another run say which tests that run's PR edited.
                update = {"test_edits": edits[file.path], "known_needs": None, "base_path": renames.get(file.path, "")}
                file = file.model_copy(update=update)
            return (
                file.model_copy(update={"base_recipe": Recipe.for_file(file.path, base_settings)})
                if base_settings
                else file
            )

        return tuple(map(complete, await history.describe(self._redis, survey, files, self._board.fleet, soc)))

    async def _opening(
        self,
        survey: Survey,
        files: Mapping[str, Reason],
        controls: Collection[str] = (),
        *,
        background: bool = False,
        needs_discovery: bool = False,
    ) -> Opened:
        candidate = survey.candidate
        described = await self._describe(survey, {**files, **dict.fromkeys(controls, Reason(Why.CONTROL))})
        return Opened(
            subject=candidate.subject,
            repo=candidate.repo,
            branch=candidate.branch,
            remote_url=candidate.remote_url,
            author=candidate.author,
            head=survey.head,
            base=survey.base,
            trusted=survey.trusted,
            settings=candidate.settings,
            base_settings=candidate.base_settings,
            files=described[: len(files)],
            controls=described[len(files) :],
            collects_suite=survey.collects_suite,
            needs_discovery=needs_discovery,
            requires_test_files=_requires_test_files(survey),
            ahead=candidate.ahead,
            changes_rules=candidate.changes_rules,
            uses_own_rules=candidate.uses_own_rules,
            changed_sources=tuple(list_changed_sources(survey.changed, candidate.settings)),
            change_digest=survey.change_digest,
            checks=survey.checks,
            changed=tuple(survey.check_paths),
            secret=secrets.token_hex(16),
            rebuilt=await history.last_rebuild(self._redis, survey),
            background=background,
            at=time.time(),
        )

    async def _asked(self, survey: Survey, request: Extra) -> Asked:
        (name, word), settings = request, survey.candidate.settings
        try:
            soc = soc_named(word) if word else None
        except ValueError:
            return Asked(request=request, note=Note(kind="no_such_soc", word=word or ""))
        if not (paths := asked_for(name, survey.files, settings, set(survey.tests))):
            return Asked(request=request, note=Note(kind="no_such_test", word=name))
        if soc and soc not in settings.socs and not self._board.fleet.slots([soc]):
            # Waiting for it would block the PR, and nobody could take the request back.
            return Asked(request=request, note=Note(kind="soc_not_offered", word=soc))
        files = {path: Reason(Why.EDITED if path in survey.changed else Why.ASKED) for path in paths}
        return Asked(request=request, files=await self._describe(survey, files, soc))

    async def _get_discovered(self, candidate: Candidate, planner: Planner | None) -> list[str] | None:
        if not candidate.settings.uses_discovery:
            return None
        subject = "" if planner and planner.ledger.opened.background else candidate.subject
        if result := _get_discovery_result(planner):
            return await self._discoveries.add_result(candidate.scope, candidate.tree, subject, result)
        return await self._discoveries.get_tests(candidate.scope, candidate.tree, subject)

    async def _prepare(
        self, candidate: Candidate, run_id: str, planner: Planner | None, edition: Edition, requests: Sequence[Extra]
    ) -> _Preparation:
        base_tree = await candidate.base_tree()
        known = await self._atlas.known(candidate.scope, edition, base_tree)
        ahead, discovered = await self._footprints_ahead(candidate), await self._get_discovered(candidate, planner)
        if needs_discovery := candidate.settings.uses_discovery and discovered is None:
            # The estimate lets the status name the files and the runners that they need. None starts before discovery.
            discovered = await self._discoveries.estimate_tests(candidate.scope, candidate.tree)
        survey = await Survey.of(candidate, self._contents, known, ahead, discovered=discovered)
        opened = (
            planner.ledger.opened
            if planner
            else await self._opening(
                survey, survey.selection.files, _choose_controls(survey, known), needs_discovery=needs_discovery
            )
        )
        asked = [await self._asked(survey, request) for request in requests]
        has = dict(planner.ledger.files) if planner else {file.path: file for file in opened.files}
        # A PR that has merged since may have brought a test, or a footprint, that this change reaches.
        is_outdated_estimate = needs_discovery and planner and planner.ledger.suite
        selected = {} if is_outdated_estimate else survey.selection.files
        more = await self._describe(survey, {path: why for path, why in selected.items() if path not in has})
        files = {file.path: file for each in (*(entry.files for entry in asked), more) for file in each} | has
        salvage = Salvage()
        if not (planner and planner.ledger.rebuilds):
            lacking = [file for path, file in files.items() if not planner or path not in planner.ledger.outcomes]
            pasts = await self._pasts(candidate.subject, but=run_id)
            salvage = await self._reuse.salvage(opened, lacking, opened.checks, pasts, known, self._board.fleet)
            await asyncio.to_thread(self._desk.shelf.link_logs, salvage.logs, opened.secret)
        suite = None
        if planner and not planner.ledger.suite and not needs_discovery:
            controls = await self._describe(survey, dict.fromkeys(_choose_controls(survey, known), Reason(Why.CONTROL)))
            unasked = {path for path, file in has.items() if file.reason.why is not Why.ASKED}
            uncollected = frozenset(unasked.difference(discovered or ()))
            # After a failed discovery, only a comparison with the base shows an error in files that are not listed.
            result = _get_discovery_result(planner)
            collects_suite = survey.collects_suite or bool(result and result.failed)
            suite = SuiteFacts(controls=controls, collects_suite=collects_suite, uncollected=uncollected)
        revised = Revised(
            stamp=edition.stamp if survey.is_whole else "",
            files=tuple(({file.path: file for file in more} | salvage.files).values()),
            outcomes=tuple(salvage.outcomes),
            suite=suite,
        )
        return _Preparation(opened, asked, revised, await history.left_out_seconds(self._redis, survey))

    def _restore_candidate(self, opened: Opened) -> Candidate:
        return Candidate(
            **{name: getattr(opened, name) for name in _CANDIDATE_FIELDS},
            git=self._contents.scope_of(opened).git,
            base=opened.base.commit,
            commit=opened.head.commit,
            tree=opened.head.tree,
            trusted=opened.trusted.commit if opened.trusted else "",
        )

    async def _prepare_suite(self, candidate: Candidate, planner: Planner, edition: Edition) -> _Preparation:
        known = await self._atlas.known(candidate.scope, edition, candidate.tree)
        discovered = await self._get_discovered(candidate, planner)
        survey = await Survey.of(candidate, self._contents, known, discovered=discovered)
        unproven = {path: Reason(Why.SUITE) for path in survey.tests if path not in known.proven}
        revised = Revised(stamp="", files=await self._describe(survey, unproven), suite=SuiteFacts())
        return _Preparation(planner.ledger.opened, revised=revised)

    async def select_discovered(self, planner: Planner) -> None:
        """Add to a run the files that it needs, now that its discovery has ended."""
        ledger, candidate = planner.ledger, self._restore_candidate(planner.ledger.opened)
        edition = await self._atlas.edition(candidate.scope)
        if ledger.opened.background:
            preparation = await self._prepare_suite(candidate, planner, edition)
        else:
            preparation = await self._prepare(candidate, ledger.id, planner, edition, ())

        async def record(now: float) -> None:
            current, revised = await self._board.planner(ledger.id), preparation.revised
            if current and not current.ledger.suite and revised and revised.suite:
                self._record_revision(current, current.ledger.news_in(revised), now)

        await self._desk.change(record)

    def _record_revision(self, planner: Planner, revised: Revised, now: float) -> None:
        self._board.record(planner, revised)
        self._board.write_all(usage.of_saving("reuse", card_seconds(revised.outcomes), now))

    async def start(self, candidate: Candidate, *, in_queue: bool, extra: Sequence[Extra]) -> str:
        subject, run_id = candidate.subject, await get_run_id(candidate)
        planner = await self._board.change(lambda: self._board.planner(run_id))
        edition = await self._atlas.edition(candidate.scope)
        requests = [each for each in dict.fromkeys(extra) if not planner or each not in planner.ledger.asked]
        if planner and not requests and planner.ledger.stamp == edition.stamp and await self.latest(subject) == run_id:
            preparation = _Preparation(planner.ledger.opened)
        else:
            preparation = await self._prepare(candidate, run_id, planner, edition, requests[:MOST_EXTRAS])
        await self._desk.change(lambda now: self._begin(run_id, preparation, in_queue, now), quiet=subject)
        return run_id

    async def start_in_background(self, candidate: Candidate, files: Collection[str] | None, name: str) -> str:
        """Run `files` afresh on a commit of the branch, or with None those that a job discovers.

        Asking again under the same name changes nothing.
        """
        run_id = digest(candidate.subject, candidate.commit, candidate.settings.model_dump_json(), name)
        observed = (await self._atlas.edition(candidate.scope)).build_inputs
        survey = await Survey.of(candidate, self._contents, Known(build_inputs=observed), discovered=files)
        present = {path: Reason(Why.SUITE) for path in files or () if path in survey.files}
        preparation = _Preparation(await self._opening(survey, present, background=True, needs_discovery=files is None))
        await self._desk.change(lambda now: self._begin(run_id, preparation, False, now))
        return run_id

    async def _begin(self, run_id: str, preparation: _Preparation, in_queue: bool, now: float) -> None:
        board, subject = self._board, preparation.opened.subject
        planner = await board.planner(run_id)
        fresh, planner = planner is None, planner or board.open(run_id, preparation.opened)
        ledger = planner.ledger
        if await self.latest(subject) != run_id:
            await self.retire(subject, now)
            board.write("SET", subject_key(subject), run_id)
            board.keep(ledger, for_good=True)
        if fresh:
            board.write_all(usage.of_saving("selection", preparation.spared, now))
        news = [entry for entry in preparation.asked if entry.request not in ledger.asked]
        for entry in news:
            board.record(planner, entry)
        revised = preparation.revised and ledger.news_in(preparation.revised)
        has_work = bool(revised and (revised.files or revised.outcomes or revised.suite))
        if fresh or news or ledger.stopped or has_work:
            board.revive(planner)
        if revised and (has_work or revised.stamp != ledger.stamp):
            self._record_revision(planner, revised, now)
        if ledger.stopped or ledger.in_queue != in_queue:
            board.record(planner, Switched(stopped=False, in_queue=in_queue, at=now))
            if in_queue and (report := await board.stored_report(run_id)) and report.state is RunState.PASSED:
                history.publish(board, ledger)

    async def halt(self, subject: str, now: float) -> None:
        if planner := self._board.live.get(await self.latest(subject)):
            self._board.record(planner, Switched(stopped=True, in_queue=False, at=now))

    async def retire(self, subject: str, now: float) -> None:
        """The subject's latest run stops, and stays for a while as a source of passes."""
        board, runs = self._board, _runs_key(subject)
        await self.halt(subject, now)
        if run_id := await self.latest(subject):
            board.write_all([("DEL", subject_key(subject)), ("LREM", runs, 0, run_id), ("LPUSH", runs, run_id)])
            board.write_all([("LTRIM", runs, 0, RUNS_REMEMBERED - 1), ("EXPIRE", runs, KEEP_SECONDS)])
            if planner := await board.planner(run_id):
                board.keep(planner.ledger, for_good=False)
