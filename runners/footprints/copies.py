"""The files and folders that a build copied: what a test uses in a copy, it uses in the source."""

from collections import defaultdict
from collections.abc import Iterable

Copy = tuple[str, str]
"""A source, and where it was copied to."""


class Copies:
    def __init__(self, copies: Iterable[Copy]) -> None:
        self._sources = defaultdict[str, list[str]](list)
        for source, target in copies:
            self._sources[target].append(source)
        self._deepest = max((target.count("/") + 1 for target in self._sources), default=0)

    def originals(self, path: str) -> list[str]:
        """The paths of which this one may be a copy."""
        parts = path.split("/", self._deepest)[: self._deepest]
        targets = ("/".join(parts[: depth + 1]) for depth in range(len(parts)))
        found = sorted((source, target) for target in targets for source in self._sources.get(target, ()))
        return [source + path.removeprefix(target) for source, target in found]

    def source_of(self, path: str) -> str:
        return next(iter(self.originals(path)), path) if self._sources else path
