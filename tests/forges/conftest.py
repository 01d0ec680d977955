import json

import aiohttp
import pytest
import pytest_asyncio
from aiohttp.test_utils import RawTestServer
from redis.asyncio import Redis

from bot.forges import github_api, http
from bot.forges.base import open_forge
from bot.forges.budget import Budget
from bot.forges.settings import ForgeSettings
from bot.store.embedded import embedded_store
from tests.forges.standin import SECRET, TOKEN, StandIn


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(http, "RETRY_PAUSES", (0, 0))
    monkeypatch.setattr(github_api, "WRITE_GAP_SECONDS", 0)


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def lasting_store(tmp_path_factory):
    async with embedded_store(tmp_path_factory.mktemp("store")) as url:
        yield url


@pytest.fixture
async def redis(lasting_store):
    """Starting a store costs more than most of these tests."""
    async with Redis.from_url(lasting_store, decode_responses=True) as client:
        await client.flushall()
        yield client


@pytest.fixture
async def server():
    standin = StandIn()
    async with RawTestServer(standin.handle) as running:
        standin.url = str(running.make_url("")).rstrip("/")
        yield standin


@pytest.fixture
async def session():
    async with aiohttp.ClientSession() as session:
        yield session


@pytest.fixture
def budget(redis):
    return Budget(redis, "test", 100_000, 100_000)


@pytest.fixture
def client(server, session, budget):
    def make(kind, **settings):
        usual = {"token": TOKEN, "webhook_secret": SECRET, "web_url": server.url, "api_url": f"{server.url}/api"}
        return open_forge(ForgeSettings(kind=kind, **usual | settings), session, budget)

    return make


@pytest.fixture
def recording(shared):
    return lambda name: json.loads((shared / "forges/samples" / f"{name}.json").read_bytes())
