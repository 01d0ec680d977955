"""Reading the two versions of each changed test file, to tell which of its tests a PR edits."""

from collections.abc import Container, Iterable
from functools import partial

from bot.testing import trees
from bot.testing.contents import MOST_BYTES_READ, MOST_FILES_READ, aside
from bot.testing.survey import Survey
from runners.comparing.apart import find_test_edits_apart
from runners.footprints.sources import LARGEST_SOURCE


def find_renames(survey: Survey) -> dict[str, str]:
    """Return the old path of each file that the PR moves without changing it."""
    deleted = {survey.base_own[path].sha: path for path in survey.own_changed if path not in survey.own}
    added = (path for path in survey.own_changed if path not in survey.base_own)
    return {path: old_path for path in added if (old_path := deleted.get(survey.own[path].sha))}


async def read_test_edits(survey: Survey, paths: Iterable[str], renames: Container[str]) -> dict[str, dict[str, bool]]:
    """Return the edits for those of the changed `paths` in which not every test counts as edited."""
    edits, pairs = dict[str, dict[str, bool]](), dict[str, tuple[trees.Entry, trees.Entry]]()
    remaining_bytes = MOST_BYTES_READ
    for path in paths:
        old, new = survey.base_own.get(path), survey.own.get(path)
        if new is None or path in renames:
            # It is inside a submodule, or was only renamed.
            edits[path] = {}
        elif old and {old.mode, new.mode}.isdisjoint([trees.LINK, trees.SUBMODULE]):
            remaining_bytes -= old.size + new.size
            if max(old.size, new.size) <= LARGEST_SOURCE and remaining_bytes > 0 and len(pairs) < MOST_FILES_READ:
                pairs[path] = (old, new)
    if pairs:
        blobs = await trees.blobs(survey.candidate.git, [entry for pair in pairs.values() for entry in pair])
        versions = dict(zip(pairs, zip(blobs[::2], blobs[1::2], strict=True), strict=True))
        edits |= await aside(partial(find_test_edits_apart, versions))
    return edits
