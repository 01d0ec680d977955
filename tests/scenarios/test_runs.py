"""Who starts tests, and what counts as a pass."""

import pytest

from tests.support.world import FILES, ON_CPU, until

PASSED, FAILED, RUNNING = (f"ci-pipeline-{state}" for state in ("passed", "failed", "running"))
NO_RUNNER = {"socs": ["A5"]}
GOOD = {"tests/test_new.py": "def test_new():\n    assert True\n"}


async def test_red_then_a_fix_then_green_then_merged(world):
    await world.begin(tests=ON_CPU)
    pr = await world.open_pr({"src/ops/add.py": "def add(a, b):\n    return a - b\n"})
    await pr.comment("compile", by="mei")
    await pr.reaches(FAILED)
    for expected in ("test_add", "assert -1 == 3", "pytest"):
        assert expected in pr.status
    await pr.comment("get-log", by="mei")
    assert f"{world.url}/" in pr.bot_comments[-1].body

    await pr.push({"src/ops/add.py": "def add(a, b):\n    return b + a\n"})
    await pr.reaches(PASSED)
    assert not {FAILED, RUNNING} & pr.labels
    await pr.review()
    assert pr.merged


async def test_case_23_and_51_a_newcomer_needs_a_go_ahead_for_each_content(world):
    await world.begin(tests=NO_RUNNER)
    pr = await world.open_pr(GOOD, by="kai")
    await pr.comment("compile", by="kai")
    await pr.comment("compile", by="passer-by")
    assert RUNNING not in pr.labels
    assert "An owner (wei) looks at the current commit and says `compile`" in pr.status

    await pr.comment("compile", by="sun")
    assert RUNNING in pr.labels
    await pr.push({"tests/test_new.py": "import os\n"})
    assert RUNNING not in pr.labels
    assert "wait for a go-ahead" in pr.status


async def test_an_author_who_has_had_a_pr_merged_starts_tests(world):
    await world.create(tests=NO_RUNNER)
    await (await world.open_pr({"src/first.py": ""}, by="kai")).merge_by_hand(by="wei")
    await world.start_bot()
    pr = await world.open_pr(GOOD, by="kai")
    await pr.comment("compile", by="kai")
    assert RUNNING in pr.labels


async def test_pushes_start_tests_until_stop(world):
    await world.begin(tests=NO_RUNNER)
    pr = await world.open_pr(GOOD)
    await pr.comment("compile", by="mei")
    await pr.push({"src/b.py": ""})
    assert RUNNING in pr.labels
    await pr.comment("stop", by="mei")
    await pr.push({"src/c.py": ""})
    assert RUNNING not in pr.labels
    await pr.comment("/retest", by="mei")
    assert RUNNING in pr.labels
    await pr.close()
    assert RUNNING not in pr.labels


async def test_a_fully_voted_pr_is_tested_unasked(gitcode):
    await gitcode.begin(tests=ON_CPU)
    pr = await gitcode.open_pr(GOOD, by="kai")
    await pr.review()
    await pr.lands()
    assert "tests/test_new.py" in pr.status


async def test_retry_runs_what_failed_and_test_adds_a_file(gitcode, tmp_path):
    flag = tmp_path / "mended"
    await gitcode.begin(tests=ON_CPU)
    pr = await gitcode.open_pr(
        {"tests/test_new.py": f"import os\ndef test_new():\n    assert os.path.exists({str(flag)!r})\n"}
    )
    await pr.comment("compile", by="mei")
    await pr.reaches(FAILED)
    flag.touch()
    await pr.comment("retry", by="mei")
    await pr.reaches(PASSED)
    assert "tests/test_add.py" not in pr.status

    await pr.comment("/test tests/test_add.py", by="mei")
    await pr.reaches(PASSED)
    assert "tests/test_add.py" in pr.status


@pytest.mark.parametrize(
    "source",
    [
        "def helper():\n    pass\n",
        "import os\ndef test_a():\n    pass\ndef test_b():\n    os._exit(0)\ndef test_c():\n    assert False\n",
        "import os\nos._exit(0)\n",
        "import pytest\ndef test_a():\n    pytest.skip('Multi-NPU condition not satisfied')\n",
    ],
    ids=["nothing collected", "exits 0 mid-run", "no report", "all skipped"],
)
async def test_case_26_a_file_that_tested_nothing_fails(gitcode, source):
    await gitcode.begin(tests=ON_CPU)
    pr = await gitcode.open_pr({"tests/test_new.py": source})
    await pr.review()
    await pr.reaches(FAILED)
    assert not pr.merged


async def test_case_26_a_soc_that_no_runner_has_waits_and_says_why(world):
    await world.begin(tests=NO_RUNNER)
    await world.start_runner()
    pr = await world.open_pr(GOOD)
    await pr.review()
    await until(lambda: "A5" in pr.status)
    assert RUNNING in pr.labels
    assert not pr.merged


async def test_case_27_documents_and_deleted_tests_take_no_device(world):
    await world.begin(tests=NO_RUNNER)
    folder = "task_2_test_data_scheduler"
    for files in (
        {"docs/a.md": "", f"{folder}/b.md": "", f"{folder}/c.log": "", f"{folder}/d.png": b"\0"},
        {"tests/test_add.py": None},
    ):
        pr = await world.open_pr(files)
        assert PASSED in pr.labels
        assert "Nothing needed testing" in pr.status
        await pr.review()
        assert pr.merged


async def test_a_moved_base_retests_only_when_the_turn_comes(gitcode):
    await gitcode.begin(tests=ON_CPU)
    caller = await gitcode.open_pr({"tests/test_new.py": FILES["tests/test_add.py"].replace("1, 2", "2, 1")})
    await caller.comment("compile", by="mei")
    await caller.reaches(PASSED)
    await gitcode.repo.commit({"src/ops/add.py": "def plus(a, b):\n    return a + b\n", "tests/test_add.py": None})
    await caller.comment("/lgtm", by="lin")
    assert PASSED in caller.labels

    await caller.comment("/approve", by="wei")
    await caller.reaches(FAILED)
    assert not caller.merged


async def test_another_ci_can_gate_beside_ours_or_instead(gitcode):
    theirs = [{"label": PASSED, "operator": "jenkins"}]
    await gitcode.begin(require_labels=theirs, branches={"beside": {"tests": {**NO_RUNNER, "label_prefix": "npu"}}})
    await gitcode.repo.create_branch("beside")
    instead, beside = await gitcode.open_pr(GOOD), await gitcode.open_pr(GOOD, target="beside")
    for pr in (instead, beside):
        await pr.comment("compile", by="mei")
        await pr.add_label(PASSED, by="jenkins")
        await pr.review()
    assert instead.merged
    assert not beside.merged
    assert {PASSED, "npu-running"} <= beside.labels


async def test_a_changed_test_file_runs_those_that_import_it(gitcode):
    base = "def helper():\n    return 1\n\n\ndef test_it():\n    pass\n"
    user = "from test_base import helper\n\n\ndef test_it():\n    assert helper() == 1\n"
    await gitcode.begin({"tests/test_base.py": base, "tests/test_user.py": user}, tests=ON_CPU)
    pr = await gitcode.open_pr({"tests/test_base.py": base.replace("1", "2")})
    await pr.review()
    await pr.reaches(FAILED)
    assert "tests/test_user.py" in pr.status
    assert "tests/test_add.py" not in pr.status
