"""Whatever people do, and whichever webhooks are lost, only content that its owners saw lands."""

import random
from dataclasses import dataclass

import pytest

from tests.support.world import MODULES

PATHS = ["src/a.py", "src/b.py", "src/ops/c.py", "src/ops/d.py"]
PEOPLE = ["wei", "chen", "lin", "lin", "zhao", "sun", "mei", "kai"]
ACTIONS = ["vote"] * 8 + ["push"] * 3 + ["restore", "cancel", "edit", "delete", "rebase", "squash", "retarget", "poll"]


@dataclass
class Vote:
    comment: object
    kind: str
    saw: dict


def part(files, module):
    return {path: text for path, text in files.items() if path.startswith("src/ops/") == (module is MODULES[1])}


def is_reviewed(files, votes):
    for module in (module for module in MODULES if part(files, module)):
        seen = [vote for vote in votes if part(vote.saw, module) == part(files, module)]
        lgtms = {vote.comment.author for vote in seen} & {*module["reviewers"], *module["committers"]}
        approvals = {vote.comment.author for vote in seen if vote.kind == "/approve"} & {*module["committers"]}
        if len(lgtms) < 2 or not approvals:
            return False
    return True


class History:
    """Acts at random, and keeps its own account of who saw what."""

    def __init__(self, world, pr, files, dice):
        self.world, self.pr, self.files, self.dice = world, pr, files, dice
        self.target, self.votes, self.earlier = "master", [], [(pr.head, files)]

    async def vote(self, login=None, kind=None):
        kind = kind or self.dice.choice(["/lgtm", "/approve", "/approve"])
        comment = await self.pr.raw.comment(kind, by=login or self.dice.choice(PEOPLE))
        self.votes.append(Vote(comment, kind, self.files))

    async def push(self):
        change = {self.dice.choice(PATHS): f"VALUE = {self.dice.randrange(1000)}\n"}
        self.files = self.files | change
        self.earlier.append((await self.pr.raw.push(change), self.files))

    async def restore(self):
        head, self.files = self.dice.choice(self.earlier)
        if head != self.pr.head:
            await self.pr.raw.force_push(head)

    async def cancel(self):
        login = self.dice.choice(PEOPLE)
        await self.pr.raw.comment("/lgtm cancel", by=login)
        self.votes = [vote for vote in self.votes if vote.comment.author != login]

    async def edit(self):
        if self.votes:
            vote = self.votes.pop(self.dice.randrange(len(self.votes)))
            await vote.comment.edit("/approve" if vote.kind == "/lgtm" else "Never mind.")

    async def delete(self):
        if self.votes:
            await self.votes.pop(self.dice.randrange(len(self.votes))).comment.delete()

    async def rebase(self):
        await self.world.repo.raw.commit({f"notes/{self.dice.random()}": ""}, branch=self.target)
        await self.pr.raw.rebase()

    async def squash(self):
        await self.pr.raw.squash()

    async def retarget(self):
        self.target = "v2" if self.target == "master" else "master"
        await self.pr.raw.retarget(self.target)
        self.votes = []

    async def poll(self):
        await self.world.poll()


@pytest.mark.parametrize("seed", range(8))
async def test_only_reviewed_content_lands(gitcode, seed):
    world, dice = gitcode, random.Random(seed)
    del world.settings["repos"][0]["cla"]
    await world.begin(default_merge_method=dice.choice(["squash", "merge"]))
    await world.repo.create_branch("v2")
    files = {"src/a.py": "", "src/ops/c.py": ""}
    pr = await world.open_pr(files)
    history = History(world, pr, files, dice)
    for _ in range(40):
        if pr.merged:
            break
        world.forge.quirks.hooks = dice.choice(["send", "send", "drop"])
        world.later(dice.choice([0, 2]))
        await getattr(history, dice.choice(ACTIONS))()
        await world.settle()

    world.forge.quirks.hooks = "send"
    world.later()
    await world.poll()
    for login in ("lin", "chen", "wei"):
        if not pr.merged:
            await history.vote(login, "/approve")
            await world.settle()
    assert pr.merged
    assert {path: await world.repo.read(path, history.target) for path in history.files} == history.files
    assert is_reviewed(history.files, history.votes)
