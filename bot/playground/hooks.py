"""Sending webhooks: at once, never, or when a test lets them go. Like the real forges, it never retries."""

import asyncio
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import aiohttp

from bot.playground.events import Event

if TYPE_CHECKING:
    from bot.playground.forge import Playground
    from bot.playground.repo import Repo

DELIVERY_SECONDS = 10

HookMode = Literal["signature", "password"]
Order = Callable[[list["Delivery"]], Iterable["Delivery"] | None]

_in_background = ContextVar("in_background", default=False)


@dataclass(slots=True)
class Hook:
    id: int
    url: str
    secret: str = field(repr=False)
    mode: HookMode
    created_at: float
    # In the forge's own words. "*" is all of them.
    events: Collection[str] = ("*",)
    active: bool = True
    last_status: int | None = None


@dataclass(slots=True)
class Delivery:
    """`status` is the receiver's answer, or None if there has been none."""

    hook: Hook = field(repr=False)
    event: str
    payload: dict[str, Any] = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    body: bytes = field(repr=False)
    status: int | None = None


class Hooks:
    def __init__(self, forge: Playground) -> None:
        self.for_all_repos: Hook | None = None
        self.held: list[Delivery] = []
        self.sent: list[Delivery] = []
        self._forge = forge
        self._pending: set[asyncio.Task[None]] = set()

    def emit(self, repo: Repo, event: Event) -> None:
        hooks = [hook for hook in (self.for_all_repos, *repo.hooks) if hook and hook.active]
        if hooks and self._forge.quirks.hooks != "drop":
            task = asyncio.create_task(self._dispatch(event, hooks, hold=self._forge.quirks.hooks == "hold"))
            self._pending.add(task)
            task.add_done_callback(self._pending.discard)

    @contextmanager
    def in_background(self, value: bool = True) -> Iterator[None]:
        """An API call does what a person would, but its reply does not wait for the webhooks."""
        token = _in_background.set(value)
        try:
            yield
        finally:
            _in_background.reset(token)

    async def settle(self) -> None:
        if not _in_background.get():
            await asyncio.shield(asyncio.gather(*self._pending))

    async def drain(self) -> None:
        while self._pending:
            await asyncio.wait(self._pending)

    async def release(self, order: Order | None) -> None:
        await self.drain()
        held, self.held = self.held, []
        ordered = order(held) if order else None
        for delivery in held if ordered is None else ordered:
            await self._send(delivery)

    async def close(self) -> None:
        for task in self._pending:
            task.cancel()
        await self.drain()

    async def _dispatch(self, event: Event, hooks: list[Hook], hold: bool) -> None:
        dialect = self._forge.dialect.webhooks
        for name, payload in await dialect.payloads(event):
            for delivery in (dialect.seal(hook, name, payload) for hook in hooks if dialect.wants(hook, name)):
                if hold:
                    self.held.append(delivery)
                else:
                    await self._send(delivery)

    async def _send(self, delivery: Delivery) -> None:
        delivery.status = None
        timeout = aiohttp.ClientTimeout(DELIVERY_SECONDS)
        with suppress(aiohttp.ClientError, TimeoutError):
            async with aiohttp.request(
                "POST",
                delivery.hook.url,
                data=delivery.body,
                headers=delivery.headers,
                timeout=timeout,
                allow_redirects=False,
            ) as reply:
                delivery.status = reply.status
        delivery.hook.last_status = delivery.status
        self.sent.append(delivery)
