"""The whole suite on idle cards."""

from functools import partial

import pytest

from bot.merging.queue import Stop
from bot.testing.board import LIVE
from bot.testing.service import TestService
from tests.support.project import PROJECT, Runs, checking, library, waiting_for
from tests.support.world import REPO, until

BUILD = {"command": "cp csrc/a.cpp built", "inputs": ["csrc/**"], "outputs": ["built"]}


@pytest.fixture
def runs(tmp_path, monkeypatch):
    monkeypatch.setattr("bot.context.TestService", partial(TestService, idle_seconds=0))
    return Runs(tmp_path)


async def at_rest(world):
    """After a poll, the net takes each further step when a run of its own ends."""
    await world.poll()

    async def nothing_runs():
        await world.settle()
        return not await world.service.bot.redis.scard(LIVE)

    await until(nothing_runs)


async def merged(world, files):
    pr = await world.open_pr(files)
    await pr.review()
    await pr.lands()
    return pr


async def escapes(world):
    async with world.http.get(f"{world.url}/metrics") as response:
        lines = (await response.text()).splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith("dukou_escapes_total"))


async def test_idle_cards_record_footprints_but_not_on_a_branch_whose_queue_was_stopped(gitcode, runs):
    await gitcode.begin(PROJECT, tests={"socs": ["cpu"], "env": runs.env})
    stop = gitcode.service.bot.find_repo(REPO, None).queue("master").stop
    await stop.set(Stop(7, last_good=await gitcode.repo.tip("master")))
    pr = await gitcode.open_pr(library(mul="b * a"))
    await gitcode.start_runner("--cpu-slots", 2, "--sandbox", "none")
    await until(gitcode.service.bot.tests.has_free_cards)
    await at_rest(gitcode)
    assert runs.take() == []

    await stop.clear()
    await at_rest(gitcode)
    await gitcode.poll()
    assert runs.take() == ["add", "mul"]
    await pr.comment("compile", by="mei")
    assert "1 test file(s)" in pr.status
    assert "`tests/test_mul.py`: uses `mul`" in pr.status


async def test_an_escape_is_traced_to_its_pr_told_once_counted_and_selected_from_then_on(gitcode, runs, tmp_path):
    files = PROJECT | waiting_for(tmp_path / "go") | checking("broken", "False", "") | {"csrc/a.cpp": "2"}
    files |= checking("native", "open('built').read() == '2'", "")
    del files["tests/test_mul.py"]
    rules = {"socs": ["cpu"], "env": runs.env, "build": BUILD, "fallback": ["tests/test_add.py"]}
    await gitcode.begin(files, lgtm_need_nums=1, tests=rules)
    first = await gitcode.open_pr({"docs/first.md": "A\n"})
    await gitcode.start_runner("--cpu-slots", 1, "--sandbox", "none")
    await until(gitcode.service.bot.tests.has_free_cards)
    counted = await escapes(gitcode)

    await gitcode.poll()
    await until(lambda: "slow" in runs.waiting)
    await first.review()
    guilty = await merged(gitcode, {"csrc/a.cpp": "3"})
    assert "1 test(s) in 1 file(s)" in guilty.status, (
        "the only card was taken from the net, and the rules aim at nothing"
    )
    last = await merged(gitcode, {"docs/last.md": "B\n"})

    (tmp_path / "go").touch()
    await until(lambda: any("This PR broke" in comment.body for comment in guilty.bot_comments))
    await at_rest(gitcode)
    runs.take()
    await at_rest(gitcode)
    assert runs.take() == [], "the tip has its results"
    (told,) = (c.body for pr in (first, guilty, last) for c in pr.bot_comments if "This PR broke" in c.body)
    assert "`tests/test_native.py::test_native`" in told
    assert "test_broken" not in told
    assert await escapes(gitcode) == counted + 1

    fix = await gitcode.open_pr({"csrc/a.cpp": "2"})
    await fix.comment("compile", by="mei")
    assert "`tests/test_native.py`: was broken before by a change to `csrc/a.cpp`" in fix.status
