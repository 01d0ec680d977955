"""The evidence that a failure needs to count as already broken or flaky, and that a pass needs to count at all."""

import re
from textwrap import dedent, indent

import pytest

from runners.report import RunState
from tests.support.lab import PASSING, blames, text

CHANGE = {"lib.py": "VALUE = 2\n"}
PROJECT = {"lib.py": "VALUE = 1\n", "test_ok.py": PASSING}


def create_counted_test(counter, fails_if):
    """Return a test file that fails if `fails_if` holds, where `n` counts its runs on this value of `lib.VALUE`."""
    return f"""
        import lib, pathlib
        def test_it():
            path = pathlib.Path({str(counter)!r} + str(lib.VALUE))
            n = len(path.read_text()) if path.exists() else 0
            path.write_text("x" * (n + 1))
            if {fails_if}:
                raise OSError("lost")
    """


def count_runs(counter, value):
    path = counter.with_name(f"{counter.name}{value}")
    return len(path.read_text()) if path.exists() else 0


@pytest.fixture
def counter(tmp_path):
    return tmp_path / "counter"


@pytest.fixture
def start_runner(lab, tmp_path):
    """Start a runner whose environment has the distributions `packages`, each a module with the given source."""

    async def start(name, **packages):
        directory = tmp_path / f"site-{name}"
        directory.mkdir()
        for package, source in packages.items():
            (directory / package).mkdir()
            (directory / package / "__init__.py").write_text(source)
            (directory / f"{package}-1.0.dist-info").mkdir()
        return await lab.cpu_runner(name=name, slots=1, env={"PYTHONPATH": str(directory)})

    return start


DIFFERENT_FAILURES = {
    "line": "assert lib.VALUE < 2, 'wrong'\nassert False, 'wrong'",
    "message": "assert lib.VALUE == 5, f'it is {lib.VALUE}'",
    "late_message": "raise ValueError('same\\n' + 'x ' * 2000 + str(lib.VALUE))",
    "type": "raise [KeyError, IndexError][lib.VALUE - 1]()",
    "cause": "raise RuntimeError('failed') from ValueError(lib.VALUE)",
    "teardown": "request.addfinalizer(lambda: 1 / (2 - lib.VALUE))\nassert False",
    "subprocess": "subprocess.run('echo $V >&2; false', shell=True, check=True, env={'V': str(lib.VALUE)})",
    "hexadecimal": "raise ValueError(hex(0x3F800000 + lib.VALUE))",
}
NOISY_FAILURES = {
    "noise_in_long_message": "raise ValueError('x ' * 500 + f'{random.random()} {lib.VALUE}')",
    "noise_and_message": "assert False, f'{random.random()} {lib.VALUE}'",
}
SAME_FAILURES = {
    "address": "assert object() is None",
    "temporary_path": "open(tmp_path / 'absent')",
    "temporary_name": "raise OSError(tempfile.mkdtemp(prefix='work'))",
    "checkout_path": "raise OSError(__file__)",
    "set_order": "assert set('abcde') == set('c')",
    "noise": "assert False, f'the error is {random.random()}'",
}


@pytest.mark.parametrize(
    ("bodies", "blame"),
    [(DIFFERENT_FAILURES, "pr"), (NOISY_FAILURES, "pr"), (SAME_FAILURES, "broken")],
    ids=["different", "noisy", "same"],
)
async def test_only_the_same_failure_on_the_base_is_already_broken(lab, bodies, blame):
    await lab.cpu_runner()
    tests = (f"def test_{name}(request, tmp_path):\n{indent(body, '    ')}\n" for name, body in bodies.items())
    lab.target(PROJECT | {"test_a.py": "import lib, random, subprocess, tempfile\n" + "".join(tests)})
    report = await lab.run(CHANGE)
    assert {cause.blame for cause in report.causes} == {blame}
    assert sum(cause.count for cause in report.causes) == len(bodies)


@pytest.mark.parametrize("style", ["pytest", "script"])
@pytest.mark.parametrize("name", ["line", "message", "type", "subtest", "import"])
async def test_different_failure_blocks_in_either_style(lab, style, name):
    await lab.cpu_runner(slots=1)
    body = DIFFERENT_FAILURES.get(name, "with self.subTest(): self.assertEqual(lib.VALUE, 5)").replace("\n", "; ")
    body = body.replace("; ", "\n        ") if name == "line" else body
    source = f"import lib, unittest\nclass T(unittest.TestCase):\n    def test_it(self):\n        {body}\n"
    source += "    def test_ok(self): pass\n" + ("raise ValueError(lib.VALUE)\n" if name == "import" else "")
    lab.target({"lib.py": "VALUE = 1\n", "test_a.py": source + "if __name__ == '__main__': unittest.main()\n"})
    report = await lab.run(CHANGE, style=style, files=["test_a.py"])
    assert (report.state, set(blames(report).values())) == (RunState.FAILED, {"pr"}), text(report)


async def test_broken_test_stays_excused_when_its_lines_move(lab):
    await lab.cpu_runner()
    source = "def test_ok(): pass\ndef test_it():\n    x = 1\n    assert x == 2\n"
    lab.target({"test_a.py": source})
    report = await lab.run({"test_a.py": "def test_new(): pass\n" + source.replace("= 1\n", "= 1\n    # Why.\n")})
    assert (report.state, blames(report)) == (RunState.PASSED, {"test_a.py::test_it": "broken"})
    assert "same phase, exception, line and message" in text(report)


async def test_failure_on_every_second_run_blocks(lab, counter):
    await lab.cpu_runner()
    lab.target(PROJECT | {"test_a.py": create_counted_test(counter, "lib.VALUE == 2 and n % 2 == 0")})
    report = await lab.run(CHANGE)
    assert (report.state, blames(report)) == (RunState.FAILED, {"test_a.py::test_it": "intermittent"})
    assert "failed in 2 of 3 runs" in text(report)


async def test_new_flake_needs_five_passes_in_a_row(lab, counter):
    await lab.cpu_runner()
    lab.target(PROJECT | {"test_a.py": create_counted_test(counter, "n == 0")})
    report = await lab.run(CHANGE)
    assert (report.state, blames(report)) == (RunState.PASSED, {"test_a.py::test_it": "flaky"})
    assert (count_runs(counter, 2), count_runs(counter, 1)) == (6, 0)
    assert "five times in a row" in text(report)


async def test_flake_of_the_base_is_excused_and_then_needs_one_pass_and_hides_no_fault(lab, counter):
    await lab.cpu_runner()
    source = create_counted_test(counter, "lib.VALUE == 4 or n % 2 == (lib.VALUE == 1)")
    lab.target(PROJECT | {"test_a.py": source})
    first = await lab.run(CHANGE)
    assert (first.state, "has the same failure on the exact base" in text(first)) == (RunState.PASSED, True)

    second = await lab.run({"lib.py": "VALUE = 3\n"}, subject="pr-2")
    assert (second.state, count_runs(counter, 3)) == (RunState.PASSED, 2)
    assert "was flaky on the target branch at" in text(second)

    counter.with_name("counter1").write_text("x")
    always_failing = await lab.run({"lib.py": "VALUE = 4\n"}, subject="pr-3")
    assert (always_failing.state, blames(always_failing)) == (RunState.FAILED, {"test_a.py::test_it": "pr"})


async def test_flake_of_one_pr_excuses_no_other(lab, counter):
    await lab.cpu_runner()
    lab.target(PROJECT | {"test_a.py": create_counted_test(counter, "n == 0 or (lib.VALUE, n % 2) == (3, 0)")})
    counter.with_name("counter1").write_text("x")
    assert (await lab.run(CHANGE)).state is RunState.PASSED
    assert (await lab.run({"lib.py": "VALUE = 3\n"}, subject="pr-2")).state is RunState.FAILED


NEEDS_PACKAGE = {
    "import": "import extra, lib\ndef test_it(): assert lib.VALUE != 2\n",
    "late_import": "import lib\ndef test_ok(): pass\ndef test_it():\n    import extra\n    assert lib.VALUE != 2\n",
    "skip": "import lib, pytest\ndef test_it():\n    pytest.importorskip('extra')\n    assert lib.VALUE != 2\n",
}


async def start_on_lacking_runner(lab, start_runner, tmp_path, change):
    """Start a run whose first attempt is on a runner that lacks `extra`, and connect one that has it meanwhile."""
    gate = tmp_path / "gate"
    lab.target(
        {"conftest.py": f"import os, time\nprint('began')\nwhile not os.path.exists({str(gate)!r}): time.sleep(0.02)"}
    )
    await start_runner("lacking")
    run = await lab.start(change, files=["test_*.py"], args=["-s"], fallback=["test_a.py"])
    await lab.printed(run, "began")
    await start_runner("complete", extra="")
    gate.touch()
    return await lab.report(run)


@pytest.mark.parametrize("name", NEEDS_PACKAGE)
async def test_runner_that_lacks_a_package_excuses_no_fault(lab, start_runner, tmp_path, name):
    lab.target(PROJECT | {"test_a.py": NEEDS_PACKAGE[name]})
    report = await start_on_lacking_runner(lab, start_runner, tmp_path, CHANGE)
    assert report.state is RunState.FAILED, text(report)
    assert [cause.headline for cause in report.causes if cause.blame.blocks] == ["assert 2 != 2"]
    assert name == "skip" or "On `lacking` it fails on the base too, but not in the environment of `complete`" in text(
        report
    )


async def test_sound_change_passes_in_the_other_environment(lab, start_runner, tmp_path):
    lab.target(PROJECT | {"test_a.py": NEEDS_PACKAGE["import"]})
    report = await start_on_lacking_runner(lab, start_runner, tmp_path, {"lib.py": "VALUE = 3\n"})
    assert (report.state, blames(report), report.rows[0].runners) == (
        RunState.PASSED,
        {"test_a.py": "host"},
        ("complete",),
    )


async def test_run_waits_for_the_environment_of_the_last_pass_until_it_is_retired(lab, start_runner):
    await lab.restart_bot(lease_seconds=3)
    complete = await start_runner("complete", extra="")
    lab.target(PROJECT | {"test_a.py": NEEDS_PACKAGE["late_import"]})
    merged = lab.candidate({"lib.py": "VALUE = 3\n"})
    await lab.report(await lab.service.start(merged, in_queue=True, extra=()))
    await lab.service.landed("pr-1", merged.commit)
    lab.base = merged.commit
    await complete.end()

    await start_runner("lacking")
    run = await lab.start(CHANGE, subject="pr-2")
    waiting = text(await lab.report(run, lambda report: "dukou retire" in text(report)))
    assert "on `lacking`" in waiting and "the environment that `complete` had" in waiting
    assert await lab.service.retire_fingerprint(re.search(r"dukou retire (\w+)", waiting)[1])
    report = await lab.report(run)
    assert (report.state, blames(report)) == (RunState.PASSED, {"test_a.py::test_it": "broken"})


SIZE = "def size():\n    return 1\n"
SRC_LAYOUT = {"src/kit/__init__.py": SIZE, "tests/test_kit.py": "import kit\ndef test_it(): assert kit.size() == 1\n"}


@pytest.mark.parametrize(
    "change",
    [
        {"src/kit/__init__.py": "def size(:\n"},
        {"src/kit/__init__.py": None},
        {"src/kit/new.py": "x ="},
        {"csrc/a.c": ""},
    ],
    ids=["edit", "deletion", "addition", "native"],
)
async def test_installed_release_in_place_of_the_changed_package_is_no_pass(lab, start_runner, change):
    await start_runner("released", kit=SIZE)
    lab.target(SRC_LAYOUT)
    report = await lab.run(change)
    assert report.state is RunState.FAILED
    assert re.search(r"kit was loaded from \S+/site-released/kit/__init__.py", text(report))


async def test_installed_package_is_harmless_if_the_checkout_comes_first_or_only_shares_its_name(lab, start_runner):
    await start_runner("released", kit=SIZE, other=SIZE)
    namesake = {"tests/other/__init__.py": "", "tests/other/helper.py": "A = 1\n", "tools/other.py": ""}
    namesake |= {"tools/other/__init__.py": "B = 1\n"}
    lab.target(SRC_LAYOUT | namesake | {"tests/deep/test_other.py": "import other\n" + PASSING})
    change = {"src/kit/__init__.py": SIZE + "A = 1\n", "tests/other/helper.py": "A = 2\n", "tools/other.py": "A = 1\n"}
    change |= {"tools/other/__init__.py": "B = 2\n"}
    report = await lab.run(change, env={"PYTHONPATH": "{root}/src"})
    assert (report.state, report.causes) == (RunState.PASSED, ()), text(report)


NEW_SKIPS = {
    "mark": "@pytest.mark.skipif(lib.VALUE == 2, reason='off')\ndef test_it(): pass",
    "call": "def test_it(): lib.VALUE == 2 and pytest.skip('off')",
    "module": "if lib.VALUE == 2: pytest.skip('off', allow_module_level=True)\ndef test_it(): pass",
    "no_parameters": "@pytest.mark.parametrize('n', [1] * (lib.VALUE == 1))\ndef test_it(n): pass",
    "expected_failure": "def test_it(): lib.VALUE == 2 and pytest.xfail('off')",
    "vanished": "if lib.VALUE == 1:\n    def test_it(): pass",
}


async def test_test_that_passes_on_the_base_and_now_skips_blocks(lab):
    await lab.cpu_runner()
    lab.target(PROJECT | {f"test_{name}.py": f"import lib, pytest\n{source}\n" for name, source in NEW_SKIPS.items()})
    report = await lab.run(CHANGE)
    assert {name.partition("::")[0]: blame for name, blame in blames(report).items()} == {
        f"test_{name}.py": "new_skip" for name in NEW_SKIPS
    }


async def test_skip_that_the_base_has_too_is_checked_once(lab, counter):
    await lab.cpu_runner()
    source = dedent(create_counted_test(counter, "__import__('pytest').skip('off')"))
    lab.target(PROJECT | {"test_a.py": source})
    for number in (2, 3):
        assert (await lab.run({"lib.py": f"VALUE = {number}\n"}, subject=f"pr-{number}")).state is RunState.PASSED
    assert count_runs(counter, 1) == 1


async def test_skip_from_a_conftest_that_the_pr_edits_passes(lab):
    await lab.cpu_runner()
    lab.target(PROJECT | {"test_a.py": "def test_slow(): pass\n"})
    conftest = "import pytest\ndef pytest_runtest_setup(item): 'slow' in item.name and pytest.skip('slow')\n"
    assert (await lab.run({"conftest.py": conftest})).state is RunState.PASSED


async def test_result_is_not_filed_under_the_fingerprint_from_before_a_package_was_removed(lab, start_runner, tmp_path):
    await start_runner("drifting", extra="")
    lab.target(PROJECT)
    before = await lab.run(CHANGE, files=["test_ok.py"])
    (tmp_path / "site-drifting" / "extra-1.0.dist-info").rmdir()
    after = await lab.run(CHANGE, subject="pr-2", files=["test_ok.py"])
    assert after.state is RunState.PASSED and after.bases[0].fingerprint != before.bases[0].fingerprint


@pytest.mark.parametrize("moves_base", [False, True])
async def test_one_pass_after_a_retry_or_on_a_new_base_does_not_clear_a_failure(lab, counter, moves_base):
    await lab.cpu_runner()
    lab.target(PROJECT | {"test_a.py": create_counted_test(counter, "lib.VALUE == 2 and n % 2 == 0")})
    run = await lab.start(CHANGE)
    assert (await lab.report(run)).state is RunState.FAILED
    assert count_runs(counter, 2) % 2 == 1, "its next run passes"
    if moves_base:
        lab.target({"other.py": ""})
        run = await lab.start(CHANGE)
    else:
        await lab.service.retry(run, everything=False, token="retry")
    assert blames(await lab.report(run)) == {"test_a.py::test_it": "intermittent"}

    fixed = await lab.run({"lib.py": "VALUE = 3\n"})
    assert (fixed.state, fixed.causes, count_runs(counter, 3)) == (RunState.PASSED, (), 1)


async def test_failure_that_only_the_lacking_runner_has_on_the_base_excuses_nothing(lab, start_runner, tmp_path):
    source = "try: import {}\nexcept ImportError: FAST = False\nelse: FAST = True\n"
    lab.target(
        PROJECT | {"lib.py": source.format("extra"), "test_a.py": "import lib\ndef test_it(): assert lib.FAST\n"}
    )
    report = await start_on_lacking_runner(lab, start_runner, tmp_path, {"lib.py": source.format("mistyped")})
    assert report.state is RunState.FAILED


async def test_installed_release_in_a_subprocess_is_no_pass(lab, start_runner):
    await start_runner("released", kit=SIZE)
    command = "subprocess.run([sys.executable, '-c', 'import kit'], env={**os.environ, 'A': '1'}, check=True)"
    lab.target(SRC_LAYOUT | {"tests/test_kit.py": f"import os, subprocess, sys\ndef test_it(): {command}\n"})
    assert "kit was loaded from" in text(await lab.run({"src/kit/__init__.py": "def size(:\n"}))


async def test_error_at_the_end_of_the_session_does_not_hide_behind_a_broken_test(lab):
    await lab.cpu_runner()
    conftest = "import lib\ndef pytest_sessionfinish(): assert lib.VALUE == 1\n"
    lab.target({"lib.py": "VALUE = 1\n", "conftest.py": conftest, "test_a.py": PASSING + "def test_old(): 1 / 0\n"})
    assert blames(await lab.run(CHANGE, files=["test_a.py"])) == {"test_a.py": "pr", "test_a.py::test_old": "broken"}
