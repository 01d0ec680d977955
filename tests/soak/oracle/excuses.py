"""A failure is excused as flaky or already broken only with the evidence that the promises require."""

import re
from itertools import groupby

from tests.soak import project
from tests.soak.oracle.evidence import Finding
from tests.soak.witness import FLAKES, KNOWN_DEFECT, NEW_FLAKE

REQUIRED_PASS_COUNT = 5


def _list_runs(evidence, unit, before):
    return [run for run in evidence.runs if run["test"] == unit.test and run["at"] < before]


def is_verified(evidence, unit, merge):
    """Return whether the test passed on the inputs that landed, or had its known defect on both those and the base."""
    git, runs = evidence.git, _list_runs(evidence, unit, merge.at)
    on_base, on_landed = (
        {run["failure"] for run in runs if run["saw"] == git.inputs(git.tree(commit), unit)}
        for commit in (merge.base, merge.after)
    )
    return None in on_landed or KNOWN_DEFECT in on_base & on_landed


def _was_reported_flaky(pull, unit):
    """A failure that is not reported may have been lost with its job. The next run's pass is then a plain pass."""
    pushed_at = pull.did("opened", "pushed")[-1].at
    pattern = rf"\*\*Flaky\*\*.*{re.escape(unit.test)}"
    return any(re.search(pattern, status.body) for status in pull.statuses if status.at > pushed_at)


def _list_unproven_flakes(evidence, unit, merge, load):
    git, runs = evidence.git, _list_runs(evidence, unit, merge.at)
    tips = (move.after for move in evidence.moves[merge.target] if move.at < merge.at and move.after != merge.after)
    branch_loads = {git.value(git.tree(tip)[unit.load]) for tip in tips}
    failures = [run["failure"] for run in runs if run["saw"][0] == load and run["failure"] in (None, *FLAKES)]
    if any(failure is None and len(list(group)) >= REQUIRED_PASS_COUNT for failure, group in groupby(failures)):
        return []
    return sorted(set(failures) - {None} - {run["failure"] for run in runs if run["saw"][0] in branch_loads})


def check_flaky_excuses(evidence):
    git = evidence.git
    for pull in (pull for pull in evidence.pulls.values() if pull.merge):
        changed = git.diff(pull.merge.base, pull.merge.after)
        for unit in (unit for unit in project.ALL_UNITS if unit.load in changed):
            load = git.value(changed[unit.load][1])
            if not _was_reported_flaky(pull, unit):
                evidence.figures["new flakes merged on a plain pass"] += load.endswith(NEW_FLAKE)
                continue
            evidence.figures["merged as flaky"] += 1
            if flakes := _list_unproven_flakes(evidence, unit, pull.merge, load):
                reason = f"neither {REQUIRED_PASS_COUNT} passes in a row nor {flakes} on the branch"
                yield Finding("flaky", f"!{pull.number} merged with {unit.test} as flaky, and {reason}")
