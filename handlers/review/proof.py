"""Proving which head a PR had when someone spoke. Only the order of what we saw and the forge's own times count."""

from collections.abc import Sequence
from dataclasses import dataclass

from handlers.facts import Event


@dataclass(frozen=True, slots=True)
class Sighting:
    """What we knew when we listed the comments."""

    moves: int
    """How often git had shown the head to move: an index into `Trail.heads`."""
    retargets: int = 0
    hooked: int = 0
    logged: int = 0
    """The pushes that webhooks and the operate log had told of."""
    updated_at: int = 0
    silence_proves: bool = False
    """Whether a log without pushes could be taken to mean that there were none."""
    known_base: str = ""
    """The target's tip as of the previous pass. Set only in `Moment.after`."""


@dataclass(frozen=True, slots=True)
class Moment:
    at: int
    before: Sighting | None
    """The last listing that lacked the comment."""
    after: Sighting


@dataclass(frozen=True, slots=True)
class Trail:
    """All that is known of how a PR moved."""

    heads: tuple[str, ...] = ()
    retargets: int = 0
    """How often we saw the target change, or lose commits that the PR has."""
    hooked: tuple[Event, ...] = ()
    logged: tuple[Event, ...] = ()
    retargeted_at: int = 0
    """The last time that a webhook or the log told of."""

    @property
    def moves(self) -> int:
        return len(self.heads) - 1


@dataclass(frozen=True, slots=True)
class _Split:
    earlier: list[Event]
    unseen: list[Event]
    """The earlier pushes that we learnt of only afterwards."""
    later: list[Event]


def _split(pushes: Sequence[Event], at: int, *, certain: int, counted: int) -> _Split:
    """Times are whole seconds. A push in the same second is later, unless we had counted it before."""
    split = _Split([], [], [])
    for index, push in enumerate(pushes):
        if index < certain or push.at < at or (push.at == at and index < counted):
            split.earlier.append(push)
            if index >= certain:
                split.unseen.append(push)
        else:
            split.later.append(push)
    split.later.sort(key=lambda push: push.at)
    return split


def same_target(moment: Moment, trail: Trail) -> bool:
    before, told = moment.before, trail.retargeted_at
    if moment.after.retargets != trail.retargets:
        return False
    if before and before.retargets != trail.retargets:
        return before.updated_at < told < moment.at
    # In the same second, it can be the change that we had seen already.
    return told < moment.at or (told == moment.at and trail.retargets > 0)


def head_at(moment: Moment, trail: Trail, named: str = "") -> str | None:
    """The head that the PR had at that moment, or the one that the speaker named. None where it cannot be proved."""
    before, after = moment.before, moment.after
    if named:
        # Only heads seen by then, or an author could make a commit to match the abbreviation.
        matches = {head for head in trail.heads[: after.moves + 1] if head.startswith(named.lower())}
        return matches.pop() if len(matches) == 1 else None
    counted = max(before.moves, before.hooked, before.logged) if before else 0
    log = _split(trail.logged, moment.at, certain=before.logged if before else 0, counted=counted)
    hooks = _split(trail.hooked, moment.at, certain=before.hooked if before else 0, counted=counted)
    index = after.moves if before and before.moves == after.moves else _by_log(moment, trail, log, counted)
    if index is None:
        return None
    # Git showed this head afterwards, so a push that came in between must have been undone by another.
    if index == after.moves:
        known_then = len(log.earlier) < after.logged or len(hooks.earlier) < after.hooked
        if known_then or (
            index == trail.moves and (log.later or hooks.later) and not _log_leads(log, hooks, moment.at)
        ):
            return None
    return None if _was_away(trail.heads[index], moment.at, log, hooks) else trail.heads[index]


def _by_log(moment: Moment, trail: Trail, log: _Split, counted: int) -> int | None:
    """The head moved around that moment, or we were not looking: the log must account for every move that we saw."""
    before, after = moment.before, moment.after
    if any(push.at == moment.at for push in log.later):
        return None
    if log.earlier and log.earlier[-1].commits:
        since = range(before.moves if before else 0, after.moves + 1)
        named = max((index for index in since if log.earlier[-1].names(trail.heads[index])), default=None)
        return named if named is not None and len(log.later) >= after.moves - named else None
    moved = after.moves - (before.moves if before else 0)
    if len(log.earlier) >= max(after.logged, counted + moved) and (log.earlier or after.silence_proves):
        return after.moves
    return before.moves if before and len(log.earlier) == counted and len(log.later) >= moved else None


def _log_leads(log: _Split, hooks: _Split, at: int) -> bool:
    """Whether the log names the first push after that moment, so that a lost webhook leaves no doubt about it."""
    first = log.later[0] if log.later else None
    return bool(first and first.commits and at < first.at and all(first.at <= push.at for push in hooks.later))


def _was_away(head: str, at: int, log: _Split, hooks: _Split) -> bool:
    """Whether the PR may have shown other content at that moment, and come back to this head unseen."""
    for later in [log.later] if _log_leads(log, hooks, at) else [log.later, hooks.later]:
        following = [push for push in later if push.at == at] + [push for push in later if push.at > at][:1]
        if any(push.names(head) for push in following):
            return True
    left = [push.at for push in log.unseen + hooks.unseen if push.commits and not push.names(head)]
    back = [push.at for push in log.earlier + hooks.earlier if not push.commits or push.names(head)]
    return max(left, default=0) > max(back, default=0)
