"""Starting and stopping the tests of a PR."""

from collections.abc import Sequence
from dataclasses import replace

from async_lru import alru_cache

from bot.git.content import CACHE_SECONDS, make_commit
from bot.git.process import Git
from bot.privacy import redact_for_comment
from bot.reconcile.gather import pending
from bot.reconcile.visit import Visit
from bot.store.record import Run
from bot.testing.service import Candidate, Preview
from handlers.commands.orders import Errand
from handlers.files.kinds import DUKOU_FILE
from handlers.gates.tests import Testing, changes_test_rules, may_run
from handlers.policy import TestsOrigin
from handlers.review.tally import Review
from handlers.snapshot import Content, Snapshot
from handlers.texts import Text, say
from handlers.texts.markup import code
from handlers.texts.report import render_log_links
from runners.report import RunState
from runners.selection import is_ignored
from runners.settings import TestSettings

MOST_EXTRA_TESTS = 50
NO_TESTS = TestSettings(files=())
"""Stands for `tests: false` in the rules that a PR proposes."""


@alru_cache(maxsize=256, ttl=CACHE_SECONDS)
async def _trial_commit(git: Git, generation: str, number: int, tree: str, base: str, head: str) -> str:
    return await make_commit(git, tree, [base, head], f"Trial merge of !{number}\n")


async def trial_commit(visit: Visit, content: Content) -> str:
    mirror = visit.repo.mirror
    return await _trial_commit(mirror.git, mirror.generation, visit.number, content.tree, content.base, content.head)


async def candidate_for(visit: Visit, base: str, commit: str, tree: str, settings: TestSettings) -> Candidate:
    repo, pull = visit.repo, visit.record.pull
    url, author = (await repo.mirror.remote()).url, visit.author.lower()
    stop = await visit.queue.stop.get()
    candidate = Candidate(visit.id, repo.id, repo.mirror.git, url, author, base, commit, tree, settings, pull.target)
    return replace(candidate, trusted=stop.last_good if stop else "")


async def _create_candidate(visit: Visit, snapshot: Snapshot, content: Content, *, uses_own_rules: bool) -> Candidate:
    assert content.tree
    policy, edit = snapshot.policy, snapshot.rules_edit
    settings = (edit.tests if edit and uses_own_rules else policy.rules.tests) or NO_TESTS
    candidate = await candidate_for(visit, content.base, await trial_commit(visit, content), content.tree, settings)
    candidate = replace(candidate, changes_rules=changes_test_rules(snapshot))
    return (
        replace(candidate, uses_own_rules=True, base_settings=policy.configured_tests) if uses_own_rules else candidate
    )


async def _add_report(visit: Visit, snapshot: Snapshot, testing: Testing) -> Testing:
    run, content = visit.record.run, snapshot.content
    # A result outlives a move of the base. It is the merge queue that asks for the exact tree.
    is_current = run is not None and (run.head == content.head or run.tree == content.tree)
    if not run or not is_current or testing.blocker or not (run.uses_own_rules or testing.needs_target_rules):
        return replace(testing, report=None, uses_own_rules=False)
    if report := await visit.repo.bot.tests.report(run.id):
        report, notes = await redact_for_comment(visit.repo, report)
        testing = replace(testing, notes=(*(note for note in testing.notes if note not in notes), *notes))
    return replace(testing, report=report, uses_own_rules=run.uses_own_rules)


def _describe_missing_settings(snapshot: Snapshot) -> Text:
    return say("gates.tests_not_configured", target=code(snapshot.pull.target))


async def _preview_target_rules(visit: Visit, snapshot: Snapshot) -> Preview:
    if not (settings := snapshot.policy.rules.tests):
        return Preview(False)
    if snapshot.policy.tests_origin is TestsOrigin.MISSING:
        is_needed = not all(is_ignored(path, settings) for path in snapshot.content.landing_paths)
        return Preview(False, blocker=_describe_missing_settings(snapshot) if is_needed else None)
    candidate = await _create_candidate(visit, snapshot, snapshot.content, uses_own_rules=False)
    return await visit.repo.bot.tests.preview(candidate)


async def _preview(visit: Visit, snapshot: Snapshot, review: Review) -> Testing:
    target, has_requests = await _preview_target_rules(visit, snapshot), bool(snapshot.orders.extra_tests)
    if not changes_test_rules(snapshot):
        is_needed = target.needed or bool(target.blocker) or (has_requests and bool(snapshot.policy.configured_tests))
        return Testing(is_needed, notes=target.notes, blocker=target.blocker)
    if snapshot.rules_edit and snapshot.rules_edit.tests_origin is TestsOrigin.MISSING:
        return Testing(notes=target.notes, blocker=_describe_missing_settings(snapshot))
    own = Preview(True, target.notes)
    # Matching unreviewed patterns could take any amount of time.
    if review.complete:
        candidate = await _create_candidate(visit, snapshot, snapshot.content, uses_own_rules=True)
        own = await visit.repo.bot.tests.preview(candidate)
    # Rules that cannot test the tree must not block the PR that replaces them.
    needs_target_rules = target.needed and not target.blocker and snapshot.content.landing_paths != {DUKOU_FILE}
    needs_own_rules = own.needed or has_requests
    is_needed = needs_target_rules or needs_own_rules or bool(own.blocker)
    return Testing(is_needed, None, own.notes, (), own.blocker, needs_target_rules, needs_own_rules)


async def look_at_tests(visit: Visit, snapshot: Snapshot, review: Review) -> Testing | None:
    """The state of the tests, without touching them. None where they are not ours, or nothing would land."""
    content = snapshot.content
    if not (snapshot.policy.rules.tests or changes_test_rules(snapshot)) or (
        content.tree and not content.landing_paths
    ):
        return None
    return await _add_report(visit, snapshot, await _preview(visit, snapshot, review) if content.tree else Testing())


async def _start_run(visit: Visit, snapshot: Snapshot, candidate: Candidate, *, in_queue: bool) -> None:
    record, service = visit.record, visit.repo.bot.tests
    typed = (said.call.argument.partition(" ") for said in snapshot.orders.extra_tests[-MOST_EXTRA_TESTS:])
    await visit.repo.mirror.keep(visit.number, candidate.commit)
    run_id = await service.start(candidate, in_queue=in_queue, extra=[(path, soc or None) for path, _, soc in typed])
    label = f"{settings.label_prefix}-running" if (settings := snapshot.policy.rules.tests) else ""
    is_speculative, record.inherited_pass = bool(candidate.ahead), False
    record.run = Run(
        run_id, visit.head, candidate.tree, label, candidate.base, is_speculative, candidate.uses_own_rules
    )
    for request in pending(visit, snapshot.orders, Errand.RETRY, Errand.REBUILD):
        await service.retry(run_id, everything=request.errand is Errand.REBUILD, token=request.id)


async def start_tests(
    visit: Visit,
    snapshot: Snapshot,
    testing: Testing,
    *,
    is_fully_voted: bool,
    queued: Content | None = None,
    ahead: Sequence[int] = (),
) -> Testing:
    """On the tree that would land now, or on the one that the queue asks for. What has a result does not run again."""
    content, service = queued or snapshot.content, visit.repo.bot.tests
    if not testing.needed or testing.blocker or not content.tree or not content.landing_paths:
        return testing

    async def create_candidate(*, uses_own_rules: bool) -> Candidate:
        candidate = await _create_candidate(visit, snapshot, content, uses_own_rules=uses_own_rules)
        subjects = tuple(map(visit.repo.pull_id, ahead))
        return replace(candidate, ahead=subjects, trusted=candidate.trusted or snapshot.content.base)

    starts_own_rules = testing.needs_own_rules and is_fully_voted
    if testing.needs_target_rules:
        first = await create_candidate(uses_own_rules=False)
        # A PR has one active run, so starting the first again would stop the second.
        if not (starts_own_rules and await service.has_passed(first)):
            await _start_run(visit, snapshot, first, in_queue=queued is not None)
            starts_own_rules = starts_own_rules and await service.has_passed(first)
    if starts_own_rules:
        await _start_run(visit, snapshot, await create_candidate(uses_own_rules=True), in_queue=queued is not None)
    return await _add_report(visit, snapshot, testing)


async def steer_tests(visit: Visit, snapshot: Snapshot, review: Review) -> Testing | None:
    record, service = visit.record, visit.repo.bot.tests
    testing = await look_at_tests(visit, snapshot, review)
    requests = pending(visit, snapshot.orders, Errand.RUN, Errand.RUN_MORE, Errand.RETRY, Errand.REBUILD)
    errands = {request.errand for request in requests}
    has_candidate = testing and (snapshot.content.tree or testing.report)
    if testing and has_candidate and testing.needed and not testing.blocker and may_run(snapshot, review):
        asked = errands & {Errand.RUN_MORE, Errand.REBUILD} or (errands and testing.state is RunState.FAILED)
        if asked or testing.state in (None, RunState.STOPPED) or (testing.awaits_own_rules and review.complete):
            testing = await start_tests(visit, snapshot, testing, is_fully_voted=review.complete)
    elif record.run or record.trail.retargets:
        await service.stop(visit.id)
        testing = testing and await _add_report(visit, snapshot, testing)
    for request in (log_requests := pending(visit, snapshot.orders, Errand.LOG_LINKS)):
        language = snapshot.policy.rules.language
        if testing and testing.report and record.run:
            record.turned_down.pop(request.said.login, None)
            record.outbox[f"logs-{record.run.id}"] = render_log_links(testing.report, language)
        else:
            record.turned_down[request.said.login] = say("queue.no_run").render(language)
    record.done.update(request.id for request in (*requests, *log_requests))
    return testing
