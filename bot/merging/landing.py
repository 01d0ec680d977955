"""Finding out in git what a merge call really landed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

from bot.git.content import changed_paths, fields, trial_merge
from bot.git.process import Git
from bot.store.record import Attempt

MOST_COMMITS_SEARCHED = 500


class Outcome(Enum):
    AS_EXPECTED = auto()
    ON_ANOTHER_BASE = auto()
    UNREVIEWED = auto()


@dataclass(frozen=True, slots=True)
class Link:
    """A commit on the branch's own line of history."""

    sha: str
    tree: str = ""
    parents: tuple[str, ...] = ()
    subject: str = ""


@dataclass(frozen=True, slots=True)
class Landing:
    outcome: Outcome
    before: str
    commit: Link
    is_certain: bool = True
    """False if nothing shows that the commits from `before` to `commit` are this PR's alone."""


async def _line(git: Git, base: str, tip: str) -> list[Link]:
    layout = "--format=%H%x00%T%x00%P%x00%s"
    found = fields(await git.run("log", "--first-parent", "--reverse", "-z", layout, f"{base}..{tip}", "--"))
    rows = (found[at : at + 4] for at in range(0, len(found), 4))
    return [Link(sha, tree, tuple(parents.split()), subject) for sha, tree, parents, subject in rows]


async def _merge_of(git: Git, line: Sequence[Link], head: str, attempt: Attempt) -> tuple[str, Link] | None:
    """The first stretch of the line whose tree is that of `head` merged onto its start."""
    starts = [attempt.base, *(link.sha for link in line)]
    for index, start in enumerate(starts[:-1]):
        if (start, head) == (attempt.base, attempt.head):
            tree = attempt.tree
        else:
            tree, _ = await trial_merge(git, start, head)
        for link in line[index:] if attempt.method == "rebase" else line[index : index + 1]:
            if link.tree == tree and link.parents[1:] in ((), (head,)):
                return start, link
    return None


async def find_landing(git: Git, attempt: Attempt, tip: str, head_now: str) -> Landing | None:
    """None while the branch shows nothing new."""
    if not (line := (await _line(git, attempt.base, tip))[:MOST_COMMITS_SEARCHED]):
        return None
    # A rebase lands every commit, so the right tree is not enough where the head has moved.
    reviewed_head_only = attempt.method != "rebase" or head_now == attempt.head
    if reviewed_head_only and (found := await _merge_of(git, line, attempt.head, attempt)):
        before, link = found
        if before == attempt.base:
            return Landing(Outcome.AS_EXPECTED, before, link)
        # A folder renamed on the target can carry the change into another module.
        same_paths = await changed_paths(git, before, link.sha) <= attempt.paths
        return Landing(Outcome.ON_ANOTHER_BASE if same_paths else Outcome.UNREVIEWED, before, link)
    if head_now != attempt.head and (found := await _merge_of(git, line, head_now, attempt)):
        return Landing(Outcome.UNREVIEWED, *found)
    if titled := [link for link in line if attempt.title in link.subject and link.parents]:
        return Landing(Outcome.UNREVIEWED, titled[0].parents[0], titled[0], attempt.method != "rebase")
    return Landing(Outcome.UNREVIEWED, attempt.base, line[-1], is_certain=False)


async def find_stray_landing(git: Git, attempt: Attempt, tip: str, head_now: str) -> Landing:
    """On a branch for which nobody voted."""
    fork_point = await git.text("merge-base", attempt.base, tip)
    line = (await _line(git, fork_point, tip))[-MOST_COMMITS_SEARCHED:]
    if line and line[0].parents:
        elsewhere = replace(attempt, base=line[0].parents[0], head="")
        if found := await _merge_of(git, line, head_now, elsewhere):
            return Landing(Outcome.UNREVIEWED, *found)
    return Landing(Outcome.UNREVIEWED, fork_point, Link(tip), is_certain=False)
