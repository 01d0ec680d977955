import hmac
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from bot.playground.dialects.wire import Json
from bot.playground.events import BranchEvent, CommentEvent, Event, PullEvent
from bot.playground.hooks import Delivery, Hook

if TYPE_CHECKING:
    from bot.playground.forge import Playground

Payloads = list[tuple[str, Json]]


class Webhooks(ABC):
    """One forge's webhooks. An event gives any number of payloads, each with the name for its event header."""

    def __init__(self, forge: Playground) -> None:
        self.forge = forge

    async def payloads(self, event: Event) -> Payloads:
        match event:
            case PullEvent():
                return await self.for_pull(event)
            case CommentEvent():
                return await self.for_comment(event)
            case BranchEvent():
                return await self.for_branch(event)

    def wants(self, hook: Hook, name: str) -> bool:
        return "*" in hook.events or name in hook.events

    @abstractmethod
    async def for_pull(self, event: PullEvent) -> Payloads: ...

    @abstractmethod
    async def for_comment(self, event: CommentEvent) -> Payloads: ...

    @abstractmethod
    async def for_branch(self, event: BranchEvent) -> Payloads: ...

    @abstractmethod
    def seal(self, hook: Hook, name: str, payload: Json) -> Delivery: ...


def body_signature(secret: str, body: bytes) -> str:
    return "sha256=" + hmac.digest(secret.encode(), body, "sha256").hex()
