"""The tests section of the status comment."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime

from handlers.texts import Language, Text, say
from handlers.texts.markup import code, fence, listing, plain
from runners.chips import HOST
from runners.evidence import Escape
from runners.findings import Blame
from runners.protocol import WHOLE_FILE, Problem, Step
from runners.report import Cause, CommandLine, FileLine, Row, RunReport, RunState, Wait
from runners.selection import Reason

MOST_BYTES = 20_000
DETAIL_LINES = 20
MOST_BROKEN_TESTS = 10
COLUMNS = ("soc", "where", "files", "passed", "failed", "skipped", "disabled", "time")


def _duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"


def _moment(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M UTC")


def _cell(words: tuple[str, ...]) -> str:
    # Markdown is not read inside an HTML table, so its backslashes would show.
    return listing((plain(word, 60).replace("\\", "") for word in words), 6)


def _socs(socs: tuple[str, ...], language: Language) -> str:
    return listing(say("report.no_card").render(language) if soc == HOST else plain(soc, 20) for soc in socs)


def _wait(wait: Wait, language: Language, key_prefix: str = "wait") -> Text:
    socs = _socs(wait.socs, language) or say("report.an_npu")
    runners = {"runner": code(wait.runner, 60), "failed_on": code(wait.failed_on, 60), "fingerprint": plain(wait.word)}
    values = {"name": code(wait.word), "file": code(wait.file, 120), "cards": wait.cards, "most": wait.most}
    return say(f"report.{key_prefix}_{wait.lack}", socs=socs, **values, **runners)


def notices(report: RunReport, language: Language) -> list[str]:
    waits = report.waits if report.state is not RunState.STOPPED else ()
    notes = (say(f"report.{note.kind}", word=code(note.word, 120)) for note in report.notes[-5:])
    omitted = (_wait(need, language, "omitted") for need in report.omitted[:5])
    return [text.render(language) for text in (*(_wait(wait, language) for wait in waits[:5]), *omitted, *notes)]


def advice(cause: Cause) -> Text:
    if cause.blame is Blame.BROKEN and not cause.base_log:
        return say("report.advice_broken_rules")
    if cause.blame is not Blame.PR:
        checked_elsewhere = "elsewhere" if cause.blame is Blame.BROKEN and cause.other_runners else None
        return say(
            "_".join(filter(None, [f"report.advice_{cause.blame}", cause.evidence, checked_elsewhere])),
            runner=code(cause.runner, 60),
            others=listing(code(name, 60) for name in cause.other_runners),
            runs=cause.run_count,
            failures=cause.failure_count,
            at=_moment(cause.flaky_at),
        )
    if cause.step is Step.COLLECT and cause.base_log:
        return say("report.advice_collection")
    if cause.suspect:
        return say("report.advice_suspect", sign=code(cause.suspect))
    if cause.problem in (Problem.TIMEOUT, Problem.LIMIT, Problem.EMPTY, Problem.SOURCE, Problem.SHADOWED):
        return say(f"report.advice_{cause.problem}")
    if cause.step is Step.BUILD and cause.base_log:
        return say("report.advice_base_build")
    return say(f"report.advice_{'pr_only' if cause.base_log else 'pr'}")


def why_selected(reason: Reason, again: str) -> Text:
    """`again` is a path whose change ended the file's earlier pass, if any."""
    key = "report.why_ran_function" if reason.function else f"report.why_{reason.why}"
    why = say(key, path=code(reason.path, 100), function=code(reason.function, 60))
    return say("report.file_again", why=why, path=code(again, 100)) if again else why


class _Renderer:
    def __init__(self, report: RunReport, language: Language) -> None:
        self._report, self._language = report, language

    def say(self, key: str, /, **values: object) -> str:
        return say(f"report.{key}", **values).render(self._language)

    def _link(self, key: str, name: str) -> str:
        url = self._report.logs_url
        return f" ([{self.say(key)}]({url}{name}.log))" if url and name else ""

    def headline(self) -> str:
        report = self._report
        passed = sum(row.passed for row in report.rows)
        state = "passed_no_tests" if report.state is RunState.PASSED and not passed else report.state
        state = f"{state}_no_files" if report.state.going and not report.file_count else state
        lines = [self.say(f"state_{state}", files=report.file_count, passed=passed, base=report.base[:10])]
        if report.reused:
            lines.append(self.say("reused", count=report.reused, time=_duration(report.reused_seconds)))
        if queue := report.queue:
            lines.append(self.say("queue", place=queue.place, at=_moment(queue.expected_at)))
        if report.unfinished and not report.state.going:
            lines.append(self.say("unfinished", count=report.unfinished))
        return " ".join(lines)

    def notices(self) -> str:
        return "\n".join(f"- {notice}" for notice in notices(self._report, self._language))

    def _row(self, row: Row) -> str:
        where = "<br>".join(filter(None, map(_cell, (row.chips, row.runners, row.versions))))
        soc = self.say("no_card") if row.soc == HOST else _cell((row.soc,))
        cells = (soc, where, row.files, row.passed, row.failed, row.skipped, row.disabled, _duration(row.seconds))
        return "<tr>" + "".join(f"<td>{cell}</td>" for cell in cells) + "</tr>"

    def table(self) -> str:
        # A report is not refreshed as a run goes on, so counts would soon be wrong.
        if not self._report.rows or self._report.state.going:
            return ""
        head = "".join(f"<th>{self.say(f'column_{column}')}</th>" for column in COLUMNS)
        return "\n".join(["<table>", f"<tr>{head}</tr>", *map(self._row, self._report.rows[:8]), "</table>"])

    def _command(self, line: CommandLine) -> str:
        what = self.say("check", name=code(line.name)) if line.step is Step.CHECK else self.say(f"build_{line.name}")
        key = "command_reused" if line.reused else "command_passed" if line.passed else "command_failed"
        said = self.say(key, what=what, runner=code(line.runner, 60), time=_duration(line.seconds))
        return said + self._link("log", line.log)

    def commands(self) -> str:
        lines = [self._command(line) for line in self._report.commands[:10]]
        return "\n".join(f"- {line}" for line in lines + [self.say("build_reused")] * self._report.build_reused)

    def cause(self, cause: Cause, *, brief: bool) -> str:
        names = listing(code(name, 160) for name in cause.names[: 1 if brief else None])
        shown = 1 if brief else len(cause.names)
        names += f" (+{cause.count - shown:,})" if cause.count > shown else ""
        what = {Step.CHECK: self.say("check", name=names), Step.BUILD: self.say("build")}.get(cause.step, names)
        if cause.names == (".",):
            what = self.say("collection")
        socs = _socs(cause.socs, self._language)
        title = self.say("cause", blame=say(f"report.blame_{cause.blame}"), what=what, socs=socs)
        links = self._link("log", cause.log) + self._link("base_log", cause.base_log)
        parts = [title + links, code(cause.headline, 300) if cause.headline else ""]
        if not brief and cause.detail.strip() and cause.blame.blocks:
            parts.append(fence("\n".join(cause.detail.splitlines()[-DETAIL_LINES:])[-1500:]))
        if not brief and cause.blame is not Blame.MACHINE:
            parts.append(fence(cause.reproduce, "sh", 800))
        return "\n\n".join(filter(None, [*parts, advice(cause).render(self._language)]))

    def _file(self, line: FileLine) -> str:
        why = why_selected(line.reason, "" if line.reused else line.again).render(self._language)
        if line.reused:
            return f"- {code(line.path, 120)}: {self.say('file_reused', why=why)}"
        took = f", {_duration(line.seconds)}" if line.seconds is not None and not self._report.state.going else ""
        return f"- {code(line.path, 120)}: {why}{took}"

    def files(self) -> str:
        report = self._report
        if not report.files:
            return ""
        lines = list(map(self._file, report.files))
        lines += [f"- (+{report.file_count - len(lines):,})"] if report.file_count > len(lines) else []
        summary = f"<details><summary>{self.say('files', count=report.file_count)}</summary>"
        return "\n".join([summary, "", *lines, "", "</details>"])

    def skips(self) -> str:
        lines = [
            f"- {code(each.first, 120)}{f' (+{each.count - 1:,})' if each.count > 1 else ''}"
            + (f": {code(each.reason, 120)}" if each.reason else "")
            for each in self._report.skips
        ]
        return "\n".join([self.say("skips"), "", *lines]) if lines and not self._report.state.going else ""

    def links(self) -> str:
        url = self._report.logs_url
        return self.say("links", url=url) if url else self.say("no_links", folder=code(self._report.logs_folder))

    def causes(self, room: int) -> Iterator[str]:
        left_out = self._report.more_causes
        for cause in self._report.causes:
            forms = (self.cause(cause, brief=brief) for brief in (False, True))
            if text := next((form for form in forms if len(form.encode()) < room), None):
                room -= len(text.encode()) + 2
                yield text
            else:
                left_out += 1
        if left_out:
            yield self.say("more_causes", count=left_out)


def _size(parts: list[str]) -> int:
    return sum(len(part.encode()) + 2 for part in parts)


def render_report(report: RunReport, language: Language) -> str:
    renderer = _Renderer(report, language)
    before = [renderer.headline(), renderer.notices(), renderer.table(), renderer.commands()]
    after = [renderer.skips(), renderer.files(), renderer.links() if report.logs_url else ""]
    after = after if _size(before + after) < MOST_BYTES / 2 else after[-1:]
    causes = renderer.causes(MOST_BYTES - 300 - _size(before + after))
    return "\n\n".join(filter(None, [*before, *causes, *after]))


def render_log_links(report: RunReport, language: Language) -> str:
    failed = [cause for cause in report.causes if report.logs_url and cause.blame.blocks]
    lines = (
        f"- [{code(cause.names[0], 160) if cause.step is not Step.BUILD else say('report.build').render(language)}]"
        f"({report.logs_url}{cause.log}.log)"
        for cause in failed
    )
    return "\n".join([_Renderer(report, language).links(), "", *lines]).strip()


def render_escape(
    escape: Escape, before: str, broken: Mapping[str, frozenset[str]], report: RunReport | None, language: Language
) -> str:
    """`report` is that of the run in which the tests were found to fail."""
    names = [
        path if name == WHOLE_FILE else f"{path}::{name}" for path in escape.tests for name in sorted(broken[path])
    ]
    lines = [f"- {code(name, 200)}" for name in names[:MOST_BROKEN_TESTS]]
    lines += [f"- (+{len(names) - len(lines):,})"] if len(names) > len(lines) else []
    values = {"count": len(names), "branch": code(escape.branch), "before": before[:10], "commit": escape.commit[:10]}
    opening, closing = (say(f"report.{key}", **values).render(language) for key in ("escape", "escape_advice"))
    links = _Renderer(report, language).links() if report else ""
    return "\n\n".join(filter(None, [opening, "\n".join(lines), closing, links]))
