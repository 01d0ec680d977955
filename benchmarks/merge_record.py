"""What the record of one merge takes in the store. The paths are Ascend/pytorch's, and the results are made up."""

import asyncio
import random
import re
import sys
import tempfile
from pathlib import Path

from redis.asyncio import Redis

from benchmarks._stage import SAMPLES
from bot.store.embedded import embedded_store
from bot.store.keys import key
from bot.store.merges import Evidence, Merge, Merges, Tested, Vote

FILES, HOSTS, TREES = 500, 8, 3


def made_up_merge(paths):
    chance = random.Random(1)
    head, base, commit, *trees = (chance.randbytes(20).hex() for _ in range(3 + TREES))
    hosts = [(f"npu-host-{n}", chance.randbytes(16).hex()) for n in range(HOSTS)]

    def ran(path):
        counts = {"passed": int(chance.lognormvariate(2, 1.3)) + 1}
        counts |= {"skipped": chance.randint(1, 20)} if chance.random() < 0.3 else {}
        return Tested(path, "910b", chance.choice(trees), *chance.choice(hosts), counts, {})

    votes = tuple(Vote(login, "approve", head, 1_800_000_000, ("torch_npu",)) for login in ("lin", "wei"))
    evidence = Evidence(head, base, trees[0], "squash", votes, ())
    tests = tuple(map(ran, sorted(chance.sample(paths, FILES))))
    return Merge(
        "gitcode", "Ascend/pytorch", 1, "A fix", "mei", "master", 1.8e9, True, commit, base, False, evidence, tests
    )


async def run():
    paths = re.findall(r"(?m)^test/.*test_\w+\.py$", (SAMPLES / "npu" / "ascend-pytorch-tree.txt").read_text())
    with tempfile.TemporaryDirectory() as folder:
        async with embedded_store(Path(folder)) as url, Redis.from_url(url, decode_responses=True) as redis:
            await (merges := Merges(redis, "repo")).add(made_up_merge(paths))
            (line,) = [line async for line in merges.lines(0)]
            stored = await redis.memory_usage(key("repo", "repo", "merges"))
    print(f"A merge with {FILES} test files: {stored / 1000:.0f} kB in the store, {len(line) / 1000:.0f} kB exported")


def main():
    if not SAMPLES.is_dir():
        return print("Skipped: it needs the recorded tree of Ascend/pytorch.", file=sys.stderr)
    return asyncio.run(run())


if __name__ == "__main__":
    main()
