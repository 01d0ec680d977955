"""The pytest plugin that chooses tests and reports their results."""

from __future__ import annotations

from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

import pytest

from .needs import Case
from .prerequisites import find_prerequisites
from .pytest_invocation import Hook, SingleProcess, get_headline
from .session import EXPECTED_FAILURE, WHOLE_FILE, Session, test_name

MAX_CARDS = 1024
_COVERAGE_NAMES = {"cov", "no_cover"}


def _marked(item: Any, name: str) -> list[Any]:
    mark = item.get_closest_marker(name)
    values = [*mark.args, *mark.kwargs.values()] if mark else []
    return [each for value in values for each in (value if isinstance(value, (list, tuple, set)) else [value])]


def _skip_reason(report: Any) -> str:
    reason = report.longrepr[2] if isinstance(report.longrepr, (tuple, list)) else report.longrepr
    if hasattr(report, "wasxfail"):
        return f"{EXPECTED_FAILURE} {report.wasxfail.removeprefix('reason: ')}"
    return str(reason).removeprefix("Skipped: ")


def _device_args(parser: Any, cards: int) -> list[str]:
    """Elsewhere `--device` takes a word such as "cpu", and is left alone."""
    try:
        taken = getattr(parser.parse_known_args(["--device", "0"]), "device", None)
    except pytest.UsageError:
        return []
    return ["--device", *map(str, range(cards if taken == [0] else 1))] if taken in (0, [0]) else []


def _get_marked_number(item: Any, name: str) -> float:
    """Return 0 if the mark is absent, or is another project's mark of the same name."""
    with suppress(IndexError, TypeError, ValueError):
        return max(0.0, min(float(_marked(item, name)[0]), 1e6))
    return 0


def _get_file(node: Any) -> Path:
    """Return the path of the file that `node` was collected from, or of the directory that `node` is."""
    return Path(next((each for each in node.listchain()[::-1] if isinstance(each, pytest.File)), node).path)


def _needs_coverage(items: list[Any], config: Any) -> bool:
    """Whether a test uses pytest-cov's fixtures or mark, which behave differently without coverage."""
    if not getattr(config.option, "cov_source", None) or getattr(config.option, "no_cov", False):
        return False
    return any(
        item.get_closest_marker("no_cover") or _COVERAGE_NAMES & {*getattr(item, "fixturenames", ())} for item in items
    )


class Plugin(SingleProcess):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._reports = defaultdict[str, list[Any]](list)
        self._deselected = set[str]()
        self._pypto = self._is_module = self._has_collection_result = False
        self._file, self._prerequisite_ids = Path(session.spec["file"]), set[str]()

    @pytest.hookimpl(hookwrapper=True)
    def pytest_load_initial_conftests(self, parser: Any, args: list[str]) -> Hook:
        yield
        options, cards = parser.parse_known_args([]), self._session.spec["cards"]
        self._pypto = hasattr(options, "cards_per_case")
        added = ["--cards-per-case", str(cards)] if self._pypto else []
        # `--device` swallows a path that follows it, so it goes last.
        added += _device_args(parser, cards) if hasattr(options, "device") else []
        if cards and added:
            args.extend(added)
            self._session.emit("args", args=added)

    def _get_name(self, nodeid: str) -> str:
        # A parameter's id may have the checkout's path, which differs between jobs without a sandbox.
        return test_name((nodeid.partition("::")[2] or nodeid).replace(f"{self._session.spec['root']}/", ""))

    def pytest_deselected(self, items: list[Any]) -> None:
        self._deselected.update(item.nodeid for item in items)

    def _case(self, item: Any, hidden: bool) -> Case:
        return Case(
            name=self._get_name(item.nodeid),
            owner=getattr(item, "cls", None),
            method=getattr(item, "originalname", item.name),
            function=getattr(item, "function", None),
            world_size=min(int(_get_marked_number(item, "world_size")), MAX_CARDS) or None,
            words=[str(word) for word in _marked(item, "soc")] or (["910"] if self._pypto else None),
            seconds=_get_marked_number(item, "duration_estimate"),
            hidden=hidden,
            is_deselected=item.nodeid in self._deselected,
            always_xfails=any(not mark.args and "condition" not in mark.kwargs for mark in item.iter_markers("xfail")),
        )

    def _restart_if_needed(self, items: list[Any], config: Any) -> None:
        """End the process if the collected tests need other files or coverage. The runner then starts another."""
        spec = self._session.spec
        files = {*spec["prerequisites"], *map(str, find_prerequisites(items, config) - {self._file})}
        uses_coverage = spec["uses_coverage"] or _needs_coverage(items, config)
        if (len(files), uses_coverage) != (len(spec["prerequisites"]), spec["uses_coverage"]):
            self._session.emit("restart", prerequisites=sorted(files), uses_coverage=uses_coverage)
            pytest.exit("dukou restarts pytest with what these tests depend on")

    def _is_prerequisite(self, node: Any) -> bool:
        return str(_get_file(node)) in self._session.spec["prerequisites"]

    def _is_own(self, node: Any) -> bool:
        if self._session.spec["style"] == "pytest" and self._session.spec["is_discovered"]:
            return _get_file(node) in (self._file, *self._file.parents)
        return not self._is_prerequisite(node)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, config: Any, items: list[Any]) -> Hook:
        # pypto's conftest drops the tests for other chips and card counts without a word.
        before, spec = list(items), self._session.spec
        yield
        if spec["style"] == "pytest":
            self._restart_if_needed(
                [each for each in items if self._is_own(each) or self._is_prerequisite(each)], config
            )
        kept, self._prerequisite_ids = set(items), {item.nodeid for item in items if self._is_prerequisite(item)}
        own = [item for item in dict.fromkeys(before + items) if self._is_own(item)]
        chosen = self._session.choose([self._case(item, item not in kept) for item in own])
        selected = {item.nodeid for item in own if self._get_name(item.nodeid) in chosen} | self._prerequisite_ids
        items[:] = [item for item in items if item.nodeid in selected]
        # Under --doctest-modules, every source file is collected.
        may_be_empty = not (self._is_module and spec["requires_tests"]) or self._file.name == "__init__.py"
        if not own and not self._has_collection_result and may_be_empty and spec["style"] == "pytest":
            self._session.emit("empty")

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_make_collect_report(self, collector: Any) -> Hook:
        report = (yield).get_result()
        if not self._is_own(collector):
            if report.failed and not self._is_prerequisite(collector):
                # Another file's error is not this file's.
                report.outcome, report.longrepr, report.result = "passed", None, []
            if not report.failed:
                return
        self._is_module |= isinstance(collector, pytest.Module) and "Doctest" not in type(collector).__name__
        if report.failed:
            excinfo = getattr(getattr(report, "call", None), "excinfo", None)
            # pytest's own error has a formatted traceback as its message.
            error = excinfo and (excinfo.value.__cause__ if excinfo.typename == "CollectError" else excinfo.value)
            signature = self._session.signer.sign("collect", error, "" if error else get_headline(report))
            self._session.uncollectable(get_headline(report), report.longreprtext, [signature])
        elif report.skipped:
            self._session.result(WHOLE_FILE, "skipped", headline=_skip_reason(report))
        self._has_collection_result |= not report.passed

    def pytest_internalerror(self, excinfo: Any) -> None:
        signature = self._session.signer.sign("session", excinfo.value)
        self._session.report_abort(f"pytest ended with {excinfo.exconly()}", [signature])

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._reports[nodeid] = []
        if nodeid not in self._prerequisite_ids:
            self._session.emit("started", name=self._get_name(nodeid))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: Any) -> Hook:
        outcome = yield
        if not outcome.excinfo and (report := outcome.get_result()).failed and call.excinfo:
            # A doctest's exception lacks the output that differed.
            text = report.longreprtext if type(report.longrepr).__name__ == "ReprFailDoctest" else ""
            if call.excinfo.typename == "CalledProcessError":
                # Only the child's last line tells one cause from another.
                errors = call.excinfo.value.stderr or report.capstderr
                text = f"{call.excinfo.value} {errors.strip().splitlines()[-1:]}"
            report.dukou_signature = self._session.signer.sign(report.when, call.excinfo.value, text)

    def pytest_runtest_logreport(self, report: Any) -> None:
        self._reports[report.nodeid].append(report)

    def _list_signatures(self, reports: list[Any]) -> list[str]:
        signatures, position = [], 0
        for report in reports:
            position += (is_subtest := hasattr(report, "context"))
            if report.failed:
                signature = getattr(report, "dukou_signature", None)
                signature = signature or self._session.signer.sign(report.when, None, get_headline(report))
                signatures.append(f"{position * is_subtest} {signature}")
        return signatures

    def _report_result(self, nodeid: str) -> bool:
        """Return whether the test failed."""
        name, reports = self._get_name(nodeid), self._reports.pop(nodeid, [])
        if nodeid in self._prerequisite_ids:
            return False
        seconds = sum(report.duration for report in reports if isinstance(report.duration, (int, float)))
        if failed := next((report for report in reports if report.failed), None):
            texts = (get_headline(failed), failed.longreprtext)
            self._session.result(name, "failed", seconds, failed.when, *texts, self._list_signatures(reports))
            return True
        for reason in dict.fromkeys(_skip_reason(report) for report in reports if report.skipped):
            self._session.result(name, "skipped", seconds, headline=reason)
        if any(report.when == "call" and report.passed for report in reports):
            self._session.result(name, "passed", seconds)
        return False

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: Any) -> Hook:
        outcome = yield
        if not outcome.excinfo and self._report_result(item.nodeid) and self._session.poisoned():
            item.session.shouldstop = "the device is poisoned, so the remaining tests run in a fresh process"

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtestloop(self) -> Hook:
        # A plugin with a loop of its own reports tests without calling the hook above.
        outcome = yield
        for nodeid in () if outcome.excinfo else list(self._reports):
            self._report_result(nodeid)
