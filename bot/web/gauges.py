"""The metrics that are read from the store at each scrape, and so are the same on every replica."""

import time
from collections.abc import Callable, Iterable

from prometheus_client import CollectorRegistry, Counter, Gauge, generate_latest

from bot.context import Bot, Repo
from bot.testing.views import CARD_STATES
from bot.web.access import Ask, served_repos
from bot.web.pages.common import index_of
from runners.findings import Blame
from runners.report import RunState

PRIVATE = "(private)"
"""Stands for the names of all private repositories and their branches, whose figures are taken together."""


async def _forges(bot: Bot, registry: CollectorRegistry) -> None:
    backlog = Gauge("dukou_backlog", "Tasks that are due or running", ["forge"], registry=registry)
    calls = Gauge("dukou_api_calls_last_hour", "Forge calls made in the last hour", ["forge"], registry=registry)
    budget = Gauge("dukou_api_budget_per_hour", "Forge calls allowed in an hour", ["forge"], registry=registry)
    for name, site in bot.sites.items():
        backlog.labels(name).set(await site.wakeups.backlog())
        calls.labels(name).set(await site.forge.budget.used_this_hour())
        budget.labels(name).set(site.forge.budget.per_hour)


async def _repos(repos: Iterable[Repo], is_visible: Callable[[Repo], bool], registry: CollectorRegistry) -> None:
    pulls = Gauge("dukou_open_pulls", "Open PRs, by what they wait for", ["forge", "repo", "stage"], registry=registry)
    by_branch = ["forge", "repo", "branch"]
    length = Gauge("dukou_merge_queue_length", "PRs in a merge queue", by_branch, registry=registry)
    age = Gauge("dukou_merge_queue_oldest_seconds", "How long its first PR has waited", by_branch, registry=registry)
    stopped = Gauge("dukou_merge_queue_stopped", "Queues that stand still", [*by_branch, "why"], registry=registry)
    oldest: dict[tuple[str, str, str], float] = {}
    for repo in repos:
        index, name = index_of(repo), repo.name if is_visible(repo) else PRIVATE
        for stage, ranked in (await index.stages(0, ())).items():
            if stage.is_open:
                pulls.labels(repo.site.name, name, stage).inc(ranked.total)
        for branch in await index.branches():
            labels, queue = (repo.site.name, name, branch if is_visible(repo) else PRIVATE), repo.queue(branch)
            numbers, stop = await queue.numbers(), await queue.stop.get()
            length.labels(*labels).inc(len(numbers))
            stopped.labels(*labels, "incident").inc(bool(stop and stop.number))
            stopped.labels(*labels, "paused").inc(bool(stop and not stop.number))
            waits = [time.time() - row.since for row in await index.rows(numbers[:1]) if not stop]
            oldest[labels] = max([oldest.get(labels, 0), *waits])
    for labels, seconds in oldest.items():
        age.labels(*labels).set(seconds)


async def _tests(bot: Bot, registry: CollectorRegistry) -> None:
    pool, totals = await bot.tests.views.pool(), await bot.tests.views.usage.totals()
    Gauge("dukou_runners", "Runners that are connected", registry=registry).set(len(pool.hosts))
    cards = Gauge("dukou_cards", "Cards and CPU slots", ["soc", "state"], registry=registry)
    for card in (card for host in pool.hosts for card in host.cards):
        for state in CARD_STATES:
            cards.labels(card.soc, state).inc(card.state == state)
    runs = Gauge("dukou_test_runs", "Test runs under way", ["state"], registry=registry)
    for state in (RunState.WAITING, RunState.RUNNING):
        runs.labels(state).set(sum(run.state is state for run in pool.runs))
    unserved = Gauge("dukou_test_runs_without_runner", "Runs with work that no runner can take", registry=registry)
    unserved.set(sum(run.lacks_runner for run in pool.runs))
    wait = Gauge("dukou_test_oldest_wait_seconds", "The longest that a run has waited to start", registry=registry)
    wait.set(max((time.time() - run.since for run in pool.runs if run.state is RunState.WAITING), default=0))
    totals["results"] = dict.fromkeys(["passed", *Blame], 0.0) | totals["results"]
    for kind, name, label, meaning in (
        ("spent", "dukou_card_seconds", "soc", "Time for which finished jobs held cards"),
        ("saved", "dukou_card_seconds_saved", "by", "Measured card time of tests that did not have to run"),
        ("results", "dukou_test_results", "cause", "Results of test files, checks and builds"),
    ):
        counter = Counter(name, meaning, [label], registry=registry)
        for value, amount in totals[kind].items():
            counter.labels(value).inc(amount)


async def stored_metrics(ask: Ask) -> bytes:
    registry, visible = CollectorRegistry(), {repo.id for repo in await ask.repos()}
    await _forges(ask.bot, registry)
    await _repos(await served_repos(ask.bot), lambda repo: repo.id in visible, registry)
    await _tests(ask.bot, registry)
    return generate_latest(registry)
