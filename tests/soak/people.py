"""The stories of PRs: what kind of change each is, its twists, and whether anyone sees it through."""

import asyncio
import re
from contextlib import suppress
from dataclasses import dataclass, field
from random import Random

from bot.playground import Refused
from tests.soak import project, witness
from tests.soak.change import Change, Over
from tests.soak.faults import STRIKES
from tests.soak.stacks import PULL_COUNTS, Stack
from tests.soak.status import STATUS
from tests.soak.twists import OBJECTION_TWISTS, TWISTS

KINDS = {"docs": 48, "code": 17, "shared": 2, "flaky": 2, "broken": 5, "collision": 4, "usurper": 1, "unsigned": 1}
RACES = {"head_race": 0.7, "base_race": 1}
HEAVY, TIGHT, BROKEN = 60, 50, 500
"""A heavy load fits the usual limit, and the usual load fits a tight one. Together they fail."""
STACKS = dict.fromkeys(PULL_COUNTS, 0.7)
OPERATOR_DELAY_SECONDS = 2


@dataclass(frozen=True)
class ExcuseKind:
    """A change to the load of one of `project.EXCUSE_UNITS`."""

    unit_name: str
    load: int = project.LOAD
    failures: tuple = ()
    """The change causes one of these."""

    @property
    def is_faulty(self):
        return self.load == BROKEN or bool(self.failures)


EXCUSE_KINDS = {
    "valid_with_broken_test": ExcuseKind("broken"),
    "regression_in_broken_test": ExcuseKind("broken", failures=tuple(witness.DEFECT_VARIANTS)),
    "valid_with_flaky_test": ExcuseKind("flaky"),
    "regression_in_flaky_test": ExcuseKind("flaky", BROKEN),
    "new_flake_in_flaky_test": ExcuseKind("flaky", failures=(witness.NEW_FLAKE,)),
    "new_flake": ExcuseKind("stable", failures=(witness.NEW_FLAKE,)),
    "valid_with_dependency": ExcuseKind("dependent"),
    "regression_with_dependency": ExcuseKind("dependent", BROKEN),
}
EXCUSES = dict.fromkeys(EXCUSE_KINDS, 0.6) | {"regression_in_broken_test": 1, "regression_with_dependency": 1}


@dataclass(frozen=True)
class Mix:
    """What a run is made of. The defaults are the published soak."""

    kinds: dict = field(default_factory=lambda: KINDS | RACES | STACKS | EXCUSES)
    twists: tuple = (*TWISTS, "push", "rebase", "retarget", "cancel")
    twists_per_pr: tuple = (0, 0, 1, 1, 1, 2, 3)
    given_up: float = 0.2
    """The share of PRs that never get the vote which a twist took away."""
    branches: tuple = tuple(project.METHODS)
    strikes: tuple = tuple(STRIKES)
    prs_per_strike: int = 10
    spoiled_calls_per_pr: float = 0.5
    webhooks_lost: float = 0.1
    at_once: int = 24
    pace: float = 1.5
    """The mean seconds between two things that people do to a PR."""
    patience: int = 240


class People:
    def __init__(self, repo, first_commit, test_log, seed, mix):
        self._repo, self._first_commit, self._test_log, self._seed, self._mix = repo, first_commit, test_log, seed, mix

    def plan(self, count):
        """For each story: its kind, branch and unit. A collision is two stories, and a stack has several PRs."""
        random, stories = Random(f"{self._seed} plan"), []
        while (remaining_count := count - sum(PULL_COUNTS.get(kind, 1) for kind, _, _ in stories)) > 0:
            kind = random.choices(list(self._mix.kinds), list(self._mix.kinds.values()))[0]
            branch, unit = random.choice(self._mix.branches), random.choice(project.UNITS)
            if kind in EXCUSE_KINDS:
                # An excuse takes many runs, and those of the second area, under pytest, cost the most.
                area = random.choices(project.EXCUSE_AREAS, (3, 1))[0]
                unit = project.Unit(area, EXCUSE_KINDS[kind].unit_name)
            elif PULL_COUNTS.get(kind, 1) > remaining_count:
                kind = "docs"
            kinds = ("heavy", "tight")[:remaining_count] if kind == "collision" else (kind,)
            stories += [(each, branch, unit) for each in kinds]
        return stories

    def _files(self, change, kind, unit):
        match kind:
            case "code":
                files = change.write(change.random.choice([unit.load, unit.limit]))
            case "shared":
                files = change.write(unit.margin)
            case "flaky":
                files = change.write(unit.load, note=f"-{witness.SINGLE_FLAKE}")
            case "broken" | "heavy":
                files = change.write(unit.load, BROKEN if kind == "broken" else HEAVY)
            case "tight":
                files = change.write(unit.limit, TIGHT)
            case "usurper":
                friends = dict.fromkeys(project.MODULES, project.Module("chen", ("sun",)))
                files = {project.RULES: project.rules(self._test_log, friends) + f"# {change.name}\n"}
            case _ if excuse_kind := EXCUSE_KINDS.get(kind):
                suffix = f"-{change.random.choice(excuse_kind.failures)}" if excuse_kind.failures else ""
                files = change.write(unit.load, excuse_kind.load, suffix)
            case _:
                files = change.note(unit.area)
        return files | (change.note() if change.random.random() < 0.15 else {})

    def _set_race(self, change, kind, unit):
        async def move_head():
            await change.push(change.write(unit.load, BROKEN))

        async def move_base():
            await self._repo.commit(change.write(f"docs/{change.name}-by-hand.md"), change.pull.target)

        change.pull.before_merge = {"head_race": move_head, "base_race": move_base}.get(kind)

    async def live(self, index, kind, branch, unit):
        random = Random(f"{self._seed} {index}")
        if kind in STACKS:
            with suppress(Over):
                await Stack(self._repo, f"change{index}", random, self._mix).run_story(kind, branch)
            return
        change = Change(self._repo, f"change{index}", random, self._mix.pace)
        change.risky = kind in ("broken", "heavy", "tight") or (kind in EXCUSE_KINDS and EXCUSE_KINDS[kind].is_faulty)
        twists = random.choices(self._mix.twists, k=random.choice(self._mix.twists_per_pr))
        twists.sort(key=lambda name: name in OBJECTION_TWISTS)
        author = project.UNSIGNED if kind == "unsigned" else random.choice(project.AUTHORS)
        # Only a PR that starts where the branches part is the same change on each of them.
        start = self._first_commit if "retarget" in twists else None
        await change.open(author, self._files(change, kind, unit), branch, start)
        self._set_race(change, kind, unit)
        with suppress(Over):
            try:
                if kind in ("usurper", "unsigned"):
                    await change.review(["chen", "sun"] if kind == "usurper" else change.missing())
                else:
                    await self._review(change, twists)
            except Refused:
                if not change.pull.merged:
                    raise

    async def _review(self, change, twists):
        random = change.random
        if any(path.startswith("src/") for path in change.files) and random.random() < (0.8 if change.risky else 0.3):
            await change.say("compile")
        for name in twists:
            missing = random.sample(change.missing(), len(change.missing()))
            # Now and then the review is complete, and the twist runs against the merge queue.
            await change.review(missing if random.random() < 0.2 else missing[:-1])
            await change.pause()
            voted = {vote.comment.author for vote in change.votes}
            await TWISTS[name](change)
            change.last |= voted.intersection(change.missing())
        await change.review([login for login in change.missing() if login not in change.last])
        if change.missing() or change.holder or change.objectors:
            if random.random() < self._mix.given_up:
                return
            await change.pause(2)
            await change.clear_objections()
            await change.review(change.missing())
        if change.holder:
            await change.say("/hold cancel", change.holder)
        await change.see_through(self._mix.patience)


async def operate(journal, cluster):
    """Restart each queue that the bot says it has stopped, after saying so on the forge."""
    handled = set()
    while True:
        comment = await journal.bot_comments.get()
        asked = re.search(r"operator then runs `dukou resume \S+ (\w+)`", comment.body)
        if asked and comment.id not in handled:
            handled.add(comment.id)
            await asyncio.sleep(OPERATOR_DELAY_SECONDS)
            await comment.pull.comment(f"Resuming {asked[1]}", project.OPERATOR)
            await cluster.run_operator_command("resume", project.REPO, asked[1])


async def retire_fingerprints(repo, cluster):
    """Retire each fingerprint that an open PR waits for, unless a host has it and its runner is only offline."""
    retired = set()
    while True:
        await asyncio.sleep(OPERATOR_DELAY_SECONDS)
        comments = (comment for pull in repo.pulls.values() if pull.state == "open" for comment in pull.comments)
        statuses = "\n".join(comment.body for comment in comments if STATUS in comment.body)
        for fingerprint in set(re.findall(r"dukou retire (\w+)", statuses)) - retired:
            if not await cluster.hosts.has_fingerprint(fingerprint):
                retired.add(fingerprint)
                await cluster.run_operator_command("retire", fingerprint)
