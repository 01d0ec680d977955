"""Checking that the people on a PR still have the accounts that their logins first had."""

from collections.abc import Iterable
from dataclasses import replace

from bot.reconcile.visit import Visit
from handlers.facts import Account, Comment


def _get_author_account(visit: Visit) -> Account:
    return Account(visit.record.pull.author.lower(), visit.record.pull.author_id)


async def register_accounts(visit: Visit, comments: Iterable[Comment]) -> None:
    accounts = [_get_author_account(visit), *(Account(each.author.lower(), each.author_id) for each in comments)]
    if visit.lease:
        await visit.repo.site.accounts.register([each for each in dict.fromkeys(accounts) if each.login and each.id])


async def check_accounts(visit: Visit) -> None:
    """Set `unconfirmed_accounts` in the ledger. It must run before the ledger's new entries get their roles."""
    record, store = visit.record, visit.repo.site.accounts
    accounts = {_get_author_account(visit), *(entry.account for entry in record.ledger.entries)}
    unconfirmed = await store.find_unconfirmed([account for account in accounts if account.id])
    for account in unconfirmed if visit.lease else ():
        await store.add_waiting_subject(account, f"{visit.repo.name.lower()}#{visit.number}")
    record.ledger = replace(record.ledger, unconfirmed_accounts=tuple(sorted(unconfirmed)))
