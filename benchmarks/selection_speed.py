"""How long selection takes for a 100-file diff at sympy's size, and at ten times that.

    python -m benchmarks.selection_speed

The tree and the edits are sympy's own. The footprints are simulated: each file imports 500 of the modules, and runs
2,000 functions.
"""

import random
import time
from collections import defaultdict
from collections.abc import Callable

from benchmarks._faults import BODIES, Fault, apply, in_source
from benchmarks._suites import suite
from bot.local.worktree import Worktree
from runners.footprints.choice import select_by_footprints
from runners.footprints.diff import Diff, changed_parts
from runners.footprints.model import Footprint
from runners.selection import all_tests
from runners.settings import TestSettings

CHANGED, IMPORTED, RAN, FUNCTIONS_IN_A_MODULE = 100, 500, 2000, 30


def milliseconds(work: Callable[[], object], rounds: int = 3) -> float:
    def once() -> float:
        began = time.process_time()
        work()
        return 1000 * (time.process_time() - began)

    return min(once() for _ in range(rounds))


def simulated(chance: random.Random, modules: list[str]) -> Footprint:
    imported, ran = chance.sample(modules, IMPORTED), defaultdict[str, set[str]](set)
    for path in chance.choices(imported, k=RAN):
        ran[path].add(f"Class.function_{chance.randrange(FUNCTIONS_IN_A_MODULE)}")
    return Footprint({path: " ".join(ran[path]) for path in imported})


def main() -> None:
    root, chance, settings = suite("sympy"), random.Random(1), TestSettings()
    files = Worktree.around(root).now().files
    tests = all_tests(files, settings)
    modules = [path for path in files if path.endswith(".py") and path not in tests]
    edits: dict[str, tuple[bytes, Fault]] = {}
    for path in chance.sample(modules, len(modules)):
        if len(edits) < CHANGED and (content := (root / path).read_bytes()):
            found = [(path, (content, fault)) for fault in in_source(path, content) if fault.kind in BODIES]
            edits.update(found[-1:])
    parts: dict[str, frozenset[str]] = {}
    compare = milliseconds(
        lambda: parts.update({p: changed_parts(p, c, apply([f], c)) for p, (c, f) in edits.items()}), 1
    )
    footprints = {test: simulated(chance, modules) for test in tests}
    packed = [footprint.pack() for footprint in footprints.values()]
    print(f"Comparing {len(edits)} pairs of sources, once for each pair of blobs: {compare:.0f} ms")
    print(f"Unpacking {len(packed)} footprints: {milliseconds(lambda: list(map(Footprint.unpack, packed))):.0f} ms")
    for scale in (1, 10):
        copies = [f"copy{n}/" if n else "" for n in range(scale)]
        old = {copy + path: entry for copy in copies for path, entry in files.items()}
        changed = {copy + path: names for copy in copies for path, names in parts.items()}
        new = old | dict.fromkeys(changed, "edited")
        known = {
            copy + test: Footprint({copy + path: names for path, names in footprint.modules.items()})
            for copy in copies
            for test, footprint in footprints.items()
        }
        took = milliseconds(
            lambda o=old, n=new, c=changed, k=known: select_by_footprints(Diff.between(o, n, c), k, settings)
        )
        print(f"Selecting among {len(known):,} test files for {len(changed):,} of {len(old):,} files: {took:.0f} ms")


if __name__ == "__main__":
    main()
