"""The runner's side of the protocol. Every request is safe to repeat, and is repeated until the bot answers."""

import asyncio
import io
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from http import HTTPStatus
from itertools import batched
from pathlib import Path
from typing import BinaryIO

import aiohttp
import structlog

from runners.agent.checkout import CheckoutBuilder, wait_for_all
from runners.agent.errors import BadCode, MachineFault, SetupError
from runners.agent.host import Host
from runners.agent.limits import size
from runners.agent.object_cache import ObjectCache
from runners.agent.seat import Seat
from runners.agent.workspaces import Supplies
from runners.planning import digest
from runners.protocol import (
    MAX_ARCHIVE_BYTES,
    MAX_LFS_BATCH_SIZE,
    MAX_LOG_CHUNK,
    MAX_RESULT_BYTES,
    VERSION,
    Job,
    Layer,
    LfsPointer,
    LfsRequest,
    PackRequest,
    Poll,
    Problem,
    Receipt,
    Result,
    Source,
    Work,
)
from runners.transcript import TOO_LARGE

log = structlog.get_logger()

LOG_SECONDS = 1
POLL_SECONDS = 20
TRANSFER_SECONDS = 3600
QUICK_RETRIES = 100
MAX_CONCURRENT_TRANSFERS = 8
MAX_ANSWER_BYTES = 128 << 20


class AttemptOver(MachineFault):
    """The bot has given the attempt up."""


class IdentityTaken(Exception):
    """A runner that started later has this one's id."""


async def _receive(response: aiohttp.ClientResponse, into: BinaryIO, most: int) -> None:
    async for chunk in response.content.iter_any():
        if into.tell() + len(chunk) > most:
            raise MachineFault(f"The answer is larger than {size(most)}.")
        into.write(chunk)


class Client:
    def __init__(self, http: aiohttp.ClientSession, server: str, token: str, session: str) -> None:
        self._http, self._server = http, server.rstrip("/")
        self._headers = {"Authorization": f"Bearer {token}", "Dukou-Session": session}
        self._reachable, self._accepted = True, False
        self.cache_locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        """By the name of a file or directory in the runner's cache."""
        self.transfer_limit = asyncio.Semaphore(MAX_CONCURRENT_TRANSFERS)

    async def _once(
        self, method: str, path: str, body: bytes | Path | None, into: Path | None, seconds: float
    ) -> bytes:
        with ExitStack() as files:
            async with self._http.request(
                method,
                f"{self._server}/runner/v{VERSION}{path}",
                data=files.enter_context(body.open("rb")) if isinstance(body, Path) else body,
                headers=self._headers,
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(total=seconds, sock_connect=10),
            ) as response:
                # While the bot restarts, some proxies know no route to it.
                unrouted = response.status == HTTPStatus.NOT_FOUND and path == "/poll" and self._accepted
                if response.status >= 500 or response.status == HTTPStatus.TOO_MANY_REQUESTS or unrouted:
                    response.raise_for_status()
                if response.status == HTTPStatus.CONFLICT and path == "/poll":
                    raise IdentityTaken
                if response.status != HTTPStatus.OK:
                    kinds = {HTTPStatus.GONE: AttemptOver, HTTPStatus.UNPROCESSABLE_ENTITY: BadCode}
                    said = (await response.content.read(500)).decode(errors="replace") or response.reason
                    raise kinds.get(response.status, MachineFault)(f"{said} (HTTP {response.status})")  # type: ignore[call-overload]
                answer = io.BytesIO()
                if into:
                    await _receive(response, files.enter_context(into.open("wb")), MAX_ARCHIVE_BYTES)
                else:
                    await _receive(response, answer, MAX_ANSWER_BYTES)
                return answer.getvalue()

    async def request(
        self, method: str, path: str, body: bytes | Path | None = None, into: Path | None = None, seconds: float = 120
    ) -> bytes:
        failures = 0
        while True:
            try:
                answer = await self._once(method, path, body, into, seconds)
            except (aiohttp.ClientError, TimeoutError) as error:
                if self._reachable:
                    log.warning("cannot reach the bot; trying again", server=self._server, why=str(error) or "time-out")
                self._reachable, failures = False, failures + 1
                await asyncio.sleep(0.1 if failures < QUICK_RETRIES else 2)
                continue
            if not self._reachable:
                log.info("reached the bot", server=self._server)
            self._reachable = self._accepted = True
            return answer

    async def poll(self, poll: Poll) -> Work:
        try:
            answer = await self.request("POST", "/poll", poll.model_dump_json().encode(), seconds=POLL_SECONDS)
            return Work.model_validate_json(answer)
        except (MachineFault, BadCode) as error:
            raise SetupError(f"{self._server} refused this runner: {error}") from None
        except ValueError:
            raise SetupError(f"{self._server} does not answer like a dukou bot. Check --server.") from None

    async def download(self, path: str, target: Path, seat: Seat) -> Path:
        async with self.cache_locks[target.name]:
            if not target.exists():
                draft = seat.fresh()
                try:
                    async with self.transfer_limit:
                        await self.request("GET", path, into=draft, seconds=TRANSFER_SECONDS)
                    draft.replace(target)
                finally:
                    seat.discard(draft)
        self.cache_locks.pop(target.name, None)
        target.touch()
        return target


class HttpCourier:
    def __init__(self, client: Client, host: Host, job: Job, announce: Callable[[], Awaitable[None]]) -> None:
        self._client, self._host, self._job, self._announce = client, host, job, announce
        self._attempt = f"/attempts/{job.attempt}"

    async def export_objects(self, index: int, layer: Layer, git_directory: Path) -> None:
        async def download_pack(held_commits: Sequence[str], destination: Path) -> None:
            body = PackRequest(held_commits=tuple(held_commits)).model_dump_json().encode()
            path = f"{self._attempt}/layers/{index}/pack"
            async with self._client.transfer_limit:
                await self._client.request("POST", path, body, destination, TRANSFER_SECONDS)

        directory = self._host.seat.archives / f"{digest(layer.url)}.git"
        async with self._client.cache_locks[directory.name]:
            await ObjectCache(self._host.seat, directory).export(layer.commits, git_directory, download_pack)

    async def fetch_lfs_objects(self, index: int, layer: Layer, pointers: Sequence[LfsPointer]) -> dict[str, Path]:
        seat, route = self._host.seat, f"{self._attempt}/layers/{index}/lfs"
        files = {pointer.oid: seat.archives / f"{digest(layer.url)}-{pointer.oid}" for pointer in pointers}
        for batch in batched(pointers, MAX_LFS_BATCH_SIZE, strict=False):
            if missing := tuple(pointer for pointer in batch if not files[pointer.oid].exists()):
                body = LfsRequest(pointers=missing).model_dump_json().encode()
                await self._client.request("POST", route, body, seconds=TRANSFER_SECONDS)
            await wait_for_all(self._client.download(f"{route}/{p.oid}", files[p.oid], seat) for p in batch)
        return files

    async def fetch(self, root: Path) -> Supplies:
        seat, product = self._host.seat, self._job.product
        listed = await self._client.request("GET", f"{self._attempt}/source", seconds=TRANSFER_SECONDS)
        builder = CheckoutBuilder(Source.model_validate_json(listed), root, self._host.options.limits.disk, self)
        return Supplies(
            await builder.create(),
            await self._client.download(f"{self._attempt}/product", seat.archives / product, seat) if product else None,
            self._job.ignore,
        )

    async def deliver(self, product: Path) -> None:
        await self._client.request("PUT", f"{self._attempt}/product", product, seconds=TRANSFER_SECONDS)

    @asynccontextmanager
    async def following(self, index: int, log: Path) -> AsyncIterator[None]:
        finished = asyncio.Event()

        async def send() -> None:
            sent = 0
            with log.open("rb") as file:
                while not finished.is_set() or sent < log.stat().st_size:
                    with suppress(TimeoutError):
                        async with asyncio.timeout(LOG_SECONDS):
                            await finished.wait()
                    while file.seek(sent) == sent and (chunk := file.read(MAX_LOG_CHUNK)):
                        sent = int(
                            await self._client.request("PUT", f"{self._attempt}/tasks/{index}/log/{sent}", chunk)
                        )

        sending = asyncio.create_task(send())
        try:
            yield
            finished.set()
            await sending
        finally:
            sending.cancel()
            await asyncio.gather(sending, return_exceptions=True)

    async def report(self, index: int, result: Result) -> bool:
        if result.problem is Problem.MACHINE:
            # Or the bot would lease the sick slot again before it heard that it is drained.
            await self._announce()
        path, body = f"{self._attempt}/tasks/{index}/result", result.model_dump_json().encode()
        if len(body) > MAX_RESULT_BYTES:
            return await self.report(index, Result(seconds=result.seconds, problem=Problem.LIMIT, headline=TOO_LARGE))
        try:
            return Receipt.model_validate_json(await self._client.request("PUT", path, body)).go_on
        except AttemptOver:
            return False
        except MachineFault as error:
            if result.problem is Problem.MACHINE:
                raise
            return await self.report(index, Result(problem=Problem.MACHINE, headline=str(error)[:200]))
