"""Whom each key of the store belongs to. A key that has no expiry goes when one of its owners does."""

from enum import StrEnum
from typing import NamedTuple

PER_BRANCH = ("branch", "stop", "safety-net", "last-good-rules", "queue", "seats", "turn", "landings", "outcomes")


class Kind(StrEnum):
    FORGE = "forge"
    REPO = "repo"
    MIRROR = "mirror"
    BRANCH = "branch"
    PULL = "pull"


class Owner(NamedTuple):
    kind: Kind
    name: str
    """A forge's, or FORGE/OWNER/REPO."""
    part: str = ""
    """The branch, or the PR's number."""

    def __str__(self) -> str:
        return " ".join(self).rstrip(" ")


def _within(repo: str, kind: Kind, part: str) -> list[Owner]:
    return [Owner(Kind.REPO, repo), Owner(kind, repo, part)]


def owners_of_subject(subject: str) -> list[Owner]:
    repo, _, what = subject.partition("#")
    return _within(repo, Kind.PULL, what) if what.isdigit() else [Owner(Kind.REPO, repo)]


def owners_of_key(name: str) -> list[Owner]:
    match name.split(":")[2:]:
        case ["repo", _, "merges" | "merge-times"]:
            return []
        case ["repo", repo, "pull", number]:
            return _within(repo, Kind.PULL, number)
        case ["repo", repo, kind, branch] if kind in PER_BRANCH:
            return _within(repo, Kind.BRANCH, branch)
        case ["tests", "chart", repo, branch]:
            return _within(repo, Kind.BRANCH, branch)
        case ["repo", repo, *_] | ["tests", "history" | "escapes", repo] if "#" not in repo:
            return [Owner(Kind.REPO, repo)]
        case ["forge", forge, "began", entry]:
            return [Owner(Kind.REPO, f"{forge}/{entry}")]
        case ["forge" | "wakeups", forge, *_]:
            return [Owner(Kind.FORGE, forge)]
    return []
