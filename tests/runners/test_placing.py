"""Where a file's tests run and whose their failures are, with answers made up in place of runners."""

from runners.chips import ALL_NPUS, HOST, NPUS, socs_meant
from runners.findings import Blame
from runners.ledger import FileSpec, Outcome, Where
from runners.placing import judge_file
from runners.protocol import CaseResult, Need, Problem, Recipe, Result, Status, Step
from runners.report import RunState
from runners.selection import Reason, Why
from tests.support.lab import PASSING, blames, text

FINE = CaseResult(name="test_fine", status=Status.PASSED)


def play(answer, why=Why.EDITED, lanes=("A2",), **more):
    """Returns the SoCs on which the file ran, in order, and each finding's blame."""
    file = FileSpec(path="test_x.py", reason=Reason(why), recipe=Recipe(timeout=1), lanes=lanes, **more)
    outcomes = []
    while wanted := (judgement := judge_file(file, outcomes)).wanted:
        task, soc = wanted[0].task, "A2" if "A2" in wanted[0].socs else wanted[0].socs[0]
        where = Where(runner_id="", runner="", soc=soc, chip="", fingerprint="", versions={})
        failed = {name for outcome in outcomes for name in outcome.cases(Status.FAILED)}
        outcomes.append(Outcome.of(task, "", where, "", 0, answer(task, soc), failed))
        assert len(outcomes) < 10
    return [outcome.where.soc for outcome in outcomes], {found.name: found.blame for found in judgement.findings}


def failing(name, headline="", **more):
    return CaseResult(name=name, status=Status.FAILED, headline=headline, **more)


def marked(*words):
    return tuple(Need(cards=1, socs=socs_meant([word])) for word in words)


def test_each_test_of_an_edited_file_runs_on_a_chip_that_it_is_for():
    def answer(task, soc):
        return Result(needs=marked("910", "950"), cases=[failing("test_950") if soc == "A5" else FINE])

    for lanes in (("npu",), ("A2",), ("A2", "A5")):
        assert play(answer, lanes=lanes) == (["A2", "A5"], {"test_950": Blame.PR})
    assert play(answer, Why.FALLBACK) == (["A2"], {})


def test_a_mistyped_mark_blocks_in_an_edited_file():
    lost = CaseResult(name="test_lost", status=Status.ELSEWHERE, headline="910B")
    result = Result(needs=marked("910", "910B"), cases=[FINE, lost], unplaced=[lost])
    assert play(lambda task, soc: result)[1] == {"test_lost": Blame.NO_CHIP}
    assert play(lambda task, soc: result, Why.FALLBACK)[1] == {}


def test_one_chips_listing_does_not_rule_out_another():
    def answer(task, soc):
        return Result(needs=marked("950" if soc == "A5" else "910"), cases=[FINE])

    for known in (None, marked("910")):
        assert play(answer, Why.FALLBACK, ("A2", "A5"), known_needs=known)[0] == ["A2", "A5"]


def test_a_generic_test_that_skips_without_a_card_is_tried_on_one():
    def answer(task, soc):
        other = CaseResult(name="test_b", status=Status.SKIPPED) if soc == HOST else failing("test_b")
        return Result(needs=[Need(cards=task.cards, socs=NPUS)], cases=[FINE, other])

    assert play(answer, may_be_generic=True) == ([HOST, "A2"], {"test_b": Blame.PR})


def against(target, here):
    return play(lambda task, soc: target if task.step is Step.BASE else here, Why.FALLBACK)[1]


def test_more_failures_than_on_the_target_are_not_already_broken():
    one, two = (Result(cases=[failing("test_a", signatures=each)]) for each in (("1 call",), ("1 call", "2 call")))
    assert (against(one, two), against(two, one)) == ({"test_a": Blame.PR}, {"test_a": Blame.BROKEN})
    old, again, worse = (
        Result(problem=Problem.CRASH, headline=f"(PID:{pid}) {count} failed in 0.{pid}s")
        for pid, count in ((7, 1), (8, 1), (9, 2))
    )
    assert (against(old, again), against(old, worse)) == ({None: Blame.BROKEN}, {None: Blame.PR})


def test_an_error_code_casts_doubt_on_its_own_test_only():
    both = Result(suspect="207001", cases=[failing("test_old"), failing("test_big", "assert 207001 == 0")])
    assert against(both, both) == {"test_old": Blame.BROKEN, "test_big": Blame.PR}


def test_a_pass_after_a_suspect_failure_is_never_plain_green():
    def blame_for(code, why):
        results = iter([Result(suspect=code, cases=[failing(FINE.name, f"error code is {code}")])])
        return play(lambda task, soc: next(results, Result(cases=[FINE])), why)[1][FINE.name]

    assert blame_for("507046", Why.EDITED) is Blame.UNSTEADY
    assert blame_for("507046", Why.FALLBACK) is blame_for("507033", Why.EDITED) is Blame.FLAKY


async def test_the_report_lists_an_edited_files_skips_and_names_a_wrong_cwd(lab):
    await lab.cpu_runner()
    skipping = PASSING + "import pytest\n@pytest.mark.xfail(reason='known @all')\ndef test_later(): 1 / 0\n"
    report = await lab.run({"test_a.py": skipping, "test_b.py": PASSING}, overrides={"test_b.py": {"cwd": "nope"}})
    assert (report.state, blames(report)) == (RunState.FAILED, {"test_b.py": Blame.RULES})
    assert "`test_a.py::test_later`: `Expected to fail. known " in text(report)


def test_remembered_needs_that_lead_nowhere_do_not_keep_a_file_from_running():
    for need in (Need(cards=0, socs=NPUS), Need(cards=1, socs=("Z9",))):
        assert play(lambda *_: Result(cases=(FINE,)), known_needs=(need,)) == (["A2"], {})


def test_unknown_chip_runs_unmarked_tests_once_and_its_own_tests():
    unmarked = Need(cards=1, socs=ALL_NPUS)
    assert play(lambda *_: Result(needs=[unmarked, *marked("910")], cases=[FINE]), lanes=("960",)) == (["960"], {})
    both = Result(needs=[unmarked, *marked("Ascend960")], cases=[FINE])
    assert play(lambda *_: both) == (["A2", "960"], {})
    assert play(lambda *_: both, Why.FALLBACK) == (["A2"], {})
