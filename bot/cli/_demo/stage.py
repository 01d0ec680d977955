"""Setting up everything that the demo needs, in one folder that goes away afterwards."""

import asyncio
import os
import secrets
import socket
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import yaml

from bot.cli._demo.forge_page import ForgePage
from bot.config import load_config
from bot.context import Bot
from bot.playground import Playground
from bot.playground.repo import Repo
from bot.service import serving

REPO, RELEASE = "Ascend/demo", "v1.0"
PEOPLE = {
    "lin": "reviews everything",
    "zhao": "reviews all but src/ops",
    "sun": "reviews src/ops",
    "wei": "approves all but src/ops",
    "chen": "approves src/ops",
    "mei": "contributes often",
    "kai": "is new, and has signed no CLA",
}
FILES = {
    ".infra/dukou.yaml": """\
lgtm_need_nums: 2
approve_need_nums: 1
modules:
  - paths: ["."]
    committers: [wei]
    reviewers: [lin, zhao]
  - paths: [src/ops]
    committers: [chen]
    reviewers: [lin, sun]
trusted_authors: [mei]
tests:
  socs: [cpu]
""",
    "README.md": "# demo\n",
    "pytest.ini": "[pytest]\npythonpath = src\n",
    "src/ops/add.py": "def add(a, b):\n    return a + b\n",
    "tests/test_add.py": "from ops.add import add\n\n\ndef test_add():\n    assert add(1, 2) == 3\n",
}


@dataclass(frozen=True, slots=True)
class Stage:
    forge: Playground
    repo: Repo
    bot: Bot
    url: str
    forge_page_url: str
    config: Path
    runner: asyncio.subprocess.Process
    runner_log: Path

    async def settle(self) -> None:
        """Until the bot has dealt with all that has happened."""
        while True:
            await self.forge.hooks_sent()
            if not await self.bot.sites[self.forge.kind].wakeups.backlog():
                return
            await asyncio.sleep(0.02)


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def _settings(forge: Playground, port: int, runner_token: str) -> str:
    gitcode = {
        "kind": "gitcode",
        "token": forge.token,
        "webhook_secret": forge.webhook_secret,
        "api_url": forge.api_url,
        "web_url": forge.web_url,
        # The story takes seconds, where a real PR takes hours.
        "calls_per_minute": 2000,
        "calls_per_hour": 100_000,
    }
    cla = {"check_url": forge.cla.check_url, "sign_url": forge.cla.sign_url, "label_prefix": "ascend-cla"}
    server = {"listen": f"127.0.0.1:{port}", "public_url": f"http://127.0.0.1:{port}", "runner_token": runner_token}
    repos = [{"forge": "gitcode", "name": REPO, "cla": cla}]
    return yaml.safe_dump({"server": server, "forges": {"gitcode": gitcode}, "repos": repos})


async def _end(process: asyncio.subprocess.Process) -> None:
    """The first signal only drains a runner."""
    while process.returncode is None:
        with suppress(ProcessLookupError, TimeoutError):
            process.terminate()
            await asyncio.wait_for(process.wait(), 0.3)


@asynccontextmanager
async def staged() -> AsyncIterator[Stage]:
    async with AsyncExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="dukou-demo-")))
        forge, port, key = Playground(root / "forge"), _free_port(), secrets.token_hex(16)
        forge.pages += ForgePage(forge, REPO, PEOPLE, key, f"http://127.0.0.1:{port}").routes()
        await stack.enter_async_context(forge)
        repo = await forge.create_repo(REPO, files=FILES)
        repo.private = False
        await repo.create_branch(RELEASE)
        for login in PEOPLE.keys() - {"mei", "kai"}:
            forge.cla.sign(f"{login}@example.com")
        config, runner_token = root / "config.yaml", secrets.token_hex(16)
        config.write_text(_settings(forge, port, runner_token))
        service = await stack.enter_async_context(serving(load_config(config)))
        forge.send_hooks_to(f"{service.url}/webhook/gitcode")
        runner_log = root / "runner.log"
        runner = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "bot", "runner", "--server", service.url),
            *("--cpu-slots", "2", "--sandbox", "none", "--name", "demo-host", "--work-dir", root / "runner"),
            env=os.environ | {"DUKOU_RUNNER_TOKEN": runner_token},
            stdout=stack.enter_context(runner_log.open("w")),
            stderr=asyncio.subprocess.STDOUT,
        )
        stack.push_async_callback(_end, runner)
        yield Stage(forge, repo, service.bot, service.url, f"{forge.web_url}/?key={key}", config, runner, runner_log)
