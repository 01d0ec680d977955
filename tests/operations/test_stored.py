"""This release must open what every earlier one stored. `make_stored.py` wrote the files, and tells their story."""

import re
import time
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest
from redis.asyncio import Redis

from bot.config import load_config
from bot.context import open_bot
from bot.reconcile.branches import Seen
from bot.reconcile.policies import Commits
from bot.reconcile.poll import cutoff
from bot.safety import rounds
from bot.store.backup import put_back
from bot.store.backup_file import read_backup
from bot.store.cell import Cell
from bot.store.dossier import Stage
from bot.store.index import Index
from bot.store.keys import FORMAT_KEY, key
from bot.store.merges import Merges
from bot.testing.contents import Scope
from handlers.facts import State
from handlers.review.proof import head_at
from runners.ledger import Timing
from runners.report import RunState
from tests.operations.make_stored import HELD, MERGED, PORT, QUEUED, RACED, RUNNING, STORED
from tests.operations.tools import dukou, settings
from tests.support.world import REPO

NUMBERS = (MERGED, PORT, RACED, QUEUED, HELD, RUNNING)
each_release = pytest.mark.parametrize("file", sorted(STORED.glob("*.gz")), ids=lambda file: file.stem)


@asynccontextmanager
async def keys_read(url):
    """As the server saw them. The set is filled when the block ends."""
    words = set()
    async with Redis.from_url(url, decode_responses=True) as client, client.monitor() as monitor:
        yield words
        await client.echo("the-end")
        while "the-end" not in words:
            words.update((await monitor.next_command())["command"].split())


async def read_pulls(repo):
    records = {number: await repo.pulls.load(number) for number in NUMBERS}
    assert [number for number, record in records.items() if record.pull.state is State.MERGED] == [MERGED, RACED]
    assert sorted(await repo.pulls.summaries()) == [PORT, QUEUED, HELD, RUNNING]

    held = records[HELD]
    said = [
        (entry.login, call.name, head_at(entry.moment, held.trail))
        for entry in held.ledger.entries
        for call in entry.calls
    ]
    assert said == [("lin", "lgtm", held.trail.heads[1]), ("zhao", "hold", held.trail.heads[1])]
    assert held.posted["status"].id
    assert [number for number in NUMBERS if await repo.pulls.hooked_events(number)] == [RACED, HELD]

    port = records[MERGED].ports["v2.1"]
    origin = await repo.pulls.origin(port.commit).get()
    assert (port.number, origin.number, origin.stands_for, records[PORT].stands_for) == (PORT, MERGED, "mei", "mei")
    return records


async def read_branches(repo, records):
    queue, redis = repo.queue("master"), repo.bot.redis
    stop = await queue.stop.get()
    assert (stop.number, stop.last_good) == (RACED, records[MERGED].change.commit)
    assert {number: seat.head for number, seat in (await queue.seats()).items()} == {
        QUEUED: records[QUEUED].trail.heads[-1]
    }
    assert (await queue.landings())[0].number == MERGED
    assert (await Cell(redis, rounds.State, "repo", repo.id, "safety-net", "master").get()).was_stopped
    assert await cutoff(repo) < await repo.began()
    for branch in await repo.pulls.targets():
        assert (await Cell(redis, Seen, "repo", repo.id, "branch", branch).get()).tip
        assert (await Cell(redis, Commits, "repo", repo.id, "last-good-rules", branch).get()).own


async def read_history(repo):
    merges, index = Merges(repo.bot.redis, repo.id), Index(repo.bot.redis, repo.id)
    merge = await merges.get(MERGED)
    assert {vote.login for vote in merge.evidence.votes} == {"lin", "wei"}
    assert [test.path for test in merge.tests] == ["tests/test_merged.py"]
    assert (await merges.get(RACED)).stopped_queue
    assert await index.rows(NUMBERS) == [(await index.dossier(number)).row for number in NUMBERS]
    assert (await index.stages(10, list(Stage)))[Stage.QUEUED].numbers == [QUEUED]
    assert MERGED in [landing.number for landing in await index.landings("master")]
    return merge


async def read_runs(repo, run_ids):
    views, redis = repo.bot.tests.views, repo.bot.redis
    states = [(await views.report(run_id)).state for run_id in run_ids]
    assert states == [RunState.PASSED, RunState.PASSED, RunState.RUNNING]
    assert [len((await views.run(run_id)).tested()) for run_id in run_ids[:2]] == [1, 1]
    rules = (await views.run(run_ids[0])).opened.settings
    edition = await repo.bot.tests.atlas.edition(Scope(repo.id, "master", repo.mirror.git, "", None, rules))
    assert edition.chart.records["tests/test_merged.py"].passed
    (host,) = (await views.pool()).hosts
    assert [card.work.name for card in host.cards if card.work] == ["tests/test_running.py"]
    for number in (MERGED, QUEUED):
        (timing,) = await redis.hvals(key("tests", "history", f"{repo.id}#{number}"))
        assert Timing.model_validate_json(timing).seconds > 0


@each_release
async def test_all_that_a_release_stored_is_read(file, tmp_path, redis, redis_url):
    backup = read_backup(file)
    await put_back(redis, replace(backup, taken_at=time.time()))
    await redis.set(FORMAT_KEY, backup.format)
    async with (
        keys_read(redis_url) as read,
        open_bot(load_config(settings(tmp_path, redis_url)), as_guest=False) as bot,
    ):
        repo = bot.find_repo(REPO, None)
        records = await read_pulls(repo)
        await read_branches(repo, records)
        merge = await read_history(repo)
        await read_runs(repo, [merge.evidence.run, records[QUEUED].run.id, records[RUNNING].run.id])
    with_a_shape = {item.name for item in backup.items if any(re.match(r'\{"|\[', word) for word in item.words)}
    assert with_a_shape - read == set(), "Nothing above reads these keys."


@each_release
async def test_a_releases_backup_is_restored(file, tmp_path):
    config = settings(tmp_path)
    code, said = await dukou(config, "restore", file)
    assert (code, "PRs to be read again: 4." in said) == (0, True)
    assert "zhao" in (await dukou(config, "explain", REPO, HELD))[1]
