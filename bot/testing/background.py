"""Runs on commits of a target branch, which use idle cards and give way to any PR."""

import time
from collections.abc import Collection
from dataclasses import dataclass, replace

from bot.testing.atlas import Atlas
from bot.testing.contents import Contents, Scope
from bot.testing.desk import Desk
from bot.testing.dispatch import BACKGROUND
from bot.testing.starting import Starter
from bot.testing.survey import Candidate
from bot.testing.trees import tree_of
from runners.bisection import Sighting, sighting
from runners.planning import digest


@dataclass(frozen=True, slots=True)
class Progress:
    finished: int
    is_over: bool
    """Nothing more will come of it with the runners that there are."""
    sightings: dict[str, Sighting | None]


def _subject(scope: Scope, purpose: str) -> str:
    return f"{scope.repo}#{purpose}-{digest(scope.branch)}"


class Background:
    def __init__(self, desk: Desk, contents: Contents, atlas: Atlas, starter: Starter) -> None:
        self._desk, self._board = desk, desk.board
        self._contents, self._atlas, self._starter = contents, atlas, starter

    async def is_idle(self) -> bool:
        async def look() -> bool:
            return self._desk.dispatcher.is_idle(time.time())

        return await self._board.change(look)

    async def unproven(self, scope: Scope, commit: str) -> list[str] | None:
        """A pass that was only reused proves nothing here. None if a job must discover the test files first."""
        if (tests := await self._atlas.get_exact_tests(scope, commit)) is None:
            return None
        tree = await tree_of(scope.git, commit)
        known = await self._atlas.known(scope, await self._atlas.edition(scope), tree)
        return [path for path in tests if path not in known.proven]

    async def changed(self, scope: Scope, old: str, new: str) -> Collection[str]:
        return (await self._contents.change(replace(scope, trusted=new), old, new)).diff.changed

    async def start(self, scope: Scope, commit: str, files: Collection[str] | None, purpose: str, name: str) -> str:
        """Takes the place of the branch's last run for the same purpose. Files that the commit lacks are left out."""
        candidate = Candidate(
            subject=_subject(scope, purpose),
            repo=scope.repo,
            git=scope.git,
            remote_url=scope.url,
            author=BACKGROUND,
            base=commit,
            commit=commit,
            tree=await tree_of(scope.git, commit),
            settings=scope.settings,
            branch=scope.branch,
        )
        return await self._starter.start_in_background(candidate, files, name)

    async def progress(self, run_id: str) -> Progress | None:
        board = self._board

        async def read() -> Progress | None:
            if not (planner := await board.planner(run_id)):
                return None
            judged = {path: planner.judgement(file) for path, file in planner.ledger.files.items()}
            is_over = run_id not in board.live or self._desk.dispatcher.is_stuck(planner, time.time())
            finished = sum(not judgement.wanted for judgement in judged.values())
            return Progress(finished, is_over, {path: sighting(judgement) for path, judgement in judged.items()})

        return await board.change(read)

    async def harvest(self, run_id: str) -> None:
        """The footprints of the files that have finished become the branch's."""
        if past := await self._starter.past(run_id):
            scope, head = self._contents.scope_of(past.opened), past.opened.head
            await self._atlas.adopt(scope, past.records, head.tree, head.commit)

    async def end(self, run_id: str) -> None:
        async def retire(now: float) -> None:
            planner = await self._board.planner(run_id)
            if planner and await self._starter.latest(planner.ledger.opened.subject) == run_id:
                await self._starter.retire(planner.ledger.opened.subject, now)

        await self._desk.change(retire)
