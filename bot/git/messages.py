"""Reading the messages of the commits that a PR contributes."""

from collections.abc import Sequence
from itertools import batched

from bot.git.content import changed_paths, fields, trial_merge
from bot.git.process import Git, TooMuch
from handlers.merge_message import LONGEST_BODY, CommitMessage
from handlers.snapshot import MOST_COMMITS

MAX_STACKED_COMMITS = 50


async def _count_landed(git: Git, base: str, commits: Sequence[str]) -> int:
    """Return how many of the oldest `commits` are in `base` already as other commits, as after a squash."""
    base_tree, landed_count = await git.text("rev-parse", f"{base}^{{tree}}"), 0
    for index, commit in enumerate(commits[:MAX_STACKED_COMMITS]):
        tree, conflicts = await trial_merge(git, base, commit)
        # A commit that a later one of the same squash amended conflicts with that squash.
        if conflicts:
            continue
        if tree != base_tree:
            break
        if await changed_paths(git, await git.text("merge-base", base, commit), commit):
            landed_count = index + 1
    return landed_count


async def read_messages(git: Git, base: str, head: str) -> list[CommitMessage]:
    """Return the messages of `base..head`, oldest first, without merges and commits that have landed already."""
    options = ("--no-merges", "--no-mailmap", "--topo-order", "--reverse", "-z", f"--max-count={MOST_COMMITS}")
    limited_git = Git(git.path, is_wary=True)

    async def read_rows(body_format: str) -> list[str]:
        layout = f"--format=%H%x00%an%x00%ae%x00%s%x00{body_format}"
        return fields(await limited_git.run("log", *options, layout, f"{base}..{head}", "--"))

    try:
        rows = await read_rows("%b")
    except TooMuch:
        rows = await read_rows("%(trailers:only,unfold)")
    messages = [
        CommitMessage(sha, name, email, subject, body[-LONGEST_BODY:])
        for sha, name, email, subject, body in batched(rows, 5, strict=True)
    ]
    return messages[await _count_landed(git, base, [message.sha for message in messages[:-1]]) :]
