"""What a target branch's own runs have shown of one test file, on one SoC with one number of cards."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Self

from pydantic import Field

from runners.protocol import Result, Status, Task, Wire

FLAKY_SECONDS = 14 * 24 * 3600
MAX_TRACKED_TESTS = 500
MAX_SKIP_FINGERPRINTS = 4


class EnvironmentSample(Wire):
    """An environment fingerprint, with a runner that had it."""

    soc: str
    fingerprint: str
    runner: str


def get_baseline_key(soc: str, task: Task) -> str:
    return f"{soc} {task.cards}"


def digest_failure(name: str | None, signatures: Sequence[str]) -> str:
    return hashlib.sha256(repr((name, *signatures)).encode()).hexdigest()[:16]


def _digest_name(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:10]


def _is_in_task(name: str, task: Task) -> bool:
    owner = name.partition("::")[0]
    return owner not in task.other_than and (not task.classes or owner in task.classes)


class Baseline(Wire):
    last_pass: EnvironmentSample | None = None
    failing: dict[str, EnvironmentSample | None] = Field(default={})
    """The tests that failed in that run, each with its own last pass."""
    flaky: dict[str, float] = Field(default={})
    """When each failure was last seen to be flaky, by `digest_failure`."""
    skips: dict[str, frozenset[str]] = Field(default={})
    """By fingerprint, the digests of the names of the tests that skip."""

    def get_last_pass(self, test_name: str | None) -> EnvironmentSample | None:
        return self.failing.get(test_name or "", self.last_pass)

    def add_result(self, task: Task, result: Result, environment: EnvironmentSample) -> Self:
        """`result` is of the branch's content, and has at least one pass."""
        if result.problem or task.tests:
            return self
        failed = (case.name for case in result.cases if case.status is Status.FAILED)
        failing = {name: last for name, last in self.failing.items() if not _is_in_task(name, task)}
        failing |= {name: self.get_last_pass(name) for name in failed}
        if len(failing) > MAX_TRACKED_TESTS:
            return self
        return self.model_copy(update={"last_pass": environment, "failing": failing})

    def add_flaky(self, digests: Iterable[str], now: float) -> Self:
        flaky = {each: at for each, at in self.flaky.items() if at > now - FLAKY_SECONDS} | dict.fromkeys(digests, now)
        return self.model_copy(update={"flaky": dict(list(flaky.items())[-MAX_TRACKED_TESTS:])})

    def update_skips(self, fingerprint: str, skipped: Iterable[str], executed: Iterable[str]) -> Self:
        known = self.skips.get(fingerprint, frozenset())
        updated = known.difference(map(_digest_name, executed if known else ())).union(map(_digest_name, skipped))
        if updated == known:
            return self
        others = [each for each in self.skips.items() if each[0] != fingerprint][1 - MAX_SKIP_FINGERPRINTS :]
        return self.model_copy(update={"skips": dict([*others, (fingerprint, updated)])})

    def is_known_skip(self, name: str, fingerprints: Iterable[str]) -> bool:
        return all(_digest_name(name) in self.skips.get(each, ()) for each in fingerprints)
