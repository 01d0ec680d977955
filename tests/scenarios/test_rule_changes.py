"""Rules that do not fit never pass a PR, and a PR can always repair them."""

import pytest
import yaml

from tests.support.world import FILES, MODULES, ON_CPU, rules_file, until

BUILD = {"command": "mkdir out; echo built > out/lib", "inputs": ["csrc/**"], "outputs": ["out/**"]}
CHANGE = {"src/ops/add.py": "def add(a, b):\n    return b + a\n"}
FAILING_TEST = {"tests/test_broken.py": "def test_it():\n    assert False\n"}
SECOND_TEST = {"tests/test_env.py": "import os\n\n\ndef test_env():\n    assert not os.environ.get('BREAK')\n"}


def propose(**tests):
    return rules_file(tests=ON_CPU | tests)


async def begin(world, more_files=(), **tests):
    await world.begin(more_files, tests=ON_CPU | tests)
    if tests:
        await world.start_runner()


async def open_and_vote(world, files, **options):
    pr = await world.open_pr(files, **options)
    await pr.review()
    return pr


async def assert_fails(pr, expected_text):
    await pr.reaches("ci-pipeline-failed")
    assert not pr.merged
    assert expected_text in pr.status


async def test_files_that_match_nothing_block_until_a_pr_corrects_them(gitcode):
    await gitcode.begin(tests=ON_CPU | {"files": ["moved/**/test_*.py"]})
    await (await open_and_vote(gitcode, {"docs/a.md": "No runner is connected.\n"})).lands()
    pr = await open_and_vote(gitcode, CHANGE)
    assert not pr.merged
    assert "`tests.files` (`moved/**/test_*.py`) matches no test file" in pr.status
    code, output = await gitcode.cli("doctor")
    assert (code, "`tests.files`" in output) == (1, True)

    await gitcode.start_runner()
    await (await open_and_vote(gitcode, propose(files=["tests/**"]))).lands()
    await gitcode.poll()
    await pr.lands()
    assert "1 test(s) in 1 file(s)" in pr.status


async def test_pr_that_moves_the_tests_must_update_files(gitcode):
    await begin(gitcode, files=["tests/**"])
    moved = {"tests/test_add.py": None, "checks/test_add.py": FILES["tests/test_add.py"]}
    pr = await open_and_vote(gitcode, moved)
    assert "matches no test file" in pr.status
    await (await open_and_vote(gitcode, moved | propose(files=["checks/**"]))).lands()


async def test_broken_build_command_does_not_merge_and_its_correction_does(gitcode):
    await begin(gitcode, build=BUILD)
    broken = propose(build=BUILD | {"command": "ehco"})
    pr = await gitcode.open_pr(broken)
    await pr.comment("compile", by="mei")
    assert "Once reviewers have given every vote" in pr.status
    assert not any(label.startswith("ci-pipeline") for label in pr.labels), "unreviewed rules do not run"
    await pr.review()
    await assert_fails(pr, "ehco: command not found")

    await gitcode.repo.commit(broken)
    correction = await open_and_vote(gitcode, propose(build=BUILD))
    await correction.lands()
    assert "Passed: the build" in correction.status


@pytest.mark.parametrize(
    ("tests", "expected_text"),
    [
        ({"checks": {"lint": {"command": "flak8", "paths": ["**/*.c"]}}}, "flak8: command not found"),
        (
            {"checks": {"lint": {"command": 'xargs -r flak8 < "$DUKOU_CHANGED_FILES"', "paths": ["**/*.py"]}}},
            "flak8: No",
        ),
        ({"cwd": "gone"}, "There is no folder"),
        ({"overrides": {"tests/test_env.py": {"env": {"BREAK": 1}}}}, "does not fail this way on the target branch"),
    ],
)
async def test_each_changed_setting_runs_before_it_merges(gitcode, tests, expected_text):
    await begin(gitcode, SECOND_TEST)
    await assert_fails(await open_and_vote(gitcode, propose(**tests)), expected_text)


async def test_failure_that_the_target_rules_also_give_does_not_block_a_rule_change(gitcode):
    await begin(gitcode, FAILING_TEST)
    pr = await open_and_vote(gitcode, propose(timeout=100))
    await pr.lands()
    assert "Already broken" in pr.status


@pytest.mark.parametrize(
    ("broken", "corrected"), [({"build": BUILD | {"command": "ehco"}}, {"build": BUILD}), ({"cwd": "gone"}, {})]
)
async def test_failing_test_does_not_block_the_repair_of_rules_that_could_not_run_it(gitcode, broken, corrected):
    await begin(gitcode, FAILING_TEST, **broken)
    pr = await open_and_vote(gitcode, propose(**corrected))
    await pr.lands()
    assert "rules cannot run it at all" in pr.status


async def test_repair_under_which_nothing_passes_does_not_merge(gitcode):
    await begin(gitcode, build=BUILD | {"command": "ehco"})
    await assert_fails(await open_and_vote(gitcode, propose(build=BUILD, args=["--bogus"])), "Nothing passed")


async def test_pr_that_replaces_a_retired_environment_does_not_wait_for_it(gitcode):
    await begin(gitcode, FAILING_TEST, environment="retired")
    await assert_fails(await open_and_vote(gitcode, propose()), "tests/test_broken.py::test_it")
    await (await open_and_vote(gitcode, propose(exclude=["tests/test_broken.py"]))).lands()


async def test_change_to_code_and_rules_must_pass_under_both(gitcode):
    await begin(gitcode, SECOND_TEST)
    breaking = await open_and_vote(gitcode, {"src/ops/add.py": "add = max\n"} | propose(exclude=["tests/test_add.py"]))
    await assert_fails(breaking, "tests/test_add.py::test_add")
    assert "1 test file(s) will no longer run: tests/test_add.py" in breaking.status

    pr = await gitcode.open_pr(CHANGE | propose(checks={"new": "true"}))
    await pr.comment("compile", by="mei")
    await pr.reaches("ci-pipeline-passed")
    assert "check `new`" not in pr.status
    await gitcode.repo.commit({"src/other.py": "MOVED = 1\n"})
    await pr.review()
    await pr.lands()
    assert "Passed: check `new`" in pr.status


async def test_pr_that_excludes_a_hanging_file_or_turns_tests_off_needs_no_runner(gitcode):
    await gitcode.begin({"tests/test_hang.py": "while True: pass\n"}, tests=ON_CPU | {"timeout": 60})
    excluding = await open_and_vote(gitcode, propose(timeout=60, exclude=["tests/test_hang.py"]))
    await excluding.lands()
    assert "no longer run: tests/test_hang.py" in excluding.status
    await (await open_and_vote(gitcode, rules_file(tests=False))).lands()


@pytest.mark.parametrize("operator_rules", [{"tests": True}, {}])
async def test_branch_without_test_settings_is_told_so_and_a_pr_can_add_them(gitcode, operator_rules):
    gitcode.settings["repos"][0]["rules"] = {"modules": MODULES, **operator_rules}
    await begin(gitcode, {"ci/access_control_test.py": "raise SystemExit(1)\n"})
    await gitcode.repo.create_branch("v2")
    await gitcode.repo.commit({".infra/dukou.yaml": None}, branch="v2")
    pr = await open_and_vote(gitcode, CHANGE, target="v2")
    assert "`v2` has no `tests:` settings" in pr.status
    assert not pr.merged and "test file(s)" not in pr.status
    assert "v2 has no `tests:` settings" in (await gitcode.cli("doctor"))[1]

    settings = {".infra/dukou.yaml": yaml.safe_dump({"tests": ON_CPU | {"files": ["tests/**"]}})}
    await (await open_and_vote(gitcode, settings, target="v2")).lands()
    await gitcode.poll()
    await until(lambda: pr.merged)


async def test_doctor_lists_the_files_that_pytest_settings_leave_out(gitcode):
    files = {"pytest.ini": "[pytest]\ntestpaths = tests\n", "old/test_old.py": "def test_it(): pass\n"}
    await gitcode.begin(files, tests={"socs": ["cpu"]})
    assert "1 file(s) are named like tests and do not run: old/test_old.py." in (await gitcode.cli("doctor"))[1]
