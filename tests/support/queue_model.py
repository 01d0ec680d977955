"""One branch in simulated time, under a merge policy. Ours runs the real queue code."""

import heapq
import itertools
from dataclasses import dataclass, field, replace

from handlers.queue import Action, Entry, Progress, depth, next_steps


@dataclass(frozen=True)
class Change:
    number: int
    green_at: float
    approved_at: float
    picks: frozenset
    voids_all: bool = False
    """Footprints cannot see it, so no pass holds across it."""

    def reaches(self, tests):
        return tests if self.voids_all else tests & self.picks


@dataclass
class Run:
    tree: frozenset
    tests: frozenset
    began: float
    ends: float
    cost: float
    failed: bool = False


@dataclass
class Branch:
    changes: dict
    faults: list
    """Each is a set of changes, and the test that fails on a tree that has them all."""
    seconds: dict
    cards: int = 64
    now: float = 0
    tip: frozenset = frozenset()
    card_seconds: float = 0
    runs_started: int = 0
    broken_merges: int = 0
    merged_at: dict = field(default_factory=dict)
    rejected: list = field(default_factory=list)
    waiting: list = field(default_factory=list)
    green_on: dict = field(default_factory=dict)
    alarms: list = field(default_factory=list)

    def failing(self, tree):
        return {test for culprits, test in self.faults if culprits <= tree}

    def start(self, tree, tests):
        times = [self.seconds[test] for test in tests]
        ends = self.now + max([0, *times, sum(times) / self.cards])
        self.runs_started += bool(tests)
        self.card_seconds += sum(times)
        heapq.heappush(self.alarms, ends)
        return Run(tree, tests, self.now, ends, sum(times), bool(self.failing(tree) & tests))

    def is_over(self, run):
        return run.ends <= self.now

    def cancel(self, run):
        if run and not self.is_over(run):
            self.card_seconds -= run.cost * (run.ends - self.now) / (run.ends - run.began)

    def merge(self, *numbers):
        self.tip |= set(numbers)
        self.broken_merges += bool(self.failing(self.tip))
        for number in numbers:
            self.waiting.remove(number)
            self.merged_at[number] = self.now

    def reject(self, number):
        self.waiting.remove(number)
        self.rejected.append(number)

    def play(self, policy):
        """A PR's first run is the same under every policy, and is not counted."""
        events = [(c.green_at, 0, c.number) for c in self.changes.values()]
        events = sorted([*events, *((c.approved_at, 1, c.number) for c in self.changes.values())], reverse=True)
        while events or self.alarms:
            if events and (not self.alarms or events[-1][0] < self.alarms[0]):
                self.now, approved, number = events.pop()
                if not approved:
                    self.green_on[number] = self.tip | {number}
                elif self.failing(self.green_on[number]) & self.changes[number].picks:
                    self.rejected.append(number)
                else:
                    self.waiting.append(number)
            else:
                self.now = heapq.heappop(self.alarms)
            while policy.act():
                pass
        return self


class Speculative:
    def __init__(self, branch):
        self.branch, self.entries, self.runs, self.passes, self.outcomes = branch, {}, {}, {}, []

    def _test(self, number, under):
        branch, changes = self.branch, self.branch.changes
        tree, passes = branch.tip | {number, *under}, self.passes[number]
        needed = changes[number].picks
        for passed_on, tests in passes:
            needed -= tests.difference(*(changes[other].reaches(tests) for other in tree ^ passed_on))
        branch.cancel(self.runs.get(number))
        self.runs[number] = branch.start(tree, needed)
        self.entries[number] = replace(self.entries[number], under=under, progress=Progress.TESTING)

    def _catch_up(self):
        branch, changes = self.branch, self.branch.changes
        for number in (number for number in branch.waiting if number not in self.entries):
            mine = changes[number]
            others = (changes[other] for other in self.entries)
            entangled = frozenset(o.number for o in others if o.reaches(mine.picks) or mine.reaches(o.picks))
            self.entries[number] = Entry(number, entangled)
            self.passes[number] = [(branch.green_on[number], mine.picks)]
        for number, entry in self.entries.items():
            if entry.progress is Progress.TESTING and branch.is_over(run := self.runs[number]):
                self.passes[number].append((run.tree, run.tests - branch.failing(run.tree)))
                self.entries[number] = replace(entry, progress=Progress.FAILED if run.failed else Progress.PASSED)

    def act(self):
        self._catch_up()
        branch = self.branch
        busy = sum(len(run.tests) for run in self.runs.values() if not branch.is_over(run))
        most = depth(self.outcomes, cards_are_free=busy < branch.cards)
        for number, step in next_steps(list(self.entries.values()), branch.tip, most).items():
            if step.action is Action.WAIT:
                continue
            if step.action is Action.TEST or (
                step.action is Action.MERGE and self.runs[number].tree != branch.tip | {number}
            ):
                self._test(number, step.under)
                return True
            self.outcomes.append(step.action is Action.MERGE)
            (branch.merge if step.action is Action.MERGE else branch.reject)(number)
            del self.entries[number], self.runs[number]
            return True
        return False


class Serial:
    """The first PR alone is tested again if the base has moved."""

    def __init__(self, branch):
        self.branch, self.run = branch, None

    def act(self):
        branch = self.branch
        if not branch.waiting or (self.run and not branch.is_over(self.run)):
            return False
        number = branch.waiting[0]
        tree = branch.tip | {number}
        if not self.run and branch.green_on[number] != tree:
            self.run = branch.start(tree, branch.changes[number].picks)
            return True
        (branch.reject if self.run and self.run.failed else branch.merge)(number)
        self.run = None
        return True


class Tide:
    """Prow's policy: only a result on the present base counts. One batch and one single PR are tested at a time."""

    def __init__(self, branch):
        self.branch, self.runs = branch, {}

    def _result(self, *numbers):
        branch, tree = self.branch, self.branch.tip | set(numbers)
        if len(numbers) == 1 and (branch.green_on[numbers[0]] == tree or not branch.changes[numbers[0]].picks):
            return "passed"
        run = self.runs.get(tree)
        return run and ("going" if not branch.is_over(run) else "failed" if run.failed else "passed")

    def _start(self, *numbers):
        tests = frozenset(itertools.chain.from_iterable(self.branch.changes[number].picks for number in numbers))
        self.runs[self.branch.tip | set(numbers)] = self.branch.start(self.branch.tip | set(numbers), tests)

    def _merge(self, *numbers):
        self.branch.merge(*numbers)
        for run in self.runs.values():
            self.branch.cancel(run)
        self.runs = {}

    def act(self):
        branch = self.branch
        batches = {tuple(tree - branch.tip): None for tree in self.runs if len(tree - branch.tip) > 1}
        batches = {batch: self._result(*batch) for batch in batches if set(batch) <= set(branch.waiting)}
        singles = {number: self._result(number) for number in branch.waiting}
        passed = [number for number, result in singles.items() if result == "passed"]
        if failed := [number for number, result in singles.items() if result == "failed"]:
            branch.reject(failed[0])
        elif good := [batch for batch, result in batches.items() if result == "passed"]:
            self._merge(*good[0])
        elif passed and "going" not in batches.values():
            self._merge(passed[0])
        elif len(singles) > 1 and "going" not in batches.values() and not self._result(*singles):
            self._start(*singles)
        elif singles and not any(singles.values()):
            self._start(branch.waiting[0])
        else:
            return False
        return True
