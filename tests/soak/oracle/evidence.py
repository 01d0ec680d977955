"""The records of a run, arranged by PR and by branch."""

import json
import math
import re
from collections import Counter, defaultdict
from dataclasses import dataclass

from tests.soak import phrases, project
from tests.soak.oracle.repository import Repository
from tests.soak.status import STATUS

VOTE = re.compile(r"/(lgtm|approve)( [0-9a-f]+)?")
WITHDRAWALS = ("/lgtm cancel", "/approve cancel")
HOLD_COMMANDS = ("/hold", "/hold cancel")


@dataclass(frozen=True)
class Finding:
    check: str
    text: str
    may_pass: bool = False
    """The bot may only be late."""


@dataclass(frozen=True)
class Event:
    """`head`, `target` and `base` are the PR's, as they were just after the event."""

    what: str
    at: float
    by: str
    number: int = 0
    head: str = ""
    target: str = ""
    base: str = ""
    before: str = ""
    after: str = ""
    id: int = 0
    body: str = ""
    labels: tuple = ()

    def says(self, text):
        return self.what == "comment created" and self.body == text

    def clears_objection(self):
        """Return whether this is a clear vote, withdrawal, hold or release, from someone who may give it."""
        if any(map(self.says, HOLD_COMMANDS + WITHDRAWALS)):
            return True
        return self.what == "comment created" and self.by in project.OWNERS and bool(VOTE.fullmatch(self.body))


class Pull:
    def __init__(self, events, bot):
        self.number, self.author = events[0].number, events[0].by
        self.listings = [event.at for event in events if event.what == "listed"]
        self.events = [event for event in events if event.what != "listed"]
        self.of_bot = [event for event in self.events if event.by == bot]
        self.of_people = [event for event in self.events if event.by != bot]
        self.votes = [e for e in self.of_people if e.what == "comment created" and VOTE.fullmatch(e.body)]
        self.merge = next(iter(self.did("merged")), None)
        self.statuses = [e for e in self.of_bot if STATUS in e.body and e.what != "comment deleted"]

    def did(self, *what):
        return [event for event in self.events if event.what in what]

    def state(self, at=math.inf):
        return [event for event in self.events if event.at <= at][-1]

    def status(self, at=math.inf):
        return next((event.body for event in reversed(self.statuses) if event.at <= at), "")

    def is_open(self, at=math.inf):
        changes = [event for event in self.did("opened", "closed", "reopened", "merged") if event.at <= at]
        return changes[-1].what in ("opened", "reopened")

    def is_held(self, at=math.inf):
        holds = {e.by: e.body for e in self.of_people if e.body in HOLD_COMMANDS and e.at <= at}
        return "/hold" in holds.values()

    def _is_objection(self, event):
        if event.body in phrases.MISTYPED_HOLDS:
            return event.by in project.OWNERS | {self.author}
        has_voted = any(vote.by == event.by and vote.at < event.at for vote in self.votes)
        return event.body in phrases.MISTYPED_WITHDRAWALS and has_voted

    def get_objections(self, at=math.inf):
        """Return, by login, the near miss of a withdrawal or a hold that no clear command has followed."""
        objections = {}
        for event in (event for event in self.of_people if event.at <= at):
            if self._is_objection(event):
                objections[event.by] = event.body
            elif event.clears_objection():
                objections.pop(event.by, None)
        return objections

    def labels(self):
        last = {label: event.what for event in self.did("labeled", "unlabeled") for label in event.labels}
        return {label for label, what in last.items() if what == "labeled"}

    def standing_votes(self, at=math.inf):
        """Written as votes, for today's target, and not taken back. What content they are for is another matter."""

        def ends(event, vote):
            cancels = event.by == vote.by and event.body in WITHDRAWALS
            return cancels or event.id == vote.id or event.what == "retargeted"

        return [
            vote
            for vote in self.votes
            if vote.at <= at and not any(vote.at < event.at <= at and ends(event, vote) for event in self.of_people)
        ]


class Evidence:
    def __init__(self, folder):
        history = json.loads((folder / "history.json").read_text())
        self.bot, self.logs_pushes = history["bot"], history["logs_pushes"]
        self.git = Repository(folder / "forge" / f"{project.REPO}.git")
        self.runs = [json.loads(line) for line in (folder / "tests.jsonl").read_text().splitlines()]
        self.figures = Counter()
        by_number, self.moves = defaultdict(list), defaultdict(list)
        for event in (Event(**entry) for entry in history["events"]):
            (self.moves[event.target] if event.what == "branch" else by_number[event.number]).append(event)
        self.pulls = {number: Pull(events, self.bot) for number, events in by_number.items()}

    def list_revert_times(self, pull):
        """Return when the target lost content that `pull` also contains, which then needs votes of its own."""
        opened = pull.events[0]
        blobs = {(path, new) for path, (_, new) in self.git.change(opened.base, opened.head).items() if new}
        moves = (move for move in self.moves[opened.target] if opened.at < move.at < pull.state().at)
        return [
            move.at
            for move in moves
            if any((path, old) in blobs for path, (old, _) in self.git.diff(move.before, move.after).items())
        ]
