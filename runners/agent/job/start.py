"""Runs one test file in this process."""

from __future__ import annotations

import json
import os
import runpy
import subprocess  # noqa: F401 (the recorder follows its children if it is loaded)
import sys
from collections.abc import Iterable
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from .places import Places
from .recorder import record_test_file
from .session import WHOLE_FILE, Session


def first_on_path(spec: dict[str, Any]) -> Path:
    """As for `python FILE`, or `python -m pytest`."""
    return Path(spec["file"]).parent if spec["style"] == "script" else Path.cwd()


def preload(style: str) -> None:
    if style == "script":
        from . import with_unittest  # noqa: F401
    else:
        from . import with_pytest  # noqa: F401
        from .pytest_invocation import rehearse

        rehearse()


def _run_pytest(session: Session) -> None:
    import pytest

    from .pytest_invocation import FileSelector, Lister, SuiteCollector
    from .with_pytest import Plugin

    style, sys.argv = session.spec["style"], ["pytest", *session.spec["args"]]
    if style == "pytest":
        plugins = [Plugin(session), *([] if session.spec["imports_suite"] else [FileSelector(session)])]
    else:
        sys.argv += ["--collect-only", "-qq"]
        plugins = [Lister(session) if style == "list" else SuiteCollector(session)]
    try:
        code = int(pytest.main(sys.argv[1:], plugins=plugins))
    except Exception as error:
        # Otherwise an excused test would explain the exit code.
        headline = f"pytest ended with {type(error).__name__}: {error}"
        session.report_abort(headline, [session.signer.sign("session", error)])
        raise
    sys.exit(code)


def _follow_pytest_main(session: Session, pytest: Any) -> None:
    original = pytest.main

    def main(args: Any = None, plugins: Any = None) -> Any:
        if session.following:
            return original(args, plugins)
        from .with_pytest import Plugin

        session.following = True
        try:
            return original(args, [*(plugins or ()), Plugin(session)])
        finally:
            session.following = False

    pytest.main = main


class _AwaitPytest:
    """A script may reach pytest through any helper, and most never need its slow import."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != "pytest":
            return None
        spec: Any = PathFinder.find_spec(name)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_follow(module: Any) -> None:
                execute(module)
                _follow_pytest_main(self._session, module)

            spec.loader.exec_module = execute_and_follow
        return spec


def _run_script(session: Session) -> None:
    import unittest

    from . import with_unittest

    file = Path(session.spec["file"])
    sys.argv = [str(file), *session.spec["args"]]
    with_unittest.install(session)
    if "pytest" in sys.modules:
        _follow_pytest_main(session, sys.modules["pytest"])
    else:
        sys.meta_path.insert(0, _AwaitPytest(session))
    try:
        runpy.run_path(str(file), run_name="__main__")
    except unittest.SkipTest as skip:
        session.result(WHOLE_FILE, "skipped", headline=str(skip))
    except Exception as error:
        session.uncollectable(*with_unittest.describe(sys.exc_info()), [session.signer.sign("collect", error)])
        raise


def read_spec(source: int, report: int) -> dict[str, Any]:
    return {**json.loads(os.pread(source, os.fstat(source).st_size, 0)), "report": report}


def run_file(spec: dict[str, Any], foreign: Iterable[str] = ()) -> None:
    """`foreign` names modules that are known not to be the checkout's."""
    os.set_inheritable(spec["report"], False)
    sys.path[0] = str(first_on_path(spec))
    if sys.dont_write_bytecode and (cache := os.environ.get("DUKOU_BYTECODE")):
        # Or each file would compile the whole project again. The sources' folders stay as clean as was asked.
        sys.dont_write_bytecode, sys.pycache_prefix = False, cache
    session = Session(spec, record_test_file(spec["root"], spec["trail"], spec["open_log"], foreign))
    try:
        (_run_script if spec["style"] == "script" else _run_pytest)(session)
    finally:
        session.emit("ended")


def main() -> None:
    source, report = map(int, sys.argv[1:])
    spec = read_spec(source, report)
    os.close(source)
    Places(spec["root"]).report_import_listings(spec["open_log"])
    run_file(spec)
