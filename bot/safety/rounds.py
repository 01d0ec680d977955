"""Rounds of the whole suite on one branch. Each call takes whatever step is due, and any step may be taken twice."""

from pydantic import Field

from bot.context import Repo
from bot.privacy import find_private_paths
from bot.reconcile.policies import get_scope
from bot.safety.hunt import Hunt, Hunter
from bot.store.cell import Cell
from bot.testing.background import Progress
from bot.testing.contents import Scope
from runners.planning import digest
from runners.protocol import Wire
from runners.settings import TestSettings


class Round(Wire):
    run: str
    since: str
    """Where the search for a new failure begins."""
    commit: str
    rules: str
    upgraded: frozenset[tuple[str, str]]
    harvested: int = 0
    judged: int = 0
    """Both count finished files."""


class State(Wire):
    rounds: int = 0
    round: Round | None = None
    hunt: Hunt | None = None
    failing: dict[str, frozenset[str]] = Field(default={})
    """The tests that are known to fail on the branch, by file."""
    was_stopped: bool = False


class _Watch:
    def __init__(self, repo: Repo, scope: Scope, tip: str) -> None:
        self._repo, self._scope, self._tip = repo, scope, tip
        self._background, self._hunter = repo.bot.tests.background, Hunter(repo, scope)

    async def _judged(self, state: State, round: Round, progress: Progress) -> State:
        seen = {path: each.failing for path, each in progress.sightings.items() if each}
        news = {path: names - state.failing.get(path, frozenset()) for path, names in seen.items()}
        unclear = {path: names for path, names in state.failing.items() if path in progress.sightings}
        hunt = await self._hunter.begin(round.run, round.since, round.commit, {p: n for p, n in news.items() if n})
        failing = {path: names for path, names in (unclear | seen).items() if names}
        round = round.model_copy(update={"judged": progress.finished})
        return state.model_copy(update={"round": round, "hunt": hunt, "failing": failing})

    async def _since(self, state: State) -> str:
        if state.round:
            return state.round.commit if state.round.harvested else state.round.since
        # What the queue was stopped for is still in the history, and must never run.
        landings = [] if state.was_stopped else await self._repo.queue(self._scope.branch).landings()
        return landings[0].before if landings else self._tip

    async def _next_round(self, state: State) -> State:
        scope, last = self._scope, state.round
        rules, upgraded = (
            digest(scope.settings.model_dump_json()),
            (await self._repo.bot.tests.atlas.edition(scope)).upgraded,
        )
        if last and (last.commit, last.rules) == (self._tip, rules) and upgraded <= last.upgraded:
            return state
        files = await self._background.unproven(scope, self._tip)
        run = await self._background.start(scope, self._tip, files, "suite", str(state.rounds))
        # This also hides the repository's test names on the pool's page, if the run has private inputs.
        await find_private_paths(self._repo, run)
        round = Round(run=run, since=await self._since(state), commit=self._tip, rules=rules, upgraded=upgraded)
        return state.model_copy(update={"round": round, "rounds": state.rounds + 1})

    async def step(self, state: State) -> State:
        """A round ends on the commit on which it began, or a busy branch would never see one end."""
        if (round := state.round) and (progress := await self._background.progress(round.run)):
            if progress.finished != round.harvested:
                await self._background.harvest(round.run)
                round = round.model_copy(update={"harvested": progress.finished})
                state = state.model_copy(update={"round": round})
            if not progress.is_over:
                return state
            if not state.hunt and (progress.finished != round.judged or not progress.sightings):
                state = await self._judged(state, round, progress)
        if state.hunt:
            state = state.model_copy(update={"hunt": await self._hunter.step(state.hunt)})
        return state if state.hunt or not await self._background.is_idle() else await self._next_round(state)


async def watch_over(repo: Repo, branch: str, tip: str, settings: TestSettings | None) -> None:
    queue, stored = repo.queue(branch), Cell(repo.bot.redis, State, "repo", repo.id, "safety-net", branch)
    # Until a merge has been checked, the tip may hold what nobody reviewed.
    if await queue.is_merging():
        return
    before, stop = await stored.get() or State(), await queue.stop.get()
    is_stopped = bool(stop and stop.last_good)
    if settings and not is_stopped and not repo.settings.shadow:
        scope = await get_scope(repo, branch, tip, settings)
        state = await _Watch(repo, scope, tip).step(before)
    else:
        for run in filter(None, [before.round.run if before.round else "", before.hunt.probe if before.hunt else ""]):
            await repo.bot.tests.background.end(run)
        state = State(rounds=before.rounds, failing=before.failing, was_stopped=before.was_stopped or is_stopped)
    if state != before:
        await stored.set(state)
