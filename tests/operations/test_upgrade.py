"""From format 1 to format 2, and the record of merges, which format 2 packs."""

import asyncio
import json
import time
from dataclasses import asdict, replace

import pytest

from bot.config import load_config
from bot.errors import UserError
from bot.store import merges
from bot.store.backup import put_back, take_backup
from bot.store.backup_file import read_backup
from bot.store.connection import open_store
from bot.store.keys import FORMAT_KEY, key
from tests.operations.make_stored import HELD, MERGED, STORED
from tests.operations.tools import dukou, settings
from tests.support.world import REPO

FIRST = STORED / "0.1.0.gz"
REPO_ID = "gitcode/ascend/gym"
RECORDS = key("repo", REPO_ID, "merges")


@pytest.fixture
async def config(tmp_path, redis, redis_url):
    """Of a store as release 0.1.0 left it."""
    await put_back(redis, replace(read_backup(FIRST), taken_at=time.time()))
    await redis.set(FORMAT_KEY, 1)
    return settings(tmp_path, redis_url)


async def start(config):
    async with open_store(load_config(config), as_guest=False):
        pass


async def contents(redis):
    return {item.name: item.words for item in (await take_backup(redis)).items}


async def assert_upgraded(config, redis):
    (plain,) = [item.words[1::2] for item in read_backup(FIRST).items if item.name == RECORDS]
    lines = sorted(plain, key=lambda line: json.loads(line)["merged_at"])
    assert await dukou(config, "export", REPO) == (0, "".join(f"{line}\n" for line in lines))
    assert await redis.get(FORMAT_KEY) == "2"
    assert not any("evidence" in stored for stored in await redis.hvals(RECORDS))


async def test_commands_leave_a_store_to_the_release_that_runs_on_it(tmp_path, config, redis):
    before = await contents(redis)
    assert "zhao" in (await dukou(config, "explain", REPO, HELD))[1]
    assert "tests/test_merged.py" in (await dukou(config, "explain", REPO, MERGED))[1]
    assert (await dukou(config, "export", REPO))[1].count("\n") == 2
    assert (await dukou(config, "backup", tmp_path / "saved.gz"))[0] == 0
    assert (await redis.get(FORMAT_KEY), read_backup(tmp_path / "saved.gz").format) == ("1", 1)
    assert await contents(redis) == before


async def test_replicas_that_start_at_once_change_only_the_record_of_merges(config, redis):
    await redis.hset(key("repo", REPO_ID, "seats", "merges"), "4", '{"of": "a branch with that name"}')
    before = await contents(redis)
    await asyncio.gather(start(config), start(config))
    after = await contents(redis)
    assert [name for name in before | after if before[name] != after[name]] == [RECORDS]
    await assert_upgraded(config, redis)


async def test_the_next_start_finishes_an_upgrade_that_was_cut_short(tmp_path, config, redis):
    await redis.execute_command("ACL", "SETUSER", "default", "-hset")
    with pytest.raises(UserError, match="The store failed"):
        await start(config)
    await redis.execute_command("ACL", "SETUSER", "default", "+hset")
    assert (await dukou(config, "backup", tmp_path / "midway.gz"))[0] == 0
    assert read_backup(tmp_path / "midway.gz").format == 2
    await start(config)
    await assert_upgraded(config, redis)


async def test_a_backup_of_either_format_gives_the_same_merges(tmp_path, config, redis):
    assert (await dukou(config, "restore", "--replace", FIRST))[0] == 0
    await assert_upgraded(config, redis)
    assert (await dukou(config, "backup", tmp_path / "second.gz"))[0] == 0
    assert (await dukou(config, "restore", "--replace", tmp_path / "second.gz"))[0] == 0
    await assert_upgraded(config, redis)


async def test_a_large_record_is_stored_small_and_read_whole(config, redis):
    record = merges.Merges(redis, "gitcode/ascend/pytorch")
    tests = tuple(
        merges.Tested(f"test_{n}.py", "A2", "e" * 40, "host", "f" * 32, {"passed": n}, {}) for n in range(500)
    )
    merge = replace(await merges.Merges(redis, REPO_ID).get(MERGED), title="渡口", tests=tests)
    await record.add(merge)
    (line,) = [line async for line in record.lines(0)]
    assert line == json.dumps(asdict(merge), ensure_ascii=False, separators=(",", ":")) + "\n"
    assert await record.get(MERGED) == merge
    size = await redis.memory_usage(key("repo", "gitcode/ascend/pytorch", "merges"))
    assert size < len(line) / 10
