"""What the public may know of a run that has private inputs. Only the fields that are listed here are copied."""

from collections.abc import Sequence
from dataclasses import replace

from handlers.policy import EditReview
from handlers.texts import say
from runners.protocol import Problem
from runners.report import Cause, CommandLine, FileLine, RunReport, Wait

REPRODUCE_COMMAND = "dukou test"
PUBLIC_CAUSE_FIELDS = {
    *("blame", "step", "problem", "count", "socs", "log", "base_log"),
    *("runner", "other_runners", "evidence", "flaky_at", "run_count", "failure_count"),
}
COMMAND_NOTE_KINDS = ("no_such_test", "no_such_soc", "soc_not_offered")
"""Notes that only quote a command."""


def _find_private_parent(path: str, private_paths: Sequence[str]) -> str | None:
    return next((parent for parent in private_paths if f"{path}/".startswith(f"{parent}/")), None)


def redact_name(name: str, private_paths: Sequence[str]) -> str:
    """Return the file of the test `name`, or the private submodule that has it. A test's id can quote any input."""
    path = name.partition("::")[0]
    return _find_private_parent(path, private_paths) or path


def _redact_cause(cause: Cause, private_paths: Sequence[str]) -> Cause:
    return Cause(
        **cause.model_dump(include=PUBLIC_CAUSE_FIELDS),
        names=tuple(dict.fromkeys(redact_name(name, private_paths) for name in cause.names)),
        # This error comes from fetching the inputs, before any of them is run.
        headline=cause.headline if cause.problem is Problem.SOURCE else "",
        detail="",
        suspect="",
        reproduce=REPRODUCE_COMMAND,
    )


def redact_report(report: RunReport, private_paths: Sequence[str]) -> RunReport:
    """Keep states, counts, public file names and the links to logs, which need a token."""

    def is_public(line: FileLine) -> bool:
        return not any(_find_private_parent(path, private_paths) for path in (line.path, line.reason.path, line.again))

    def redact_wait(wait: Wait) -> Wait:
        return wait.model_copy(update={"file": redact_name(wait.file, private_paths)})

    return RunReport(
        run_id=report.run_id,
        state=report.state,
        tree=report.tree,
        base=report.base,
        file_count=report.file_count,
        unfinished=report.unfinished,
        reused=report.reused,
        reused_seconds=report.reused_seconds,
        files=tuple(
            FileLine(path=line.path, reason=line.reason, seconds=line.seconds, reused=line.reused, again=line.again)
            for line in filter(is_public, report.files)
        ),
        rows=report.rows,
        commands=tuple(
            CommandLine(**line.model_dump(include={"step", "name", "passed", "runner", "seconds", "log", "reused"}))
            for line in report.commands
        ),
        build_reused=report.build_reused,
        causes=tuple(_redact_cause(cause, private_paths) for cause in report.causes),
        more_causes=report.more_causes,
        waits=tuple(map(redact_wait, report.waits)),
        omitted=tuple(map(redact_wait, report.omitted)),
        queue=report.queue,
        notes=tuple(note for note in report.notes if note.kind in COMMAND_NOTE_KINDS),
        round=report.round,
        secret=report.secret,
        logs_url=report.logs_url,
        logs_folder=report.logs_folder,
    )


def hide_removed_tests(review: EditReview) -> EditReview:
    """Keep the number of test files that a change to the rules removes, and drop their names."""
    changes = (
        say("privacy.tests_removed", count=change.values["count"]) if change.key == "findings.tests_removed" else change
        for change in review.changes
    )
    return replace(review, changes=tuple(changes))
