"""Whether a candidate needs a run, and what its status should say about it, before any run starts."""

import time
from dataclasses import dataclass, replace
from math import inf

from bot.recent import Recent
from bot.testing.atlas import Atlas
from bot.testing.contents import Contents, Scope
from bot.testing.discoveries import Discoveries
from bot.testing.submodules import Submodules
from bot.testing.survey import Candidate, Survey
from handlers.texts import Text, say
from handlers.texts.markup import code, listing
from runners.discovery import is_pytest_input
from runners.evidence import Known
from runners.planning import digest
from runners.rule_changes import lacks_test_files, requires_test_files

SUBMODULE_EXPIRY_SECONDS = 120
"""For a preview that rests on a submodule's state: a pin on no branch stops being news once its own PR merges."""
CACHE_SIZE = 4096


@dataclass(frozen=True, slots=True)
class Preview:
    needed: bool
    notes: tuple[Text, ...] = ()
    blocker: Text | None = None
    """Why the rules cannot test this change."""


def _may_need(survey: Survey) -> bool:
    """Whether only a discovery can tell that the change needs no test, although the estimate selects none."""
    settings = survey.candidate.settings
    if not settings.uses_discovery or not survey.should_have_tests:
        return False
    is_configured = survey.has_testable_change and any(map(is_pytest_input, survey.files))
    return is_configured or (not survey.tests and requires_test_files(settings))


class Previewer:
    def __init__(self, contents: Contents, submodules: Submodules, atlas: Atlas, discoveries: Discoveries) -> None:
        self._discoveries = discoveries
        self._contents, self._submodules, self._atlas = contents, submodules, atlas
        self._previews, self._needed = Recent[tuple[Preview, float]](CACHE_SIZE), Recent[bool](CACHE_SIZE)

    async def _survey(
        self, candidate: Candidate, known: Known | None = None, *, into_submodules: bool = True
    ) -> Survey:
        scope = candidate.scope if into_submodules else replace(candidate.scope, trusted=None)
        tests = await self._discoveries.estimate_tests(scope, candidate.tree) if scope.settings.uses_discovery else None
        return await Survey.of(candidate, self._contents, known, into_submodules=into_submodules, discovered=tests)

    async def preview(self, candidate: Candidate) -> Preview:
        """What the rules ask for is needed even if footprints then narrow it to nothing, so that labels do not flap."""
        name = digest(candidate.repo, candidate.base, candidate.tree, candidate.rules_key, candidate.changes_rules)
        preview, expires_at = self._previews.get(name) or (None, 0.0)
        if preview is None or time.time() > expires_at:
            survey = await self._survey(candidate, into_submodules=candidate.uses_own_rules)
            pins = await survey.pin_notes(self._submodules)
            notes = (*pins, *await survey.content_notes())
            blocker = await self.find_blocker(candidate.scope, candidate.tree) if survey.should_have_tests else None
            preview = Preview(
                survey.needed or survey.moves_pins or not survey.is_whole or _may_need(survey), notes, blocker
            )
            is_stable = survey.is_whole and not (pins or blocker)
            self._previews.put(name, (preview, inf if is_stable else time.time() + SUBMODULE_EXPIRY_SECONDS))
        return replace(preview, needed=preview.needed or await self._is_needed_by_records(candidate, name))

    async def find_blocker(self, scope: Scope, tree: str) -> Text | None:
        """Submodules are fetched only if the repository itself has no test file."""
        for each in (replace(scope, trusted=None), scope):
            if not lacks_test_files((await self._contents.listing(each, tree)).files, scope.settings):
                return None
        return say("gates.tests_match_nothing", patterns=listing(map(code, scope.settings.file_patterns), 5))

    async def _is_needed_by_records(self, candidate: Candidate, name: str) -> bool:
        """A test may have been seen to read a file that the rules ignore."""
        edition = await self._atlas.edition(candidate.scope)
        if not edition.chart.records and not edition.escapes:
            return False
        if (needed := self._needed.get((name, edition.stamp))) is None:
            known = await self._atlas.known(candidate.scope, edition, await candidate.base_tree())
            needed = self._needed.put((name, edition.stamp), (await self._survey(candidate, known)).needed)
        return needed
