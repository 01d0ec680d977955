"""Webhooks acknowledged durably a second, beside a bare aiohttp handler that reads the same body."""

import asyncio
import hashlib
import hmac
import json
import sys
import time

from aiohttp.test_utils import unused_port

from benchmarks._stage import stage
from tests.support.world import REPO, until

CONNECTIONS = 32
SECONDS = 3
BARE = """
import sys
from aiohttp import web
async def receive(request):
    await request.read()
    return web.Response(text="queued")
app = web.Application()
app.add_routes([web.post("/webhook/gitcode", receive)])
web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), access_log=None, print=None)
"""


def request(secret, number, padding):
    note = {"noteable_type": "MergeRequest", "note": "Thanks, that reads better."}
    pull = {"iid": number, "description": "x" * padding}
    hook = {"project": {"path_with_namespace": REPO}, "user": {"username": "lin"}, "object_attributes": note}
    body = json.dumps(hook | {"object_kind": "note", "merge_request": pull}).encode()
    signature = hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()
    head = (
        "POST /webhook/gitcode HTTP/1.1\r\nHost: localhost\r\nX-GitCode-Event: Note Hook\r\n"
        f"X-GitCode-Signature-256: sha256={signature}\r\nContent-Length: {len(body)}\r\n\r\n"
    )
    return head.encode() + body


async def rate(port, requests):
    async def send():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        count = 0
        while time.perf_counter() < deadline:
            writer.write(requests[count % len(requests)])
            await reader.readuntil(b"\r\n\r\nqueued")
            count += 1
        writer.close()
        return count

    deadline = time.perf_counter() + SECONDS
    async with asyncio.timeout(SECONDS + 30):
        return sum(await asyncio.gather(*(send() for _ in range(CONNECTIONS)))) / SECONDS


async def listens(port):
    try:
        (await asyncio.open_connection("127.0.0.1", port))[1].close()
    except OSError:
        return False
    return True


async def run():
    bare = await asyncio.create_subprocess_exec(sys.executable, "-c", BARE, str(port := unused_port()))
    try:
        await until(lambda: listens(port))
        async with stage() as world:
            await world.start_bot_process()
            prs = [await world.open_pr({f"src/file{n}.py": ""}) for n in range(10)]
            # The passes that the webhooks wake run meanwhile, against a forge as slow as a real one.
            world.forge.quirks.latency = 0.1
            for padding in (6000, 60_000):
                requests = [request(world.forge.webhook_secret, pr.number, padding) for pr in prs]
                theirs, ours = await rate(port, requests), await rate(world.port, requests)
                print(
                    f"{padding // 1000} KB: {ours:,.0f} a second, {ours / theirs:.2f} of a bare handler's {theirs:,.0f}"
                )
                await world.settle()
    finally:
        bare.terminate()
        await bare.wait()


if __name__ == "__main__":
    asyncio.run(run())
