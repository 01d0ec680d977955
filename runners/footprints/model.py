"""A footprint, and the form in which it is sent and stored."""

import base64
import json
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

EVERYTHING = "*"
"""Stands for all the parts of a file."""
MAX_PACKED = 1 << 20
MAX_UNPACKED = 16 << 20
MOST_WORDS = 1_000_000
"""Paths and names. Each takes far more memory than text."""
DOUBT_LENGTH = 200
TOO_MANY = "it used too many files to record"
RECORDER_VERSION = 2
"""Footprints from another version are stale: those of version 1 lack what other programs and libraries read."""
_FORMAT = 1


def fits(text: bytes) -> bool:
    """Whether JSON is small enough to read, and its texts to split into words."""
    return len(text) <= MAX_UNPACKED and sum(map(text.count, (b",", b"[", b"{", b" "))) <= MOST_WORDS


@dataclass(frozen=True, slots=True)
class Footprint:
    """Paths start at the repository's root, which is "" itself."""

    modules: Mapping[str, str] = field(default_factory=dict)
    """Each Python file that was imported, with the names of the functions used, between spaces."""
    read: frozenset[str] = frozenset()
    """EVERYTHING stands for any file other than Python."""
    probed: frozenset[str] = frozenset()
    """Asked about, and perhaps found absent. EVERYTHING stands for the existence of any file other than a test."""
    listed: frozenset[str] = frozenset()
    classes: frozenset[str] = frozenset()
    """Its test classes, by which the list of disabled tests names tests."""
    doubt: str = ""
    """Why it may have used more than this. Such a footprint is unknown: it adds tests and rules none out."""

    def stale(self) -> Self:
        return replace(self, doubt=self.doubt or "it was recorded before a change that reaches it")

    def pack(self) -> str:
        """ASCII, of at most MAX_PACKED characters."""
        sets = map(sorted, (self.read, self.probed, self.listed, self.classes))
        fields = [_FORMAT, dict(sorted(self.modules.items())), *sets, self.doubt[:DOUBT_LENGTH]]
        text = json.dumps(fields, separators=(",", ":")).encode()
        packed = base64.b64encode(zlib.compress(text)).decode()
        if not fits(text) or len(packed) > MAX_PACKED:
            return Footprint(doubt=TOO_MANY).pack()
        return packed

    @classmethod
    def unpack(cls, packed: str) -> Self:
        """The text is not trusted: what is garbled, or too large, is unknown."""
        try:
            text = zlib.decompressobj().decompress(base64.b64decode(packed[:MAX_PACKED]), MAX_UNPACKED)
            if not fits(text):
                return cls(doubt=TOO_MANY)
            version, modules, read, probed, listed, classes, doubt = json.loads(text)
            # Joining is the quickest check that all of them are text.
            "".join([*modules.values(), *read, *probed, *listed, *classes, doubt])
        except ValueError, TypeError, AttributeError, RecursionError, zlib.error:
            version = None
        if version != _FORMAT:
            return cls(doubt="its footprint is unreadable")
        return cls(
            modules, frozenset(read), frozenset(probed), frozenset(listed), frozenset(classes), doubt[:DOUBT_LENGTH]
        )


def merged(parts: Iterable[Footprint]) -> Footprint:
    """The footprint of a file whose tests ran in several processes, or on several SoCs."""
    every = list(parts)
    functions: dict[str, set[str]] = {}
    for part in every:
        for path, names in part.modules.items():
            functions.setdefault(path, set()).update(filter(None, names.split(" ")))
    return Footprint(
        {path: " ".join(sorted(names)) for path, names in functions.items()},
        frozenset(path for part in every for path in part.read),
        frozenset(path for part in every for path in part.probed),
        frozenset(path for part in every for path in part.listed),
        frozenset(name for part in every for name in part.classes),
        next((part.doubt for part in every if part.doubt), ""),
    )
