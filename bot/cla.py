"""Asking the CLA service whether an email address has signed."""

import asyncio
import hashlib
from collections import defaultdict
from collections.abc import Collection
from enum import Enum, auto
from urllib.parse import quote

import aiohttp
import structlog
from redis.asyncio import Redis
from yarl import URL

from bot.forges.base import Unavailable
from bot.forges.http import USER_AGENT, read_at_most
from bot.forges.shapes import Json
from bot.store.keys import key

log = structlog.get_logger()

SIGNED_SECONDS = 24 * 3600
UNSIGNED_SECONDS = 10
REQUEST_SECONDS = 5.0
ALL_REQUESTS_SECONDS = 15.0
REQUESTS_AT_ONCE = 8
LARGEST_REPLY_BYTES = 64 * 1024
INVALID_EMAIL_ERROR_CODE = "cla.bad_request_parameter"
"""The address is the only parameter that the service validates. A wrong link id is `cla.no_link`."""


class ClaStatus(Enum):
    SIGNED = auto()
    UNSIGNED = auto()
    INVALID_EMAIL = auto()
    """The address is outside the service's pattern, so nobody can sign with it."""
    UNKNOWN = auto()

    @property
    def is_signed(self) -> bool | None:
        return None if self is ClaStatus.UNKNOWN else self is ClaStatus.SIGNED


def _cache_key(check_url: str, email: str) -> str:
    return key("cla", hashlib.sha256(f"{check_url}\n{email}".encode(errors="replace")).hexdigest())


def _read_answer(data: Json) -> ClaStatus:
    signed, current = data["signed"].value, data["version_matched"].value
    if data["error_code"] or not isinstance(signed, bool) or not isinstance(current, bool | None):
        raise Unavailable("the reply is neither a yes nor a no")
    return ClaStatus.SIGNED if signed and current is not False else ClaStatus.UNSIGNED


class ClaService:
    def __init__(self, redis: Redis, session: aiohttp.ClientSession) -> None:
        self._redis, self._session = redis, session
        # One for each service, so that a stuck one holds up no other community.
        self._turns: defaultdict[str, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(REQUESTS_AT_ONCE))

    async def signed(self, check_url: str, emails: Collection[str], *, refresh: bool) -> dict[str, bool | None]:
        """None means unknown."""
        statuses = await self.get_statuses(check_url, emails, refresh=refresh)
        return {email: status.is_signed for email, status in statuses.items()}

    async def get_statuses(self, check_url: str, emails: Collection[str], *, refresh: bool) -> dict[str, ClaStatus]:
        """`refresh` asks the service even about addresses whose status is cached."""
        statuses = dict.fromkeys(emails, ClaStatus.UNKNOWN)
        if askable := [email for email in statuses if email.strip()]:
            if not refresh:
                cached = await self._redis.mget([_cache_key(check_url, email) for email in askable])
                for email, value in zip(askable, cached, strict=True):
                    if value:
                        statuses[email] = ClaStatus.SIGNED if int(value) else ClaStatus.UNSIGNED
            unknown = [email for email in askable if statuses[email] is ClaStatus.UNKNOWN]
            deadline = asyncio.get_running_loop().time() + ALL_REQUESTS_SECONDS
            learnt = await asyncio.gather(*(self._learn(check_url, email, deadline) for email in unknown))
            statuses |= zip(unknown, learnt, strict=True)
        return statuses

    async def _learn(self, check_url: str, email: str, deadline: float) -> ClaStatus:
        try:
            async with asyncio.timeout_at(deadline), self._turns[check_url]:
                status = await self._ask(check_url, email)
        except (aiohttp.ClientError, TimeoutError, Unavailable) as error:
            # aiohttp's messages can quote the URL, and with it someone's address.
            cause = str(error) if isinstance(error, Unavailable) else type(error).__name__
            log.warning("no answer from the CLA service", host=URL(check_url).host, cause=cause)
            return ClaStatus.UNKNOWN
        if status is ClaStatus.SIGNED:
            await self._redis.set(_cache_key(check_url, email), 1, SIGNED_SECONDS)
        elif status is ClaStatus.UNSIGNED:
            await self._redis.set(_cache_key(check_url, email), 0, UNSIGNED_SECONDS)
        return status

    async def _ask(self, check_url: str, email: str) -> ClaStatus:
        service = URL(check_url).with_fragment(None).without_query_params("email")
        query = f"{'&' if service.query else '?'}email={quote(email, safe='', errors='replace')}"
        async with self._session.get(
            URL(f"{service}{query}", encoded=True),
            headers={"User-Agent": USER_AGENT},
            allow_redirects=False,
            timeout=aiohttp.ClientTimeout(total=REQUEST_SECONDS),
        ) as response:
            if response.status in (200, 400):
                data = Json.parse(await read_at_most(response, LARGEST_REPLY_BYTES))["data"]
                if response.status == 200:
                    return _read_answer(data)
                if data["error_code"].value == INVALID_EMAIL_ERROR_CODE:
                    return ClaStatus.INVALID_EMAIL
            raise Unavailable(f"status {response.status}")
