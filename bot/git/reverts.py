"""Finding commits on the target branch that undo part of a PR, which merging the PR would then restore.

A PR that is stacked on another contains that PR's commits. Once those are squashed into the target, the stacked PR no
longer adds their content. After a revert it does again, although its head has not moved.
"""

from dataclasses import dataclass

from async_lru import alru_cache

from bot.git.content import CACHE_SECONDS, changed_blobs, changed_paths, commits_between, make_commit, trial_merge
from bot.git.process import Git, TooMuch
from bot.git.transplant import transplant

MAX_PATHSPEC_COUNT = 500


@dataclass(frozen=True, slots=True)
class TargetCommit:
    sha: str
    parent: str
    committed_at: int


async def list_target_commits(git: Git, base: str, head: str, paths: frozenset[str]) -> list[TargetCommit]:
    """Return the first-parent commits of `base` that `head` lacks and that may change `paths`, oldest first."""
    # A path that is not UTF-8 is held escaped, and so cannot be a pathspec.
    can_filter = len(paths) <= MAX_PATHSPEC_COUNT and all("\\" not in path and len(path) < 1000 for path in paths)
    options = ("--first-parent", "--reverse", "--format=%H %ct %P")
    output = await git.text("log", *options, f"{head}..{base}", "--", *(sorted(paths) if can_filter else ()))
    rows = (line.split() for line in output.splitlines())
    return [TargetCommit(row[0], row[2], int(row[1])) for row in rows if len(row) > 2]


async def _find_restored_paths(git: Git, head: str, commit: TargetCommit) -> frozenset[str]:
    limited_git = Git(git.path, is_wary=True)
    old_tree, old_conflicts = await trial_merge(limited_git, commit.parent, head)
    new_tree, new_conflicts = await trial_merge(limited_git, commit.sha, head)
    old_result = await make_commit(git, old_tree, [commit.parent], "Trial merge")
    expected_tree, _ = await transplant(git, commit.parent, old_result, onto=commit.sha)
    paths = await changed_paths(limited_git, expected_tree or commit.sha, new_tree) - {*old_conflicts, *new_conflicts}
    if not (resolved_paths := set(old_conflicts).difference(new_conflicts)):
        return paths
    # A conflict also ends when an unrelated change is reverted. It counts if the reverted content is the PR's own.
    own_blobs = {blob for each in await commits_between(limited_git, commit.sha, head) for blob in each.blobs}
    reverted_blobs = await changed_blobs(git, commit.sha, commit.parent)
    return paths | ({blob.path for blob in reverted_blobs & own_blobs} & resolved_paths)


@alru_cache(maxsize=4096, ttl=CACHE_SECONDS)
async def find_restored_paths(git: Git, head: str, commit: TargetCommit) -> frozenset[str] | None:
    """Return the paths where `head` adds more to `commit` than to its parent, or None if git's limits are exceeded."""
    try:
        return await _find_restored_paths(git, head, commit)
    except TooMuch:
        return None
