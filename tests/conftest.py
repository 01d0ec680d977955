import os
from pathlib import Path

import pytest
from redis.asyncio import Redis

from bot.store.embedded import embedded_store

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the recorded samples, in a folder named `shared` beside the checkout")
    return SHARED


@pytest.fixture
async def redis_url(tmp_path_factory):
    async with embedded_store(tmp_path_factory.mktemp("store")) as url:
        yield url


@pytest.fixture
async def redis(redis_url):
    async with Redis.from_url(redis_url, decode_responses=True) as client:
        yield client


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("DUKOU_FAIL_ON_SKIP"):
        report.outcome = "failed"
        report.longrepr = f"Nothing may be skipped here: {report.longrepr}"
    return report
