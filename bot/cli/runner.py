"""`dukou runner`."""

import math
import os
import re
import socket
import sys
from pathlib import Path
from typing import Any

import click

from bot.errors import UserError

GB, MB = 1 << 30, 1 << 20
PRIVATE_TO_JOBS = ("/", "/tmp", "/var/tmp", "/dev", "/dev/shm", "/proc", "/job")
SCRIPT = click.Path(exists=True, dir_okay=False)


class _Amount(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if math.isnan(amount := super().convert(value, param, ctx)):
            self.fail(f"{value} is not a number.", param, ctx)
        return amount


AMOUNT = _Amount(0, 10**9, min_open=True)


def _environments(python: str | None, scripts: tuple[str, ...], named: tuple[str, ...]) -> dict[str, list[str]]:
    environments = {"default": [python or sys.executable, *scripts]} if python or scripts or not named else {}
    for text in named:
        if not (found := re.fullmatch(r"([A-Za-z0-9][\w.+-]{0,63})=(.+)", text)):
            raise UserError(f"Cannot read --environment {text!r}. Write it as NAME=PYTHON or NAME=PYTHON,SET_ENV.")
        environments[found[1]] = found[2].split(",")
    return environments


@click.command()
@click.option("--server", required=True, metavar="URL", help="The bot's address.")
@click.option("--cpu-slots", type=click.IntRange(1, 1024), help="Offer this many CPU slots, not the host's NPUs.")
@click.option(
    "--python", metavar="PATH", help="The interpreter of the environment named default. [default: dukou's own]"
)
@click.option("--set-env", multiple=True, type=SCRIPT, help="A script to source for it. [default: CANN's set_env.sh]")
@click.option("--environment", multiple=True, metavar="NAME=PYTHON[,SET_ENV...]", help="Offer a named environment.")
@click.option("--work-dir", type=click.Path(file_okay=False, path_type=Path), help="[default: ~/.cache/dukou/runner]")
@click.option("--sandbox", type=click.Choice(["bubblewrap", "none"]), default="bubblewrap", show_default=True)
@click.option("--host-network", is_flag=True, help="Give jobs on several cards the host's network, one at a time.")
@click.option("--mount", multiple=True, type=click.Path(exists=True, path_type=Path), help="Let jobs read this path.")
@click.option("--name", help="What reports call this runner. [default: the host's name]")
@click.option(
    "--host-slots", type=click.IntRange(0, 64), default=2, show_default=True, help="Builds and checks at once."
)
@click.option("--max-memory-gb", type=AMOUNT, help="For each job. [default: half of the host's]")
@click.option("--max-processes", type=click.IntRange(4), default=1024, show_default=True, help="For each job.")
@click.option("--max-disk-gb", type=AMOUNT, default=50, show_default=True, help="For each job.")
@click.option("--max-log-mb", type=_Amount(0.01, 250), default=32, show_default=True, help="For each file.")
@click.option("--min-free-gb", type=AMOUNT, default=1, show_default=True, help="Take no job with less disk than this.")
@click.option("--check-seconds", type=AMOUNT, default=10, show_default=True, help="How often to look at the host.")
@click.option("--device-dir", type=click.Path(path_type=Path), default="/dev", hidden=True)
def command(server: str, cpu_slots: int | None, work_dir: Path | None, name: str | None, **given: Any) -> None:
    """Run tests for a bot, on this host's NPUs or on CPU slots. The token goes in DUKOU_RUNNER_TOKEN."""
    import asyncio

    from bot.programs import ensure_git
    from runners.agent.errors import SetupError
    from runners.agent.host import HostOptions
    from runners.agent.limits import Limits
    from runners.agent.runner import run

    if not (token := os.environ.pop("DUKOU_RUNNER_TOKEN", "").strip()) or not token.isprintable():
        raise UserError("DUKOU_RUNNER_TOKEN is not set. Set it to the bot's `server.runner_token`.")
    if not re.fullmatch(r"https?://(\[[\w:]+\]|[\w.-]+)(:\d{1,5})?(/\S*)?", server):
        raise UserError(f"--server {server!r} is not the address of a bot. Write it like https://bot.example.org.")
    for path in given["mount"]:
        if str(path.resolve()) in PRIVATE_TO_JOBS:
            raise UserError(
                f"--mount {path} would hide a folder that each job has for itself. Name a folder inside it."
            )
    memory = int(given["max_memory_gb"] * GB) if given["max_memory_gb"] else Limits().memory
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    options = HostOptions(
        work_dir=work_dir or cache / "dukou" / "runner",
        cpu_slots=cpu_slots,
        environments=_environments(given["python"], given["set_env"], given["environment"]),
        sandboxed=given["sandbox"] != "none",
        host_network=given["host_network"],
        mounts=[path.absolute() for path in given["mount"]],
        host_slots=given["host_slots"],
        limits=Limits(memory, given["max_processes"], int(given["max_disk_gb"] * GB), int(given["max_log_mb"] * MB)),
        min_free=int(given["min_free_gb"] * GB),
        device_dir=given["device_dir"].absolute(),
    )
    asyncio.run(ensure_git())
    try:
        asyncio.run(run(options, server, token, (name or socket.gethostname())[:100], given["check_seconds"]))
    except SetupError as error:
        raise UserError(str(error)) from None
