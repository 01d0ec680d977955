"""Identifying a commit's change by its content, so that it is recognised after a rebase or a cherry-pick."""

import hashlib
import re

from async_lru import alru_cache

from bot.git.drift import PLAIN_DIFF
from bot.git.process import Git, TooMuch
from handlers.snapshot import Commit

# Every line of content has a prefix, so neither alternative can match one.
_BASE_DEPENDENT = re.compile(rb"^index .*\n|(?<=^@@) .*", re.MULTILINE)


def hash_paths(commit: Commit) -> str:
    """A digest of the changed paths. It needs no git call, and rules out most commits before `hash_patch`."""
    paths = "\0".join(sorted(blob.path for blob in commit.blobs))
    return f"paths-{hashlib.sha256(paths.encode()).hexdigest()}"


@alru_cache(maxsize=1024)
async def hash_patch(git: Git, sha: str) -> str | None:
    """A digest of the paths, modes and changed lines, byte for byte, without context, line numbers and blob ids.

    None for a merge, an empty commit, or a patch that exceeds the limits for a PR's content.
    """
    try:
        patch = await Git(git.path, is_wary=True).run("diff-tree", "-p", "--no-commit-id", "--text", *PLAIN_DIFF, sha)
    except TooMuch:
        return None
    return f"patch-{hashlib.sha256(_BASE_DEPENDENT.sub(b'', patch)).hexdigest()}" if patch else None
