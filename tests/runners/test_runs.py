"""Runs from start to report, on CPU slots."""

import subprocess
import sys
from xml.etree import ElementTree

from handlers.texts.report import render_log_links, render_report
from runners.report import RunState
from tests.support.lab import PASSING, blames, text, until


async def test_a_run_reports_what_ran_and_how_to_reproduce_a_failure(lab, tmp_path):
    await lab.cpu_runner()
    source = """
        import os, pytest
        def test_ok(): pass
        @pytest.mark.skip(reason="later")
        def test_later(): pass
        @pytest.mark.parametrize("word", ["it's $HOME"])
        def test_sum(word):
            print("adding up")
            assert os.environ["WHERE"] == os.path.dirname(os.getcwd()) + "/data"
            assert 1 + 1 == 3
    """
    candidate = lab.candidate({"tests/test_a.py": source}, cwd="tests", env={"WHERE": "{root}/data"})
    report = await lab.report(await lab.service.start(candidate, in_queue=False))

    (row,), (cause,) = report.rows, report.causes
    assert report.state is RunState.FAILED
    assert (row.soc, row.runners, row.passed, row.failed, row.skipped) == ("cpu", ("cpu-1",), 1, 1, 1)
    assert cause.names == ("tests/test_a.py::test_sum[it's $HOME]",)
    assert "assert 1 + 1 == 3" in text(report)
    assert "测试未通过" in render_report(report, "zh")
    assert await until(lambda: lab.woken) == ["pr-1"]

    (tmp_path / "clone").mkdir()
    lab.repository.git(f"--work-tree={tmp_path / 'clone'}", "restore", f"--source={candidate.commit}", "tests")
    command = cause.reproduce.replace("python", sys.executable)
    again = subprocess.run(command, shell=True, cwd=tmp_path / "clone", capture_output=True, text=True)
    assert "assert (1 + 1) == 3" in again.stdout
    assert "1 failed in" in again.stdout

    log_url = f"{report.logs_url}{cause.log}.log"
    assert log_url in render_log_links(report, "en")
    async with lab.http.get(log_url) as response:
        assert "adding up" in await response.text()
        assert (response.content_type, response.headers["X-Content-Type-Options"]) == ("text/plain", "nosniff")
    async with lab.http.get(log_url.replace(report.secret, report.run_id)) as response:
        assert response.status == 404
    suite = ElementTree.fromstring(await lab.read(f"{report.logs_url}junit.xml")).find("testsuite")
    assert [suite.get(name) for name in ("tests", "failures", "skipped")] == ["3", "1", "1"]


async def test_case_26_a_file_that_proves_nothing_never_passes(lab):
    await lab.cpu_runner()
    report = await lab.run(
        {
            "test_good.py": PASSING,
            "test_empty.py": "x = 1\n",
            "test_no_report.py": "import os\nos._exit(0)\n",
            "test_exits.py": "import os\ndef test_a(): pass\ndef test_b(): os._exit(0)\ndef test_c(): pass\n",
            "test_quits.py": "import pytest\ndef test_a(): pass\ndef test_b(): pytest.exit('enough', 0)\n",
            "test_starved.py": "import pytest\n@pytest.mark.skipif(True, reason='needs 2 NPUs')\ndef test_a(): pass\n",
            "test_skipped.py": "import pytest\npytest.skip('not today', allow_module_level=True)\n",
            "test_syntax.py": "def test_a(:\n",
        }
    )
    assert report.state is RunState.FAILED
    assert blames(report) == {
        "test_empty.py": "pr",
        "test_no_report.py": "pr",
        "test_exits.py::test_b": "pr",
        "test_quits.py::test_b": "pr",
        "test_starved.py::test_a": "starved",
        "test_skipped.py": "nothing_ran",
        "test_syntax.py": "pr",
    }
    assert report.rows[0].passed == 4, "test_c runs in a fresh process"

    for socs, words in ((["A5"], "No runner with A5"), ([], "CPU slots never stand in")):
        run = await lab.start({"test_good.py": PASSING}, socs=socs)
        waiting = await lab.service.report(run)
        assert waiting.state is RunState.WAITING
        assert words in text(waiting)
    too_wide = await lab.service.report(await lab.start({"test_good.py": PASSING}, cards=8))
    assert "`test_good.py` needs 8 cards, and no runner with cpu has more than 2" in text(too_wide)


async def test_case_27_documents_and_deleted_tests_need_nothing(lab):
    lab.target({"tests/test_a.py": PASSING, "tests/test_b.py": PASSING, "lib.py": ""})
    pictures = {f"task_2_test_data_scheduler/test_run.{kind}": "x" for kind in ("md", "log", "png", "PNG")}
    for files in ({"docs/conf.py": "x = 1", "README.md": "x"}, pictures, {"tests/test_a.py": None}):
        assert not (await lab.service.preview(lab.candidate(files))).needed
    run = await lab.start({"tests/test_a.py": None, "lib.py": "x = 1"})
    assert [line.path for line in (await lab.service.report(run)).files] == ["tests/test_b.py"]
