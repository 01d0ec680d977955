"""Watching the target branches, through git alone, for changes that bear on open PRs."""

from dataclasses import dataclass

from bot.context import Repo
from bot.git.content import changed_paths
from bot.reconcile.policies import in_force, outside_tips
from bot.safety.rounds import watch_over
from bot.store.cell import Cell


@dataclass(frozen=True, slots=True)
class Seen:
    tip: str
    circumstances: str
    """Whatever else every verdict on the branch rests on."""


async def _affected(repo: Repo, branch: str, before: Seen | None, now: Seen) -> list[int]:
    summaries = {number: s for number, s in (await repo.pulls.summaries()).items() if s.target == branch}
    if before is None or before.circumstances != now.circumstances or not await repo.mirror.has(before.tip):
        return list(summaries)
    # Only a PR that touches the same files can have come into conflict.
    changed = await changed_paths(repo.mirror.git, before.tip, now.tip)
    return [number for number, s in summaries.items() if s.paths is None or not changed.isdisjoint(s.paths)]


def _seen(repo: Repo, branch: str) -> Cell[Seen]:
    return Cell(repo.bot.redis, Seen, "repo", repo.id, "branch", branch)


async def _let_go(repo: Repo, branch: str) -> None:
    """The branch is deleted. A stop and the last good rules stay, in case it comes back."""
    if await _seen(repo, branch).get():
        await repo.wake(*(number for number, s in (await repo.pulls.summaries()).items() if s.target == branch))
    await watch_over(repo, branch, "", None)
    await repo.queue(branch).forget_history()
    await repo.pulls.forget_target(branch)
    await _seen(repo, branch).clear()


async def watch_branches(repo: Repo) -> None:
    if not (targets := await repo.pulls.targets()):
        return
    tips, outside = await repo.mirror.branches(), await outside_tips(repo)
    for branch in targets - tips.keys():
        await _let_go(repo, branch)
    for branch in targets & tips.keys():
        queue, stored = repo.queue(branch), _seen(repo, branch)
        rules = await in_force(repo, branch, tips[branch], outside)
        cla = repo.settings.cla and repo.settings.cla.model_dump_json(exclude={"exempt_emails"})
        exempt = repo.settings.cla and sorted(repo.settings.cla.exempt_emails)
        circumstances = (rules.stamp, await queue.stop.get(), repo.mirror.generation, repo.settings.shadow, cla, exempt)
        before, now = await stored.get(), Seen(tips[branch], repr(circumstances))
        if before != now:
            await repo.wake(*await _affected(repo, branch, before, now))
            await stored.set(now)
            await repo.mirror.tidy()
        # Cards may have come free, and whoever was to wake these may have died before doing so.
        await repo.wake(*await queue.due())
        await watch_over(repo, branch, tips[branch], rules.policy.configured_tests if rules.policy else None)
