"""A host that is ready for jobs: its environments, sandbox, slots and folders."""

import asyncio
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

from runners.agent.devices import Devices
from runners.agent.environments import Environment
from runners.agent.errors import SetupError
from runners.agent.launcher import Launcher
from runners.agent.limits import GB, Limits, size
from runners.agent.mount_namespace import check_mount_namespace
from runners.agent.sandbox import Bubblewrap, Sandbox
from runners.agent.seat import Seat, take_seat
from runners.agent.workspaces import Workspaces
from runners.protocol import HEADLINE_LENGTH, Job, Platform, Slot

CANN_SCRIPT = Path("/usr/local/Ascend/ascend-toolkit/set_env.sh")


@dataclass(frozen=True, slots=True)
class HostOptions:
    work_dir: Path
    cpu_slots: int | None = None
    """None offers the host's NPUs."""
    environments: Mapping[str, Sequence[str]] = field(default_factory=lambda: {"default": [sys.executable]})
    """For each name, an interpreter and the scripts to source for it."""
    sandboxed: bool = True
    host_network: bool = False
    mounts: Sequence[Path] = ()
    host_slots: int = 2
    limits: Limits = field(default_factory=Limits)
    min_free: int = GB
    device_dir: Path = Path("/dev")

    def sandbox(self) -> Sandbox:
        return Bubblewrap(self.mounts, host_network=self.host_network) if self.sandboxed else Sandbox()

    def check_device_access(self) -> None:
        """Call before npu-smi or a set-up script runs. Jobs without a sandbox share the runner's mount namespace."""
        if self.sandboxed and not self.cpu_slots:
            check_mount_namespace(self.device_dir)

    async def environment(self, name: str) -> Environment:
        python, *scripts = self.environments[name]
        usual = [CANN_SCRIPT] if not self.cpu_slots and CANN_SCRIPT.exists() else []
        return await Environment.load(python, [Path(script) for script in scripts] or usual)


@dataclass(frozen=True, slots=True)
class Host:
    options: HostOptions
    seat: Seat
    launcher: Launcher
    environments: Mapping[str, Environment]
    devices: Devices
    workspaces: Workspaces
    platforms: dict[str, Platform] = field(default_factory=dict)
    """What each environment had installed when it was last read."""

    def refresh_platform(self, environment: str) -> Platform:
        platform = self.platforms[environment] = self.environments[environment].platform()
        return platform

    @property
    def short_of_disk(self) -> bool:
        return self.seat.free_bytes() < self.options.min_free

    def slots(self) -> tuple[Slot, ...]:
        trouble = self.launcher.trouble.partition("\n")[0][:HEADLINE_LENGTH]
        if self.short_of_disk:
            trouble = f"The runner's disk has less than {size(self.options.min_free)} free."
        slots = self.devices.slots()
        return tuple(slot.model_copy(update={"trouble": trouble}) for slot in slots) if trouble else slots

    def held(self, job: Job) -> list[Slot]:
        return [slot for slot in self.slots() if slot.soc == job.soc and slot.id in job.slots]

    def trouble(self, job: Job) -> str:
        return next((f"Slot {slot.id}: {slot.trouble}" for slot in self.held(job) if slot.trouble), "")


async def _devices(
    stack: AsyncExitStack, options: HostOptions, launcher: Launcher, environments: Mapping[str, Environment]
) -> Devices:
    if options.cpu_slots:
        return Devices(options.cpu_slots)
    from runners.agent.npus import Npus, discover  # Its logging would slow the start of `dukou test`.

    probers = {name: environment for name, environment in environments.items() if environment.has_torch_npu}
    prober, *_ = (probers or environments).values()
    found = await discover(prober.variables)
    if not probers:
        raise SetupError(
            "No environment has torch_npu, so the devices cannot be probed. Run: pip install 'dukou[npu]', "
            "or name an interpreter that has it with --python."
        )
    npus = Npus(found, launcher, prober, options.host_slots, options.device_dir)
    stack.callback(npus.claims.close)
    await npus.check()
    for name in list(probers)[1:]:
        if trouble := await npus.try_out(probers[name]):
            raise SetupError(f"The environment {name!r} does not work. {trouble} Mend it, or leave it out.")
    return npus


@asynccontextmanager
async def open_host(options: HostOptions) -> AsyncIterator[Host]:
    """Raises SetupError if the host cannot run jobs."""
    options.check_device_access()
    sandbox = options.sandbox()
    async with (
        take_seat(options.work_dir, sandbox.user, alone=not options.cpu_slots, sandboxed=sandbox.isolates) as seat,
        AsyncExitStack() as stack,
    ):
        loaded = await asyncio.gather(*map(options.environment, options.environments))
        launcher = Launcher(seat, sandbox, options.limits)
        for environment in loaded:
            await launcher.prepare(environment)
        environments = dict(zip(options.environments, loaded, strict=True))
        devices = await _devices(stack, options, launcher, environments)
        workspaces = Workspaces(seat, options.limits.disk, most_idle=len(devices.slots()) + 2)
        tidying = asyncio.create_task(seat.keep_tidy())
        try:
            yield Host(options, seat, launcher, environments, devices, workspaces)
        finally:
            tidying.cancel()
