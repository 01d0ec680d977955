"""The scheduler in simulated time, and the real cost of one decision.

python -m benchmarks.scheduling [DURATIONS.csv]

The file has the columns seconds, soc and devices. Without one, the recorded sample is used, or else a made-up suite.
"""

import csv
import heapq
import random
import statistics
import sys
import time
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks._stage import SAMPLES
from runners.scheduling import Demand, Pool, Share, Waiting, decide, rank

RECORDED = SAMPLES / "npu" / "vllm-ascend-durations.csv"
DEVICES = 8
SEEDS = range(20)


@dataclass(frozen=True)
class Span:
    start: float
    end: float
    pool: str
    positions: range


def work(name: Hashable, hosts: int, cards: int, seconds: float, author: str = "a", since: float = 0) -> Waiting:
    demand = Demand(frozenset(f"host{number}" for number in range(hosts)), cards)
    return Waiting(name, Share(author, False), demand, seconds, rank(since, False, cards, seconds), batch=author)


def simulate(
    jobs: Sequence[Waiting],
    hosts: int,
    takes: Callable[[Waiting], float] = lambda job: job.seconds,
    *,
    dies_per_card: int = 1,
    one_wide_job: bool = False,
) -> dict[Hashable, Span]:
    """Each job arrives at the first value of its rank. Returns when and where it ran."""
    spans: dict[Hashable, Span] = {}
    running: list[tuple[Span, float, str]] = []
    served: dict[str, float] = {}
    moments = sorted({job.rank[0] for job in jobs})
    while moments:
        now = heapq.heappop(moments)
        served |= {author: now for span, _, author in running if span.end <= now}
        running = [each for each in running if each[0].end > now]
        busy = {(span.pool, position): due for span, due, _ in running for position in span.positions}
        wide = {span.pool: due for span, due, _ in running if len(span.positions) > 1}
        pools = [
            Pool(name, [busy.get((name, n)) for n in range(DEVICES)], dies_per_card, one_wide_job, wide.get(name))
            for name in (f"host{number}" for number in range(hosts))
        ]
        held = Counter(author for span, _, author in running for _ in span.positions)
        waiting = [job for job in jobs if job.id not in spans and job.rank[0] <= now]
        for start in decide(waiting, pools, held, served, now):
            end, author = now, start.work[0].share.author
            for job in start.work:
                spans[job.id] = Span(end, (end := end + takes(job)), start.pool, start.positions)
            due = now + sum(job.seconds for job in start.work)
            running.append((Span(now, end, start.pool, start.positions), due, author))
            served[author] = now
            heapq.heappush(moments, end)
    return spans


def lower_bound(files: Sequence[tuple[float, int]], hosts: int) -> float:
    return max(sum(seconds * cards for seconds, cards in files) / (hosts * DEVICES), max(files)[0])


def makespan(files: Sequence[tuple[float, int]], hosts: int, seed: int | None = None) -> float:
    """With a seed, the scheduler's estimates are wrong by up to a fifth."""
    noise = random.Random(seed)
    errors = [1 if seed is None else noise.uniform(0.8, 1.2) for _ in files]
    jobs = [work(n, hosts, cards, seconds * errors[n]) for n, (seconds, cards) in enumerate(files)]
    durations: dict[Hashable, float] = {n: seconds for n, (seconds, _) in enumerate(files)}
    return max(span.end for span in simulate(jobs, hosts, lambda job: durations[job.id]).values())


def read_durations(path: Path) -> dict[str, list[tuple[float, int]]]:
    suites: dict[str, list[tuple[float, int]]] = {}
    with path.open(encoding="utf-8-sig") as file:
        for row in csv.DictReader(file):
            suites.setdefault(row["soc"], []).append((float(row["seconds"]), int(row["devices"])))
    return suites | {"all": [file for files in suites.values() for file in files]}


def decision_milliseconds(files: Sequence[tuple[float, int]], free_share: float, authors: int) -> float:
    dice, hosts, timings = random.Random(1), 64, []
    everywhere = work(0, hosts, 1, 1).demand.pools
    jobs = []
    for number in range(10_000):
        (seconds, cards), author = dice.choice(files), dice.randrange(authors)
        order = rank(author, dice.random() < 0.05, cards, seconds)
        jobs.append(Waiting(number, Share(f"a{author}", False), Demand(everywhere, cards), seconds, order, author))
    for _ in range(21):
        ends: list[float | None] = [dice.uniform(1000, 3000) for _ in range(hosts * DEVICES)]
        for position in dice.sample(range(len(ends)), max(1, int(free_share * len(ends)))):
            ends[position] = None
        pools = [Pool(f"host{n}", ends[n * DEVICES : (n + 1) * DEVICES]) for n in range(hosts)]
        began = time.process_time()
        decide(jobs, pools, Counter(), {}, 1000)
        timings.append(time.process_time() - began)
    return 1000 * statistics.median(timings)


def made_up_durations() -> dict[str, list[tuple[float, int]]]:
    dice = random.Random(0)
    return {"all": [(dice.lognormvariate(5.6, 0.8), dice.choice([1] * 8 + [2, 2, 4, 4, 8])) for _ in range(140)]}


def main() -> None:
    source = Path(sys.argv[1]) if sys.argv[1:] else RECORDED if RECORDED.exists() else None
    suites = read_durations(source) if source else made_up_durations()
    print(f"Durations: {source.name if source else 'made up'}")
    print("Simulated    hosts   bound s    ours s  / bound  with wrong estimates")
    for soc, files in suites.items():
        for hosts in (1, 2, 8):
            bound, ours = lower_bound(files, hosts), makespan(files, hosts)
            noisy = statistics.median(makespan(files, hosts, seed) for seed in SEEDS)
            print(f"{soc:12} {hosts:5} {bound:9.0f} {ours:9.0f} {ours / bound:8.3f} {noisy / bound:21.3f}")
    print("\nOne decision, 10,000 waiting jobs in random order, 512 cards: median CPU time")
    for label, free_share in (("one card free", 0), ("a tenth free", 0.1), ("all free", 1)):
        timings = (f"{decision_milliseconds(suites['all'], free_share, n):5.1f} ms ({n} authors)" for n in (1, 200))
        print(f"{label:14}", *timings, sep="   ")


if __name__ == "__main__":
    main()
