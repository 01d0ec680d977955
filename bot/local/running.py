"""Handing files to the executor, on all slots at once."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from bot.local.host import ENVIRONMENT
from runners import globs
from runners.agent.executor import run_job
from runners.agent.host import Host
from runners.agent.workspaces import Supplies
from runners.protocol import Job, Order, Recipe, Result, Step, Task
from runners.settings import CPU, TestSettings

LOG_TAIL_BYTES = 4000
Listener = Callable[[Task, Result, str], None]
"""Hears each result, with the end of its log."""


def test_order(path: str, settings: TestSettings, *, imports_suite: bool = False) -> Order:
    recipe = Recipe.for_file(path, settings)
    task = Task(Step.TEST, path, CPU, recipe.cards, imports_suite=imports_suite)
    return Order(task=task, recipe=recipe, is_discovered=settings.uses_discovery)


def check_order(name: str, settings: TestSettings) -> Order:
    check = settings.checks[name]
    return Order(
        task=Task(Step.CHECK, name), recipe=Recipe(command=check.command, timeout=check.timeout, env=settings.env)
    )


def _job(slot: int, disabled_tests: str | None = None, changed: Sequence[str] = ()) -> Job:
    unused = "0" * 16
    return Job(
        attempt=unused,
        workspace=unused,
        soc=CPU,
        slots=(slot,),
        environment=ENVIRONMENT,
        disabled_tests=disabled_tests,
        changed=tuple(changed),
        orders=(),
    )


async def _nothing(root: Path) -> Supplies:
    return Supplies({})


@dataclass
class _Courier:
    supply: Iterator[Order]
    hear: Listener
    order: Order | None = None
    tail: str = ""
    fetch = staticmethod(_nothing)

    def orders(self) -> Iterator[Order]:
        for order in self.supply:
            self.order, self.tail = order, ""
            yield order

    async def deliver(self, product: Path) -> None:
        """Nothing is built here."""

    @asynccontextmanager
    async def following(self, index: int, log: Path) -> AsyncIterator[None]:
        yield
        with log.open("rb") as file:
            file.seek(max(0, log.stat().st_size - LOG_TAIL_BYTES))
            self.tail = file.read().decode(errors="replace")

    async def report(self, index: int, result: Result) -> bool:
        assert self.order
        self.hear(self.order.task, result, self.tail)
        return True


async def run_check(host: Host, name: str, settings: TestSettings, changed: Iterable[str], hear: Listener) -> None:
    """`changed` are the added and modified files."""
    courier = _Courier(iter([check_order(name, settings)]), hear)
    job = _job(0, changed=globs.among(settings.checks[name].paths, changed))
    await run_job(host, job, courier, courier.orders())


async def run_orders(
    host: Host, orders: Iterable[Order], disabled_tests: str | None, changed: Sequence[str], hear: Listener
) -> None:
    supply = iter(orders)
    async with asyncio.TaskGroup() as slots:
        for slot in host.slots():
            courier = _Courier(supply, hear)
            slots.create_task(run_job(host, _job(slot.id, disabled_tests, changed), courier, courier.orders()))


async def run_collection(host: Host, step: Step, settings: TestSettings) -> Result:
    """Run pytest's collection of the whole suite, for `Step.DISCOVER` or `Step.COLLECT`."""
    results = list[Result]()
    order = Order(task=Task(step, "."), recipe=Recipe.for_suite(settings))
    courier = _Courier(iter([order]), lambda _, result, __: results.append(result))
    await run_job(host, _job(0), courier, courier.orders())
    return results[0]
