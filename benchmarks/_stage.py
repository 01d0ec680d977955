"""The real bot on the playground, for benchmarks."""

import logging
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

from bot.logs import set_up_logs
from tests.support.world import World

SAMPLES = Path(__file__).resolve().parents[2] / "shared" / "samples"
LABELS = {"lgtm", "approved", "ascend-cla/yes", "ci-pipeline-running", "ci-pipeline-passed", "ci-pipeline-failed"}


@asynccontextmanager
async def stage(kind="gitcode", idle_pulls=0, **rules):
    """A repository that has its labels already, as one in use does."""
    set_up_logs(logging.ERROR)
    with tempfile.TemporaryDirectory() as folder:
        async with World(Path(folder), kind) as world:
            await world.create(**rules)
            world.repo.labels |= LABELS
            if idle_pulls:
                world.repo.add_idle_pulls(idle_pulls)
            yield world


async def cost(world, action):
    """The calls that an event causes at once, and those that the next poll adds to its own one."""
    world.later(600)
    world.forge.calls.clear()
    result = await action
    at_once = len(world.forge.calls)
    await world.poll()
    return at_once, len(world.forge.calls) - at_once - 1, result
