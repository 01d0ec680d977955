import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from bot.playground import Playground


@pytest.fixture
def kind():
    return "gitcode"


@pytest.fixture
async def forge(tmp_path, kind):
    async with Playground(tmp_path / "forge", kind) as forge:
        yield forge


@pytest.fixture
async def repo(forge):
    return await forge.create_repo("Ascend/pytorch", files={"README.md": "Hello\n", "ops/add.py": "1\n2\n3\n4\n5\n"})


@pytest.fixture
async def api(forge, repo):
    """Calls a path under the repository. The reply comes back with its body in `data`."""
    async with aiohttp.ClientSession(headers={"Authorization": f"Bearer {forge.token}"}) as session:

        async def call(method, path, json=None, **options):
            url = forge.api_url + (path if path.startswith("/") else f"/repos/{repo.name}/{path}")
            async with session.request(method, url, json=json, **options) as reply:
                reply.data = await (reply.json() if reply.content_type == "application/json" else reply.text())
                return reply

        yield call


@pytest.fixture
async def receiver():
    """A server that keeps the headers and body of each webhook in `received`."""

    async def receive(request):
        server.received.append((request.headers, await request.read()))
        return web.Response()

    async with RawTestServer(receive) as server:
        server.received = []
        server.url = str(server.make_url("/"))
        yield server
