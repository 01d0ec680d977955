"""The changes that the bot made, which need no CLA signature. An address is no evidence, since anyone can set it."""

from collections.abc import Sequence

from bot.context import Repo
from bot.git.content import commits_between
from bot.git.fingerprint import hash_patch, hash_paths
from handlers.snapshot import Commit


async def record_bot_change(repo: Repo, sha: str) -> None:
    """Record the single-parent commit `sha`. Call this before it is pushed."""
    (commit,) = await commits_between(repo.mirror.git, f"{sha}^", sha)
    patch_digest = await hash_patch(repo.mirror.git, sha)
    await repo.pulls.add_bot_fingerprints([sha, *([hash_paths(commit), patch_digest] if patch_digest else [])])


async def find_bot_changes(repo: Repo, commits: Sequence[Commit]) -> set[str]:
    """The ids of those `commits` that the bot made, or that make exactly the change of one that it made."""
    recorded = await repo.pulls.find_bot_fingerprints([*(commit.sha for commit in commits), *map(hash_paths, commits)])
    found = {commit.sha for commit in commits if commit.sha in recorded}
    for commit in commits:
        if commit.sha not in found and hash_paths(commit) in recorded:
            patch_digest = await hash_patch(repo.mirror.git, commit.sha)
            if patch_digest and await repo.pulls.find_bot_fingerprints([patch_digest]):
                found.add(commit.sha)
    return found
