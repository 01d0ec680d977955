"""Keeping what a pass found, for those who ask later: the CLI, the pages, and the watch on branches."""

import time
from contextvars import ContextVar
from dataclasses import replace

import structlog

from bot import metrics
from bot.merging.tracing import find_change, find_containing_commit
from bot.privacy import find_private_paths
from bot.reconcile.poll import cutoff
from bot.reconcile.visit import Visit
from bot.store.dossier import Dossier, Stage
from bot.store.gap import get_restore_gap
from bot.store.index import Index
from bot.store.merges import Evidence, Merge, Merges
from bot.store.record import Explanation, Summary
from bot.store.wakeups import Lease, Need
from bot.web.digest.dossier import continued, ended, judged, without_rules
from handlers.facts import State
from handlers.files.findings import Finding
from handlers.gates.check import Check
from handlers.ports import Change
from handlers.shadow import differences
from handlers.snapshot import Content, Snapshot
from handlers.texts import Language, Text
from handlers.verdict import Verdict

log = structlog.get_logger()

MOST_SUMMARISED_PATHS = 200

_timed: ContextVar[Lease | None] = ContextVar("timed", default=None)


def _explained(check: Check, language: Language) -> Explanation:
    parts = tuple(_explained(part, language) for part in check.parts)
    return Explanation(check.name, check.passed, check.reason.render(language), parts)


def _index(visit: Visit) -> Index:
    return Index(visit.repo.bot.redis, visit.repo.id)


async def _file(visit: Visit, lease: Lease, old: Dossier | None, new: Dossier) -> None:
    await _index(visit).replace(old, continued(old, new, visit.record, time.time()), lease)
    if not old or (old.row.stage, old.row.blockers) != (new.row.stage, new.row.blockers):
        log.info("verdict", stage=new.row.stage, waits_for=new.row.blockers, head=new.head)


def _time_the_verdict(visit: Visit, lease: Lease) -> None:
    """Once for a pass that news from the forge began, though a pass that merges has two verdicts."""
    if lease.need & Need.EVERYTHING and _timed.get() is not lease:
        _timed.set(lease)
        metrics.EVENT_TO_VERDICT.labels(visit.repo.site.name).observe(max(0, time.time() - lease.due_at))


async def _has_landed_since(visit: Visit, evidence: Evidence, content: Content) -> bool:
    """Git can show a merge by hand before the API does. A verdict on that base does not describe the merge."""
    if evidence.head != content.head or evidence.base == content.base or not evidence.tree:
        return False
    if content.tree:
        return not content.landing_paths
    mirror = visit.repo.mirror
    if not await mirror.has(evidence.base):
        return False
    return await find_containing_commit(mirror.git, content.head, evidence.base, content.base) is not None


async def remember(visit: Visit, snapshot: Snapshot, checks: tuple[Check, ...], verdict: Verdict) -> None:
    record, paths = visit.record, snapshot.content.own_paths
    record.explanation = tuple(_explained(check, snapshot.policy.rules.language) for check in checks)
    if visit.lease:
        summary = Summary(
            record.pull.target,
            tuple(sorted(paths)) if len(paths) <= MOST_SUMMARISED_PATHS else None,
            tuple(record.suggested),
            tuple(differences(snapshot, verdict)) if record.shadowed else (),
        )
        await visit.repo.pulls.summarise(visit.number, summary)
        queued = visit.number in await visit.queue.numbers()
        dossier = judged(record, snapshot, checks, verdict, time.time(), queued=queued)
        old = await _index(visit).dossier(visit.number)
        if old and old.evidence and await _has_landed_since(visit, old.evidence, snapshot.content):
            dossier = replace(dossier, evidence=old.evidence)
        await _file(visit, visit.lease, old, dossier)
        _time_the_verdict(visit, visit.lease)


async def remember_no_verdict(visit: Visit, reason: Text, broken: tuple[Finding, ...]) -> None:
    findings = tuple(Explanation("file", False, finding.render()) for finding in broken)
    visit.record.explanation = (Explanation("rules", False, reason.render(), findings),)
    if visit.lease:
        reasons = (reason.render(), *(finding.reason for finding in findings)) if visit.record.shadowed else ()
        await visit.repo.pulls.summarise(visit.number, Summary(visit.record.pull.target, differences=reasons))
        dossier = without_rules(visit.record, reason, broken, time.time())
        await _file(visit, visit.lease, await _index(visit).dossier(visit.number), dossier)


def _evidence(visit: Visit, dossier: Dossier | None) -> Evidence:
    if dossier is None:
        return Evidence("", "", None, "", (), ())
    unjudged = Evidence(dossier.head, "", None, "", (), ("rules",))
    if not (attempt := visit.record.attempt):
        return dossier.evidence or unjudged
    cleared, run, change = dossier.cleared or unjudged, visit.record.run, visit.record.change
    if run and change and run.base == change.before != attempt.base:
        # The branch moved during the merge call, and this run tested what landed.
        cleared = replace(cleared, run=run.id)
    return replace(cleared, head=attempt.head, base=attempt.base, tree=attempt.tree, method=attempt.method)


async def _get_merge_time(visit: Visit, change: Change | None) -> float:
    """Without a merge call of ours, the PR's last update can be a comment that was written long after the merge."""
    record = visit.record
    if record.attempt:
        return record.attempt.at
    # After a fast-forward, the commit's date is the author's own.
    if not change or change.commit == visit.head:
        return record.pull.updated_at
    committed_at = int(await visit.repo.mirror.git.text("log", "-1", "--format=%ct", change.commit) or 0)
    return committed_at if record.pull.created_at <= committed_at < record.pull.updated_at else record.pull.updated_at


async def _record_merge(visit: Visit, dossier: Dossier | None) -> Merge:
    repo, record, evidence = visit.repo, visit.record, _evidence(visit, dossier)
    run = await repo.bot.tests.views.run(evidence.run) if evidence.run else None
    stop, pull = await visit.queue.stop.get(), record.pull
    change = record.change or await find_change(visit, evidence.base)
    landed = change if change and change.is_landed else None
    merged_at, gap = await _get_merge_time(visit, landed), await get_restore_gap(repo.bot.redis).get()
    merge = Merge(
        forge=repo.site.name,
        repo=repo.name,
        number=pull.number,
        title=pull.title,
        author=pull.author,
        target=pull.target,
        merged_at=merged_at,
        by_bot=record.attempt is not None,
        commit=landed.commit if landed else None,
        onto=landed.before if landed else None,
        stopped_queue=stop is not None and stop.number == pull.number,
        evidence=evidence,
        tests=run.tested() if run else (),
        tests_state=run.report.state if run else None,
        is_reconstructed=not record.attempt and gap is not None and merged_at in gap,
        private_paths=await find_private_paths(repo, evidence.run) if run else (),
    )
    await Merges(repo.bot.redis, repo.id).add(merge)
    metrics.MERGES.labels(repo.site.name, "bot" if merge.by_bot else "hand").inc()
    if merge.by_bot and dossier and dossier.row.stage is Stage.QUEUED:
        metrics.QUEUE_WAIT.labels(repo.site.name).observe(max(0, merge.merged_at - dossier.row.since))
    return merge


async def remember_end(visit: Visit) -> None:
    """The PR is closed or merged. This may be called more than once."""
    await visit.repo.pulls.unlist(visit.number)
    stage = Stage.MERGED if visit.record.pull.state is State.MERGED else Stage.CLOSED
    if not visit.lease:
        return
    if not (old := await _index(visit).dossier(visit.number)):
        # It was opened and merged between two passes, as during an outage. Older PRs predate the bot.
        if stage is Stage.MERGED and visit.record.pull.created_at >= await cutoff(visit.repo):
            await _record_merge(visit, None)
    elif old.row.stage is not stage:
        if stage is Stage.MERGED:
            merge = await _record_merge(visit, old)
            if merge.tests_state and not old.row.run:
                old = replace(old, row=replace(old.row, run=merge.evidence.run, tests=merge.tests_state))
        await _file(visit, visit.lease, old, ended(visit.record, old, stage, time.time()))
