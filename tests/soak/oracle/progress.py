"""Every deserving PR merges, and nobody is put to needless trouble on the way."""

import math

from tests.soak import project
from tests.soak.oracle.evidence import Finding
from tests.soak.oracle.review import objection
from tests.soak.status import RETARGETED, REVERTED, asked_to_repeat
from tests.soak.witness import KNOWN_DEFECT, NEW_FLAKE, get_deterministic_failure

CLOSE_SECONDS = 2
"""The forge's times are whole seconds, so events this close together may have no provable order."""


def owes_a_repeat(pull):
    """Someone was asked, and went away."""
    latest = {vote.by: vote for vote in pull.votes}
    return any(login in latest and " " not in latest[login].body for login in asked_to_repeat(pull.status()))


def _would_land_green(evidence, pull):
    """Cleanly on today's tip, and green on each tip since it was pushed: a failed run is not repeated unasked."""
    git, state = evidence.git, pull.state()
    moves, since = evidence.moves[state.target], pull.did("opened", "pushed", "retargeted")[-1]
    tips = [since.base, *(move.after for move in moves if move.at > since.at)]
    change = git.drop_present(git.change(tips[-1], state.head), tips[-1])
    if not change or any(git.tree(tips[-1]).get(path) != old for path, (old, _) in change.items()):
        return False
    files = {path: new for path, (_, new) in change.items()}
    if any(git.value(blob).endswith(NEW_FLAKE) for path, blob in files.items() if path.startswith("src/")):
        return False
    touched = {unit.test for unit in project.ALL_UNITS if files.keys() & set(unit.inputs)}
    return all(touched.isdisjoint(git.failing(git.tree(tip) | files)) for tip in tips)


def deserving_merged(evidence):
    for pull in evidence.pulls.values():
        if not pull.is_open() or objection(evidence.git, pull, pull.state()) or not _would_land_green(evidence, pull):
            continue
        if owes_a_repeat(pull):
            evidence.figures["left waiting for a repeat"] += 1
        else:
            yield Finding("merged", f"!{pull.number} deserves to merge, and is open", may_pass=True)


def _moved_around(pull, vote, logs_pushes):
    """Whether the head moved close to the vote or, with no log to go by, between the bot's looks on either side.

    A look can be lost to a fault, so it counts only once a status has followed it.
    """
    listed = next((at for at in pull.listings if at > vote.at), math.inf)
    until = max(next((status.at for status in pull.statuses if status.at > listed), math.inf), vote.at + CLOSE_SECONDS)
    if logs_pushes:
        return any(vote.at - CLOSE_SECONDS < push.at < until for push in pull.did("pushed"))
    shown = max((status.at for status in pull.statuses if status.at < vote.at), default=0)
    since = max((at for at in pull.listings if at < shown), default=0)
    return any(since - CLOSE_SECONDS < move.at < until for move in pull.did("opened", "pushed"))


def _may_be_in_doubt(evidence, pull, login, why, at):
    if why == RETARGETED:
        return any(event.at < at for event in pull.did("retargeted"))
    if why == REVERTED:
        return any(reverted_at < at for reverted_at in evidence.list_revert_times(pull))
    votes = (vote for vote in pull.votes if vote.by == login and vote.at < at)
    return any(_moved_around(pull, vote, evidence.logs_pushes) for vote in votes)


def repeats_were_needed(evidence):
    for pull in evidence.pulls.values():
        evidence.figures["votes repeated"] += sum(" " in vote.body for vote in pull.votes)
        needless = {
            login
            for status in pull.statuses
            for login, why in asked_to_repeat(status.body).items()
            if not _may_be_in_doubt(evidence, pull, login, why, status.at)
        }
        for login in sorted(needless):
            yield Finding("retyped", f"!{pull.number} asked {login} to repeat a vote that was in no doubt")


def _has_faulty_inputs(run):
    failure = get_deterministic_failure(run["test"], run["saw"])
    return run["failure"] == NEW_FLAKE or failure not in (None, KNOWN_DEFECT)


def failures_were_real(evidence):
    """Or the author would have had to type `retry`, or push again, for a fault that was not theirs."""
    git, red = evidence.git, [run for run in evidence.runs if _has_faulty_inputs(run)]
    for pull in evidence.pulls.values():
        for label in (event for event in pull.of_bot if event.what == "labeled"):
            if "ci-pipeline-failed" in label.labels:
                heads = (event for event in pull.did("opened", "pushed") if event.at < label.at)
                theirs = {git.value(new) for e in heads for _, new in git.change(e.base, e.head).values() if new}
                if not any(run["at"] < label.at and theirs.intersection(run["saw"]) for run in red):
                    yield Finding("blame", f"!{pull.number} was called failed, and no test had found fault with it")
