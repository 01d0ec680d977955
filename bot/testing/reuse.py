"""Finding the passes of a PR's earlier runs that hold for the tree that it has now."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from bot.git.process import GitError
from bot.testing.contents import Contents, aside
from bot.testing.footprints import FootprintShelf
from runners import globs
from runners.evidence import Change, Known, Record, is_pass, records, spoiled
from runners.findings import Blame
from runners.fleet import Fleet
from runners.ledger import FileSpec, Opened, Outcome
from runners.placing import judge_file
from runners.planning import Planner
from runners.protocol import Step


@dataclass(frozen=True, slots=True)
class Past:
    """An earlier run, as it stood at one moment."""

    opened: Opened
    length: int
    files: dict[str, FileSpec]
    passes: dict[str, tuple[Outcome, ...]]
    checks: dict[str, Outcome]
    failed: frozenset[str]
    records: dict[str, Record]
    rebuilt: bool
    own_builds: tuple[Outcome, ...]
    """The successful builds of its head."""
    unexplained: dict[str, tuple[Outcome, ...]]
    """By file, the failures that a pass on another base would not explain."""

    @classmethod
    def of(cls, planner: Planner) -> Past:
        ledger = planner.ledger
        passes = {
            path: each for path, each in ledger.outcomes.items() if is_pass(planner.judgement(ledger.files[path]))
        }
        checks = {o.task.name: o for o in ledger.commands if o.task.step is Step.CHECK and not o.machines_fault}
        every = ledger.every_outcome()
        failed = frozenset(o.task.name for o in every if o.result.failed and not o.machines_fault).difference(passes)
        return cls(
            ledger.opened,
            ledger.length,
            dict(ledger.files),
            passes,
            checks,
            failed,
            records(planner),
            bool(ledger.rebuilds),
            tuple(
                o for o in ledger.commands if (o.task.step, o.task.lane) == (Step.BUILD, "head") and not o.result.failed
            ),
            {path: each for path in ledger.files.keys() - passes if (each := _list_unexplained(planner, path))},
        )


def _list_unexplained(planner: Planner, path: str) -> tuple[Outcome, ...]:
    if not (failed := planner.ledger.list_failed_outcomes(path)):
        return ()
    judgement = planner.judgement(planner.ledger.files[path])
    # On top of other PRs in the queue, a persistent failure may be theirs.
    suspicious = {Blame.INTERMITTENT} if planner.ledger.opened.ahead else {Blame.INTERMITTENT, Blame.PR, Blame.UNSTEADY}
    return failed if judgement.wanted or any(finding.blame in suspicious for finding in judgement.findings) else ()


@dataclass(slots=True)
class Salvage:
    files: dict[str, FileSpec] = field(default_factory=dict)
    """Those that reuse a pass, or say why they cannot."""
    outcomes: list[Outcome] = field(default_factory=list)
    logs: list[tuple[str, str]] = field(default_factory=list)
    """The folder and the name of each outcome's log."""

    def take(self, past: Past, outcomes: Iterable[Outcome]) -> None:
        for outcome in outcomes:
            self.outcomes.append(outcome.model_copy(update={"reused": True}))
            self.logs.append((past.opened.secret, outcome.log))


def _is_current(outcomes: Iterable[Outcome], fleet: Fleet, environment: str) -> bool:
    return not any(fleet.upgraded(environment, o.where.soc, o.where.fingerprint, o.at) for o in outcomes)


def _check_holds(name: str, past: Past, now: Opened, changed: Iterable[str]) -> bool:
    """A check is shown the PR's changed paths, so it must have seen them all."""
    paths = now.settings.checks[name].paths
    unseen = set(now.changed).difference(past.opened.changed)
    return name in past.checks and not globs.among(paths, [*changed, *unseen])


def _as_it_ran(file: FileSpec, then: FileSpec) -> FileSpec:
    """Outcomes answer the tasks into which the file was divided at the time."""
    return file.model_copy(
        update={
            name: getattr(then, name)
            for name in (
                "parts",
                "may_be_generic",
                "known_needs",
                "omitted",
                "baselines",
                "other_environments",
                "earlier_failures",
            )
        }
    )


class Reuse:
    def __init__(self, contents: Contents, shelf: FootprintShelf) -> None:
        self._contents, self._shelf = contents, shelf

    async def spoiled(self, files: Sequence[str], past: Past, change: Change, known: Known) -> Mapping[str, str]:
        own = await self._shelf.load({path: past.records[path] for path in files if path in past.records})
        return await aside(partial(spoiled, files, change, known, own, past.opened.settings))

    async def salvage(
        self,
        now: Opened,
        files: Iterable[FileSpec],
        checks: Iterable[str],
        pasts: Iterable[Past],
        known: Known,
        fleet: Fleet,
    ) -> Salvage:
        """`pasts` has the latest run first. No pass is taken from before a failure, or from before a `rebuild`."""
        scope, environment = self._contents.scope_of(now), now.settings.environment
        found, wanted, unchecked = Salvage(), {file.path: file for file in files}, set(checks)
        cleared = set[str]()
        for past in pasts:
            if (past.opened.branch, past.opened.settings) != (now.branch, now.settings):
                continue
            is_same_change = now.change_digest and past.opened.change_digest == now.change_digest
            for path in (wanted.keys() & past.unexplained.keys()) - cleared if is_same_change else ():
                found.files[path] = wanted[path].model_copy(update={"earlier_failures": past.unexplained[path]})
                found.logs += ((past.opened.secret, outcome.log) for outcome in past.unexplained[path])
            cleared.update(past.passes)
            wanted = {
                path: file for path, file in wanted.items() if path not in past.failed and path not in past.unexplained
            }
            unchecked -= past.failed
            passed = [p for p in wanted if p in past.passes and _is_current(past.passes[p], fleet, environment)]
            if passed or unchecked.intersection(past.checks):
                try:
                    change = await self._contents.change(scope, past.opened.head.tree, now.head.tree)
                except GitError:
                    # A rebuilt mirror has lost the trees that we made.
                    break
                blamed = await self.spoiled(passed, past, change, known)
                for path in passed:
                    as_it_ran = _as_it_ran(wanted[path], past.files[path])
                    if path in blamed:
                        found.files.setdefault(path, wanted[path].model_copy(update={"again": blamed[path]}))
                    elif not judge_file(as_it_ran, past.passes[path]).blocks:
                        found.files[path] = as_it_ran
                        found.take(past, past.passes[path])
                        del wanted[path]
                held = {name for name in unchecked if _check_holds(name, past, now, change.diff.changed)}
                found.take(
                    past, (past.checks[n] for n in sorted(held) if _is_current([past.checks[n]], fleet, environment))
                )
                unchecked -= held
            if past.rebuilt:
                break
        return found
