"""A host's NPUs: found with npu-smi, tried through torch_npu, and drained while they are unwell or someone else's."""

import asyncio
import json
import os
from collections import Counter
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import structlog

from runners import chips, smi
from runners.agent.claims import Claims
from runners.agent.devices import NO_NPU, Devices
from runners.agent.driver import find_shared_nodes, list_driver_paths
from runners.agent.environments import Environment
from runners.agent.errors import MachineFault, SetupError
from runners.agent.launcher import Launcher
from runners.agent.programs import output_of
from runners.agent.sandbox import Grant
from runners.protocol import HEADLINE_LENGTH, Slot

log = structlog.get_logger()

SMI_SECONDS = 30
PROBE_SECONDS = 180
HCCL_RECOVERY_SECONDS = 10
CHECKS_BETWEEN_PROBES = 3
UNTRIED = "It has not been probed yet."
CLAIMED = (
    "Another dukou process on this host has it. Stop that one, or divide the devices with ASCEND_RT_VISIBLE_DEVICES."
)
UNENDED = "A job's processes on it could not be ended. Reset the device, or restart the host."


async def discover(variables: Mapping[str, str] = {}) -> list[smi.Device]:
    """The devices that npu-smi lists, or those among them that the runner's ASCEND_RT_VISIBLE_DEVICES names."""
    env = {**os.environ, **variables}
    try:
        (code, info), (_, chip_map) = await asyncio.gather(
            output_of(["npu-smi", "info"], SMI_SECONDS, env), output_of(["npu-smi", "info", "-m"], SMI_SECONDS, env)
        )
    except SetupError as error:
        raise SetupError(f"{error} Install the Ascend driver, or offer CPU slots with --cpu-slots N.") from None
    if code:
        raise SetupError(
            f"`npu-smi info` failed: {info.strip()[-300:]!r}. Put the driver's lib64 folders in LD_LIBRARY_PATH, "
            "and this user in the devices' group."
        )
    try:
        devices = smi.parse(info, chip_map)
    except smi.UnknownOutput as error:
        raise SetupError(f"{error}. Report it to dukou's maintainers, with the whole output.") from None
    if (visible := os.environ.get("ASCEND_RT_VISIBLE_DEVICES")) is None:
        return devices
    if not (chosen := [device for device in devices if str(device.logic) in visible.replace(" ", "").split(",")]):
        raise SetupError(f"ASCEND_RT_VISIBLE_DEVICES={visible!r} names none of this host's devices. Unset it.")
    return chosen


def doubts_about(found: Sequence[smi.Device]) -> list[str]:
    """What the operator should know, though it stops no runner."""
    whole = smi.on_whole_cards(found)
    halves = (
        f"Device {d.logic} is not offered: the other half of its card is missing." for d in found if d not in whole
    )
    return [*{device.guessed for device in found} - {""}, *halves]


def trouble_of(device: smi.Device) -> str:
    if not device.healthy:
        return f"npu-smi gives its health as {device.health}."
    return f"Process {device.processes[0]} is using it." if device.processes else ""


def _finding(device: smi.Device, found: dict[str, Any]) -> str:
    if "error" in found:
        return f"The probe failed: {found['error']}"
    # The two programs may have unrelated names for a chip of no known family.
    if not chips.is_derived_soc(device.soc) and chips.family(found["name"]) != device.soc:
        return f"torch_npu calls it {found['name']}, and npu-smi {device.name}."
    if found["total"] != 4:
        return f"Four ones add up to {found['total']} on it."
    return "More than half of its memory is still held." if found["free"] < found["size"] / 2 else ""


class Npus(Devices):
    def __init__(
        self, found: Sequence[smi.Device], launcher: Launcher, environment: Environment, host_slots: int, nodes: Path
    ) -> None:
        super().__init__(0)
        self._launcher, self._environment, self._host_slots, self._nodes = launcher, environment, host_slots, nodes
        self.claims, self.doubts = Claims(), doubts_about(found)
        self._devices = {device.logic: device for device in smi.on_whole_cards(found)}
        self._names = {device.logic: device.name for device in found}
        self._listed = {
            number: self._unclaimed(number) or trouble_of(device) for number, device in self._devices.items()
        }
        self._probed = dict.fromkeys(self._devices, UNTRIED)
        self._leases, self._checks = Counter[int](), 0
        self._first_seen: dict[int, dict[int, int]] = {}
        """For each device's processes: how many leases it had had by then."""

    def _node(self, number: int) -> Path:
        return self._nodes / f"davinci{self._devices[number].physical}"

    def _unclaimed(self, number: int) -> str:
        return "" if self.claims.take(self._node(number)) else CLAIMED

    def _trouble(self, number: int) -> str:
        unended = UNENDED if self._node(number) in self._launcher.still_held() else ""
        return (unended or self._listed[number] or self._probed[number])[:HEADLINE_LENGTH]

    def slots(self) -> tuple[Slot, ...]:
        npus = (Slot(id=n, soc=d.soc, chip=self._names[n], trouble=self._trouble(n)) for n, d in self._devices.items())
        return (*npus, *(Slot(id=number, soc=chips.HOST) for number in range(self._host_slots)))

    def grant(self, soc: str, ids: Sequence[int]) -> Grant:
        if soc == chips.HOST:
            return super().grant(soc, ids)
        indices = ",".join(map(str, range(len(ids))))
        variables = {
            # In a sandbox the driver numbers the devices that it can see from 0.
            "ASCEND_RT_VISIBLE_DEVICES": indices
            if self._launcher.sandbox.isolates
            else ",".join(map(str, sorted(ids))),
            "SET_NPU_DEVICE": "0",
            "TILE_FWK_DEVICE_ID": "0",
            "TILE_FWK_DEVICE_ID_LIST": indices,
            "PYTEST_AVAILABLE_DEVICES": indices,
        }
        nodes = {node: node.name for node in map(self._node, ids)} | find_shared_nodes(self._nodes, soc)
        return Grant(nodes, variables, wide=len(ids) > 1, readable_paths=list_driver_paths())

    @asynccontextmanager
    async def holding(self, soc: str, ids: Sequence[int]) -> AsyncIterator[None]:
        async with super().holding(soc, ids):
            self._leases.update(ids if soc != chips.HOST else ())
            yield

    def _idle(self) -> dict[int, int]:
        return {n: self._leases[n] for n, device in self._devices.items() if not self._locks[device.soc, n].locked()}

    def _strangers(self, device: smi.Device, leases_before: int) -> smi.Device:
        """With only the processes that have outlived a lease. A job's own never do."""
        known = self._first_seen.get(device.logic, {})
        seen = self._first_seen[device.logic] = {p: known.get(p, self._leases[device.logic]) for p in device.processes}
        return replace(device, processes=tuple(pid for pid, leases in seen.items() if leases < leases_before))

    async def _list(self, ours: Sequence[int] = ()) -> None:
        """Any process on a device is someone else's if no job of ours held the device while npu-smi ran."""
        idle, leases = self._idle(), self._leases.copy()
        try:
            found = {device.logic: device for device in await discover(self._environment.variables)}
            missing = "npu-smi no longer lists it."
        except SetupError as error:
            found, missing = {}, str(error)
        unused = {number for number, _ in idle.items() & self._idle().items()}.union(ours)
        for number in self._devices:
            trouble = missing
            if device := found.get(number):
                strangers = self._strangers(device, leases[number])
                trouble = trouble_of(device if number in unused else strangers)
            self._set(self._listed, number, self._unclaimed(number) or trouble)

    def _set(self, troubles: dict[int, str], number: int, trouble: str) -> None:
        if trouble and trouble != troubles[number]:
            log.warning("a device is drained", device=number, why=trouble)
        elif troubles[number] not in (trouble, UNTRIED):
            log.info("a device is back", device=number)
        troubles[number] = trouble

    async def _ask_torch(self, environment: Environment, ids: Sequence[int]) -> list[dict[str, Any]] | str:
        """What the probe found on each device, or why it could not tell."""
        launcher, grant = self._launcher, self.grant(self._devices[ids[0]].soc, ids) if ids else Grant(variables=NO_NPU)
        try:
            ending, output = await launcher.run_own(launcher.entry("probe"), environment, grant, PROBE_SECONDS)
        except (OSError, MachineFault) as error:
            return f"The probe failed: {error}"
        if not (line := next((line for line in output.splitlines() if line.startswith("dukou-probe ")), None)):
            return f"The probe failed: {ending.why or output.strip().rpartition(chr(10))[2] or ending.how}"
        found: list[dict[str, Any]] = json.loads(line.partition(" ")[2])
        return found if len(found) == len(ids) else f"torch_npu counts {len(found)} devices, not {len(ids)}."

    async def try_out(self, environment: Environment) -> str:
        """What is wrong with another environment. With no device free, only its imports are tried."""
        ids = [number for number in self._devices if not self._trouble(number)][:1]
        found = await self._ask_torch(environment, ids)
        return found if isinstance(found, str) else "".join(_finding(self._devices[ids[0]], each) for each in found)

    async def _probe(self, ids: Sequence[int]) -> None:
        if isinstance(found := await self._ask_torch(self._environment, ids), str):
            troubles = [found] * len(ids)
        else:
            troubles = [_finding(self._devices[number], each) for number, each in zip(ids, found, strict=True)]
            self._names |= {n: each["name"][:100] for n, each in zip(ids, found, strict=True) if "name" in each}
        # One sick device can poison the process for the others, so those that failed together are tried alone.
        doubted = [number for number, trouble in zip(ids, troubles, strict=True) if trouble]
        alone = doubted if len(doubted) > 1 else []
        for number, trouble in zip(ids, troubles, strict=True):
            if number not in alone:
                self._set(self._probed, number, trouble)
        await asyncio.gather(*(self._probe([number]) for number in alone))

    async def examine(self, soc: str, ids: Sequence[int]) -> None:
        if soc != chips.HOST:
            await self._list(ours=ids)
            if free := [number for number in ids if not self._listed[number]]:
                await self._probe(free)

    async def recover(self, soc: str, ids: Sequence[int]) -> None:
        await asyncio.sleep(HCCL_RECOVERY_SECONDS if len(ids) > 1 else 0)

    async def check(self) -> None:
        if self._checks:
            await self._list()
        due = self._checks % CHECKS_BETWEEN_PROBES == 0
        self._checks += 1
        sick = [
            n for n in self._idle() if not self._listed[n] and self._probed[n] and (due or self._probed[n] == UNTRIED)
        ]
        for soc in {self._devices[number].soc for number in sick}:
            ids = [number for number in sick if self._devices[number].soc == soc]
            async with self.holding(soc, ids):
                await self._probe(ids)
