"""A runner outside the host's mount namespace must not run npu-smi. /dev/null serves as the character device."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from runners.agent.errors import SetupError
from runners.agent.mount_namespace import check_mount_namespace
from tests.support.npu_host import needs_bubblewrap, program

REFUSAL = "outside the host's mount namespace"
ALL_CAPABILITIES, DOCKER_CAPABILITIES = (1 << 41) - 1, 0xA80425FB
CHECK_SCRIPT = """
import pathlib, sys
from runners.agent.mount_namespace import check_mount_namespace
check_mount_namespace(*map(pathlib.Path, sys.argv[1:]))
"""
COMMANDS = {
    "devices": ["devices"],
    "doctor": ["doctor", "--runner"],
    "runner": ["runner", "--server", "http://127.0.0.1:1"],
}


def run_in_namespace(directory, arguments, *, bwrap_options=(), node="/dev/null"):
    """Return the exit code of `dukou ARGUMENTS`, its output, and whether it ran npu-smi."""
    variables = program(directory / "bin", "npu-smi", f"touch {directory}/smi-ran; exit 1")
    variables |= {"DUKOU_RUNNER_TOKEN": "token", "XDG_CACHE_HOME": str(directory)}
    bwrap = ["bwrap", "--unshare-user", "--uid", "1000", "--gid", "1000", "--bind", "/", "/"]
    bwrap += ["--dev", "/dev", "--dev-bind", node, "/dev/davinci0"]
    command = [*bwrap, *bwrap_options, sys.executable, "-m", "bot", *arguments]
    process = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    return process.returncode, process.stdout + process.stderr, (directory / "smi-ran").exists()


@needs_bubblewrap
@pytest.mark.parametrize("command", COMMANDS)
def test_command_refuses_in_a_mount_namespace_before_running_npu_smi(tmp_path, command):
    exit_code, output, smi_ran = run_in_namespace(tmp_path, COMMANDS[command])
    assert (exit_code, REFUSAL in output, smi_ran) == (1, True, False), output


@needs_bubblewrap
def test_container_with_its_own_pid_namespace_is_refused(tmp_path):
    _, output, smi_ran = run_in_namespace(tmp_path, ["devices"], bwrap_options=["--unshare-pid", "--proc", "/proc"])
    assert ("It runs in a container" in output, smi_ran) == (True, False), output


@needs_bubblewrap
@pytest.mark.parametrize("command", COMMANDS)
def test_command_without_a_sandbox_runs_npu_smi_in_any_namespace(tmp_path, command):
    _, output, smi_ran = run_in_namespace(tmp_path, [*COMMANDS[command], "--sandbox", "none"])
    assert (REFUSAL in output, smi_ran) == (False, True), output


@needs_bubblewrap
def test_cpu_slots_work_in_any_namespace(tmp_path):
    _, output, smi_ran = run_in_namespace(tmp_path, [*COMMANDS["doctor"], "--cpu-slots", "1"])
    assert ("It would offer 1 CPU slots" in output, REFUSAL in output, smi_ran) == (True, False, False), output


@needs_bubblewrap
def test_namespace_without_a_character_device_has_nothing_to_claim(tmp_path):
    (tmp_path / "regular").touch()
    _, output, smi_ran = run_in_namespace(tmp_path, ["devices"], node=tmp_path / "regular")
    assert (REFUSAL in output, smi_ran) == (False, True), output


@needs_bubblewrap
def test_unprivileged_process_is_accepted_exactly_in_the_hosts_mount_namespace(tmp_path):
    (tmp_path / "davinci0").symlink_to("/dev/null")
    has_kernel_threads = Path("/proc/2").exists() and Path("/proc/2/comm").read_text() == "kthreadd\n"
    is_host = has_kernel_threads and Path("/proc/1/mountinfo").read_text() == Path("/proc/self/mountinfo").read_text()
    for options, expected in (([], is_host), (["--pid", "--fork"], is_host), (["--mount"], False)):
        command = ["unshare", "--map-root-user", *options, sys.executable, "-c", CHECK_SCRIPT, tmp_path]
        process = subprocess.run(command, capture_output=True, text=True)
        assert (process.returncode == 0, REFUSAL in process.stderr) == (expected, not expected), process.stderr


def create_proc(directory, *, mount_id=30, tags="shared:1", hidepid=False, container=False, capabilities=0, user=None):
    """A /proc for the states that need privileges to reproduce. The host's root mount has the id 30."""
    (directory / "self/ns").mkdir(parents=True)
    (directory / "self/ns/pid").symlink_to(f"pid:[{4026532500 if container else 4026531836}]")
    (directory / "self/ns/user").symlink_to(f"user:[{user or 4026531837}]")
    (directory / "self/status").write_text(f"Name:\tdukou\nCapEff:\t{capabilities:016x}\n")
    (directory / "self/mountinfo").write_text(f"{mount_id} 1 8:1 / / rw {tags} - ext4 /dev/sda1 rw\n")
    if not hidepid:
        (directory / "1").mkdir()
        (directory / "1/mountinfo").write_text(f"{mount_id if container else 30} 1 8:1 / / rw - ext4 /dev/sda1 rw\n")
    return directory


@pytest.mark.parametrize(
    ("state", "expected_fix"),
    [
        ({}, None),
        ({"hidepid": True}, None),
        ({"mount_id": 90}, "PrivateTmp"),
        ({"mount_id": 90, "tags": "shared:7 master:1", "hidepid": True}, "PrivateTmp"),
        ({"mount_id": 90, "capabilities": ALL_CAPABILITIES}, None),
        ({"mount_id": 90, "container": True, "capabilities": ALL_CAPABILITIES}, None),
        ({"mount_id": 90, "container": True, "capabilities": DOCKER_CAPABILITIES}, "run it on the host"),
        ({"mount_id": 90, "container": True, "capabilities": ALL_CAPABILITIES, "user": 4026532501}, "on the host"),
    ],
    ids=str,
)
def test_check_follows_the_drivers_rule(tmp_path, state, expected_fix):
    (tmp_path / "davinci0").symlink_to("/dev/null")
    arguments = (tmp_path, create_proc(tmp_path / "proc", **state), tmp_path)
    if expected_fix:
        with pytest.raises(SetupError, match=expected_fix):
            check_mount_namespace(*arguments)
    else:
        assert check_mount_namespace(*arguments) is None


@needs_bubblewrap
def test_read_only_memory_cgroup_voids_the_privilege(tmp_path):
    (tmp_path / "davinci0").symlink_to("/dev/null")
    create_proc(tmp_path / "proc", mount_id=90, capabilities=ALL_CAPABILITIES)
    command = ["bwrap", "--dev-bind", "/", "/", "--ro-bind", tmp_path, tmp_path, sys.executable, "-c", CHECK_SCRIPT]
    process = subprocess.run([*command, tmp_path, tmp_path / "proc", tmp_path], capture_output=True, text=True)
    assert REFUSAL in process.stderr
