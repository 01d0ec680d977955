"""Putting a dossier together, and carrying its history on."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from bot.store.dossier import Actors, Dossier, Moment, Node, Row, Stage, Words, words
from bot.store.merges import Evidence
from bot.store.record import Record
from bot.web.digest.actors import actors_of, duties_of, pressing, stage_of
from bot.web.digest.review import counted_votes, lapses, module_sheets
from handlers.facts import Obstacle
from handlers.files.findings import Finding
from handlers.gates.check import Check
from handlers.snapshot import Snapshot
from handlers.texts import Text, say
from handlers.texts.markup import as_text, plain, shorten
from handlers.verdict import Verdict
from runners.report import RunState

MOST_MOMENTS = 200
MOST_PARTS = 50
MOST_NOTES = 20
MOST_FINDINGS = 5
MOST_SUGGESTED = 20


def _line(text: str, limit: int = 300) -> str:
    return as_text(shorten(text, limit), is_markdown=False)


def _row(record: Record, stage: Stage, at: float) -> Row:
    pull = record.pull
    title = _line(pull.title) or f"!{pull.number}"
    return Row(pull.number, title, pull.author, pull.target, pull.created_at, stage, at)


def _node(check: Check, actors: Actors | None = None) -> Node:
    # The modules under `review` have sheets of their own.
    parts = () if check.name == "review" else tuple(map(_node, check.parts[:MOST_PARTS]))
    return Node(check.name, check.passed, words(check.reason), actors, parts)


def _finding(finding: Finding) -> Words:
    return {"en": plain(finding.render("en"), 500), "zh": plain(finding.render("zh"), 500)}


def _notes(record: Record, snapshot: Snapshot, verdict: Verdict) -> tuple[Words, ...]:
    tests = verdict.testing.notes if verdict.testing else ()
    notes = [*map(words, (*verdict.review.notes, *snapshot.orders.notes.values(), *tests))]
    notes += [{"en": note, "zh": note} for note in record.turned_down.values()]
    if broken := snapshot.broken_rules:
        notes = [words(say("status.rules_broken")), *map(_finding, broken[:MOST_FINDINGS]), *notes]
    return tuple(notes[:MOST_NOTES])


def judged(
    record: Record, snapshot: Snapshot, checks: Sequence[Check], verdict: Verdict, now: float, *, queued: bool
) -> Dossier:
    content, review, testing = snapshot.content, verdict.review, verdict.testing
    nodes = tuple(_node(check, actors_of(check, snapshot, verdict)) for check in checks)
    blockers, counts = pressing(checks, nodes), review.counts
    report = testing.report if testing else None
    row = replace(
        _row(record, stage_of(blockers, queued=queued), now),
        blockers=tuple(dict.fromkeys(node.name for node in blockers)),
        suggested=tuple(record.suggested[:MOST_SUGGESTED]),
        votes=sum(count.need - count.missing for count in counts),
        votes_needed=sum(count.need for count in counts),
        tests=report.state if report else None,
        run=report.run_id if report else "",
        collided_with=record.collided_with or (),
        tested_on=record.tested_on if queued else (),
        needs_operator=Obstacle.BOT_RIGHTS in record.pull.obstacles,
    )
    unmet = tuple(dict.fromkeys(check.name for check in verdict.blockers))
    votes = counted_votes(snapshot, review)
    evidence = Evidence(content.head, content.base, content.tree, snapshot.method, votes, unmet, row.run)
    return Dossier(
        row,
        head=content.head,
        checks=nodes,
        modules=module_sheets(snapshot, review),
        file_count=len(content.touched(snapshot.method)),
        lapses=tuple(lapses(snapshot, review)),
        notes=_notes(record, snapshot, verdict),
        duties=duties_of(blockers, snapshot, review),
        evidence=evidence,
        cleared=evidence if verdict.ready else None,
    )


def without_rules(record: Record, reason: Text, broken: Sequence[Finding], now: float) -> Dossier:
    parts = tuple(Node("file", False, _finding(finding)) for finding in broken[:MOST_PARTS])
    node = Node("rules", False, words(reason), Actors("owners"), parts)
    head = record.trail.heads[-1] if record.trail.heads else ""
    return Dossier(replace(_row(record, Stage.OTHERS, now), blockers=("rules",), needs_operator=True), head, (node,))


def ended(record: Record, old: Dossier, stage: Stage, at: float) -> Dossier:
    votes, needed, tests = old.row.votes, old.row.votes_needed, old.row.tests
    row = replace(_row(record, stage, at), votes=votes, votes_needed=needed, run=old.row.run)
    row = replace(row, tests=RunState.STOPPED if tests and tests.going else tests)
    return replace(old, row=row, duties={}, lapses=(), notes=())


def _commands(record: Record) -> Iterator[Moment]:
    for entry in record.ledger.entries[-MOST_MOMENTS:]:
        if typed := [f"/{call.name} {call.argument}".strip() for call in entry.calls]:
            yield Moment(entry.moment.at, "said", _line(" ".join(typed), 120), entry.login)


def _tests(row: Row) -> tuple[str, str] | None:
    return (row.run, "running" if row.tests.going else row.tests) if row.tests else None


def _news(old: Dossier, new: Dossier, now: float) -> Iterator[Moment]:
    row = new.row
    if old.row.target != row.target:
        yield Moment(now, "retargeted", row.target)
    if old.head != new.head:
        yield Moment(now, "pushed", new.head)
    if (tests := _tests(row)) and tests != _tests(old.row):
        yield Moment(now, "tests", tests[1], run=row.run)
    if old.row.stage is not row.stage and row.stage is not Stage.TESTING:
        yield Moment(row.since, "stage", row.stage)


def continued(old: Dossier | None, new: Dossier, record: Record, now: float) -> Dossier:
    """A command stays in the history even if its comment is edited later."""
    opening = Moment(new.row.created_at, "opened", by=new.row.author)
    old = old or replace(new, row=replace(new.row, tests=None), history=(opening,))
    known = set(old.history)
    # Commands that have dropped off a full history are not news.
    horizon = min(moment.at for moment in known) if len(old.history) == MOST_MOMENTS else -1
    heard = dict.fromkeys(moment for moment in _commands(record) if moment not in known and moment.at > horizon)
    return replace(
        new,
        row=replace(new.row, since=old.row.since) if old.row.stage is new.row.stage else new.row,
        history=(*old.history, *heard, *_news(old, new, now))[-MOST_MOMENTS:],
        cleared=new.cleared or old.cleared,
    )
