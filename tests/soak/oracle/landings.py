"""Nothing lands unreviewed or unverified, and no branch is ever red. A lost race is reverted."""

import math

from tests.soak import project
from tests.soak.oracle.evidence import Finding
from tests.soak.oracle.excuses import is_verified
from tests.soak.oracle.review import objection


def _merged(evidence):
    return [pull for pull in evidence.pulls.values() if pull.merge]


def _last_look(pull):
    """No forge makes a merge conditional on comments, so the bot answers for what it could have read by then."""
    return max((at for at in pull.listings if at < pull.merge.at), default=pull.merge.at)


def _raced(pull):
    return [event for event in pull.did("pushed", "retargeted") if _last_look(pull) < event.at < pull.merge.at]


def _revert_of(evidence, merge):
    git = evidence.git
    undo = {path: (new, old) for path, (old, new) in git.diff(merge.base, merge.after).items()}
    later = (move for move in evidence.moves[merge.target] if move.at > merge.at and move.by == evidence.bot)
    return next((move for move in later if git.diff(move.before, move.after) == undo), None)


def _untested(evidence, merge):
    """The tests whose inputs the merge changes, and that have neither a pass nor an excuse."""
    changed_paths = evidence.git.diff(merge.base, merge.after).keys()
    changed = (unit for unit in project.ALL_UNITS if changed_paths & set(unit.inputs))
    return [unit.test for unit in changed if not is_verified(evidence, unit, merge)]


def _contained(evidence, pull):
    merge, name = pull.merge, f"!{pull.number} changed in the instant of its merge"
    evidence.figures["races reverted"] += 1
    told = next((event for event in pull.of_bot if "Unreviewed content was merged" in event.body), None)
    if not told or not _revert_of(evidence, merge):
        yield Finding("race", f"{name}, and {'was not reverted' if told else 'nobody was told'}", may_pass=True)
    # The queue of a branch that the PR strayed into cannot know of it at once.
    strayed = any(event.what == "retargeted" for event in _raced(pull))
    stopped = (told.at if told else math.inf) if strayed else merge.at
    resumed = next((event.at for event in pull.of_people if event.by == project.OPERATOR), math.inf)
    for other in _merged(evidence):
        if other.merge.target == merge.target and stopped < other.merge.at < resumed:
            yield Finding("race", f"{name}, and !{other.number} merged before the queue was resumed")


def _late_look(evidence, pull):
    """The last look must come after the PR's turn did."""
    merge = pull.merge
    others = (other for other in _merged(evidence) if other.merge.target == merge.target and not _raced(other))
    return not _raced(pull) and any(_last_look(pull) < other.merge.at < merge.at for other in others)


def reviewed_and_verified(evidence):
    git = evidence.git
    for pull in _merged(evidence):
        merge, look = pull.merge, _last_look(pull)
        if why := objection(git, pull, pull.state(look), look):
            yield Finding("reviewed", f"!{pull.number} merged, and {why}")
        elif _raced(pull) and (objection(git, pull, merge, look) or _revert_of(evidence, merge)):
            yield from _contained(evidence, pull)
            continue
        elif why := objection(git, pull, merge, merge.at):
            evidence.figures["taken back in the instant of the merge"] += 1
        if _late_look(evidence, pull):
            yield Finding("reviewed", f"!{pull.number} merged on comments that were read before its turn")
        if untested := _untested(evidence, merge):
            yield Finding("verified", f"!{pull.number} merged with no pass of {untested} on what landed")


def never_red(evidence):
    races = [pull.merge for pull in _merged(evidence) if _raced(pull)]
    for branch, moves in evidence.moves.items():
        excused = set()
        for race in (race for race in races if race.target == branch):
            end = revert.at if (revert := _revert_of(evidence, race)) else race.at
            excused |= {race.after, *(move.after for move in moves if race.at <= move.at < end)}
        for move in moves:
            if move.after not in excused and (failing := evidence.git.failing(evidence.git.tree(move.after))):
                yield Finding("green", f"{branch} at {move.after[:12]} fails {failing}")


def each_once(evidence):
    """Every move of a branch by the bot is one PR's one merge, or the one revert of a race."""
    merged = _merged(evidence)
    reverts = (_revert_of(evidence, pull.merge) for pull in merged if _raced(pull))
    explained = {pull.merge.after for pull in merged} | {revert.after for revert in reverts if revert}
    for branch, moves in evidence.moves.items():
        for move in moves:
            if move.by == evidence.bot and move.after not in explained:
                yield Finding("once", f"the bot moved {branch} to {move.after[:12]}, for no PR's merge and no race")
