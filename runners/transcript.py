"""From what a test file's processes reported, and how they ended, to its result. None of it is trusted."""

import io
import signal
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import islice
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError

from runners import chips, signatures
from runners.edited_tests import TestEdits, is_test_edited
from runners.protocol import (
    DETAIL_LENGTH,
    HEADLINE_LENGTH,
    MAX_LISTED_FILES,
    MAX_RESULT_BYTES,
    MAX_TESTS,
    MOST_NEEDS,
    MOST_UNPLACED,
    NAME_LENGTH,
    WHOLE_FILE,
    CardCount,
    CaseResult,
    Detail,
    Duration,
    FilePath,
    Headline,
    Label,
    Need,
    Problem,
    Result,
    Signatures,
    Status,
    TestName,
    Wire,
    get_parameter_wildcard,
)

MOST_PROCESSES = 20
DETAILED_FAILURES = 200
MAX_DETAIL_LINE_LENGTH = 400
NO_TESTS_EXIT = 5
COLLECTION_ERROR_EXIT = 2
EXPECTED_FAILURE = "Expected to fail."
EMPTY_PARAMETER_SET = "got empty parameter set"
DUMP_LINES = 10
MAX_MARK_WORDS = 16
"""Also the maximum length of `Need.socs`."""
MOST_EVENTS = 5 * MAX_TESTS
LONGEST_EVENT = 256 << 10
"""Parsing takes up to a hundred times an event's size, so long lists come in several."""
TOO_LARGE = f"Its report is larger than {MAX_RESULT_BYTES >> 20} MB."


class _PastLimit(Exception):
    pass


@dataclass(frozen=True, slots=True)
class Ending:
    code: int
    tail: str
    """The end of its output."""
    stopped_for: Problem | None = None
    why: str = ""

    @property
    def detail(self) -> str:
        """The lines that matter. Python's dump after a fatal signal has them first, and anything else last."""
        _, fatal, dump = self.tail.rpartition("Fatal Python error")
        lines = (fatal + dump).splitlines()[:DUMP_LINES] if fatal else self.tail.splitlines()
        # One compiler command line can be longer than the whole excerpt.
        return "\n".join(line[:MAX_DETAIL_LINE_LENGTH] for line in lines)[-DETAIL_LENGTH:]

    @property
    def how(self) -> str:
        names = {128 + known: known.name for known in signal.Signals}
        return f"was killed by {names[self.code]}" if self.code in names else f"exited with code {self.code}"


class _Listing(Wire):
    cards: CardCount
    words: Annotated[tuple[Label, ...], Field(max_length=MAX_MARK_WORDS, fail_fast=True)] | None = None
    seconds: Duration = 0
    always_skipped: bool = False
    always_xfails: bool = False
    is_deselected: bool = False
    compared_with: CardCount = 0
    """The number of devices that its source looks for."""


class _Event(Wire):
    event: Literal[
        "listed",
        "preparing",
        "prepared",
        "started",
        "result",
        "uncollectable",
        "poisoned",
        "args",
        "ended",
        "empty",
        "aborted",
        "file",
        "restart",
    ]
    path: FilePath = ""
    signatures: Signatures = ()
    prerequisites: Annotated[tuple[FilePath, ...], Field(fail_fast=True)] = ()
    uses_coverage: bool = False
    listed: dict[TestName, _Listing] = Field(default={})
    planned: Annotated[tuple[TestName, ...], Field(fail_fast=True)] = ()
    name: TestName = ""
    result: CaseResult | None = None
    headline: Headline = ""
    detail: Detail = ""
    args: Annotated[tuple[Label, ...], Field(max_length=1100, fail_fast=True)] = ()


_UNLISTED = _Listing(cards=0)


def _name_after(test_name: str) -> str:
    return f"(after {test_name[: NAME_LENGTH - 10]})"


class Transcript:
    def __init__(self, cards: int | None, edits: TestEdits | None = None) -> None:
        """`cards` is None on a CPU slot."""
        self._cards, self._edits = cards, edits
        self._timed_out_in, self._unstarted = "", tuple[str, ...]()
        self._listed: dict[str, _Listing] | None = None
        self._planned: dict[str, None] = {}
        self._args: tuple[str, ...] = ()
        self._problem: tuple[Problem | None, str, str] = (None, "", "")
        self._processes = self._result_bytes = 0
        self.cases: dict[str, CaseResult] = {}
        self.restart_options: dict[str, object] = {}
        """What a process asked to be started again with."""
        self._files: dict[str, None] = {}
        self._signatures: tuple[str, ...] = ()
        self._is_empty = False
        self.troubled = False
        """A process died, hung or found its device poisoned."""

    def _cards_wanted(self, case: CaseResult) -> int:
        """0 unless the test was skipped for want of devices."""
        listing = (self._listed or {}).get(case.name, _UNLISTED)
        if case.status is not Status.SKIPPED or listing.always_skipped:
            return 0
        looked_for = listing.compared_with if listing.compared_with > (self._cards or 0) else 0
        return max(signatures.cards_wanted(case.headline) or 0, looked_for)

    def _gravity(self, case: CaseResult) -> tuple[bool, int, bool, bool]:
        """One test has several results if it has subtests. Without a card, any skip may be for want of one."""
        skipped_without_card = self._cards == 0 and case.status is Status.SKIPPED
        failed, passed = case.status is Status.FAILED, case.status is Status.PASSED
        return failed, self._cards_wanted(case) if self._cards is not None else 0, skipped_without_card, passed

    def _note(self, case: CaseResult) -> None:
        known = self.cases.get(case.name)
        if not known or self._gravity(case) > self._gravity(known):
            self.cases[case.name] = case

    def _crashed(self, names: Iterable[str], when: str, ending: Ending, phase: str = "crash") -> None:
        headline, detail = f"The process {ending.how} {when}.", ending.detail
        for name in names:
            self._note(CaseResult(name=name, status=Status.FAILED, phase=phase, headline=headline, detail=detail))

    def _absorb(self, report: bytes) -> tuple[dict[str, _Event], str | None, set[str]]:
        """Returns the last event of each kind, a test that did not finish, and those whose class was being set up."""
        if report.count(b"\n") > MOST_EVENTS:
            raise _PastLimit(f"Its report has more than {MOST_EVENTS:,} entries.")
        last, running, preparing = dict[str, _Event](), None, set[str]()
        for line in io.BytesIO(report):
            if not line.endswith(b"\n"):
                break
            if len(line) > LONGEST_EVENT:
                raise _PastLimit(f"An entry in its report is larger than {LONGEST_EVENT >> 10} KB.")
            event = _Event.model_validate_json(line)
            last[event.event] = event
            if event.event == "listed":
                self._listed = self._listed or {}
                self._listed |= event.listed
                self._planned |= dict.fromkeys(event.planned)
            elif event.event == "preparing":
                preparing.update(event.planned)
            elif event.event == "prepared":
                preparing.clear()
            elif event.event == "file":
                self._files[event.path] = None
            elif event.event == "started":
                running = event.name
            elif event.result:
                running = None if event.result.name == running else running
                self._result_bytes += len(line)
                self._note(event.result)
            self._args = event.args or self._args
            self._check_size(preparing)
        return last, running, preparing

    def _check_size(self, preparing: set[str]) -> None:
        if max(len(self.cases), len(preparing), len(self._listed or ()), len(self._planned)) > MAX_TESTS:
            raise _PastLimit(f"It has more than {MAX_TESTS:,} tests.")
        if len(self._files) > MAX_LISTED_FILES:
            raise _PastLimit(f"pytest collects more than {MAX_LISTED_FILES:,} files.")
        if self._result_bytes > MAX_RESULT_BYTES:
            raise _PastLimit(TOO_LARGE)

    def _fail(self, problem: Problem, headline: str, detail: str) -> bool:
        self._problem = (problem, headline[:HEADLINE_LENGTH], detail)
        self.troubled = self.troubled or problem in (Problem.CRASH, Problem.TIMEOUT)
        return False

    def add(self, report: bytes, ending: Ending, *, runs_tests: bool = True) -> bool:
        """Take in one process. Returns whether the tests that remain are to run in a fresh one."""
        self._processes += 1
        known = len(self.cases)
        try:
            last, running, preparing = self._absorb(report)
        except ValidationError:
            return self._fail(
                ending.stopped_for or Problem.CRASH, ending.why or "Its report is garbled.", ending.detail
            )
        except _PastLimit as limit:
            self.cases, self._listed, self._files = {}, None, {}
            return self._fail(ending.stopped_for or Problem.LIMIT, ending.why or str(limit), "")
        if ending.stopped_for:
            interrupted = {running} if running else preparing
            finished = _name_after(last["started"].name) if "started" in last else ""
            if (location := min(interrupted, default=finished)) and ending.stopped_for is Problem.TIMEOUT:
                self._timed_out_in = location
                self._unstarted = tuple(n for n in self._planned if n not in self.cases and n not in interrupted)
            where = f" It was in {location}." if interrupted else ""
            return self._fail(ending.stopped_for, ending.why + where, ending.detail)
        if (restart := last.get("restart")) and self._processes < MOST_PROCESSES:
            self.restart_options = restart.model_dump(include={"prerequisites", "uses_coverage"})
            self._listed, self._planned = None, {}
            return True
        if error := last.get("uncollectable"):
            self._signatures = error.signatures
            return self._fail(Problem.COLLECTION, error.headline, error.detail)
        if (
            not runs_tests
            and "ended" in last
            and ending.code in (0, NO_TESTS_EXIT, *[COLLECTION_ERROR_EXIT, 1] * bool(self.cases))
        ):
            return False
        self._is_empty = "empty" in last
        cut_short = bool(running or preparing) or "poisoned" in last
        if running:
            self._crashed([running], "during this test", ending)
        elif preparing:
            self._crashed(sorted(preparing), "while this test's class was set up", ending, "crash in setup")
        elif not cut_short and "ended" not in last and "started" in last and self._remaining():
            cut_short = True
            self._crashed([_name_after(last["started"].name)], "between two tests", ending)
        self.troubled = self.troubled or cut_short
        statuses = {case.status for case in list(self.cases.values())[known:]}
        if remaining := self._remaining():
            may_go_on = Status.FAILED in statuses and self._processes < MOST_PROCESSES
            unreported = f"The process {ending.how}, and {remaining} of its tests have no result."
            return may_go_on or self._fail(Problem.CRASH, unreported, ending.detail)
        if error := last.get("aborted"):
            self._signatures = error.signatures
            return self._fail(Problem.CRASH, error.headline, error.detail or ending.detail)
        return False if cut_short else self._check_exit("ended" in last, statuses, ending)

    def _remaining(self) -> int:
        return sum(name not in self.cases for name in self._planned)

    def _check_exit(self, ended: bool, statuses: set[Status], ending: Ending) -> bool:
        explained = (
            ending.code == 0
            or (ending.code == NO_TESTS_EXIT and Status.PASSED not in statuses)
            or (ending.code < 128 and Status.FAILED in statuses)
        )
        if not ended or not explained:
            when = "" if self._listed is not None else " before it had listed its tests"
            last_line = ending.detail.strip().rpartition("\n")[2] if when else ""
            return self._fail(Problem.CRASH, f"The process {ending.how}{when}. {last_line}".strip(), ending.detail)
        if not (self._listed or self.cases or self._is_empty):
            return self._fail(Problem.EMPTY, "No test was collected.", ending.detail)
        return False

    def result(self, seconds: float) -> Result:
        cases, moved, listed, failures = [], {}, dict(self._listed or {}), 0
        for name, case in self.cases.items():
            change: dict[str, Any] = {}
            if cards := self._cards_wanted(case):
                if self._cards and cards > self._cards:
                    moved[name] = cards
                    continue
                change = {"status": Status.STARVED}
            elif case.status is Status.SKIPPED and name in listed and (words := signatures.chips_wanted(case.headline)):
                listed[name] = listed[name].model_copy(update={"words": words})
                change = {"status": Status.ELSEWHERE}
            elif case.status is Status.FAILED and (failures := failures + 1) > DETAILED_FAILURES:
                change = {"detail": ""}
            cases.append(replace(case, **change) if change else case)
        edited = {name for name in (*listed, *self.cases) if is_test_edited(self._edits, name)}
        skipped = [case for case in cases if case.status is Status.SKIPPED]
        unmarked = [(case, each) for case in skipped if not (each := listed.get(case.name, _UNLISTED)).always_skipped]
        unreviewed = [
            c.name for c, each in unmarked if not (each.is_deselected or c.headline.startswith(EXPECTED_FAILURE))
        ]
        conditional = [
            get_parameter_wildcard(case.name) if case.headline.startswith(EMPTY_PARAMETER_SET) else case.name
            for case, listing in unmarked
            if not (listing.always_xfails and case.headline.startswith(EXPECTED_FAILURE))
        ]
        needs = _needs(listed, edited)
        # A crash adds a case that no event had.
        if len(cases) > MAX_TESTS or len(needs) > MOST_NEEDS:
            why = f"It has more than {MAX_TESTS:,} tests, or they ask for more than {MOST_NEEDS} kinds of lease."
            return Result(seconds=seconds, problem=Problem.LIMIT, headline=why)
        problem, headline, detail = self._problem
        return Result(
            seconds=seconds,
            problem=problem,
            headline=headline,
            detail=detail,
            cases=tuple(cases),
            needs=needs or None,
            moved=moved,
            unplaced=_unplaced({name: listing for name, listing in listed.items() if name in edited}),
            accepted_skip_count=len(skipped) - len(edited.intersection(unreviewed)),
            conditional_skips=(WHOLE_FILE,) if self._is_empty else tuple(conditional),
            is_empty=self._is_empty,
            signatures=self._signatures,
            files=tuple(self._files),
            timed_out_in=self._timed_out_in,
            unstarted=self._unstarted,
            added_args=self._args,
        )


def _unplaced(listed: dict[str, _Listing]) -> tuple[CaseResult, ...]:
    unplaced = (
        CaseResult(name=name, status=Status.ELSEWHERE, headline=", ".join(listing.words)[:HEADLINE_LENGTH])
        for name, listing in listed.items()
        if listing.words is not None and not chips.socs_meant(listing.words)
    )
    return tuple(islice(unplaced, MOST_UNPLACED))


def _needs(listed: dict[str, _Listing], edited: set[str]) -> tuple[Need, ...]:
    milliseconds = Counter[tuple[int, tuple[str, ...], bool]]()
    for name, listing in listed.items():
        socs = chips.ALL_NPUS if listing.words is None else chips.socs_meant(listing.words)[:MAX_MARK_WORDS]
        milliseconds[listing.cards, socs, name in edited] += round(listing.seconds * 1000)
    return tuple(
        Need(cards=cards, socs=socs, seconds=min(total / 1000, 1e7), may_be_edited=may_be_edited)
        for (cards, socs, may_be_edited), total in milliseconds.items()
    )
