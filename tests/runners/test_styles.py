"""What runs inside a job."""

import ast
import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

from runners.agent.environments import JOB_CODE
from tests.support.lab import blames, text
from tests.support.npu_host import TORCH_PYTHON, needs_torch

SCRIPT = """
    import multiprocessing, os, unittest
    def square(x): return x * x
    class TestA(unittest.TestCase):
        def test_main_ran(self): self.assertTrue(PREPARED)
        def test_spawn(self):
            with multiprocessing.get_context("spawn").Pool(1) as pool: self.assertEqual(pool.map(square, [3]), [9])
        def test_subtests(self):
            for n in range(3):
                with self.subTest(n=n): self.assertNotEqual(n, 1)
        def test_crash(self): os.abort()
        def test_runs_a_suite_of_its_own(self):
            unittest.TestSuite([unittest.FunctionTestCase(lambda: 1 / 0)]).run(unittest.TestResult())
        @unittest.expectedFailure
        def test_expected(self): 1 / 0
        @unittest.skip("later")
        def test_later(self): pass
    class TestB(unittest.TestCase):
        @classmethod
        def setUpClass(cls): raise RuntimeError("no fixture")
        def test_one(self): pass
    if __name__ == "__main__":
        PREPARED = True
        unittest.main(failfast=True)
"""


async def statuses(lab, report):
    cases = ElementTree.fromstring(await lab.read(f"{report.logs_url}junit.xml")).iter("testcase")
    return {f"{case.get('classname')}::{case.get('name')}": next((c.tag for c in case), "passed") for case in cases}


async def test_a_script_runs_through_main_with_a_result_for_each_test(lab):
    await lab.cpu_runner()
    files = {
        "test_s.py": SCRIPT,
        "test_no_main.py": SCRIPT.partition("    if __name__")[0],
        "test_p.py": "import pytest\ndef test_it(): pass\nif __name__ == '__main__': pytest.main([__file__])\n",
        "test_exit.py": "import unittest as u\nclass T(u.TestCase):\n def test_it(s): 0\nu.main(exit=False)\nexit(3)\n",
    }
    report = await lab.run(files, style="script")
    passed = ("main_ran", "spawn", "runs_a_suite_of_its_own")
    assert await statuses(lab, report) == {
        **{f"test_s.py::TestA::test_{name}": "passed" for name in passed},
        "test_s.py::TestA::test_later": "skipped",
        "test_s.py::TestA::test_expected": "skipped",
        "test_s.py::TestA::test_crash": "failure",
        "test_s.py::TestA::test_subtests": "failure",
        "test_s.py::TestB::test_one": "failure",
        "test_no_main.py::(file)": "error",
        "test_p.py::test_it": "passed",
        "test_exit.py::T::test_it": "passed",
        "test_exit.py::(file)": "error",
    }
    assert "in test_crash" in text(report)
    assert "python test_s.py TestA.test_subtests" in {cause.reproduce for cause in report.causes}


async def test_a_repositorys_own_options_cannot_hide_tests(lab):
    await lab.cpu_runner(plugins=True)
    lab.target({"pytest.ini": "[pytest]\naddopts = -x -n 2 -k 'not hidden'\n"})
    source = """
        import pytest
        def test_a(): 1 / 0
        def test_b(subtests):
            with subtests.test(): [][0]
        def test_hidden(): pass
        @pytest.mark.xfail
        def test_known(): 1 / 0
    """
    report = await lab.run({"-test_it.py": source, "test_中 文.py": "def test_it(): pass\n"}, files=["*.py"])
    assert set(blames(report)) == {"-test_it.py::test_a", "-test_it.py::test_b"}
    assert (report.rows[0].passed, report.rows[0].skipped) == (1, 2)


def test_job_code_is_for_python_3_9_and_imports_nothing_of_ours():
    allowed = {*sys.stdlib_module_names, "pytest"} - {"tomllib"}
    for path in JOB_CODE.glob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text(), feature_version=(3, 9))))
        imported = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
        imported |= {node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level}
        torch = {"torch", "torch_npu"} if path.name == "probe.py" else set()
        assert {name.partition(".")[0] for name in imported} <= allowed | torch, path


COMPARISON = """
import json, sys, unittest
from torch.testing._internal import common_utils
from job.disabled import DisabledTests

ours, verdicts = DisabledTests(sys.argv[1], ""), []
for key in json.load(open(sys.argv[1])):
    method, owner = key.split()[0], key.split()[-1].strip("()").split(".")[-1]
    for suffix, ending in (("", ""), ("CPU", "_cpu_float32"), ("", "_cpu")):
        cls = type(owner + suffix, (common_utils.TestCase,), {method + ending: lambda self: None})
        try:
            common_utils.check_if_enable(cls(method + ending))
            theirs = False
        except unittest.SkipTest:
            theirs = True
        verdicts.append([key + suffix + ending, theirs, ours.covers(cls, method + ending)])
print(json.dumps(verdicts))
"""


@needs_torch
def test_the_real_disabled_list_means_to_us_what_it_means_to_torch(shared):
    path = shared / "samples/npu/pytorch-disabled-tests.trimmed.json"
    env = {"DISABLED_TESTS_FILE": str(path), "PYTHONPATH": str(Path(JOB_CODE).parent)}
    done = subprocess.run([TORCH_PYTHON, "-c", COMPARISON, path], env=env, capture_output=True, text=True, check=True)
    verdicts = json.loads(done.stdout.splitlines()[-1])
    assert [name for name, theirs, ours in verdicts if theirs != ours] == []
    assert 400 < sum(theirs for _, theirs, _ in verdicts) < len(verdicts) - 400
