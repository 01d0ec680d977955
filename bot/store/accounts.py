"""The account id that each login of one forge had when it was first seen. A forge can give a login to someone else."""

from collections.abc import Collection

from redis.asyncio import Redis

from bot.store.keys import key
from bot.store.pulls import KEEP_SECONDS
from handlers.facts import Account

OBJECT_ID_LENGTH = 24


def _get_field(account: Account) -> str:
    """GitCode has a numeric id and an object id for each account, and its endpoints differ in which they return."""
    return f"{account.login} {'object' if len(account.id) == OBJECT_ID_LENGTH else 'number'}"


class AccountStore:
    def __init__(self, redis: Redis, forge: str) -> None:
        self._redis, self._forge = redis, forge
        self._ids_key = key("forge", forge, "account-ids")

    def _get_waiting_key(self, account: Account) -> str:
        return key("forge", self._forge, "unconfirmed", account.login, account.id)

    async def register(self, accounts: Collection[Account]) -> None:
        """Store the id of each login that has none yet. The first of `accounts` with a login wins."""
        async with self._redis.pipeline(transaction=False) as pipeline:
            for account in accounts:
                pipeline.hsetnx(self._ids_key, _get_field(account), account.id)
            await pipeline.execute()

    async def find_unconfirmed(self, accounts: Collection[Account]) -> frozenset[Account]:
        """Return the accounts whose login is stored with another id."""
        stored_ids = await self._redis.hmget(self._ids_key, list(map(_get_field, accounts))) if accounts else []
        pairs = zip(accounts, stored_ids, strict=True)
        return frozenset(account for account, stored_id in pairs if stored_id not in (None, account.id))

    async def add_waiting_subject(self, account: Account, subject: str) -> None:
        await self._redis.sadd(self._get_waiting_key(account), subject)
        await self._redis.expire(self._get_waiting_key(account), KEEP_SECONDS)

    async def list_waiting_subjects(self, account: Account) -> list[str]:
        """Return the wake-up subjects of the PRs on which `account` was found to be unconfirmed."""
        return [str(subject) for subject in await self._redis.smembers(self._get_waiting_key(account))]

    async def confirm(self, account: Account) -> None:
        async with self._redis.pipeline() as pipeline:
            pipeline.hdel(self._ids_key, f"{account.login} object", f"{account.login} number")
            pipeline.hset(self._ids_key, _get_field(account), account.id)
            await pipeline.execute()
