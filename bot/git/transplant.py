"""Applying the difference between two commits somewhere else: a cherry-pick or, the other way round, a revert."""

from bot.git.content import changed_paths, make_commit, trial_merge
from bot.git.process import Git


async def transplant(git: Git, old: str, new: str, onto: str) -> tuple[str | None, tuple[str, ...]]:
    """The resulting tree, or None if `onto` has the change already; and the paths in conflict."""
    # Git 2.39 cannot be told the base of a merge, so both sides are made children of it.
    ours, theirs = [await make_commit(git, f"{side}^{{tree}}", [old], side) for side in (onto, new)]
    tree, conflicts = await trial_merge(git, ours, theirs)
    return tree if conflicts or await changed_paths(git, onto, tree) else None, conflicts
