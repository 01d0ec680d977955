"""The record of a merge says what happened."""

import pytest

from bot.store.merges import Merges
from tests.support.pages import get, set_public
from tests.support.world import MODULES, ON_CPU, REPO, until

BROKEN = {"src/ops/add.py": "def add(a, b):\n    return a - b\n"}


async def read_record(world, pr):
    return await Merges(world.service.bot.redis, f"{world.kind}/{REPO.lower()}").get(pr.number)


async def test_approve_that_counted_as_lgtm_is_recorded_as_lgtm(world):
    await world.begin(modules=[MODULES[0], {"paths": ["src/ops"], "committers": ["chen"], "reviewers": ["wei"]}])
    pr = await world.open_pr({"src/new.py": "", "src/ops/mul.py": ""})
    for login in ("lin", "wei", "chen"):
        await pr.comment("/approve", by=login)
    votes = (await read_record(world, pr)).evidence.votes
    assert [(vote.login, vote.command, vote.typed, vote.modules) for vote in votes] == [
        ("lin", "lgtm", "approve", (f"repo-{REPO}",)),
        ("wei", "approve", "", (f"repo-{REPO}",)),
        ("wei", "lgtm", "approve", ("src/ops",)),
        ("chen", "approve", "", ("src/ops",)),
    ]
    _, output = await world.cli("explain", REPO, pr.number)
    (line,) = [line for line in output.splitlines() if line.strip().startswith("lin /")]
    assert "lin /lgtm" in line
    assert line.endswith("(typed as /approve)")


@pytest.mark.parametrize(
    ("method", "is_edited_afterwards"), [("merge", False), ("squash", False), ("squash", True), ("rebase", False)]
)
async def test_red_pr_merged_by_hand_without_a_webhook_is_recorded_as_failed(world, method, is_edited_afterwards):
    await world.begin(tests=ON_CPU)
    pr = await world.open_pr(BROKEN)
    await pr.comment("/lgtm", by="lin")
    await pr.comment("compile", by="mei")
    await pr.reaches("ci-pipeline-failed")
    base = await world.repo.tip()
    world.forge.quirks.hooks = "drop"
    commit = await pr.merge_by_hand(by="wei", method=method)
    if is_edited_afterwards:
        await world.repo.commit({"src/ops/add.py": "def add(a, b):\n    return b + a\n"})
    # Git shows the merge before the API is asked.
    await world.wakeups.wake(f"{REPO.lower()}#branches")
    await world.settle()
    await world.poll()

    record = await read_record(world, pr)
    assert (record.by_bot, record.commit, record.onto, record.tests_state) == (False, commit, base, "failed")
    assert (record.evidence.base, record.evidence.unmet) == (base, ("review", "tests"))
    assert [vote.login for vote in record.evidence.votes] == ["lin"]
    assert [(test.path, test.counts) for test in record.tests] == [("tests/test_add.py", {"failed": 1})]
    assert "Its tests had failed." in (await world.cli("explain", REPO, pr.number))[1]


async def test_pr_opened_and_merged_during_an_outage_has_a_record(world):
    await world.begin()
    await world.stop_bot()
    world.later()
    pr = await world.open_pr()
    commit = await pr.merge_by_hand(method="squash")
    world.later(600)
    await pr.comment("Thanks.", by="mei")
    await world.start_bot()
    await world.poll()
    record = await read_record(world, pr)
    assert (record.by_bot, record.commit, record.merged_at) == (False, commit, int(pr.merged_at))
    assert "The bot never saw this PR open" in (await world.cli("explain", REPO, pr.number))[1]
    await set_public(world)
    page = f"/r/{world.kind}/{REPO.lower()}/pulls/{pr.number}"
    assert "never saw it open" in (await get(world, page, None))[1]


async def test_merge_onto_a_base_that_moved_records_the_run_on_what_landed(gitcode):
    await gitcode.begin(tests=ON_CPU)
    pr = await gitcode.open_pr({"src/ops/add.py": "def add(a, b):\n    return b + a\n"})
    pr.before_merge = lambda: gitcode.repo.raw.commit({"src/ops/__init__.py": ""})
    await pr.review()
    record = await until(lambda: read_record(gitcode, pr))
    assert record.onto != record.evidence.base
    assert [test.tree for test in record.tests] == [await gitcode.repo.git("rev-parse", "master^{tree}")]
