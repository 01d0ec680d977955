"""Inferring who pushed from the commits, where the operate log has no pushes and a webhook was lost."""

from collections import defaultdict

from bot.git.content import read_content
from bot.reconcile.visit import Visit
from handlers.facts import Event, Happening
from handlers.snapshot import Commit, Snapshot


async def _get_committer_login(visit: Visit, snapshot: Snapshot, commit: Commit, first_commit: Commit) -> str:
    """Return an empty string if the committer has no account."""
    logins, email = visit.record.committer_logins, commit.committer_email.lower()
    mailbox = email.partition("@")[0].rpartition("+")[2]
    names_owner = mailbox in snapshot.policy.ownership.everyone
    is_first_author = email == first_commit.author_email.lower()
    if mailbox == snapshot.author or (is_first_author and not names_owner):
        return snapshot.author
    # A PR can start with an owner's commit, or its author's address can resemble an owner's login. The forge knows.
    if names_owner and not is_first_author:
        return mailbox
    if email not in logins:
        found = await visit.forge.get_committer_logins(visit.repo.name, visit.number)
        logins |= {each.committer_email.lower(): "" for each in (commit, *snapshot.content.commits)} | found
    return logins[email]


async def _list_commits(visit: Visit, head: str) -> tuple[Commit, ...]:
    mirror = visit.repo.mirror
    if head != visit.head and not await mirror.has(head):
        return ()
    return (await read_content(mirror.git, mirror.generation, visit.base, head)).commits


async def _infer_pushes_of_head(visit: Visit, snapshot: Snapshot, index: int) -> tuple[Event, ...]:
    heads = snapshot.trail.heads
    commits = await _list_commits(visit, heads[index])
    previous_commits = await _list_commits(visit, heads[index - 1]) if index else ()
    known_shas, shas_by_login = {commit.sha for commit in previous_commits}, defaultdict[str, list[str]](list)
    for commit in commits:
        # The first head that we see can have commits that were pushed after the PR was opened.
        is_added = commit.sha not in known_shas if index else commit.committed_at > snapshot.pull.created_at
        if is_added:
            login = await _get_committer_login(visit, snapshot, commit, (previous_commits or commits)[0])
            shas_by_login[login].append(commit.sha)
    shas_by_login.pop(snapshot.author, None)
    return tuple(Event(Happening.PUSH, 0, login, tuple(shas)) for login, shas in shas_by_login.items() if login)


async def infer_pushes(visit: Visit, snapshot: Snapshot) -> list[Event]:
    """Return a push for each committer other than the PR's author. Anyone can forge one, so it only costs votes."""
    trail, inferred = snapshot.trail, visit.record.inferred_pushes
    if len(trail.logged) >= trail.moves and (visit.forge.logs_pushes or trail.logged):
        return []
    attributed = [push for push in (*trail.hooked, *trail.logged) if push.by or push.sender]
    pushes = list[Event]()
    for index, head in enumerate(trail.heads):
        if not any(push.names(head) for push in attributed):
            if head not in inferred:
                inferred[head] = await _infer_pushes_of_head(visit, snapshot, index)
            pushes += inferred[head]
    return pushes
