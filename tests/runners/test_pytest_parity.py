"""The bot and `dukou test` run the tests that plain pytest runs, with the same outcomes."""

import re
import sys
from collections import Counter

import pytest

from runners.report import RunState
from tests.runners.test_npus import npu_runner
from tests.support.checkout import Checkout
from tests.support.lab import PASSING, blames, text
from tests.support.layouts import KIT, generate_project, parse_junit, run_plain_pytest
from tests.support.npu_host import A2, needs_bubblewrap, needs_torch

KIT_TEST = "import kit\ndef test_size(): assert kit.size() == 1\n"
BASE = {"kit.py": KIT.format(1)}
BREAKING, HARMLESS = {"kit.py": KIT.format(2)}, {"kit.py": KIT.format("2 - 1")}


def enable_plugins(*names):
    return {"pytest.ini": "[pytest]\naddopts = " + " ".join(f"-p {name}" for name in names)}


@pytest.mark.parametrize("seed", range(10))
async def test_generated_project_has_the_outcomes_of_plain_pytest(lab, tmp_path, seed):
    files, change = generate_project(seed), BREAKING if seed % 2 else HARMLESS
    checkout = Checkout(tmp_path / "checkout", files | change)
    expected = run_plain_pytest(checkout.root, tmp_path / "plain")
    assert ("failed" in expected.values()) == (change is BREAKING)

    await lab.cpu_runner()
    lab.target(files)
    report = await lab.run(change)
    assert parse_junit(await lab.read(f"{report.logs_url}junit.xml")) == expected, text(report)
    assert report.state is (RunState.FAILED if change is BREAKING else RunState.PASSED)

    done = checkout.test("--all", env={"PYTHONPATH": None, "PYTHONUNBUFFERED": None})
    failed = {name for name, outcome in expected.items() if outcome == "failed"}
    assert set(re.findall(r"^FAILED (.+?): ", done.stdout, re.MULTILINE)) == failed
    assert f": {Counter(expected.values())['passed']} passed" in done.stdout.splitlines()[-1]
    assert done.exit_code == bool(failed)


async def test_named_files_run_under_the_settings_and_conftests_of_the_whole_suite(lab):
    await lab.cpu_runner()
    option = "def pytest_addoption(parser): parser.addoption('--{}')\n"
    files = {
        "pytest.ini": "[pytest]\naddopts = --shared=1\ntestpaths = tests\n",
        "conftest.py": "import pytest\n@pytest.fixture\ndef value(): return 1\n",
        "tests/conftest.py": option.format("shared"),
        "sub/pyproject.toml": "[tool.pytest.ini_options]\n",
        "sub/deep/conftest.py": option.format("own"),
        "sub/deep/[id]/check.py": "def test_it(value): pass\n",
    }
    lab.target(BASE | files)
    report = await lab.run(HARMLESS, files=["sub/**/check.py"], args=["--own=1"])
    assert (report.state, report.rows[0].passed) == (RunState.PASSED, 1), text(report)


async def test_change_to_a_test_under_docs_runs_it_and_other_docs_need_no_runner(lab):
    lab.target(BASE | {"tox.ini": "[pytest]\npython_files = check_*.py\n", "docs/check_a.py": KIT_TEST})
    assert not (await lab.service.preview(lab.candidate({"docs/conf.py": "", "docs/a.md": ""}))).needed
    change = {"docs/check_b.py": "def test_it(): assert False\n"}
    assert (await lab.service.preview(lab.candidate(change))).needed
    await lab.cpu_runner()
    assert blames(await lab.run(change)) == {"docs/check_b.py::test_it": "pr"}


async def test_discovery_is_reused_by_its_pr_and_after_the_merge_by_all(lab):
    runner = await lab.cpu_runner()
    lab.target(BASE | {"test_a.py": KIT_TEST})
    await lab.run({"kit.py": KIT.format("3 - 2")})
    await lab.run(HARMLESS, subject="pr-2")
    merged = lab.candidate(HARMLESS)
    await lab.report(await lab.service.start(merged, in_queue=True, extra=()))
    await lab.service.landed("pr-1", merged.commit)
    lab.base = merged.commit
    assert (await lab.run(BREAKING, subject="pr-3")).state is RunState.FAILED
    assert runner.output.count("discover .") == 2


async def test_settings_under_which_pytest_collects_nothing_block(lab):
    await lab.cpu_runner()
    lab.target(BASE | {"pytest.ini": "[pytest]\npython_files = absent_*.py\n", "test_a.py": KIT_TEST})
    report = await lab.run(BREAKING)
    assert report.state is RunState.FAILED and "pytest collects no test file" in text(report)


async def test_broken_conftest_does_not_hide_the_files_below_it(lab):
    await lab.cpu_runner()
    files = {"a/conftest.py": "import kit\nassert kit.size() == 1\n", "a/test_a.py": PASSING, "test_b.py": PASSING}
    lab.target(BASE | files)
    assert blames(await lab.run(BREAKING))["a/test_a.py"] == "pr"


FROZEN_CLOCK = """
    import datetime, freezegun, pytest
    @pytest.fixture(scope="module", autouse=True)
    def frozen():
        with freezegun.freeze_time("2012-01-14"): yield
    def test_first(): assert datetime.date.today().year == 2012
    def test_second(): pass
"""
FAKE_FILES = """
    import sizes, pytest
    def test_size(fs):
        fs.create_file("/absent/data", contents="abc")
        assert sizes.get_size("/absent/data") == 3
    @pytest.fixture(scope="module")
    def filled(fs_module): fs_module.create_file("/absent/more")
    def test_module_scope(filled): assert sizes.get_size("/absent/more") == 0
"""
WITHOUT_COVERAGE = "import pytest\n@pytest.mark.no_cover\ndef test_mark(): pass\ndef test_fixture(cov): assert cov\n"


async def test_frozen_clock_fake_files_and_coverage_fixtures_pass_as_under_pytest(lab, tmp_path):
    files = BASE | enable_plugins("pyfakefs.pytest_plugin", "pytest_cov.plugin --cov=kit --cov-fail-under=100")
    files["sizes.py"] = "from os import stat\ndef get_size(path): return stat(path).st_size\n"
    files |= {"test_clock.py": FROZEN_CLOCK, "test_files.py": FAKE_FILES, "test_coverage.py": WITHOUT_COVERAGE}
    await lab.cpu_runner()
    lab.target(files | {"test_kit.py": KIT_TEST})
    report = await lab.run(HARMLESS)
    assert (report.state, report.causes, report.rows[0].passed) == (RunState.PASSED, (), 7), text(report)

    checkout = Checkout(tmp_path / "checkout", files, python=sys.executable)
    assert "6 passed." in checkout.record("--cpu-slots", "1").stdout
    checkout.write({"sizes.py": ("st_size", "st_size + 1")})
    assert checkout.needs() == {"test_files.py"}


async def test_second_file_of_one_name_blocks_and_a_clash_on_the_base_does_not(lab, tmp_path):
    await lab.cpu_runner()
    files = BASE | {"a/test_io.py": PASSING, "c/test_old.py": PASSING, "d/test_old.py": PASSING}
    lab.target(files)
    report = await lab.run({"b/test_io.py": PASSING})
    assert (report.state, blames(report)) == (RunState.FAILED, {"b/test_io.py": "pr"})
    assert "import file mismatch" in text(report) and "pytest --collect-only" in text(report)
    assert (await lab.run({"b/test_new.py": PASSING}, subject="pr-2")).state is RunState.PASSED

    checkout = Checkout(tmp_path / "checkout", BASE | {"a/test_io.py": PASSING})
    checkout.write({"b/test_io.py": PASSING})
    for words in (["--all"], ["--base", "HEAD"]):
        done = checkout.test(*words)
        assert done.exit_code == 1 and "FAILED b/test_io.py: import file mismatch" in done.stdout


@pytest.mark.parametrize("reference", ["tests/test_a.py::test_setup", "custom"])
async def test_test_that_depends_on_another_file_runs_after_it(lab, tmp_path, reference):
    name = f"name={reference!r}" if reference == "custom" else ""
    files = BASE | enable_plugins("pytest_dependency")
    files["tests/test_a.py"] = f"import pytest\n@pytest.mark.dependency({name})\ndef test_setup(): pass\n"
    mark = f"@pytest.mark.dependency(depends=[{reference!r}], scope='session')\n"
    files["tests/test_b.py"] = KIT_TEST.replace("def ", f"import pytest\n{mark}def ")
    await lab.cpu_runner()
    lab.target(files)
    report = await lab.run(BREAKING)
    assert (blames(report), report.rows[0].passed) == ({"tests/test_b.py::test_size": "pr"}, 1)

    checkout = Checkout(tmp_path / "checkout", files, python=sys.executable)
    assert "2 passed." in checkout.record().stdout
    checkout.write({"tests/test_a.py": ("pass", "assert False")})
    assert checkout.needs() == {"tests/test_a.py", "tests/test_b.py"}


async def test_file_that_needs_the_imports_of_other_test_files_hides_no_fault(lab, tmp_path):
    files = {"pkg/__init__.py": "", "pkg/lazy.py": "SIZE = 1\n", "test_a.py": "import pkg.lazy\n" + PASSING}
    files |= {"test_b.py": "import pkg\ndef test_ok(): assert pkg.lazy.SIZE == 1\n"}
    await lab.cpu_runner()
    lab.target(files)
    harmless = await lab.run({"pkg/lazy.py": "SIZE = 2 - 1\n"})
    assert (harmless.state, harmless.causes, harmless.rows[0].passed) == (RunState.PASSED, (), 2), text(harmless)
    assert blames(await lab.run({"pkg/lazy.py": "SIZE = 2\n"}, subject="pr-2")) == {"test_b.py::test_ok": "pr"}
    assert "2 passed." in Checkout(tmp_path / "checkout", files).record().stdout


async def test_suite_whose_files_have_no_test_is_no_pass(lab, tmp_path):
    await lab.cpu_runner()
    lab.target(files := BASE | {"test_helpers.py": "import kit\n"})
    assert blames(await lab.run(BREAKING)) == {"test_helpers.py": "nothing_ran"}
    assert Checkout(tmp_path / "checkout", files).test("--all").exit_code == 1


REGISTRY = {
    "pkg/__init__.py": "FORMATS = {}\n",
    "pkg/csv.py": "import pkg\npkg.FORMATS['csv'] = 1\n",
    "test_a.py": "import pkg.csv\n" + PASSING,
    "test_b.py": "import pkg\ndef test_csv(): assert pkg.FORMATS['csv'] == 1\n",
}
OPTIONAL = {
    "test_ok.py": PASSING,
    "x/test_op.py": KIT_TEST,
    "x/conftest.py": "import pytest\npytest.importorskip('kit')\n",
}
RUNTIME_DEPENDENCY = enable_plugins("pytest_dependency") | {
    "test_a.py": "import pytest\n@pytest.mark.dependency()\ndef test_setup(): pass\n",
    "test_b.py": "import kit\nfrom pytest_dependency import depends\ndef test_it(request):\n"
    "    depends(request, ['test_a.py::test_setup'], scope='session')\n    assert kit.size() == 1\n",
}
# Each has the base, the change, and the failures that block.
PULL_REQUESTS = {
    "broken_registration": (REGISTRY, {"pkg/csv.py": ""}, {"test_b.py::test_csv"}),
    "new_test_that_needs_imports": (
        REGISTRY,
        {"test_b.py": REGISTRY["test_b.py"] + "def test_new(): test_csv()\n"},
        set(),
    ),
    "source_named_like_test": (
        {
            "pytest.ini": "[pytest]\ntestpaths = tests\n",
            "kit.py": "from t_test import size\n",
            "t_test.py": KIT.format(1),
            "tests/test_a.py": KIT_TEST,
        },
        {"t_test.py": KIT.format(2)},
        {"tests/test_a.py::test_size"},
    ),
    "runtime_dependency": (RUNTIME_DEPENDENCY, BREAKING, {"test_b.py::test_it"}),
    "directory_dropped_by_conftest": (OPTIONAL, {"kit.py": "import absent\n"}, {"x/test_op.py::(file)"}),
    "failed_discovery_without_estimate": (
        {
            "pytest.ini": "[pytest]\naddopts = --pyargs\ntestpaths = pkg.tests\n",
            "conftest.py": "import kit\n",
            "pkg/__init__.py": "",
            "pkg/tests/__init__.py": "",
            "pkg/tests/test_a.py": KIT_TEST,
        },
        {"kit.py": "def size(:\n"},
        {"."},
    ),
    "new_deselected_file": (
        {"pytest.ini": "[pytest]\naddopts = -k 'not slow'\n", "test_a.py": PASSING},
        {"test_b.py": "def test_slow(): pass\n"},
        set(),
    ),
    "node_id_in_addopts": (
        {"pytest.ini": "[pytest]\naddopts = test_a.py::test_ok\n", "test_a.py": PASSING + KIT_TEST},
        BREAKING,
        set(),
    ),
}


@pytest.mark.parametrize("name", PULL_REQUESTS)
async def test_pull_request_blocks_only_where_it_breaks_or_drops_a_test(lab, name):
    base, change, expected = PULL_REQUESTS[name]
    await lab.cpu_runner()
    lab.target(BASE | base)
    report = await lab.run(change)
    assert (set(blames(report)), report.state) == (expected, RunState.FAILED if expected else RunState.PASSED)


@needs_bubblewrap
@needs_torch
async def test_files_that_a_conftest_hides_without_a_card_run_on_one(lab):
    await npu_runner(lab, A2, 1)
    conftest = "import glob\nif not glob.glob('/dev/davinci[0-9]'): collect_ignore_glob = ['*']\n"
    lab.target(BASE | {"test_ok.py": PASSING, "npu/test_op.py": KIT_TEST, "npu/conftest.py": conftest})
    assert blames(await lab.run(BREAKING, socs=["A2"])) == {"npu/test_op.py::test_size": "pr"}


async def test_change_blocks_when_cwd_has_no_test_file(lab):
    lab.target(BASE | {"tests/test_a.py": KIT_TEST, "tools/run.py": ""})
    assert (await lab.service.preview(lab.candidate(BREAKING, cwd="tools"))).needed
    await lab.cpu_runner()
    assert blames(await lab.run(BREAKING, cwd="tools")) == {".": "no_test_files"}
