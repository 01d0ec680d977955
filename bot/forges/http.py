"""One request to a forge: paid for, bounded in time and size, and silent about secrets when it fails."""

import asyncio
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import quote

import aiohttp
from yarl import URL

from bot.errors import Later
from bot.forges.base import Refused, Unavailable
from bot.forges.budget import Budget
from bot.forges.settings import ForgeSettings
from bot.forges.shapes import Json

USER_AGENT = "dukou"
READ_SECONDS = 20.0
WRITE_SECONDS = 60.0
RETRY_PAUSES = (0.2, 0.6)
LARGEST_REPLY_BYTES = 32 * 2**20
LONGEST_REASON = 500
THROTTLED_SECONDS = 60
LONGEST_PAUSE_SECONDS = 3600


class Glitch(Unavailable):
    """A failure that may be over in a moment."""


@dataclass(frozen=True, repr=False)
class Reply:
    status: int
    headers: Mapping[str, str]
    body: bytes

    @cached_property
    def json(self) -> Json:
        return Json.parse(self.body)

    @property
    def reason(self) -> str:
        """The forge's own words. They may echo a secret."""
        if not self.json:
            text = self.body.decode(errors="replace").strip()
            return "a web page instead of JSON" if text.startswith("<") else text
        words: list[object] = []
        for name in ("error_message", "error_msg", "message", "messages", "errors"):
            if field := self.json[name]:
                parts = field.items if isinstance(field.value, list) else [field]
                words += [(part["message"] or part).value for part in parts]
        return Json("; ".join(map(str, words))).text

    def count(self, header: str) -> int | None:
        text = self.headers.get(header, "")
        return int(text) if text.isdecimal() and len(text) < 19 else None


def segment(text: str) -> str:
    """Anyone's text as one part of a path."""
    return quote(text, safe="") if text.strip(".") else text.replace(".", "%2E")


async def read_at_most(response: aiohttp.ClientResponse, limit: int) -> bytes:
    body = bytearray()
    async for chunk in response.content.iter_any():
        body += chunk
        if len(body) > limit:
            raise Unavailable(f"the reply is larger than {limit} bytes")
    return bytes(body)


async def _send_once(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """On these two errors aiohttp would quietly repeat a GET, PUT or DELETE, and a merge is a PUT."""
    try:
        return await send(request)
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise aiohttp.ClientConnectionError(type(error).__name__) from None


def _pause_asked(reply: Reply) -> float:
    seconds: float | None = reply.count("Retry-After")
    if seconds is None and reply.count("X-RateLimit-Remaining") == 0 and (reset := reply.count("X-RateLimit-Reset")):
        seconds = max(reset - time.time(), 0) or None
    return THROTTLED_SECONDS if seconds is None else min(max(seconds, 1), LONGEST_PAUSE_SECONDS)


@dataclass(frozen=True, slots=True)
class Http:
    settings: ForgeSettings
    session: aiohttp.ClientSession
    budget: Budget
    meaning: Callable[[Reply], int]
    """The status that a reply should have had: 401 for a bad token, 429 for throttling, 5xx for no usable answer."""

    async def request(self, method: str, url: str, headers: Mapping[str, str], body: bytes = b"") -> Reply:
        """Returns only a success or a 304. `url` is encoded already."""
        for pause in RETRY_PAUSES if method == "GET" else ():
            try:
                return await self._attempt(method, url, headers, body)
            except Glitch:
                await asyncio.sleep(pause)
        return await self._attempt(method, url, headers, body)

    async def _attempt(self, method: str, url: str, headers: Mapping[str, str], body: bytes) -> Reply:
        address = URL(url, encoded=True)
        what = f"{method} {address.raw_path}"
        await self.budget.take()
        try:
            async with self.session.request(
                method,
                address,
                headers=headers,
                data=body or None,
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(total=READ_SECONDS if method == "GET" else WRITE_SECONDS),
                middlewares=[_send_once],
            ) as response:
                reply = Reply(response.status, response.headers, await read_at_most(response, LARGEST_REPLY_BYTES))
        except TimeoutError:
            raise Unavailable(f"{what}: no answer in time from {address.host}") from None
        except aiohttp.ClientError as error:
            # aiohttp's own errors carry the request, token and all.
            cause = self.without_secrets(str(error))
            raise Glitch(f"{what}: the connection to {address.host} failed: {cause}") from None
        await self._check(what, reply)
        return reply

    async def _check(self, what: str, reply: Reply) -> None:
        status = self.meaning(reply)
        if 200 <= status < 300 or status == 304:
            if reply.body.strip() not in (b"", b"null") and not reply.json:
                raise Glitch(f"{what}: the reply is not JSON. Check api_url.")
            return
        if status == 429:
            seconds = _pause_asked(reply)
            await self.budget.pause(seconds)
            raise Later("the forge is limiting our calls", seconds)
        reason = self.without_secrets(reply.reason) or "no reason given"
        if status == 401:
            raise Unavailable(f"{what}: the forge does not accept the token ({reason}). Give the bot a new one.")
        if status < 400:
            raise Unavailable(f"{what}: redirected ({status}). Check api_url, and whether the repository was renamed.")
        if status >= 500 or status == 408:
            raise Glitch(f"{what}: {reply.status}: {reason}")
        raise Refused(status, reason)

    def without_secrets(self, text: str) -> str:
        for secret in filter(None, (self.settings.token, self.settings.webhook_secret)):
            plain = secret.get_secret_value()
            text = text.replace(plain, "***").replace(quote(plain, safe=""), "***")
        return " ".join(text.split())[:LONGEST_REASON]
