"""Running a job's orders on this host. It knows no server: a courier brings the code and takes the results."""

import asyncio
import os
import stat
import time
from collections.abc import Iterable, Mapping
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import BinaryIO, Protocol

from runners import chips, signatures
from runners.agent import products
from runners.agent.archives import walk
from runners.agent.errors import BadCode, BadRules, MachineFault, StaleBuild
from runners.agent.file_monitor import keep_tracked_files
from runners.agent.host import Host
from runners.agent.launcher import Launch
from runners.agent.sandbox import Folders
from runners.agent.shadowing import find_shadowed_change
from runners.agent.stage import Scene, Stage, launch_for
from runners.agent.warm import NeedsFreshInterpreter, NeedsNewParent, Process, read_job_file
from runners.agent.workspaces import Supplies, Workspace
from runners.footprints.kernel_reads import KernelReads
from runners.footprints.trail import footprint_of, list_external_packages
from runners.protocol import (
    HEADLINE_LENGTH,
    MAX_BUILD_READS,
    Job,
    Order,
    Problem,
    Result,
    Status,
    Step,
    decode_path,
    encode_path,
)
from runners.settings import CPU
from runners.transcript import Transcript

CANN_LOG_BYTES, CANN_LOG_ENTRIES = 1 << 20, 200
MOST_STARTS = 3


class Courier(Protocol):
    async def fetch(self, root: Path) -> Supplies: ...

    async def deliver(self, product: Path) -> None: ...

    def following(self, index: int, log: Path) -> AbstractAsyncContextManager[None]: ...

    async def report(self, index: int, result: Result) -> bool:
        """Returns whether to go on to the next order."""


def _failure(problem: Problem, why: object) -> Result:
    return Result(problem=problem, headline=str(why).encode(errors="replace").decode()[:HEADLINE_LENGTH])


def _cann_errors(folder: Path) -> str:
    """The real cause of a device's error is often only in CANN's own log."""
    lines: list[bytes] = []
    # The job may have made any of it unreadable, and that is no fault of the machine.
    with suppress(OSError):
        for path, status in () if folder.is_symlink() else islice(walk(folder), CANN_LOG_ENTRIES):
            if stat.S_ISREG(status.st_mode) and len(lines) < 40:
                with (folder / path).open("rb") as file:
                    lines += [line[:500] for line in file.read(CANN_LOG_BYTES).splitlines() if b"[ERROR]" in line]
    return b"\n".join(lines[:40]).decode(errors="replace")


def _create_spec(host: Host, job: Job, order: Order, folders: Folders) -> dict[str, object]:
    task, recipe, launcher = order.task, order.recipe, host.launcher
    root = launcher.sandbox.inside(folders).code
    return {
        "root": str(root),
        "file": str(root / decode_path(order.path or task.name)),
        "style": {Step.DISCOVER: "list", Step.COLLECT: "collect"}.get(task.step, recipe.style),
        "fresh": recipe.fresh_interpreter or not task.step.runs_tests,
        "is_discovered": order.is_discovered,
        "imports_suite": task.imports_suite,
        "requires_tests": order.requires_tests,
        "prerequisites": [],
        "uses_coverage": False,
        "args": [launcher.fill(word, folders, task.cards) for word in recipe.args],
        "cards": task.cards,
        "fewest_cards": recipe.cards,
        "chip": host.held(job)[0].chip,
        "words": {CPU: None, chips.HOST: []}.get(job.soc, chips.words_for(job.soc)),
        "classes": task.classes,
        "other_than": task.other_than,
        "tests": task.tests,
        "generic_apart": task.generic_apart,
        "disabled_tests": job.disabled_tests and str(root / job.disabled_tests),
        "done": [],
    }


@dataclass
class _Attempt:
    """One order, on slots that are held."""

    host: Host
    job: Job
    order: Order
    stage: Stage
    log: BinaryIO
    killed: bool = False
    doubts_device: bool = False

    async def _process(
        self, scene: Scene, seconds: float, options: Mapping[str, object]
    ) -> tuple[Process, KernelReads]:
        spec, open_log = (
            {**_create_spec(self.host, self.job, self.order, scene.folders), **options},
            scene.parent.open_log,
        )
        if not self.host.launcher.shares_checkout:
            self.host.seat.discard(open_log)
        # An open is logged before it happens. In this order, no logged open can cancel out another reader's.
        with scene.monitor.record() as accesses:
            start = open_log.stat().st_size if open_log.is_file() else 0
            process = await scene.parent.run(spec, self.log, seconds)
            reported = read_job_file(open_log, start)
        counts = (accesses.open_counts, accesses.directory_open_counts)
        if process.ending.code and (
            errors := await asyncio.to_thread(_cann_errors, scene.folders.scratch / "cann-log")
        ):
            self.log.write(f"\nErrors in CANN's log:\n{errors}\n".encode())
            self.doubts_device = self.doubts_device or bool(signatures.machine_sign(errors))
        return process, KernelReads(*counts, accesses.is_complete, reported, scene.workspace.links)

    def _keep_installed(self, origins: Mapping[str, str]) -> dict[str, str]:
        """Return those of `origins` that exist on the host. A sandbox shows the job only its environment's files."""
        visible = ["/usr", *self.host.environments[self.job.environment].folders(), *self.host.options.mounts]
        prefixes = tuple(f"{each}/" for each in visible) if self.host.launcher.sandbox.isolates else ("/",)
        inside = {name: file for name, file in origins.items() if os.path.normpath(file).startswith(prefixes)}
        return {name: file for name, file in inside.items() if Path(file).is_file()}

    async def _processes(self) -> Result:
        transcript = Transcript(None if self.job.soc == CPU else self.order.task.cards, self.order.test_edits)
        scene = await self.stage.set_for(self.order)
        began = time.monotonic()
        runs_tests, origins = self.order.task.step.runs_tests, dict[str, str]()
        while True:
            done, remaining_seconds = list(transcript.cases), self.order.recipe.timeout - (time.monotonic() - began)
            process, reads = await self._process(scene, remaining_seconds, transcript.restart_options | {"done": done})
            origins |= list_external_packages(process.trail)
            if not await asyncio.to_thread(transcript.add, process.report, process.ending, runs_tests=runs_tests):
                break
            self.log.write(b"\nThe remaining tests run in a fresh process.\n")
            scene = await self.stage.set_for(self.order)
        result = await asyncio.to_thread(transcript.result, time.monotonic() - began)
        self.killed = process.ending.stopped_for is not None
        starved = any(case.status is Status.STARVED for case in result.cases)
        self.doubts_device = self.doubts_device or transcript.troubled or starved
        changed = dict.fromkeys(map(decode_path, self.job.changed if runs_tests else ()))
        origins = await asyncio.to_thread(self._keep_installed, origins if changed else {})
        if shadowed := await asyncio.to_thread(find_shadowed_change, scene.workspace.root, changed, origins):
            return _failure(Problem.SHADOWED, shadowed).model_copy(update={"seconds": result.seconds})
        whole = not (transcript.troubled or done) and result.problem in (None, Problem.COLLECTION, Problem.EMPTY)
        if not whole or not runs_tests:
            return result
        footprint = await asyncio.to_thread(footprint_of, process.trail, reads, scene.workspace.copies)
        return result.model_copy(update={"footprint": footprint and await asyncio.to_thread(footprint.pack)})

    async def test(self) -> Result:
        for _ in range(MOST_STARTS):
            try:
                return await self._processes()
            except NeedsNewParent:
                await self.stage.clear()
            except NeedsFreshInterpreter:
                self.log.write(b"\nThis file sets up its own imports, so it starts again in a new interpreter.\n")
                recipe = self.order.recipe.model_copy(update={"fresh_interpreter": True})
                self.order = self.order.model_copy(update={"recipe": recipe})
        return _failure(Problem.CRASH, "It could not be started, even in a new interpreter.")

    def _launch(self, folders: Folders) -> Launch:
        launch = launch_for(self.host, self.job, self.order, folders)
        variables = dict(launch.variables)
        if self.order.task.step is Step.CHECK:
            lines = (os.fsencode(decode_path(path)) + b"\n" for path in self.job.changed)
            (folders.scratch / "changed").write_bytes(b"".join(lines))
            self.host.seat.hand_over(folders.scratch / "changed")
            variables["DUKOU_CHANGED_FILES"] = str(self.host.launcher.sandbox.inside(folders).scratch / "changed")
        command = ["bash", "-o", "pipefail", "-ec", self.order.recipe.command]
        return replace(launch, command=command, log=self.log, variables=variables)

    async def run_command(self, workspace: Workspace) -> Result:
        seat, began = self.host.seat, time.monotonic()
        with seat.scratch() as scratch:
            ending = await self.host.launcher.run(self._launch(Folders(workspace.root, scratch, seat.kit)))
        problem, why = ending.stopped_for, ending.why
        if ending.code and not problem:
            problem, why = Problem.COMMAND, f"The command {ending.how}."
        detail = ending.detail if problem else ""
        return Result(seconds=time.monotonic() - began, problem=problem, headline=why, detail=detail)

    async def run_build(self, workspace: Workspace, courier: Courier) -> Result:
        root, outputs = workspace.root, self.order.recipe.outputs
        source_hashes = await asyncio.to_thread(products.hash_sources, root, workspace.tracked, outputs)
        await workspace.mark_indexes_fresh()
        async with workspace.open_monitor() as monitor:
            with monitor.record() as accesses:
                result = await self.run_command(workspace)
        accesses = keep_tracked_files(accesses, root, workspace.blobs)
        if result.problem:
            return result
        tree = products.BuildTree(root, workspace.tracked, workspace.blobs, source_hashes, accesses)
        product = self.host.seat.fresh()
        try:
            if origins := await asyncio.to_thread(products.pack, tree, outputs, product, self.host.options.limits.disk):
                await courier.deliver(product)
                paths = [encode_path(os.fsencode(path)) for path in origins.read]
                is_known = accesses.is_complete and len(paths) <= MAX_BUILD_READS
                return result.model_copy(update={"build_reads": tuple(paths) if is_known else None})
            failure = _failure(Problem.COMMAND, "The build made no file that matches `outputs`.")
        except BadCode as error:
            failure = _failure(Problem.LIMIT, f"The build's outputs cannot be kept. {error}")
        finally:
            self.host.seat.discard(product)
        return failure.model_copy(update={"seconds": result.seconds})


def _machine_sign(result: Result) -> str:
    failures = (f"{case.headline}\n{case.detail}" for case in result.cases if case.status is Status.FAILED)
    return next(filter(None, map(signatures.machine_sign, [result.headline, result.detail, *failures])), "")


async def _whose_fault(attempt: _Attempt, result: Result) -> Result:
    host, job, sign = attempt.host, attempt.job, await asyncio.to_thread(_machine_sign, result)
    if attempt.killed or sign or attempt.doubts_device:
        await attempt.stage.clear()
    if attempt.killed:
        await host.devices.recover(job.soc, job.slots)
    if sign:
        await host.launcher.examine(host.environments[job.environment])
    if (sign or attempt.doubts_device) and not host.launcher.trouble:
        await host.devices.examine(job.soc, job.slots)
    if (result.failed or attempt.doubts_device) and (trouble := host.trouble(job)):
        return _failure(Problem.MACHINE, trouble).model_copy(update={"seconds": result.seconds})
    return result.model_copy(update={"suspect": sign})


async def _carry_out(attempt: _Attempt, courier: Courier) -> Result:
    if attempt.order.task.step not in (Step.CHECK, Step.BUILD):
        return await attempt.test()
    async with attempt.host.workspaces.clean(attempt.job.workspace, courier.fetch) as workspace:
        is_build = attempt.order.task.step is Step.BUILD
        return await (attempt.run_build(workspace, courier) if is_build else attempt.run_command(workspace))


def _check_fingerprint(host: Host, job: Job) -> None:
    if job.fingerprint and host.refresh_platform(job.environment).fingerprint != job.fingerprint:
        raise MachineFault(f"The packages of the environment {job.environment!r} changed after the job was assigned.")


async def _run_order(host: Host, job: Job, index: int, order: Order, stage: Stage, courier: Courier) -> Result:
    path = host.seat.fresh()
    try:
        if trouble := host.trouble(job):
            raise MachineFault(trouble)
        _check_fingerprint(host, job)
        with path.open("wb", buffering=0) as output:
            attempt = _Attempt(host, job, order, stage, output)
            async with courier.following(index, path):
                result = await _carry_out(attempt, courier)
        _check_fingerprint(host, job)
        # With the last report, the slots are free to be leased again.
        if index + 1 == len(job.orders):
            await stage.clear()
        return await _whose_fault(attempt, result)
    except BadCode as error:
        return _failure(Problem.SOURCE, error)
    except BadRules as error:
        return _failure(Problem.RULES, error)
    except StaleBuild as error:
        return _failure(Problem.MACHINE, error).model_copy(update={"stale_build": True})
    except (MachineFault, OSError) as error:
        if isinstance(error, OSError):
            await host.launcher.examine(host.environments[job.environment])
        return _failure(Problem.MACHINE, error)
    except Exception as error:
        import structlog  # It takes as long to import as all else that `dukou test` needs.

        structlog.get_logger().exception("an order failed inside the runner", name=order.task.name)
        return _failure(Problem.MACHINE, f"The runner failed with {type(error).__name__}. Its log has more.")
    finally:
        host.seat.discard(path)


async def run_job(host: Host, job: Job, courier: Courier, orders: Iterable[Order] | None = None) -> None:
    """`orders` takes the place of the job's own, where several slots draw on one supply."""
    async with host.devices.holding(job.soc, job.slots):
        try:
            async with Stage(host, job, courier.fetch) as stage:
                for index, order in enumerate(job.orders if orders is None else orders):
                    result = await _run_order(host, job, index, order, stage, courier)
                    if result.problem is Problem.MACHINE:
                        await stage.clear()
                    if not await courier.report(index, result):
                        break
        except asyncio.CancelledError:
            await host.devices.recover(job.soc, job.slots)
            raise
