import re

import pytest

from tests.support.world import World

ROOT = "repo-Ascend/gym"
TWO_MODULES = {"src/new.py": "NEW = 1\n", "src/ops/mul.py": "MUL = 1\n"}


@pytest.fixture
async def gitee(tmp_path):
    async with World(tmp_path, "gitee") as world:
        yield world


async def reuse_login(world, login):
    earlier = await world.open_pr({"src/earlier.py": ""})
    await earlier.comment("Reading.", by=login)
    world.forge.reassign_login(login)


def find_confirm_arguments(pr):
    return re.search(r"`dukou (confirm [^`]+)`", pr.status)[1].split()


async def test_reused_login_has_no_vote_until_the_operator_confirms_it(world):
    await world.begin()
    await reuse_login(world, "wei")
    pr = await world.open_pr()
    await pr.comment("/lgtm", by="lin")
    await pr.comment("/approve\n/close", by="wei")
    assert (pr.state, pr.table) == ("open", {ROOT: ("1/2", "0/1")})

    arguments = find_confirm_arguments(pr)
    exit_code, output = await world.cli(*arguments[:-1], "12345")
    assert (exit_code, "No PR waits for login=wei with id=12345" in output, pr.merged) == (1, True, False)
    assert (await world.cli(*arguments))[0] == 0
    await pr.lands()


async def test_reused_login_can_hold_but_cannot_lift_a_hold(gitcode):
    await gitcode.begin()
    await reuse_login(gitcode, "wei")
    held, other = await gitcode.open_pr(body="/hold"), await gitcode.open_pr({"src/other.py": ""})
    await held.comment("/hold cancel", by="wei")
    await other.comment("/hold", by="wei")
    assert "**Hold** by mei" in held.status
    assert "**Hold** by wei" in other.status


async def test_author_with_a_reused_login_cannot_start_tests(gitcode):
    await gitcode.begin(tests={"socs": ["A2"]})
    await reuse_login(gitcode, "mei")
    pr = await gitcode.open_pr()
    await pr.comment("compile", by="mei")
    assert "ci-pipeline-running" not in pr.labels
    await gitcode.cli(*find_confirm_arguments(pr))
    await pr.reaches("ci-pipeline-running")


@pytest.mark.parametrize(
    ("hooks", "email"),
    [("send", "mei@example.com"), ("drop", "lin@example.com"), ("drop", "l.private@example.org")],
    ids=["webhook", "address", "account"],
)
async def test_reviewer_has_no_vote_on_their_own_unlogged_push(gitee, hooks, email):
    gitee.forge.logins_by_email["l.private@example.org"] = "lin"
    await gitee.begin()
    pr = await gitee.open_pr(TWO_MODULES)
    gitee.forge.quirks.hooks = hooks
    await pr.push({"src/ops/mul.py": "MUL = 2\n"}, by="lin", email=email)
    gitee.forge.quirks.hooks = "send"
    await pr.comment("/check-pr", by="mei")
    await pr.squash()
    await pr.comment(f"/lgtm {pr.head}", by="lin")
    assert pr.table == {ROOT: ("1/2", "0/1"), "src/ops": ("0/2", "0/1")}
    assert "lin: you pushed changes to `src/ops`" in pr.status


async def test_authors_unlogged_push_from_another_address_costs_no_vote(gitee):
    await gitee.begin()
    pr = await gitee.open_pr()
    gitee.forge.quirks.hooks = "drop"
    await pr.push({"src/new.py": "NEW = 2\n"}, email="laptop@example.org")
    gitee.forge.quirks.hooks = "send"
    await pr.comment("/check-pr", by="mei")
    await pr.review()
    assert pr.table == {ROOT: ("2/2", "1/1")}
    assert sum(call.path.endswith("/commits") for call in gitee.forge.calls) == 1


@pytest.mark.parametrize(("account", "expected_votes"), [("lin", "0/2"), ("mei", "1/2")])
async def test_unlogged_push_from_the_first_commits_address_costs_that_accounts_vote(gitee, account, expected_votes):
    gitee.forge.logins_by_email["lin@example.org"] = account
    await gitee.begin()
    pr = await gitee.open_pr(email="lin@example.org")
    gitee.forge.quirks.hooks = "drop"
    await pr.push({"src/new.py": "NEW = 2\n"}, by=account, email="lin@example.org")
    gitee.forge.quirks.hooks = "send"
    await pr.comment("/check-pr", by="mei")
    await pr.comment(f"/lgtm {pr.head}", by="lin")
    assert pr.table == {ROOT: (expected_votes, "0/1")}
