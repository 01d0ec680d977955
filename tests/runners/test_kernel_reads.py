"""Selection by what any program or library opened, as recorded on a runner."""

import os

import pytest

from runners.report import RunState
from tests.support.lab import PASSING, text
from tests.support.npu_host import needs_bubblewrap

FIRST_NAME, SECOND_NAME = (os.fsdecode(f"data/{word}.txt".encode("gbk")) for word in ("上限", "下限"))
READ_IN_C = """
    import ctypes
    def test_it():
        libc, buffer = ctypes.CDLL(None), ctypes.create_string_buffer(9)
        libc.read(libc.open(b"{}", 0), buffer, 8)
        assert buffer.value == b"1"
"""


def create_test(body):
    return f"import subprocess, sys, time\ndef test_it():\n    {body}\n"


PROJECT = {
    "lib.py": "def f(): return 1\ndef g(): return 1\n",
    "tests/a.png": "1",
    "tests/b.png": "1",
    "data/limit.txt": "1",
    "data/other.txt": "1",
    "data/link": ("120000", "other.txt"),
    FIRST_NAME: "1",
    SECOND_NAME: "1",
    "test_cmp.py": create_test("subprocess.run(['cmp', 'tests/a.png', 'tests/b.png'], check=True)"),
    "test_python.py": create_test("assert open('data/limit.txt').read() == open('data/link').read()"),
    "test_c.py": READ_IN_C.format("data/limit.txt"),
    "test_c_link.py": READ_IN_C.format("data/link"),
    "test_first_name.py": create_test(f"assert open({FIRST_NAME!r}).read() == '1'"),
    "test_second_name.py": create_test(f"assert open({SECOND_NAME!r}).read() == '1'"),
    "test_call.py": create_test("import lib; assert lib.g() == 1"),
    "test_isolated.py": create_test(
        "import lib; subprocess.run([sys.executable, '-Ec', 'import lib; assert lib.f() == 1'], check=True)"
    ),
    "test_git.py": create_test("subprocess.run(['git', 'show', 'HEAD:data/other.txt'], check=True)"),
    # It runs long enough for the runner to measure its use of disk, which lists every directory.
    "test_program.py": create_test("subprocess.run(['od', '-N4', sys.executable], check=True); time.sleep(1.5)"),
}
SELECTIONS = [
    ({"tests/b.png": "2"}, {"cmp"}),
    ({"data/limit.txt": "2"}, {"python", "c"}),
    ({"data/link": ("120000", "limit.txt")}, {"python", "c_link"}),
    ({FIRST_NAME: "2"}, {"first_name"}),
    ({SECOND_NAME: "2"}, {"second_name"}),
    ({"lib.py": "def f(): return 2\ndef g(): return 1\n"}, {"isolated"}),
    ({"data/test_new.py": PASSING}, set()),
]


@pytest.mark.parametrize("sandbox", ["none", pytest.param("bubblewrap", marks=needs_bubblewrap)])
async def test_change_selects_each_test_whose_processes_opened_the_file(lab, sandbox):
    runner = await lab.cpu_runner(sandbox=sandbox)
    lab.target(PROJECT)
    merged = lab.candidate({"unknown.cfg": ""}, files=["**/test_*.py"])
    report = await lab.report(await lab.service.start(merged, in_queue=True, extra=()))
    assert (report.state, report.causes) == (RunState.PASSED, ()), text(report)
    await lab.service.landed("pr-1", merged.commit)
    lab.base = merged.commit
    await runner.end()
    for number, (change, expected) in enumerate(SELECTIONS, 2):
        run = await lab.start(change, subject=f"pr-{number}", files=["**/test_*.py"])
        selected = {line.path for line in (await lab.service.report(run)).files} - change.keys()
        assert selected == {f"test_{name}.py" for name in (*expected, "git")}, change
