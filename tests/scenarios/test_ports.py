"""Backports and reverts."""

import re
import subprocess

import pytest

from tests.support.world import FILES, Pull, rules_file, until

UTIL = FILES["src/util.py"]
FIX = {"src/util.py": UTIL.replace("= 1\n", "= 'fixed'\n")}


def table(pr):
    (body,) = [comment.body for comment in pr.bot_comments if "Ports of this PR" in comment.body]
    return body


def ports(world, source):
    return {
        pull.target: Pull(world, pull) for pull in world.repo.pulls.values() if f"PR-{source.number}:" in pull.title
    }


async def with_releases(world, **rules):
    await world.begin(**rules)
    for branch in ("v2.1", "v2.2"):
        await world.repo.create_branch(branch)
    await world.repo.commit(
        {"src/util.py": UTIL.replace("= 18\n", "= 'old'\n"), **rules_file(lgtm_need_nums=3)}, branch="v2.1"
    )


@pytest.mark.parametrize("method", ["squash", "merge", "rebase"])
async def test_sync_before_the_merge_opens_a_pr_under_each_branchs_rules(world, method):
    await with_releases(world, default_merge_method=method)
    pr = await world.open_pr(FIX, title="Fix util", by="zhao")
    await pr.push({"src/more.py": "MORE = 1\n"})
    await pr.comment("/sync v2.2", by="zhao")
    await pr.comment("/sync v2.1 nowhere master", by="zhao")
    assert "| v2.1 | A PR will be opened" in table(pr)
    assert "| nowhere | No such branch" in table(pr)
    assert not ports(world, pr)

    await pr.review()
    ((target, port),) = ports(world, pr).items()
    assert (target, port.title) == ("v2.1", f"[sync] PR-{pr.number}: Fix util")
    assert f"[!{port.number}]" in table(pr)
    await port.comment("/lgtm", by="zhao")
    assert port.table == {"repo-Ascend/gym": ("0/3", "0/1")}
    assert "authors cannot vote on their own PR" in port.status
    assert "ascend-cla/yes" in port.labels

    await world.repo.commit(rules_file(), branch="v2.1")
    await port.review()
    assert await world.repo.read("src/util.py", "v2.1") == FIX["src/util.py"].replace("= 18\n", "= 'old'\n")
    assert await world.repo.read("src/more.py", "v2.1") == "MORE = 1\n"
    assert "| v2.1 | Merged." in table(pr)
    assert "sync-pr" not in await world.repo.git("branch")


@pytest.mark.parametrize("method", ["squash", "merge"])
async def test_sync_after_a_merge_that_we_never_saw(world, method):
    await world.create()
    await world.repo.create_branch("v2.1")
    await world.repo.create_branch("v2.2")
    world.later(-3600)
    pr = await world.open_pr(FIX)
    await pr.comment("/sync v2.2", by="mei")
    await pr.merge_by_hand(by="wei", method=method)
    world.later(3600)
    await world.start_bot()

    await pr.comment("/sync v2.1", by="passer-by")
    assert "only the author or an owner" in table(pr)
    world.forge.quirks.hooks = "drop"
    await pr.comment("/sync v2.1\n/sync-check", by="mei")
    await world.poll()
    assert list(ports(world, pr)) == ["v2.1"]
    assert any("can port this PR to: `v2.1`, `v2.2`" in comment.body for comment in pr.bot_comments)


async def test_a_retry_never_opens_a_second_pr_but_a_closed_one_can_be_asked_for_again(world):
    await with_releases(world)
    pr = await world.open_pr(FIX)
    await pr.review()
    world.forge.fail_next("POST", "/pulls$", "lost")
    await pr.comment("/sync v2.2", by="wei")
    await until(lambda: any("[!" in comment.body for comment in pr.bot_comments))
    await pr.comment("/sync v2.2", by="mei")
    assert len(world.repo.pulls) == 2

    await ports(world, pr)["v2.2"].comment("/close", by="mei")
    assert "Closed without merging" in table(pr)
    assert len(world.repo.pulls) == 2
    await pr.comment("/sync v2.2", by="mei")
    assert len(world.repo.pulls) == 3


async def test_a_conflict_names_the_files_and_its_commands_work(world, tmp_path):
    await with_releases(world)
    await world.repo.commit({"src/util.py": "REWRITTEN = 1\n"}, branch="v2.1")
    await world.repo.commit(FIX, branch="v2.2")
    pr = await world.open_pr(FIX)
    await pr.comment("/sync v2.1 v2.2", by="mei")
    await pr.review()
    assert not ports(world, pr)
    assert "| v2.1 | Conflict in src/util.py" in table(pr)
    assert "| v2.2 | Nothing to do" in table(pr)

    script = re.search(r"```sh\n(.*?)```", table(pr), re.DOTALL)[1]
    script = script.replace(f"{world.forge.web_url}/Ascend/gym.git", str(world.repo.path))
    script = re.sub("# Resolve.*", "echo RESOLVED > src/util.py; git add src/util.py", script)
    setup = f"git clone -q --bare {world.repo.path} fork; git clone -q fork clone; cd clone\n"
    env = {"PATH": "/usr/bin:/bin", "GIT_EDITOR": "true", "EMAIL": "mei@example.com"}
    subprocess.run(["sh", "-c", f"{setup}git config user.name mei\n{script}"], cwd=tmp_path, env=env, check=True)
    pushed = subprocess.check_output(
        ["git", "-C", tmp_path / "fork", "show", f"sync-pr{pr.number}-to-v2.1:src/util.py"]
    )
    assert pushed == b"RESOLVED\n"


async def test_revert_is_for_owners_and_merged_prs(world):
    await world.begin()
    pr = await world.open_pr(FIX)
    await pr.comment("/revert", by="wei")
    assert "`/revert` is for a PR that has merged" in pr.status
    await pr.review()
    await pr.comment("/revert", by="mei")
    assert not ports(world, pr)

    await world.repo.commit({"src/later.py": ""})
    await pr.comment("/revert", by="zhao")
    await ports(world, pr)["master"].review()
    assert await world.repo.read("src/util.py") == UTIL
    assert await world.repo.read("src/later.py") == ""
    assert "| revert on master | Merged." in table(pr)


async def test_a_branch_with_someones_own_work_is_left_alone(gitcode):
    await with_releases(gitcode)
    pr = await gitcode.open_pr(FIX)
    await gitcode.repo.create_branch(branch := f"sync-pr{pr.number}-to-v2.2")
    theirs = await gitcode.repo.commit({"by-hand.py": ""}, branch=branch)
    await pr.comment("/sync v2.1,v2.2", by="mei")
    await pr.review()
    assert list(ports(gitcode, pr)) == ["v2.1"]
    assert "holds someone's own commits" in table(pr)
    assert await gitcode.repo.tip(branch) == theirs
