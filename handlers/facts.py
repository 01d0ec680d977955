"""What a forge says about a pull request, in the same words for every forge. Times are the forge's, in Unix seconds."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal, NamedTuple

MergeMethod = Literal["merge", "squash", "rebase"]


class State(StrEnum):
    OPEN = "open"
    CLOSED = "closed"
    MERGED = "merged"


class Obstacle(StrEnum):
    """A setting or state of the forge itself for which it would refuse the merge."""

    DISCUSSIONS = "discussions"
    NATIVE_REVIEW = "native_review"
    NATIVE_TEST = "native_test"
    PIPELINE = "pipeline"
    FAST_FORWARD = "fast_forward"
    DEPENDENCY = "dependency"
    BOT_RIGHTS = "bot_rights"


class Account(NamedTuple):
    login: str
    """In lower case."""
    id: str
    """Empty if it is not known."""


@dataclass(frozen=True, slots=True)
class PullRequest:
    """It has no head: REST lags behind a force push, so heads come from git."""

    number: int
    state: State
    title: str
    body: str
    author: str
    """Empty once the account is deleted."""
    target: str
    labels: frozenset[str]
    draft: bool
    created_at: int
    updated_at: int
    source_gone: bool = False
    obstacles: tuple[Obstacle, ...] = ()
    author_id: str = field(default="", compare=False)


@dataclass(frozen=True, slots=True)
class Comment:
    id: str
    author: str
    body: str
    created_at: int
    edited: bool = False
    edited_at: int = field(default=0, compare=False)
    author_id: str = field(default="", compare=False)


class Happening(StrEnum):
    PUSH = "push"
    RETARGET = "retarget"
    LABEL_ADDED = "label_added"


@dataclass(frozen=True, slots=True)
class Event:
    """An entry of the operate log, or the same news from a webhook."""

    what: Happening
    at: int
    by: str = ""
    commits: tuple[str, ...] = ()
    """The commits that a push names, whole or abbreviated. Empty where the forge does not say."""
    label: str = ""
    sender: str = field(default="", compare=False)
    """Who pushed according to an unsigned webhook. It can cost that person a vote, and grants nothing."""

    def names(self, commit: str) -> bool:
        return any(commit.startswith(prefix) for prefix in self.commits)
