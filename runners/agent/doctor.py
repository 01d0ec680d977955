"""Trying a host as a runner would use it."""

import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from runners import chips
from runners.agent.errors import SetupError
from runners.agent.host import Host, HostOptions, open_host
from runners.agent.limits import size

Line = tuple[bool, str]


def _slot_lines(host: Host) -> list[Line]:
    if host.options.cpu_slots:
        return [(True, f"It would offer {host.options.cpu_slots} CPU slots.")]
    return [
        (not slot.trouble, f"Device {slot.id}, {slot.chip} ({slot.soc}): {slot.trouble or 'it passed the probe.'}")
        for slot in host.devices.slots()
        if slot.soc != chips.HOST
    ]


async def _check(options: HostOptions) -> list[Line]:
    """Each stage is tried without the later ones, so that one fault does not hide another."""
    try:
        # The fallback to no sandbox below would skip this check, and run npu-smi.
        options.check_device_access()
        environment = await options.environment("default")
    except SetupError as error:
        return [(False, str(error))]
    versions = ", ".join(f"{name} {version}" for name, version in environment.platform().versions.items())
    lines = [(True, f"{environment.python} has pytest ({versions}).")]
    if options.sandboxed:
        try:
            async with open_host(replace(options, cpu_slots=1)):
                lines.append((True, "The sandbox starts."))
        except SetupError as error:
            lines.append((False, str(error)))
            options = replace(options, sandboxed=False)
    try:
        async with open_host(options) as host:
            cure = " Free some, or choose another --work-dir." if host.short_of_disk else ""
            free = (not host.short_of_disk, f"The work folder's disk has {size(host.seat.free_bytes())} free.{cure}")
            return [*lines, *_slot_lines(host), *((False, doubt) for doubt in host.devices.doubts), free]
    except SetupError as error:
        return [*lines, (False, str(error))]


async def check_host(
    python: str | Path | None = None,
    work_dir: Path | None = None,
    cpu_slots: int | None = None,
    sandbox: str = "bubblewrap",
    set_env: Sequence[str | Path] = (),
    device_dir: Path = Path("/dev"),
) -> list[Line]:
    """For each thing tried: whether it is well, and what was found or how to mend it."""
    environments = {"default": [str(python or sys.executable), *map(str, set_env)]}
    try:
        if work_dir:
            work_dir.mkdir(parents=True, exist_ok=True)
        folder = tempfile.TemporaryDirectory(dir=work_dir)
    except OSError as error:
        return [(False, f"Cannot write in {work_dir}: {error.strerror}. Choose another --work-dir.")]
    with folder as name:
        return await _check(HostOptions(Path(name), cpu_slots, environments, sandbox != "none", device_dir=device_dir))
