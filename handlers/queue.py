"""The policy of the speculative merge queue: what each PR is tested on top of, and who merges next.

It only saves time and cards. What keeps a branch green is that each PR is verified on the real tip just before it
merges, which costs nothing where its passes still hold.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import Enum, StrEnum, auto

MOST_DEPTH = 20
OUTCOMES_KEPT = 20
WORTH_IDLE_CARDS = 0.3
WORTH_BUSY_CARDS = 0.8
"""How likely a speculative run must be to be of use."""


class Progress(StrEnum):
    WAITING = "waiting"
    TESTING = "testing"
    PASSED = "passed"
    FAILED = "failed"


@dataclass(frozen=True, slots=True)
class Entry:
    number: int
    entangled: frozenset[int] = frozenset()
    """Those that were ahead when it joined, where either's change can reach a test of the other."""
    under: tuple[int, ...] = ()
    """The PRs on top of which `progress` was made."""
    progress: Progress = Progress.WAITING


class Action(Enum):
    WAIT = auto()
    TEST = auto()
    MERGE = auto()
    LEAVE = auto()


@dataclass(frozen=True, slots=True)
class Step:
    action: Action
    under: tuple[int, ...]


def depth(outcomes: Sequence[bool], *, cards_are_free: bool) -> int:
    """How many PRs may lie under one that is being tested. Its run is wasted if any of them fails."""
    recent = outcomes[-OUTCOMES_KEPT:]
    pass_rate = (sum(recent) + 9) / (len(recent) + 10)
    worth = WORTH_IDLE_CARDS if cards_are_free else WORTH_BUSY_CARDS
    return min(int(math.log(worth) / math.log(pass_rate)), MOST_DEPTH)


def _action(entry: Entry, under: tuple[int, ...], is_current: bool, most: int) -> Action:
    if not is_current:
        return Action.TEST if len(under) <= most else Action.WAIT
    # A failure on top of others is not yet the PR's own: one of them may never land.
    if under or entry.progress is Progress.TESTING:
        return Action.WAIT
    return Action.MERGE if entry.progress is Progress.PASSED else Action.LEAVE


def next_steps(entries: Sequence[Entry], landed: Collection[int], most_depth: int) -> dict[int, Step]:
    """`entries` are in the queue's order. A PR lies on those that it is entangled with, and on what they lie on."""
    steps: dict[int, Step] = {}
    hopeful: list[Entry] = []
    for entry in entries:
        ties = [e.number for e in hopeful if e.number in entry.entangled or entry.number in e.entangled]
        below = {*ties, *(number for tie in ties for number in steps[tie].under)}
        under = tuple(ahead.number for ahead in hopeful if ahead.number in below)
        # A run goes on when something that cannot affect it merges. Its passes will hold afterwards.
        is_current = entry.progress is not Progress.WAITING and below == set(entry.under).difference(landed)
        action = _action(entry, under, is_current, most_depth)
        if action is Action.MERGE and any(step.action is Action.MERGE for step in steps.values()):
            action = Action.WAIT
        steps[entry.number] = Step(action, under)
        if not (is_current and entry.progress is Progress.FAILED):
            hopeful.append(entry)
    return steps
