"""What a job can reach and use, and that it ends whole."""

import secrets
import subprocess
import sys

import psutil
import pytest

from runners.agent.doctor import check_host
from runners.agent.driver import list_driver_paths
from runners.report import RunState
from tests.support.lab import PASSING, text
from tests.support.npu_host import needs_bubblewrap, program

SANDBOXES = ["none", pytest.param("bubblewrap", marks=needs_bubblewrap)]


@needs_bubblewrap
async def test_a_job_has_no_secret_no_network_and_no_privilege(lab, tmp_path):
    (tmp_path / "secret").write_text("hidden")
    (tmp_path / "models").mkdir()
    (tmp_path / "models").chmod(0o777)
    await lab.cpu_runner("--mount", tmp_path / "models", sandbox="bubblewrap", env={"FORGE_TOKEN": "hidden"})
    source = f"""
        import multiprocessing, os, pathlib, socket, pytest
        def test_variables(): assert not {{"FORGE_TOKEN", "DUKOU_RUNNER_TOKEN"}} & set(os.environ)
        def test_files(): assert os.listdir({str(tmp_path)!r}) == ["models"]
        def test_processes(): assert sum(name.isdigit() for name in os.listdir("/proc")) == 3
        def test_user():
            assert os.getuid() != 0
            assert "CapEff:\\t0000000000000000" in pathlib.Path("/proc/self/status").read_text()
        def test_network():
            with pytest.raises(OSError): socket.create_connection(("127.0.0.1", {lab.port}))
        def test_mounts_are_read_only():
            with pytest.raises(OSError): open({str(tmp_path / "models" / "x")!r}, "w")
        def test_what_tests_do_need():
            for folder in (".", "/tmp", "/dev/shm", os.environ["HOME"]): open(folder + "/x", "w").close()
            with socket.create_server(("127.0.0.1", 0)) as own: socket.create_connection(own.getsockname()).close()
            multiprocessing.Lock()
    """
    report = await lab.run({"test_walls.py": source})
    assert (report.state, report.rows[0].passed) == (RunState.PASSED, 7), text(report)


@pytest.mark.parametrize("sandbox", SANDBOXES)
async def test_case_31_a_daemon_ends_with_its_job_and_no_one_elses(lab, sandbox):
    runner = await lab.cpu_runner(sandbox=sandbox)
    mark = f"600.{secrets.randbelow(10**9)}"
    daemon = f"subprocess.run('sleep {mark} &', shell=True, env={{}}, start_new_session=True)"
    neighbour = f"import subprocess, time\n{daemon}\nprint('up', flush=True)\ntime.sleep(600)\n"
    await lab.printed(await lab.start({"test_a.py": neighbour}, subject="neighbour", args=["-s"]), "up")

    def daemons():
        return [each for each in psutil.process_iter(["cmdline"]) if each.info["cmdline"] == ["sleep", mark]]

    (theirs,) = daemons()
    report = await lab.run({"test_a.py": f"import subprocess\ndef test_it(): {daemon}\n"})
    assert report.state is RunState.PASSED
    assert daemons() == [theirs]
    assert theirs in psutil.Process(runner.process.pid).children(recursive=True)
    await runner.end()
    assert psutil.wait_procs([theirs], timeout=60)[1] == []


@needs_bubblewrap
async def test_limits_end_a_job_and_say_which(lab):
    limits = ("--max-memory-gb", 0.2, "--max-processes", 8, "--max-disk-gb", 0.01, "--max-log-mb", 0.1)
    await lab.cpu_runner(*limits, slots=3, sandbox="bubblewrap")
    greed = {
        "memory": "held = b'x' * (300 << 20)",
        "shared": "[open(f'/dev/shm/{n}', 'wb').write(b'x' * (5 << 20)) for n in range(50)]",
        "processes": "[subprocess.Popen(['sleep', '600']) for _ in range(12)]",
        "disk": "[open(f'/tmp/{n}', 'wb').write(b'x' * (5 << 20)) for n in range(3)]",
        "log": "print('x' * 200_000)",
    }
    files = {f"test_{name}.py": f"import subprocess, time\n{line}\ntime.sleep(600)\n" for name, line in greed.items()}
    report = await lab.run(files | {"test_modest.py": PASSING}, args=["-s"])
    assert {name: cause.headline for cause in report.causes for name in cause.names} == {
        "test_memory.py": "It used more than 205 MB of memory.",
        "test_shared.py": "It used more than 205 MB of memory.",
        "test_processes.py": "It started more than 8 processes.",
        "test_disk.py": "It used more than 10.2 MB of disk.",
        "test_log.py": "It printed more than 0.1 MB.",
    }
    assert report.rows[0].passed == 1


async def test_a_sandbox_that_cannot_start_stops_the_runner(lab, tmp_path):
    env = program(tmp_path / "bin", "bwrap", "echo 'bwrap: No permissions to create new namespace' >&2; exit 1")
    runner = await lab.spawn("walled-in", "--cpu-slots", 1, env=env)
    assert await runner.process.wait() == 1
    assert "No permissions to create new namespace" in runner.output
    assert "user.max_user_namespaces" in runner.output


async def test_the_doctor_names_an_interpreter_without_pytest(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    ((healthy, line),) = await check_host(python=tmp_path / "bare/bin/python")
    assert not healthy
    assert "-m pip install pytest" in line


@needs_bubblewrap
async def test_job_without_a_device_reads_the_cpu_topology_and_a_cann_outside_usr(lab, tmp_path):
    toolkit, unrelated = tmp_path / "Ascend/ascend-toolkit", tmp_path / "home"
    for directory in (toolkit / "8.2.RC1/lib64", toolkit / "latest", unrelated / "latest/bin"):
        directory.mkdir(parents=True)
    (toolkit / "8.2.RC1/lib64/libascendcl.so").touch()
    (toolkit / "latest/lib64").symlink_to("../8.2.RC1/lib64")
    (unrelated / "secret").touch()
    (toolkit / "set_env.sh").write_text(f"export ASCEND_HOME_PATH={toolkit}/latest PYTHONPATH={unrelated}/latest\n")
    await lab.cpu_runner("--set-env", toolkit / "set_env.sh", sandbox="bubblewrap")
    source = f"""
        import os
        def test_cpu_topology(): assert open("/sys/devices/system/cpu/possible").read()
        def test_rest_of_sys(): assert os.listdir("/sys") == ["devices"]
        def test_cann(): assert os.listdir(os.environ["ASCEND_HOME_PATH"] + "/lib64") == ["libascendcl.so"]
        def test_other_latest_directory(): assert os.listdir({str(unrelated)!r}) == ["latest"]
    """
    report = await lab.run({"test_paths.py": source})
    assert (report.state, report.rows[0].passed) == (RunState.PASSED, 4), text(report)


def test_driver_directory_comes_from_the_install_record(tmp_path):
    record = tmp_path / "ascend_install.info"
    assert str(list_driver_paths(record)[-1]) == "/usr/local/Ascend/driver"
    record.write_text("UserName=HwHiAiUser\nDriver_Install_Path_Param=/opt/Ascend\n")
    assert str(list_driver_paths(record)[-1]) == "/opt/Ascend/driver"
