"""The worst that a PR can give to selection and to the reader of archives, in one process under a cap."""

import base64
import gzip
import multiprocessing
import os
import tarfile
import zlib
from concurrent.futures import ProcessPoolExecutor

import pytest

from runners import globs
from runners.agent import archives, products
from runners.agent.errors import BadCode
from runners.agent.job.disabled import DisabledTests
from runners.agent.limits import Limits, exceeded
from runners.blame import Wanted, judge
from runners.comparing import apart
from runners.findings import Blame
from runners.footprints.importers import importers
from runners.footprints.kernel_reads import KernelReads
from runners.footprints.model import EVERYTHING, Footprint
from runners.footprints.trail import footprint_of
from runners.ledger import FileSpec, Outcome, Where
from runners.protocol import CaseResult, Recipe, Result, Status, Step, Task
from runners.selection import Reason, Why, select
from runners.settings import TestSettings
from tests.support.cap import cap


@pytest.fixture(scope="module")
def capped():
    """Runs a function of this file. A process that the cap has ended fails every later test too."""
    forking = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(1, forking, initializer=lambda: cap(os.getpid(), cpu_seconds=10)) as process:
        yield lambda function, *args: process.submit(function, *args).result()


def sources_that_cost_the_compiler_too_much(folder):
    nested = "".join(f"{' ' * depth}try: a\n{' ' * depth}finally:\n" for depth in range(1, 19))
    greedy = f"def f():\n{nested}{' ' * 19}{'a;' * 200}".encode()
    slow = f"f({''.join(f'a{n}=1,' for n in range(70_000))})".encode()
    modest = (b"def f(): return 1", b"def f(): return 2")
    versions = {"greedy.py": (b"", greedy), "modest.py": modest, "slow.py": (b"", slow), "late.py": modest}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(apart, "CPU_SECONDS", 1)
        patch.setattr(apart, "MEMORY_BYTES", 150 << 20)
        assert apart.compare_apart(versions) == {path: {EVERYTHING} for path in versions} | {"modest.py": {"f"}}


def a_huge_list_of_disabled_tests(folder):
    dense = b'{"a": [' + b"[]," * 5_000_000 + b"[]]}"
    assert apart.compare_apart({"list.json": (b"{}", dense)}) == {"list.json": {EVERYTHING}}
    with (folder / "list.json").open("w") as file:
        file.truncate(10 << 30)
    with pytest.raises(ValueError, match="larger than 16 MB"):
        DisabledTests(str(folder / "list.json"), "")._read()


def footprints_of_millions_of_words(folder):
    for text in (b"[" + b"[]," * 5_000_000 + b"[]]", b'[1,{"a.py":"' + b"ab " * 5_000_000 + b'"},[],[],[],[],""]'):
        assert "too many" in Footprint.unpack(base64.b64encode(zlib.compress(text, 1)).decode()).doubt
    assert "too many" in footprint_of(b"m" + b"ab " * 10_000_000 + b":a.py\0e\0", KernelReads()).doubt


def paths_made_for_a_pattern(folder):
    assert not globs.matches(["**/*_*_*_*_*_*.py"], "_" * 10_000)
    assert not globs.matches(["**/a/**/a/**/a/**/a/**/*.py"], "a/" * 2000)


def thousands_of_changes_and_thousands_of_tests(folder):
    count = 10_000
    tests = [f"tests/{n}/test_a.py" for n in range(count)]
    rules = TestSettings(map={"src/{op}/**": ["tests/{op}/**"]})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("runners.selection.MOST_MATCHES", 10 * count)
        mapped = select([f"src/{n}/a.py" for n in range(count)], tests, rules, tests=tests).files
    assert (len(mapped), {reason.why for reason in mapped.values()}) == (count, {Why.MAPPED})
    under = select([f"tests/{n}/conftest.py" for n in range(count)], tests, rules, tests=tests).files
    assert under["tests/7/test_a.py"].path == "tests/7/conftest.py"
    chain = "".join(f"test_{n + 1}.py\0import test_{n}\n" for n in range(3 * count))
    assert len(importers(["test_0.py"], chain.encode())) == 3 * count


def thousands_of_failures_on_the_target_too(folder):
    result = Result(cases=[CaseResult(name=str(n), status=Status.FAILED) for n in range(30_000)])
    where = Where(runner_id="", runner="", soc="A2", chip="", fingerprint="", versions={})
    tasks = [Task(step, "test_a.py") for step in (Step.TEST, Step.RERUN, Step.BASE)]
    outcomes = [Outcome(task=task, tree="", where=where, log="", at=0, result=result) for task in tasks]
    file = FileSpec(path="test_a.py", reason=Reason(Why.RAN), recipe=Recipe(timeout=1), lanes=("A2",))
    findings = judge(Wanted(tasks[0], ("A2",)), tasks[:1], outcomes, file).findings
    assert [finding.blame for finding in findings] == [Blame.BROKEN] * 30_000


def a_build_that_copied_thousands_of_alike_files(folder):
    sources = {f"src/{n}/__init__.py": "same" for n in range(10_000)}
    assert products._copies(sources, {f"out/{path}": "same" for path in sources}) == {("src", "out/src")}


def header(name, kind=tarfile.REGTYPE, size=0):
    member = tarfile.TarInfo(name)
    member.type, member.size = kind, size
    return gzip.compress(member.tobuf(tarfile.GNU_FORMAT))


def archives_that_never_end(folder):
    gigabyte = gzip.compress(bytes(1 << 20)) * 1024
    bombs = [
        ("limit on disk", header("a", size=1 << 40) + gigabyte),
        ("far too long", header("a", tarfile.GNUTYPE_LONGNAME, 1 << 30) + gigabyte),
        ("far too long", header("a") + header("b", tarfile.XHDTYPE, 1 << 30) + gigabyte),
        ("files and folders", header("again") * 100_000),
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(archives, "MOST_FILES", 1000)
        for number, (words, content) in enumerate(bombs):
            (folder / "archive").write_bytes(content)
            (folder / str(number)).mkdir()
            with pytest.raises(BadCode, match=words):
                archives.Unpacker(folder / str(number), 1 << 30, str).unpack(folder / "archive")


def a_job_that_makes_file_after_file(folder):
    for number in range(100):
        (folder / str(number)).touch()
    assert (
        exceeded(Limits(files=10), os.getpid(), [folder], len, own_shared_memory=False) == "It has more than 10 files."
    )


@pytest.mark.parametrize(
    "check",
    [
        sources_that_cost_the_compiler_too_much,
        a_huge_list_of_disabled_tests,
        footprints_of_millions_of_words,
        paths_made_for_a_pattern,
        thousands_of_changes_and_thousands_of_tests,
        thousands_of_failures_on_the_target_too,
        a_build_that_copied_thousands_of_alike_files,
        archives_that_never_end,
        a_job_that_makes_file_after_file,
    ],
)
def test_it_stays_under_the_cap(capped, tmp_path, check):
    capped(check, tmp_path)
