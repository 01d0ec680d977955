"""A month of Ascend/pytorch's merges in simulated time: our queue, Tide's policy and a serial queue.

Each PR is approved when it really merged, and was green some hours before. All policies get the same selection. No
footprints or durations of that suite are public, so both are modelled: see `picks` and `SHARES`.
"""

import csv
import json
import random
import statistics
import sys
from collections import defaultdict
from datetime import datetime
from functools import cache
from pathlib import Path

import yaml

from benchmarks._stage import SAMPLES
from runners.selection import all_tests, select
from runners.settings import TestSettings
from tests.support.queue_model import Branch, Change, Serial, Speculative, Tide

RULES = Path(__file__).parents[1] / "docs" / "examples" / "ascend-pytorch" / ".infra" / "dukou.yaml"
SHARES = {0.005: 75, 0.05: 20, 1: 5}
"""The share of the suite that a Python source file reaches, and how often: a median of 0.5 % and a mean of 6.4 %."""
COLLISION_RATE = 0.01
POLICIES = {"dukou": Speculative, "Tide": Tide, "serial": Serial}


class Suite:
    def __init__(self):
        self.settings = TestSettings.model_validate(yaml.safe_load(RULES.read_text())["tests"])
        self.paths = set((SAMPLES / "npu" / "ascend-pytorch-tree.txt").read_text().splitlines())
        self.tests = all_tests(self.paths, self.settings)
        with (SAMPLES / "npu" / "vllm-ascend-durations.csv").open() as file:
            durations = [float(row["seconds"]) for row in csv.DictReader(file)]
        self.seconds = defaultdict(float, {test: random.Random(test).choice(durations) for test in self.tests})

        self.by_rules = cache(lambda path: select([path], self.paths, self.settings).files)

    def picks(self, files):
        """Footprints see edits to Python source. All else goes by the rules that we ship, and voids every pass."""
        picked, voids_all = set(), False
        for file in files:
            path, dice = file["path"], random.Random(file["path"])
            by_rules = self.by_rules(path)
            if not by_rules or path in self.tests:
                picked |= by_rules.keys()
            elif path.endswith(".py") and path != "setup.py" and file["status"] == "M":
                (share,) = dice.choices(list(SHARES), list(SHARES.values()))
                picked |= set(dice.sample(self.tests, round(share * len(self.tests))))
            else:
                picked, voids_all = picked | by_rules.keys(), True
        return frozenset(picked), voids_all


def collisions(changes):
    """Now and then a PR breaks together with one of the few before it that share a test."""
    dice = random.Random(6)
    for index, change in enumerate(changes):
        near = [other for other in changes[max(0, index - 5) : index] if other.picks & change.picks]
        if near and dice.random() < COLLISION_RATE:
            yield {change.number, near[-1].number}, min(change.picks & near[-1].picks)


def floor(branch):
    """The card time if each PR ran again, once, only what the merges since its green run can reach."""
    order, total = list(branch.merged_at), 0
    for place, number in enumerate(order):
        picks, since = branch.changes[number].picks, set(order[:place]) - branch.green_on[number]
        total += sum(map(branch.seconds.get, frozenset().union(*(branch.changes[n].reaches(picks) for n in since))))
    return total


def main():
    if not SAMPLES.is_dir():
        print("Skipped: it needs the recorded month of Ascend/pytorch's merges.", file=sys.stderr)
        return
    suite, by_branch = Suite(), defaultdict(list)
    for number, line in enumerate((SAMPLES / "npu" / "ascend-pytorch-merged-changes.jsonl").read_text().splitlines()):
        merged = json.loads(line)
        by_branch[merged["branch"]].append(
            (number, datetime.fromisoformat(merged["merged_at"]).timestamp(), *suite.picks(merged["files"]))
        )
    every = [pull for pulls in by_branch.values() for pull in pulls]
    print(
        f"{len(every)} PRs, of which {sum(pull[3] for pull in every) / len(every):.0%} void every pass. All simulated."
    )
    print("green to approved  policy  card-hours on retests  of Tide's  minutes to merge: median  mean   p95  broken")
    for hours in (1, 4, 24):
        results = defaultdict(list)
        for pulls in by_branch.values():
            changes = [Change(number, at - hours * 3600, at, picks, voids) for number, at, picks, voids in pulls]
            for name, policy in POLICIES.items():
                branch = Branch({change.number: change for change in changes}, list(collisions(changes)), suite.seconds)
                results[name].append(branch.play(policy(branch)))
        spent = {name: sum(branch.card_seconds for branch in branches) / 3600 for name, branches in results.items()}
        for name, branches in results.items():
            waits = [(at - b.changes[number].approved_at) / 60 for b in branches for number, at in b.merged_at.items()]
            print(
                f"{hours:15} h  {name:6}  {spent[name]:21,.0f}  {spent[name] / spent['Tide']:9.2f}"
                f"  {statistics.median(waits):24.0f}  {statistics.mean(waits):4.0f}"
                f"  {statistics.quantiles(waits, n=20)[-1]:4.0f}  {sum(b.broken_merges for b in branches):6}"
            )
        least = sum(map(floor, results["dukou"])) / 3600
        print(f"{hours:15} h  floor   {least:21,.0f}  {least / spent['Tide']:9.2f}")


if __name__ == "__main__":
    main()
