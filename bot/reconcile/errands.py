"""Carrying out the commands that ask for something once. Each is safe to repeat after a crash."""

from dataclasses import replace

from bot.forges.base import Refused
from bot.reconcile.comments import post
from bot.reconcile.gather import orders_of, pending
from bot.reconcile.policies import in_force, outside_tips
from bot.reconcile.visit import Visit
from bot.store.gap import get_restore_gap
from handlers.commands.declaration import Role
from handlers.commands.ledger import digest
from handlers.commands.orders import Errand, Request
from handlers.labels import can_unblock_merge, refuse_label
from handlers.snapshot import Snapshot
from handlers.texts import Text, say
from handlers.texts.markup import code, plain
from handlers.texts.replies import help_reply


def _get_help_comment_name(request: Request) -> str:
    """There is one reply per person, so that a bot that echoes it starts no loop."""
    return f"help-{digest(request.said.login)}"


async def _is_in_restore_gap(visit: Visit, request: Request) -> bool:
    """Return whether `request` may have been carried out, and undone by hand, after the restored backup was taken."""
    gap = await get_restore_gap(visit.repo.bot.redis).get()
    return gap is not None and request.said.moment.at in gap


async def _label(visit: Visit, request: Request, snapshot: Snapshot) -> Text | None:
    record, repo, label, said = visit.record, visit.repo.name, request.label, request.said
    if refusal := refuse_label(request, snapshot):
        return refusal
    changes_labels = (label in record.pull.labels) == (request.errand is Errand.REMOVE_LABEL)
    if changes_labels and can_unblock_merge(request, snapshot) and await _is_in_restore_gap(visit, request):
        return say("notes.label_before_restore", login=plain(said.login), label=code(label))
    if request.errand is Errand.REMOVE_LABEL:
        if label in record.pull.labels:
            await visit.forge.remove_labels(repo, visit.number, [label])
            record.pull = replace(record.pull, labels=record.pull.labels - {label})
            record.label_askers.pop(label, None)
    elif label not in record.pull.labels:
        if Role.COMMITTER not in said.roles and label not in await visit.forge.repository_labels(repo):
            return say("notes.label_unknown", login=plain(said.login), label=code(label))
        if label in record.gating_labels and snapshot.head_of(said) != snapshot.content.head:
            return say("notes.label_outdated", login=plain(said.login), label=code(label))
        record.label_askers[label] = said.login
        await visit.save()
        await visit.forge.add_labels(repo, visit.number, [label])
        record.pull = replace(record.pull, labels=record.pull.labels | {label})
    return None


async def _carry_out(visit: Visit, request: Request, snapshot: Snapshot) -> Text | None:
    """Why not, if it is turned down."""
    record = visit.record
    match request.errand:
        case Errand.HELP:
            record.outbox[_get_help_comment_name(request)] = help_reply(snapshot.policy.rules)
        case Errand.CHECK_PR:
            record.refusal = record.refusal and replace(record.refusal, retry_at=0)
        case Errand.CLOSE if request.said.moment.at > record.closed_at:
            if await _is_in_restore_gap(visit, request):
                return say("ports.close_before_restore", login=plain(request.said.login))
            await visit.forge.close(visit.repo.name, visit.number)
        case Errand.REVERT:
            return say("notes.not_merged", login=plain(request.said.login))
        case Errand.ADD_LABEL | Errand.REMOVE_LABEL:
            return await _label(visit, request, snapshot)
    return None


async def run_errands(visit: Visit, snapshot: Snapshot) -> bool:
    """Whether they changed something that a verdict rests on, so that the PR must be read again."""
    record, changed = visit.record, False
    kinds = (Errand.HELP, Errand.CHECK_PR, Errand.CLOSE, Errand.REVERT, Errand.ADD_LABEL, Errand.REMOVE_LABEL)
    requests = pending(visit, snapshot.orders, *kinds)
    for request in requests:
        record.turned_down.pop(request.said.login, None)
    for request in requests:
        login = request.said.login
        await visit.repo.pulls.expect_echo(visit.number)
        try:
            objection = await _carry_out(visit, request, snapshot)
        except Refused as refusal:
            typed = code(f"/{request.said.call.name}")
            objection = say("notes.forge_refused", login=plain(login), command=typed, reason=plain(refusal.reason))
        if objection:
            record.turned_down[login] = objection.render(snapshot.policy.rules.language)
        else:
            changed |= request.errand is Errand.CLOSE or request.label in record.gating_labels
        record.done.add(request.id)
        await visit.save()
    return changed


async def answer_help_after_merge(visit: Visit) -> None:
    record, repo = visit.record, visit.repo
    entries = [entry for entry in record.ledger.entries if any(call.name == "help" for call in entry.calls)]
    if record.shadowed or all(f"{entry.id}/help/" in record.done for entry in entries):
        return
    tip = (await repo.mirror.branches()).get(record.pull.target) or await repo.mirror.default_tip()
    if policy := (await in_force(repo, record.pull.target, tip, await outside_tips(repo))).policy:
        for request in pending(visit, orders_of(visit, policy), Errand.HELP):
            await post(visit, _get_help_comment_name(request), help_reply(policy.rules))
            record.done.add(request.id)
