"""What a candidate changes, what that needs, and what reviewers should be told about it."""

import heapq
import json
import posixpath
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

from bot.git.process import Git, GitError
from bot.testing import trees
from bot.testing.build_reads import get_blob_ids
from bot.testing.contents import Contents, Scope, aside
from bot.testing.submodules import Move, Submodules, declared
from bot.testing.trees import Entry
from handlers.files.kinds import DUKOU_FILE
from handlers.texts import Text, say
from handlers.texts.markup import code, listing
from runners import globs
from runners.build_inputs import ObservedInputs
from runners.discovery import may_break_collection
from runners.evidence import Known, needed
from runners.footprints.choice import Footprints
from runners.footprints.diff import Diff, disabled_list
from runners.ledger import Side
from runners.planning import digest, needs_own_build
from runners.rule_changes import select_affected_checks, select_affected_tests
from runners.selection import PYTEST_FILES, Reason, Selection, Why, all_tests, is_ignored, is_test
from runners.settings import TestSettings

MAY_HOLD_PYTEST_SETTINGS = ("pyproject.toml", "setup.cfg", "tox.ini")
LARGEST_READ = 32 << 20


@dataclass(frozen=True)
class Candidate:
    subject: str
    """The PR's identity. What its code produced serves this subject alone."""
    repo: str
    git: Git
    remote_url: str
    author: str
    base: str
    commit: str
    tree: str
    settings: TestSettings
    branch: str = ""
    ahead: tuple[str, ...] = ()
    """The fully voted PRs that `base` stacks on top of the branch's tip."""
    trusted: str = ""
    """The branch's last reviewed commit, if that is not `base`. Shared builds and submodules' URLs come from it."""
    changes_rules: bool = False
    """The PR changes `tests:`. Its rules file then selects nothing by itself."""
    uses_own_rules: bool = False
    """`settings` are those that the PR proposes."""
    base_settings: TestSettings | None = None
    """With `uses_own_rules`, the target branch's settings, if it has any."""

    @property
    def rules_key(self) -> str:
        parts = (self.settings, self.base_settings) if self.uses_own_rules else (self.settings,)
        return " ".join(each.model_dump_json() if each else "-" for each in parts)

    @property
    def scope(self) -> Scope:
        return Scope(self.repo, self.branch, self.git, self.remote_url, self.trusted or self.base, self.settings)

    async def base_tree(self) -> str:
        return await trees.tree_of(self.git, self.base)


def _side(
    commit: str, tree: str, files: dict[str, Entry], settings: TestSettings, observed: ObservedInputs | None
) -> Side:
    inputs = ""
    if build := settings.build:
        declared_paths = {*globs.among((*build.inputs, "**/.gitattributes"), files), *trees.pins(files)}
        blobs = [(path, *files[path][:2]) for path in sorted(declared_paths)]
        undeclared = observed.list_differences(get_blob_ids(files, settings), declared_paths) if observed else []
        inputs = digest(build.command, build.outputs, settings.env, settings.lfs_exclude, blobs, undeclared)
    return Side(commit=commit, tree=tree, build_inputs=inputs, disabled_tests=disabled_list(files, settings))


def _select(candidate: Candidate, diff: Diff, known: Known, ahead: Sequence[Footprints], tests: list[str]) -> Selection:
    if candidate.changes_rules and DUKOU_FILE in diff.changed:
        diff = replace(diff, changed={**diff.changed, DUKOU_FILE: frozenset()})
    selection = needed(diff, known, ahead, candidate.settings, tests)
    if not candidate.uses_own_rules:
        return selection
    affected = select_affected_tests(diff.paths, tests, candidate.base_settings, candidate.settings)
    return replace(selection, files=dict.fromkeys(affected, Reason(Why.RULES, DUKOU_FILE)) | selection.files)


def _pytest_sections(text: str) -> list[str]:
    kept, inside = [], False
    for line in text.splitlines():
        inside = "pytest" in line if line.startswith("[") else inside
        if inside or line.lstrip().startswith(("pytest.", "tool.pytest")):
            kept.append(line.strip())
    return list(filter(None, kept))


@dataclass(frozen=True)
class Survey:
    candidate: Candidate
    files: dict[str, Entry]
    """With those of submodules."""
    own: dict[str, Entry]
    base_own: dict[str, Entry]
    head: Side
    base: Side
    trusted: Side | None
    changed: frozenset[str]
    selection: Selection
    is_whole: bool
    tests: list[str]
    """All test files that run unasked."""
    added_or_deleted: frozenset[str]
    reconfigured_directories: tuple[str, ...] = ()
    """The directories in which the PR changes a conftest or pytest's settings, each with a final slash."""

    @classmethod
    async def of(
        cls,
        candidate: Candidate,
        contents: Contents,
        known: Known | None = None,
        ahead: Sequence[Footprints] = (),
        *,
        into_submodules: bool = True,
        discovered: Collection[str] | None = None,
    ) -> Self:
        """`discovered` has the files that pytest collects, if the rules leave that to it."""
        scope, settings, base_tree = candidate.scope, candidate.settings, await candidate.base_tree()
        shallow = replace(scope, trusted=None)
        scope, trusted = scope if into_submodules else shallow, None
        new, old = await contents.listing(scope, candidate.tree), await contents.listing(scope, base_tree)
        change = await contents.change(scope, base_tree, candidate.tree)
        known, base_settings = known or Known(), candidate.base_settings or settings
        # The observed inputs belong to one command.
        base_observed = known.build_inputs if base_settings.build == settings.build else None
        if candidate.trusted not in ("", candidate.base):
            tree = await trees.tree_of(candidate.git, candidate.trusted)
            files = (await contents.listing(shallow, tree)).own
            trusted = _side(candidate.trusted, tree, files, base_settings, base_observed)
        tests = await aside(partial(all_tests, new.files, settings, discovered))
        survey = cls(
            candidate,
            new.files,
            new.own,
            old.own,
            _side(candidate.commit, candidate.tree, new.own, settings, known.build_inputs),
            _side(candidate.base, base_tree, old.own, base_settings, base_observed),
            trusted,
            frozenset(change.diff.changed),
            await aside(partial(_select, candidate, change.diff, known, ahead, tests)),
            change.is_whole,
            tests,
            change.diff.came_or_went,
        )
        configs = [path for path in survey.own_changed if await survey._changes_pytest(path)]
        survey = replace(survey, reconfigured_directories=tuple({path[: path.rfind("/") + 1] for path in configs}))
        return survey._require_build() if survey._lacks_build_evidence(known) else survey

    def _lacks_build_evidence(self, known: Known) -> bool:
        """Whether the head must be built, though none of its known inputs changed.

        A runner checks that a build fits the tree when it runs a test on it. With no test, nothing would.
        """
        candidate, settings = self.candidate, self.candidate.settings
        if not settings.build or needs_own_build(self.head, self.base):
            return False
        old = candidate.base_settings
        if candidate.uses_own_rules and (
            not old or (old.build, old.environment) != (settings.build, settings.environment)
        ):
            return True
        return not known.build_inputs and not self.selection.files and bool(self._list_effective_changes())

    def _require_build(self) -> Self:
        build_inputs = digest(self.head.build_inputs, self.head.tree)
        return replace(self, head=self.head.model_copy(update={"build_inputs": build_inputs}))

    def _list_effective_changes(self) -> list[str]:
        exempt = DUKOU_FILE if self.candidate.changes_rules else None
        return [path for path in self.own_changed if path != exempt and not is_ignored(path, self.candidate.settings)]

    @cached_property
    def own_changed(self) -> list[str]:
        return sorted({path for path, _ in self.own.items() ^ self.base_own.items()})

    @property
    def checks(self) -> tuple[str, ...]:
        candidate, checks = self.candidate, self.candidate.settings.checks
        affected = (
            select_affected_checks(candidate.base_settings, candidate.settings) if candidate.uses_own_rules else []
        )
        return tuple(name for name in checks if name in affected or globs.among(checks[name].paths, self.own_changed))

    @property
    def check_paths(self) -> list[str]:
        """The files to give to checks. One that runs only because its rules changed gets its smallest file."""
        files = [path for path, entry in self.own.items() if entry.mode != trees.SUBMODULE]
        paths = set(self.own_changed).intersection(files)
        for check in (self.candidate.settings.checks[name] for name in self.checks):
            if not globs.among(check.paths, self.own_changed):
                paths.update(heapq.nsmallest(1, globs.among(check.paths, files), key=lambda path: self.own[path].size))
        return sorted(paths)

    @property
    def change_digest(self) -> str:
        return digest([(path, self.own.get(path)) for path in self._list_effective_changes()])

    @property
    def collects_suite(self) -> bool:
        return may_break_collection(self.added_or_deleted, self.tests, self.candidate.settings)

    @property
    def moves_pins(self) -> bool:
        """Other than those that the rules ignore."""
        moved = trees.pins(self.own, self.own_changed) | trees.pins(self.base_own, self.own_changed)
        return not all(is_ignored(path, self.candidate.settings) for path in moved)

    @property
    def needed(self) -> bool:
        return bool(self.selection.files or self.checks) or needs_own_build(self.head, self.base)

    @property
    def has_testable_change(self) -> bool:
        """Deleting test files needs no test, even if they are the last."""
        settings = self.candidate.settings
        return any(path in self.own or not is_test(path, settings) for path in self._list_effective_changes())

    @property
    def should_have_tests(self) -> bool:
        return self.candidate.uses_own_rules or self.has_testable_change

    async def _read(self, entry: Entry | None) -> str:
        if entry is None or entry.mode == trees.SUBMODULE or entry.size > LARGEST_READ:
            return ""
        return (await self.candidate.git.run("cat-file", "blob", entry.sha)).decode("utf-8-sig", errors="replace")

    async def _changes_pytest(self, path: str) -> bool:
        if posixpath.basename(path) not in MAY_HOLD_PYTEST_SETTINGS:
            return posixpath.basename(path) in PYTEST_FILES
        before, after = await self._read(self.base_own.get(path)), await self._read(self.own.get(path))
        return _pytest_sections(before) != _pytest_sections(after)

    async def _disabled(self, entry: Entry | None) -> dict[str, object] | None:
        try:
            entries = json.loads(await self._read(entry)) if entry else {}
            return {" ".join(name.split()): value[1:] for name, value in entries.items()}
        except ValueError, AttributeError, TypeError, KeyError, RecursionError:
            return None

    async def _disabled_notes(self) -> list[Text]:
        old, new = self.base_own.get(self.base.disabled_tests or ""), self.own.get(self.head.disabled_tests or "")
        if old == new:
            return []
        path = code(self.head.disabled_tests or self.base.disabled_tests or "")
        before, after = await self._disabled(old) or {}, await self._disabled(new)
        if after is None:
            return [say("report.disabled_unreadable", path=path)]
        added, dropped = after.keys() - before.keys(), sorted(before.keys() - after.keys())
        notes = [say("report.disabled_changed", path=path, disabled=len(added), enabled=len(dropped))]
        notes = notes if added or dropped else []
        if dropped:
            notes.append(say("report.disabled_dropped", names=listing((code(name, 120) for name in dropped), 5)))
        if moved := sum(before[name] != after[name] for name in before.keys() & after.keys()):
            notes.append(say("report.disabled_platforms", path=path, count=moved))
        return notes

    async def content_notes(self) -> list[Text]:
        notes = await self._disabled_notes()
        named = {
            "report.pytest_settings": [path for path in self.own_changed if await self._changes_pytest(path)],
            "report.excluded": self.selection.excluded,
        }
        return notes + [say(key, paths=listing(map(code, paths), 5)) for key, paths in named.items() if paths]

    async def pin_notes(self, submodules: Submodules) -> list[Text]:
        candidate = self.candidate
        old, moved = trees.pins(self.base_own, self.own_changed), trees.pins(self.own, self.own_changed)
        urls = await declared(candidate.git, candidate.trusted or candidate.base, candidate.remote_url) if moved else {}
        notes = []
        for path, pin in moved.items():
            verdict, url = (Move.FORWARD.value, urls[path].url) if path in urls else ("no_url", "")
            try:
                verdict = await submodules.move(url, old.get(path), pin) if url else verdict
            except GitError:
                verdict = "unreachable"
            if verdict != Move.FORWARD:
                notes.append(say(f"report.pin_{verdict}", path=code(path), new=pin[:10], old=old.get(path, "")[:10]))
        return notes[:10]
