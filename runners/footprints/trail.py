"""From the trail that a test file's processes left, to its footprint. None of it is trusted.

A trail is a series of records, each a letter and a text, ended by a zero byte. `agent/job/recorder.py` writes them.
"""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import islice

from runners.footprints.copies import Copies, Copy
from runners.footprints.kernel_reads import KernelReads, iterate_records
from runners.footprints.model import EVERYTHING, MOST_WORDS, TOO_MANY, Footprint

MAX_TRAIL_BYTES = 32 << 20
MAX_EXTERNAL_PACKAGES = 5000


def list_external_packages(trail: bytes) -> dict[str, str]:
    """Return the file of each top-level package and module that was loaded from outside the checkout."""
    found = islice(re.finditer(rb"(?<![^\0])x([^\0:]+):([^\0]+)", trail), MAX_EXTERNAL_PACKAGES)
    return {os.fsdecode(match[1]): os.fsdecode(match[2]) for match in found}


def footprint_of(trail: bytes, reads: KernelReads, copies: Sequence[Copy] = ()) -> Footprint | None:
    """None if the file's own process did not reach its end."""
    if len(trail) >= MAX_TRAIL_BYTES or trail.count(b"\0") + trail.count(b" ") > MOST_WORDS:
        return Footprint(doubt=TOO_MANY)
    source_of = Copies(copies).source_of
    records: defaultdict[str, list[str]] = defaultdict(list)
    for record in trail.decode(errors="surrogateescape").split("\0")[:-1]:
        records[record[:1]].append(record[1:])
    if not records["e"]:
        return None
    for record in set(iterate_records(reads, ran_programs=bool(records["u"] or records["i"]))):
        records[record[:1]].append(record[1:])
    # A process that was killed has named the modules that it imported, but not yet the functions that it ran.
    # A subinterpreter names none.
    cut_short = records["i"] or not set(records["+"]) <= set(records["-"])
    modules: defaultdict[str, set[str]] = defaultdict(set)
    for names, _, path in (record.partition(":") for record in records["m"]):
        modules[source_of(path)].update([EVERYTHING] if cut_short else filter(None, names.split(" ")))
    read, probed, listed = (frozenset({*records[k], *map(source_of, records[k])}) for k in "rpl")
    return Footprint(
        {path: " ".join(sorted(names)) for path, names in modules.items()},
        read,
        probed,
        listed,
        frozenset(records["c"]),
        doubt=min(records["?"], default=""),
    )
