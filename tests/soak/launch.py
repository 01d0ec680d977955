"""Running a seed under bubblewrap, which gives it small disks to fill and no network but its own loopback.

Whatever it started ends with it, however it ends.
"""

import asyncio
import json
import os
import pickle
import sys
import tempfile
from pathlib import Path

import click

from bot.programs import store_server
from tests.soak.cluster import DISKS

SOURCE = Path(__file__).resolve().parents[2]
SECONDS_PER_PR = 10


def _empty_folder(_context, _option, given):
    if given and given.exists() and any(given.iterdir()):
        raise click.BadParameter(f"{given} is not empty.")
    folder = (given or Path(tempfile.mkdtemp(prefix="dukou-soak-"))).resolve()
    click.echo(f"Logs and histories go to {folder}.", err=True)
    return folder


jobs_option = click.option("--jobs", type=click.IntRange(1, 64), default=2, show_default=True, help="Runs at once.")
out_option = click.option(
    "--out", type=click.Path(file_okay=False, path_type=Path), callback=_empty_folder, help="[default: a new folder]"
)


def table_row(*cells):
    return f"| {' | '.join(map(str, cells))} |"


def table_head(*headings):
    return f"{table_row(*headings)}\n{'|---' * len(headings)}|"


async def several_at_once(jobs, runs):
    room = asyncio.Semaphore(jobs)

    async def in_turn(run):
        async with room:
            return await run

    tasks = [asyncio.create_task(in_turn(run)) for run in runs]
    # A run that breaks down does not cost the others their hours.
    await asyncio.wait(tasks)
    return [task.result() for task in tasks]


async def soak(folder, seed, count, mix, source=SOURCE):
    """The seed's figures and findings. Its logs, history and repository stay in `folder`."""
    folder.mkdir(parents=True)
    (folder / "order.pickle").write_bytes(pickle.dumps((seed, count, mix, await store_server())))
    command = ["bwrap", "--dev-bind", "/", "/", "--unshare-pid", "--proc", "/proc", "--unshare-net"]
    for name, size in DISKS.items():
        command += ["--size", str(size), "--tmpfs", str(folder / name)]
    command += ["--die-with-parent", sys.executable, "-m", "tests.soak.driver", str(folder)]
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "PYTHONPATH": str(source)}
    process = await asyncio.create_subprocess_exec(*command, cwd=source, env=environment)
    try:
        await asyncio.wait_for(process.wait(), 5 * mix.patience + SECONDS_PER_PR * count)
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
    if process.returncode:
        raise RuntimeError(f"The driver of seed {seed} failed. Its logs are in {folder}.")
    return json.loads((folder / "result.json").read_text())
