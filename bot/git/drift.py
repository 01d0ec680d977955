"""What has changed in a PR since a head that someone reviewed."""

import asyncio
import re

from async_lru import alru_cache

from bot.git.content import MOST_CACHED_CHARACTERS, changed_blobs, changed_paths, commits_between, is_bulky, trial_merge
from bot.git.process import Git, TooMuch
from handlers.snapshot import Content, Drift

MOST_REPLAYED_COMMITS = 50
MOST_DIFFED_PATHS = 30
LONGEST_DIFF = 2000
PLAIN_DIFF = ("--no-ext-diff", "--no-textconv", "--no-renames", "--ignore-submodules=none", "--unified=0")


async def _new_in_history(git: Git, content: Content, fork_point: str, reviewed: str) -> frozenset[str]:
    """Paths where a commit holds content that no reviewed commit held, nor would hold after a rebase."""
    before = await commits_between(git, content.base, reviewed)
    unseen = {blob for commit in content.commits for blob in commit.blobs}
    unseen.difference_update(blob for commit in before for blob in commit.blobs)
    paths = {blob.path for blob in unseen}
    relevant = [commit for commit in reversed(before) if any(blob.path in paths for blob in commit.blobs)]
    for commit in relevant[:MOST_REPLAYED_COMMITS]:
        if unseen:
            rebased, _ = await trial_merge(git, fork_point, commit.sha)
            unseen -= await changed_blobs(git, fork_point, rebased)
    return frozenset(blob.path for blob in unseen)


async def _diffs(git: Git, old: str, new: str, paths: frozenset[str]) -> dict[str, str]:
    # A path that is not UTF-8 is held escaped, and so cannot be asked for.
    shown = sorted(path for path in paths if "\\" not in path)[:MOST_DIFFED_PATHS]
    if not shown:
        return {}
    patch = await git.run("-c", "core.bigFileThreshold=1m", "diff-tree", "-p", *PLAIN_DIFF, old, new, "--", *shown)
    files = re.split(r"^(?=diff --git )", patch.decode(errors="replace"), flags=re.MULTILINE)
    by_header = {text.partition("\n")[0]: text for text in files}
    texts = {path: by_header.get(f"diff --git a/{path} b/{path}", "") for path in shown}
    return {path: text if len(text) <= LONGEST_DIFF else f"{text[:LONGEST_DIFF]}…\n" for path, text in texts.items()}


async def _read(git: Git, content: Content, reviewed: str, with_history: bool) -> Drift:
    if content.fork_point is None:
        return Drift(content.own_paths)
    # A PR in conflict with the target's tip is compared where it stands.
    base, tree = (content.base, content.tree) if content.tree else (content.fork_point, content.head)
    expected, conflicts = await trial_merge(git, base, reviewed)
    paths = frozenset(conflicts) if expected == tree else (await changed_paths(git, expected, tree)).union(conflicts)
    if not with_history:
        return Drift(paths, await _diffs(git, expected, tree, paths))
    hidden, diffs = await asyncio.gather(
        _new_in_history(git, content, content.fork_point, reviewed), _diffs(git, expected, tree, paths)
    )
    return Drift(paths | hidden, diffs)


@alru_cache(maxsize=256)
async def _remembered(git: Git, content: Content, reviewed: str, with_history: bool) -> Drift:
    try:
        return await _read(Git(git.path, is_wary=True), content, reviewed, with_history)
    except TooMuch:
        return Drift(content.touched("merge"))


async def read_drift(git: Git, content: Content, reviewed: str, *, with_history: bool) -> Drift:
    drift = await _remembered(git, content, reviewed, with_history)
    if is_bulky(content) or sum(map(len, drift.paths)) > MOST_CACHED_CHARACTERS:
        _remembered.cache_invalidate(git, content, reviewed, with_history)
    return drift
