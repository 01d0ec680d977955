"""Matching each vote with the reverts on the target branch that came after it."""

from bot.git.content import is_ancestor
from bot.git.reverts import TargetCommit, find_restored_paths, list_target_commits
from bot.reconcile.visit import Visit
from handlers.review.proof import Moment
from handlers.snapshot import Revert, Snapshot


async def _is_before_vote(visit: Visit, commit: TargetCommit, moment: Moment) -> bool:
    """A commit's date can only cast doubt. Without `known_base`, as for a vote from before we came, it decides."""
    mirror, known_base = visit.repo.mirror, moment.after.known_base
    if not known_base or not await mirror.has(known_base):
        return commit.committed_at < moment.at
    return commit.committed_at <= moment.at and await is_ancestor(mirror.git, commit.sha, known_base)


async def _list_reverts(visit: Visit, snapshot: Snapshot, head: str) -> dict[TargetCommit, frozenset[str]]:
    git, content = visit.repo.mirror.git, snapshot.content
    commits = await list_target_commits(git, content.base, head, content.own_paths | content.landing_paths)
    reverts = {}
    # The first commit to change a path has nothing to undo.
    for commit in commits[1:]:
        paths = await find_restored_paths(git, head, commit)
        if paths := content.landing_paths if paths is None else paths & content.landing_paths:
            reverts[commit] = paths
    return reverts


async def find_reverts_after_votes(visit: Visit, snapshot: Snapshot) -> dict[str, tuple[Revert, ...]]:
    """Return the value of `Snapshot.reverts`. `snapshot.drifts` must be set."""
    content, reverts_by_head, reverts_by_vote = snapshot.content, {}, {}
    for vote in snapshot.orders.votes if content.tree else ():
        head = snapshot.head_of(vote)
        if not head or not (head in snapshot.drifts or (head == content.head and content.fork_point != content.base)):
            continue
        if head not in reverts_by_head:
            reverts_by_head[head] = await _list_reverts(visit, snapshot, head)
        reverts = [
            Revert(commit.sha, paths)
            for commit, paths in reverts_by_head[head].items()
            if not await _is_before_vote(visit, commit, vote.moment)
        ]
        if reverts:
            reverts_by_vote[vote.id] = tuple(reverts)
    return reverts_by_vote
