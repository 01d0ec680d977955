"""A runner under a cap, and what a PR's code, the bot and npu-smi can send it."""

import asyncio
import json
import os
import subprocess
import sys

import pytest
from aiohttp import ClientSession, web
from aiohttp.test_utils import TestServer as Server

from runners.agent.client import Client, HttpCourier
from runners.findings import Blame
from runners.protocol import CaseResult, Job, Problem, Result, Status
from runners.transcript import Ending, Transcript
from tests.support.cap import cap
from tests.support.lab import TOKEN, Lab, spawn_runner, text
from tests.support.npu_host import program

PRELUDE = """
import gc, json, os, time, unittest
spec = next(each.spec for each in gc.get_objects() if type(each).__name__ == "Session")
def report(**event): os.write(spec["report"], json.dumps(event).encode() + b"\\n")
def nest(depth):
    for _ in range(depth): os.mkdir("d" * 200), os.chdir("d" * 200)
class T(unittest.TestCase):
    def test_it(self): pass
"""
FILES = {
    "huge": ("os.ftruncate(spec['report'], 10 << 30)", "Its report is larger than 64 MB."),
    "entries": ("os.write(spec['report'], b'\\n' * (60 << 20))", "Its report has more than 1,000,000 entries."),
    "entry": (
        "os.write(spec['report'], b'{\"planned\": [' + b'1,' * (10 << 20) + b'1]}\\n')",
        "An entry in its report is larger than 256 KB.",
    ),
    "tests": (
        "for n in range(100): report(event='listed', planned=[f'{n}.{m}' for m in range(10_000)])",
        "It has more than 200,000 tests.",
    ),
    "needs": (
        "report(event='listed', listed={str(n): {'cards': n} for n in range(1000)})",
        "It has more than 200,000 tests, or they ask for more than 256 kinds of lease.",
    ),
    "log": ("while True: print('x' * 10_000)", "It printed more than 1 MB."),
    "hidden": ("nest(30); time.sleep(600)", "It made a path so long that its use of disk cannot be measured."),
    "cann": (
        "os.chdir(os.environ['ASCEND_PROCESS_LOG_PATH'])\n"
        "for n in range(1000): open(str(n), 'w').truncate(1 << 30)\nraise ValueError('its own')",
        "ValueError: its own",
    ),
}
TREES = {
    "has more than 3,000 bytes or 100 parts": {"d/" * 150 + "f": "x"},
    "unable to create symlink link": {"link": ("120000", "x" * 5000)},
}


async def test_a_runner_refuses_what_a_prs_code_makes_and_goes_on(tmp_path, redis):
    async with Lab(tmp_path, redis) as lab:
        runner = await lab.cpu_runner("--max-log-mb", 1, slots=1)
        cap(runner.process.pid)
        files = {f"test_{name}.py": PRELUDE + source for name, (source, _) in FILES.items()}
        report = await lab.run(files, style="script")
        assert {name: (cause.blame, cause.headline) for cause in report.causes for name in cause.names} == {
            f"test_{name}.py": (Blame.PR, headline) for name, (_, headline) in FILES.items()
        }

        modest = {"test_it.py": PRELUDE + "unittest.main()"}
        sparse = {"command": "mkdir out; truncate -s 40G out/a out/b", "inputs": ["c"], "outputs": ["out"]}
        refused = {words: (tree, {}) for words, tree in TREES.items()}
        refused["outputs cannot be kept. Unpacked, it is larger than 50 GB"] = ({"c": "x"}, {"build": sparse})
        for words, (tree, rules) in refused.items():
            (cause,) = (await lab.run(modest | tree, style="script", **rules)).causes
            assert (cause.blame, words in cause.headline) == (Blame.PR, True), cause.headline

        trail = "open(spec['trail'], 'wb').write(b'\\0' * (30 << 20)); unittest.main()"
        report = await lab.run({"test_it.py": PRELUDE + trail}, style="script")
        assert (report.causes, report.rows[0].passed) == ((), 1), text(report)


async def test_a_runner_leaves_a_server_whose_answer_never_ends(tmp_path):
    async def endless(request):
        await (response := web.StreamResponse()).prepare(request)
        with pytest.raises(ConnectionError):
            while True:
                await response.write(b" " * (1 << 20))
        return response

    app = web.Application()
    app.router.add_post("/runner/{version}/poll", endless)
    async with Server(app) as server:
        runner = await spawn_runner(tmp_path, str(server.make_url("")), TOKEN, "--cpu-slots", 1, "--sandbox", "none")
        cap(runner.process.pid, megabytes=300)
        try:
            assert await asyncio.wait_for(runner.process.wait(), 90) == 1
        finally:
            await runner.end()
    assert "The answer is larger than 128 MB." in runner.output


def test_a_files_processes_share_one_limit_on_their_reports():
    case = json.dumps({"name": "a", "status": "failed", "detail": "x" * 2000})
    report, transcript = f'{{"event": "result", "result": {case}}}\n'.encode() * 20_000, Transcript(1)
    for problem in (Problem.CRASH, Problem.LIMIT):
        transcript.add(report, Ending(1, ""))
        assert transcript.result(0).problem is problem


async def test_a_result_that_is_too_large_to_send_is_no_fault_of_the_machine():
    received = []

    async def take(request):
        received.append(Result.model_validate_json(await request.read()))
        return web.json_response({"go_on": True})

    app = web.Application()
    app.router.add_put("/{path:.*}", take)
    job = Job(attempt="a" * 16, soc="cpu", slots=[0], environment="", workspace="a" * 16, orders=())
    async with Server(app) as server, ClientSession() as http:
        courier = HttpCourier(Client(http, str(server.make_url("")), TOKEN, ""), None, job, None)
        assert await courier.report(
            0, Result(cases=[CaseResult(name="a", status=Status.FAILED, detail="x" * 2000)] * 40_000)
        )
    assert [result.problem for result in received] == [Problem.LIMIT]


def test_npu_smi_may_not_print_without_end(tmp_path):
    env = os.environ | program(tmp_path, "npu-smi", "exec yes '| 0 910B3 | OK | 90 |'")
    with subprocess.Popen(
        [sys.executable, "-m", "bot", "devices"], env=env, stderr=subprocess.PIPE, text=True
    ) as asked:
        cap(asked.pid)
        said = asked.stderr.read()
    assert (asked.returncode, "npu-smi printed more than 1 MB." in said, "Traceback" in said) == (1, True, False), said
