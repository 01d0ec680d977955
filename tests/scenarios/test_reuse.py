"""Selection by footprints, and the reuse of passes."""

import json
import signal

import pytest

from tests.support.npu_host import TORCH_PYTHON, needs_torch
from tests.support.project import PROJECT, RUNS, Runs, checking, library, waiting_for
from tests.support.world import until

PASSED, FAILED = "ci-pipeline-passed", "ci-pipeline-failed"
SLOTS = ("--cpu-slots", 2, "--sandbox", "none")


@pytest.fixture
def runs(tmp_path):
    return Runs(tmp_path)


async def begin(world, runs, files, *runner):
    await world.begin(PROJECT | files, lgtm_need_nums=1, tests={"socs": ["cpu"], "env": runs.env})
    return await world.start_runner(*SLOTS, *runner)


async def outcome(pr):
    await until(lambda: {PASSED, FAILED} & pr.labels)
    await pr.world.settle()
    return {PASSED, FAILED} & pr.labels


async def compiled(world, files):
    pr = await world.open_pr(files)
    await pr.comment("compile", by="mei")
    await outcome(pr)
    return pr


async def record_footprints(world, runs):
    """A change that nothing explains runs every file, and its merge hands their footprints to the branch."""
    pr = await compiled(world, {"LICENSE": "MIT\n"})
    await pr.review()
    await pr.lands()
    return runs.take()


async def test_case_48_only_what_a_push_or_a_rebase_can_reach_runs_again(gitcode, runs):
    await begin(gitcode, runs, checking("other", "True", imports="") | {"csrc/a.cpp": "1"})
    assert await record_footprints(gitcode, runs) == ["add", "mul", "other"]

    pr = await compiled(gitcode, library(add="b + a"))
    assert runs.take() == ["add"]
    assert "`tests/test_add.py`: uses `add`, changed in `src/ops/add.py`" in pr.status

    await pr.push(library(add="b + a", mul="b * a"))
    assert (await outcome(pr), runs.take()) == ({PASSED}, ["mul"])
    assert "1 file(s) reuse an earlier pass" in pr.status
    assert "pass reused, since no later change reaches it" in pr.status

    await gitcode.repo.commit({"docs/guide.md": "Read me.\n"})
    await pr.rebase()
    assert (pr.labels & {PASSED}, runs.take()) == ({PASSED}, [])
    assert "2 file(s) reuse an earlier pass" in pr.status

    await pr.push({"csrc/a.cpp": "2"})
    assert (await outcome(pr), runs.take()) == ({PASSED}, ["add", "mul", "other"])
    assert "runs again, since `csrc/a.cpp` changed after its pass" in pr.status
    assert "reuse" not in pr.status


async def test_case_29_a_conftest_a_helper_and_a_data_file_select_their_users(gitcode, runs):
    files = checking("helped", "one() == 1", "from src.helper import one") | {"src/helper.py": "def one(): return 1"}
    files |= checking("data", "open('docs/table.md').read() == '1'", "") | {"docs/table.md": "1"}
    files["tests/inner/conftest.py"] = "import pytest\n@pytest.fixture\ndef two(): return 2\n"
    files["tests/inner/test_fixed.py"] = f"{RUNS}def test_fixed(two): assert two == 2\n"
    await begin(gitcode, runs, files)
    await record_footprints(gitcode, runs)

    pr = await compiled(gitcode, {"docs/table.md": "2"})
    assert (await outcome(pr), set(runs.take())) == ({FAILED}, {"data"})
    changes = {
        "src/helper.py": "def one(): return 2 - 1",
        "tests/inner/conftest.py": files["tests/inner/conftest.py"].replace("2", "1 + 1"),
    }
    await compiled(gitcode, changes)
    assert runs.take() == ["fixed", "helped"]
    unread = await gitcode.open_pr({"docs/other.md": "2"})
    await unread.review()
    assert (unread.merged, runs.take()) == (True, [])


async def test_case_34_and_54_a_run_that_is_cut_short_keeps_only_what_had_finished(gitcode, runs, tmp_path):
    runner = await begin(gitcode, runs, waiting_for(tmp_path / "go"))
    service = gitcode.service.bot.tests

    async def cards(state):
        return (await service.views.pool()).card_counts()[state]

    async def only_the_slow_file_runs():
        return "slow" in runs.waiting and await cards("busy") == 1

    async def cards_are_free():
        return await cards("idle") == 2

    pr = await gitcode.open_pr(library(add="b + a"))
    await pr.comment("compile", by="mei")
    await until(lambda: len(runs.waiting) == 3)
    await until(only_the_slow_file_runs)
    runs.take()
    await pr.push({"README.md": "# A push\n"})
    await until(only_the_slow_file_runs)
    assert runs.take() == ["slow"]
    await pr.comment("stop", by="mei")
    await until(cards_are_free)
    await pr.push({"README.md": "# Another\n"})
    (tmp_path / "go").touch()
    await pr.comment("compile", by="mei")
    assert (await outcome(pr), runs.take()) == ({PASSED}, ["slow"])

    runner.send_signal(signal.SIGTERM)
    await runner.wait()
    (metadata := tmp_path / "site" / "kernels-2.0.dist-info").mkdir(parents=True)
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: kernels\nVersion: 2.0\n")
    (tmp_path / "set_env.sh").write_text(f"export PYTHONPATH={metadata.parent}\n")
    await gitcode.start_runner(*SLOTS, "--set-env", tmp_path / "set_env.sh")
    await until(cards_are_free)
    await pr.review()
    await pr.lands()
    assert runs.take() == ["add", "mul", "slow"]


@needs_torch
async def test_case_28_and_50_a_test_enabled_again_and_a_helper_that_is_only_traced(gitcode, runs):
    def listing(numbers, indent):
        entries = {f"test_{n} (__main__.Test{'Listed' if n == 0 else 'Gone'})": ["", [""]] for n in numbers}
        return {".pytorch-disabled-tests.json": json.dumps(entries, indent=indent)}

    files = listing([0], 2) | {"src/traced.py": "def helper(x):\n    return x + 1\n"}
    files["tests/test_listed.py"] = f"""{RUNS}from torch.testing._internal.common_utils import TestCase
class TestListed(TestCase):
    def test_0(self): print("enabled", file=open(os.environ["RUNS"], "a"), flush=True)
    def test_ok(self): pass
"""
    check = "torch.compile(lambda x: helper(x), backend='eager', fullgraph=True)(torch.zeros(1)).item() == 1"
    files |= checking("compiled", check, "import torch\nfrom src.traced import helper")
    await begin(gitcode, runs, files, "--python", TORCH_PYTHON)
    assert "enabled" not in await record_footprints(gitcode, runs)

    traced = await gitcode.open_pr({"src/traced.py": "def helper(x):\n    return 1 + x\n"})
    await traced.comment("compile", by="mei")
    assert "1 test file(s)" in traced.status
    assert "`tests/test_compiled.py`: uses `helper`" in traced.status
    await traced.close()

    pr = await gitcode.open_pr(listing(range(1, 91), 4) | checking("new", "True", ""))
    await pr.comment("compile", by="mei")
    assert "90 newly disabled and 1 re-enabled" in pr.status
    assert "2 test file(s)" in pr.status
    assert await outcome(pr) == {PASSED}
    assert "enabled" in runs.take()
