import asyncio
import sys

import psutil
from redis.asyncio import Redis

from bot.store.embedded import embedded_store, running_store
from tests.support.world import until

OWNER = """
import asyncio, pathlib, sys
from bot.store.embedded import embedded_store
async def main():
    async with embedded_store(pathlib.Path(sys.argv[1])):
        await asyncio.sleep(600)
asyncio.run(main())
"""


async def test_the_store_stops_with_a_killed_bot_and_its_data_is_there_after_a_restart(tmp_path):
    folder = tmp_path / ("a-very-long-folder-name-" * 6)
    owner = await asyncio.create_subprocess_exec(sys.executable, "-c", OWNER, folder)
    await until(lambda: running_store(folder))
    async with Redis.from_url(await running_store(folder)) as redis:
        await redis.set("vote", "lgtm")
        server = psutil.Process((await redis.info())["process_id"])
    owner.kill()
    await owner.wait()

    async with embedded_store(folder) as url, Redis.from_url(url) as redis:
        assert await redis.get("vote") == b"lgtm"
        assert (await redis.info())["process_id"] != server.pid
    assert await running_store(folder) is None


async def test_a_killed_store_is_started_again(tmp_path):
    async with embedded_store(tmp_path) as url, Redis.from_url(url) as redis:
        await redis.set("vote", "lgtm")
        server = psutil.Process((await redis.info())["process_id"])
        server.kill()
        await until(lambda: not server.is_running())
        await until(lambda: running_store(tmp_path))
        await redis.connection_pool.disconnect()
        assert await redis.get("vote") == b"lgtm"
