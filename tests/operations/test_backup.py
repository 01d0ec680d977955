"""Backups as files, and the stores that are refused."""

import asyncio
import gzip
import os
import time
from contextlib import AsyncExitStack
from dataclasses import replace

import pytest
from redis.asyncio import Redis

from bot.config import load_config
from bot.programs import from_conda_forge
from bot.store.backup import put_back, take_backup
from bot.store.backup_file import read_backup
from bot.store.connection import open_store
from bot.store.embedded import embedded_store
from bot.store.keys import FORMAT_KEY, FORMAT_VERSION, key
from tests.operations.tools import conda_program, dukou, settings


@pytest.fixture
def config(tmp_path, redis_url):
    return settings(tmp_path, redis_url)


@pytest.fixture
async def saved(tmp_path, config, redis):
    await redis.set(key("vote"), "lgtm")
    assert await dukou(config, "backup", tmp_path / "saved.gz") == (0, f"Saved 1 keys to {tmp_path}/saved.gz.\n")
    await redis.set(key("vote"), "cancelled")
    return tmp_path / "saved.gz"


async def test_a_backup_passes_from_valkey_to_redis_7_and_back(tmp_path, monkeypatch):
    programs = [await from_conda_forge("valkey-server", ">=8"), (await conda_program("redis-server", "7.*")).parent]
    async with AsyncExitStack() as stack:
        urls = []
        for folder in programs:
            monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.defpath}")
            urls.append(await stack.enter_async_context(embedded_store(tmp_path / folder.parent.name)))
        valkey, redis = [await stack.enter_async_context(Redis.from_url(url)) for url in urls]
        assert "valkey_version" in await valkey.info()
        assert "valkey_version" not in await redis.info()
        odd, many = "渡口\r\n".encode() + bytes(range(256)), [b"%d" % n for n in range(20_000)]
        scores = {b"a": -1e9, b"b": 1798888888.123456, b"c": float("inf")}
        await valkey.set(key("text"), odd, ex=1000)
        await valkey.hset(key("hash"), mapping={odd: b"", b"b": odd})
        await valkey.rpush(key("list"), *many)
        await valkey.sadd(key("set"), *many)
        await valkey.zadd(key("sorted"), scores)
        await valkey.set("another program's", 1)

        for source, target, store in ((*urls, redis), (*urls[::-1], valkey)):
            file = tmp_path / f"{urls.index(source)}.gz"
            assert (await dukou(settings(tmp_path, source), "backup", file))[0] == 0
            assert (await dukou(settings(tmp_path, target), "restore", "--replace", file))[0] == 0
            assert await store.get(key("text")) == odd
            assert 0 < await store.ttl(key("text")) <= 1000
            assert await store.hgetall(key("hash")) == {odd: b"", b"b": odd}
            assert await store.lrange(key("list"), 0, -1) == many
            assert await store.smembers(key("set")) == set(many)
            assert dict(await store.zrange(key("sorted"), 0, -1, withscores=True)) == scores
            assert await store.ttl(key("sorted")) == -1
        assert [await store.exists("another program's") for store in (valkey, redis)] == [1, 0]


async def test_a_backup_is_of_one_instant(redis):
    names = [key("copy", n) for n in range(1000)]

    async def keep_writing():
        while not done.is_set():
            await redis.mset(dict.fromkeys(names, time.time()))

    done = asyncio.Event()
    await redis.mset(dict.fromkeys(names, 0))
    writing = asyncio.create_task(keep_writing())
    backups = [await take_backup(redis) for _ in range(3)]
    done.set()
    await writing
    assert [len({item.words[0] for item in backup.items}) for backup in backups] == [1, 1, 1]


async def test_what_would_have_expired_since_the_backup_stays_away(redis):
    await redis.set(key("brief"), 1, ex=60)
    await redis.set(key("long"), 1, ex=6000)
    backup = await take_backup(redis)
    await put_back(redis, replace(backup, taken_at=backup.taken_at - 600))
    assert await redis.keys() == [key("long")]
    assert await redis.ttl(key("long")) <= 5400


async def test_a_backup_is_private_and_overwrites_nothing(tmp_path, config, saved):
    assert saved.stat().st_mode & 0o777 == 0o600
    assert await dukou(config, "backup", saved) == (1, f"Error: {saved} exists. Give the backup a new name.\n")
    assert read_backup(saved).items[0].words == ["lgtm"]
    assert "Cannot write" in (await dukou(config, "backup", tmp_path / "no" / "folder.gz"))[1]
    assert "The store is empty" in (await dukou(settings(tmp_path / "other"), "backup", tmp_path / "empty.gz"))[1]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["config.yaml", "other", "saved.gz"]


async def test_a_damaged_or_newer_file_changes_nothing(config, saved, redis):
    whole = saved.read_bytes()
    text = gzip.decompress(whole)
    damaged = [b"", b"server: {}\n", whole[:-9], whole[:40] + bytes([whole[40] ^ 1]) + whole[41:]]
    edited = [b"other", text[:20], text.replace(b"lgtm", b"hold"), text[: text.rindex(b"]") + 2]]
    for content in (*damaged, *map(gzip.compress, edited)):
        saved.write_bytes(content)
        code, said = await dukou(config, "restore", "--replace", saved)
        assert (code, "is damaged" in said) == (1, True)
    saved.write_bytes(gzip.compress(b'{"dukou_backup": %d}\nof another shape' % (FORMAT_VERSION + 1)))
    assert "from a newer dukou" in (await dukou(config, "restore", "--replace", saved))[1]
    saved.unlink()
    assert "No such file" in (await dukou(config, "restore", "--replace", saved))[1]
    assert await redis.get(key("vote")) == "cancelled"


async def test_a_store_in_use_is_never_overwritten_and_one_with_data_only_on_request(config, saved, redis):
    async with open_store(load_config(config), as_guest=False):
        assert "The store is in use" in (await dukou(config, "restore", "--replace", saved))[1]
    assert "The store is not empty" in (await dukou(config, "restore", saved))[1]
    assert await redis.get(key("vote")) == "cancelled"
    await redis.set(key("later"), 1)
    assert (await dukou(config, "restore", "--replace", saved))[0] == 0
    assert await redis.mget(key("vote"), key("later")) == ["lgtm", None]


async def test_a_restore_that_was_cut_short_blocks_the_bot_until_it_is_repeated(config, saved, redis):
    await redis.execute_command("ACL", "SETUSER", "default", "-del")
    assert "The store failed" in (await dukou(config, "restore", "--replace", saved))[1]
    await redis.execute_command("ACL", "SETUSER", "default", "+del")
    assert "has not finished" in (await dukou(config, "resume", "Ascend/gym", "master"))[1]
    assert (await dukou(config, "restore", saved))[0] == 0
    assert await redis.mget(key("vote"), FORMAT_KEY) == ["lgtm", str(FORMAT_VERSION)]


async def test_a_newer_store_is_refused_until_an_older_backup_replaces_it(tmp_path, config, saved, redis):
    await redis.mset({FORMAT_KEY: FORMAT_VERSION + 1, f"dukou:{FORMAT_VERSION + 1}:vote": "of another shape"})
    before = {name: await redis.dump(name) for name in await redis.keys()}
    repo = "Ascend/gym"
    for words in (["doctor"], ["explain", repo, 1], ["resume", repo, "master"], ["backup", tmp_path / "new.gz"]):
        code, said = await dukou(config, *words)
        assert (code, "from a newer dukou" in said) == (1, True)
    assert {name: await redis.dump(name) for name in await redis.keys()} == before
    assert (await dukou(config, "restore", "--replace", saved))[0] == 0
    assert sorted(await redis.keys()) == [key("restore-gap"), key("vote"), FORMAT_KEY]


@pytest.mark.parametrize(
    ("command", "refusal"),
    [
        (("SET", FORMAT_KEY, FORMAT_VERSION + 1), "from a newer dukou"),
        (("CONFIG", "SET", "maxmemory", "1gb", "maxmemory-policy", "volatile-lru"), "maxmemory-policy noeviction"),
    ],
)
async def test_the_bot_does_not_start_on_such_a_store(gitcode, redis, redis_url, command, refusal):
    gitcode.settings["server"]["redis_url"] = redis_url
    await redis.execute_command(*command)
    code, said = await gitcode.cli("serve")
    assert (code, said.count("\n"), refusal in said) == (1, 1, True)
    assert not gitcode.forge.calls


async def test_a_full_store_still_gives_a_backup(tmp_path, config, saved, redis):
    await redis.config_set("maxmemory", 1)
    assert (await dukou(config, "backup", tmp_path / "full.gz"))[0] == 0
    assert read_backup(tmp_path / "full.gz").items[0].words == ["cancelled"]


async def test_an_order_is_refused_where_no_bot_would_see_it(tmp_path):
    config = settings(tmp_path / "a-copy")
    code, said = await dukou(config, "pause", "Ascend/gym", "master")
    assert (code, f"Is {config} what it runs with?" in said) == (1, True)
    assert "The store is empty" in (await dukou(config, "backup", tmp_path / "saved.gz"))[1]
