"""What goes wrong. Faults follow the count of PRs, so that a slow machine sees no more of them than a quick one."""

import asyncio
import os
import shutil
import signal
from collections import Counter
from contextlib import suppress

import aiohttp

from tests.soak.cluster import BOT_PORTS

DOUBLED, DELAYED = 0.2, 0.3
LONGEST_DELAY = 4
MERGE, NEW_COMMENT = ("PUT", "/merge$"), ("POST", "/comments$")
CALLS = (
    *(MERGE, NEW_COMMENT) * 2,
    ("PATCH", "/comments/"),
    ("POST", "/labels$"),
    ("DELETE", "/labels/"),
    ("GET", "/comments$"),
    ("GET", "/operate_logs$"),
    ("GET", r"/pulls/\d+$"),
    ("GET", "/pulls$"),
)
REPLIES = ("429", "503", "502", "lost", "lost")
# The bot's lease on a PR lasts 10 seconds, as does its wait for the store. A runner's lease lasts 30.
PAST_A_LEASE, PAST_A_RUNNERS_LEASE = 12, 33


class Faults:
    def __init__(self, forge, cluster, random, spawn):
        self._forge, self.cluster, self.random, self._spawn = forge, cluster, random, spawn
        self.counts, self._under_way = Counter(), set()

    async def carry_webhooks(self, lost):
        held = self._forge.hooks.held
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(10)) as http:
            while True:
                while held:
                    self._carry(http, held.pop(0), lost)
                await asyncio.sleep(0.05)

    def _carry(self, http, delivery, lost):
        fate = self.random.choices(("lost", "doubled", "sent once"), (lost, DOUBLED, 1 - lost - DOUBLED))[0]
        self.counts[f"webhooks {fate}"] += 1
        for _ in range({"lost": 0, "doubled": 2}.get(fate, 1)):
            delay = self.random.uniform(0, LONGEST_DELAY) if self.random.random() < DELAYED else 0
            self._spawn(self._post(http, delivery, self.random.choice(BOT_PORTS), delay))

    async def _post(self, http, delivery, port, delay):
        await asyncio.sleep(delay)
        with suppress(aiohttp.ClientError, TimeoutError):
            url = f"http://127.0.0.1:{port}/webhook/forge"
            async with http.post(url, data=delivery.body, headers=delivery.headers) as reply:
                await reply.read()

    def spoil_a_call(self):
        how = self.random.choice(REPLIES)

        async def count():
            self.counts[f"replies {how}"] += 1

        self._forge.fail_next(*self.random.choice(CALLS), how, then=count)

    def strike(self, name):
        self._track(self._strike(name))

    def _track(self, work):
        task = self._spawn(work)
        self._under_way.add(task)
        task.add_done_callback(self._under_way.discard)

    async def _strike(self, name):
        self._note(f"{name} begins")
        await STRIKES[name](self)
        self.counts[name] += 1
        self._note(f"{name} ends")

    def _note(self, text):
        with (self.cluster.folder / "faults.log").open("a") as log:
            print(f"{self._forge.now():.3f} {text}", file=log)

    async def end(self):
        self._forge.traffic.faults.clear()
        await asyncio.gather(*self._under_way)

    async def kill(self, *services):
        async with (victim := self.random.choice(services)).in_trouble:
            victim.kill()

    async def _pause(self, seconds, *services):
        for service in services:
            service.send(signal.SIGSTOP)
        self._note(f"paused {[service.name for service in services]}")
        await asyncio.sleep(seconds)
        for service in services:
            service.send(signal.SIGCONT)

    async def pause_one(self, seconds, *services):
        async with (victim := self.random.choice(services)).in_trouble:
            await self._pause(seconds, victim)

    async def fill(self, disk, seconds=3):
        filler = self.cluster.folder / disk / f"filler-{self.random.random()}"
        try:
            with filler.open("wb") as file:
                for _ in range(seconds * 10):
                    # What is freed meanwhile is taken too.
                    with suppress(OSError):
                        os.posix_fallocate(file.fileno(), filler.stat().st_size, shutil.disk_usage(filler).free)
                    await asyncio.sleep(0.1)
        finally:
            filler.unlink(missing_ok=True)

    async def kill_both_after(self, call):
        """The forge has carried the call out, and whichever replica made it never hears so."""

        async def kill():
            self._note("killed both")
            self.counts["kills before a reply"] += 1
            for bot in self.cluster.bots:
                bot.kill()

        self._forge.fail_next(*call, "lost", then=kill)

    async def pause_one_after(self, call):
        """Half of the time it is the replica that made the call, which wakes to find that the other has taken over."""

        async def pause():
            self._track(self.pause_one(PAST_A_LEASE, *self.cluster.bots))
            await asyncio.sleep(0.01)

        self._forge.fail_next(*call, "ok", then=pause)

    async def outage(self):
        self._forge.quirks.outage = True
        await asyncio.sleep(2)
        self._forge.quirks.outage = False


STRIKES = {
    "kill a bot": lambda f: f.kill(*f.cluster.bots),
    "kill a runner": lambda f: f.kill(*f.cluster.runners),
    "kill the store": lambda f: f.kill(f.cluster.store),
    "kill both bots at a merge": lambda f: f.kill_both_after(MERGE),
    "kill both bots at a comment": lambda f: f.kill_both_after(NEW_COMMENT),
    "stop a bot briefly": lambda f: f.pause_one(1, *f.cluster.bots),
    "stop a bot": lambda f: f.pause_one(PAST_A_LEASE, *f.cluster.bots),
    "stop a bot at a merge": lambda f: f.pause_one_after(MERGE),
    "stop a bot at a comment": lambda f: f.pause_one_after(NEW_COMMENT),
    "stop a runner": lambda f: f.pause_one(PAST_A_RUNNERS_LEASE, *f.cluster.runners),
    "stop the store briefly": lambda f: f.pause_one(1, f.cluster.store),
    "stop the store": lambda f: f.pause_one(PAST_A_LEASE, f.cluster.store),
    "fill the bots' disk": lambda f: f.fill("data"),
    "fill a runner's disk": lambda f: f.fill(f.random.choice(f.cluster.runners).name),
    "fill the store's disk": lambda f: f.fill("store"),
    "forge outage": Faults.outage,
    "remove a package from a runner": lambda f: f.cluster.hosts.move_missing_package(),
    "upgrade a package": lambda f: f.cluster.hosts.upgrade_package(),
}
