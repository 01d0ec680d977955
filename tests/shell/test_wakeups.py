import pytest

from bot.store.pulls import PullStore
from bot.store.record import Record
from bot.store.wakeups import MOST_PER_REPOSITORY, Again, LeaseLost, Need, Wakeups
from handlers.facts import PullRequest, State


@pytest.fixture
def wakeups(redis):
    return Wakeups(redis, "forge")


async def test_a_burst_folds_into_one_and_a_wake_up_during_work_is_kept(wakeups):
    await wakeups.wake("o/r#1", need=Need.COMMENTS)
    await wakeups.wake("o/r#1", need=Need.PULL)
    lease = await wakeups.claim()
    assert lease.need == Need.EVERYTHING

    await wakeups.wake("o/r#1")
    assert await wakeups.claim() is None
    await wakeups.release(lease, Again(3600))
    assert (await wakeups.claim()).subject == "o/r#1"


async def test_urgent_work_goes_first_and_a_busy_repository_starves_no_other(wakeups):
    await wakeups.wake(*(f"o/busy#{n}" for n in range(100)))
    await wakeups.wake("o/quiet#1")
    await wakeups.wake("o/busy#77", need=Need.URGENT)
    claimed = [(await wakeups.claim()).subject for _ in range(MOST_PER_REPOSITORY + 1)]
    assert (claimed[0], claimed[-1]) == ("o/busy#77", "o/quiet#1")
    assert await wakeups.claim() is None


async def test_a_stalled_worker_cannot_write_after_its_successor_took_over(wakeups, redis):
    pulls = PullStore(redis, "forge/o/r")
    record = Record(PullRequest(1, State.OPEN, "Title", "", "mei", "master", frozenset(), False, 0, 0))
    await wakeups.wake("o/r#1")
    stalled = await wakeups.claim()
    await wakeups.end_leases()
    successor = await wakeups.claim()
    assert Need.EVERYTHING in successor.need

    with pytest.raises(LeaseLost):
        await pulls.save(record, stalled)
    await wakeups.release(stalled, None)
    assert not await wakeups.renew(stalled)
    await pulls.save(record, successor)
    assert await pulls.load(1) == record
