"""Whether content has its votes, by what the forge knows to have been the head when each vote was written."""

import math

from tests.soak import project
from tests.soak.project import MODULES, module_of


def _get_diff(git, base, head, module):
    return {path: blobs for path, blobs in git.change(base, head).items() if module_of(path) == module}


def _get_history(git, state, head, module):
    """Return the blobs in `module` of the commits that would enter history."""
    blobs = () if project.METHODS[state.target] == "squash" else git.blobs_in_commits(state.base, head)
    return {(path, blob) for path, blob in blobs if module_of(path) == module}


def _covers_content(git, vote, state, module):
    """A vote covers what the PR would have changed on the target at that time, and nothing that was already there."""
    reviewed = git.drop_present(_get_diff(git, vote.base, vote.head, module), vote.base)
    current = _get_diff(git, state.base, state.head, module)
    has_same_diff = git.drop_present(reviewed, state.base) == git.drop_present(current, state.base)
    return has_same_diff and _get_history(git, state, state.head, module) <= _get_history(git, state, vote.head, module)


def counted_votes(git, pull, state, at=math.inf):
    """For each module that the PR touches in that state, the votes that hold for it."""
    counted = {}
    for name, module in MODULES.items():
        if _get_diff(git, state.base, state.head, name) or _get_history(git, state, state.head, name):
            entitled = (vote for vote in pull.standing_votes(at) if vote.by in module.people - {pull.author})
            counted[name] = [v for v in entitled if v.target == state.target and _covers_content(git, v, state, name)]
    return counted


def lacks(counted):
    """The labels that would be untrue, each with the modules that are short of it."""
    short = {"lgtm": [], "approved": []}
    for name, votes in counted.items():
        if len({vote.by for vote in votes}) < project.LGTMS_NEEDED:
            short["lgtm"].append(name)
        if not any(vote.by == MODULES[name].committer and vote.body.startswith("/approve") for vote in votes):
            short["approved"].append(name)
    return {label: names for label, names in short.items() if names}


def objection(git, pull, state, at=math.inf):
    """Why the PR may not merge in that state, tests aside."""
    if short := lacks(counted_votes(git, pull, state, at)):
        return f"lacks votes: {short}"
    if pull.is_held(at):
        return "is held"
    if objections := pull.get_objections(at):
        return f"has objections: {objections}"
    return "has no CLA" if pull.author == project.UNSIGNED else None
