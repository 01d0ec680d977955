"""Reading what `npu-smi info` and `npu-smi info -m` print."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from runners.chips import family, find_known_family

USABLE_HEALTH = ("ok", "warning")
MOST_DEVICES = 256


class UnknownOutput(ValueError):
    def __init__(self, what: str, line: str) -> None:
        super().__init__(f"npu-smi printed {what}: {line.strip()[:300]!r}")


@dataclass(frozen=True, slots=True)
class Device:
    """One die. Its fourth number, the index inside a process, is its place in a lease."""

    card: int
    """The NPU ID, which `npu-smi -i` takes."""
    chip: int
    physical: int
    """The N of /dev/davinciN."""
    logic: int
    """What ASCEND_RT_VISIBLE_DEVICES takes."""
    name: str
    soc: str
    health: str
    processes: tuple[int, ...]
    guessed: str = ""
    """Why its logic id is only its place in the table, as a sentence."""

    @property
    def healthy(self) -> bool:
        return self.health.lower() in USABLE_HEALTH


@dataclass(frozen=True, slots=True)
class _Mapped:
    logic: int
    physical: int | None
    name: str


def _rows(text: str) -> list[tuple[str, list[str]]]:
    lines = (line.strip() for line in text.lstrip("\ufeff").splitlines())
    return [(line, [cell.strip() for cell in line.strip("|").split("|")]) for line in lines if line.startswith("|")]


def _numbers(cell: str, line: str) -> list[int]:
    if not re.fullmatch(r"(?:[0-9]{1,10}+(?: +|$))*+", cell):
        raise UnknownOutput("a row that dukou cannot read", line)
    return [int(word) for word in cell.split()]


def _read_map(text: str) -> dict[tuple[int, int], _Mapped]:
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    start = next((index for index, line in enumerate(lines) if line.endswith("Chip Name")), None)
    if start is None:
        return {}
    columns = re.findall(r"\S.*?(?:ID|Name)", lines[start])
    chips = {}
    for line in lines[start + 1 :]:
        row = dict(zip(columns, line.split(maxsplit=len(columns) - 1), strict=False))
        if row.get("Chip Name", "").lower() == "mcu":
            continue
        try:
            physical = int(row["Chip Phy-ID"]) if "Chip Phy-ID" in row else None
            logic = int(row.get("Chip Logic ID", row["NPU ID"]))
            chips[int(row["NPU ID"]), int(row["Chip ID"])] = _Mapped(logic, physical, row["Chip Name"][:100])
        except KeyError, ValueError:
            raise UnknownOutput("a row of `info -m` that dukou cannot read", line) from None
    return chips


def _read_processes(rows: list[tuple[str, list[str]]]) -> dict[tuple[int, int], list[int]]:
    processes = defaultdict[tuple[int, int], list[int]](list)
    for line, cells in rows:
        if cells[0].startswith("No running processes"):
            continue
        where, pids = _numbers(cells[0], line), _numbers("".join(cells[1:2]), line)
        if not where or not pids:
            raise UnknownOutput("a process row that dukou cannot read", line)
        processes[where[0], where[1] if len(where) > 1 else 0].append(pids[0])
    return processes


def _unmapped(chip_map: str) -> str:
    line = next((line.strip() for line in chip_map.splitlines() if line.strip("+-= ")), "")
    return (
        f"`npu-smi info -m` does not list every device (it begins {line[:200]!r}), so logic ids are counted from 0. "
        "Check them, and report that output to dukou's maintainers."
    )


def parse(info: str, chip_map: str = "") -> list[Device]:
    """Without a map, logic ids count up in the order of the table."""
    rows = _rows(info)
    start = next((index for index, (line, _) in enumerate(rows) if "Bus-Id" in line), len(rows)) + 1
    end = next((index for index, (line, _) in enumerate(rows) if "Process id" in line), len(rows))
    table = rows[start:end]
    if not table:
        raise UnknownOutput("no table of devices", next((line for line in info.splitlines() if line.strip("+-= ")), ""))
    if len(table) % 2:
        raise UnknownOutput("half a device", table[-1][0])
    if len(table) > 2 * MOST_DEVICES:
        raise UnknownOutput(f"more than {MOST_DEVICES} devices", table[-2][0])
    mapped, processes = _read_map(chip_map), _read_processes(rows[end + 1 :])
    devices = []
    for position, ((line, upper), (lower_line, lower)) in enumerate(zip(table[::2], table[1::2], strict=True)):
        # The 950 has its id and name in cells of their own.
        if not (first := re.fullmatch(r"([0-9]{1,10})\s+(\S.{0,99})", " ".join(upper[:-2]))):
            raise UnknownOutput("a row that dukou cannot read", line)
        card, ids = int(first[1]), _numbers(lower[0], lower_line)
        chip = ids[0] if ids else 0
        known = mapped.get((card, chip), _Mapped(position, None, first[2]))
        names = (first[2], known.name)
        name = next(filter(find_known_family, names), None) or next(filter(family, names), first[2])
        if not (soc := family(name)):
            raise UnknownOutput("a device without a chip name", line)
        if ids:
            physical = known.physical if known.physical is not None else ids[1] if len(ids) > 1 else card
        else:
            # The drivers that print the 950's layout number their nodes by logic id, not by `Chip Phy-ID`.
            physical = known.logic if (card, chip) in mapped else card
        users = tuple(processes.get((card, chip), ()))
        devices.append(Device(card, chip, physical, known.logic, name, soc, upper[-2], users))
    if any((device.card, device.chip) not in mapped for device in devices):
        # Some ids from the map and some from the table could give two devices the same one.
        why = _unmapped(chip_map)
        devices = [replace(device, logic=position, guessed=why) for position, device in enumerate(devices)]
    if len({device.logic for device in devices}) < len(devices):
        raise UnknownOutput("one logic id for two devices", chip_map)
    return sorted(devices, key=lambda device: device.logic)


def on_whole_cards(devices: Sequence[Device]) -> list[Device]:
    """Leases pair A3 devices by their order, so one die alone would pair each later die with another card's."""
    dies = Counter(device.card for device in devices)
    return [device for device in devices if device.soc != "A3" or dies[device.card] == max(dies.values())]
