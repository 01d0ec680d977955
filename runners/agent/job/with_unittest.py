"""A result for each test of a script, whichever unittest runner its __main__ block starts."""

from __future__ import annotations

import re
import traceback
import unittest
from collections.abc import Iterator
from time import perf_counter
from typing import Any

from .needs import Case
from .session import EXPECTED_FAILURE, Session, test_name

_FIXTURE = re.compile(r"(setUp|tearDown)(Class|Module) \((.*)\)")
_OUTCOMES = (
    "addSuccess",
    "addExpectedFailure",
    "addUnexpectedSuccess",
    "addSkip",
    "addFailure",
    "addError",
    "addSubTest",
)


def _tests(suite: Any) -> Iterator[Any]:
    for member in suite:
        yield from _tests(member) if isinstance(member, unittest.BaseTestSuite) else [member]


def _method(test: Any) -> str:
    method = getattr(test, "_testMethodName", "runTest")
    return str(test.id() if method == "runTest" else method)


def _name(test: Any) -> str:
    return test_name(f"{type(test).__name__}::{_method(test)}")


def _keep_only(suite: Any, names: set[str]) -> None:
    suite._tests = [each for each in suite if isinstance(each, unittest.BaseTestSuite) or _name(each) in names]
    for member in suite._tests:
        if isinstance(member, unittest.BaseTestSuite):
            _keep_only(member, names)


def describe(error: Any) -> tuple[str, str]:
    kind, value, trace = error
    while trace and ("__unittest" in trace.tb_frame.f_globals or _is_ours(trace.tb_frame.f_globals)):
        trace = trace.tb_next
    return f"{kind.__name__}: {value}", "".join(traceback.format_exception(kind, value, trace))


def _is_ours(module: dict[str, Any]) -> bool:
    return module.get("__package__") == __package__ or module.get("__name__") == "runpy"


class _Listener:
    def __init__(self, session: Session, result: Any, tests: list[Any]) -> None:
        self._session, self._result, self._tests = session, result, tests
        self._reset_outcome()
        for hook in ("startTest", "stopTest", *_OUTCOMES):
            if hasattr(result, hook):
                setattr(result, hook, self._listening(hook, getattr(result, hook)))

    def _reset_outcome(self) -> None:
        self._began, self._subtests = perf_counter(), 0
        self._passed, self._skips = False, list[str]()
        self._failures: list[tuple[int, Any]] = []
        """Each has the position of the subtest from 1, or 0 for the test itself, and `sys.exc_info()`."""

    def _listening(self, hook: str, original: Any) -> Any:
        def listen(test: Any, *args: Any) -> Any:
            answer = original(test, *args)
            self._hear(hook, test, args)
            return answer

        return listen

    def _hear(self, hook: str, test: Any, args: tuple[Any, ...]) -> None:
        if hook == "startTest":
            self._reset_outcome()
            self._session.emit("started", name=_name(test))
        elif hook == "stopTest":
            self._finish(test)
            # Python 3.12.1 calls no `startTest` for a skipped test, which would inherit this test's outcome.
            self._reset_outcome()
        elif not isinstance(test, unittest.TestCase):
            self._fixture(str(test), hook, args[0])
        elif hook == "addSkip":
            self._skips.append(str(args[0]))
        elif hook == "addExpectedFailure":
            self._skips.append(EXPECTED_FAILURE)
        elif hook == "addUnexpectedSuccess":
            error = AssertionError("It passed, but is marked as an expected failure.")
            self._failures.append((0, (type(error), error, None)))
        else:
            self._subtests += hook == "addSubTest"
            if hook != "addSuccess" and args[-1]:
                self._failures.append((self._subtests if hook == "addSubTest" else 0, args[-1]))
            else:
                self._passed = True

    def _finish(self, test: Any) -> None:
        name, seconds = _name(test), perf_counter() - self._began
        if self._failures:
            headline, detail = describe(self._failures[0][1])
            phase = next((phase.lower() for phase in ("setUp", "tearDown") if f", in {phase}\n" in detail), "call")
            signatures = [f"{position} {self._session.signer.sign('', error[1])}" for position, error in self._failures]
            self._session.result(name, "failed", seconds, phase, headline, detail, signatures)
            if self._session.poisoned():
                self._result.stop()
            return
        for reason in dict.fromkeys(self._skips):
            self._session.result(name, "skipped", seconds, headline=reason)
        if self._passed:
            self._session.result(name, "passed", seconds)

    def announcing(self, set_up_class: Any) -> Any:
        """If the process dies in setUpClass, the class's tests are the ones that failed."""

        def announced(suite: Any, test: Any, result: Any) -> None:
            if result is not self._result or type(test) is getattr(result, "_previousTestClass", None):
                set_up_class(suite, test, result)
                return
            self._session.preparing([_name(each) for each in self._tests if type(each) is type(test)])
            set_up_class(suite, test, result)
            self._session.emit("prepared")

        return announced

    def _fixture(self, description: str, hook: str, what: Any) -> None:
        """unittest reports a failed or skipped setUpClass once, and then says nothing of the class's tests."""
        found = _FIXTURE.fullmatch(description)
        names, phase = [test_name(description)], "teardown"
        if found and found[1] == "setUp":
            owners = ((test, f"{type(test).__module__}.{type(test).__qualname__}") for test in self._tests)
            names, phase = [_name(test) for test, owner in owners if f"{owner}.".startswith(f"{found[3]}.")], "setup"
        for name in names:
            if hook == "addSkip":
                self._session.result(name, "skipped", headline=str(what))
            else:
                self._session.result(
                    name, "failed", 0, phase, *describe(what), [self._session.signer.sign(phase, what[1])]
                )


def _following(session: Session, run: Any) -> Any:
    def follow(suite: Any, result: Any, *args: Any, **options: Any) -> Any:
        if session.following:
            return run(suite, result, *args, **options)
        suites: Any = unittest.TestSuite
        set_up_class, session.following = suites._handleClassSetUp, True
        try:
            cases = [Case(_name(t), type(t), _method(t), getattr(type(t), _method(t), None)) for t in _tests(suite)]
            _keep_only(suite, session.choose(cases))
            suites._handleClassSetUp = _Listener(session, result, list(_tests(suite))).announcing(set_up_class)
            return run(suite, result, *args, **options)
        finally:
            suites._handleClassSetUp, session.following = set_up_class, False

    return follow


def install(session: Session) -> None:
    # A runner calls its suite, whose `run` may be its own.
    for owner, method in ((unittest.BaseTestSuite, "__call__"), (unittest.TestSuite, "run")):
        setattr(owner, method, _following(session, getattr(owner, method)))
    run: Any = unittest.TextTestRunner.run

    def run_as_suite(runner: Any, test: Any) -> Any:
        alone = isinstance(test, unittest.TestCase) and not session.following
        return run(runner, unittest.BaseTestSuite([test]) if alone else test)

    unittest.TextTestRunner.run = run_as_suite  # type: ignore[method-assign,assignment]
