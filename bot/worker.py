"""Taking wake-ups and running what they stand for. Each forge has its own worker, so that none stalls another."""

import asyncio
import time
from contextlib import suppress

import structlog
from redis.exceptions import RedisError

from bot import metrics
from bot.context import Site
from bot.errors import Later
from bot.forges.base import ForgeError
from bot.git.mirror import Denied, MissingRef, Unreachable
from bot.git.process import GitError
from bot.pruning.sweep import note_poll
from bot.recent import Recent
from bot.reconcile.branches import watch_branches
from bot.reconcile.poll import list_repositories, poll
from bot.reconcile.recheck import check_signatures
from bot.reconcile.reconcile import reconcile
from bot.store.wakeups import LEASE_SECONDS, Again, Lease, LeaseLost, Need
from bot.tasks import cancel_all

log = structlog.get_logger()

MOST_AT_ONCE = 16
LOOK_EVERY_SECONDS = 0.2
BACKOFF_SECONDS = (0.5, 1, 2, 4, 8, 15, 30, *[60] * 10, 300, 600)
FAILURES_TO_STEP_ASIDE = 5
MOST_FAILING = 50_000
UNSERVED_SECONDS = 600


class Worker:
    def __init__(self, site: Site) -> None:
        self.site = site
        self.alive_at = time.monotonic()
        self._failures = Recent[int](MOST_FAILING)
        self._running: set[asyncio.Task[None]] = set()

    async def run(self) -> None:
        wakeups = self.site.wakeups
        try:
            while True:
                self.alive_at = time.monotonic()
                wakeups.stirred.clear()
                with suppress(RedisError):
                    while len(self._running) < MOST_AT_ONCE and (lease := await wakeups.claim()):
                        task = asyncio.create_task(self._hold(lease))
                        self._running.add(task)
                        task.add_done_callback(self._running.discard)
                with suppress(TimeoutError):
                    async with asyncio.timeout(LOOK_EVERY_SECONDS):
                        await wakeups.stirred.wait()
        finally:
            await cancel_all(self._running)

    async def _hold(self, lease: Lease) -> None:
        """Keep the lease while the work lasts. If the store cannot be told of the end, the lease runs out instead."""
        structlog.contextvars.bind_contextvars(forge=self.site.name, subject=lease.subject)
        work = asyncio.create_task(self._attempt(lease))
        again: Again | None = Again(0, lease.need | Need.EVERYTHING)
        try:
            with suppress(RedisError):
                while not (await asyncio.wait([work], timeout=LEASE_SECONDS / 5))[0]:
                    if not await self.site.wakeups.renew(lease):
                        return
                again = work.result()
        finally:
            await cancel_all([work])
            with suppress(RedisError):
                await self.site.wakeups.release(lease, again)

    async def _attempt(self, lease: Lease) -> Again | None:
        name, _, what = lease.subject.partition("#")
        outcome = "failed"
        try:
            again = await self._work(name, what, lease)
            self._failures.drop(lease.subject)
            outcome = "done"
            return again
        except Later as later:
            log.info("postponed", reason=str(later), seconds=round(later.seconds, 1))
            outcome = "postponed"
            return Again(later.seconds, lease.need | Need.EVERYTHING)
        except (ForgeError, Unreachable, Denied, MissingRef, RedisError, LeaseLost) as error:
            log.warning("failed, and will be tried again", cause=str(error))
        except GitError as error:
            log.warning("git failed, and will be tried again", cause=str(error))
            with suppress(OSError):
                await self.site.repair_mirror(error.path)
        except Exception:
            log.exception("failed, and will be tried again")
        finally:
            metrics.TASKS.labels(self.site.name, "pull" if what.isdigit() else what.partition("/")[0], outcome).inc()
        failures = self._failures.put(lease.subject, (self._failures.get(lease.subject) or 0) + 1)
        backoff = BACKOFF_SECONDS[:failures][-1]
        # A write may have happened without our knowing, so everything is read again.
        return Again(backoff, lease.need | Need.EVERYTHING)

    async def _work(self, name: str, what: str, lease: Lease) -> Again | None:
        if what == "list":
            return await list_repositories(self.site, name)
        if not (repo := self.site.repo(await self.site.spelling(name))):
            await self.site.forget(name)
            # It may have been left out of the settings by mistake, or another replica's may have it already.
            return Again(UNSERVED_SECONDS, lease.need)
        if what == "poll":
            again = await poll(repo)
            await note_poll(repo)
            return again
        if what == "branches":
            await watch_branches(repo)
            return None
        if what.startswith("cla/"):
            return await check_signatures(repo, int(what.removeprefix("cla/")))
        keeps_failing = (self._failures.get(lease.subject) or 0) >= FAILURES_TO_STEP_ASIDE
        return await reconcile(repo, int(what), lease, keeps_failing=keeps_failing)
