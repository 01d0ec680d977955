"""For the pages: a browser, the demo as a process, and repositories with thousands of PRs."""

import asyncio
import itertools
import json
import re
import shutil
import sys
import time
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

import pytest
from playwright.async_api import async_playwright
from prometheus_client.parser import text_string_to_metric_families

from bot.store.index import Index
from bot.store.wakeups import Lease, Need
from bot.web.visibility import ask_forge
from tests.support.world import REPO

VIEWER_TOKEN, OPERATOR_TOKEN = "viewer-secret-0123456789", "operator-secret-0123456789"
BASE = f"/r/gitcode/{REPO.lower()}"
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
OFFLINE = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
NO_CHROMIUM = "needs `chromium` on PATH: `apt-get install chromium` on Debian"
needs_chromium = pytest.mark.skipif(not CHROMIUM, reason=NO_CHROMIUM)


@asynccontextmanager
async def browser():
    async with async_playwright() as playwright:
        chromium = await playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)
        try:
            yield chromium
        finally:
            await chromium.close()


@dataclass
class Demo:
    forge_url: str
    url: str
    output: str
    process: asyncio.subprocess.Process


@asynccontextmanager
async def running_demo():
    """`dukou demo`, once it has told its story and waits for visitors."""
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-m", "bot", "demo", stdout=asyncio.subprocess.PIPE, stderr=asyncio.subprocess.STDOUT
    )
    try:
        output = ""
        while "Ctrl-C" not in output:
            line = await process.stdout.readline()
            assert line, output
            output += line.decode()
        forge_url, url = re.findall(r"http://\S+", output.partition("Your turn")[2])
        yield Demo(forge_url, url, output, process)
    finally:
        if process.returncode is None:
            process.terminate()
        await process.communicate()


def with_tokens(world):
    world.settings["server"] |= {"viewer_token": VIEWER_TOKEN, "operator_token": OPERATOR_TOKEN}


def served(world):
    return world.service.bot.find_repo(REPO, None)


async def set_public(world, public=True):
    """The bot asks hourly, and this is one such time."""
    world.repo.private = not public
    await ask_forge(served(world))


async def multiply(world, originals, total):
    """Copy the dossiers that real passes made, until `total` PRs are open. A pass for each would take minutes."""
    repo, redis = served(world), world.service.bot.redis
    index, lease = Index(redis, repo.id), Lease("copies", Need.NOTHING, "token", "holder-of-copies", 0)
    await redis.hset(lease.holders, lease.subject, lease.token)
    present = sum(ranked.total for stage, ranked in (await index.stages(0, ())).items() if stage.is_open)
    models = itertools.cycle([await index.dossier(pull.number) for pull in originals])
    for count, model in zip(range(present, total), models, strict=False):
        at = time.time() - count * 900
        await index.replace(
            None, replace(model, row=replace(model.row, number=1000 + count, created_at=at, since=at)), lease
        )


async def get(world, path, token=VIEWER_TOKEN, **headers):
    """The status and the text."""
    headers |= {"Authorization": f"Bearer {token}"} if token else {}
    async with world.http.get(world.url + path, headers=headers) as response:
        return response.status, await response.text()


async def data(world, path, token=VIEWER_TOKEN):
    """A page's JSON, once its HTML has rendered in both languages."""
    page, _, query = path.partition("?")
    for language in ("en", "zh"):
        status, text = await get(world, f"{page}?{query}&lang={language}", token)
        assert status == 200, text
    status, text = await get(world, f"{page.rstrip('/') or '/index'}.json?{query}", token)
    assert status == 200, text
    return json.loads(text)


async def metrics(world, token=VIEWER_TOKEN):
    """By name and label values."""
    families = text_string_to_metric_families((await get(world, "/metrics", token))[1])
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}
