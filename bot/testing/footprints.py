"""Footprints on the shelf, each under the digest of its content."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from sys import intern

from bot.recent import Recent
from bot.testing.contents import aside
from bot.testing.shelf import appearing, remove_unused
from runners.evidence import Record
from runners.footprints.model import DOUBT_LENGTH, Footprint, merged
from runners.ledger import footprint_name
from runners.protocol import encode_path

MOST_BYTES = 512 << 20
"""For one branch's or one run's footprints. A PR's code writes them, and they unpack to many times their size."""
BYTES_FOR_AN_ENTRY = 40
_SURROGATE = re.compile("[\udc80-\udcff]")
MISSING = Footprint(doubt="its footprint is gone, or there was no room for it")


def _size(footprint: Footprint) -> int:
    parts = (footprint.modules, footprint.modules.values(), footprint.read, footprint.probed, footprint.listed)
    return sum(sum(map(len, part)) + BYTES_FOR_AN_ENTRY * len(part) for part in (*parts, footprint.classes))


def _encode_paths(footprint: Footprint) -> Footprint:
    """Return `footprint` with its paths in the form that trees have. A runner records the file system's form."""
    path_sets = (footprint.read, footprint.probed, footprint.listed)
    if all("".join(paths).isascii() for paths in (footprint.modules, *path_sets)):
        return footprint

    def encode(path: str) -> str:
        return _SURROGATE.sub(lambda match: encode_path(match[0].encode(errors="surrogateescape")), path)

    read, probed, listed = (frozenset(map(encode, paths)) for paths in path_sets)
    modules = {encode(path): functions for path, functions in footprint.modules.items()}
    return replace(footprint, modules=modules, read=read, probed=probed, listed=listed)


class FootprintShelf:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._loaded = Recent[tuple[Footprint, int]](MOST_BYTES)

    def put(self, packed: str) -> None:
        with appearing(self._folder / footprint_name(packed)) as draft:
            draft.write_bytes(packed.encode())

    def _read(self, name: str) -> Footprint:
        try:
            return _encode_paths(Footprint.unpack((self._folder / name).read_text(errors="replace")))
        except FileNotFoundError:
            return MISSING

    def _united(self, record: Record) -> tuple[Footprint, int]:
        names = frozenset(trace.footprint for trace in record.traces)
        if known := self._loaded.get(names):
            return known
        parts, size = [], 0
        for name in names:
            parts.append(self._read(name))
            if parts[-1] is MISSING or (size := size + _size(parts[-1])) > MOST_BYTES:
                return MISSING, size
        whole = merged(parts) if len(parts) > 1 else parts[0]
        # Most files import the same modules, and run the same functions of them while doing so.
        modules = {intern(path): intern(functions) for path, functions in whole.modules.items()}
        whole = Footprint(modules, whole.read, whole.probed, whole.listed, whole.classes, whole.doubt[:DOUBT_LENGTH])
        return self._loaded.put(names, (whole, _size(whole)), _size(whole) + 1)

    def _load(self, records: Mapping[str, Record]) -> dict[str, Footprint]:
        footprints, room = {}, MOST_BYTES
        for path, record in records.items():
            footprint, size = self._united(record) if room > 0 else (MISSING, 0)
            footprints[path], room = footprint.stale() if record.stale else footprint, room - size
        return footprints

    async def load(self, records: Mapping[str, Record]) -> dict[str, Footprint]:
        """Each file's footprint over all its SoCs."""
        return await aside(partial(self._load, records))

    def sweep(self, kept: Collection[str], seconds: float) -> None:
        remove_unused((path for path in self._folder.glob("*") if path.name not in kept), seconds)
