"""Sandboxed runners that pose as NPU hosts."""

import os

import pytest

from runners.agent.doctor import check_host
from runners.report import RunState
from tests.support.lab import PASSING, blames, text, until
from tests.support.npu_host import A2, A5, TORCH_PYTHON, NpuHost, needs_bubblewrap, needs_torch

pytestmark = [needs_torch, needs_bubblewrap]

NODES = "import glob, json, os, pytest, unittest\nnodes = sorted(glob.glob('/dev/davinci[0-9]'))\n"


async def npu_runner(lab, chip, count, *args, prepare=None):
    host = NpuHost(lab.folder / f"{chip}-host", chip, count)
    if prepare:
        prepare(host)
    return host, await (await lab.spawn(chip, *host.arguments, *args, env=host.env)).ready()


async def jobs(lab, report):
    return [line.split()[1] for line in (await lab.read(report.logs_url)).splitlines() if ".log " in line]


@pytest.mark.usefixtures("without_discovery")
async def test_case_31_and_58_an_unwell_card_is_drained_and_its_job_runs_on_another(lab):
    def prepare(host):
        host.set(3, process=4242)

    host, runner = await npu_runner(lab, A2, 4, "--check-seconds", 600, prepare=prepare)
    host.set(0, sick=True)
    host.set(1, memory_held=True)
    host.set(2, process=4343)
    source = """
def test_it():
    (state,) = [json.load(open(node)) for node in nodes]
    assert not state.get("sick"), "error code is 507033"
    assert not state.get("memory_held") and not state.get("process"), "NPU out of memory"
"""
    lab.target({"test_it.py": NODES + source})
    run = await lab.start({"lib.py": "x = 1"}, socs=["A2"])
    # A runner says that a card is unwell just before it reports the job that was on it.
    waiting = await lab.report(run, lambda now: now.state is RunState.WAITING and "is unwell for now" in text(now))
    assert waiting.causes == ()
    assert await jobs(lab, waiting) == ["machine"] * 3
    for why in ("507033", "memory is still held", "Process 4343"):
        assert why in runner.output

    await runner.end()
    host.set(1, process=4141)  # A card in use is not probed, and each probe imports torch.
    spawned = await lab.spawn(A2, *host.arguments, "--check-seconds", 0.2, env=host.env)
    await spawned.ready()
    host.set(0)
    report = await lab.report(run)
    assert (report.state, report.causes) == (RunState.PASSED, ())
    await until(lambda: "a device is back" in spawned.output)


@pytest.mark.usefixtures("without_discovery")
async def test_each_test_gets_the_cards_and_the_chip_that_it_needs(lab):
    await npu_runner(lab, A2, 4, "--host-network")
    wide = f"""
import socket
def reaches_the_bot():
    with socket.socket() as probe: return probe.connect_ex(("127.0.0.1", {lab.port})) == 0
def test_one(): assert len(nodes) == 1 and not reaches_the_bot()
@pytest.mark.world_size(int("2"))
def test_two():
    assert nodes in (["/dev/davinci3", "/dev/davinci4"], ["/dev/davinci5", "/dev/davinci6"])
    assert os.environ["ASCEND_RT_VISIBLE_DEVICES"] == "0,1" and reaches_the_bot()
def test_says_so_only_when_it_runs():
    if len(nodes) < 4: pytest.skip("needs at least 4 NPUs")
"""
    only_wide = NODES + "@pytest.mark.world_size(2)\ndef test_it(): assert len(nodes) == 2\n"
    files = {"test_wide.py": NODES + wide, "test_only_wide.py": only_wide}
    report = await lab.run(files, socs=[])
    assert (report.state, report.rows[0].passed, report.rows[0].skipped) == (RunState.PASSED, 4, 0), text(report)
    assert len(await jobs(lab, report)) == 6, "five leases, and the collection of the suite"
    pushed = await lab.run({"test_only_wide.py": only_wide, "voids_the_pass.c": ""}, socs=[])
    assert len(await jobs(lab, pushed)) == 1, "what the file needs is remembered"

    huge = NODES + "@pytest.mark.world_size(16)\ndef test_it(): pass\n"
    run = await lab.start(
        {"test_huge.py": huge, "test_a5.py": NODES + "@pytest.mark.soc('950')\n" + PASSING}, socs=["A2"]
    )
    waiting = text(await lab.report(run, lambda report: len(report.waits) == 2))
    assert "needs 16 cards, and no runner with A2 has more than 4" in waiting
    assert "No runner with A5" in waiting

    poisoning = """
import torch, torch_npu
def test_fatal():
    torch.npu.set_device(0)
    torch.npu.poisoned = True
    raise RuntimeError("error code is 507015")
def test_next(): assert torch.ones(4, device="npu:0").sum() == 4
def test_starved():
    import pytest; pytest.skip("NPU is not available")
"""
    report = await lab.run({"test_poison.py": poisoning}, socs=["A2"])
    assert blames(report) == {"test_poison.py::test_fatal": "pr", "test_poison.py::test_starved": "starved"}
    assert report.rows[0].passed == 1


async def test_the_doctor_tries_each_card(tmp_path, monkeypatch):
    host = NpuHost(tmp_path, A5, 3)
    host.set(1, sick=True)
    host.set(2, health="Alarm")
    monkeypatch.setenv("PATH", host.env["PATH"])
    lines = await check_host(TORCH_PYTHON, set_env=[host.set_env], device_dir=host.devices)
    assert [healthy for healthy, _ in lines] == [True, True, True, False, False, True]
    assert "507033" in lines[3][1]
    assert "Alarm" in lines[4][1]


async def test_unknown_chip_serves_any_npu_rules_commands_and_marks(lab):
    await npu_runner(lab, "Ascend960PR", 1, prepare=lambda host: host.set(0, torch_name="Ascend960PR_9681"))
    marked = """
from torch_npu.testing.common_utils import SupportedDevices
def test_unmarked(): pass
@pytest.mark.soc("960")
def test_soc_mark(): pass
class TestDecorated(unittest.TestCase):
    @SupportedDevices(["Ascend960"])
    def test_supported_devices(self): pass
"""
    lab.target({"test_requested.py": PASSING})
    rules = {"socs": [], "exclude": ["test_requested.py"], "extra": [("test_requested.py", "Ascend960")]}
    report = await lab.run({"test_marked.py": NODES + marked}, **rules)
    assert (report.state, report.notes) == (RunState.PASSED, ()), text(report)
    assert [(row.soc, row.passed) for row in report.rows] == [("960", 4)]
    run = await lab.start({"test_next.py": PASSING}, socs=[970])
    assert "No runner with 970" in text(await lab.report(run, lambda report: report.waits))


@pytest.mark.parametrize(("chip", "is_accepted"), [("AscendX1", True), (A2, False)])
async def test_probe_compares_chip_names_only_for_known_families(tmp_path, monkeypatch, chip, is_accepted):
    host = NpuHost(tmp_path, chip, 1)
    host.set(0, torch_name="Ascend960")
    monkeypatch.setenv("PATH", host.env["PATH"])
    lines = await check_host(TORCH_PYTHON, set_env=[host.set_env], device_dir=host.devices)
    assert lines[2][0] is is_accepted, lines


@pytest.mark.parametrize(
    ("chip", "expected_nodes"),
    [
        (A2, {"davinci_manager": "davinci_manager"}),
        ("Ascend310B4", {"davinci_manager": "davinci_manager_docker", "svm0": "svm0", "upgrade": "upgrade"}),
    ],
)
async def test_job_can_open_the_shared_nodes_of_its_chip(lab, chip, expected_nodes):
    nested = ["uburma/udma0", "ummu/tid"]
    names = [*nested, "davinci_manager", "davinci_manager_docker", "svm0", "upgrade"]

    def create_nodes(host):
        for name in names:
            node = host.devices / name
            node.parent.mkdir(exist_ok=True)
            node.write_text(name)
            node.chmod(0o660)
            if os.geteuid() == 0:
                os.chown(node, 0, 1234 + (name in nested))

    await npu_runner(lab, chip, 1, prepare=create_nodes)
    source = f"""
def test_nodes():
    found = {{name: open("/dev/" + name, "r+").read() for name in {names} if os.path.exists("/dev/" + name)}}
    assert found == {expected_nodes | {name: name for name in nested}}
    assert os.path.isdir("/sys/class")
"""
    report = await lab.run({"test_nodes.py": NODES + source}, socs=[])
    assert (report.state, report.rows[0].passed) == (RunState.PASSED, 1), text(report)
