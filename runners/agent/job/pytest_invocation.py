"""Starting pytest as it starts for the whole suite, and narrowing it to one file or to collection.

No path is on the command line, since pytest would derive its root directory, settings and first conftests from it.
"""

from __future__ import annotations

import glob
import os
import sys
from collections.abc import Generator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pytest

from .session import Session

Hook = Generator[None, Any, None]


def rehearse() -> None:
    """Import now what pytest would import at each start."""
    for name in (
        "pdb",
        "faulthandler",
        "readline",
        *(f"_pytest.{plugin}" for plugin in sys.modules["_pytest.config"].default_plugins),
    ):
        with suppress(ImportError):
            __import__(name)


def get_headline(report: Any) -> str:
    crash = getattr(report.longrepr, "reprcrash", None)
    lines = report.longreprtext.strip().splitlines() or [""]
    marked = [line[1:].strip() for line in lines if line.startswith("E ")]
    if report.when == "collect" and lines[0].startswith("import file mismatch"):
        return " ".join(line.strip() for line in lines[:-1])
    return str(crash.message if crash and report.when != "collect" else (marked or lines)[-1])


class SingleProcess:
    def __init__(self, session: Session) -> None:
        self._session = session

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: Any) -> Hook:
        options, spec = vars(config.option), self._session.spec
        # A lease has cards for one process, and a failure that is excused must not hide the tests after it.
        options.update(numprocesses=0, dist="no", tx=[], maxfail=0)
        if options.get("tbstyle") == "auto":
            options["tbstyle"] = "short"
        # Files run side by side, and none may depend on what another left. pytest also empties `basetemp`.
        config._inicache["cache_dir"] = str(Path(spec["private"], "pytest-cache"))
        if options.get("basetemp") and spec["shares_checkout"]:
            options["basetemp"] = str(Path(spec["private"], "basetemp"))
        yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True, specname="pytest_load_initial_conftests")
    def pytest_limit_coverage(self, early_config: Any) -> Hook:
        # One file cannot reach the share of lines that pytest-cov may demand of the whole suite.
        uses_coverage = self._session.spec["uses_coverage"]
        vars(early_config.known_args_namespace).update({"cov_fail_under": 0} if uses_coverage else {"no_cov": True})
        yield


class Lister(SingleProcess):
    """Finds the files that pytest would collect, and imports none of them."""

    @pytest.hookimpl(tryfirst=True)
    def pytest_make_collect_report(self, collector: Any) -> Any:
        if not isinstance(collector, pytest.File) or isinstance(collector, pytest.Package):
            return None
        self._session.emit("file", path=self._session.get_relative_path(collector.path))
        return pytest.CollectReport(collector.nodeid, "passed", None, [])

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            self._session.uncollectable(get_headline(report), report.longreprtext)


class SuiteCollector(SingleProcess):
    """Imports every test file in one process, and reports each file's error as a failure."""

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_make_collect_report(self, collector: Any) -> Hook:
        report = (yield).get_result()
        if report.failed:
            name, headline = self._session.get_relative_path(collector.path), get_headline(report)
            signature = self._session.signer.sign("collect", None, headline)
            self._session.result(name, "failed", 0, "collect", headline, report.longreprtext, [signature])


def _is_only_for_being_named(collector: Any, config: Any) -> bool:
    """pytest takes any .py file that it is given for a module of tests, and any .txt or .rst for doctests."""
    if type(collector).__name__ == "DoctestTextfile":
        patterns = config.getoption("doctestglob") or ["test*.txt"]
    elif type(collector) is pytest.Module:
        patterns = config.getini("python_files")
    else:
        return False
    return not any(collector.path.match(pattern) for pattern in patterns)


def _get_argument(path: Path) -> str:
    """pytest reads `[` and `::` in an argument as part of a test's name, so such a path is given by an ancestor."""
    relative = Path(os.path.relpath(path))
    plain = next(each for each in (relative, *relative.parents) if "[" not in str(each) and "::" not in str(each))
    return f"./{plain}" if str(plain).startswith("-") else str(plain)


class FileSelector:
    """Collects the session's file and its prerequisites, in the order in which the whole suite has them."""

    def __init__(self, session: Session) -> None:
        self._spec = session.spec
        self._files = sorted(map(Path, {self._spec["file"], *self._spec["prerequisites"]}))
        self._paths = {path for file in self._files for path in (file, *file.parents)}
        self._arguments = list(dict.fromkeys(map(_get_argument, self._files)))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: Any) -> Hook:
        # A file that the rules name may lie outside `testpaths`, under a conftest that defines options.
        if not self._spec["is_discovered"]:
            known, is_in_root = early_config.known_args_namespace, Path.cwd() == early_config.rootpath
            patterns = early_config.getini("testpaths") if is_in_root else ()
            default = [path for each in patterns for path in sorted(glob.glob(each, recursive=True))]  # noqa: PTH207
            known.file_or_dir = [*(known.file_or_dir or default or ["."]), self._spec["file"]]
        yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: Any) -> Hook:
        # Plugins such as syrupy read these, to tell that only a part of the suite runs.
        config.option.file_or_dir = self._arguments
        if self._spec["is_discovered"]:
            # From its own arguments, pytest decides whether to collect the file here.
            leading = [each for each in config.args if Path(os.path.abspath(each.partition("::")[0])) in self._paths]  # noqa: PTH100
            config.args = config.args if config.option.pyargs else leading or config.args
        else:
            config.args, config.option.pyargs = self._arguments, False
        yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_ignore_collect(self, collection_path: Path) -> Hook:
        # pytest would look at all the file's neighbours, and at those of each directory above it.
        outcome = yield
        is_package_marker = collection_path.name == "__init__.py" and not hasattr(pytest, "Dir")
        if not is_package_marker and not (self._spec["is_discovered"] and collection_path in self._paths):
            outcome.force_result(collection_path not in self._paths)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_collect_file(self, file_path: Path, parent: Any) -> Hook:
        outcome = yield
        if not outcome.excinfo and file_path in self._files and not self._spec["is_discovered"]:
            found = outcome.get_result()
            if not found and file_path.suffix == ".py":
                found = [parent.ihook.pytest_pycollect_makemodule(module_path=file_path, parent=parent)]
            outcome.force_result([each for each in found if not _is_only_for_being_named(each, parent.config)] or found)
