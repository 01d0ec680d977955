"""A bot, a store, a local forge and runners, driven in verbs that read like the PR.

Each verb sends real webhooks, and returns once the bot has nothing left to do.
"""

import asyncio
import inspect
import os
import re
import signal
import socket
import sys
from contextlib import AsyncExitStack, suppress

import aiohttp
import yaml
from redis.asyncio import Redis

from bot.config import load_config
from bot.playground import Playground
from bot.service import serving
from bot.store.embedded import running_store
from bot.store.wakeups import Wakeups

PATIENCE_SECONDS = float(os.environ.get("DUKOU_TEST_PATIENCE", 90))
REPO = "Ascend/gym"
RUNNER_TOKEN = "runner-secret-0123456789"
MODULES = [
    {"paths": ["."], "committers": ["wei"], "reviewers": ["lin", "zhao"]},
    {"paths": ["src/ops"], "committers": ["chen"], "reviewers": ["lin", "sun"]},
]
FILES = {
    "README.md": "# gym\n",
    "src/util.py": "".join(f"LINE_{n} = {n}\n" for n in range(20)),
    "src/ops/add.py": "def add(a, b):\n    return a + b\n",
    "tests/test_add.py": "from src.ops.add import add\n\n\ndef test_add():\n    assert add(1, 2) == 3\n",
    "pytest.ini": "[pytest]\npythonpath = .\naddopts = --disable-plugin-autoload\n",
}
ON_CPU = {"socs": ["cpu"]}
SIGNED = ["mei", "kai", "wei", "lin", "zhao", "chen", "sun"]


def rules_file(**rules):
    """`mei` writes most PRs and may run tests. `kai` is new here."""
    return {
        ".infra/dukou.yaml": yaml.safe_dump({"modules": MODULES, "trusted_authors": ["mei"], "tests": False, **rules})
    }


async def until(condition, seconds=PATIENCE_SECONDS, what=lambda: "the condition"):
    """Returns the condition's first true value."""
    try:
        async with asyncio.timeout(seconds):
            while True:
                found = condition()
                if found := await found if inspect.isawaitable(found) else found:
                    return found
                await asyncio.sleep(0.02)
    except TimeoutError as error:
        error.add_note(f"gave up waiting for {what()}")
        raise


class Patient:
    """Stands for an object of the playground, and waits for the bot after each of its verbs."""

    def __init__(self, world, thing):
        vars(self).update(world=world, raw=thing)

    def __setattr__(self, name, value):
        setattr(self.raw, name, value)

    def __getattr__(self, name):
        found = getattr(self.raw, name)
        if not inspect.iscoroutinefunction(found):
            return found

        async def verb(*args, **options):
            result = await found(*args, **options)
            await self.world.settle()
            return Patient(self.world, result) if name == "comment" else result

        return verb


class Pull(Patient):
    @property
    def bot_comments(self):
        return [comment for comment in self.raw.comments if comment.author == self.world.forge.bot_login]

    @property
    def status(self):
        bodies = [comment.body for comment in self.bot_comments if "PR Approval Progress" in comment.body]
        assert len(bodies) <= 1
        return bodies[0] if bodies else ""

    @property
    def table(self):
        """Each module's lgtm and approve counts, read as people's scripts read them."""
        rows = [line.split("|")[1:-1] for line in self.status.splitlines() if line.startswith("|")][2:]
        return {name.strip(): tuple(map(_count, cells)) for name, *cells in rows}

    async def review(self):
        """Every vote that any module needs."""
        for login, vote in (("lin", "/lgtm"), ("chen", "/approve"), ("wei", "/approve")):
            if self.raw.state == "open":
                await self.comment(vote, by=login)

    async def reaches(self, label):
        await until(lambda: label in self.raw.labels)
        await self.world.settle()

    async def lands(self):
        await until(lambda: self.raw.merged)
        await self.world.settle()


def _count(cell):
    return re.search(r"\((\d+/\d+)\)", cell)[1]


class World:
    def __init__(self, root, kind):
        self.root, self.kind = root, kind
        # While this socket is bound, the kernel gives the port to no other process. The bot can still listen on it.
        self._port_reservation = socket.socket()
        self._port_reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._port_reservation.bind(("127.0.0.1", 0))
        self.config_path, self.port = root / "config.yaml", self._port_reservation.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.service = self.process = self.wakeups = None
        self.source_directory = None
        """The checkout that `spawn` runs. Default: this one."""
        self._stack, self._bot_stack = AsyncExitStack(), AsyncExitStack()

    async def __aenter__(self):
        self.forge = await self._stack.enter_async_context(Playground(self.root / "forge", kind=self.kind))
        self.http = await self._stack.enter_async_context(aiohttp.ClientSession())
        self.forge.send_hooks_to(f"{self.url}/webhook/{self.kind}")
        for login in SIGNED:
            self.forge.cla.sign(f"{login}@example.com")
        cla = {"check_url": self.forge.cla.check_url, "sign_url": self.forge.cla.sign_url, "label_prefix": "ascend-cla"}
        self.settings = {
            "server": {"listen": f"127.0.0.1:{self.port}", "public_url": self.url, "runner_token": RUNNER_TOKEN},
            "forges": {self.kind: self.forge_settings(self.forge)},
            "repos": [{"forge": self.kind, "name": REPO, "cla": cla}],
        }
        return self

    async def __aexit__(self, *_):
        await self.stop_bot()
        await self._stack.aclose()
        self._port_reservation.close()

    @staticmethod
    def forge_settings(forge):
        addresses = {"api_url": forge.api_url, "web_url": forge.web_url}
        secrets = {"token": forge.token, "webhook_secret": forge.webhook_secret}
        limits = {"calls_per_minute": 100_000, "calls_per_hour": 1_000_000, "poll_seconds": 3600}
        return {"kind": forge.kind, **addresses, **secrets, **limits}

    async def create(self, files=(), **rules):
        self.repo = Patient(self, await self.forge.create_repo(REPO, files=FILES | rules_file(**rules) | dict(files)))

    async def begin(self, files=(), **rules):
        """A repository with these rules, the bot, and a runner if there are tests."""
        await self.create(files, **rules)
        await self.start_bot()
        if rules.get("tests") == ON_CPU:
            await self.start_runner()

    def write_config(self):
        self.config_path.write_text(yaml.safe_dump(self.settings))
        return self.config_path

    async def start_bot(self):
        self.service = await self._bot_stack.enter_async_context(serving(load_config(self.write_config())))
        self.wakeups = self.service.bot.sites[self.kind].wakeups
        await self.settle()

    async def start_bot_process(self):
        self.process = await self.spawn("serve", "--config", self.write_config())
        await until(self._is_healthy)
        store = self.settings["server"].get("redis_url") or await running_store(self.root / ".dukou" / "store")
        self.wakeups = Wakeups(await self._bot_stack.enter_async_context(Redis.from_url(store)), self.kind)
        await self.settle()

    async def _is_healthy(self):
        assert self.process.returncode is None, self.log
        with suppress(aiohttp.ClientError):
            async with self.http.get(f"{self.url}/healthz") as response:
                return response.ok

    async def stop_bot(self, how=signal.SIGTERM):
        self.wakeups = self.service = None
        await self._bot_stack.aclose()
        if self.process:
            await _end(self.process, how)
            self.process = None

    async def kill_bot(self):
        await self.stop_bot(signal.SIGKILL)

    @property
    def log(self):
        """What the processes printed."""
        return (self.root / "processes.log").read_text()

    async def spawn(self, *arguments, env=()):
        with (self.root / "processes.log").open("a") as log:
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-m", "bot", *map(str, arguments)),
                stdout=log,
                stderr=log,
                env=os.environ | dict(env),
                cwd=self.source_directory,
            )
        self._stack.push_async_callback(_end, process, signal.SIGKILL)
        return process

    async def start_runner(self, *arguments, env=()):
        arguments = arguments or ("--cpu-slots", 2, "--sandbox", "none")
        work_dir = self.root / f"runner-{len(list(self.root.glob('runner-*')))}"
        work_dir.mkdir()
        env = {"DUKOU_RUNNER_TOKEN": RUNNER_TOKEN, **dict(env)}
        return await self.spawn("runner", "--server", self.url, "--work-dir", work_dir, *arguments, env=env)

    async def cli(self, *arguments):
        """The exit code and the output of a command on this bot's settings."""
        command = (sys.executable, "-m", "bot", *map(str, arguments), "--config", self.write_config())
        process = await asyncio.create_subprocess_exec(
            *command, stdout=asyncio.subprocess.PIPE, stderr=asyncio.subprocess.STDOUT
        )
        output, _ = await process.communicate()
        await self.settle()
        return process.returncode, output.decode()

    async def settle(self):
        async def is_idle():
            await self.forge.hooks_sent()
            return not self.wakeups or not await self.wakeups.backlog()

        await until(is_idle)
        await until(is_idle)

    async def poll(self):
        await self.wakeups.wake(f"{self.repo.name.lower()}#poll")
        await self.settle()

    def later(self, seconds=2):
        """The forge's times are whole seconds, so only this puts two events in a provable order."""
        self.forge.advance(seconds)

    async def open_pr(self, files=None, by="mei", **options):
        files = {"src/new.py": "NEW = 1\n"} if files is None else files
        pull = Pull(self, await self.repo.raw.open_pr(by=by, files=files, **options))
        await self.settle()
        return pull

    @property
    def writes(self):
        return [call for call in self.forge.calls if call.is_write]


async def _end(process, how):
    with suppress(ProcessLookupError):
        process.send_signal(how)
    await process.wait()
