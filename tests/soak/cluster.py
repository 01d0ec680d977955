"""The processes under soak: a store, two replicas and three runners. Each is started again if it ends."""

import asyncio
import os
import signal
import sys
from collections import Counter
from contextlib import suppress

import psutil
import yaml

from tests.soak import project
from tests.soak.hosts import Hosts

STORE_PORT, FRONT_PORT, BOT_PORTS = 6379, 8080, (8081, 8082)
RUNNERS = ("runner-0", "runner-1", "runner-2")
DISKS = {"store": 256 << 20, "data": 256 << 20, **dict.fromkeys(RUNNERS, 64 << 20)}
RUNNER_TOKEN = "runner-secret-0123456789"
MOST_STARTS = 100
DUKOU = (sys.executable, "-m", "bot")


class Service:
    def __init__(self, name, command, folder, port=None):
        self.name, self.port, self.log = name, port, folder / f"{name}.log"
        self.cpu, self.exits = Counter(), []
        self.in_trouble = asyncio.Lock()
        self._command, self._process = list(map(str, command)), None

    async def keep_running(self):
        for _ in range(MOST_STARTS):
            with self.log.open("a") as log:
                self._process = await asyncio.create_subprocess_exec(*self._command, stdout=log, stderr=log)
            try:
                code = await self._process.wait()
            finally:
                self.kill()
                await self._process.wait()
            if code != -signal.SIGKILL:
                self.exits.append(code)
            await asyncio.sleep(0.2 if code == -signal.SIGKILL else 1)
        raise RuntimeError(f"{self.name} keeps ending. See {self.log}.")

    def send(self, number):
        if self._process and self._process.returncode is None:
            with suppress(ProcessLookupError):
                self._process.send_signal(number)

    def kill(self):
        if self._process and self._process.returncode is None:
            with suppress(psutil.Error):
                used = psutil.Process(self._process.pid).cpu_times()
                self.cpu.update(own=used.user + used.system, children=used.children_user + used.children_system)
        self.send(signal.SIGKILL)

    async def listening(self):
        async with asyncio.timeout(120):
            while not self.exits:
                with suppress(OSError):
                    return (await asyncio.open_connection("127.0.0.1", self.port))[1].close()
                await asyncio.sleep(0.1)
        raise RuntimeError(f"{self.name} did not start. See {self.log}.")


def _settings(forge, folder, port):
    server = {"data_dir": str(folder / "data"), "redis_url": f"redis://127.0.0.1:{STORE_PORT}"}
    reach = {"api_url": forge.api_url, "web_url": forge.web_url}
    secrets = {"token": forge.token, "webhook_secret": forge.webhook_secret}
    limits = {"calls_per_minute": 100_000, "calls_per_hour": 1_000_000, "poll_seconds": 3}
    cla = {"check_url": forge.cla.check_url, "sign_url": forge.cla.sign_url}
    return {
        "server": {"listen": f"127.0.0.1:{port}", "runner_token": RUNNER_TOKEN, **server},
        "forges": {"forge": {"kind": forge.kind, **reach, **secrets, **limits}},
        "repos": [{"forge": "forge", "name": project.REPO, "cla": cla}],
    }


async def _copy(reader, writer):
    with suppress(OSError):
        while chunk := await reader.read(1 << 16):
            writer.write(chunk)
            await writer.drain()
    writer.close()


class Cluster:
    def __init__(self, folder, forge, store_program, random):
        self.folder, self._random = folder, random
        where = ("--bind", "127.0.0.1", "--port", STORE_PORT, "--dir", folder / "store")
        durable = ("--appendonly", "yes", "--appendfsync", "always", "--save", "")
        self.store = Service("store", [store_program, *where, *durable], folder, STORE_PORT)
        self.bots = []
        for index, port in enumerate(BOT_PORTS):
            self._config = folder / f"bot-{index}.yaml"
            self._config.write_text(yaml.safe_dump(_settings(forge, folder, port)))
            self.bots.append(Service(f"bot-{index}", [*DUKOU, "serve", "--config", self._config], folder, port))
        # With one slot each, any two tests that overlap on a runner have shared a card.
        options = ("--server", f"http://127.0.0.1:{FRONT_PORT}", "--cpu-slots", 1, "--sandbox", "none")
        self.hosts, self.runners = Hosts(folder / "packages", RUNNERS, random), []
        for name, site_directory in self.hosts.site_directories.items():
            import_path = f"{os.environ['PYTHONPATH']}{os.pathsep}{site_directory}"
            variables = (f"DUKOU_RUNNER_TOKEN={RUNNER_TOKEN}", f"PYTHONPATH={import_path}")
            own_options = ("--min-free-gb", 0.001, "--name", name, "--work-dir", folder / name)
            self.runners.append(Service(name, ["env", *variables, *DUKOU, "runner", *options, *own_options], folder))
        self.services = [self.store, *self.bots, *self.runners]

    async def start(self, spawn):
        spawn(self.store.keep_running())
        await self.store.listening()
        spawn((await asyncio.start_server(self._balance, "127.0.0.1", FRONT_PORT)).serve_forever())
        for service in (*self.bots, *self.runners):
            spawn(service.keep_running())
        for bot in self.bots:
            await bot.listening()

    async def _balance(self, reader, writer):
        """Each connection of a runner goes to either replica."""
        with suppress(OSError, asyncio.CancelledError):
            from_bot, to_bot = await asyncio.open_connection("127.0.0.1", self._random.choice(BOT_PORTS))
            await asyncio.gather(_copy(reader, to_bot), _copy(from_bot, writer))
        writer.close()

    async def run_operator_command(self, *arguments):
        """As an operator would: again, if the store was away."""
        for _ in range(20):
            with (self.folder / "operator.log").open("a") as log:
                command = (*DUKOU, *arguments, "--config", self._config)
                process = await asyncio.create_subprocess_exec(*command, stdout=log, stderr=log)
            if not await process.wait():
                return
            await asyncio.sleep(2)
