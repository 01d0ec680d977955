"""A sandboxed runner whose jobs use the interpreter in DUKOU_JOB_PYTHON."""

from textwrap import dedent

import pytest

from runners.agent.executor import run_job
from runners.agent.host import HostOptions, open_host
from runners.footprints.model import Footprint
from runners.protocol import Job, Order, Recipe, Status, Step, Task
from tests.runners.test_executor import LocalCourier
from tests.support.checkout import JOB_PYTHON, JOB_VERSION
from tests.support.npu_host import needs_bubblewrap

pytestmark = needs_bubblewrap

LIBRARY = "def in_test(): return 1\ndef in_worker(): return 2\ndef unused(): return 3\n"
TEST_FILE = f"""
    import os, sys, unittest
    from concurrent.futures import ProcessPoolExecutor
    from pathlib import Path
    import lib
    class TestA(unittest.TestCase):
        def test_a_interpreter(self): assert sys.version_info[:2] == {JOB_VERSION} and os.getuid() != 0
        @unittest.skip("later")
        def test_b_skip(self): pass
        def test_c_failure(self): self.assertEqual(lib.in_test(), 0)
        def test_d_files(self): assert Path("data.txt").read_text() == "1" and not Path("absent.txt").exists()
        def test_e_worker(self):
            with ProcessPoolExecutor(1) as pool: assert pool.submit(lib.in_worker).result() == 2
    class TestB(unittest.TestCase):
        def test_skip_without_start(self): pass
        def run(self, result):  # as Python 3.12.1 reports a skip
            result.addSkip(self, "later")
            result.stopTest(self)
    if __name__ == "__main__":
        unittest.main()
"""


async def run_test_file(tmp_path, env=None, **recipe):
    env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", **(env or {})}
    order = Order(task=Task(Step.TEST, "test_a.py", "cpu", 1), recipe=Recipe(timeout=60, env=env, **recipe))
    job = Job(attempt="a" * 32, soc="cpu", slots=[0], environment="default", workspace="b" * 32, orders=[order])
    courier = LocalCourier(
        {
            name: dedent(content)
            for name, content in {"test_a.py": TEST_FILE, "lib.py": LIBRARY, "data.txt": "1"}.items()
        }
    )
    options = HostOptions(tmp_path / "work", cpu_slots=1, sandboxed=True, environments={"default": [JOB_PYTHON]})
    async with open_host(options) as host:
        await run_job(host, job, courier)
    [result] = courier.results
    return result


RECIPES = {
    "pytest": {"style": "pytest"},
    "script": {"style": "script"},
    "pytest_fresh_interpreter": {"style": "pytest", "fresh_interpreter": True},
    "script_fresh_interpreter": {"style": "script", "fresh_interpreter": True},
    # pytest itself does not start with this setting of Python 3.15.
    "script_lazy_imports": {"style": "script", "env": {"PYTHON_LAZY_IMPORTS": "all"}},
}


@pytest.mark.parametrize("name", RECIPES)
async def test_job_reports_each_result_and_its_dependencies(tmp_path, name):
    result = await run_test_file(tmp_path, **RECIPES[name])
    assert {case.name: case.status for case in result.cases} == {
        "TestA::test_a_interpreter": Status.PASSED,
        "TestA::test_b_skip": Status.SKIPPED,
        "TestA::test_c_failure": Status.FAILED,
        "TestA::test_d_files": Status.PASSED,
        "TestA::test_e_worker": Status.PASSED,
        "TestB::test_skip_without_start": Status.SKIPPED,
    }, result
    footprint = Footprint.unpack(result.footprint)
    assert (footprint.modules["lib.py"], footprint.doubt) == ("in_test in_worker", "")
    assert "data.txt" in footprint.read and "lib.py" not in footprint.read
    assert "absent.txt" in footprint.probed
