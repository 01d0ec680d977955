"""What stands between a client and the API: counting, delay, outages, rate limits and one-off faults."""

import asyncio
import math
import re
from bisect import bisect_right
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from email.utils import formatdate
from typing import TYPE_CHECKING, Literal

from aiohttp import web
from aiohttp.typedefs import Handler

from bot.playground.events import Refused

if TYPE_CHECKING:
    from bot.playground.forge import Playground

MINUTE, HOUR = 60, 3600

How = Literal["503", "429", "502", "lost", "hang", "error_in_200", "ok"]


@dataclass(slots=True)
class Call:
    """`path` is decoded, and starts after the API's base. `status` is 0 until the request has been handled."""

    method: str
    path: str
    query: dict[str, str]
    at: float
    status: int = 0

    @property
    def is_write(self) -> bool:
        return self.method not in ("GET", "HEAD")


@dataclass(slots=True)
class Fault:
    method: str
    path: re.Pattern[str]
    how: How
    times: int
    then: Callable[[], Awaitable[object]] | None


class Traffic:
    def __init__(self, forge: Playground) -> None:
        self.faults: list[Fault] = []
        self.closing = False
        self._forge = forge
        self._spent: dict[int, list[float]] = {MINUTE: [], HOUR: []}

    def spent(self, window: int) -> list[float]:
        """When each call that still counts against this window was made."""
        times = self._spent[window]
        del times[: bisect_right(times, self._forge.now() - window)]
        return times

    def seconds_until_free(self, window: int) -> int:
        times = self.spent(window)
        return math.ceil(times[0] + window - self._forge.now()) if times else window

    @asynccontextmanager
    async def round_trip(self) -> AsyncIterator[None]:
        one_way = self._forge.quirks.latency / 2
        await asyncio.sleep(one_way)
        yield
        await asyncio.sleep(one_way)

    @web.middleware
    async def middleware(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        forge = self._forge
        path = request.path.removeprefix(forge.dialect.api_path)
        forge.calls.append(call := Call(request.method, path, dict(request.query), forge.now()))
        # Read now: a request that has arrived takes effect even if its sender dies during the delay.
        await request.read()
        async with self.round_trip():
            fault = None
            if (reply := self._turn_away()) is None:
                fault = self._take_fault(call)
                reply = await self._answer(request, handler, fault.how if fault else "ok")
            call.status = reply.status
            if fault and fault.then:
                await fault.then()
        if fault and fault.how in ("lost", "hang"):
            await self._withhold_reply(request, wait=fault.how == "hang")
        reply.headers["Date"] = formatdate(forge.now(), usegmt=True)
        return reply

    def _turn_away(self) -> web.StreamResponse | None:
        quirks = self._forge.quirks
        if quirks.outage:
            return gateway_error(503)
        for window, limit in ((HOUR, quirks.calls_per_hour), (MINUTE, quirks.calls_per_minute)):
            if limit is not None and len(self.spent(window)) >= limit:
                return self._forge.dialect.throttled(window, limit)
        for times in self._spent.values():
            times.append(self._forge.now())
        return None

    def refund_hourly_call(self) -> None:
        del self._spent[HOUR][-1:]

    def _take_fault(self, call: Call) -> Fault | None:
        for fault in self.faults:
            if fault.times and fault.method == call.method and fault.path.search(call.path):
                fault.times -= 1
                return fault
        return None

    async def _answer(self, request: web.Request, handler: Handler, how: How) -> web.StreamResponse:
        dialect = self._forge.dialect
        if how == "503":
            return gateway_error(503)
        if how == "429":
            throttled = dialect.error(429, "Too Many Requests")
            throttled.headers["Retry-After"] = "1"
            return throttled
        try:
            with self._forge.hooks.in_background():
                reply = await handler(request)
        except Refused as refused:
            reply = dialect.error(refused.status, refused.message)
        except web.HTTPException as unrouted:
            reply = dialect.error(unrouted.status, unrouted.reason)
        if how == "error_in_200":
            return dialect.error(200, "Error while extracting response")
        return gateway_error(502) if how == "502" else reply

    async def _withhold_reply(self, request: web.Request, wait: bool) -> None:
        while wait and request.transport and not self.closing:
            await asyncio.sleep(0.02)
        if request.transport:
            request.transport.abort()


def gateway_error(status: int) -> web.Response:
    return web.Response(status=status, text=f"<html><body><h1>{status}</h1></body></html>", content_type="text/html")
