"""`dukou test`, as a contributor meets it."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.checkout import Checkout

A, B = "tests/test_a.py", "tests/test_b.py"
PROJECT = {
    "lib.py": "def f():\n    return 1\n\ndef g():\n    return 2\n",
    A: "import lib\ndef test_f(): assert lib.f() == 1\n",
    B: "import lib\ndef test_g(): assert lib.g() == 2\n",
}
BREAK_F, BREAK_G = {"lib.py": ("return 1", "return 3")}, {"lib.py": ("return 2", "return 3")}


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path / "checkout", PROJECT)


@pytest.mark.parametrize("no_bytecode", ["", "1"])
def test_from_no_footprints_to_a_failure_with_its_reason(checkout, no_bytecode):
    env = {"PYTHONDONTWRITEBYTECODE": no_bytecode, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    with checkout.changed(BREAK_F):
        assert checkout.needs() == {A, B}
    checkout.record(env=env)
    assert checkout.git("status", "--porcelain") == ""
    assert (checkout.root / "__pycache__").exists() != bool(no_bytecode)
    # The source keeps its size and its time, as after a quick edit, so Python would trust its old bytecode.
    before = (checkout.root / "lib.py").stat()
    with checkout.changed(BREAK_F):
        os.utime(checkout.root / "lib.py", ns=(before.st_atime_ns, before.st_mtime_ns + 1))
        command = [sys.executable, "-m", "bot", "test", "--python", checkout.python]
        done = subprocess.run(
            command, cwd=checkout.root / "tests", env=os.environ | env, capture_output=True, text=True
        )
    assert done.returncode == 1
    for words in ("[1/1] FAIL tests/test_a.py", "it uses f in lib.py", "assert 3 == 1", "Time saved"):
        assert words in done.stdout
    with checkout.changed(BREAK_G):
        assert checkout.needs() == {B}, "the fault that was undone left nothing stale"


def test_committed_staged_and_untracked_changes_count_and_the_bases_later_ones_do_not(checkout):
    checkout.record()
    checkout.git("switch", "-qc", "topic")
    checkout.git("switch", "-q", "main")
    checkout.write(BREAK_G)
    checkout.commit()
    checkout.git("switch", "-q", "topic")
    checkout.write(BREAK_F)
    checkout.git("add", "-A")
    assert checkout.needs("main") == {A}
    checkout.commit()
    checkout.write({"tests/test_新 file.py": "def test_it(): pass"})
    assert set(checkout.test("--dry-run").stdout.splitlines()) == {A, "tests/test_新 file.py"}


def test_a_footprint_from_before_a_commit_that_reaches_it_only_adds(checkout):
    checkout.record()
    checkout.write({"lib.py": ("return 1", "return g() - 1")})
    checkout.commit()
    with checkout.changed(BREAK_G):
        assert checkout.needs() == {A, B}


def test_footprints_recorded_with_the_change_in_place_serve_too(checkout):
    checkout.write({"lib.py": ("return 1", "return 0 + 1")})
    checkout.record()
    assert checkout.needs() == {A}


def test_case_54_a_file_that_is_cut_short_or_a_new_library_leaves_no_footprint(checkout, tmp_path):
    dies = "tests/test_dies.py"
    checkout.write({dies: "import os\ndef test_it(): os._exit(0)"})
    checkout.commit()
    env = {"PYTHONPATH": str(tmp_path / "site")}
    assert checkout.test("--all", env=env).exit_code == 1
    with checkout.changed(BREAK_F):
        assert checkout.needs(env=env) == {A, dies}
        (tmp_path / "site" / "library-2.0.dist-info").mkdir(parents=True)
        assert checkout.needs(env=env) == {A, B, dies}


def test_what_git_ignores_can_make_a_footprint_stale_and_what_tests_leave_is_no_change(checkout):
    leaves = "import built\ndef test_it(): open('left.dat', 'w').close()"
    checkout.write({".gitignore": "built.py", "built.py": "", "tests/test_c.py": leaves})
    checkout.commit()
    checkout.record()
    checkout.write(BREAK_F)
    assert checkout.needs() == {A}
    checkout.write({"built.py": "import lib; lib.f()"})
    assert checkout.needs() == {A, "tests/test_c.py"}


def test_a_change_inside_a_submodule_is_followed(checkout, tmp_path):
    Checkout(tmp_path / "inner", {"ops.py": "def add(): return 1\ndef sub(): return 2\n"})
    checkout.git("submodule", "-q", "add", str(tmp_path / "inner"), "inner")
    checkout.write({"tests/test_c.py": "from inner import ops\ndef test_it(): assert ops.add() == 1"})
    checkout.commit()
    checkout.record()
    checkout.write({"inner/ops.py": ("2", "3")})
    assert checkout.needs() == set()
    checkout.write({"inner/ops.py": ("1", "3")})
    assert checkout.needs() == {"tests/test_c.py"}


def test_the_projects_own_pytest_settings_and_the_persons_variables_hold(tmp_path):
    conftest = """
        import pytest
        collect_ignore = ["check_ignored.py"]
        class Sum(pytest.Item):
            def runtest(self): assert eval(self.path.read_text().removeprefix(">>> "))
        class Sums(pytest.File):
            def collect(self): yield Sum.from_parent(self, name="sum")
        def pytest_collect_file(file_path, parent):
            return Sums.from_parent(parent, path=file_path) if file_path.suffix == ".txt" else None
    """
    files = {
        "pytest.ini": "[pytest]\ntestpaths = checks\npython_files = check_*.py\npythonpath = src\naddopts = -x",
        "src/lib.py": "",
        "checks/conftest.py": conftest,
        "checks/check_a.py": "import lib, os\ndef test_it(): assert os.getenv('HOME') == os.getenv('MINE') == '/mine'",
        "checks/check_empty.py": "",
        "checks/check_ignored.py": "raise SystemExit",
        "checks/sum.txt": ">>> 1 + 1 == 2",
        "test_elsewhere.py": "raise SystemExit",
    }
    checkout = Checkout(tmp_path, {f"project/{path}": content for path, content in files.items()})
    done = checkout.record(folder="project/src", env={"HOME": "/mine", "MINE": "/mine"})
    assert "3 file(s)" in done.stdout and "2 passed." in done.stdout
    checkout.write({"project/checks/sum.txt": ">>> 1 + 1 == 3"})
    assert checkout.needs(folder="project") == {"project/checks/sum.txt"}


def test_the_repositorys_rules_give_the_style_the_map_and_the_checks(checkout):
    rules = """
        tests:
          files: [t/*.py]
          style: script
          env: {PYTHONPATH: "{root}"}
          map: {op.c: [t/a.py]}
          checks: {lint: exit 3}
    """
    script = "import lib, unittest\nclass T(unittest.TestCase):\n  def test(self): lib.%s()\nunittest.main()"
    checkout.write({".infra/dukou.yaml": rules, "op.c": "", "t/a.py": script % "f", "t/b.py": script % "g"})
    checkout.commit()
    checkout.record()
    with checkout.changed(BREAK_G):
        assert checkout.needs() == {"t/b.py"}
    with checkout.changed({"op.c": "int a;"}):
        done = checkout.test()
    assert done.exit_code == 1
    assert "ok   t/a.py" in done.stdout and "FAILED lint" in done.stdout and "t/b.py" not in done.stdout


def test_what_is_wrong_is_named(checkout, tmp_path):
    def refusal(*words, **more):
        done = checkout.test(*words, **more)
        assert done.exit_code and not done.stdout
        return done.stderr

    assert "not a commit" in refusal("--base", "--output=x")
    assert "not both" in refusal("--base", "HEAD", "--all")
    assert "no interpreter" in refusal("--python", "/nowhere/python")
    assert "not in a git checkout" in refusal(folder=tmp_path)
    with checkout.changed({".infra/dukou.yaml": "tests: {stlye: script}"}):
        assert "dukou check" in refusal()
    (checkout.root / ".git/dukou").mkdir()
    (checkout.root / ".git/dukou/footprints-1.sqlite").write_text("garbage " * 100)
    assert "Delete it" in refusal()


def test_before_any_footprint_a_test_file_selects_those_that_import_it(checkout):
    checkout.write({"tests/test_c.py": "from test_a import lib\n", "tests/test_d.py": "import os, test_c\n"})
    checkout.commit()
    with checkout.changed({A: ("== 1", "== 2")}):
        assert checkout.needs() == {A, "tests/test_c.py", "tests/test_d.py"}


def test_a_mode_and_an_edit_to_what_a_test_left_behind_are_changes(checkout):
    golden = (
        "import os\ndef test_it():\n    os.path.exists('gold') or open('gold', 'w').close()\n    open('gold').read()\n"
    )
    checkout.write({"tests/test_gold.py": golden})
    checkout.commit()
    checkout.record()
    assert checkout.needs() == set()
    checkout.write({"gold": "edited"})
    assert "tests/test_gold.py" in checkout.needs()
    (checkout.root / "lib.py").chmod(0o755)
    assert {A, B} <= checkout.needs()


def test_checks_follow_their_paths_outside_submodules_even_where_no_test_is_needed(checkout, tmp_path):
    Checkout(tmp_path / "inner", {"ops.py": "A = 1\n"})
    checkout.git("submodule", "-q", "add", str(tmp_path / "inner"), "inner")
    checks = {"links": 'xargs cat < "$DUKOU_CHANGED_FILES"', "lint": {"command": "false", "paths": "**/*.py"}}
    checkout.write({".infra/dukou.yaml": json.dumps({"tests": {"checks": checks, "ignore": ["*.md", "inner"]}})})
    checkout.commit()
    checkout.write({"inner/ops.py": "A = 2\n", os.fsdecode("测.md".encode("gbk")): "A"})
    done = checkout.test("--base", "HEAD")
    assert (done.exit_code, "ok   links" in done.output, "lint" in done.output) == (0, True, False), done.output


def test_check_runs_as_on_the_bot(checkout):
    listing = {"command": 'test "$(cat "$DUKOU_CHANGED_FILES")" = new.py', "paths": ["**/*.py"]}
    rules = {"tests": {"checks": {"listing": listing, "piped": "false | cat"}}}
    checkout.write({".infra/dukou.yaml": json.dumps(rules), "old.py": "", "README.md": "A"})
    checkout.commit()
    with checkout.changed({"new.py": "A = 1", "README.md": "B", "old.py": None}):
        done = checkout.test("--base", "HEAD")
    assert (done.exit_code, "ok   listing" in done.output, "FAIL piped" in done.output) == (1, True, True), done.output
