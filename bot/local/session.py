"""One run of `dukou test`."""

import asyncio
import math
import os
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

import click

from bot.errors import UserError
from bot.local.host import load_environment, open_local_host
from bot.local.memory import Memory
from bot.local.project import find_tests, load_settings
from bot.local.running import run_check, run_collection, run_orders, test_order
from bot.local.screen import Progress, explain, say
from bot.local.store import open_store
from bot.local.worktree import Files, Worktree
from runners import globs
from runners.agent.environments import Environment
from runners.agent.host import Host
from runners.discovery import has_duplicate_names, may_break_collection
from runners.footprints.choice import select_by_footprints
from runners.footprints.diff import disabled_list
from runners.footprints.importers import importable_tests
from runners.footprints.model import RECORDER_VERSION
from runners.footprints.reach import is_native_file
from runners.planning import digest
from runners.protocol import Problem, Result, Status, Step, Task
from runners.rule_changes import lacks_test_files
from runners.selection import list_changed_sources
from runners.settings import TestSettings
from runners.signatures import is_missing_name

_SHAPES_A_RUN = {"style", "cwd", "env", "args", "overrides", "disabled_tests"}


@dataclass(frozen=True, slots=True)
class Request:
    base: str | None
    everything: bool
    dry_run: bool
    cpu_slots: int | None
    python: str | None


@dataclass(frozen=True, slots=True)
class _Plan:
    files: list[str]
    remarks: list[str]
    reasons: dict[str, str] = field(default_factory=dict)
    checks: tuple[str, ...] = ()
    changed: tuple[str, ...] = ()
    changed_sources: tuple[str, ...] = ()
    collects_suite: bool = False


def setup_of(environment: Environment, settings: TestSettings) -> str:
    return digest(environment.platform().fingerprint, settings.model_dump(include=_SHAPES_A_RUN), RECORDER_VERSION)


def _for_change(
    worktree: Worktree, memory: Memory, name: str, base: Files, tests: list[str], settings: TestSettings
) -> _Plan:
    diff, footprints = memory.diff(base, memory.snapshot.files), memory.footprints(base, tests)
    if not footprints.keys() >= set(tests):
        diff = replace(diff, importers=worktree.importers_of(importable_tests(diff.changed.keys() & base.keys())))
    selection = select_by_footprints(diff, footprints, settings, tests)
    remarks = [
        f"{len(diff.changed)} path(s) changed since {name}: {len(selection.files)} of {len(tests)} test files needed."
    ]
    if not footprints and selection.files:
        remarks.append("There are no footprints for this environment yet. `dukou test --all` records them.")
    if settings.build and globs.among(settings.build.inputs, diff.changed):
        remarks.append(
            f"The build's inputs changed, and tests use your own build. To renew it: {settings.build.command}"
        )
    reasons = {test: explain(reason, footprints.get(test)) for test, reason in selection.files.items()}
    changed = sorted(path for path in diff.changed if not worktree.is_in_submodule(path))
    checks = tuple(name for name, check in settings.checks.items() if globs.among(check.paths, changed))
    existing = tuple(filter(memory.snapshot.files.__contains__, changed))
    # The contributor's own build may be installed, so native sources say nothing here.
    sources = tuple(path for path in list_changed_sources(diff.changed, settings) if not is_native_file(path))
    collects_suite = may_break_collection(diff.came_or_went, tests, settings)
    return _Plan(sorted(reasons), remarks, reasons, checks, existing, sources, collects_suite)


def _show(plan: _Plan) -> None:
    for remark in (*plan.remarks, *(f"The check {name} would run." for name in plan.checks)):
        say(remark, err=True)
    for test, why in plan.reasons.items():
        say(f"  {test}: {why}", err=True)
    click.echo(b"".join(os.fsencode(test) + b"\n" for test in plan.files), nl=False)


def _should_retry_with_suite(result: Result, *, is_whole_suite: bool) -> bool:
    """A run for a change repeats only the likely kinds of failure, so that most failures are reported at once."""
    headlines = [case.headline for case in result.cases if case.status is Status.FAILED]
    headlines += [result.headline] if result.problem is Problem.COLLECTION else []
    return any(is_whole_suite or is_missing_name(headline) for headline in headlines)


async def _run(
    host: Host, memory: Memory, plan: _Plan, tests: list[str], settings: TestSettings, is_whole_suite: bool
) -> bool:
    for remark in plan.remarks:
        say(remark)
    seconds, progress = memory.seconds(), Progress(len(plan.files) + len(plan.checks), plan.reasons)
    longest_first = sorted(plan.files, key=lambda test: -seconds.get(test, math.inf))
    orders = [test_order(test, settings) for test in longest_first]
    disabled_tests = disabled_list(memory.snapshot.files, settings)
    retries = list[str]()

    def hear(task: Task, result: Result, log: str) -> None:
        if (
            settings.uses_discovery
            and len(tests) > 1
            and _should_retry_with_suite(result, is_whole_suite=is_whole_suite)
        ):
            say(f"{task.name} failed alone. It runs again last, after the import of all test files.")
            retries.append(task.name)
        else:
            progress.hear(task, result, log)

    if orders or plan.checks or plan.collects_suite:
        memory.before_running()
        try:
            for name in plan.checks:
                await run_check(host, name, settings, plan.changed, progress.hear)
            await run_orders(host, orders, disabled_tests, plan.changed_sources, hear)
            for path in retries:
                retry = test_order(path, settings, imports_suite=True)
                await run_orders(host, [retry], disabled_tests, plan.changed_sources, progress.hear)
            if plan.collects_suite:
                progress.add_collection(await run_collection(host, Step.COLLECT, settings))
        finally:
            memory.remember(progress.results, afresh=is_whole_suite)
    progress.conclude({test: seconds.get(test) for test in set(tests).difference(plan.files)})
    # pytest, too, fails a suite without a test.
    is_empty = (
        is_whole_suite and all(result.is_empty for result in progress.results.values()) and bool(progress.results)
    )
    return not progress.failed and not is_empty


def _look_around(request: Request) -> tuple[Worktree, str, Files, TestSettings]:
    worktree = Worktree.around(Path.cwd())
    name, commit = ("", "") if request.everything else worktree.base(request.base)
    settings = load_settings(worktree.root, Path.cwd(), name.removeprefix("origin/").removeprefix("upstream/"))
    return worktree, name, worktree.at(commit) if commit else {}, settings


async def run_tests(request: Request) -> bool:
    """Returns whether all went well."""
    looking = asyncio.get_running_loop().run_in_executor(None, _look_around, request)
    try:
        environment = await load_environment(request.python)
    finally:
        worktree, name, base, settings = await looking
    async with AsyncExitStack() as stack:
        store = stack.enter_context(open_store(worktree.own_folder, setup_of(environment, settings)))
        memory = Memory(worktree, store, settings)
        local_host = open_local_host(worktree, memory.snapshot.files, environment, request.cpu_slots)
        host = await stack.enter_async_context(local_host)
        tests = await find_tests(host, worktree.root, store, memory.snapshot.files, settings)
        if not tests and lacks_test_files(memory.snapshot.files if settings.exclude else (), settings):
            raise UserError("There is no test file here. Check pytest's `testpaths`, or `tests.files` in the rules.")
        if request.everything:
            plan = _Plan(
                tests,
                [f"All {len(tests)} test files."],
                collects_suite=settings.uses_discovery and has_duplicate_names(tests),
            )
        else:
            plan = _for_change(worktree, memory, name, base, tests, settings)
        if request.dry_run:
            _show(plan)
            return True
        return await _run(host, memory, plan, tests, settings, request.everything)
