"""A reverse proxy that makes Gitea 1.25 page its timeline as a later release does."""

import json
from contextlib import asynccontextmanager

import aiohttp
from aiohttp import web
from aiohttp.test_utils import RawTestServer

DEFAULT_PAGE_SIZE = 30


class GiteaRelay:
    """`release` is "1.25" (unchanged), "1.26" (as up to v28: always paged, then filtered) or "29" (the reverse)."""

    def __init__(self, upstream_url, session, release):
        self.url, self.release = "", release
        self.timeline_pages = []
        self.after_timeline_page = None
        """An async callback that gets the page number before the reply is sent."""
        self._upstream_url, self._session = upstream_url, session

    async def forward_request(self, request):
        query, is_timeline = dict(request.query), request.path.endswith("/timeline")
        number, limit = int(query.get("page", 1)), int(query.get("limit", DEFAULT_PAGE_SIZE))
        if is_timeline and self.release != "1.25":
            query = {"page": number, "limit": limit} if self.release == "1.26" else {}
        headers = {name: request.headers[name] for name in ("Authorization", "Content-Type") if name in request.headers}
        url, request_body = self._upstream_url + request.rel_url.raw_path, await request.read()
        async with self._session.request(
            request.method, url, params=query, data=request_body, headers=headers
        ) as reply:
            body = await reply.read()
        if is_timeline:
            if self.release == "29":
                body = json.dumps((json.loads(body) or [])[(number - 1) * limit : number * limit] or None).encode()
            self.timeline_pages.append(number)
            if self.after_timeline_page:
                await self.after_timeline_page(number)
        headers = {name: reply.headers[name] for name in ("Content-Type", "X-Total-Count") if name in reply.headers}
        return web.Response(status=reply.status, body=body, headers=headers)


@asynccontextmanager
async def run_relay(gitea, release):
    async with aiohttp.ClientSession() as session:
        relay = GiteaRelay(gitea.url, session, release)
        async with RawTestServer(relay.forward_request) as server:
            relay.url = str(server.make_url("/api/v1"))
            yield relay
