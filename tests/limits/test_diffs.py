"""PRs whose few small objects stand for more than any real change holds. The tests share one process, under one cap."""

import pytest
import pytest_asyncio

from bot.playground import Change
from tests.support.cap import cap
from tests.support.world import World

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def world(tmp_path_factory):
    async with World(tmp_path_factory.mktemp("diffs"), "gitcode") as world:
        await world.create()
        await world.start_bot_process()
        cap(world.process.pid, megabytes=250, cpu_seconds=15)
        # The forge's own description of such a push would never end.
        world.forge.quirks.hooks = "drop"
        yield world


async def git(world, *arguments, stdin=""):
    return (await world.repo.storage.git.run(*arguments, stdin=stdin.encode())).decode().strip()


async def bomb(world, parent, levels, name):
    """A commit that adds 10 to the power of `levels` files."""
    entry = "100644 blob " + await git(world, "hash-object", "-w", "--stdin", stdin="x")
    for _ in range(levels):
        entry = "040000 tree " + await git(world, "mktree", stdin="".join(f"{entry}\t{name}{n}\n" for n in range(10)))
    return await git(world, "commit-tree", entry.split()[2], "-p", parent, "-m", "Many")


async def billion_paths(world, pull):
    return await bomb(world, pull.head, 9, "d" * 100)


async def paths_in_history_alone(world, pull):
    many = await bomb(world, pull.head, 6, "d")
    return await git(world, "commit-tree", f"{pull.head}^{{tree}}", "-p", many, "-m", "Gone again")


async def endless_subject(world, pull):
    return await git(world, "commit-tree", f"{pull.head}^{{tree}}", "-p", pull.head, stdin="x" * 50 * 2**20)


async def countless_commits(world, pull):
    return await world.repo.raw.write([Change({}, message="Again")] * 10_001, pull.head, "mei")


async def move(world, pull, head):
    await world.repo.storage.set_ref(pull.ref, head)
    await world.wakeups.wake(f"{world.repo.name.lower()}#{pull.number}")
    await world.settle()


@pytest.mark.parametrize("excess", [billion_paths, paths_in_history_alone, endless_subject, countless_commits])
async def test_a_pr_past_the_limit_is_refused_until_it_is_mended(world, excess):
    pull = await world.open_pr({f"src/{excess.__name__}.py": ""})
    await move(world, pull, await excess(world, pull))
    assert "a PR may have at most 10,000 commits and 200,000 files" in pull.status
    assert not pull.labels

    await move(world, pull, pull.head)
    assert "**Size**" not in pull.status
    assert pull.labels == {"ascend-cla/yes"}
