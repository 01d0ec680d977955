"""Reading the forge into the record, in the order that lets a vote be proved: git, comments, the log, git again."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from bot.errors import Later
from bot.git.content import is_ancestor
from bot.git.mirror import MissingRef
from bot.reconcile.accounts import check_accounts, register_accounts
from bot.reconcile.comments import read_comments, reset_retry_delays
from bot.reconcile.poll import cutoff
from bot.reconcile.visit import Visit
from bot.store.wakeups import Need
from handlers.commands.declaration import Trait
from handlers.commands.description import is_description_recorded, record_description
from handlers.commands.ledger import record_comments
from handlers.commands.parser import Parsed
from handlers.commands.upgrade import add_missed_objections
from handlers.facts import Comment, Event, Happening, PullRequest, State
from handlers.review.proof import Moment, Sighting, Trail
from handlers.snapshot import LabelMark

MOST_ROUNDS = 3
HISTORY_FRESH_SECONDS = 5


async def _void_votes(visit: Visit) -> None:
    record = visit.record
    await visit.leave_queue()
    record.trail = replace(record.trail, retargets=record.trail.retargets + 1)
    record.run, record.refusal, record.inherited_pass, record.base = None, None, False, ""


async def note_pull(visit: Visit, pull: PullRequest) -> None:
    record = visit.record
    if pull.target != record.pull.target:
        await _void_votes(visit)
    record.label_askers = {label: login for label, login in record.label_askers.items() if label in pull.labels}
    record.pull = pull


async def _was_rewound(visit: Visit, base: str) -> bool:
    """Commits that the target has lost become part of a PR that has them, though no reviewer saw them there."""
    mirror, before = visit.repo.mirror, visit.record.base
    if before in ("", base) or not await mirror.has(before) or await is_ancestor(mirror.git, before, base):
        return False
    heads = [head for head in dict.fromkeys(visit.record.trail.heads) if await mirror.has(head)]
    shared = (await mirror.git.run("merge-base", "--all", before, *heads, ok=(0, 1))).decode().split()
    return not all([await is_ancestor(mirror.git, commit, base) for commit in shared])


async def look_at_git(visit: Visit) -> bool:
    """Whether the head has moved, or what it is compared with has been replaced."""
    record, mirror, head_ref = visit.record, visit.repo.mirror, visit.forge.head_ref(visit.number)
    try:
        head, base = await mirror.pull_tips(visit.number, head_ref, record.pull.target)
    except MissingRef as missing:
        if missing.ref != head_ref or not visit.head or not await mirror.has(visit.head):
            raise
        record.pull = replace(record.pull, source_gone=True)
        head, base = visit.head, (await mirror.branches()).get(record.pull.target, record.base)
    if moved := head != visit.head:
        await mirror.keep(visit.number, head)
        record.trail, record.active_at = replace(record.trail, heads=(*record.trail.heads, head)), time.time()
    if rewound := await _was_rewound(visit, base):
        await _void_votes(visit)
    record.base = base
    return moved or rewound


def _with_retargets(trail: Trail, events: Sequence[Event]) -> Trail:
    times = [event.at for event in events if event.what is Happening.RETARGET]
    return replace(trail, retargeted_at=max([trail.retargeted_at, *times]))


async def _read_hooks(visit: Visit) -> None:
    events, trail = await visit.repo.pulls.hooked_events(visit.number), visit.record.trail
    new = [event for event in events if event.what is Happening.PUSH and event not in trail.hooked]
    visit.record.trail = replace(_with_retargets(trail, events), hooked=(*trail.hooked, *new))


async def _read_history(visit: Visit) -> list[Event]:
    events, record = await visit.forge.history(visit.repo.name, visit.number), visit.record
    pushes = tuple(event for event in events if event.what is Happening.PUSH)
    # Gitea erases earlier pushes from its log, so what we once read is kept.
    logged = (*record.trail.logged, *(Counter(pushes) - Counter(record.trail.logged)).elements())
    record.trail = replace(_with_retargets(record.trail, events), logged=logged)
    record.history_read_at = time.time()
    if pushes or record.trail.moves:
        await visit.repo.site.logs_pushes.set(bool(pushes))
    return events


async def _silence_proves(visit: Visit) -> bool:
    """An empty log means "never pushed" on a forge that logs pushes, unless the head is younger than the PR."""
    trail = visit.record.trail
    if trail.moves or trail.logged or trail.hooked:
        return False
    seen_to_log = await visit.repo.site.logs_pushes.get()
    if not visit.forge.logs_pushes or seen_to_log is False:
        return False
    committed_at = await visit.repo.mirror.git.text("log", "-1", "--format=%ct", visit.head)
    return int(committed_at or 0) <= visit.record.pull.created_at


def _sighting(visit: Visit) -> Sighting:
    trail = visit.record.trail
    return Sighting(trail.moves, trail.retargets, len(trail.hooked), len(trail.logged), visit.record.pull.updated_at)


def _needs_proof(unread: Sequence[tuple[Comment, Parsed]], author: str) -> bool:
    """A vote is for one head, and so is an owner's go-ahead for tests."""
    return any(
        call.command.traits & (Trait.VOTE | Trait.TESTING) and Trait.RESTRICTS not in call.command.traits
        for comment, parsed in unread
        if comment.author.lower() != author.lower()
        for call in parsed.calls
    )


def _is_unexplained(now: Sighting, before: Sighting | None) -> bool:
    """Webhooks tell of more pushes than git has shown. The log may put them in order."""
    return before is not None and now.hooked > max(before.hooked, now.moves) and now.moves == before.moves


def _mark_labels(visit: Visit, events: Sequence[Event], after: Sighting, login: str) -> None:
    record = visit.record
    last_added = {event.label: event for event in events if event.what is Happening.LABEL_ADDED}
    marks = {}
    for label in record.pull.labels & last_added.keys():
        event, known = last_added[label], record.label_marks.get(label)
        count = sum(each.label == label for each in events)
        if known and known.additions == count:
            marks[label] = known
        else:
            by = record.label_askers.get(label, login) if event.by.lower() == login else event.by.lower()
            before = record.sighting if known else record.label_lacked[label]
            marks[label] = LabelMark(by, Moment(event.at, before, after), count)
    record.label_marks = marks


async def _listen(visit: Visit, *, saw_git: bool, with_history: bool, has_pull: bool) -> bool:
    """Take in the comments. False if the head or the target moved meanwhile, so that the listing proves nothing."""
    repo, record = visit.repo, visit.record
    retargeted_at = record.trail.retargeted_at
    await _read_hooks(visit)
    sighting = _sighting(visit)
    comments = await read_comments(visit)
    visit.listed_at = time.monotonic()
    if not record.ledger.has_objections_scanned:
        record.ledger = await asyncio.to_thread(add_missed_objections, record.ledger, comments, sighting)
        await register_accounts(visit, comments)
    unread = await asyncio.to_thread(record.ledger.unread, comments)
    with_history = (
        with_history or _needs_proof(unread, record.pull.author) or _is_unexplained(sighting, record.sighting)
    )
    events = await _read_history(visit) if with_history else None
    await _read_hooks(visit)
    # Votes would be recorded for the old target, and become void when the PR is next read.
    if record.trail.retargeted_at != retargeted_at and not has_pull:
        return False
    if (with_history or not saw_git) and await look_at_git(visit):
        return False

    await register_accounts(visit, (comment for comment, _ in unread))
    before, after = record.sighting, replace(_sighting(visit), known_base=visit.initial_base)
    if before is None and with_history:
        after = replace(after, silence_proves=await _silence_proves(visit))
    old_before = math.inf if repo.settings.shadow else 0 if before else await cutoff(repo)
    record.ledger = record_comments(record.ledger, comments, unread, lambda at: Moment(at, before, after), old_before)
    record.label_lacked = {label: record.label_lacked.get(label, before) for label in record.pull.labels}
    if events is not None:
        _mark_labels(visit, events, after, repo.site.login)
    if any(parsed != Parsed() for _, parsed in unread):
        visit.heard_command, record.active_at, record.refused_labels = True, time.time(), {}
        reset_retry_delays(record)
    record.sighting, record.is_behind = sighting, False
    return True


async def listen_after_merge(visit: Visit) -> None:
    """Nothing that is said now is bound to a head."""
    ledger, comments = visit.record.ledger, await read_comments(visit)
    moment_at = partial(Moment, before=None, after=_sighting(visit))
    unread = await asyncio.to_thread(ledger.unread, comments)
    visit.record.ledger = record_comments(ledger, comments, unread, moment_at, visit.record.ports_since)
    await register_accounts(visit, (comment for comment, _ in unread))
    await check_accounts(visit)
    if unread:
        reset_retry_delays(visit.record)


async def read_description(visit: Visit) -> None:
    """Record the commands in the description. `record.stands_for` must be known, since a backport's text is a copy."""
    record, pull = visit.record, visit.record.pull
    if not is_description_recorded(record.ledger, pull.body):
        moment = Moment(pull.updated_at if record.ledger.has_description else pull.created_at, None, _sighting(visit))
        record.ledger = await asyncio.to_thread(
            record_description, record.ledger, pull.body, visit.author, moment, is_copy=bool(record.stands_for)
        )


def _has_gating_labels(visit: Visit) -> bool:
    return not visit.record.pull.labels.isdisjoint(visit.record.gating_labels)


async def observe(visit: Visit, need: Need, *, has_pull: bool = False, audit: bool = False) -> None:
    record = visit.record
    for _ in range(MOST_ROUNDS):
        if Need.PULL in need and not has_pull:
            await note_pull(visit, await visit.forge.pull(visit.repo.name, visit.number))
            has_pull = True
        if record.pull.state is not State.OPEN:
            return None
        # A vote is waiting, and git has to be read after the listing anyway.
        saw_git = need != Need.COMMENTS | Need.URGENT
        moved = saw_git and await look_at_git(visit)
        if (moved or record.is_behind) and not has_pull:
            need |= Need.EVERYTHING
            continue
        if Need.COMMENTS not in need:
            return await _read_hooks(visit)
        with_history = audit or (has_pull and _has_gating_labels(visit))
        if await _listen(visit, saw_git=saw_git, with_history=with_history, has_pull=has_pull):
            return None
        need |= Need.EVERYTHING
    raise Later("the head keeps moving", 2)


async def observe_before_merge(visit: Visit) -> None:
    """The PR itself is read last: its author can point it at another branch, and no merge call can rule that out."""
    record, target = visit.record, visit.record.pull.target
    # The log can be written late, so it gets a last look.
    audit = time.time() - record.history_read_at > HISTORY_FRESH_SECONDS
    await observe(visit, Need.EVERYTHING, has_pull=True, audit=audit)
    await note_pull(visit, await visit.forge.pull(visit.repo.name, visit.number))
    if record.pull.target != target:
        await observe(visit, Need.EVERYTHING, has_pull=True)
