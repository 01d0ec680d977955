"""What runs leave behind, and what later runs may make of it."""

from dataclasses import replace

from bot.testing.footprints import FootprintShelf
from runners.evidence import Record, Trace
from runners.footprints.model import Footprint
from runners.ledger import footprint_name
from runners.report import RunState
from tests.support.lab import PASSING, text
from tests.support.project import PROJECT, Runs, checking, library

NARROW = {"fallback": ["tests/test_add.py"]}


async def run(lab, candidate, *, in_queue=False):
    return await lab.report(await lab.service.start(candidate, in_queue=in_queue))


async def land(lab, candidate):
    lab.base = candidate.commit
    for _ in range(2):
        await lab.service.landed(candidate.subject, candidate.commit)
    await lab.service.forget(candidate.subject)


async def selected(lab, candidate):
    report = await lab.service.report(await lab.service.start(candidate, in_queue=False))
    await lab.service.forget(candidate.subject)
    return {line.path.removeprefix("tests/test_")[:-3]: line.reason.why for line in report.files}


async def test_footprints_become_the_branchs_with_the_merge_and_go_stale_without_a_run(lab, tmp_path):
    await lab.cpu_runner()
    lab.target(PROJECT)
    rules = {"env": Runs(tmp_path).env, "checks": {"lint": {"command": "true", "paths": ["**/*.py"]}}}
    first, faster = lab.candidate(library(add="b + a"), **rules), library(add="b + a", mul="b * a")
    await run(lab, first)
    assert await selected(lab, lab.candidate(faster, subject="pr-2", **rules)) == {"add": "fallback", "mul": "fallback"}
    await lab.service.landed("pr-1", lab.repository.commit({"other.txt": "x"}, first.commit))
    assert not (await lab.service.atlas.edition(first.scope)).chart.records, "that tree was never tested"

    await land(lab, first)
    second = lab.candidate(faster, subject="pr-2", **rules)
    assert (await run(lab, second)).file_count == 1
    assert await selected(lab, replace(second, subject="pr-3", branch="v1")) == {"add": "fallback", "mul": "fallback"}
    other_way = lab.candidate(faster, subject="pr-3", **rules, args=["-v"])
    assert await selected(lab, other_way) == {"add": "unknown", "mul": "ran"}

    async def reached(files):
        return await lab.service.reached("pr-2", lab.base, lab.repository.commit(files, lab.base))

    assert await reached(library(add="0 + b + a")) == await reached({"docs/a.md": "A"}) == set()
    assert await reached(library(add="b + a", mul="1")) == await reached({"a.cpp": ""}) == {"tests/test_mul.py"}
    assert await lab.service.reached("pr-9", lab.base, second.commit) == set()

    await lab.runners[0].end()
    await lab.restart_bot()
    lab.target({"docs/a.md": "A"})
    moved = await lab.service.report(
        await lab.service.start(lab.candidate(faster, subject="pr-2", **rules), in_queue=True)
    )
    assert (moved.state, moved.reused) == (RunState.PASSED, 1)
    assert "Passed earlier, and none of its paths has changed since: check `lint`" in text(moved)
    assert 'name="test_mul"' in await lab.read(f"{moved.logs_url}junit.xml")

    lab.target(library(add="mul(a, 1) + b"))
    pushed_over = lab.candidate(library(add="mul(a, 1) + b", mul="b * a"), subject="pr-4", **rules)
    assert await selected(lab, pushed_over) == {"add": "unknown", "mul": "ran"}


async def test_case_36_a_new_caller_and_a_rename_collide_in_either_order(lab, tmp_path):
    await lab.cpu_runner()
    lab.target(PROJECT | {"src/lib.py": "def old(): return 1\n"})
    rules, base = {"env": Runs(tmp_path).env, **NARROW}, lab.base
    rename, caller = {"src/lib.py": "def new(): return 1\n"}, checking("caller", "lib.old()", "from src import lib")
    renaming, calling = (
        lab.candidate(rename, subject="rename", **rules),
        lab.candidate(caller, subject="caller", **rules),
    )
    for alone in (renaming, calling):
        assert (await run(lab, alone)).state is RunState.PASSED

    lab.base = calling.commit
    on_top = lab.candidate(rename, subject="rename", **rules)
    ahead = replace(on_top, subject="speculating", ahead=("caller",), trusted=base)
    assert "caller" in await selected(lab, ahead)
    assert (await run(lab, on_top)).state is RunState.PASSED, "nothing on record says who uses src/lib.py"
    await land(lab, calling)
    assert (await run(lab, on_top, in_queue=True)).failed_files == ("tests/test_caller.py",)

    lab.base = renaming.commit
    behind = replace(lab.candidate(caller, subject="caller", **rules), ahead=("rename",), trusted=base)
    assert (await run(lab, behind, in_queue=True)).failed_files == ("tests/test_caller.py",)


async def test_files_that_await_their_first_footprint_go_by_the_rules_and_later_ones_always_run(lab, tmp_path):
    await lab.cpu_runner()
    lab.target(PROJECT | checking("core", "True"))
    rules = {"env": Runs(tmp_path).env, "fallback": ["tests/test_core.py"]}
    first = lab.candidate(checking("add", "add(2, 2) == 4"), **rules)
    await run(lab, first)
    await land(lab, first)
    lab.target(checking("pushed", "True"))
    change = lab.candidate(library(add="b + a"), subject="pr-2", **rules)
    assert await selected(lab, change) == {"add": "ran", "core": "fallback", "pushed": "unknown"}


async def test_a_push_does_not_bring_back_a_pass_from_before_a_failure(lab, tmp_path):
    await lab.cpu_runner()
    switch = tmp_path / "switch"
    files = {"test_a.py": f"import os\ndef test_a(): assert not os.path.exists({str(switch)!r})\n"}
    assert (await lab.run(files)).state is RunState.PASSED
    switch.touch()
    second = await lab.start(files | {"README.md": "2"})
    assert (await lab.service.report(second)).reused == 1
    await lab.service.retry(second, everything=True, token="1")
    assert (await lab.report(second)).state is RunState.FAILED
    assert (await lab.service.report(await lab.start(files | {"README.md": "3"}))).state.going


async def test_rebuild_drops_reused_passes_while_other_files_still_wait(lab):
    runner = await lab.cpu_runner()
    await lab.run({"test_a.py": PASSING})
    await runner.end()
    going = await lab.start({"test_a.py": PASSING, "test_b.py": PASSING})
    assert (await lab.service.report(going)).reused == 1
    await lab.service.retry(going, everything=True, token="1")
    assert (await lab.service.report(going)).reused == 0


async def test_a_build_on_top_of_other_prs_serves_only_those_that_lie_on_them(lab):
    await lab.cpu_runner()
    rules = {"build": {"command": "cat a.c stowaway > built || true", "inputs": ["a.c"], "outputs": ["built"]}}
    lab.target({"a.c": "clean"})
    tip, check = lab.base, {"test_a.py": "def test_a(): assert open('built').read() == 'clean'\n"}
    lab.base = lab.repository.commit({"stowaway": "!"}, tip)
    report = await run(lab, replace(lab.candidate(check, **rules), ahead=("pr-0",), trusted=tip))
    assert (report.state, [line.name for line in report.commands]) == (RunState.PASSED, ["branch"]), text(report)


async def test_footprints_that_unpack_past_the_limit_are_unknown(tmp_path, monkeypatch):
    monkeypatch.setattr("bot.testing.footprints.MOST_BYTES", 1 << 20)
    shelf, records = FootprintShelf(tmp_path), {}
    for n in range(5):
        packed = Footprint({f"{n}.py": "f" * 600_000}).pack()
        shelf.put(packed)
        trace = Trace(soc="cpu", fingerprint="", tree="", at=0, footprint=footprint_name(packed))
        records[f"test_{n}.py"] = Record(traces=(trace,), passed=True)
    assert [bool(each.doubt) for each in (await shelf.load(records)).values()] == [False, False, True, True, True]
