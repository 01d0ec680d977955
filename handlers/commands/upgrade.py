"""Adding objections to a ledger that was stored by a release that did not look for them."""

from collections.abc import Sequence
from dataclasses import replace

from handlers.commands.ledger import Entry, Ledger, digest, list_restriction_keys
from handlers.commands.parser import parse
from handlers.facts import Comment
from handlers.review.proof import Moment, Sighting


def _rescan_slips(entry: Entry) -> Entry:
    """The text of a slip is all that remains of a deleted comment."""
    if not entry.slips or entry.slips[0].too_long:
        return entry
    parsed = parse(entry.slips[0].typed)
    return replace(entry, slips=parsed.slips or entry.slips, objections=parsed.objections)


def add_missed_objections(ledger: Ledger, comments: Sequence[Comment], sighting: Sighting) -> Ledger:
    """Insert each at the time of its comment, so that a later command of the same person still clears it."""
    entries, restriction_keys = list(map(_rescan_slips, ledger.entries)), dict(ledger.restriction_keys)
    for comment in comments:
        if ledger.digests.get(comment.id) != digest(comment.body) or not (parsed := parse(comment.body)).objections:
            continue
        moment = Moment(max(comment.created_at, comment.edited_at), None, sighting)
        entry = Entry(f"{comment.id}+rescan", comment.author.lower(), moment, (), objections=parsed.objections)
        index = max((index + 1 for index, each in enumerate(entries) if each.moment.at <= moment.at), default=0)
        entries.insert(index, entry)
        restriction_keys[comment.id] = list_restriction_keys(parsed)
    return replace(ledger, entries=tuple(entries), restriction_keys=restriction_keys, has_objections_scanned=True)
