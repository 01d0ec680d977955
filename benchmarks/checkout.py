"""What a one-line change to a large tree costs the bot, in this checkout and in the release that sent archives.

The tree is generated, with Ascend/pytorch's file count and size. To measure a real one, pass the path of its clone.
"""

import asyncio
import os
import random
import statistics
import subprocess
import sys
import tempfile
from itertools import pairwise
from pathlib import Path

from tests.support.world import FILES, ON_CPU, RUNNER_TOKEN, World, rules_file

PROJECT_ROOT = Path(__file__).resolve().parents[1]
BASELINE_COMMIT = "9a46ba0475c4cbae123b77fb42b49e2a4a479024"
FILE_COUNT, FILE_BYTES = 7000, 18_000
CHANGE_COUNT = 5
SETTINGS = ON_CPU | {"files": ["tests/test_add.py"], "generic_without_card": True}


def generate_tree():
    generator = random.Random(1)
    words = [generator.randbytes(4).hex() for _ in range(1500)]
    return {
        f"package/module_{index % 400}/file_{index}.txt": " ".join(generator.choices(words, k=FILE_BYTES // 9))
        for index in range(FILE_COUNT)
    }


def get_cpu_seconds(pid):
    """Return the user and system time of `pid` and of its children that have exited, such as git."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


def get_disk_bytes(data_directory):
    """The store is excluded, because its append-only file is compacted at arbitrary times."""
    paths = (path for path in data_directory.rglob("*") if path.relative_to(data_directory).parts[0] != "store")
    return sum(path.stat().st_size for path in paths if path.is_file())


class CountingProxy:
    """A TCP proxy that counts the bytes that the bot sends to a runner."""

    def __init__(self, port):
        self.byte_count, self._port = 0, port

    async def _copy_stream(self, reader, writer, *, is_counted):
        try:
            while chunk := await reader.read(1 << 18):
                self.byte_count += len(chunk) * is_counted
                writer.write(chunk)
                await writer.drain()
        finally:
            writer.close()

    async def handle_connection(self, runner_reader, runner_writer):
        bot_reader, bot_writer = await asyncio.open_connection("127.0.0.1", self._port)
        await asyncio.gather(
            self._copy_stream(runner_reader, bot_writer, is_counted=False),
            self._copy_stream(bot_reader, runner_writer, is_counted=True),
            return_exceptions=True,
        )


async def create_repository(world, clone):
    if not clone:
        return await world.create(generate_tree(), tests=SETTINGS)
    await world.create()
    await world.repo.git("-c", "protocol.file.allow=always", "fetch", "--quiet", clone, "+HEAD:refs/heads/master")
    # Without .gitmodules, no submodule is fetched from its real host.
    return await world.repo.commit(FILES | rules_file(tests=SETTINGS) | {".gitmodules": None})


async def measure_changes(source_directory, clone):
    """Return the medians of disk bytes, bytes sent and CPU seconds, from opening a PR until its tests pass."""
    with tempfile.TemporaryDirectory() as directory:
        async with World(Path(directory), "gitcode") as world:
            world.source_directory, proxy = source_directory, CountingProxy(world.port)
            await create_repository(world, clone)
            await world.start_bot_process()
            server = await asyncio.start_server(proxy.handle_connection, "127.0.0.1")
            url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
            options = ("--work-dir", world.root / "runner", "--cpu-slots", 1, "--sandbox", "none")
            await world.spawn("runner", "--server", url, *options, env={"DUKOU_RUNNER_TOKEN": RUNNER_TOKEN})

            totals = []
            # The first change gives the runner its base, and is not counted.
            for index in range(CHANGE_COUNT + 1):
                pr = await world.open_pr({"src/ops/add.py": f"def add(a, b):\n    return a + b + 0 * {index}\n"})
                await pr.comment("compile", by="mei")
                await pr.reaches("ci-pipeline-passed")
                disk_bytes = get_disk_bytes(world.root / ".dukou")
                totals.append((disk_bytes, proxy.byte_count, get_cpu_seconds(world.process.pid)))
            server.close()
    return [statistics.median(b - a for a, b in pairwise(column)) for column in zip(*totals, strict=True)]


def main(clone=None):
    with tempfile.TemporaryDirectory() as baseline_directory:
        archive = subprocess.check_output(["git", "archive", BASELINE_COMMIT], cwd=PROJECT_ROOT)
        subprocess.run(["tar", "-x", "-C", baseline_directory], input=archive, check=True)
        baseline = asyncio.run(measure_changes(baseline_directory, clone))
    current = asyncio.run(measure_changes(PROJECT_ROOT, clone))
    rows = (("Disk on the bot, kB", 1e-3), ("Sent to the runner, kB", 1e-3), ("The bot's CPU, ms", 1e3))
    print(f"{'':24}{'Archives':>10}{'Objects':>10}{'Ratio':>9}")
    for (title, scale), before, after in zip(rows, baseline, current, strict=True):
        print(f"{title:24}{before * scale:10,.0f}{after * scale:10,.0f}{after / before:9.4f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
