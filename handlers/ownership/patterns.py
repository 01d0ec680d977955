"""Path patterns: `*` and `?` stay within one name, and `**` stands for any number of folders."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import lru_cache

import re2

from handlers.files.findings import phrase
from handlers.files.strict import Invalid
from handlers.ownership.expressions import MAX_LENGTH, matcher

MAX_PATTERNS = 5000
MAX_WILDCARDS = 2000
EVERYTHING = "."
WILDCARD = re.compile(r"(\*+|\?)")


def normalise(pattern: str) -> str:
    """One spelling for `./src/`, `/src` and `src/**`."""
    segments = [segment for segment in pattern.strip().replace("\\", "/").split("/") if segment not in ("", ".")]
    while segments and segments[-1] == "**":
        segments.pop()
    if not pattern.strip() or ".." in segments or pattern.startswith("!") or len(pattern) > MAX_LENGTH:
        raise Invalid(phrase("bad_path", path=pattern, limit=MAX_LENGTH))
    return "/".join(segments) or EVERYTHING


def specificity(pattern: str) -> tuple[int, int]:
    return pattern.count("/"), len(WILDCARD.sub("", pattern))


def example(pattern: str) -> str:
    """A path that the pattern matches and that a more specific one is unlikely to."""
    return WILDCARD.sub("\1", pattern)


@dataclass(frozen=True, slots=True)
class Pattern:
    text: str
    covers_below: bool = True
    """Whether matching a folder is enough to match everything in it."""


@dataclass(eq=False, slots=True)
class _Fork:
    """A point in the tree that the patterns form, segment by segment."""

    repeats: bool = False
    by_name: dict[str, _Fork] = field(default_factory=dict)
    by_glob: dict[str, _Fork] = field(default_factory=dict)
    any_depth: _Fork | None = None
    ending: list[int] = field(default_factory=list)
    covering: list[int] = field(default_factory=list)
    _globbed: Callable[[str], Iterable[_Fork]] | None = None

    def grow(self, segment: str) -> _Fork:
        if segment == "**":
            self.any_depth = None if self.repeats else self.any_depth or _Fork(repeats=True)
            return self.any_depth or self
        return (self.by_glob if WILDCARD.search(segment) else self.by_name).setdefault(segment, _Fork())

    def follow(self, name: str) -> list[_Fork]:
        forks = [self.by_name[name]] if name in self.by_name else []
        if self.by_glob:
            self._globbed = self._globbed or _glob_matcher(self.by_glob)
            forks += self._globbed(name)
        return forks


def _glob_matcher(by_glob: dict[str, _Fork]) -> Callable[[str], Iterable[_Fork]]:
    def regex(glob: str) -> str:
        pieces = enumerate(WILDCARD.split(glob))
        return "".join(("." if piece == "?" else ".*") if index % 2 else re2.escape(piece) for index, piece in pieces)

    forks, match = list(by_glob.values()), matcher(tuple(map(regex, by_glob)))
    return lambda name: map(forks.__getitem__, match(name))


def _with_branches(forks: Iterable[_Fork]) -> tuple[_Fork, ...]:
    """Those that lead further, and the `**` that follow them, which may stand for no folder at all."""
    every = (each for fork in forks for each in (fork, fork.any_depth))
    return tuple(dict.fromkeys(fork for fork in every if fork and (fork.by_name or fork.by_glob)))


@lru_cache(maxsize=1 << 15)
def _enter(forks: tuple[_Fork, ...], folder: str) -> tuple[tuple[_Fork, ...], tuple[int, ...]]:
    reached = [each for fork in forks for each in fork.follow(folder)]
    covering = tuple(index for fork in reached for index in fork.covering)
    return _with_branches([*(fork for fork in forks if fork.repeats), *reached]), covering


@lru_cache(maxsize=256)
def path_matcher(patterns: tuple[Pattern, ...]) -> Callable[[str], list[int]]:
    """Gives the indexes of the patterns that match a path, in no order, without trying the patterns one by one."""
    if len(patterns) > MAX_PATTERNS or sum(len(WILDCARD.findall(each.text)) for each in patterns) > MAX_WILDCARDS:
        raise Invalid(phrase("too_many_patterns", limit=MAX_PATTERNS, wildcards=MAX_WILDCARDS))
    root = _Fork()
    for index, pattern in enumerate(patterns):
        fork = root
        for segment in pattern.text.split("/"):
            fork = fork.grow(segment)
        fork.ending.append(index)
        if pattern.covers_below:
            fork.covering.append(index)
    start = _with_branches([root])

    def match(path: str) -> list[int]:
        *folders, name = path.split("/")
        forks = start
        found: list[int] = []
        for folder in folders:
            forks, covering = _enter(forks, folder)
            found += covering
        for fork in forks:
            for reached in fork.follow(name):
                found += reached.ending
        return found

    return match
