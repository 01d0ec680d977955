"""Bisecting new failures over the commits between two rounds."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import structlog

from bot.context import Repo
from bot.merging.queue import Landed
from bot.safety.escapes import report_escape
from bot.testing.contents import Scope
from runners.bisection import Sighting, Suspect
from runners.protocol import Wire

log = structlog.get_logger()

MOST_COMMITS = 1000


class Hunt(Wire):
    run: str
    """The round in which the tests failed."""
    commits: tuple[str, ...]
    suspects: tuple[Suspect, ...]
    probes: int = 0
    probe: str = ""
    """The run that is under way."""

    @property
    def place(self) -> int | None:
        return min((place for each in self.suspects if (place := each.next_probe) is not None), default=None)

    def after(self, sightings: Mapping[str, Sighting | None]) -> Hunt:
        place, suspects = self.place, list[Suspect]()
        for each in self.suspects:
            # A file that did not exist yet did not fail.
            suspects += each.after(sightings.get(each.path, Sighting())) if each.next_probe == place else [each]
        return self.model_copy(update={"suspects": tuple(suspects), "probes": self.probes + 1, "probe": ""})


def _by_merges(commits: Sequence[str], landings: Sequence[Landed]) -> tuple[str, ...]:
    """A PR that landed as several commits was tested as a whole, and is bisected as one."""
    places, inner = {commit: place for place, commit in enumerate(commits)}, set[str]()
    for landed in landings:
        if landed.before in places and landed.commit in places:
            inner.update(commits[places[landed.before] + 1 : places[landed.commit]])
    return tuple(commit for commit in commits if commit not in inner)


class Hunter:
    def __init__(self, repo: Repo, scope: Scope) -> None:
        self._repo, self._scope, self._background = repo, scope, repo.bot.tests.background

    async def begin(self, run: str, since: str, commit: str, failing: Mapping[str, frozenset[str]]) -> Hunt | None:
        if not failing:
            return None
        log.warning("tests have begun to fail on a target branch", commit=commit, files=sorted(failing)[:20])
        listed = await self._scope.git.run(
            "rev-list", "--first-parent", f"--max-count={MOST_COMMITS}", commit, ok=(0, 128)
        )
        history = listed.decode().split()[::-1]
        if since not in history[:-1]:
            return None
        commits = _by_merges(history[history.index(since) :], await self._repo.queue(self._scope.branch).landings())
        suspects = (Suspect(path=path, names=names, low=0, high=len(commits) - 1) for path, names in failing.items())
        return Hunt(run=run, commits=commits, suspects=tuple(suspects))

    async def _report(self, hunt: Hunt) -> None:
        broken = defaultdict[int, dict[str, frozenset[str]]](dict)
        for each in hunt.suspects:
            if each.high == each.low + 1:
                broken[each.high][each.path] = each.names | broken[each.high].get(each.path, frozenset())
            else:
                between = f"{hunt.commits[each.low]}..{hunt.commits[each.high]}"
                log.warning("a failure began among commits that cannot be tested", file=each.path, between=between)
        for place, tests in broken.items():
            await report_escape(self._repo, self._scope, hunt.commits[place - 1], hunt.commits[place], tests, hunt.run)

    async def step(self, hunt: Hunt) -> Hunt | None:
        """None once it is over."""
        if hunt.probe and (progress := await self._background.progress(hunt.probe)):
            if not progress.is_over:
                return hunt
            await self._background.end(hunt.probe)
            hunt = hunt.after(progress.sightings)
        if not await self._repo.mirror.has(hunt.commits[-1]):
            return None
        if (place := hunt.place) is None:
            await self._report(hunt)
            return None
        files = {each.path for each in hunt.suspects if each.next_probe == place}
        name = f"{hunt.run} {hunt.probes} {sorted(files)}"
        probe = await self._background.start(self._scope, hunt.commits[place], sorted(files), "bisection", name)
        return hunt.model_copy(update={"probe": probe})
