"""Recording the commands in a PR's description, as if its author had written them in a comment."""

from collections.abc import Sequence
from dataclasses import replace

from handlers.commands.declaration import Call
from handlers.commands.ledger import DESCRIPTION_ID, Entry, Ledger, digest, list_restriction_keys
from handlers.commands.parser import parse
from handlers.review.proof import Moment

# Others can edit a description, and the forge does not say who did. None of these commands lets a PR merge.
DESCRIPTION_COMMANDS = frozenset({"hold", "sync", "sync cancel"})


def is_description_recorded(ledger: Ledger, body: str) -> bool:
    return ledger.digests.get(DESCRIPTION_ID) == digest(body)


def _drop_removed_calls(entry: Entry, current_calls: Sequence[Call]) -> Entry:
    """Removing a `/sync` turns it into `/sync cancel`, so that the table of backports changes. A `/hold` stays."""
    calls = (call if call.name == "hold" or call in current_calls else Call("sync cancel") for call in entry.calls)
    return replace(entry, calls=tuple(calls), slips=(), edited_in=())


def record_description(ledger: Ledger, body: str, author: str, moment: Moment, *, is_copy: bool) -> Ledger:
    """Add an entry for what is new in `body`. `is_copy` marks text that we copied from another PR's description."""
    parsed = parse(body)
    calls = [call for call in parsed.calls if call.name in DESCRIPTION_COMMANDS]
    keys = (*list_restriction_keys(parsed), *(call.text for call in calls))
    previous_keys = ledger.restriction_keys.get(DESCRIPTION_ID, ())
    is_first = not ledger.has_description
    entry = Entry(
        f"{DESCRIPTION_ID}+{len(ledger.entries)}",
        author.lower(),
        moment,
        calls=tuple(call for call in calls if call.text not in previous_keys),
        slips=tuple(slip for slip in parsed.slips if slip.meant in DESCRIPTION_COMMANDS),
        edited_in=tuple(call for call in parsed.calls if call not in calls),
        objections=tuple(objection for objection in parsed.objections if objection.text not in previous_keys),
    )
    entries = [
        _drop_removed_calls(each, calls) if each.comment_id == DESCRIPTION_ID else each for each in ledger.entries
    ]
    if not entry.is_empty and not (is_first and is_copy):
        entries.insert(0 if is_first else len(entries), entry)
    return replace(
        ledger,
        entries=tuple(entries),
        digests=ledger.digests | {DESCRIPTION_ID: digest(body)},
        restriction_keys=ledger.restriction_keys | {DESCRIPTION_ID: keys},
    )
