"""The executor, driven without a server."""

import contextlib

from runners.agent.executor import run_job
from runners.agent.host import HostOptions, open_host
from runners.agent.workspaces import Supplies
from runners.protocol import Job, Order, Recipe, Status, Step, Task

UNTIDY = """
import os
def test_it():
    assert open("data").read() == "original" and not os.path.exists("left")
    os.makedirs("left/behind")
    os.chmod("left", 0)
    if {rewrites}:
        before = os.stat("data")
        open("data", "w").write("tampered")
        os.utime("data", ns=(before.st_atime_ns, before.st_mtime_ns))
"""


class LocalCourier:
    def __init__(self, files):
        self.files, self.results, self.fetches = files, [], 0

    async def fetch(self, root):
        self.fetches += 1
        for name, content in self.files.items():
            (root / name).write_text(content)
        return Supplies({})

    def following(self, index, log):
        return contextlib.nullcontext()

    async def report(self, index, result):
        self.results.append(result)
        return True


async def test_each_file_of_a_job_starts_from_an_untouched_checkout(tmp_path):
    files = {f"test_{n}.py": UNTIDY.format(rewrites=n == 1) for n in range(3)}
    orders = [Order(task=Task(Step.TEST, name, "cpu", 1), recipe=Recipe(timeout=60)) for name in files]
    job = Job(attempt="a" * 32, soc="cpu", slots=[0], environment="default", workspace="b" * 32, orders=orders)
    courier = LocalCourier(files | {"data": "original"})
    async with open_host(HostOptions(tmp_path / "work", cpu_slots=1, sandboxed=False)) as host:
        await run_job(host, job, courier)
    assert [[case.status for case in result.cases] for result in courier.results] == [[Status.PASSED]] * 3
    assert courier.fetches == 2, "a checkout is made anew only if a tracked file changed"
    assert [path for path in (tmp_path / "work").rglob("*") if path.name == "data"] == []
