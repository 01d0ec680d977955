"""What all work shares: the settings, the store, and a handle on each forge and repository."""

import hashlib
import re
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import aiohttp
from redis.asyncio import Redis

from bot.cla import ClaService
from bot.config import Config, RepoSettings
from bot.errors import UserError
from bot.forges.base import Forge, open_forge
from bot.forges.budget import Budget
from bot.forges.settings import ForgeSettings
from bot.git.mirror import Mirror
from bot.git.process import Git, Remote
from bot.merging.queue import MergeQueue
from bot.programs import ensure_git
from bot.store.accounts import AccountStore
from bot.store.cell import Cell
from bot.store.connection import open_store
from bot.store.keys import key
from bot.store.pulls import PullStore
from bot.store.wakeups import Need, Wakeups
from bot.testing.service import TestService
from bot.testing.shelf import Shelf
from bot.testing.submodules import Submodules


class Site:
    """One entry of `forges`."""

    def __init__(self, bot: Bot, name: str, settings: ForgeSettings) -> None:
        self.bot, self.name = bot, name
        self.wakeups = Wakeups(bot.redis, name)
        self.logs_pushes = Cell(bot.redis, bool, "forge", name, "logs-pushes")
        self.accounts = AccountStore(bot.redis, name)
        self.login = ""
        """Ours, once the forge has told us."""
        self.mirrors: dict[str, Mirror] = {}
        self._names = key("forge", name, "repositories")
        self.configure(settings)

    def configure(self, settings: ForgeSettings) -> None:
        self.forge = self.opener = self._client(settings)
        if settings.sync_token:
            self.opener = self._client(settings.model_copy(update={"token": settings.sync_token}))

    def _client(self, settings: ForgeSettings) -> Forge:
        account = hashlib.sha256(f"{settings.api_url} {settings.token.get_secret_value()}".encode()).hexdigest()[:16]
        budget = Budget(self.bot.redis, account, settings.calls_per_minute, settings.calls_per_hour)
        return open_forge(settings, self.bot.session, budget)

    def mirror(self, name: str) -> Mirror:
        if (folded := name.lower()) not in self.mirrors:
            path = self.bot.mirror_path(f"{self.name}/{folded}")
            self.mirrors[folded] = Mirror(path, lambda: self.forge.remote(name))
        return self.mirrors[folded]

    async def repair_mirror(self, path: Path | None) -> None:
        for mirror in [mirror for mirror in self.mirrors.values() if mirror.git.path == path]:
            await mirror.repair()

    def repo(self, name: str) -> Repo | None:
        settings = self.bot.config.repo(self.name, name)
        return Repo(self, settings) if settings else None

    async def spelling(self, name: str) -> str:
        """Subjects are in lower case, and a forge may not be."""
        return str(await self.bot.redis.hget(self._names, name.lower()) or name)

    async def remember(self, name: str) -> bool:
        """Whether the repository is new to us."""
        return bool(await self.bot.redis.hset(self._names, name.lower(), name))

    async def forget(self, name: str) -> None:
        await self.bot.redis.hdel(self._names, name.lower())

    async def known_repositories(self) -> list[str]:
        return [str(name) for name in await self.bot.redis.hvals(self._names)]

    def began(self, entry: str) -> Cell[float]:
        """When an entry of `repos` was first served."""
        return Cell(self.bot.redis, float, "forge", self.name, "began", entry.lower())


@dataclass(frozen=True, slots=True)
class Repo:
    site: Site
    settings: RepoSettings

    @property
    def name(self) -> str:
        return self.settings.name

    @property
    def id(self) -> str:
        return f"{self.site.name}/{self.name.lower()}"

    @property
    def bot(self) -> Bot:
        return self.site.bot

    @property
    def forge(self) -> Forge:
        return self.site.forge

    @property
    def mirror(self) -> Mirror:
        return self.site.mirror(self.name)

    @property
    def pulls(self) -> PullStore:
        return PullStore(self.bot.redis, self.id)

    def pull_id(self, number: int) -> str:
        return f"{self.id}#{number}"

    def pull_url(self, number: int) -> str:
        return self.forge.settings.pull_url(self.name, number)

    async def tell(self, number: int, name: str, body: str) -> None:
        """Have a comment posted on a merged PR, once for each name."""
        await self.pulls.leave_message(number, name, body)
        await self.wake(number)

    def queue(self, branch: str) -> MergeQueue:
        return MergeQueue(self.bot.redis, self.id, branch)

    async def wake(self, *what: int | str, need: Need = Need.NOTHING, delay: float = 0) -> None:
        await self.site.wakeups.wake(*(f"{self.name.lower()}#{each}" for each in what), need=need, delay=delay)

    async def began(self) -> float:
        entries = (self.name, f"{self.name.partition('/')[0]}/*")
        times = [began for entry in entries if (began := await self.site.began(entry).get())]
        return min(times, default=time.time())


class Bot:
    def __init__(self, config: Config, redis: Redis, session: aiohttp.ClientSession) -> None:
        self.config, self.redis, self.session = config, redis, session
        self.mirrors = config.server.data_dir / "mirrors"
        self.sites = {name: Site(self, name, settings) for name, settings in config.forges.items()}
        self.cla = ClaService(redis, session)
        self.submodules = Submodules(Shelf(config.server.data_dir, self._get_max_cache_bytes), self._remote_for)
        self.tests = TestService(
            redis,
            config.server.data_dir,
            runner_token=self._runner_token,
            public_url=lambda: self.config.server.public_url,
            max_cache_bytes=self._get_max_cache_bytes,
            wake=self._wake_pull,
            remote_for=self._remote_for,
            mirror_of=lambda repo_id: Git(self.mirror_path(repo_id)),
        )

    def configure(self, config: Config) -> None:
        before, self.config = self.config, config
        self.sites = {name: self.sites.get(name) or Site(self, name, forge) for name, forge in config.forges.items()}
        for name, settings in config.forges.items():
            if settings != before.forges.get(name, settings):
                self.sites[name].configure(settings)

    async def repo(self, repo_id: str) -> Repo | None:
        forge, _, name = repo_id.partition("/")
        site = self.sites.get(forge)
        return site.repo(await site.spelling(name)) if site else None

    async def has_served(self) -> bool:
        began = [await self.sites[entry.forge].began(entry.name).get() for entry in self.config.repos]
        return not began or any(began)

    def find_repo(self, name: str, forge: str | None) -> Repo:
        """For the CLI, where the forge is named only if it must be."""
        found = [repo for site in self.sites.values() if forge in (None, site.name) and (repo := site.repo(name))]
        if not found:
            raise UserError(f"{name} is not among the `repos` of the settings{f' for {forge}' if forge else ''}.")
        if len(found) > 1:
            raise UserError(f"{name} is on {' and '.join(repo.site.name for repo in found)}. Choose one with --forge.")
        return found[0]

    def mirror_path(self, repo_id: str) -> Path:
        return self.mirrors / f"{repo_id}.git"

    def _get_max_cache_bytes(self) -> int:
        return int(self.config.server.max_cache_gb * (1 << 30))

    def _runner_token(self) -> str | None:
        token = self.config.server.runner_token
        return token.get_secret_value() if token else None

    async def _wake_pull(self, pull_id: str) -> None:
        forge, _, subject = pull_id.partition("/")
        if site := self.sites.get(forge):
            await site.wakeups.wake(subject)

    async def _remote_for(self, url: str) -> Remote:
        """A token goes only to its own forge."""
        for site in self.sites.values():
            pattern = re.escape(site.forge.settings.web_url) + r"/(\w[\w.-]*/\w[\w.-]*?)(?:\.git)?/?"
            if found := re.fullmatch(pattern, url, re.ASCII):
                return await site.forge.remote(found[1])
        return Remote(url)


@asynccontextmanager
async def open_bot(config: Config, *, as_guest: bool) -> AsyncIterator[Bot]:
    try:
        config.server.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        (config.server.data_dir / "mirrors").mkdir(exist_ok=True)
    except OSError as error:
        raise UserError(
            f"Cannot use {error.filename}: {error.strerror}. Change `server.data_dir`, or its owner."
        ) from None
    await ensure_git()
    # No limit on connections: a forge that hangs must not use up those of the others.
    connector = aiohttp.TCPConnector(limit=0)
    async with (
        aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar()) as session,
        open_store(config, as_guest=as_guest) as redis,
    ):
        yield Bot(config, redis, session)
