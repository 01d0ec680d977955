"""Seeded projects with varied layouts and pytest settings, and what plain pytest says of them."""

import json
import os
import random
import subprocess
import sys
from xml.etree.ElementTree import fromstring

# In each body, `kit.size()` is 1 on the base.
TEST_BODIES = [
    "def test_size(): assert kit.size() == 1",
    "def test_unrelated(): pass",
    "def test_fixture(root_value): assert root_value == kit.size()",
    "@pytest.mark.parametrize('n', [1, 'a::b', '[x]'])\ndef test_each(n): assert n and kit.size() == 1",
    "class TestGroup:\n    def test_method(self): assert kit.size() == 1",
    "class Case(unittest.TestCase):\n    def test_method(self): self.assertEqual(kit.size(), 1)",
    "@pytest.mark.skipif(True, reason='never')\ndef test_skipped(): assert False",
    "@pytest.mark.xfail\ndef test_expected(): assert False",
    "def test_root(request): assert (request.config.rootpath / 'kit.py').exists()",
    "def test_options(request): assert not request.config.getoption('verbose') and sys.argv[1:] == []",
    "def test_environment():\n    "
    "assert not [n for n in os.environ if n.startswith(('DUKOU_R', 'PYTHONPATH', 'PYTHONU'))]",
    "def test_socket():\n    with socket.socket(socket.AF_UNIX) as s: s.bind(tempfile.mkdtemp() + '/' + 's' * 70)",
    "def test_stat(): assert inspect.isbuiltin(os.stat) and os.stat.__module__ == 'posix'",
    "def test_clock(monkeypatch): monkeypatch.setattr('_pytest.timing.perf_counter', lambda: 1e12)",
    "@pytest.mark.world_size('many')\n@pytest.mark.duration_estimate('long')\ndef test_foreign_marks(): pass",
]
HEADER = "import inspect, os, socket, sys, tempfile, unittest\nimport kit, pytest\n"
DIRECTORIES = ["tests", "tests/unit", "tests/[id]", "docs", "test_more", "sub/tests", "build", "checks/a b", "-odd"]
FILE_NAMES = ["test_{}.py", "{}_test.py", "check_{}.py", "test_{}[1].py"]
OPTION_CONFTEST = "def pytest_addoption(parser): parser.addoption('--flavor')\n"
ROOT_CONFTEST = """\
import pytest
collect_ignore_glob = ["*ignored*"]
@pytest.fixture
def root_value(): return 1
def pytest_configure(config):
    for name in ("world_size", "duration_estimate"): config.addinivalue_line("markers", name)
"""
KIT = 'def size():\n    """\n    >>> size()\n    1\n    """\n    return {}\n'
REPORTER = """\
import json, os
def pytest_runtest_logreport(report):
    if report.when == "call" or not report.passed:
        with open(os.environ["PLAIN_REPORT"], "a") as file:
            print(json.dumps([report.nodeid, report.outcome]), file=file)
"""


def _format_config(name, options):
    if name == "pyproject.toml":
        return "[tool.pytest.ini_options]\n" + "".join(
            f"{key} = {json.dumps(value)}\n" for key, value in options.items()
        )
    section = "tool:pytest" if name == "setup.cfg" else "pytest"
    return f"[{section}]\n" + "".join(f"{key} = {value}\n" for key, value in options.items())


def generate_project(seed):
    """Return the files of a project that passes under plain pytest."""
    rng = random.Random(seed)
    files = {"kit.py": KIT.format(1), "conftest.py": ROOT_CONFTEST, "tests/test_ignored.py": "raise SystemExit\n"}
    for index, directory in enumerate(["tests", *rng.sample(DIRECTORIES, 4)]):
        name = rng.choice(FILE_NAMES if index else FILE_NAMES[:1]).format(f"m{index}")
        bodies = [TEST_BODIES[0], *rng.sample(TEST_BODIES[1:], 4)]
        files[f"{directory}/{name}"] = HEADER + "\n".join(bodies) + "\n"
    files |= {"docs/usage.rst": ">>> import kit; kit.size()\n1\n", "tests/test_helpers.py": "HELPER = 1\n"}
    files["sub/pyproject.toml"] = rng.choice(
        ["[project]\nname = 'sub'\n", "[tool.pytest.ini_options]\nxfail_strict = true\n"]
    )
    addopts = rng.sample(
        [
            "--doctest-modules",
            "--doctest-glob=*.rst",
            "--import-mode=importlib",
            "--strict-markers",
            "--ignore=docs",
            "--color=yes",
            "--deselect=tests/test_m0.py::test_unrelated",
        ],
        3,
    )
    options = {"pythonpath": "."}
    if rng.random() < 0.5:
        options["python_files"] = "test_*.py check_*.py"
    if rng.random() < 0.3:
        options["testpaths"] = "tests docs test_more"
    if rng.random() < 0.3:
        options["norecursedirs"] = "unit"
    if rng.random() < 0.5:
        files["test_more/conftest.py"] = OPTION_CONFTEST
        addopts = [each for each in addopts if each != "--doctest-modules"] + ["--flavor=plain"]
    config = rng.choice(["pytest.ini", "tox.ini", "setup.cfg", "pyproject.toml"])
    return files | {config: _format_config(config, options | {"addopts": " ".join(addopts)})}


def run_plain_pytest(root, scratch):
    """Return the outcome of each test, by node id, when pytest runs with no argument in `root`."""
    scratch.mkdir()
    (scratch / "plain_reporter.py").write_text(REPORTER)
    (report := scratch / "report").touch()
    start = f"import sys, pytest; sys.path.append({str(scratch)!r}); import plain_reporter"
    start += "; sys.exit(pytest.main([], [plain_reporter]))"
    env = {"PATH": os.environ["PATH"], "PLAIN_REPORT": str(report), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(
        [sys.executable, "-Bc", start], cwd=root, env=env, capture_output=True, text=True, check=False
    )
    assert done.returncode in (0, 1), done.stdout + done.stderr
    return dict(map(json.loads, report.read_text().splitlines()))


def parse_junit(xml):
    """Return the outcome of each test in a run's JUnit XML, by node id. Deselected tests are left out, as in pytest."""
    outcomes = {}
    for case in fromstring(xml).iter("testcase"):
        problem = next(iter(case), None)
        if problem is None or "deselect" not in problem.get("message"):
            outcome = "passed" if problem is None else "skipped" if problem.tag == "skipped" else "failed"
            outcomes[f"{case.get('classname')}::{case.get('name')}"] = outcome
    return outcomes
