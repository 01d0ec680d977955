import json
import os
import subprocess
import sys

import pytest

from runners import chips, smi
from tests.support.npu_host import program

# For each device: card, chip, physical id, logic id, SoC, healthy, busy.
RECORDINGS = {
    ("a2-910b2c", None): [(0, 0, 0, 0, "A2", True, True), (1, 0, 1, 1, "A2", True, False)],
    ("a3", "a3"): [(n // 2, n % 2, n, n, "A3", True, n == 3) for n in range(4)],
    ("a3", None): [(n // 2, n % 2, n, n, "A3", True, n == 3) for n in range(4)],
    ("310b4-alarm", None): [(0, 0, 0, 0, "310B", False, False)],
    ("310p3-card32896", "310p3-card32896"): [(32896, 0, 0, 0, "310P", True, False)],
    ("910a-8card-warning", "910a-8card"): [(n, 0, n, n, "A1", True, True) for n in range(8)],
    ("950pr-7card", "950pr"): [(n, 0, n, n, "A5", True, n < 2) for n in range(7)],
}


@pytest.fixture
def recorded(shared):
    return lambda kind, name: (shared / f"samples/npu/smi-{kind}-{name}.txt").read_text() if name else ""


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(("info", "chip_map"), RECORDINGS)
def test_every_recording_parses(recorded, info, chip_map, newline):
    found = smi.parse(recorded("info", info).replace("\n", newline), recorded("map", chip_map).replace("\n", newline))
    facts = [(d.card, d.chip, d.physical, d.logic, d.soc, d.healthy, bool(d.processes)) for d in found]
    assert facts == RECORDINGS[info, chip_map]


def test_no_recording_is_left_out(shared):
    used = {f"smi-{kind}-{name}.txt" for pair in RECORDINGS for kind, name in zip(("info", "map"), pair, strict=True)}
    assert {path.name for path in (shared / "samples/npu").glob("smi-*")} <= used


def test_in_a_container_logic_ids_differ_from_physical_ones(recorded):
    info = recorded("info", "a2-910b2c").replace("| 0     910", "| 5     910").replace("| 1     910", "| 7     910")
    found = smi.parse(info, "NPU ID  Chip ID  Chip Logic ID  Chip Name\n5 0 0 Ascend 910B2C\n7 0 1 Ascend 910B2C\n")
    assert [(device.physical, device.logic) for device in found] == [(5, 0), (7, 1)]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("910B2C", "NA"),
        ("| 1     910B2C", "| one   910B2C"),
        ("124528", "many"),
        ("| 0            ", "| ?            "),
    ],
)
def test_unknown_output_shows_its_line(recorded, old, new):
    with pytest.raises(smi.UnknownOutput) as error:
        smi.parse(recorded("info", "a2-910b2c").replace(old, new))
    assert new in str(error.value)


def test_a5_node_is_numbered_by_logic_id_when_a_card_is_missing(recorded):
    rows = "".join(f"{number} {number + 1} 0 {number + (number > 3)} Ascend950PR\n" for number in range(7))
    chip_map = recorded("map", "950pr").splitlines(keepends=True)[0] + rows
    found = smi.parse(recorded("info", "950pr-7card"), chip_map)
    assert [(device.physical, device.logic, device.guessed) for device in found] == [(n, n, "") for n in range(7)]


@pytest.mark.parametrize(("info", "old", "new"), [("950pr-7card", "950PR", "960PR"), ("a2-910b2c", "910B2C", "960")])
def test_unknown_chip_is_listed_under_a_derived_soc(recorded, info, old, new):
    assert {device.soc for device in smi.parse(recorded("info", info).replace(old, new))} == {"960"}


def test_names_fall_into_families():
    names = {
        "Ascend910B": "A1",
        "Ascend910ProB": "A1",
        "910B4-1": "A2",
        "Ascend910_9392": "A3",
        "Ascend950DT_9582": "A5",
    }
    assert {name: chips.family(name) for name in names} == names


def devices(env, *args):
    command = [sys.executable, "-m", "bot", "devices", *args]
    return subprocess.run(command, env=os.environ | env, capture_output=True, text=True)


def test_the_devices_command(shared, tmp_path):
    samples = shared / "samples/npu"
    script = f'if [ "$2" = -m ]; then cat {samples}/smi-map-a3.txt; else cat {samples}/smi-info-a3.txt; fi'
    env = program(tmp_path, "npu-smi", script)
    listed = json.loads(devices(env, "--json").stdout)
    assert [(row["id"], row["soc"], row["healthy"]) for row in listed] == [(n, "A3", True) for n in range(4)]
    _, only = devices(env | {"ASCEND_RT_VISIBLE_DEVICES": "3"}).stdout.splitlines()
    assert "Process 990711 is using it" in only


@pytest.mark.parametrize("code", [0, 1])
def test_the_devices_command_never_finds_none_in_silence(tmp_path, code):
    done = devices(program(tmp_path, "npu-smi", f"echo dcmi module initialize failed; exit {code}"), "--json")
    assert (done.returncode, done.stdout) == (1, "")
    assert "dcmi module initialize failed" in done.stderr
    assert "Traceback" not in done.stderr
