"""One seed, from the first PR to the oracle's verdict. `launch` runs it in namespaces of its own."""

import asyncio
import json
import os
import pickle
import sys
import time
from dataclasses import asdict
from pathlib import Path
from random import Random

from bot.playground import Playground
from bot.tasks import cancel_all
from tests.soak import project
from tests.soak.cluster import Cluster
from tests.soak.faults import Faults
from tests.soak.journal import Journal
from tests.soak.oracle import judge
from tests.soak.people import People, operate, retire_fingerprints

QUIET_SECONDS = 3


class Soak:
    def __init__(self, folder, seed, mix, store_program):
        self.folder, self.seed, self.mix = folder, seed, mix
        self.forge = Playground(folder / "forge", kind="gitee" if seed % 4 == 0 else "gitcode")
        self.forge.hooks = self.journal = Journal(self.forge)
        self._store_program, self._tasks, self._group = store_program, set(), asyncio.TaskGroup()

    def spawn(self, work):
        self._tasks.add(task := self._group.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task

    async def _prepare_forge(self):
        forge, test_log = self.forge, self.folder / "tests.jsonl"
        test_log.touch()
        repo = await forge.create_repo(project.REPO, project.first_files(test_log))
        for branch in project.METHODS.keys() - repo.branches.keys():
            await repo.create_branch(branch)
        for login in project.AUTHORS:
            forge.cla.sign(f"{login}@example.com")
        # Deliveries are held for `Faults`, which gives each its fate and its replica.
        forge.quirks.hooks = "hold"
        forge.send_hooks_to("http://127.0.0.1/")
        return People(repo, await repo.tip(), test_log, self.seed, self.mix)

    async def _open_all(self, people, faults, count):
        mix, random, lives, deck = self.mix, Random(f"{self.seed} strikes"), set(), []
        for index, story in enumerate(people.plan(count), 1):
            if len(lives) >= mix.at_once:
                _, lives = await asyncio.wait(lives, return_when=asyncio.FIRST_COMPLETED)
            lives.add(self.spawn(people.live(index, *story)))
            await asyncio.sleep(random.uniform(0, 0.3))
            if random.random() < mix.spoiled_calls_per_pr:
                faults.spoil_a_call()
            if mix.strikes and index % mix.prs_per_strike == 0:
                deck = deck or random.sample(mix.strikes, len(mix.strikes))
                faults.strike(deck.pop())
        await asyncio.wait(lives)

    async def _verdict(self):
        """What may only be late is waited for, until the forge has been quiet for a long time."""
        deadline = time.monotonic() + self.mix.patience * 2
        while True:
            await asyncio.sleep(0.5)
            quiet = time.time() - self.journal.entries[-1]["at"]
            is_late = quiet > self.mix.patience / 3 or time.monotonic() > deadline
            if is_late or quiet > QUIET_SECONDS:
                self.journal.save(self.folder / "history.json")
                verdict = await asyncio.to_thread(judge, self.folder)
                if is_late or not any(finding.may_pass for finding in verdict.findings):
                    return verdict
                await asyncio.sleep(QUIET_SECONDS)

    async def run(self, count):
        began = time.monotonic()
        async with self.forge, self._group:
            people = await self._prepare_forge()
            cluster = Cluster(self.folder, self.forge, self._store_program, Random(f"{self.seed} cluster"))
            faults = Faults(self.forge, cluster, Random(f"{self.seed} faults"), self.spawn)
            await cluster.start(self.spawn)
            self.spawn(faults.carry_webhooks(self.mix.webhooks_lost))
            self.spawn(operate(self.journal, cluster))
            self.spawn(retire_fingerprints(self.forge.repos[project.REPO], cluster))
            await self._open_all(people, faults, count)
            await faults.end()
            verdict = await self._verdict()
            await cancel_all(self._tasks)
        spent = os.times()
        cpu = {f"{each.name} {whose}": seconds for each in cluster.services for whose, seconds in each.cpu.items()}
        forge_git = spent.children_user + spent.children_system - sum(cpu.values())
        return {
            "findings": list(map(asdict, verdict.findings)),
            "figures": verdict.figures | {"API calls": len(self.forge.calls), "git requests": self.forge.git_requests},
            "seed": self.seed,
            "forge": self.forge.kind,
            "faults": faults.counts,
            "exits": {each.name: len(each.exits) for each in cluster.services if each.exits},
            "seconds": time.monotonic() - began,
            "cpu": cpu | {"driver own": spent.user + spent.system, "driver children": forge_git},
        }


async def main(folder):
    seed, count, mix, store_program = pickle.loads((folder / "order.pickle").read_bytes())
    result = await Soak(folder, seed, mix, store_program).run(count)
    (folder / "result.json").write_text(json.dumps(result, indent=1))


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
