"""What a runner sends to a real bot, which has little memory to spare."""

import asyncio
import gzip
import io
import tracemalloc

from bot.testing import runner_api
from runners.protocol import Result
from tests.scenarios.conftest import gitcode
from tests.support.cap import cap
from tests.support.fake_runner import FakeRunner
from tests.support.lab import TOKEN, Lab
from tests.support.world import until

__all__ = ["gitcode"]

BUILD = {"command": "make", "inputs": ["csrc/**"], "outputs": ["built"]}


async def megabytes(count):
    for _ in range(count):
        yield bytes(1 << 20)


def listed(name, item, count):
    return io.BytesIO(b'{"%s":[%s]}' % (name, b",".join([item] * count)))


def test_a_parsed_result_takes_little_memory_for_each_test():
    body = listed(b"cases", b'{"name": "test_add", "status": "passed", "seconds": 0.5}', 10_000).getvalue()
    Result.model_validate_json("{}")
    tracemalloc.start()
    result = Result.model_validate_json(body)
    taken, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert taken / len(result.cases) < 250


async def test_an_upload_that_stalls_is_to_be_sent_again(tmp_path, redis, monkeypatch):
    async def stalling():
        yield b"{"
        await asyncio.Future()

    async with Lab(tmp_path, redis) as lab, asyncio.timeout(60):
        monkeypatch.setattr(runner_api, "SILENT_SECONDS", 0.05)
        runner = FakeRunner(lab, 1)
        assert await runner.call("POST", "/poll", data=stalling()) == (503, b"The upload stalled. Send it again.")
        monkeypatch.undo()
        assert await runner.jobs() == []


async def test_uploads_past_a_limit_are_refused_and_the_run_goes_on(gitcode):
    gitcode.settings["server"]["runner_token"] = TOKEN
    await gitcode.create(tests={"socs": ["cpu"], "build": BUILD})
    await gitcode.start_bot_process()
    pr, runner = await gitcode.open_pr({"csrc/a.c": ""}), FakeRunner(gitcode, 1)
    await pr.comment("compile", by="mei")
    (build,) = await runner.jobs()
    cap(gitcode.process.pid)

    attempt = f"/attempts/{build['attempt']}"
    result, log, product = f"{attempt}/tasks/0/result", f"{attempt}/tasks/0/log/0", f"{attempt}/product"
    refusals = [
        (413, "POST", "/poll", megabytes(1 << 30)),
        (413, "POST", "/poll", listed(b"running", b"1", 400_000)),
        (413, "PUT", log, megabytes(1 << 30)),
        (413, "PUT", result, megabytes(1 << 30)),
        (413, "PUT", result, listed(b"other", b"{}", 10_000_000)),
        (400, "PUT", result, listed(b"cases", b'{"subtests":[%s]}' % b",".join([b'""'] * 1000), 2000)),
        (400, "PUT", result, b"[" * 500_000),
        (400, "PUT", result, b'{"seconds": NaN}'),
        (400, "PUT", result, b'{"headline": "\\ud800"}'),
    ]
    for status, method, path, body in refusals:
        assert (await runner.call(method, path, data=body))[0] == status, (method, path)
    zipped = {"data": gzip.compress(bytes(1 << 20)) * 500, "headers": {"Content-Encoding": "gzip"}}
    assert (await runner.call("PUT", product, **zipped))[0] == 415
    too_long = {"data": megabytes(1 << 30), "headers": {"Content-Length": str(9 << 30)}}
    assert (await runner.call("PUT", product, **too_long))[0] == 413
    assert not list((gitcode.root / ".dukou/tests/builds").iterdir())

    assert (await runner.call("PUT", product, data=b"built"))[0] == 200
    assert await runner.finish(build, seconds=1) == 200

    async def has_passed():
        for job in await runner.jobs():
            await runner.finish(job, cases=[{"name": "test_add", "status": "passed"}], footprint="\0 garbled")
        return "ci-pipeline-passed" in pr.labels

    await until(has_passed)
    assert "Traceback" not in gitcode.log
