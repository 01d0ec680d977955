"""After a merge call: checking what landed, and containing the damage if it is not what was meant to."""

import time
from contextlib import suppress
from dataclasses import replace

import structlog

from bot.errors import Later
from bot.forges.base import Refused
from bot.git.content import make_commit
from bot.git.mirror import Denied, MissingRef
from bot.git.transplant import transplant
from bot.merging.landing import Landing, Link, Outcome, find_landing, find_stray_landing
from bot.merging.merge import ATTEMPT_SECONDS
from bot.merging.queue import Landed, Stop, resume_command
from bot.porting.bot_changes import record_bot_change
from bot.privacy import redact_for_comment
from bot.reconcile.comments import STATUS, post, read_comments
from bot.reconcile.policies import in_force, outside_tips
from bot.reconcile.runs import candidate_for
from bot.reconcile.visit import Visit
from bot.store.record import Attempt, Run
from handlers.policy import Policy
from handlers.ports import Change
from handlers.texts import Text, say
from handlers.texts.markup import code, plain
from handlers.texts.report import render_report
from handlers.texts.status import HEADING, OPENING
from runners.report import RunState

log = structlog.get_logger()

MOST_OWNERS_TOLD = 10
PATIENCE_SECONDS = 10
INCIDENT = "incident"


async def _revert(visit: Visit, attempt: Attempt, landing: Landing, tip: str, policy: Policy) -> Text:
    mirror, number = visit.repo.mirror, visit.number
    if not landing.is_certain:
        return say("queue.revert_failed", reason=say("queue.cannot_tell"))
    title = f"Revert !{number}: unreviewed content was merged"
    message = f"{title}\n\nThis reverts {landing.before}..{landing.commit.sha}.\n"
    tree, conflicts = await transplant(mirror.git, landing.commit.sha, landing.before, onto=tip)
    if conflicts:
        return say("queue.revert_failed", reason=say("queue.revert_conflicts"))
    revert = await make_commit(mirror.git, tree, [tip], message, dated=True) if tree else tip
    if tree:
        await record_bot_change(visit.repo, revert)
    with suppress(Denied):
        await mirror.push(revert, attempt.target)
        return say("queue.reverted", sha=revert[:12])
    try:
        await mirror.push(revert, branch := f"dukou/revert-{number}", force=True)
        body = say("queue.revert_body", number=number).render(policy.rules.language)
        opened = await visit.repo.site.opener.open_pull(
            visit.repo.name, source=branch, target=attempt.target, title=title, body=body
        )
    except (Denied, Refused) as error:
        return say("queue.revert_failed", reason=plain(str(error)))
    return say("queue.revert_proposed", number=opened)


async def _stop_queue(visit: Visit, attempt: Attempt, landing: Landing) -> None:
    """Once: by the time that a pass is repeated, the operator may have resumed it."""
    if INCIDENT in visit.record.posted:
        return
    log.error("the merge queue is stopped", branch=attempt.target, landed=landing.commit.sha, why=landing.outcome.name)
    stop = visit.repo.queue(attempt.target).stop
    if not (earlier := await stop.get()) or not earlier.last_good:
        await stop.set(Stop(visit.number, landing.before))


async def _tell_owners(
    visit: Visit, attempt: Attempt, landing: Landing, policy: Policy, key: str, **values: object
) -> None:
    ownership = policy.ownership
    concerned = sorted({login for path in attempt.paths for login in ownership.module_of(path).committers})
    owners = list(dict.fromkeys([*concerned, *sorted(ownership.root.committers)]))[:MOST_OWNERS_TOLD]
    body = say(
        key,
        owners=" ".join(f"@{plain(ownership.spelling(login))}" for login in owners),
        target=code(attempt.target),
        landed=landing.commit.sha[:12],
        command=code(resume_command(visit.repo.name, attempt.target)),
        **values,
    ).render(policy.rules.language)
    await read_comments(visit)
    if not await post(visit, INCIDENT, body):
        # Some repositories take no new comment on a merged PR.
        await post(visit, STATUS, f"{OPENING}\n\n## {HEADING}\n\n{body}")


async def _accept(visit: Visit, landing: Landing) -> None:
    await visit.repo.bot.tests.landed(visit.id, landing.commit.sha)
    await visit.queue.note_landing(Landed(visit.number, landing.before, landing.commit.sha))


async def _verify(visit: Visit, attempt: Attempt, landing: Landing, policy: Policy) -> bool:
    """Test a result that nobody has tested. The PR keeps the front of the queue until that is done."""
    if not policy.configured_tests:
        return True
    service, commit = visit.repo.bot.tests, landing.commit
    candidate = await candidate_for(visit, landing.before, commit.sha, commit.tree, policy.configured_tests)
    if not (await service.preview(candidate)).needed:
        return True
    run_id, earlier = await service.start(candidate, in_queue=True), visit.record.run
    visit.record.run = Run(run_id, attempt.head, commit.tree, earlier.running_label if earlier else "", landing.before)
    report = await service.report(run_id)
    if report and report.state is RunState.FAILED:
        await _stop_queue(visit, attempt, landing)
        (shown, notes), language = await redact_for_comment(visit.repo, report), policy.rules.language
        text = "\n\n".join([render_report(shown, language), *(note.render(language) for note in notes)])
        await _tell_owners(visit, attempt, landing, policy, "queue.broken", report=text)
    if report and report.state is RunState.PASSED:
        await _accept(visit, landing)
    return report is not None and report.state in (RunState.PASSED, RunState.FAILED)


async def _search_further(visit: Visit, attempt: Attempt, guess: Landing | None, head: str) -> tuple[Attempt, Landing]:
    """The branch does not show the merge. Git may lag, or the PR was pointed at another branch in the last instant."""
    repo = visit.repo
    target = (await visit.forge.pull(repo.name, visit.number)).target
    if target != attempt.target:
        tip = (await repo.mirror.branches())[target]
        found = await find_stray_landing(repo.mirror.git, attempt, tip, head)
        return replace(attempt, target=target), found
    if time.time() - attempt.at < (PATIENCE_SECONDS if guess else ATTEMPT_SECONDS):
        raise Later("git does not show the merge yet", 2)
    return attempt, guess or Landing(Outcome.UNREVIEWED, attempt.base, Link(attempt.base), is_certain=False)


async def settle(visit: Visit) -> bool:
    """Whether the merge has been dealt with, so that the next one may go."""
    repo, attempt = visit.repo, visit.record.attempt
    assert attempt
    try:
        head, tip = await repo.mirror.pull_tips(visit.number, visit.forge.head_ref(visit.number), attempt.target)
    except MissingRef:
        head, tip = attempt.head, (await repo.mirror.branches()).get(attempt.target, attempt.base)
    landing = await find_landing(repo.mirror.git, attempt, tip, head)
    if landing is None or not landing.is_certain:
        attempt, landing = await _search_further(visit, attempt, landing, head)
        tip = (await repo.mirror.branches()).get(attempt.target, tip)
    visit.record.change = Change(landing.before, landing.commit.sha, len(landing.commit.parents) > 1)
    if landing.outcome is Outcome.AS_EXPECTED:
        await _accept(visit, landing)
        return True
    if landing.outcome is Outcome.UNREVIEWED:
        await _stop_queue(visit, attempt, landing)
        await repo.pulls.note_merged(visit.record.pull.author, False)
        visit.record.slipped_in = True
    if not (policy := (await in_force(repo, attempt.target, landing.before, await outside_tips(repo))).policy):
        raise Later("the rules cannot be read", 60)
    if landing.outcome is Outcome.ON_ANOTHER_BASE:
        return await _verify(visit, attempt, landing, policy)
    undo = await _revert(visit, attempt, landing, tip, policy)
    commits = {"head": attempt.head[:12], "base": landing.before[:12]}
    await _tell_owners(visit, attempt, landing, policy, "queue.unreviewed", undo=undo, **commits)
    return True
