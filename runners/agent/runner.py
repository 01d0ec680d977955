"""`dukou runner`: dial in, take jobs, and drain when told to stop."""

import asyncio
import itertools
import secrets
import signal
import time
from contextlib import suppress

import aiohttp
import structlog

from runners.agent.client import Client, HttpCourier, IdentityTaken
from runners.agent.executor import run_job
from runners.agent.host import Host, HostOptions, open_host
from runners.protocol import Job, Offer, Poll, Work

log = structlog.get_logger()

ARCHIVE_SECONDS = 24 * 3600
GOODBYE_SECONDS = 1


class Runner:
    def __init__(self, host: Host, client: Client, name: str, session: str) -> None:
        self._host, self._client, self._name, self._session = host, client, name, session
        self._refresh_platforms()
        self._jobs: dict[str, asyncio.Task[None]] = {}
        self._cancelled: set[str] = set()
        self._serials, self._news = itertools.count(), asyncio.Event()
        self._draining = self._quitting = False

    def _refresh_platforms(self) -> None:
        for name in self._host.environments:
            self._host.refresh_platform(name)

    def _offer(self) -> Offer:
        return Offer(
            id=self._host.seat.id,
            session=self._session,
            name=self._name,
            slots=self._host.slots(),
            environments=self._host.platforms,
            shares_network=self._host.launcher.sandbox.shares_network,
            draining=self._draining,
        )

    async def _poll(self, *, hold: bool = True) -> Work:
        offer, running, cancelled = self._offer(), tuple(self._jobs), tuple(self._cancelled)
        poll = Poll(offer=offer, serial=next(self._serials), running=running, cancelled=cancelled, hold=hold)
        try:
            return await self._client.poll(poll)
        except IdentityTaken:
            if self._host.seat.id == offer.id:
                log.warning("another runner has this one's identity, from a copied work folder; taking a new one")
                self._host.seat.renew_identity()
            return await self._poll(hold=False)

    async def _announce(self) -> None:
        await self._poll(hold=False)

    def stop(self) -> None:
        """The first call lets each running file finish; the second ends them."""
        log.info("ending the running jobs" if self._draining else "draining; signal again to end running jobs at once")
        self._quitting, self._draining = self._draining, True
        self._news.set()

    def _start(self, job: Job) -> None:
        log.info("job", soc=job.soc, slots=job.slots, work=[f"{o.task.step} {o.task.name}" for o in job.orders])

        def ended(task: asyncio.Task[None]) -> None:
            if not task.cancelled() and task.exception():
                log.error("a job could not be reported", error=repr(task.exception()))
            del self._jobs[job.attempt]
            if job.attempt in self._cancelled or self._draining:
                self._cancelled.discard(job.attempt)
                self._news.set()

        courier = HttpCourier(self._client, self._host, job, self._announce)
        self._jobs[job.attempt] = asyncio.create_task(run_job(self._host, job, courier))
        self._jobs[job.attempt].add_done_callback(ended)

    def _cancel(self, attempt: str) -> None:
        if attempt in self._jobs and attempt not in self._cancelled:
            self._cancelled.add(attempt)
            self._jobs[attempt].cancel()

    def _free_disk(self) -> None:
        short = self._host.short_of_disk
        if short:
            self._host.workspaces.shrink(0)
        for archive in self._host.seat.archives.iterdir():
            if time.time() - archive.stat().st_mtime > (600 if short else ARCHIVE_SECONDS):
                self._host.seat.discard(archive)

    async def _check_sandbox(self) -> None:
        launcher = self._host.launcher
        if launcher.trouble:
            log.error("taking no job until the sandbox starts again", why=launcher.trouble)
            await launcher.examine(next(iter(self._host.environments.values())))

    async def _watch_host(self, seconds: float) -> None:
        while True:
            offer = self._offer()
            await asyncio.sleep(seconds)
            try:
                await self._check_sandbox()
                await self._host.devices.check()
                self._free_disk()
                self._refresh_platforms()
            except OSError as error:
                log.error("could not check the host", error=str(error))
            if self._offer() != offer:
                self._news.set()

    async def _next_work(self) -> Work:
        """Poll, and give up early if there is news to tell. What the bot had sent, it sends again."""
        self._news.clear()
        polling, news = asyncio.create_task(self._poll()), asyncio.create_task(self._news.wait())
        try:
            await asyncio.wait([polling, news], return_when=asyncio.FIRST_COMPLETED)
            if polling.done() and polling.result() == Work():
                # A bot that is shutting down answers at once.
                await asyncio.wait([news], timeout=0.05)
            return polling.result() if polling.done() else Work()
        finally:
            polling.cancel()
            news.cancel()

    async def serve(self, check_seconds: float) -> None:
        watching = asyncio.create_task(self._watch_host(check_seconds))
        try:
            while not self._quitting and (self._jobs or not self._draining):
                work = await self._next_work()
                for attempt in work.cancel:
                    self._cancel(attempt)
                for job in () if self._draining else work.jobs:
                    self._start(job)
        finally:
            watching.cancel()
            for attempt in self._jobs:
                self._cancel(attempt)
            await asyncio.gather(watching, *self._jobs.values(), return_exceptions=True)
        with suppress(TimeoutError):
            await asyncio.wait_for(self._announce(), GOODBYE_SECONDS)


async def run(options: HostOptions, server: str, token: str, name: str, check_seconds: float) -> None:
    """Raises SetupError if the host cannot run jobs, or the bot refuses it."""
    session = secrets.token_hex(16)
    async with open_host(options) as host, aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http:
        if not options.sandboxed:
            log.warning("there is no sandbox: tests can do all that this user can")
        for doubt in host.devices.doubts:
            log.warning(doubt)
        for slot in host.slots():
            if slot.trouble:
                log.warning("a slot is drained", slot=f"{slot.soc}:{slot.id}", why=slot.trouble)
        runner = Runner(host, Client(http, server, token, session), name, session)
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, runner.stop)
        log.info("runner ready", server=server, slots=[f"{slot.soc}:{slot.id}" for slot in host.slots()])
        await runner.serve(check_seconds)
