"""Finding in git what a PR landed when someone else merged it."""

from contextlib import suppress
from itertools import batched
from typing import NamedTuple

from bot.git.content import changed_paths, fields, trial_merge
from bot.git.mirror import MissingRef
from bot.git.process import Git, TooMuch
from bot.reconcile.visit import Visit
from handlers.facts import State
from handlers.ports import Change

MAX_TRIAL_MERGES = 500
MAX_FILTER_PATHS = 200
MAX_STACKED_PULLS = 10


class LogEntry(NamedTuple):
    sha: str
    first_parent: str
    identity: str
    """The author, author date and subject, which a rebase keeps."""


async def _read_log(git: Git, *arguments: str) -> list[LogEntry]:
    """Return the first-parent history that `arguments` select, newest first."""
    found = fields(await git.run("log", "--first-parent", "-z", "--format=%H%x00%P%x00%ae %at %s", *arguments))
    return [
        LogEntry(sha, parents.partition(" ")[0], identity) for sha, parents, identity in batched(found, 3, strict=True)
    ]


async def find_containing_commit(git: Git, head: str, base: str, tip: str) -> LogEntry | None:
    """Return the oldest commit of `base..tip` onto which merging `head` changes nothing."""
    limited_git = Git(git.path, is_wary=True)
    with suppress(TooMuch):
        fork_point = (await git.run("merge-base", base, head, ok=(0, 1))).decode().strip()
        paths = await changed_paths(limited_git, fork_point, head) if fork_point else frozenset()
        # A name that is not UTF-8 has been escaped, and would match nothing.
        path_filter = paths if len(paths) <= MAX_FILTER_PATHS and not any("\\" in path for path in paths) else ()
        entries = await _read_log(git, f"{base}..{tip}", "--", *path_filter) if paths else []
        for entry in entries[::-1][:MAX_TRIAL_MERGES]:
            tree, conflicts = await trial_merge(limited_git, entry.sha, head)
            if not conflicts and not await changed_paths(limited_git, entry.sha, tree):
                return entry
    return None


async def _count_own_commits(visit: Visit, commits: list[LogEntry]) -> int:
    """Return how many of the PR's `commits`, newest first, precede the head of another PR that has merged."""
    if len(commits) < 2:
        return len(commits)
    prefix, _, suffix = visit.forge.head_ref(visit.number).partition(str(visit.number))
    refs = await visit.repo.mirror.list_remote_refs(f"{prefix}*{suffix}")
    indexes = {commit.sha: index for index, commit in enumerate(commits) if index}
    numbers = (
        (indexes[sha], ref.removeprefix(prefix).removesuffix(suffix)) for ref, sha in refs.items() if sha in indexes
    )
    for index, number in sorted(numbers)[:MAX_STACKED_PULLS]:
        if number.isdecimal() and (await visit.forge.pull(visit.repo.name, int(number))).state is State.MERGED:
            return index
    return len(commits)


async def _trace_change(visit: Visit, head: str, tip: str, earlier_base: str) -> Change | None:
    """None after a fast-forward without `earlier_base`, since git then has no sign of where the PR began."""
    git = visit.repo.mirror.git
    fork_point = (await git.run("merge-base", tip, head, ok=(0, 1))).decode().strip()
    if not fork_point:
        return None
    if fork_point == head:
        for line in (await git.text("rev-list", "--first-parent", "--parents", f"{head}..{tip}")).splitlines():
            commit, *parents = line.split()
            if head in parents[1:]:
                return Change(parents[0], commit, is_merge=True)
        if not earlier_base or not await visit.repo.mirror.has(earlier_base):
            return None
    is_fast_forward = fork_point == head
    if is_fast_forward:
        fork_point = (await git.run("merge-base", earlier_base, head, ok=(0, 1))).decode().strip()
    if fork_point in ("", head):
        return None
    commits = await _read_log(git, "--no-merges", f"{fork_point}..{head}", "--")
    own_commits = commits[: await _count_own_commits(visit, commits)]
    if is_fast_forward or not (last := await find_containing_commit(git, head, fork_point, tip)):
        before = commits[len(own_commits)].sha if own_commits != commits else fork_point
        return Change(before, head, is_landed=is_fast_forward)
    # A squash is one commit. A rebase is a copy of each of the PR's commits.
    identities, before = {commit.identity for commit in own_commits}, last.first_parent
    for entry in await _read_log(git, f"--max-count={len(own_commits)}", f"{fork_point}..{last.sha}", "--"):
        if entry.identity not in identities:
            break
        before = entry.first_parent
    return Change(before, last.sha)


async def find_change(visit: Visit, earlier_base: str = "") -> Change | None:
    """Return what the merged PR landed, and keep it in the record. `earlier_base` is a tip from before the merge."""
    record, mirror = visit.record, visit.repo.mirror
    if not record.change or not await mirror.has(record.change.commit):
        with suppress(MissingRef):
            head, tip = await mirror.pull_tips(visit.number, visit.forge.head_ref(visit.number), record.pull.target)
            record.change = await _trace_change(visit, head, tip, earlier_base)
    return record.change
