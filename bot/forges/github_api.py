"""gidgethub, over our own HTTP layer, with the cache and the pacing that it leaves to its users."""

import asyncio
from collections import deque
from collections.abc import Iterator, Mapping, MutableMapping
from typing import Any

from gidgethub import GitHubException, abc, sansio

from bot.errors import Later
from bot.forges.base import Unavailable
from bot.forges.http import USER_AGENT, Http
from bot.forges.paging import PAGE_SIZE
from bot.forges.shapes import Json

CACHE_CHARACTERS = 16 * 2**20
WRITE_GAP_SECONDS = 1.0
WRITES_PER_HOUR = 500
WRITES_KEPT_FOR_MERGES = 50

Cached = tuple[str | None, str | None, Any, str | None]


class EtagCache(MutableMapping[str, Cached]):
    """Drops the replies that were asked for longest ago."""

    def __init__(self, characters: int) -> None:
        self._room = characters
        self._entries: dict[str, tuple[Cached, int]] = {}

    def __getitem__(self, url: str) -> Cached:
        self._entries[url] = self._entries.pop(url)
        return self._entries[url][0]

    def __setitem__(self, url: str, entry: Cached) -> None:
        etag, _, data, next_page = entry
        self.pop(url, None)
        # A full last page keeps its ETag when a page appears after it.
        if not etag or (isinstance(data, list) and len(data) == PAGE_SIZE and not next_page):
            return
        size = len(url) + len(repr(data))
        # Last-Modified is left out: it cannot tell two changes in one second apart.
        self._entries[url] = (etag, None, data, next_page), size
        self._room -= size
        while self._room < 0:
            del self[next(iter(self._entries))]

    def __delitem__(self, url: str) -> None:
        self._room += self._entries.pop(url)[1]

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._entries))

    def __len__(self) -> int:
        return len(self._entries)


class WritePace:
    """GitHub's secondary limits. A second between writes also keeps them under the cap of 80 a minute."""

    def __init__(self) -> None:
        self._turns: deque[float] = deque(maxlen=WRITES_PER_HOUR)

    def book(self, now: float, *, merging: bool = False) -> float:
        """The seconds until this write's turn."""
        allowed = WRITES_PER_HOUR - (0 if merging else WRITES_KEPT_FOR_MERGES)
        if len(self._turns) >= allowed and (wait := self._turns[-allowed] + 3600 - now) > 0:
            raise Later("GitHub's writes for this hour are spent", wait)
        self._turns.append(max(now, self._turns[-1] + WRITE_GAP_SECONDS) if self._turns else now)
        return self._turns[-1] - now


class Api(abc.GitHubAPI):
    def __init__(self, http: Http) -> None:
        token, url = http.settings.token.get_secret_value(), http.settings.api_url
        super().__init__(USER_AGENT, oauth_token=token, cache=EtagCache(CACHE_CHARACTERS), base_url=url)
        self._http = http

    async def _request(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes = b""
    ) -> tuple[int, Mapping[str, str], bytes]:
        reply = await self._http.request(method, url, headers, body)
        if reply.status == 304:
            await self._http.budget.refund()
        return reply.status, reply.headers, reply.body

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def send(self, method: str, path: str, body: object = None) -> tuple[Json, bool]:
        """The reply, and whether a page follows it. `getiter` would take the token to any host that a Link names."""
        try:
            data, next_page, _ = await self._make_request(
                method, path, None, b"" if body is None else body, sansio.accept_format()
            )
        except (GitHubException, ValueError, LookupError, OverflowError) as error:
            raise Unavailable(f"{method} {path}: the reply cannot be read ({type(error).__name__})") from None
        return Json(data), bool(next_page)
