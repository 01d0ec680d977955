"""What the pages know of one PR. It is a copy of the last verdict: nothing is ever decided from it."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

from bot.store.merges import Evidence
from handlers.texts import Language, Text
from runners.report import RunState

Words = dict[Language, str]
"""Markdown, in every language."""


def words(text: Text) -> Words:
    return {"en": text.render("en"), "zh": text.render("zh")}


class Stage(StrEnum):
    """What a PR waits for most."""

    REVIEW = "review"
    AUTHOR = "author"
    OTHERS = "others"
    TESTING = "testing"
    QUEUED = "queued"
    MERGED = "merged"
    CLOSED = "closed"

    @property
    def is_open(self) -> bool:
        return self not in (Stage.MERGED, Stage.CLOSED)


class Duty(StrEnum):
    """Why a PR is in someone's inbox."""

    LAST = "last"
    OWN = "own"
    ASKED = "asked"


@dataclass(frozen=True, slots=True)
class Actors:
    role: Literal["author", "reviewers", "owners", "holder", "keepers", "operator", "others", "bot"]
    logins: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Node:
    name: str
    passed: bool
    reason: Words
    actors: Actors | None = None
    parts: tuple[Node, ...] = ()


@dataclass(frozen=True, slots=True)
class Votes:
    voters: tuple[str, ...]
    need: int
    askable: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class ModuleSheet:
    name: str
    source: str
    lgtm: Votes
    approve: Votes
    file_count: int
    files: tuple[str, ...]
    """The first few."""


@dataclass(frozen=True, slots=True)
class Lapsed:
    head: str
    logins: tuple[str, ...]
    modules: tuple[str, ...]
    diffs: dict[str, str]
    """By path, for the first few. Empty where the change is only in the PR's history."""
    path_count: int


@dataclass(frozen=True, slots=True)
class Moment:
    """An entry of a PR's history."""

    at: float
    what: Literal["opened", "pushed", "retargeted", "said", "tests", "stage"]
    detail: str = ""
    by: str = ""
    run: str = ""


@dataclass(frozen=True, slots=True)
class Row:
    """As much as a list shows."""

    number: int
    title: str
    author: str
    target: str
    created_at: float
    stage: Stage
    since: float
    blockers: tuple[str, ...] = ()
    suggested: tuple[str, ...] = ()
    votes: int = 0
    votes_needed: int = 0
    tests: RunState | None = None
    run: str = ""
    needs_operator: bool = False
    collided_with: tuple[int, ...] = ()
    tested_on: tuple[int, ...] = ()


@dataclass(frozen=True, slots=True)
class Dossier:
    row: Row
    head: str = ""
    checks: tuple[Node, ...] = ()
    modules: tuple[ModuleSheet, ...] = ()
    file_count: int = 0
    lapses: tuple[Lapsed, ...] = ()
    notes: tuple[Words, ...] = ()
    duties: dict[str, Duty] = field(default_factory=dict)
    history: tuple[Moment, ...] = ()
    evidence: Evidence | None = None
    cleared: Evidence | None = None
    """The evidence of the last verdict that allowed a merge."""
