"""Either side may go away at any moment, and a runner is believed only so far."""

import asyncio
import io
import signal
import sys

import psutil
import pytest

from runners.protocol import MAX_LOG_CHUNK
from runners.report import RunState
from tests.support.fake_runner import FakeRunner
from tests.support.lab import PASSING, blames, text, until

pytestmark = pytest.mark.usefixtures("without_discovery")


@pytest.fixture
def gate(tmp_path):
    return tmp_path / "gate"


@pytest.fixture
def waiting(gate):
    """A test file that prints its process's id, and passes once the gate exists."""
    return f"""
        import os, time
        def test_it(capfd):
            with capfd.disabled():
                print("waiting in", os.getpid(), flush=True)
                while not os.path.exists({str(gate)!r}): time.sleep(0.02)
                print("through")
    """


async def job_process(lab, run):
    return psutil.Process(int((await lab.printed(run, "waiting in")).split("waiting in")[1].split()[0]))


def names(job):
    return [order["task"]["name"] for order in job["orders"]]


async def let_silent_runners_expire(lab, run):
    await lab.restart_bot(lease_seconds=0.6)
    await lab.report(run, lambda report: report.waits)
    await lab.restart_bot()


async def test_case_30_a_dead_runners_job_runs_elsewhere(lab, waiting, gate):
    doomed = await lab.cpu_runner(name="doomed")
    run = await lab.start({"test_a.py": waiting})
    orphan = await job_process(lab, run)
    await doomed.end()
    await until(lambda: not orphan.is_running())
    await let_silent_runners_expire(lab, run)
    gate.touch()
    await lab.cpu_runner(name="heir")
    report = await lab.report(run)
    assert (report.state, report.causes, report.rows[0].runners) == (RunState.PASSED, (), ("heir",))


async def test_case_30_the_job_keeps_its_place_and_a_late_report_is_ignored(lab):
    silent, heir = FakeRunner(lab, 1), FakeRunner(lab, 2)
    first = await lab.start({"test_first.py": PASSING})
    await lab.start({"test_second.py": PASSING}, subject="pr-2")
    (lost,) = await silent.jobs()
    await let_silent_runners_expire(lab, first)

    (again,) = await heir.jobs()
    assert names(again) == names(lost) == ["test_first.py"]
    assert await silent.finish(lost, problem="crash") == 410
    assert await heir.finish(again) == 200
    assert (await lab.report(first)).state is RunState.PASSED


async def test_a_machines_fault_is_retried_elsewhere_and_in_the_end_blocks_without_blame(lab):
    runners = [FakeRunner(lab, 1), FakeRunner(lab, 2)]
    for runner in runners:
        await runner.jobs()
    run = await lab.start({"test_a.py": PASSING})
    tried = []
    while (await lab.service.report(run)).state.going:
        for runner in runners:
            for job in await runner.jobs():
                tried.append(runner)
                await runner.finish(job, problem="machine", headline="It is on fire.")
    report = await lab.service.report(run)
    assert (tried[:2], len(tried)) == (runners, 4)
    assert (report.state, blames(report)) == (RunState.FAILED, {"test_a.py": "machine"})


async def test_a_restart_of_either_side_loses_nothing(lab, waiting, gate):
    runner = await lab.cpu_runner()
    run = await lab.start({"test_a.py": waiting})
    before = await job_process(lab, run)
    await runner.end()
    await until(lambda: not before.is_running())
    await lab.cpu_runner()
    await until(lambda: restarted(lab, run))
    after = await job_process(lab, run)

    await lab.stop_bot()
    gate.touch()
    await until(lambda: not after.is_running())
    await lab.start_bot()
    report = await lab.report(run)
    assert (report.state, report.causes) == (RunState.PASSED, ())
    name = next(line.split()[0] for line in (await lab.read(report.logs_url)).splitlines() if " ok " in line)
    log = await lab.read(report.logs_url + name)
    assert (log.count(f"waiting in {after.pid}"), log.count("through")) == (1, 1)


async def restarted(lab, run):
    return " machine " in await lab.read((await lab.service.report(run)).logs_url)


async def test_sigterm_finishes_the_running_file_and_takes_no_other(lab, waiting, gate):
    runner = await lab.cpu_runner(slots=1)
    run = await lab.start({"test_a.py": waiting, "test_b.py": PASSING})
    await job_process(lab, run)
    runner.process.send_signal(signal.SIGTERM)
    await until(lambda: "draining" in runner.output)
    gate.touch()
    assert await runner.process.wait() == 0
    await lab.service.stop("pr-1")
    report = await lab.service.report(run)
    assert (report.rows[0].passed, report.unfinished) == (1, 1)


async def test_a_push_or_stop_frees_the_slot_and_keeps_what_had_finished(lab, waiting, gate, tmp_path):
    await lab.cpu_runner(slots=1)
    superseded = await lab.start({"test_a.py": waiting})
    first = await job_process(lab, superseded)
    counting = f"def test_it():\n    open({str(tmp_path / 'tally')!r}, 'a').write('x')\n"
    candidate = lab.candidate({"test_a.py": counting, "test_b.py": waiting})
    run = await lab.service.start(candidate, in_queue=False)
    second = await job_process(lab, run)
    assert not first.is_running()
    assert (await lab.service.report(superseded)).state is RunState.STOPPED

    await lab.service.stop("pr-1")
    await until(lambda: not second.is_running())
    gate.touch()
    assert await lab.service.start(candidate, in_queue=True) == run
    assert ((await lab.report(run)).state, (tmp_path / "tally").read_text()) == (RunState.PASSED, "x")

    await lab.service.forget("pr-1")
    assert all([await lab.redis.ttl(name) > 0 for name in await lab.redis.keys(f"*{run}")])


async def test_an_upgrade_on_the_runners_voids_a_pass(lab, tmp_path):
    (tmp_path / "site").mkdir()
    await lab.cpu_runner("--check-seconds", 0.1, env={"PYTHONPATH": str(tmp_path / "site")})
    run = await lab.start({"test_a.py": PASSING})
    old = await lab.report(run)
    (tmp_path / "site" / "numpy-9.0.dist-info").mkdir()
    new = await lab.report(run, lambda report: report.round and not report.state.going)
    assert new.state is RunState.PASSED
    assert new.bases[0].fingerprint != old.bases[0].fingerprint


async def test_rules_pick_an_environment_and_a_comment_adds_files(lab, tmp_path):
    (tmp_path / "set_env.sh").write_text("export RELEASE=2.9\n")
    await lab.cpu_runner("--environment", f"v2.9={sys.executable},{tmp_path}/set_env.sh", plugins=True)
    lab.target({"slow/test_b.py": PASSING})
    files = {"test_a.py": "import os\ndef test_it(): assert os.environ['RELEASE'] == '2.9'\n"}
    await lab.report(await lab.start(files), lambda report: "offers the environment `default`" in text(report))

    extra = [("slow", "CPU"), ("no/@all.py", None), ("slow", "Z9"), ("slow", "A3")]
    report = await lab.run(files, environment="v2.9", exclude=["slow"], extra=extra)
    assert (report.state, report.rows[0].passed) == (RunState.PASSED, 2)
    assert [note.kind for note in report.notes] == ["no_such_test", "no_such_soc", "soc_not_offered"]


async def test_case_33_a_newcomer_is_next_and_sees_its_place(lab):
    runner = FakeRunner(lab, 1)
    await runner.jobs()
    await lab.start({f"test_{n}.py": PASSING for n in range(50)}, author="busy")
    (job,) = await runner.jobs()
    newcomer = await lab.service.report(await lab.start({"test_new.py": PASSING}, subject="pr-2", author="new"))
    await lab.start({"test_queued.py": PASSING}, subject="pr-3", author="busy", in_queue=True)
    assert (newcomer.state, newcomer.queue.place) == (RunState.WAITING, 2)
    assert "Place 2 in the queue; expected to finish at about" in text(newcomer)
    for expected in ("test_queued.py", "test_new.py"):
        await runner.finish(job)
        (job,) = await runner.jobs()
        assert names(job) == [expected]


async def test_learned_durations_batch_short_files_and_split_a_long_one(lab):
    runner = FakeRunner(lab, 1, slots=2)
    await runner.jobs()
    lab.target({f"test_{n}.py": PASSING for n in (*range(20), "long")})

    async def serve(run):
        seen = []
        while (await lab.service.report(run)).state.going:
            for job in await runner.jobs():
                seen.append([order["task"] for order in job["orders"]])
                for index, name in enumerate(names(job)):
                    seconds = 400 if "long" in name else 1
                    cases = [{"name": f"{owner}::test", "status": "passed", "seconds": seconds} for owner in "AB"]
                    assert await runner.finish(job, index, cases=cases, seconds=2 * seconds) == 200
        return seen

    assert len(await serve(await lab.start({"lib.py": "x = 1"}))) == 21
    jobs = await serve(await lab.start({"lib.py": "x = 2"}, subject="pr-2"))
    assert [(job[0]["classes"], job[0]["other_than"]) for job in jobs[:2]] == [(["A"], []), ([], ["A"])]
    assert sum(map(len, jobs)) == 22 > len(jobs)


async def test_replicas_share_one_board(lab):
    runner, other = FakeRunner(lab, 1), lab.replica()
    candidate = lab.candidate({"test_a.py": PASSING})
    runs = await asyncio.gather(*(each.start(candidate, in_queue=False) for each in (lab.service, other) * 2))
    (job,) = await runner.jobs()
    await runner.finish(job)
    assert await runner.jobs() == []
    assert await other.report(*set(runs)) == await lab.report(runs[0])


async def test_a_runner_reads_and_writes_only_what_its_own_job_needs(lab):
    own, other = FakeRunner(lab, 1), FakeRunner(lab, 2)
    run = await lab.start({"test_a.py": PASSING})
    (job,) = await own.jobs()
    await lab.start({"test_secret.py": PASSING}, subject="pr-2")
    (theirs,) = await other.jobs()
    mine = f"/attempts/{job['attempt']}"

    refusals = [
        (401, own.call("GET", f"{mine}/source", token="wrong")),
        (426, own.call("GET", f"{mine}/source", version="v99")),
        (410, own.call("GET", f"/attempts/{theirs['attempt']}/source")),
        (410, own.call("POST", f"/attempts/{theirs['attempt']}/layers/0/pack", json={"held_commits": []})),
        (404, own.call("POST", f"{mine}/layers/1/pack", json={"held_commits": []})),
        (400, own.call("POST", f"{mine}/layers/0/pack", json={"held_commits": ["--all"]})),
        (404, own.call("PUT", f"{mine}/product", data=b"planted")),
        (409, own.call("PUT", f"{mine}/tasks/7/log/0", data=b"x")),
        (413, own.call("PUT", f"{mine}/tasks/0/log/0", data=io.BytesIO(bytes(MAX_LOG_CHUNK + 1)))),
        (413, own.call("PUT", f"{mine}/tasks/0/log/999999999999", data=b"x")),
        (400, own.call("PUT", f"{mine}/tasks/0/result", json={"headline": "x" * 999})),
        (400, own.call("POST", "/poll", data=b"\xff")),
    ]
    assert [(await call)[0] for _, call in refusals] == [status for status, _ in refusals]

    for offset, chunk, size in ((0, b"abc", b"3"), (0, b"abc", b"3"), (9, b"hole", b"3"), (2, b"cde", b"5")):
        assert await own.call("PUT", f"{mine}/tasks/0/log/{offset}", data=chunk) == (200, size)
    assert await lab.printed(run, "abc") == "abcde"
    assert job["attempt"] not in await lab.read((await lab.service.report(run)).logs_url)


async def test_a_wrong_token_ends_the_runner_with_the_cure(lab):
    runner = await lab.spawn("stranger", "--cpu-slots", 1, "--sandbox", "none", token="wrong")
    assert await runner.process.wait() == 1
    assert "Set DUKOU_RUNNER_TOKEN" in runner.output
    assert "Traceback" not in runner.output
