"""One PR, as its author and reviewers keep track of it. A command is typed again only if the bot asks for that."""

import asyncio
import itertools
import time
from contextlib import suppress
from dataclasses import dataclass

from bot.playground import Change as Commit
from bot.playground import Comment
from tests.soak import project
from tests.soak.project import MODULES, module_of
from tests.soak.status import STATUS, asked_to_repeat

MOST_MENDINGS = 4
MOST_REPEATS = 6
ANSWER_SECONDS = 8
COMMITTERS = {module.committer for module in MODULES.values()}


class Over(Exception):
    """The PR merged while someone was still busy with it."""


@dataclass(frozen=True)
class Vote:
    comment: Comment
    files: dict
    retargets: int


def word_of(login):
    return "/approve" if login in COMMITTERS else "/lgtm"


def _part(files, module):
    return {path: text for path, text in files.items() if module_of(path) == module}


class Change:
    def __init__(self, repo, name, random, pace):
        self.repo, self.name, self.random, self._pace = repo, name, random, pace
        self.pull, self.files, self.votes, self.retargets = None, {}, [], 0
        self.last = set()
        """Who vote after all others, if at all. Until they do, the PR has every vote but a true one of theirs."""
        self.holder, self.from_first_commit, self.risky = None, False, False
        self.objectors = {}
        """By login, the clear command that they meant to type."""
        self._stamps, self._pushed_at, self._repeats = itertools.count(), 0, 0

    def write(self, path, number=None, note=""):
        usual = {"load.py": project.LOAD, "limit.txt": project.LIMIT}.get(path.rpartition("/")[2], project.MARGIN)
        return {path: project.written(path, number or usual, f"{self.name}-{next(self._stamps)}{note}")}

    def note(self, area=None):
        return self.write(f"docs/{area or self.random.choice(project.AREAS)}/{self.name}.md")

    async def open(self, author, files, target, start=None):
        self.files, self.from_first_commit = files, start is not None
        self.pull = await self.repo.open_pr(author, files, self.name, target=target, start=start)

    async def pause(self, times=1):
        await asyncio.sleep(min(self.random.expovariate(1), 3) * self._pace * times)
        if self.pull.merged:
            raise Over

    async def say(self, body, by=None):
        return await self.pull.comment(body, by)

    async def push(self, files):
        await self.pull.push(files)
        self.files, self._pushed_at = self.files | files, time.time()

    async def start_again(self):
        """The same files, with harmless content, on the target as it is now."""
        files = {path: self.write(path)[path] for path, text in self.files.items() if text}
        await self.pull.force_push(await self.repo.write([Commit(files)], self.pull.base, self.pull.author))
        self.files, self._pushed_at, self.risky, self.from_first_commit = files, time.time(), False, False

    def voters(self, module):
        return MODULES[module].people & {
            vote.comment.author
            for vote in self.votes
            if vote.retargets == self.retargets and _part(vote.files, module) == _part(self.files, module)
        }

    def missing(self):
        """The fewest people whose votes would complete the review."""
        asked = []
        for name in sorted(set(map(module_of, self.files))):
            module, have = MODULES[name], self.voters(name) | (MODULES[name].people & set(asked))
            wanted = [] if module.committer in have else [module.committer]
            reviewers = [login for login in module.reviewers if login != self.pull.author]
            if have.isdisjoint(reviewers):
                wanted.append(min(reviewers, key=lambda login: login not in self.last))
            asked += wanted
        return asked

    async def vote(self, login, commit=""):
        files, retargets = self.files, self.retargets
        self.votes.append(Vote(await self.say(f"{word_of(login)} {commit}".strip(), login), files, retargets))

    def take_back(self, login):
        theirs = [vote.comment for vote in self.votes if vote.comment.author == login]
        self.votes = [vote for vote in self.votes if vote.comment.author != login]
        return theirs

    async def review(self, logins):
        for login in logins:
            await self.pause()
            await self.vote(login)

    async def clear_objections(self):
        """Each objector votes after all, or types what they meant. A withdrawn vote is then missing."""
        for login, command in self.objectors.items():
            if command == "/hold":
                await self.say("/hold cancel", login)
            elif self.random.random() < 0.5:
                await self.vote(login)
            else:
                self.take_back(login)
                await self.say(command, login)

    def _status(self):
        found = (comment for comment in self.pull.comments if STATUS in comment.body)
        return max(found, key=lambda comment: comment.updated_at, default=None)

    def _has_failed(self):
        label = "ci-pipeline-failed"
        since = max((event.at for event in self.pull.log if label in event.labels), default=0)
        return label in self.pull.labels and (self.risky or since > self._pushed_at)

    async def _repeat_if_asked(self, status):
        latest = {vote.comment.author: vote for vote in self.votes}
        for login in asked_to_repeat(status.body):
            vote = latest.get(login)
            stands = vote and any(login in self.voters(module_of(path)) for path in self.files)
            if stands and self._repeats < MOST_REPEATS:
                # A request that was there before the vote may only be waiting for the bot's next pass.
                is_first = vote.comment.body == word_of(login) and status.updated_at > vote.comment.created_at
                if is_first or time.time() - vote.comment.created_at > ANSWER_SECONDS * (1 + self._repeats):
                    self._repeats += 1
                    await self.vote(login, self.pull.head[:12])

    async def _needs_author(self):
        """Wait for the merge, or for something that only the author can mend."""
        stirred = self.repo.forge.hooks.stirred[self.pull.number]
        while not self.pull.merged:
            stirred.clear()
            if status := self._status():
                if self._has_failed() or ("**Conflict**" in status.body and await self.pull.conflicts()):
                    return True
                await self._repeat_if_asked(status)
            with suppress(TimeoutError):
                await asyncio.wait_for(stirred.wait(), 2)
        return False

    async def see_through(self, patience):
        with suppress(TimeoutError):
            async with asyncio.timeout(patience):
                for _ in range(MOST_MENDINGS):
                    if not await self._needs_author() or self.random.random() < 0.25:
                        return
                    await self.start_again()
                    await self.review(self.missing())
