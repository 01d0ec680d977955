"""The running bot: a web server, a worker per forge, the upkeep of test runs, and pruning."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import structlog
from aiohttp import web

from bot.config import Config
from bot.context import Bot, open_bot
from bot.errors import UserError
from bot.pruning.sweep import keep_pruning
from bot.reconcile.poll import ensure_baseline
from bot.tasks import cancel_all
from bot.web.app import build_app
from bot.worker import Worker

log = structlog.get_logger()

STALLED_SECONDS = 30
BASELINE_SECONDS = 5


class Service:
    def __init__(self, bot: Bot) -> None:
        self.bot = bot
        self.url = ""
        self._workers: dict[str, tuple[Worker, asyncio.Task[None]]] = {}
        self._upkeep = asyncio.create_task(bot.tests.keep_house())
        self._pruning = asyncio.create_task(keep_pruning(bot))

    async def reload(self, config: Config) -> None:
        fixed = ("listen", "data_dir", "redis_url")
        if changed := [name for name in fixed if getattr(config.server, name) != getattr(self.bot.config.server, name)]:
            raise UserError(f"server.{changed[0]} cannot change while the bot runs. Restart it, or undo that change.")
        self.bot.configure(config)
        await self.start_work()

    async def start_work(self) -> None:
        sites, named = self.bot.sites, []
        for entry in self.bot.config.repos:
            site = sites[entry.forge]
            await site.began(entry.name).set(time.time(), only_if_absent=True)
            if repo := site.repo(entry.name):
                await site.remember(repo.name)
                named.append(repo)
            else:
                await site.wakeups.wake(f"{entry.name.partition('/')[0].lower()}#list")
        # What happens once we answer on our port is new. If a forge is slow, its first poll tells old from new.
        with suppress(TimeoutError):
            async with asyncio.timeout(BASELINE_SECONDS):
                await asyncio.gather(*map(ensure_baseline, named), return_exceptions=True)
        for name in self._workers.keys() - sites.keys():
            await cancel_all([self._workers.pop(name)[1]])
        for name, site in sites.items():
            await site.wakeups.wake(*(f"{repo.lower()}#poll" for repo in await site.known_repositories()))
            if name not in self._workers:
                worker = Worker(site)
                self._workers[name] = worker, asyncio.create_task(worker.run())

    def stalled(self) -> list[str]:
        late = time.monotonic() - STALLED_SECONDS
        names = [name for name, (worker, task) in self._workers.items() if task.done() or worker.alive_at < late]
        return [*names, "test runs"] if self._upkeep.done() else names

    async def stop(self) -> None:
        await cancel_all([self._upkeep, self._pruning, *(task for _, task in self._workers.values())])


@asynccontextmanager
async def serving(config: Config) -> AsyncIterator[Service]:
    async with open_bot(config, as_guest=False) as bot:
        service = Service(bot)
        server = web.AppRunner(build_app(bot, service.stalled), access_log=None, shutdown_timeout=0.1)
        try:
            if not config.server.redis_url:
                for site in bot.sites.values():
                    await site.wakeups.end_leases()
            await server.setup()
            await service.start_work()
            try:
                await web.TCPSite(server, config.server.host, config.server.port).start()
            except OSError as error:
                raise UserError(
                    f"Cannot listen on {config.server.listen}: {error.strerror}. Change `server.listen`."
                ) from None
            service.url = f"http://{config.server.host}:{server.addresses[0][1]}"
            log.info("serving", url=service.url)
            yield service
        finally:
            await service.stop()
            await server.cleanup()
