"""Whether selection misses a fault, and how much of the suite it runs, for 200 faults in each of two real projects.

    python -m benchmarks.recall [PROJECT...]

To look for misses, each test file runs once with every fault injected that did not select it: it must fare as it does
with none. To see whether a fault is one that the suite notices, it is injected alone and up to two selected files run.
"""

import asyncio
import itertools
import statistics
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from os import environ
from pathlib import Path

from benchmarks._faults import BODIES, SHARES, Fault, apply, faults
from benchmarks._suites import PYTHON, WITHOUT_TESTMON, recorded
from bot.local.host import load_environment, open_local_host
from bot.local.memory import Memory
from bot.local.project import find_tests, load_settings
from bot.local.running import run_orders, test_order
from bot.local.session import setup_of
from bot.local.store import open_store
from bot.local.worktree import Files, Worktree
from runners.agent.host import Host
from runners.agent.job.calls import used
from runners.footprints.choice import Footprints, select_by_footprints
from runners.footprints.diff import Diff, changed_parts
from runners.protocol import Order, Problem, Result, Status, Task
from runners.settings import TestSettings

SEED = 2
"""Seed 1, on toolz and boltons, is for tuning."""
TRIED = 2
Trial = tuple[str, Sequence[Fault]]


@dataclass
class Lab:
    worktree: Worktree
    host: Host
    settings: TestSettings
    _clean: dict[str, bytes] = field(default_factory=dict)
    _injected: dict[str, list[Fault]] = field(default_factory=dict)

    def clean(self, path: str) -> bytes:
        return self._clean.setdefault(path, (self.worktree.root / path).read_bytes())

    def inject(self, wanted: Iterable[Fault]) -> None:
        by_path = defaultdict[str, list[Fault]](list)
        for fault in wanted:
            by_path[fault.path].append(fault)
        stale = [path for path in {*by_path, *self._injected} if by_path.get(path) != self._injected.get(path)]
        for path in stale:
            content = apply(by_path.get(path, ()), self.clean(path))
            (self.worktree.root / path).write_bytes(content)
        self.worktree.forget_bytecode(stale)
        self._injected = dict(by_path)

    async def failures(self, trials: Iterable[Trial]) -> list[set[str]]:
        found = []

        def orders() -> Iterator[Order]:
            for test, wanted in trials:
                self.inject(wanted)
                yield test_order(test, self.settings)

        def hear(task: Task, result: Result, log: str) -> None:
            problems = [result.problem] if result.problem not in (None, Problem.EMPTY) else []
            found.append({*problems, *(case.name for case in result.cases if case.status is Status.FAILED)})

        try:
            await run_orders(self.host, orders(), None, (), hear)
        finally:
            self.inject(())
        return found

    async def new_failures(self, trials: Sequence[Trial]) -> list[bool]:
        failed = await self.failures(trials)
        doubted = sorted({test for (test, _), names in zip(trials, failed, strict=True) if names})
        anyway = dict(zip(doubted, await self.failures((test, ()) for test in doubted), strict=True))
        return [bool(names - anyway.get(test, set())) for (test, _), names in zip(trials, failed, strict=True)]


async def misses(lab: Lab, picked: dict[Fault, set[str]], tests: list[str]) -> list[tuple[Fault, str]]:
    trials: list[Trial] = [(test, [fault for fault in picked if test not in picked[fault]]) for test in tests]
    found = []
    while trials:
        failing = [trial for trial, failed in zip(trials, await lab.new_failures(trials), strict=True) if failed]
        found += [(left[0], test) for test, left in failing if len(left) == 1]
        trials = [(test, half) for test, left in failing if len(left) > 1 for half in (left[::2], left[1::2])]
    return found


def show_every_function(
    root: Path, package: str, files: Files, footprints: Footprints, seconds: dict[str, float]
) -> None:
    """The faults favour the rarer kinds of function. This takes each function once."""
    shares, settings = [], TestSettings()
    for path in files:
        if path.startswith(f"{package}/") and path.endswith(".py") and "/tests/" not in path:
            for name in set(used(compile((root / path).read_bytes(), path, "exec"), lambda _: True, set())):
                diff = Diff({path: frozenset([name])}, frozenset(), files)
                picked = select_by_footprints(diff, footprints, settings, seconds).files
                shares.append(sum(map(seconds.__getitem__, picked)) / sum(seconds.values()))
    median, mean = statistics.median(shares), statistics.mean(shares)
    print(f"A change to each of its {len(shares):,} functions: a median of {median:.2%}, and a mean of {mean:.2%}")


def likeliest(fault: Fault, tests: Iterable[str], seconds: dict[str, float]) -> list[str]:
    stem = Path(fault.path).stem
    return sorted(tests, key=lambda test: (stem not in test, seconds.get(test, 0)))


def show(shares: dict[Fault, float], noticed: set[Fault], missed: list[tuple[Fault, str]]) -> None:
    groups = {kind: [kind] for kind in SHARES} | {"one function's body": list(BODIES), "all": list(SHARES)}
    print(f"{'':26}{'faults':>7}{'seen to fail':>14}{'files missed':>14}{'share of the time: median':>28}{'mean':>9}")
    for name, kinds in groups.items():
        if costs := [share for fault, share in shares.items() if fault.kind in kinds]:
            failing, lost = sum(fault.kind in kinds for fault in noticed), sum(f.kind in kinds for f, _ in missed)
            print(
                f"{name:26}{len(costs):7}{failing:14}{lost:14}{statistics.median(costs):28.2%}{statistics.mean(costs):9.2%}"
            )
    for fault, test in missed:
        print(f"MISSED: {test} fails with the {fault}")


async def measure(name: str, seed: int) -> None:
    worktree, environment = Worktree.around(recorded(name)), await load_environment(PYTHON)
    # A fault may make a test loop for ever.
    settings = load_settings(worktree.root, worktree.root, "").model_copy(update={"timeout": 300})
    async with AsyncExitStack() as stack:
        store = stack.enter_context(open_store(worktree.own_folder, setup_of(environment, settings)))
        memory = Memory(worktree, store, settings)
        files = memory.snapshot.files
        host = await stack.enter_async_context(open_local_host(worktree, files, environment, 1))
        lab = Lab(worktree, host, settings)
        tests = await find_tests(host, worktree.root, store, files, settings)
        footprints, seconds = memory.footprints(files, tests), memory.seconds()
        picked = {}
        for fault in faults(worktree.root, name, files, set(tests), seed):
            path, old = fault.path, lab.clean(fault.path)
            parts = {path: changed_parts(path, old, apply([fault], old))} if path.endswith(".py") else {}
            picked[fault] = set(
                select_by_footprints(Diff.between(files, files | {path: ""}, parts), footprints, settings, tests).files
            )
        total = sum(seconds.values())
        shares = {fault: sum(seconds.get(test, 0) for test in picked[fault]) / total for fault in picked}
        unknown = sum(test not in footprints or bool(footprints[test].doubt) for test in tests)
        print(f"\n{name}: {len(tests)} test files, {unknown} of them with an unknown footprint", flush=True)
        show_every_function(worktree.root, name, files, footprints, seconds)
        missed = await misses(lab, picked, tests)

        noticed: set[Fault] = set()
        for turn in range(TRIED):
            left = [fault for fault in picked if fault not in noticed and len(picked[fault]) > turn]
            failed = await lab.new_failures([(likeliest(f, picked[f], seconds)[turn], [f]) for f in left])
            noticed.update(itertools.compress(left, failed))
    show(shares, noticed, missed)


def main() -> None:
    environ.update(WITHOUT_TESTMON, PYTHONDONTWRITEBYTECODE="")
    for name in sys.argv[1:] or ("networkx", "pygments"):
        asyncio.run(measure(name, SEED if name in ("networkx", "pygments") else 1))


if __name__ == "__main__":
    main()
