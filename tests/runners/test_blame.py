"""Whose fault a failure is."""

import pytest

from runners.report import RunState
from tests.support.lab import PASSING, blames, text, until

CHANGE = {"lib.py": "VALUE = 2\n"}


def fails_once(flag):
    return f"""
        import pathlib
        def test_it():
            flag = pathlib.Path({str(flag)!r})
            warm = flag.exists()
            flag.touch()
            assert warm
    """


async def test_case_32_what_fails_on_the_target_too_is_not_yours(lab, tmp_path):
    await lab.cpu_runner()
    lab.target(
        {
            "lib.py": "VALUE = 1\n",
            "test_broken.py": PASSING + "def test_old():\n    assert 'red' == 'green'\n",
            "test_unimportable.py": "import long_gone\n",
            "test_flaky.py": fails_once(tmp_path / "flag"),
        }
    )
    report = await lab.run(CHANGE)
    assert report.state is RunState.PASSED
    assert blames(report) == {
        "test_broken.py::test_old": "broken",
        "test_unimportable.py": "broken",
        "test_flaky.py::test_it": "flaky",
    }
    assert "not yours" in text(report)
    evidence = next(cause.base_log for cause in report.causes if cause.names == ("test_broken.py::test_old",))
    assert "'red' == 'green'" in await lab.read(f"{report.logs_url}{evidence}.log")


async def test_case_32_53_and_58_what_is_never_excused(lab, tmp_path):
    await lab.cpu_runner()
    lab.target(
        {
            "lib.py": "VALUE = 1\n",
            "test_order.py": """
                import lib
                seen = []
                def test_first(): seen.append(lib.VALUE)
                def test_second(): assert 2 not in seen
            """,
            "test_cache.py": """
                import lib, pathlib, tempfile
                def test_it():
                    places = (".", pathlib.Path.home(), tempfile.gettempdir())
                    caches = [pathlib.Path(place, "cache") for place in places]
                    warm = any(cache.exists() for cache in caches)
                    [cache.touch() for cache in caches]
                    assert warm or lib.VALUE == 1
            """,
            "test_phase.py": """
                import lib, pytest
                @pytest.fixture
                def ready(): assert lib.VALUE == 1, "set-up"
                def test_it(ready): assert False
            """,
            "test_disk.py": "def test_it(): raise OSError(28, 'No space left on device')\n",
            "test_hangs.py": "import lib, time\ntime.sleep(600 * (lib.VALUE - 1))\ndef test_it(): pass\n",
        }
    )
    edited = {"test_edited.py": fails_once(tmp_path / "flag")}
    report = await lab.run(CHANGE | edited, overrides={"test_hangs.py": {"timeout": 3}})
    assert report.state is RunState.FAILED
    tests = [
        "order.py::test_second",
        "hangs.py",
        *(f"{name}.py::test_it" for name in ("cache", "phase", "disk", "edited")),
    ]
    assert blames(report) == {f"test_{name}": "pr" for name in tests}
    assert "raises its `timeout`" in text(report)


HANGING_FILE = """
    import lib, time
    def test_before(): pass
    def test_hang(): time.sleep(600)
    def test_after(): assert lib.VALUE < 3
"""


async def test_timeout_in_the_same_test_on_the_base_is_excused_and_the_later_tests_still_run(lab):
    await lab.cpu_runner()
    lab.target({"lib.py": "VALUE = 1\n", "test_hang.py": HANGING_FILE})
    unrelated = await lab.start(CHANGE, timeout=4)
    breaking = await lab.run({"lib.py": "VALUE = 3\n"}, subject="pr-2", timeout=4)
    assert blames(breaking) == {"test_hang.py": "broken", "test_hang.py::test_after": "pr"}
    report = await lab.report(unrelated)
    assert (report.state, blames(report), report.rows[0].passed) == (RunState.PASSED, {"test_hang.py": "broken"}, 2)


async def test_timeout_in_another_test_than_on_the_base_blocks(lab):
    await lab.cpu_runner()
    source = HANGING_FILE.replace("test_before(): pass", "test_before(): time.sleep(600 * (lib.VALUE - 1))")
    lab.target({"lib.py": "VALUE = 1\n", "test_hang.py": source, "test_other.py": PASSING})
    assert blames(await lab.run(CHANGE, timeout=4)) == {"test_hang.py": "pr"}


async def test_control_file_runs_before_an_excuse_when_nothing_else_passed(lab):
    await lab.cpu_runner()
    broken = "def test_it(): assert False\n"
    lab.target({"test_broken.py": broken, "test_also.py": broken, "test_control.py": PASSING + "# The largest.\n"})
    report = await lab.run(CHANGE, fallback=["test_broken.py"])
    assert report.state is RunState.PASSED, text(report)
    assert {line.path: line.reason.why for line in report.files} == {
        "test_broken.py": "fallback",
        "test_also.py": "control",
        "test_control.py": "control",
    }


async def test_only_the_edited_test_of_a_file_loses_its_excuses(lab):
    await lab.cpu_runner()
    source = "def test_broken(): assert False\ndef test_other(): assert 1\n"
    lab.target({"test_a.py": source})
    neighbour = await lab.run({"test_a.py": source.replace("assert 1", "assert 2")})
    assert (neighbour.state, blames(neighbour)) == (RunState.PASSED, {"test_a.py::test_broken": "broken"})
    edited = await lab.run({"test_a.py": source.replace("assert False", "assert False, 'still'")})
    assert (edited.state, blames(edited)) == (RunState.FAILED, {"test_a.py::test_broken": "pr"})


@pytest.mark.parametrize(
    ("mark", "state"),
    [
        ("@unittest.skip('hangs')", RunState.PASSED),
        ("@pytest.mark.skip", RunState.PASSED),
        ("pytestmark = [pytest.mark.skip(reason='hangs')]", RunState.PASSED),
        ("@unittest.skipIf(True, 'hangs')", RunState.FAILED),
    ],
)
async def test_skip_of_the_only_test_passes_only_if_it_is_unconditional(lab, mark, state):
    await lab.cpu_runner()
    source = "import pytest, time, unittest\n{}\nclass T(unittest.TestCase):\n    def test_it(self): time.sleep(600)\n"
    lab.target({"test_a.py": source.format("")})
    report = await lab.run({"test_a.py": source.format(mark)})
    assert report.state is state, text(report)
    assert "test_a.py::T::test_it" in text(report)


async def test_a_run_in_which_nothing_passed_excuses_nothing(lab):
    await lab.cpu_runner()
    lab.target({"test_all.py": "import not_installed\n"})
    report = await lab.run(CHANGE)
    assert (report.state, blames(report)) == (RunState.FAILED, {"test_all.py": "unproven"})


async def test_case_58_a_runner_with_a_full_disk_takes_no_job(lab):
    await lab.cpu_runner("--min-free-gb", 1e9, name="full")
    run = await lab.start({"test_a.py": PASSING})
    await lab.report(run, lambda report: "a full disk" in text(report))
    await lab.cpu_runner(name="roomy")
    report = await lab.report(run)
    assert (report.state, report.rows[0].runners, report.causes) == (RunState.PASSED, ("roomy",), ())


async def test_retry_runs_only_what_failed_and_once_for_each_request(lab, tmp_path):
    await lab.cpu_runner()
    tally = tmp_path / "tally"
    counting = f"def test_it():\n    open({str(tally)!r}, 'a').write('x')\n"
    run = await lab.start({"test_good.py": counting, "test_bad.py": fails_once(tmp_path / "flag")})
    await lab.service.retry(run, everything=True, token="too early")
    assert (await lab.report(run)).state is RunState.FAILED
    await lab.service.retry(run, everything=True, token="too early")
    assert (await lab.service.report(run)).state is RunState.FAILED

    await lab.service.retry(run, everything=False, token="retry")
    assert ((await lab.report(run)).state, tally.read_text()) == (RunState.PASSED, "x")
    for _ in range(2):
        await lab.service.retry(run, everything=True, token="rebuild")
        assert ((await lab.report(run)).state, tally.read_text()) == (RunState.PASSED, "xx")


async def test_the_first_failure_is_news_and_progress_is_not(lab, tmp_path):
    await lab.cpu_runner(slots=1)
    await lab.run({"test_a.py": PASSING}, subject="warm-up")
    gate = tmp_path / "gate"
    waits = f"import os, time\ndef test_it():\n    while not os.path.exists({str(gate)!r}): time.sleep(0.02)\n"
    files = {"test_a.py": PASSING, "test_b.py": "def test_it(): 1 / 0\n", "test_c.py": "def test_it(): [][0]\n"}
    run = await lab.start(files | {"test_d.py": "print('d')\n" + waits}, args=["-s"])
    await lab.printed(run, "d\n")
    early = await lab.service.report(run)
    assert (early.state, blames(early)) == (RunState.RUNNING, {"test_b.py::test_it": "pr"})
    gate.touch()
    assert len((await lab.report(run)).causes) == 2
    await until(lambda: lab.woken.count("pr-1") >= 2)
    assert lab.woken.count("pr-1") == 2
