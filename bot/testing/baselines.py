"""Storing what each target branch's runs show of each test file. Only the branch's own content adds to it."""

from collections.abc import Collection, Iterable, Sequence

from pydantic import TypeAdapter
from redis.asyncio import Redis

from bot.store.keys import key
from bot.testing.board import Board
from runners.baseline import FLAKY_SECONDS, Baseline, EnvironmentSample, digest_failure, get_baseline_key
from runners.findings import failures, has_passed
from runners.ledger import Ledger, Opened, Outcome, Where
from runners.protocol import WHOLE_FILE, Result, Status, Step, Task, get_parameter_wildcard

EXPIRY_SECONDS = 180 * 24 * 3600
_BY_LEASE = TypeAdapter(dict[str, Baseline])


def _get_key(repo: str, branch: str) -> str:
    return key("tests", "baselines", repo, branch)


async def _load(redis: Redis, repo: str, branch: str, paths: Collection[str]) -> dict[str, dict[str, Baseline]]:
    stored = await redis.hmget(_get_key(repo, branch), list(paths)) if paths else []
    return {path: _BY_LEASE.validate_json(each) if each else {} for path, each in zip(paths, stored, strict=True)}


async def load_baselines(
    redis: Redis, repo: str, branch: str, paths: Collection[str], now: float
) -> dict[str, dict[str, Baseline]]:
    """Return the baselines of `paths` as a run keeps them: without skips, and with only recent flakiness."""

    def trim(baseline: Baseline) -> Baseline:
        flaky = {failure: at for failure, at in baseline.flaky.items() if at > now - FLAKY_SECONDS}
        return baseline.model_copy(update={"flaky": flaky, "skips": {}})

    loaded = await _load(redis, repo, branch, paths)
    return {path: {name: trim(each) for name, each in by_lease.items()} for path, by_lease in loaded.items()}


def _add_outcomes(baseline: Baseline, outcomes: Sequence[Outcome]) -> Baseline:
    """`outcomes` are all of one lease and one tree of the branch, the latest last."""
    latest = outcomes[-1]
    if Status.PASSED in latest.counts:
        where = latest.where
        sample = EnvironmentSample(soc=where.soc, fingerprint=where.fingerprint, runner=where.runner)
        baseline = baseline.add_result(latest.task, latest.result, sample)
    flaky = {
        digest_failure(finding.name, finding.signatures)
        for outcome in outcomes
        for finding in failures(outcome)
        if any(has_passed(o, finding.name) and _is_repetition(o, outcome) for o in outcomes)
    }
    return baseline.add_flaky(flaky, latest.at) if flaky else baseline


def _is_repetition(one: Outcome, other: Outcome) -> bool:
    return one.where.fingerprint == other.where.fingerprint and not (one.machines_fault or other.machines_fault)


def _filter_lease(outcomes: Iterable[Outcome], name: str, *, on_base: bool) -> list[Outcome]:
    same_side = (each for each in outcomes if (each.task.step is Step.BASE) == on_base)
    return [each for each in same_side if get_baseline_key(each.where.soc, each.task) == name]


def _store(board: Board, opened: Opened, path: str, by_lease: dict[str, Baseline]) -> None:
    name = _get_key(opened.repo, opened.branch)
    board.write_all([("HSET", name, path, _BY_LEASE.dump_json(by_lease)), ("EXPIRE", name, EXPIRY_SECONDS)])


class BaselineUpdate:
    """The effect of one result on its file's baseline, and of that baseline on the result."""

    def __init__(self, board: Board, ledger: Ledger, task: Task, where: Where, stored: dict[str, Baseline]) -> None:
        self._board, self._ledger, self._task, self._where, self._stored = board, ledger, task, where, stored
        self._name = get_baseline_key(where.soc, task)
        self._baseline = stored.get(self._name, Baseline())

    @classmethod
    async def load(cls, board: Board, ledger: Ledger, task: Task, where: Where) -> BaselineUpdate:
        stored = await _load(board.redis, ledger.opened.repo, ledger.opened.branch, [task.name])
        return cls(board, ledger, task, where, stored[task.name])

    def drop_known_skips(self, result: Result) -> Result:
        """Return `result` without the conditional skips that the branch has in every environment on offer."""
        offered = self._board.fleet.list_environments(self._ledger.opened.settings.environment, self._where.soc)
        fingerprints = {self._where.fingerprint, *(each.fingerprint for each in offered)}
        new = (name for name in result.conditional_skips if not self._baseline.is_known_skip(name, fingerprints))
        return result.model_copy(update={"conditional_skips": tuple(new)}) if result.conditional_skips else result

    def save(self, result: Result) -> None:
        """`result` is complete, and its outcome is in the ledger. A PR's own run can only remove known skips."""
        opened, on_base = self._ledger.opened, self._task.step is Step.BASE
        is_branch = opened.background or (on_base and not opened.trusted and not opened.base_settings)
        executed = [case.name for case in result.cases if case.status in (Status.PASSED, Status.FAILED)]
        skipped = result.conditional_skips if is_branch else ()
        baseline = self._baseline.update_skips(
            self._where.fingerprint,
            skipped,
            [*executed, *map(get_parameter_wildcard, executed), *[WHOLE_FILE] * bool(executed)],
        )
        if is_branch:
            outcomes = self._ledger.outcomes[self._task.name]
            baseline = _add_outcomes(baseline, _filter_lease(outcomes, self._name, on_base=on_base))
        if baseline != self._baseline:
            _store(self._board, opened, self._task.name, self._stored | {self._name: baseline})


async def record_merged_run(board: Board, ledger: Ledger) -> None:
    """Add the outcomes of the run's head, whose tree is now the branch's."""
    opened = ledger.opened
    for path, stored in (await _load(board.redis, opened.repo, opened.branch, ledger.outcomes)).items():
        updated = dict(stored)
        for name in {get_baseline_key(each.where.soc, each.task) for each in ledger.outcomes[path]}:
            if outcomes := _filter_lease(ledger.outcomes[path], name, on_base=False):
                updated[name] = _add_outcomes(stored.get(name, Baseline()), outcomes)
        if updated != stored:
            _store(board, opened, path, updated)
