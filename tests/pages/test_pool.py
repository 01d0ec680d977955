"""The pages about runs and runners, and the operator's say over runners."""

import re
from pathlib import Path

import yaml

from bot.operations import OnRunner, Pause, Resume
from tests.support.pages import BASE, data, get, metrics
from tests.support.world import ON_CPU, REPO, until

FLAKY = """\
import os

def test_luck():
    first = not os.path.exists({0!r})
    open({0!r}, "w").close()
    assert not first
"""
SUM = """\
import os, time
from src.a import A
from src.b import B

def test_sum():
    while not os.path.exists({!r}):
        time.sleep(0.02)
    assert A + B < 4
"""
ALERTS = Path(__file__).parents[2] / "deploy" / "alerts.yaml"


async def test_a_run_is_shown_and_counted(world):
    await world.begin({"tests/test_luck.py": FLAKY.format(str(world.root / "tried"))}, tests=ON_CPU)
    pr = await world.open_pr(
        {"src/new.py": "NEW = 1\n", "tests/test_wrong.py": "def test_wrong():\n    assert 1 == 2\n"}
    )
    await pr.comment("compile", by="mei")
    await pr.reaches("ci-pipeline-failed")
    path = f"{BASE}/runs/{(await data(world, f'{BASE}/pulls/1'))['pull']['run']}"
    run = await data(world, path)
    assert [(file["path"], file["cells"]["cpu"]["state"], file["why"]["en"]) for file in run["files"]] == [
        ("tests/test_wrong.py", "failed", "changed by this PR"),
        ("tests/test_luck.py", "flaky", "the fallback, for `src/new.py`"),
        ("tests/test_add.py", "passed", "the fallback, for `src/new.py`"),
    ]
    assert [file["path"] for file in (await data(world, f"{path}?q=LUCK"))["files"]] == ["tests/test_luck.py"]
    name = run["causes"][0]["cause"]["log"]
    assert "assert 1 == 2" in (await data(world, f"{path}/logs/{name}?q=1 == 2"))["matches"][0]["text"]
    assert "Search the whole log" in (await get(world, f"/logs/{run['secret']}/{name}.log", Accept="text/html"))[1]

    await pr.push({"tests/test_wrong.py": "def test_wrong():\n    pass\n"})
    await pr.reaches("ci-pipeline-passed")
    again = await data(world, f"{BASE}/runs/{(await data(world, f'{BASE}/pulls/1'))['pull']['run']}")
    kept = next(file["cells"]["cpu"] for file in again["files"] if file["path"] == "tests/test_add.py")
    assert (kept["state"], kept["reused_from"]) == ("reused", run["tree"])
    assert [each["superseded"] for each in (run, await data(world, path), again)] == [False, True, False]

    small = await world.open_pr({"tests/test_more.py": "def test_more():\n    pass\n"})
    await small.review()
    await small.lands()
    merge = (await data(world, f"{BASE}/pulls/{small.number}"))["merge"]
    assert [(test["path"], test["tree"], test["counts"]) for test in merge["tests"]] == [
        ("tests/test_more.py", await world.repo.git("rev-parse", "master^{tree}"), {"passed": 1})
    ]
    pool, figures = await data(world, "/pool"), await metrics(world)
    assert [(test["test"], test["score"]) for test in pool["flakiest"]] == [("tests/test_luck.py::test_luck", 1)]
    assert "tests/test_add.py::test_add" in [test["test"] for test in pool["slowest"]]
    assert min(pool["hours_saved"]["selection"], pool["hours_saved"]["reuse"]) > 0
    assert any(any(card["timeline"]) for card in pool["hosts"][0]["cards"])
    assert round(figures["dukou_card_seconds_total", "cpu"], 3) == round(pool["hours_spent"] * 3600, 3) > 0
    results = {name[1]: count for name, count in figures.items() if name[0] == "dukou_test_results_total" and count}
    assert results == {"passed": 3, "pr": 1, "flaky": 1}

    rules = [rule for group in yaml.safe_load(ALERTS.read_text())["groups"] for rule in group["rules"]]
    watched = {name for rule in rules for name in re.findall(r"dukou_\w+", rule["expr"])}
    assert watched and watched <= {name for name, *_ in figures}
    manual = (ALERTS.parents[1] / "docs" / "monitoring.md").read_text()
    assert [name for name in figures if name[0] == "dukou_test_results_total" and f"`{name[1]}`" not in manual] == []


async def test_a_runner_is_drained_admitted_and_revoked(world):
    await world.create(tests=ON_CPU)
    await world.start_bot()
    runner = await world.start_runner("--cpu-slots", 1, "--sandbox", "none", "--name", "bench")
    bot = world.service.bot
    await until(bot.tests.roster.names)
    assert (await world.cli("drain", "bench"))[0] == 0

    pr = await world.open_pr()
    await pr.comment("compile", by="mei")
    pool = await data(world, "/pool")
    assert (pool["cards"]["drained"], pool["runs_waiting"]) == (1, 1)
    assert "absent or drained" in (await data(world, "/"))["troubles"][0]["text"]["en"]
    await OnRunner(kind="admit", name="bench").carry_out(bot)
    await pr.reaches("ci-pipeline-passed")

    await OnRunner(kind="revoke", name="bench").carry_out(bot)
    assert await runner.wait() == 1
    assert "The operator revoked 'bench'" in world.log
    pool = await data(world, "/pool")
    assert (pool["hosts"], pool["away"]) == ([], {"bench": "revoked"})


async def test_the_queue_shows_who_lies_on_whom_and_who_collided(world):
    go_on = world.root / "go-on"
    go_on.touch()
    files = {"src/a.py": "A = 1\n", "src/b.py": "B = 1\n", "tests/test_add.py": SUM.format(str(go_on))}
    await world.begin(files, tests=ON_CPU)
    first, second = await world.open_pr({"src/a.py": "A = 2\n"}), await world.open_pr({"src/b.py": "B = 2\n"})
    await Pause(repo=REPO, branch="master").carry_out(world.service.bot)
    for pr in (first, second):
        await pr.review()
        await pr.reaches("ci-pipeline-passed")
    go_on.unlink()
    await world.repo.commit({"tests/conftest.py": ""})
    await Resume(repo=REPO, branch="master").carry_out(world.service.bot)
    await world.settle()
    entries = (await data(world, "/queue"))["queues"][0]["queue"]["entries"]
    assert [(each["pull"]["number"], each["pull"]["tested_on"]) for each in entries] == [(1, []), (2, [1])]

    go_on.touch()
    await second.reaches("ci-pipeline-failed")
    (collided,) = (await data(world, "/queue"))["queues"][0]["collided"]
    assert (collided["number"], collided["collided_with"]) == (2, [1])
