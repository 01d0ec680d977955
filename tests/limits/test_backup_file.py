"""A damaged or hostile backup is refused before the store is touched."""

import gzip
import hashlib
import json
import subprocess
import sys
import time
from contextlib import suppress

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from redis.asyncio import Redis

from bot.errors import UserError
from bot.store.backup import put_back
from bot.store.backup_file import read_backup
from bot.store.connection import IN_BULK
from bot.store.keys import FORMAT_KEY, key
from tests.operations import tools
from tests.support.cap import cap

HEADER = {"dukou_backup": 1, "taken_at": time.time()}
seeded = settings(
    derandomize=True, database=None, deadline=None, max_examples=100, suppress_health_check=list(HealthCheck)
)


def sealed(text):
    return gzip.compress(text + json.dumps(hashlib.sha256(text).hexdigest()).encode() + b"\n")


def lines(*values):
    return "".join(f"{json.dumps(value)}\n" for value in values).encode()


def test_a_bomb_is_refused_in_little_memory(tmp_path):
    (bomb := tmp_path / "bomb.gz").write_bytes(gzip.compress(lines(HEADER)) + gzip.compress(bytes(1 << 20)) * 300)
    command = [sys.executable, "-m", "bot", "restore", bomb, "--config", tools.settings(tmp_path)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        cap(process.pid, megabytes=150)
        assert process.stderr.read().startswith(f"Error: {bomb} is damaged")


async def test_a_right_checksum_is_not_enough(tmp_path, redis, redis_url):
    config, file = tools.settings(tmp_path, redis_url), tmp_path / "hostile.gz"
    await redis.set(key("vote"), "lgtm")
    for text in (
        lines(HEADER, ["another program's", "string", -1, ["x"]]),
        lines(HEADER, [key("a"), "zset", -1, ["member", "high"]]),
        lines(HEADER, [key("a"), "string", -1, ["x", "GET"]]),
        lines(HEADER, [key("repo", "gitcode/ascend/gym", "pull", 1), "string", -1, ["{}"]]),
        lines(HEADER | {"taken_at": float("nan")}),
        lines(HEADER) + b"[" * 100_000 + b"\n",
    ):
        file.write_bytes(sealed(text))
        code, said = await tools.dukou(config, "restore", "--replace", file)
        assert (code, "is damaged" in said) == (1, True), text[:200]
    assert await redis.keys() == [key("vote")]


words = st.sampled_from(["1", "-inf", "1e999", "1e-999", "1_0", " 1", "nan", "", "NX", "\ud800", "\udcff", "渡"])
anything = st.recursive(st.none() | st.booleans() | st.integers() | st.floats() | words, st.lists, max_leaves=4)
items = st.tuples(
    st.sampled_from([*map(key, ("a", "b", "c", "*", "é", "\udcc3\udca9")), FORMAT_KEY, "other"]),
    st.sampled_from(["string", "hash", "list", "set", "zset", "stream"]),
    st.sampled_from([-1, 0, 10**6, 1 << 52, -(1 << 70), True, 1 << 63]),
    st.lists(words, max_size=2),
)
bodies = st.lists(items, min_size=1, max_size=2) | st.lists(anything, max_size=2)


async def test_whatever_the_reader_accepts_the_store_takes(tmp_path, redis_url):
    file, accepted = tmp_path / "fuzzed.gz", []

    @seeded
    @given(bodies, st.integers(0, 400), st.binary(max_size=3))
    def check(values, place, noise):
        text = lines(HEADER, *values)
        whole = sealed(text)
        for content in (whole, sealed(text[:place] + noise + text[place + 1 :]), whole[:place] + noise):
            file.write_bytes(content)
            with suppress(UserError):
                accepted.append(read_backup(file))

    check()
    filled = [backup for backup in accepted if backup.items]
    assert filled
    async with Redis.from_url(redis_url, decode_responses=True, **IN_BULK) as store:
        for backup in filled:
            await put_back(store, backup)
            assert all(name.startswith("dukou:") and name != FORMAT_KEY for name in await store.keys())
