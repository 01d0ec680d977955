"""Selection by footprints, and the rule for reusing a pass."""

from collections.abc import Collection, Iterator, Mapping

from runners.footprints.diff import Diff, is_disabled_list
from runners.footprints.model import Footprint
from runners.footprints.reach import Reach, is_unseen
from runners.selection import Evidence, Reason, Selection, Why, all_tests, is_ignored, is_test, select
from runners.settings import TestSettings

Footprints = Mapping[str, Footprint]
"""By test file."""


def _is_unseen(path: str, diff: Diff, settings: TestSettings) -> bool:
    return path in diff.build_inputs or is_unseen(path, settings)


def _is_source(path: str, settings: TestSettings) -> bool:
    """With `files`, the rules say what is a test."""
    return settings.uses_discovery and not is_test(path, settings) and not is_ignored(path, settings)


def _explained(diff: Diff, footprints: Footprints, settings: TestSettings) -> set[str]:
    """The changed paths of which footprints show all the users."""
    visible = {path for path in diff.changed if not _is_unseen(path, diff, settings)}
    # A source that tests read and never import may have been installed or copied to where they do import it.
    sources = {path for path in visible if path.endswith(".py")}
    data = {path for path in visible - sources if not is_disabled_list(path, settings)}
    for footprint in footprints.values():
        if not footprint.doubt:
            sources -= sources & footprint.modules.keys()
            data -= data & footprint.read
    return visible - sources - data


def _picks(
    diff: Diff, footprints: Footprints, settings: TestSettings, tests: Collection[str]
) -> Iterator[tuple[str, Reason]]:
    reach, known_tests = Reach(diff, settings), set(tests)
    edited_tests = {path for path in diff.changed if is_test(path, settings)}
    edited_tests |= {path for path in diff.changed if path in known_tests and not path.endswith(".py")}
    new_tests = {path for path in edited_tests & diff.came_or_went if path in diff.paths}
    effective = {path for path, parts in diff.changed.items() if parts and not is_ignored(path, settings)} - new_tests
    visible = {path for path in effective if not _is_unseen(path, diff, settings)}
    # While nothing is on record, the rules alone decide. They cannot say whose test a list has enabled again.
    for_unrecorded = min(visible if footprints else reach.lists, default=None)
    for_unknown = min(effective, default=None)
    for test in tests:
        footprint = footprints.get(test)
        if footprint is None and test in diff.importers:
            reason: Reason | None = Reason(Why.IMPORTED, diff.importers[test])
        elif footprint is None:
            reason = Reason(Why.UNKNOWN, for_unrecorded) if for_unrecorded else None
        else:
            reason = next(reach.reasons(test, footprint), None)
            if footprint.doubt and for_unknown:
                reason = reason or Reason(Why.UNKNOWN, for_unknown)
        if reason:
            yield test, reason


def select_by_footprints(
    diff: Diff, footprints: Footprints, settings: TestSettings, tests: Collection[str] | None = None
) -> Selection:
    """What a diff needs, by footprints that hold for its older tree. `tests` replaces the rules' list of test files."""
    tests = all_tests(diff.paths, settings) if tests is None else tests
    evidence = Evidence(
        dict(_picks(diff, footprints, settings, tests)),
        _explained(diff, footprints, settings),
        inert={path for path, parts in diff.changed.items() if not parts},
        imported_by_sources={path for importer, path in diff.importers.items() if _is_source(importer, settings)},
    )
    return select(diff.changed, diff.paths, settings, evidence, tests)


def carried(
    footprints: Footprints,
    recorded: Collection[str],
    drift: Diff,
    settings: TestSettings,
    tests: Collection[str] | None = None,
) -> dict[str, Footprint]:
    """The footprints of the files in `recorded`, which ran on the drift's older tree, for use on its newer one."""
    reached = select_by_footprints(drift, footprints, settings, tests).files
    return {test: footprints[test].stale() if test in reached else footprints[test] for test in recorded}


def voids_every_pass(diff: Diff, settings: TestSettings) -> str | None:
    """A changed path that footprints cannot see, if there is one."""

    def is_source(path: str) -> bool:
        return path.endswith(".py") and not is_test(path, settings) and not is_ignored(path, settings)

    effective = (path for path, parts in diff.changed.items() if parts)
    voiding = (
        path
        for path in effective
        if _is_unseen(path, diff, settings) or (path in diff.came_or_went and is_source(path))
    )
    return min(voiding, default=None)


def to_run_again(diff: Diff, target: Footprints, own: Footprints, settings: TestSettings) -> dict[str, Reason]:
    """The test files whose pass on the diff's older tree does not hold for its newer one."""
    tests = sorted({*all_tests(diff.paths, settings), *own, *(test for test in target if test in diff.paths)})
    if path := voids_every_pass(diff, settings):
        return {test: Reason(Why.FALLBACK, path) for test in tests}
    # A PR's code wrote its own footprints, so they may add files and explain nothing.
    return dict(_picks(diff, own, settings, own)) | select_by_footprints(diff, target, settings, tests).files
