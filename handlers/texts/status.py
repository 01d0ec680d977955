"""The one status comment.

People's scripts read it. They expect the opening words, the headings and the table as they are here, no `(n/m)` above
the table, no other line that starts with `|`, and nothing hidden before the end.
"""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from urllib.parse import quote

from handlers.files.findings import Finding
from handlers.gates.cla import describe_fixes
from handlers.review.tally import Count, Lapse
from handlers.snapshot import Snapshot
from handlers.texts import Language, Text, say
from handlers.texts.markup import code, fence, listing, plain
from handlers.texts.report import render_report
from handlers.verdict import Verdict

OPENING = "Thanks for your pull-request."
HEADING = "PR Approval Progress"
MOST_BYTES = 60_000
MOST_ROWS = 50
MOST_ITEMS = 10
MOST_LAPSES = 3


def person(snapshot: Snapshot, login: str, *, by_name: bool = True) -> str:
    """A link, and not a mention, so that it pings nobody."""
    ownership = snapshot.policy.ownership
    spelling = ownership.spelling(login)
    shown = ownership.display_name(login) if by_name else spelling
    # Scripts take the name from between the stars, so an underscore gets no backslash.
    name = plain(shown, 60).replace("\\_", "_")
    return f"[*{name}*]({snapshot.web_url}/{quote(spelling, safe='')})"


def _bullets(items: Sequence[str], language: Language) -> str:
    more = [say("status.more", count=len(items) - MOST_ITEMS).render(language)] if len(items) > MOST_ITEMS else []
    return "\n".join(f"- {item}" for item in [*items[:MOST_ITEMS], *more])


def findings_list(findings: Sequence[Finding], language: Language) -> str:
    errors_first = sorted(findings, key=lambda finding: not finding.is_error)
    return _bullets([f"{'❌' if f.is_error else '⚠️'} {plain(f.render(language), 500)}" for f in errors_first], language)


def render_without_verdict(reason: Text, findings: Sequence[Finding]) -> str:
    """In both languages, since the rules that choose one cannot be read."""
    return "\n\n".join(
        [OPENING, f"## {HEADING}", reason.render("en"), reason.render("zh"), findings_list(findings, "en")]
    ).strip()


@dataclass(frozen=True, slots=True)
class Status:
    snapshot: Snapshot
    verdict: Verdict
    suggested: Sequence[str] = ()
    obstruction: Text | None = None
    """What keeps a PR that meets every gate from merging."""
    notes: Sequence[str] = ()

    def render(self) -> str:
        parts = [self._opening(), self._progress(), self._next(), self._lapses(), self._rules()]
        parts += [self._render_submodules(), self._tests()]
        ending = "\n\n".join(["", *self._cla()])
        body = "\n\n".join(block for part in parts for block in part)
        room = MOST_BYTES - len(ending.encode())
        if len(body.encode()) > room:
            body = body.encode()[:room].decode(errors="ignore").rpartition("\n\n### ")[0]
            body += "\n\n" + self._say("status.cut")
        return body + ending

    @property
    def _language(self) -> Language:
        return self.snapshot.policy.rules.language

    def _say(self, key: str, **values: object) -> str:
        return say(key, **values).render(self._language)

    def _opening(self) -> Iterator[str]:
        snapshot, lines = self.snapshot, [OPENING]
        if snapshot.public_url:
            lines.append(self._say("status.pages", commands=f"{snapshot.public_url}/commands", page=snapshot.page_url))
        else:
            lines.append(self._say("status.commands"))
        if snapshot.sig_info_url:
            lines.append(self._say("status.sig_info", url=snapshot.sig_info_url))
        yield "\n".join(lines)
        yield "---"

    def _cell(self, count: Count) -> str:
        voters = ", ".join(person(self.snapshot, login) for login in count.voters[:MOST_ITEMS])
        cell = " ".join(filter(None, ["❌" if count.missing else "✅", voters, f"({len(count.voters)}/{count.need})"]))
        asked = [person(self.snapshot, login, by_name=False) for login in self.suggested if login in count.askable]
        return f"{cell}(You can also ask: {', '.join(asked[:5])})" if asked else cell

    def _progress(self) -> Iterator[str]:
        review = self.verdict.review
        yield f"## {HEADING}"
        if not review.modules:
            return
        short = [tally for tally in review.modules if tally.is_short]
        needs = {
            "lgtm": sorted({tally.lgtm.need for tally in short if tally.lgtm.missing}),
            "approve": sorted({tally.approve.need for tally in short if tally.approve.missing}),
        }
        unmet = [self._say("status.need", kind=k, need=" / ".join(map(str, n))) for k, n in needs.items() if n]
        yield self._say("status.pending", needs="、".join(unmet)) if unmet else self._say("status.complete")
        yield "### Module Approval Details"
        shown = review.modules
        if len(shown) > MOST_ROWS:
            shown = tuple(sorted(shown, key=lambda tally: not tally.is_short))
        rows = (
            f"| {plain(t.module.name, 120)} | {self._cell(t.lgtm)} | {self._cell(t.approve)} |"
            for t in shown[:MOST_ROWS]
        )
        yield "\n".join(["| module | lgtm status | approve status |", "|------|-----------|--------------|", *rows])
        if len(shown) > MOST_ROWS:
            yield self._say("status.more", count=len(shown) - MOST_ROWS)
        yield self._say("status.tip" if self.snapshot.orders.approve_implies_lgtm else "status.tip_separate")

    def _describe_unconfirmed_accounts(self) -> Iterator[Text]:
        snapshot, rules, ownership = self.snapshot, self.snapshot.policy.rules, self.snapshot.policy.ownership
        operators = (login for rule in (*rules.require_labels, *rules.block_labels) for login in rule.operators)
        listed_logins = {*operators, *rules.trusted_authors, *ownership.keepers}
        for login, account_id in snapshot.unconfirmed_accounts:
            if login in listed_logins or login in ownership.everyone:
                command = shlex.join(["dukou", "confirm", snapshot.forge_name, login, account_id])
                yield say("notes.confirm_account", login=plain(login), command=code(command))

    def _next(self) -> Iterator[str]:
        verdict = self.verdict
        reasons = [*(check.reason for check in verdict.blockers), *filter(None, [self.obstruction])]
        yield self._say("status.next_heading")
        yield _bullets([text.render(self._language) for text in reasons], self._language) or self._say("status.ready")
        uncounted = [
            *self._describe_unconfirmed_accounts(),
            *verdict.review.notes,
            *reversed(self.snapshot.orders.notes.values()),
        ]
        if notes := [*self.notes, *(note.render(self._language) for note in uncounted)]:
            yield self._say("status.notes_heading")
            yield _bullets(notes, self._language)

    def _lapse(self, lapse: Lapse) -> Iterator[str]:
        people = listing(person(self.snapshot, login) for login in lapse.logins)
        values = {"people": people, "modules": listing(map(code, lapse.modules)), "sha": lapse.head[:8]}
        if not (drift := self.snapshot.drifts.get(lapse.head)):
            yield self._say("status.lapse_unknown", **values)
            return
        yield self._say("status.lapse", **values, paths=listing(map(code, lapse.paths)))
        if diff := "".join(drift.diffs.get(path, "") for path in lapse.paths):
            summary = self._say("status.difference", sha=lapse.head[:8])
            yield f"<details><summary>{summary}</summary>\n\n{fence(diff, 'diff')}\n\n</details>"

    def _lapses(self) -> Iterator[str]:
        if lapses := self.verdict.review.lapses:
            yield self._say("status.lapses_heading")
        for lapse in lapses[-MOST_LAPSES:]:
            yield from self._lapse(lapse)

    def _rules(self) -> Iterator[str]:
        broken, edit = self.snapshot.broken_rules, self.snapshot.rules_edit
        if broken or edit:
            yield self._say("status.rules_heading")
        if broken:
            yield self._say("status.rules_broken")
            yield findings_list(broken, self._language)
        if edit:
            yield self._say("status.rules_edited" if edit.changes or edit.findings else "status.rules_same")
            changes = _bullets([plain(change.render(self._language), 500) for change in edit.changes], self._language)
            yield from filter(None, [findings_list(edit.findings, self._language), changes])

    def _render_submodules(self) -> Iterator[str]:
        notes = [
            say(f"report.pin_{each.move}", path=code(each.path), new=each.new_sha[:10], old=each.old_sha[:10])
            for each in self.snapshot.pin_changes
            if each.move in ("backward", "sideways")
        ]
        test_notes = self.verdict.testing.notes if self.verdict.testing else ()
        if lines := [note.render(self._language) for note in notes if note not in test_notes]:
            yield self._say("status.submodules_heading")
            yield _bullets(lines, self._language)

    def _tests(self) -> Iterator[str]:
        testing = self.verdict.testing
        if not testing or not (testing.report or testing.notes or not testing.needed):
            return
        yield self._say("status.tests_heading")
        if testing.notes:
            yield _bullets([note.render(self._language) for note in testing.notes], self._language)
        if not testing.needed:
            yield self._say("gates.tests_not_needed")
        elif testing.report:
            yield render_report(testing.report, self._language)

    def _cla(self) -> Iterator[str]:
        cla, check = self.snapshot.cla, self.verdict.named("cla")
        if not cla or not check:
            return
        login = plain(self.snapshot.pull.author).replace("\\_", "_")
        yield "------"
        if check.passed:
            yield f"## CLA Signature Pass  \n {self._say('cla.pass', login=login)}"
        elif check.parts:
            yield "### CLA Signature Guide"
            yield self._say("cla.guide", login=login)
            yield _bullets([part.reason.render(self._language) for part in check.parts], self._language)
            yield from (text.render(self._language) for text in describe_fixes(cla))
        else:
            yield "### CLA Signature Manual"
            yield check.reason.render(self._language)
