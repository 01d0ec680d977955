"""The HTTP routes for runners. To read anything, a runner needs the token, an attempt's id and its own session."""

import asyncio
import hmac
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import aclosing, contextmanager, suppress
from pathlib import Path

from aiohttp import web
from pydantic import ValidationError

from bot.git.process import GitError
from bot.testing import leasing
from bot.testing.board import SEEN, Lease
from bot.testing.build_reads import BuildReads
from bot.testing.desk import Desk
from bot.testing.shelf import appearing
from bot.testing.sources import LayerSource, SourceProvider
from bot.testing.standing import Roster
from bot.testing.trees import BadSource
from runners import protocol
from runners.ledger import Opened, Side
from runners.protocol import LfsRequest, PackRequest, Poll, Problem, Receipt, Result, Step, Wire, Work

MAX_POLL_BYTES = 1 << 20
SILENT_SECONDS = 60
MOST_POLL_VALUES, MOST_RESULT_VALUES = 50_000, 4_000_000
Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]


async def _next_chunk(request: web.Request) -> bytes:
    try:
        async with asyncio.timeout(SILENT_SECONDS):
            return await request.content.readany()
    except TimeoutError:
        # Not 408, which a runner takes as final: it may be we who stood still.
        raise web.HTTPServiceUnavailable(text="The upload stalled. Send it again.") from None


async def _chunks(request: web.Request, limit: int) -> AsyncIterator[bytes]:
    size = 0
    while chunk := await _next_chunk(request):
        size += len(chunk)
        if (most := max(size, request.content_length or 0)) > limit:
            raise web.HTTPRequestEntityTooLarge(limit, most)
        yield chunk


async def _body(request: web.Request, limit: int) -> bytes:
    return b"".join([chunk async for chunk in _chunks(request, limit)])


def _parse[Message: Wire](model: type[Message], body: bytes, most_values: int) -> Message:
    # A value of two bytes takes a hundred or more once it is parsed.
    if (values := sum(map(body.count, (b",", b"[", b"{")))) > most_values:
        raise web.HTTPRequestEntityTooLarge(most_values, values, text=f"It has more than {most_values:,} values.")
    try:
        return model.model_validate_json(body)
    except ValidationError as error:
        first = error.errors()[0]
        raise web.HTTPBadRequest(text=f"{'.'.join(map(str, first['loc']))[:200]}: {first['msg']}") from None


def _json(message: Wire) -> web.Response:
    return web.json_response(text=message.model_dump_json())


def _file(path: Path) -> web.FileResponse:
    with suppress(FileNotFoundError):
        os.utime(path)
    return web.FileResponse(path, headers={"Content-Type": "application/octet-stream"})


@contextmanager
def _translate_source_errors() -> Iterator[None]:
    """422 blames the tree. 424 is an infrastructure failure, which the runner does not retry by itself."""
    try:
        yield
    except BadSource as error:
        raise web.HTTPUnprocessableEntity(text=str(error)) from None
    except (GitError, OSError) as error:
        raise web.HTTPFailedDependency(text=f"The bot could not get the code: {error}") from None


class RunnerApi:
    def __init__(
        self,
        desk: Desk,
        sources: SourceProvider,
        build_reads: BuildReads,
        token: Callable[[], str | None],
        hold_seconds: float,
    ) -> None:
        self._desk, self._board, self._sources, self._build_reads = desk, desk.board, sources, build_reads
        self._token, self._hold_seconds = token, hold_seconds

    def routes(self) -> list[web.AbstractRouteDef]:
        attempt, task = "/attempts/{attempt:[0-9a-f]+}", "/tasks/{index:[0-9]{1,3}}"
        layer = attempt + "/layers/{layer:[0-9]{1,6}}"
        table = [
            ("POST", "/poll", self._poll),
            ("GET", f"{attempt}/source", self._source),
            ("POST", f"{layer}/pack", self._send_pack),
            ("POST", f"{layer}/lfs", self._fetch_lfs_objects),
            ("GET", f"{layer}/lfs/{{oid:[0-9a-f]{{64}}}}", self._send_lfs_object),
            ("GET", f"{attempt}/product", self._get_product),
            ("PUT", f"{attempt}/product", self._put_product),
            ("PUT", f"{attempt}{task}/log/{{offset:[0-9]{{1,12}}}}", self._log),
            ("PUT", f"{attempt}{task}/result", self._result),
        ]
        return [
            web.route(method, f"/runner/{{version}}{path}", self._guard(handler)) for method, path, handler in table
        ]

    def _guard(self, handler: Handler) -> Handler:
        async def guarded(request: web.Request) -> web.StreamResponse:
            if not (token := self._token()):
                raise web.HTTPUnauthorized(text="The bot accepts no runners: set `server.runner_token` in its config.")
            given = request.headers.get("Authorization", "").encode(errors="replace")
            if not hmac.compare_digest(given, f"Bearer {token}".encode()):
                raise web.HTTPUnauthorized(text="Set DUKOU_RUNNER_TOKEN to the bot's `server.runner_token`.")
            if request.match_info["version"] != f"v{protocol.VERSION}":
                raise web.HTTPUpgradeRequired(
                    text=f"The bot speaks version {protocol.VERSION} of the protocol. Install the bot's dukou here."
                )
            if "Content-Encoding" in request.headers:
                raise web.HTTPUnsupportedMediaType(text="Send the body without a Content-Encoding.")
            try:
                return await handler(request)
            except leasing.LeaseLost:
                raise web.HTTPGone(text="The attempt is over.") from None

        return guarded

    def _held(self, request: web.Request) -> Lease:
        return leasing.held(self._board, request.match_info["attempt"], request.headers.get("Dukou-Session", ""))

    async def _lease(self, request: web.Request) -> Lease:
        async def find() -> Lease:
            return self._held(request)

        return await self._board.change(find)

    async def _poll(self, request: web.Request) -> web.Response:
        poll = _parse(Poll, await _body(request, MAX_POLL_BYTES), MOST_POLL_VALUES)
        await self._desk.redis.zadd(SEEN, {poll.offer.id: time.time()})

        await self._desk.change(lambda now: Roster(self._desk).check_in(poll, now))
        checked_in = self._board.runners.get(poll.offer.id)

        def has_no_news() -> bool:
            same_standing = self._board.runners.get(poll.offer.id) == checked_in
            return same_standing and leasing.work_for(self._board, poll) == Work()

        with suppress(TimeoutError):
            async with asyncio.timeout(self._hold_seconds):
                while poll.hold and not self._desk.closing and has_no_news():
                    await self._board.next_change.wait()

        # What was seen above may belong to a transaction that has not been stored yet.
        async def stored_work() -> Work:
            return leasing.work_for(self._board, poll)

        return _json(await self._board.change(stored_work))

    async def _get_run(self, lease: Lease) -> tuple[Opened, Side]:
        """Return the lease's run, and the revision that its job checks out."""
        if not (planner := await self._board.change(lambda: self._board.planner(lease.run))):
            raise leasing.LeaseLost
        return planner.ledger.opened, planner.side(lease.job.orders[0].task)

    async def _get_layer(self, request: web.Request) -> LayerSource:
        layers = await self._sources.get_layers(*await self._get_run(await self._lease(request)))
        if (index := int(request.match_info["layer"])) >= len(layers):
            raise web.HTTPNotFound(text=f"This job has no layer {index}.")
        return layers[index]

    async def _source(self, request: web.Request) -> web.Response:
        with _translate_source_errors():
            return _json(await self._sources.get_source(*await self._get_run(await self._lease(request))))

    async def _send_pack(self, request: web.Request) -> web.StreamResponse:
        held_commits = _parse(PackRequest, await _body(request, MAX_POLL_BYTES), MOST_POLL_VALUES).held_commits
        with _translate_source_errors():
            pack = self._sources.stream_pack(await self._get_layer(request), held_commits)
            first_chunk = await anext(pack)
        response = web.StreamResponse(headers={"Content-Type": "application/octet-stream"})
        # After the first chunk the status cannot change. The runner's git rejects a truncated pack.
        async with aclosing(pack):
            with suppress(GitError, ConnectionError):
                await response.prepare(request)
                await response.write(first_chunk)
                async for chunk in pack:
                    await response.write(chunk)
        return response

    async def _fetch_lfs_objects(self, request: web.Request) -> web.Response:
        pointers = _parse(LfsRequest, await _body(request, MAX_POLL_BYTES), MOST_POLL_VALUES).pointers
        with _translate_source_errors():
            await self._sources.fetch_lfs_objects(await self._get_layer(request), pointers)
        return web.Response()

    async def _send_lfs_object(self, request: web.Request) -> web.FileResponse:
        with _translate_source_errors():
            return _file(self._sources.get_lfs_path(await self._get_layer(request), request.match_info["oid"]))

    async def _get_product(self, request: web.Request) -> web.FileResponse:
        if not (product := (await self._lease(request)).job.product):
            raise web.HTTPNotFound(text="This job has no build.")
        return _file(self._desk.shelf.products / product)

    async def _put_product(self, request: web.Request) -> web.Response:
        lease = await self._lease(request)
        if lease.open_tasks[0].step is not Step.BUILD:
            raise web.HTTPNotFound(text="This job is not a build.")
        with appearing(self._upload(lease)) as draft, draft.open("wb") as file:
            async for chunk in _chunks(request, protocol.MAX_ARCHIVE_BYTES):
                await asyncio.to_thread(file.write, chunk)
        await asyncio.to_thread(self._desk.shelf.enforce_size_limit)
        return web.Response()

    async def _log(self, request: web.Request) -> web.Response:
        lease, index, offset = await self._lease(request), *(int(request.match_info[n]) for n in ("index", "offset"))
        if index != lease.reported:
            raise web.HTTPConflict(text="That task is not running.")
        chunk = await _body(request, min(protocol.MAX_LOG_CHUNK, protocol.MAX_LOG_BYTES - offset))
        return web.Response(text=str(self._desk.shelf.append_log(lease.secret, lease.log_name(index), offset, chunk)))

    async def _result(self, request: web.Request) -> web.Response:
        lease, index = await self._lease(request), int(request.match_info["index"])
        body = await _body(request, protocol.MAX_RESULT_BYTES)
        result = _parse(Result, body, MOST_RESULT_VALUES)
        if index == lease.reported:
            with appearing(self._desk.shelf.logs / lease.secret / f"{lease.log_name(index)}.json") as draft:
                draft.write_bytes(body)
            if result.footprint:
                self._desk.footprints.put(result.footprint)
            if result.build_reads is not None and lease.open_tasks[0].step is Step.BUILD:
                opened, side = await self._get_run(lease)
                if side is (opened.trusted or opened.base):
                    await self._build_reads.record(opened, side, result.build_reads)

        async def record(now: float) -> bool:
            lease = self._held(request)
            if index > lease.reported:
                raise web.HTTPConflict(text="An earlier task has no result yet.")
            return index < lease.reported or await leasing.accept(self._board, lease, self._kept(lease, result), now)

        return _json(Receipt(go_on=await self._desk.change(record)))

    def _upload(self, lease: Lease) -> Path:
        return self._desk.shelf.products / f".{lease.job.attempt}"

    def _kept(self, lease: Lease, result: Result) -> Result:
        """An uploaded product counts only once its attempt has reported success."""
        task, shelf = lease.open_tasks[0], self._desk.shelf
        if task.step is not Step.BUILD or result.failed:
            return result
        with suppress(FileNotFoundError):
            self._upload(lease).replace(shelf.products / task.name)
        lost = Result(problem=Problem.MACHINE, headline="The build's product did not reach the bot.")
        return result if task.name in shelf.built() else lost
