"""Finding the commit at which tests began to fail. Commits are places in a list, the oldest first."""

from dataclasses import dataclass

from runners.blame import Judgement
from runners.findings import Blame
from runners.protocol import WHOLE_FILE, Problem, Wire

MOST_NAMES = 1000


@dataclass(frozen=True, slots=True)
class Sighting:
    """How one test file fared on one commit."""

    failing: frozenset[str] = frozenset()
    flaky: frozenset[str] = frozenset()


def sighting(judgement: Judgement) -> Sighting | None:
    """None if the run says nothing about the code."""
    findings = judgement.findings
    if judgement.wanted or any(
        f.outcome.result.suspect or f.outcome.result.problem in (Problem.MACHINE, Problem.SOURCE) for f in findings
    ):
        return None

    def names(blame: Blame) -> frozenset[str]:
        return frozenset(sorted({f.name or WHOLE_FILE for f in findings if f.blame is blame})[:MOST_NAMES])

    return Sighting(names(Blame.PR), names(Blame.FLAKY))


class Suspect(Wire):
    """Tests of one file that fail at `high` and are thought to pass at `low`."""

    path: str
    names: frozenset[str]
    low: int
    high: int
    low_confirmed: bool = False
    high_confirmed: bool = False
    skipped: frozenset[int] = frozenset()

    @property
    def next_probe(self) -> int | None:
        """The old end comes first, which clears at once what a library's upgrade broke, or was always broken."""
        if not self.low_confirmed:
            return self.low
        if between := [place for place in range(self.low + 1, self.high) if place not in self.skipped]:
            return between[len(between) // 2]
        return None if self.high_confirmed else self.high

    def after(self, seen: Sighting | None) -> list[Suspect]:
        """What is left to find once the next probe has run. Tests that different commits broke part ways here."""
        place = self.next_probe
        assert place is not None
        # A file that crashes there hides what its tests would have done.
        if seen is None or (WHOLE_FILE in seen.failing - self.names and not self.names <= seen.failing):
            return [] if place in (self.low, self.high) else [self._with(skipped=self.skipped | {place})]
        failing, passing = self.names & seen.failing, self.names - seen.failing - seen.flaky
        if place == self.low:
            left = [self._with(names=passing, low_confirmed=True)]
        elif place == self.high:
            left = [self._with(names=failing, high_confirmed=True)]
        else:
            left = [self._with(names=failing, high=place), self._with(names=passing, low=place)]
        return [suspect for suspect in left if suspect.names]

    def _with(self, **changes: object) -> Suspect:
        return self.model_copy(update=changes)
