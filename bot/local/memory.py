"""From the runs that were kept, to the footprints that hold now."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache

from bot.local.store import Run, Store
from bot.local.worktree import LINK, Files, Worktree, identify
from runners.footprints.choice import carried
from runners.footprints.diff import Diff, changed_parts, worth_reading
from runners.footprints.model import Footprint
from runners.footprints.reach import Reach
from runners.footprints.sources import LARGEST_SOURCE
from runners.protocol import Result
from runners.settings import TestSettings


class Memory:
    def __init__(self, worktree: Worktree, store: Store, settings: TestSettings) -> None:
        self._worktree, self._store, self._settings = worktree, store, settings
        self._unpack = cache(Footprint.unpack)
        self._parts: dict[tuple[str, str], frozenset[str]] = {}
        # What tests left behind is no change, unless someone has edited it since.
        left: dict[str, str | None] = store.note("litter", shared=True) or {}
        self._litter = frozenset(path for path, entry in left.items() if entry == identify(worktree.root / path))
        self.snapshot = worktree.now(self._litter)
        self._sources = self._unstaged_sources()

    def _unstaged_sources(self) -> dict[str, bytes]:
        files, sources = self.snapshot.files, {}
        for path in worth_reading(dict.fromkeys(self.snapshot.unstaged), files, self._settings):
            with suppress(OSError):
                if (self._worktree.root / path).stat().st_size <= 16 * LARGEST_SOURCE:
                    sources[files[path]] = (self._worktree.root / path).read_bytes()
        return sources

    def diff(self, old: Files, new: Files) -> Diff:
        pairs = {path: (old[path], new[path]) for path in worth_reading(old, new, self._settings)}
        pairs = {path: (was, now) for path, (was, now) in pairs.items() if was.split()[0] == now.split()[0]}
        unread = {path: pair for path, pair in pairs.items() if pair not in self._parts}
        wanted = {entry: path for path, pair in unread.items() for entry in pair if not entry.startswith(LINK)}
        contents = {entry: self._sources.get(entry) or self._store.source(entry) for entry in wanted}
        contents |= self._worktree.contents({entry: wanted[entry] for entry in wanted if contents[entry] is None})
        for path, pair in unread.items():
            before, after = map(contents.get, pair)
            if before is not None and after is not None:
                self._parts[pair] = changed_parts(path, before, after)
        return Diff.between(old, new, {path: self._parts[pair] for path, pair in pairs.items() if pair in self._parts})

    def _notice_ignored_files(self, newly_used: Iterable[str] = ()) -> None:
        """Tests also use what git ignores, such as a built extension. A change there is in no diff."""
        was: dict[str, str | None] = self._store.note("ignored") or {}
        paths = {*was, *newly_used} - self.snapshot.files.keys()
        now = {path: identify(self._worktree.root / path) for path in paths}
        old, new = ({path: side[path] for path in was.keys() & paths if side[path]} for side in (was, now))
        if old != new:
            reach = Reach(Diff.between(old, new, {}), self._settings)
            reached = (run for run in self._store.runs() if any(reach.reasons(run.test, self._unpack(run.footprint))))
            self._store.keep(replace(run, footprint=self._unpack(run.footprint).stale().pack()) for run in reached)
        if now != was:
            self._store.set_note("ignored", now)

    def _holding(
        self, runs: Iterable[Run], files: Files, others: Mapping[str, Footprint], tests: Collection[str]
    ) -> list[Run]:
        by_tree = defaultdict[str, list[Run]](list)
        for run in runs:
            by_tree[run.tree].append(run)
        holding: list[Run] = []
        for tree, group in by_tree.items():
            own = {run.test: self._unpack(run.footprint) for run in group}
            if (recorded_on := self._store.tree(tree)) != files:
                own = carried({**others, **own}, own, self.diff(recorded_on, files), self._settings, tests)
            holding += (run for run in group if not own[run.test].doubt)
        return holding

    def footprints(self, base: Files, tests: Collection[str]) -> dict[str, Footprint]:
        """One that holds for the working tree serves as well: a file that a change misses runs alike on both sides."""
        self._notice_ignored_files()
        present = (run for run in self._store.runs() if run.test in base or run.test in self.snapshot.files)
        runs = sorted(present, key=lambda run: not run.settled)
        known = {run.test: self._unpack(run.footprint) for run in runs if run.settled}
        known |= {run.test: self._unpack(run.footprint) for run in runs if run.test not in known}
        holding: dict[str, Run] = {}
        for settled, files in ((True, base), (False, base), (False, self.snapshot.files)):
            candidates = (run for run in runs if run.settled == settled and run.test not in holding)
            found = self._holding(candidates, files, known, tests)
            holding |= {run.test: run for run in found}
            if files is base and found:
                tree = self._store.keep_tree(base, {})
                self._store.keep(
                    replace(run, settled=True, tree=tree) for run in found if (run.settled, run.tree) != (True, tree)
                )
                self._store.forget((run.test for run in found if not settled), settled=False)
        self._store.commit()
        latest = {run.test: run for run in runs}
        return {
            test: self._unpack(holding[test].footprint) if test in holding else self._unpack(run.footprint).stale()
            for test, run in latest.items()
        }

    def seconds(self) -> dict[str, float]:
        return {run.test: run.seconds for run in self._store.runs()}

    def before_running(self) -> None:
        files = self.snapshot.files
        last = self._store.note("last files", shared=True) or {}
        self._worktree.forget_bytecode(
            path for path, entry in files.items() if last.get(path, entry) != entry or path in self.snapshot.unstaged
        )
        self._store.set_note("last files", files, shared=True)
        self._store.commit()

    def remember(self, results: Mapping[str, Result], *, afresh: bool) -> None:
        before, after = self.snapshot, self._worktree.now(self._litter)
        litter = {path for path in after.untracked - before.files.keys() if not path.endswith(".py")}
        left = {path: entry for path in self._litter | litter if (entry := identify(self._worktree.root / path))}
        self._store.set_note("litter", left, shared=True)
        packed = {test: result.footprint for test, result in results.items() if result.footprint}
        footprints = {test: self._unpack(text) for test, text in packed.items()}
        self._notice_ignored_files(
            {path for each in footprints.values() for path in (*each.modules, *each.read, *each.probed)}
        )
        # Whoever edits a file during a run leaves us not knowing which version ran.
        edits = Reach(
            Diff.between(before.files, {p: e for p, e in after.files.items() if p not in litter}, {}), self._settings
        )
        packed |= {test: each.stale().pack() for test, each in footprints.items() if any(edits.reasons(test, each))}
        tree = self._store.keep_tree(before.files, self._sources)
        self._store.forget(results, settled=False)
        self._store.forget(results if afresh else (), settled=True)
        self._store.keep(Run(test, False, tree, text, results[test].seconds) for test, text in packed.items())
        self._store.sweep()
        self._worktree.hide(after.bytecode)
