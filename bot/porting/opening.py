"""Opening the PR of one port. Each step is stored before the next, so that a retry never opens a second PR."""

from contextlib import suppress
from dataclasses import replace

from bot.forges.base import Refused
from bot.git.content import make_commit
from bot.git.messages import read_messages
from bot.git.mirror import Denied, MissingRef
from bot.git.transplant import transplant
from bot.porting.bot_changes import record_bot_change
from bot.reconcile.visit import Visit
from bot.store.record import Origin
from bot.store.wakeups import Need
from handlers.merge_message import LONGEST_TITLE, CommitMessage, format_backport_body
from handlers.ports import Change, Port, PortState
from handlers.texts import Language, say
from handlers.texts.markup import shorten


def format_title_prefix(visit: Visit, port: Port) -> str:
    return f"[{'revert' if port.is_revert else 'sync'}] PR-{visit.number}:"


def _title(visit: Visit, port: Port) -> str:
    title = " ".join(visit.record.pull.title.split())
    return shorten(f"{format_title_prefix(visit, port)} {title}", LONGEST_TITLE)


async def _read_source_commits(visit: Visit, change: Change) -> list[CommitMessage]:
    """Return the PR's own commits, if git still has them, then those that landed. A squash makes them differ."""
    mirror, head = visit.repo.mirror, visit.head
    landed = await read_messages(mirror.git, change.before, change.commit)
    with suppress(MissingRef):
        head, _ = await mirror.pull_tips(visit.number, visit.forge.head_ref(visit.number), visit.record.pull.target)
    if not head or not await mirror.has(head):
        return landed
    return [*await read_messages(mirror.git, change.before, head), *landed]


async def record_origin(visit: Visit, port: Port, commit: str, asker: str) -> None:
    stands_for = asker if port.is_revert else visit.author
    await visit.repo.pulls.origin(commit).set(Origin(visit.number, port.branch(visit.number), stands_for))


async def prepare(visit: Visit, port: Port, change: Change, tip: str, asker: str) -> Port:
    """Make the commit."""
    repo, git = visit.repo, visit.repo.mirror.git
    ends = (change.commit, change.before) if port.is_revert else (change.before, change.commit)
    tree, conflicts = await transplant(git, *ends, onto=tip)
    if conflicts or not tree:
        return replace(port, state=PortState.CONFLICT if conflicts else PortState.EMPTY, details=conflicts[:20])
    commits = [] if port.is_revert else await _read_source_commits(visit, change)
    if port.is_revert:
        body = f"This reverts commit {change.commit}."
    else:
        body = format_backport_body(visit.record.pull.body, commits, change.commit)
    author = (commits[0].author_name, commits[0].author_email) if commits and commits[0].author_name else None
    commit = await make_commit(git, tree, [tip], f"{_title(visit, port)}\n\n{body}\n", dated=True, author=author)
    await record_bot_change(repo, commit)
    await record_origin(visit, port, commit, asker)
    return replace(port, state=PortState.OPENING, commit=commit)


async def offer(visit: Visit, port: Port, language: Language) -> Port:
    """Push the commit, and open its PR."""
    repo, branch = visit.repo, port.branch(visit.number)
    intro = say("ports.revert_body" if port.is_revert else "ports.sync_body", link=repo.pull_url(visit.number))
    commit_body = "" if port.is_revert else await repo.mirror.git.text("log", "-1", "--format=%b", port.commit)
    body = f"{intro.render(language)}\n\n{commit_body}".strip()
    try:
        await repo.mirror.push(port.commit, branch, force=True)
        title = _title(visit, port)
        number = await repo.site.opener.open_pull(repo.name, source=branch, target=port.target, title=title, body=body)
    except (Denied, Refused) as error:
        return replace(port, state=PortState.REFUSED, details=(str(error),))
    await repo.wake(number, need=Need.EVERYTHING)
    return replace(port, state=PortState.OPEN, number=number)
