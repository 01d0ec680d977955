import pytest

from bot.errors import Later
from bot.forges.budget import Budget, Share


class Clock:
    now = 1_000_000.0

    def __call__(self):
        return self.now


async def spend_all(budget, share):
    count = 0
    while not await budget.wait_for(share, take=True):
        count += 1
    return count


async def test_replicas_share_one_limit_and_the_last_calls_are_for_merges(redis):
    clock = Clock()
    one, other = (Budget(redis, "account", 50, 4000, clock) for _ in range(2))
    spent = [await spend_all(budget, share) for budget, share in zip((one, other) * 2, reversed(Share), strict=True)]
    assert spent == [25, 10, 12, 3]
    assert await spend_all(Budget(redis, "another account", 50, 4000, clock), Share.MERGE) == 50

    clock.now += await one.wait_for(Share.MERGE)
    assert await spend_all(one, Share.MERGE) == 50


async def test_a_spent_hour_postpones_work(redis):
    budget = Budget(redis, "account", 50, 10, Clock())
    assert await spend_all(budget, Share.MERGE) == 10
    with pytest.raises(Later) as later:
        await budget.take()
    assert later.value.seconds == 3601


async def test_a_reserved_call_is_paid_once_and_a_pause_stops_all(redis):
    budget = Budget(redis, "account", 50, 4000, Clock())
    async with budget.reserved():
        await budget.take()
    assert await budget.used_this_hour() == 1
    await budget.pause(30)
    assert await budget.wait_for(Share.MERGE) == 30
