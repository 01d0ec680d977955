"""The story of two stacked PRs. The upper contains the lower's commit, and is held until the lower has merged."""

from contextlib import suppress

from bot.playground import Refused
from tests.soak import project
from tests.soak.change import Change, Over

PULL_COUNTS = {"stack": 2, "stack_reverted_by_push": 2, "stack_reverted_by_pull": 3}


class Stack:
    def __init__(self, repo, name, random, mix):
        self._repo, self._random, self._mix = repo, random, mix
        self._lower, self._upper, self._revert = (
            Change(repo, f"{name}-{role}", random, mix.pace) for role in ("lower", "upper", "revert")
        )

    async def _merge_change(self, change):
        with suppress(Over):
            await change.review(change.missing())
            await change.see_through(self._mix.patience)
        return change.pull.merged

    async def _revert_lower(self, kind):
        files, branch = dict.fromkeys(self._lower.files), self._lower.pull.target
        if kind == "stack_reverted_by_push":
            await self._repo.commit(files, branch)
            return True
        await self._revert.open(self._random.choice(project.AUTHORS), files, branch)
        return await self._merge_change(self._revert)

    async def _recover_upper(self):
        """Either the author drops the reverted commit, or the reviewers accept that its content returns."""
        upper = self._upper
        upper.votes = []
        if self._random.random() < 0.5:
            upper.files = {path: text for path, text in upper.files.items() if path not in self._lower.files}
            try:
                await upper.start_again()
            except Refused:
                if not upper.pull.merged:
                    raise
        await upper.review(upper.missing())

    async def run_story(self, kind, branch):
        lower, upper, author = self._lower, self._upper, self._random.choice(project.AUTHORS)
        await lower.open(author, lower.note(), branch)
        await upper.open(author, upper.note(), branch, lower.pull.head)
        upper.files |= lower.files
        await upper.say("/hold")
        if kind == "stack" and self._random.random() < 0.5:
            await upper.review(upper.missing())
        if not await self._merge_change(lower):
            return
        await upper.review(upper.missing())
        await upper.pause()
        if kind != "stack" and not await self._revert_lower(kind):
            return
        await upper.say("/hold cancel")
        if kind != "stack":
            if self._random.random() < self._mix.given_up:
                return
            await upper.pause(3)
            await self._recover_upper()
        await upper.see_through(self._mix.patience)
