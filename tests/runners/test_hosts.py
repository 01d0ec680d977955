"""Hosts that are shared, copied or set up wrongly."""

import shutil
import subprocess
import sys
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

import pytest
from click.testing import CliRunner

from bot.cli import devices, doctor, runner
from runners import smi
from runners.agent import launcher
from runners.agent.environments import Environment
from runners.agent.errors import MachineFault, SetupError
from runners.agent.host import HostOptions, open_host
from runners.agent.limits import Limits, exceeded
from runners.agent.npus import CLAIMED, UNENDED
from runners.report import RunState
from tests.support.lab import text, until
from tests.support.npu_host import A2, NpuHost, needs_bubblewrap, program

LIGHT_TORCH = f"""
import os, types
count = lambda: len(os.environ["ASCEND_RT_VISIBLE_DEVICES"].replace(",", ""))
npu = types.SimpleNamespace(
    device_count=count, set_device=id, mem_get_info=lambda index: (1, 1), get_device_name=lambda index: {A2!r}
)
ones = lambda *_, **__: types.SimpleNamespace(sum=lambda: types.SimpleNamespace(item=lambda: 4))
"""


def environment(folder, torch_npu):
    folder.mkdir()
    (folder / "torch.py").write_text(LIGHT_TORCH)
    (folder / "torch_npu.py").write_text(torch_npu)
    (folder / "set_env.sh").write_text(f"export PYTHONPATH={folder}\n")
    return [sys.executable, str(folder / "set_env.sh")]


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """One card, and a way to open runners on it."""
    cards = NpuHost(tmp_path, A2, 1)
    monkeypatch.setenv("PATH", cards.env["PATH"])
    sound = {"default": environment(tmp_path / "sound", "from torch import npu")}

    @asynccontextmanager
    async def opened(name="work", **more):
        options = HostOptions(tmp_path / name, None, sound | more, sandboxed=False, device_dir=cards.devices)
        async with open_host(options) as host:
            yield host

    return cards, opened


async def test_a_strangers_process_is_noticed_though_the_card_is_never_idle(machine):
    cards, opened = machine
    async with opened() as host:
        troubles = []
        for process in (100, 101, 101):
            async with host.devices.holding("A2", [0]):
                cards.set(0, process=process)
                await host.devices.check()
                await host.devices.check()
                troubles.append(host.slots()[0].trouble)
    assert troubles == ["", "", "Process 101 is using it."]


async def test_two_runners_on_one_host_never_offer_the_same_card(machine):
    _, opened = machine
    first = opened("first")
    assert (await first.__aenter__()).slots()[0].trouble == ""
    async with opened("second") as second:
        assert second.slots()[0].trouble == CLAIMED
        await first.__aexit__(None, None, None)
        await second.devices.check()
        assert second.slots()[0].trouble == ""


async def test_a_card_stays_drained_while_its_jobs_processes_cannot_be_ended(machine, monkeypatch):
    _, opened = machine
    async with opened() as host:
        with monkeypatch.context() as stuck:
            stuck.setattr(launcher, "EXIT_SECONDS", 0)
            stuck.setattr("psutil.Process.kill", lambda process: None)
            # The keeper stops as if in a driver call, and goes on when the test lets it.
            stuck.setattr("psutil.Process.resume", lambda process: stopped.append(process))
            stopped, source = [], "import os; os.kill(os.getppid(), 19); print('x' * 999)"
            host.launcher.limits = replace(host.launcher.limits, log=10)
            with pytest.raises(MachineFault):
                await host.launcher.run_own(
                    ["-c", source], host.environments["default"], host.devices.grant("A2", [0]), 60
                )
        assert host.slots()[0].trouble == UNENDED
        stopped[0].resume()
        await until(lambda: not host.slots()[0].trouble)


async def test_every_environment_is_tried_at_start(machine, tmp_path):
    _, opened = machine
    broken = environment(tmp_path / "broken", "raise ImportError('libascendcl.so is missing')")
    with pytest.raises(SetupError, match=r"'old' does not work.*libascendcl\.so"):
        async with opened(old=broken):
            pass
    (tmp_path / "fails.sh").write_text("echo CANN is not installed; return 1\n")
    with pytest.raises(SetupError, match="CANN is not installed"):
        await Environment.load(sys.executable, [tmp_path / "fails.sh"])


async def test_a_copied_work_folder_gets_an_identity_of_its_own(lab, tmp_path):
    await lab.restart_bot(lease_seconds=3)
    original = await lab.cpu_runner(name="original")
    await until(lambda: lab.service.has_free_cards())
    (tmp_path / "copy/work/seat0").mkdir(parents=True)
    shutil.copy(tmp_path / "original/work/seat0/id", tmp_path / "copy/work/seat0/id")
    await lab.cpu_runner(name="copy")

    async def both():
        return await lab.service.roster.names() == {"original", "copy"}

    await until(both)
    assert "copied work folder" in original.output


@needs_bubblewrap
async def test_a_sandbox_that_stops_starting_drains_the_runner_and_blames_nobody(lab, tmp_path):
    fails = f"[ -e {tmp_path}/off ] && echo 'bwrap: setting up uid map: Permission denied' && exit 1"
    env = program(tmp_path / "bin", "bwrap", f'{fails}\nexec {shutil.which("bwrap")} "$@"')
    host = await lab.cpu_runner("--check-seconds", 0.2, sandbox="bubblewrap", env=env)
    (tmp_path / "off").touch()
    usual = """
        import socket
        def test_it():
            open("/dev/stdout", "w").close(), open("/var/tmp/x", "w").close()
    """
    usual += '        socket.getprotobyname("tcp")\n' if Path("/etc/protocols").exists() else ""
    run = await lab.start({"test_a.py": usual}, checks={"lint": "echo fine > /dev/stderr"}, args=["-s"])
    assert (await lab.report(run, lambda report: report.waits)).causes == ()
    await until(lambda: "user.max_user_namespaces" in host.output)
    (tmp_path / "off").unlink()
    report = await lab.report(run)
    assert (report.state, report.causes) == (RunState.PASSED, ()), text(report)


@needs_bubblewrap
def test_the_doctor_passes_a_venv_made_through_a_link_and_fails_a_host_without_npus(tmp_path):
    (tmp_path / "links").mkdir()
    (tmp_path / "links/python3").symlink_to(Path(sys.executable).resolve())
    subprocess.run([tmp_path / "links/python3", "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    (next(tmp_path.glob("venv/lib/*/site-packages")) / "pytest.py").touch()
    arguments = ["--runner", "--python", str(tmp_path / "venv/bin/python")]
    well = CliRunner().invoke(doctor.command, [*arguments, "--cpu-slots", "2"])
    assert (well.exit_code, "✓ The sandbox starts." in well.output) == (0, True), well.output
    env = program(tmp_path / "bin", "npu-smi", "echo dcmi module initialize failed; exit 1")
    unwell = CliRunner().invoke(doctor.command, arguments, env=env)
    assert (unwell.exit_code, "✗ `npu-smi info` failed" in unwell.output) == (1, True), unwell.output


@pytest.mark.parametrize(
    ("opening", "what"), [("ctypes.CDLL(None).memfd_create(b'm', 0)", "memory"), ("tempfile.TemporaryFile()", "disk")]
)
def test_files_without_a_name_count_towards_the_limits(opening, what):
    holds = f"import ctypes, os, tempfile; f = {opening}; "
    holds += "os.posix_fallocate(f if type(f) is int else f.fileno(), 0, 64 << 20)"
    command = ["sh", "-c", '"$@"; :', "sh", sys.executable, "-c", holds + "; print(flush=True); input()"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
        job.stdout.readline()
        found = exceeded(Limits(memory=50 << 20, disk=50 << 20), job.pid, [], len, own_shared_memory=False)
        job.communicate(b"\n")
    assert found == f"It used more than 50 MB of {what}."


@pytest.mark.parametrize(
    "given", ["--max-memory-gb=inf", "--max-disk-gb=nan", "--max-disk-gb=1e12", "--max-log-mb=nan", "--mount=/"]
)
def test_a_senseless_option_is_refused_by_name(given):
    arguments = ["--server", "http://127.0.0.1:1", "--python", "/no/python", given]
    done = CliRunner().invoke(runner.command, arguments, env={"DUKOU_RUNNER_TOKEN": "x"})
    assert done.exit_code
    assert given.partition("=")[0] in f"{done.output}{done.exception}"


def test_guessed_ids_and_half_cards_are_pointed_out(shared, tmp_path):
    info = shared / "samples/npu/smi-info-a3.txt"
    env = program(tmp_path, "npu-smi", f'if [ "$2" = -m ]; then echo NpuId ChipId; else cat {info}; fi')
    said = CliRunner().invoke(devices.command, env=env | {"ASCEND_RT_VISIBLE_DEVICES": "1,2,3"}).stderr
    assert "'NpuId ChipId'" in said
    assert "Device 1 is not offered" in said
    assert [device.logic for device in smi.on_whole_cards(smi.parse(info.read_text())[1:])] == [2, 3]
