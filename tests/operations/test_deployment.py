"""The files in deploy/, checked by their own tools and against the CLI."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

from bot.cli.runner import command as runner_command
from bot.config import load_config
from tests.operations.tools import conda_program, system_program

DEPLOY = Path(__file__).parents[2] / "deploy"
SECRETS = {"GITCODE_TOKEN": "forge", "GITCODE_WEBHOOK_SECRET": "hook", "DUKOU_RUNNER_TOKEN": "runner-0123456789"}


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


async def test_the_compose_file_fits_its_settings_and_keeps_the_runner_from_secrets(tmp_path, monkeypatch):
    compose = await conda_program("docker-compose")
    shutil.copy(DEPLOY / "compose.yaml", tmp_path)
    (tmp_path / ".env").write_text("".join(f"{name}={value}\n" for name, value in SECRETS.items()))
    services = json.loads(output_of(compose, "config", "--format", "json", cwd=tmp_path, env={}))["services"]
    bot, store, runner = services["bot"], services["store"], services["runner"]

    for name, value in bot["environment"].items():
        monkeypatch.setenv(name, value)
    server = load_config(DEPLOY / "config.example.yaml").server
    assert server.port == bot["ports"][0]["target"]
    assert any(server.data_dir.is_relative_to(volume["target"]) for volume in bot["volumes"])
    assert runner_command.make_context("runner", runner["command"][1:]).params["server"] == f"http://bot:{server.port}"

    assert "--cpu-slots" in runner["command"], "a runner in a container would claim every NPU"
    assert list(runner["environment"]) == ["DUKOU_RUNNER_TOKEN"]
    assert runner["networks"].keys().isdisjoint(store["networks"])
    assert "ports" not in store


def test_the_runners_unit_is_valid_and_its_command_exists(tmp_path):
    unit = (DEPLOY / "dukou-runner.service").read_text().replace("/opt/dukou/bin", str(Path(sys.executable).parent))
    (tmp_path / "dukou-runner.service").write_text(unit)
    # A misspelt key is only a warning, so any output is a failure.
    assert not output_of(system_program("systemd-analyze", "systemd"), "verify", tmp_path / "dukou-runner.service")
    words = re.search(r"(?m)^ExecStart=\S+ runner (.*) \$RUNNER_OPTIONS$", unit)[1].split()
    assert runner_command.make_context("runner", words).params["server"] == "${DUKOU_SERVER}"


def test_runner_unit_has_no_option_that_creates_a_mount_namespace():
    # An allowlist, because dozens of options create one and each systemd release adds more. Check systemd.exec(5)
    # before extending it.
    allowed_options = {
        *("Type", "User", "SupplementaryGroups", "EnvironmentFile", "ExecStart", "Restart", "RestartSec"),
        *("StateDirectory", "StateDirectoryMode", "KillMode", "TimeoutStopSec", "MemoryMax", "OOMPolicy"),
        "NoNewPrivileges",
    }
    section = (DEPLOY / "dukou-runner.service").read_text().partition("[Service]")[2].partition("[Install]")[0]
    options = set(re.findall(r"(?m)^\s*(\w+)\s*=", section))
    assert "ExecStart" in options
    assert options <= allowed_options
