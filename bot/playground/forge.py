import itertools
import re
import secrets
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Self, get_args

from aiohttp import web

from bot.playground.changes import Files
from bot.playground.cla import ClaService
from bot.playground.dialects import DIALECTS
from bot.playground.hooks import Delivery, Hook, HookMode, Hooks, Order
from bot.playground.lfs import LfsServer
from bot.playground.quirks import Quirks
from bot.playground.repo import Repo
from bot.playground.smart_http import SmartHttp
from bot.playground.traffic import Call, Fault, How, Traffic

LARGEST_PUSH = 2**30


class Playground:
    """A forge and a CLA service on loopback, with their repositories under `root`. The token is the bot's."""

    def __init__(
        self, root: Path, kind: str = "gitcode", bot_login: str = "dukou-bot", clock: Callable[[], float] = time.time
    ) -> None:
        self.root = root.resolve()
        self.kind = kind
        self.bot_login = bot_login
        self.clock = clock
        self.token = f"token-{secrets.token_hex(12)}"
        self.webhook_secret = f"secret-{secrets.token_hex(12)}"
        self.web_url = ""
        self.repos: dict[str, Repo] = {}
        self.deleted_users: set[str] = set()
        self.login_reuse_counts = Counter[str]()
        self.logins_by_email: dict[str, str] = {}
        """Addresses that accounts have besides LOGIN@example.com."""
        self.calls: list[Call] = []
        self.git_requests = 0
        self.cla = ClaService()
        self._smart_http = SmartHttp(self, self.root / ".hooks")
        self.lfs = LfsServer(self._smart_http.open_repo)
        self.hooks = Hooks(self)
        self.traffic = Traffic(self)
        self.dialect = DIALECTS[kind](self)
        self.quirks = Quirks(logs_pushes=self.dialect.logs_pushes)
        self.pages: list[web.RouteDef] = []
        """What a browser is shown. They are to be added before the playground is entered."""
        self._offset = 0.0
        self._ids = itertools.count(1_000_001)
        self._stack = AsyncExitStack()

    async def __aenter__(self) -> Self:
        api = web.Application(middlewares=[self.traffic.middleware])
        api.add_routes(self.dialect.web_routes())
        site = web.Application(client_max_size=LARGEST_PUSH)
        site.add_subapp(self.dialect.api_path, api)
        site.add_routes([*self._smart_http.routes(), *self.lfs.routes()])
        site.add_routes(self.pages)
        self._stack.push_async_callback(self.hooks.close)
        self.web_url = await self._listen(site)
        self.cla.url = await self._listen(self.cla.app())
        return self

    async def __aexit__(self, *error: object) -> None:
        self.traffic.closing = True
        await self._stack.aclose()

    async def _listen(self, app: web.Application) -> str:
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=2)
        await runner.setup()
        self._stack.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        return f"http://127.0.0.1:{runner.addresses[0][1]}"

    @property
    def api_url(self) -> str:
        return self.web_url + self.dialect.api_path

    @property
    def deliveries(self) -> list[Delivery]:
        """The webhooks that have been sent, whether or not they arrived."""
        return self.hooks.sent

    def now(self) -> float:
        return self.clock() + self._offset

    def advance(self, seconds: float) -> None:
        self._offset += seconds

    def next_id(self) -> int:
        """Comments and log entries share one rising sequence."""
        return next(self._ids)

    async def create_repo(self, name: str, files: Files | None = None, default_branch: str = "master") -> Repo:
        repo = Repo(self, name, self.root / f"{name}.git", default_branch)
        await repo.commit(files or {}, message="Initial commit")
        self.repos[name] = repo
        return repo

    def find_repo(self, owner: str, slug: str) -> Repo | None:
        wanted = f"{owner}/{slug}".lower()
        return next((repo for name, repo in self.repos.items() if name.lower() == wanted), None)

    def send_hooks_to(self, url: str, mode: HookMode = "signature") -> None:
        """Set the one hook for all repositories, which is in no repository's own list. Held deliveries follow it."""
        hook = self.hooks.for_all_repos or Hook(self.next_id(), url, self.webhook_secret, mode, self.now())
        hook.url, hook.mode, hook.secret = url, mode, self.webhook_secret
        self.hooks.for_all_repos = hook

    async def hooks_sent(self) -> None:
        await self.hooks.drain()

    async def release_hooks(self, order: Order | None = None) -> None:
        """Send the held webhooks one by one. `order` returns the ones to send, or changes the list in place."""
        await self.hooks.release(order)

    def reassign_login(self, login: str) -> None:
        """Give `login` to a new account. What the login wrote earlier shows the new id too."""
        self.login_reuse_counts[login] += 1

    def get_account_name(self, login: str) -> str:
        """Return the string from which the id of the account that has `login` is derived."""
        return login + "'" * self.login_reuse_counts[login]

    def fail_next(
        self,
        method: str,
        path_regex: str,
        how: How,
        times: int = 1,
        then: Callable[[], Awaitable[object]] | None = None,
    ) -> None:
        """Spoil the next REST calls in whose path the expression is found.

        With "503" and "429" (which asks for a second's wait) the call is not carried out. With the rest it is, and
        the reply is cut off ("lost"), never sent ("hang"), an error ("502", "error_in_200") or as usual ("ok").
        `then` runs just before the reply.
        """
        if how not in get_args(How):
            raise ValueError(f"Unknown fault {how!r}. Choose from {', '.join(get_args(How))}.")
        self.traffic.faults.append(Fault(method.upper(), re.compile(path_regex), how, times, then))
