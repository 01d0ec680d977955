"""Our own comments. Each has a name, is created once, and is edited in place from then on."""

import re
import time
from collections.abc import Sequence
from dataclasses import replace

import structlog

from bot.forges.base import Refused
from bot.reconcile.visit import Visit
from bot.store.record import Posted, Record, RefusedComment
from handlers.commands.ledger import digest
from handlers.facts import Comment
from handlers.texts.status import HEADING

log = structlog.get_logger()

STATUS = "status"
GUIDE = "guide"
FIRST_RETRY_SECONDS = 15
MAX_RETRY_COUNT = 14
"""The delay doubles each time, so the retries span about three days."""
_MARKER = re.compile(r"<!-- dukou:(\S+) -->\s*\Z")


def _marked(name: str, body: str) -> str:
    return f"{body}\n\n<!-- dukou:{name} -->"


def _name_of(comment: Comment) -> str | None:
    if marker := _MARKER.search(comment.body[-200:]):
        return marker[1]
    return STATUS if f"## {HEADING}" in comment.body else None


def _recognise_ours(record: Record, by_our_account: Sequence[Comment]) -> None:
    """Find comments whose creation we never saw confirmed, and the status comment of the robot before us."""
    by_id = {comment.id: comment for comment in by_our_account}
    found = {name: comment for comment in by_our_account if (name := _name_of(comment))}
    for name in found.keys() | record.posted.keys():
        posted = record.posted.get(name)
        listed = by_id.get(posted.id or "") if posted else None
        if listed and posted and posted.digest:
            continue
        if comment := listed or found.get(name):
            record.posted[name] = Posted(comment.id, digest(comment.body))
        elif name == STATUS and posted:
            # Deleted, or the list lags. An edit will tell which.
            record.posted[name] = Posted(posted.id, "")


async def read_comments(visit: Visit) -> list[Comment]:
    """Other people's. Ours are noted in the record."""
    login = visit.repo.site.login = (await visit.forge.login()).lower()
    listed = await visit.forge.comments(visit.repo.name, visit.number)
    _recognise_ours(visit.record, [comment for comment in listed if comment.author.lower() == login])
    return [comment for comment in listed if comment.author.lower() != login]


def is_posted(record: Record, name: str, body: str) -> bool:
    return name in record.posted and record.posted[name].digest == digest(_marked(name, body))


async def _write(visit: Visit, comment_id: str | None, body: str) -> str | None:
    if comment_id:
        try:
            await visit.forge.edit_comment(visit.repo.name, comment_id, body)
            return comment_id
        except Refused as refusal:
            if refusal.status != 404:
                raise
    return await visit.forge.add_comment(visit.repo.name, visit.number, body)


def _is_retry_due(refused: RefusedComment) -> bool:
    return refused.refusal_count <= MAX_RETRY_COUNT and refused.retry_at <= time.time()


def is_deferred(record: Record, name: str, body: str) -> bool:
    """Return whether the forge has refused this text, and it is too early to offer it again."""
    refused = record.refused_comments.get(name)
    return refused is not None and refused.body == body and not _is_retry_due(refused)


def reset_retry_delays(record: Record) -> None:
    record.refused_comments = {
        name: replace(refused, refusal_count=0, retry_at=0) for name, refused in record.refused_comments.items()
    }


async def post(visit: Visit, name: str, body: str) -> bool:
    """Return whether the forge shows `body`. `retry_refused_comments` offers a refused text again."""
    record = visit.record
    if is_deferred(record, name, body):
        return False
    if name in record.posted and record.posted[name].id is None and not is_posted(record, name, body):
        await read_comments(visit)
    if not is_posted(record, name, body):
        comment_id = record.posted[name].id if name in record.posted else None
        record.posted[name] = Posted(comment_id, "")
        await visit.save()
        try:
            comment_id = await _write(visit, comment_id, _marked(name, body))
        except Refused as refusal:
            log.warning("the forge refused a comment", comment=name, reason=str(refusal))
            previous = record.refused_comments.get(name)
            count = previous.refusal_count if previous and previous.body == body else 0
            record.refused_comments[name] = RefusedComment(
                body, count + 1, time.time() + FIRST_RETRY_SECONDS * 2**count
            )
            return False
        record.posted[name] = Posted(comment_id, digest(_marked(name, body)))
    record.refused_comments.pop(name, None)
    return True


async def retry_refused_comments(visit: Visit) -> None:
    """Post those that are due, and schedule a pass for the next."""
    record = visit.record
    for name, refused in list(record.refused_comments.items()):
        await post(visit, name, refused.body)
    if times := [each.retry_at for each in record.refused_comments.values() if each.refusal_count <= MAX_RETRY_COUNT]:
        await visit.repo.wake(visit.number, delay=max(min(times) - time.time(), 1))
