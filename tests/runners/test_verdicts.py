"""What a file's processes must report, so that no failure hides behind a skip, a crash or an old failure."""

import json
import os
import subprocess
import sys
import textwrap

from runners.agent.environments import JOB_CODE
from runners.chips import words_for
from runners.protocol import Problem
from runners.transcript import Ending, Transcript


def run(folder, source, style="script", cards=1, disabled_tests=None):
    """The result of a file on a lease of A2 cards, with no runner around it."""
    (folder / "test_x.py").write_text("import os, sys, unittest\n" + textwrap.dedent(source))
    spec = {"root": str(folder), "file": str(folder / "test_x.py"), "style": style, "trail": str(folder / "trail")}
    spec |= {"cards": cards, "fewest_cards": 1, "chip": "", "words": words_for("A2"), "generic_apart": False}
    spec |= {"args": [], "classes": [], "other_than": [], "tests": [], "temporary": str(folder)}
    spec |= {"disabled_tests": disabled_tests, "open_log": os.devnull, "scratch": [], "private": str(folder)}
    spec |= {"prerequisites": [], "is_discovered": True, "requires_tests": True}
    spec |= {"uses_coverage": False, "shares_checkout": False, "imports_suite": False}
    env = os.environ | {"PYTHONPATH": str(JOB_CODE.parent), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    transcript, go_on = Transcript(cards), True
    while go_on:
        (folder / "spec").write_text(json.dumps(spec | {"done": list(transcript.cases)}))
        with (folder / "spec").open() as asked, (folder / "report").open("w") as report:
            descriptors = (asked.fileno(), report.fileno())
            command = [sys.executable, "-Bc", "from job.start import main; main()", *map(str, descriptors)]
            done = subprocess.run(command, cwd=folder, env=env, pass_fds=descriptors, capture_output=True, text=True)
        go_on = transcript.add((folder / "report").read_bytes(), Ending(done.returncode, done.stdout + done.stderr))
    return transcript.result(0)


def statuses(result):
    assert result.problem is None, result.detail
    return {case.name: case.status for case in result.cases}


def test_a_crash_outside_a_test_hides_no_later_one(tmp_path):
    source = """
        class A(unittest.TestCase):
            setUpClass = classmethod(lambda cls: os._exit(9))
            def test_one(self): pass
            def test_two(self): pass
        class B(unittest.TestCase):
            tearDownClass = classmethod(lambda cls: os._exit(9))
            def test_it(self): pass
        class C(unittest.TestCase):
            def test_it(self): assert False
        unittest.main()
    """
    failed = ("A::test_one", "A::test_two", "(after B::test_it)", "C::test_it")
    assert statuses(run(tmp_path, source)) == dict.fromkeys(failed, "failed") | {"B::test_it": "passed"}


def test_a_skip_for_want_of_devices_is_found_in_any_words_and_only_then(tmp_path):
    source = """
        def device_count(): return 1
        def with_comms(test):
            get_device_type = lambda self: "cpu"
            return lambda self: get_device_type(self)
        class T(unittest.TestCase):
            world_size = property(lambda self: 8)
            def test_subtest(self):
                for n in (1, 4):
                    with self.subTest(n=n):
                        if n > 1: self.skipTest(f"needs at least {n} NPUs")
            @unittest.skipUnless(device_count() > 1, "not here")
            def test_unworded(self): pass
            @unittest.skip("needs at least 4 NPUs")
            def test_never(self): pass
            @with_comms
            def test_ranks(self): pass
        if __name__ == "__main__": unittest.main()
    """
    for style in ("script", "pytest"):
        result = run(tmp_path, source, style)
        assert statuses(result) == {"T::test_never": "skipped"}
        assert result.moved == {"T::test_subtest": 4, "T::test_unworded": 2}
        assert {need.cards for need in result.needs} == {1, 8}


def test_a_script_is_followed_however_it_starts_its_tests(tmp_path):
    (tmp_path / "helper.py").write_text("def run_tests(file):\n    from pytest import main\n    main([file])\n")
    source = """
        class T(unittest.TestCase):
            def test_alone(self): pass
            def test_in_suite(self): pass
        class Own(unittest.TestSuite):
            def run(self, result): [test(result) for test in self]
        def test_plain(): assert False
        if __name__ == "__main__":
            import helper
            unittest.TextTestRunner().run(T("test_alone"))
            unittest.TextTestRunner().run(Own([T("test_in_suite")]))
            helper.run_tests(__file__ + "::test_plain")
    """
    expected = {"T::test_alone": "passed", "T::test_in_suite": "passed", "test_plain": "failed"}
    assert statuses(run(tmp_path, source)) == expected


def test_failed_subtests_are_told_apart(tmp_path):
    source = """
        class T(unittest.TestCase):
            def test_it(self):
                for n in range(4):
                    with self.subTest(n=n): assert n % 2
        if __name__ == "__main__": unittest.main()
    """
    for style in ("script", "pytest"):
        assert [each.split()[0] for each in run(tmp_path, source, style).cases[0].signatures][:2] == ["1", "3"]


def test_a_broken_list_of_disabled_tests_fails_the_file_and_says_so(tmp_path):
    (tmp_path / "list.json").write_text("[1")
    source = """
        sys.modules["torch.testing._internal.common_utils"] = unittest
        class T(unittest.TestCase):
            def test_it(self): pass
        if __name__ == "__main__": unittest.main()
    """
    for style in ("script", "pytest"):
        result = run(tmp_path, source, style, disabled_tests=str(tmp_path / "list.json"))
        assert result.failed and "The list of disabled tests cannot be read" in result.headline + result.detail


def test_exit_code_5_is_no_pass_once_tests_have_run(tmp_path):
    source = "class T(unittest.TestCase):\n    def test_it(self): pass\nunittest.main(exit=False)\nsys.exit(5)\n"
    assert run(tmp_path, source).problem is Problem.CRASH


def test_a_conftests_device_option_is_set_if_it_takes_a_number(tmp_path):
    for kind, added in (("int", ("--device", "0")), ("str", ())):
        (tmp_path / "conftest.py").write_text(
            f"def pytest_addoption(parser): parser.addoption('--device', type={kind})"
        )
        assert run(tmp_path, "def test_it(): pass", "pytest").added_args == added
