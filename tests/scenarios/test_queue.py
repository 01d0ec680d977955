"""The speculative merge queue."""

import pytest

from bot.merging.queue import MergeQueue
from tests.support.world import ON_CPU, REPO, until

PASSED, FAILED = "ci-pipeline-passed", "ci-pipeline-failed"
LIBRARY = "def old():\n    return 1\n\n\ndef other():\n    return 2\n"


class Suite:
    """Test files that log each run, and can be made to wait."""

    def __init__(self, folder):
        self.log, self.gate = folder / "runs", folder / "gate"
        self.log.touch()

    def file(self, name, check="True", imports=""):
        source = f"""\
import os, time
{imports}

def test_it():
    os.system("echo {name} >> {self.log}")
    while os.system("test -e {self.gate}") == 0:
        time.sleep(0.05)
    assert {check}
"""
        return {f"tests/test_{name}.py": source}

    @property
    def runs(self):
        return self.log.read_text().split()


@pytest.fixture
def suite(tmp_path):
    return Suite(tmp_path)


async def green(world, *changes):
    prs = [await world.open_pr(files) for files in changes]
    for pr in prs:
        await pr.comment("compile", by="mei")
    for pr in prs:
        await pr.reaches(PASSED)
    return prs


async def queued(world, *prs):
    """All are in the queue before the first merges."""
    assert (await world.cli("pause", REPO, "master"))[0] == 0
    for pr in prs:
        await pr.comment("/approve", by="wei")


async def resume(world):
    assert (await world.cli("resume", REPO, "master"))[0] == 0


async def test_case_35_a_docs_merge_runs_nothing_again(gitcode, suite):
    await gitcode.begin(tests=ON_CPU, lgtm_need_nums=1)
    prs = await green(gitcode, *(suite.file(f"n{n}") for n in range(10)))
    await (await gitcode.open_pr({"docs/a.md": "A\n"})).comment("/approve", by="wei")
    for pr in prs:
        await pr.comment("/approve", by="wei")
        await pr.lands()
    assert len(suite.runs) == 10


@pytest.mark.parametrize("order", [1, -1])
async def test_case_36_the_second_of_two_that_collide_is_told_with_whom(gitcode, suite, order):
    await gitcode.begin(
        {"src/lib.py": LIBRARY, **suite.file("other", "lib.other()", "from src import lib")},
        tests=ON_CPU,
        lgtm_need_nums=1,
    )
    rename, caller = (
        {"src/lib.py": LIBRARY.replace("old", "new")},
        suite.file("old", "lib.old()", "from src import lib"),
    )
    first, second = (await green(gitcode, rename, caller))[::order]
    await queued(gitcode, first, second)
    await resume(gitcode)
    await first.lands()
    await second.reaches(FAILED)
    assert f"This PR collides with !{first.number}" in second.status
    assert not second.merged


async def test_case_37_and_55_entangled_prs_run_side_by_side_and_only_the_bad_one_leaves(gitcode, suite):
    check = "not (os.path.exists('0.cfg') and os.path.exists('2.cfg'))"
    await gitcode.begin({"tests/test_add.py": None, **suite.file("all", check)}, tests=ON_CPU, lgtm_need_nums=1)
    prs = await green(gitcode, *({f"{n}.cfg": ""} for n in range(5)))
    await queued(gitcode, *prs)
    suite.gate.touch()
    await resume(gitcode)
    await until(lambda: len(suite.runs) == 7)
    assert [pr.merged for pr in prs] == [True, False, False, False, False]
    await until(lambda: f"!{prs[1].number}. Nobody needs to act" in prs[2].status)

    suite.gate.unlink()
    await prs[4].lands()
    await prs[2].reaches(FAILED)
    assert [pr.merged for pr in prs] == [True, True, False, True, True]
    # Five first runs, four on top of those ahead, two without the bad one, and a second try and a look at the base for
    # each of the three that had the bad one in them. The two whose base fails too repeat both with the suite imported.
    assert len(suite.runs) <= 5 + 4 + 2 + 6 + 4
    assert not [change for pr in (prs[3], prs[4]) for change in pr.label_history if change[1] == FAILED]


async def test_case_38_a_long_run_holds_up_neither_docs_nor_another_branch(gitcode, suite):
    await gitcode.begin(suite.file("slow"), tests=ON_CPU, lgtm_need_nums=1)
    await gitcode.repo.create_branch("v2")
    (slow,) = await green(gitcode, {"kernel.cpp": ""})
    await gitcode.repo.commit({"other.cpp": ""})
    suite.gate.touch()
    await slow.comment("/approve", by="wei")
    await until(lambda: len(suite.runs) == 2)
    docs = await gitcode.open_pr({"docs/a.md": "A\n"})
    elsewhere = await gitcode.open_pr({"tests/test_new.py": "def test_it(): pass\n"}, target="v2")
    for pr in (docs, elsewhere):
        await pr.comment("/approve", by="wei")
        await pr.lands()

    suite.gate.unlink()
    await slow.lands()
    assert len(suite.runs) == 2


async def test_a_pr_that_leaves_takes_its_code_out_of_the_runs_behind_it(gitcode, suite):
    check = "not (os.path.exists('1.cfg') and os.path.exists('2.cfg'))"
    await gitcode.begin({"tests/test_add.py": None, **suite.file("all", check)}, tests=ON_CPU, lgtm_need_nums=1)
    first, held, last = await green(gitcode, *({f"{n}.cfg": ""} for n in range(3)))
    await queued(gitcode, first, held, last)
    suite.gate.touch()
    await resume(gitcode)
    await until(lambda: len(suite.runs) == 5)
    await held.comment("/hold", by="lin")
    suite.gate.unlink()
    await last.lands()
    assert not held.merged


async def test_an_owner_moves_a_pr_to_the_front(gitcode):
    await gitcode.begin(lgtm_need_nums=1)
    prs = [await gitcode.open_pr({f"src/file{n}.py": ""}, title=str(n)) for n in range(3)]
    await queued(gitcode, *prs)
    await prs[1].comment("/front", by="mei")
    await prs[2].comment("/front", by="lin")
    await resume(gitcode)
    await prs[1].lands()
    assert (await gitcode.repo.git("log", "-3", "--reverse", "--format=%s", "master")).split() == ["2", "0", "1"]


async def behind_one_that_waits(world, suite, check="True"):
    """Two entangled PRs in a paused queue. The first one's run will not end while the returned gate exists."""
    await world.begin({"tests/test_add.py": None, **suite.file("all", check)}, tests=ON_CPU, lgtm_need_nums=1)
    first, second = await green(world, {"1.cfg": ""}, {"2.cfg": ""})
    (gate := suite.gate.with_name("first.gate")).touch()
    waits = f"exists('1.cfg') and not exists('2.cfg') and exists({str(gate)!r})"
    source = f"from os.path import exists\nimport time\ndef test_it():\n    while {waits}: time.sleep(0.05)\n"
    await world.repo.commit({"tests/test_waits.py": source})
    await queued(world, first, second)
    return first, second, gate


async def test_stop_keeps_a_pr_out_of_the_queue_until_compile(gitcode, suite):
    first, second, gate = await behind_one_that_waits(gitcode, suite)
    suite.gate.touch()
    await resume(gitcode)
    await until(lambda: len(suite.runs) == 3)
    await second.comment("stop", by="mei")
    labels = list(second.label_history)
    await second.comment("/check-pr", by="mei")
    assert second.label_history == labels
    assert "starts them again with `compile`" in second.status

    gate.unlink()
    suite.gate.unlink()
    await first.lands()
    assert not second.merged
    await second.comment("compile", by="mei")
    await second.lands()


async def test_rebuild_also_ends_the_passes_on_top_of_other_prs(gitcode, suite):
    _, second, gate = await behind_one_that_waits(gitcode, suite)
    await resume(gitcode)
    await until(lambda: len(suite.runs) == 3)
    await second.reaches(PASSED)
    await second.comment("rebuild", by="mei")
    await until(lambda: len(suite.runs) > 3)
    gate.unlink()
    await second.lands()


async def test_a_pr_that_lost_its_seat_while_failing_on_top_of_another_joins_again(gitcode, suite):
    check = "not (os.path.exists('1.cfg') and os.path.exists('2.cfg'))"
    first, second, _ = await behind_one_that_waits(gitcode, suite, check)
    await resume(gitcode)
    await until(lambda: "Tests failed" in second.status)
    # As after an outage in which its passes kept failing.
    assert await MergeQueue(gitcode.service.bot.redis, f"gitcode/{REPO.lower()}", "master").leave(second.number)
    await second.comment("/check-pr", by="mei")
    await first.comment("/hold", by="lin")
    await second.lands()


async def test_an_unclear_merge_call_does_not_hold_the_turn_through_a_long_run(gitcode, suite, monkeypatch):
    for module in ("bot.reconcile.reconcile", "bot.merging.turn"):
        monkeypatch.setattr(f"{module}.ATTEMPT_SECONDS", 6)
    await gitcode.begin(suite.file("slow"), tests=ON_CPU, lgtm_need_nums=1)
    (slow,) = await green(gitcode, {"kernel.cpp": ""})
    suite.gate.touch()
    gitcode.forge.fail_next("PUT", "/merge$", "503", then=lambda: gitcode.repo.raw.commit({"other.cpp": ""}))
    await slow.comment("/approve", by="wei")
    await until(lambda: len(suite.runs) == 2)
    docs = await gitcode.open_pr({"docs/a.md": "A\n"})
    await docs.comment("/approve", by="wei")
    await docs.lands()
    suite.gate.unlink()
    await slow.lands()
