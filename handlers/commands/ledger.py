"""The lasting record of what was commanded, kept because comments can be edited and deleted."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from handlers.commands import COMMANDS
from handlers.commands.declaration import Call, Command, Role, Trait
from handlers.commands.objections import Objection
from handlers.commands.parser import Parsed, Slip, parse
from handlers.facts import Account, Comment
from handlers.review.proof import Moment

MOST_CALLS_BY_ONE = 500
DESCRIPTION_ID = "description"


@dataclass(frozen=True, slots=True)
class Entry:
    id: str
    login: str
    moment: Moment
    calls: tuple[Call, ...]
    slips: tuple[Slip, ...] = ()
    edited_in: tuple[Call, ...] = ()
    """Commands that do not count, because an edit never grants anything."""
    listed: bool = True
    is_old: bool = False
    """It was addressed to the robot that we replace."""
    roles: Role | None = None
    """What the commenter was when we first read it."""
    over_limit: bool = False
    """Commands were left out, because its writer had given too many."""
    objections: tuple[Objection, ...] = ()
    """Like a hold, they outlast an edit or the deletion of the comment."""
    account_id: str = ""
    was_unconfirmed: bool = False
    """When we first read it, the login belonged to an account that no operator had confirmed."""

    @property
    def account(self) -> Account:
        return Account(self.login, self.account_id)

    @property
    def is_empty(self) -> bool:
        return not (self.calls or self.slips or self.edited_in or self.over_limit or self.objections)

    @property
    def comment_id(self) -> str:
        """What an edit adds is an entry of its own."""
        return self.id.partition("+")[0]

    @property
    def commands(self) -> list[Command]:
        """Given or meant."""
        return [
            *(call.command for call in (*self.calls, *self.edited_in)),
            *(COMMANDS[slip.meant] for slip in self.slips),
        ]


@dataclass(frozen=True, slots=True)
class Ledger:
    entries: tuple[Entry, ...] = ()
    digests: dict[str, str] = field(default_factory=dict)
    """Of every comment seen, with commands or without."""
    restriction_keys: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """By comment id, the restrictions in its latest text. One that is removed and added again counts again."""
    has_objections_scanned: bool = False
    """False in a ledger from a release that did not look for objections."""
    unconfirmed_accounts: tuple[Account, ...] = ()
    """Those on this PR whose login was first seen with another id."""

    @property
    def has_description(self) -> bool:
        return DESCRIPTION_ID in self.digests

    def unread(self, comments: Sequence[Comment]) -> list[tuple[Comment, Parsed]]:
        """Slow where the Markdown is hostile."""
        # An objection that was edited in must not be cleared by a command that came before the edit.
        by_time = sorted(comments, key=lambda comment: max(comment.created_at, comment.edited_at))
        return [(c, parse(c.body)) for c in by_time if self.digests.get(c.id) != digest(c.body)]


def digest(text: str) -> str:
    return hashlib.blake2b(text.strip().encode(errors="replace"), digest_size=8).hexdigest()


def _having(calls: Sequence[Call], trait: Trait) -> tuple[Call, ...]:
    return tuple(call for call in calls if trait in call.command.traits)


def list_restriction_keys(parsed: Parsed) -> tuple[str, ...]:
    calls = _having(parsed.calls, Trait.RESTRICTS)
    return (*(call.text for call in calls), *(objection.text for objection in parsed.objections))


def _first_sight(comment: Comment, parsed: Parsed, moment: Moment, old: bool) -> Entry:
    calls = _having(parsed.calls, Trait.LASTING) if old else parsed.calls
    kept = _having(calls, Trait.RESTRICTS) if comment.edited else calls
    edited_in = tuple(call for call in calls if call not in kept)
    login, slips = comment.author.lower(), () if old else parsed.slips
    entry = Entry(comment.id, login, moment, kept, slips, edited_in, is_old=old, objections=parsed.objections)
    return replace(entry, account_id=comment.author_id)


def _select_added(parsed: Parsed, known_calls: set[Call], previous_keys: Sequence[str] | None) -> Parsed:
    """Return what an edit added. `previous_keys` is None if the comment never had a restriction on record."""
    if previous_keys is not None:
        known_calls = {c for c in known_calls if Trait.RESTRICTS not in c.command.traits or c.text in previous_keys}
    objections = tuple(each for each in parsed.objections if each.text not in (previous_keys or ()))
    return Parsed(tuple(call for call in parsed.calls if call not in known_calls), parsed.slips, objections)


def _within_limit(entry: Entry, given_before: int) -> Entry:
    """Every pass replays the ledger, and anyone can write to it. What holds a merge back is never left out."""
    if given_before + len(entry.calls) + len(entry.edited_in) <= MOST_CALLS_BY_ONE:
        return entry
    restricting = _having(entry.calls, Trait.RESTRICTS)
    kept = tuple({call.name: call for call in restricting}.values())
    return replace(entry, calls=kept, edited_in=(), over_limit=len(restricting) < len(entry.calls + entry.edited_in))


def record_comments(
    ledger: Ledger,
    comments: Sequence[Comment],
    unread: Sequence[tuple[Comment, Parsed]],
    moment_at: Callable[[int], Moment],
    old_before: float,
) -> Ledger:
    """Take in a full listing. Comments from before `old_before` were addressed to the robot that we replace."""
    entries = {entry.id: entry for entry in ledger.entries}
    digests, restriction_keys = dict(ledger.digests), dict(ledger.restriction_keys)
    given, known = Counter[str](), defaultdict[str, set[Call]](set)
    for entry in ledger.entries if unread else ():
        given[entry.login] += len(entry.calls) + len(entry.edited_in)
        known[entry.comment_id].update(entry.calls)
    for comment, parsed in unread:
        moment, old = moment_at(comment.created_at), comment.created_at < old_before
        if comment.id not in digests:
            entry = _first_sight(comment, parsed, moment, old)
        else:
            if original := entries.get(comment.id):
                gone = [call for call in _having(original.calls, Trait.VOTE) if call not in parsed.calls]
                calls = tuple(call for call in original.calls if call not in gone)
                entries[comment.id] = replace(original, calls=calls, slips=())
            added = _select_added(parsed, known[comment.id], restriction_keys.get(comment.id))
            edit = replace(comment, id=f"{comment.id}+{len(entries)}", edited=True)
            entry = _first_sight(edit, added, moment, old)
        entry = _within_limit(entry, given[entry.login])
        given[entry.login] += len(entry.calls) + len(entry.edited_in)
        if not entry.is_empty:
            entries[entry.id] = entry
        digests[comment.id] = digest(comment.body)
        if (keys := list_restriction_keys(parsed)) or comment.id in restriction_keys:
            restriction_keys[comment.id] = keys
    listed = {DESCRIPTION_ID, *(comment.id for comment in comments)}
    updated_entries = tuple(_with_listing(entry, listed) for entry in entries.values())
    return replace(ledger, entries=updated_entries, digests=digests, restriction_keys=restriction_keys)


def _with_listing(entry: Entry, listed: set[str]) -> Entry:
    present = entry.comment_id in listed
    return entry if entry.listed == present else replace(entry, listed=present)
