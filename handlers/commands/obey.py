"""Replaying the ledger. This is the one place that checks who may give a command."""

from dataclasses import replace

from handlers.commands.declaration import Call, Command, Role, Trait
from handlers.commands.ledger import DESCRIPTION_ID, MOST_CALLS_BY_ONE, Entry, Ledger
from handlers.commands.orders import Orders, Said
from handlers.commands.prose import MAX_COMMENT_LENGTH
from handlers.policy import Policy
from handlers.texts import Text, say
from handlers.texts.markup import code, plain

MAX_QUOTE_LENGTH = 120


def roles_of(login: str, author: str, policy: Policy) -> Role:
    owners = policy.ownership
    held = {
        Role.AUTHOR: login == author.lower(),
        Role.OWNER: login in owners.everyone,
        Role.COMMITTER: login in owners.committers,
        Role.KEEPER: login in owners.keepers,
    }
    return Role(sum(role.value for role, holds in held.items() if holds)) | Role.ANYONE


def with_roles(ledger: Ledger, author: str, policy: Policy) -> Ledger:
    """A command is judged once, so that a refused one never fires later and a hold never evaporates."""
    entries = (
        replace(e, roles=roles_of(e.login, author, policy), was_unconfirmed=e.account in ledger.unconfirmed_accounts)
        if e.roles is None
        else e
        for e in ledger.entries
    )
    return replace(ledger, entries=tuple(entries))


def is_ours(command: Command, policy: Policy) -> bool:
    return Trait.TESTING not in command.traits or policy.rules.tests is not None


def _hint(entry: Entry, policy: Policy) -> Text | None:
    if entry.over_limit:
        return say("notes.too_many_commands", login=plain(entry.login), limit=MOST_CALLS_BY_ONE)
    for call in entry.edited_in:
        if is_ours(call.command, policy):
            key = "notes.in_description" if entry.comment_id == DESCRIPTION_ID else "notes.edited"
            return say(key, login=plain(entry.login), command=code(call.text, MAX_QUOTE_LENGTH))
    for slip in entry.slips:
        if is_ours((meant := Call(slip.meant, slip.argument)).command, policy):
            login, example = plain(entry.login), code(meant.text, MAX_QUOTE_LENGTH)
            if slip.too_long:
                return say("notes.too_long", login=login, meant=example, limit=MAX_COMMENT_LENGTH)
            return say("notes.slip", login=login, typed=code(slip.typed, MAX_QUOTE_LENGTH), meant=example)
    return None


def _authorize(entry: Entry, order: int, call: Call, current_roles: Role, ledger: Ledger) -> Said:
    """Votes alone are counted again under the current rules and accounts."""
    traits = call.command.traits
    if Trait.VOTE in traits or entry.roles is None:
        roles, is_unconfirmed = current_roles, entry.account in ledger.unconfirmed_accounts
    else:
        roles, is_unconfirmed = entry.roles, entry.was_unconfirmed
    # The new account may be the same person's, so what only holds a merge back still counts.
    if is_unconfirmed and Trait.RESTRICTS not in traits:
        roles &= Role.ANYONE | Role.AUTHOR
    return Said(f"{entry.id}/{call.name}", order, entry.login, roles, call, entry.moment, entry.is_old, is_unconfirmed)


def obey(ledger: Ledger, author: str, policy: Policy) -> Orders:
    orders = Orders(approve_implies_lgtm=policy.rules.counting == "module")
    roles = {login: roles_of(login, author, policy) for login in {entry.login for entry in ledger.entries}}
    for order, entry in enumerate(ledger.entries):
        note = _hint(entry, policy)
        for call in entry.calls:
            command = call.command
            if not is_ours(command, policy) or (Trait.VOTE in command.traits and not entry.listed):
                continue
            said = _authorize(entry, order, call, roles[entry.login], ledger)
            if command.who & said.roles:
                orders.notes.pop(entry.login, None)
                orders.clear_objection(said)
                command.effect(orders, said)
            elif said.is_unconfirmed and command.who & roles[entry.login]:
                note = say("notes.unconfirmed", login=plain(entry.login), command=code(call.text, MAX_QUOTE_LENGTH))
            else:
                typed = code(call.text, MAX_QUOTE_LENGTH)
                note = say("notes.no_right", login=plain(entry.login), command=typed, who=command.who.describe())
        for objection in entry.objections:
            if orders.add_objection(entry.login, entry.roles or roles[entry.login], objection, is_old=entry.is_old):
                # The gate's own text quotes the line, and replaces the hint.
                note = None if entry.slips and not entry.edited_in else note
                orders.notes.pop(entry.login, None)
        if note and entry.listed:
            orders.notes[entry.login] = note
    return orders
