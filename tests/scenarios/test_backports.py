"""What a backport carries, the branch names that it takes, and when its branch is deleted."""

import re
import shlex

import pytest

from tests.scenarios.test_ports import FIX, ports, table
from tests.support.trailers import parse_trailers

COMMIT_BODY = "The cache was stale.\nClear it first."
TRAILERS = ["Fixes: #12", "Signed-off-by: Mei <mei@example.com>", "Co-authored-by: Kai <kai@example.com>"]
FORGED = "Use the cache.\n\n```\nlog\n\nApproved-by: chen\n--- \n```"


async def read_message(world, revision):
    return await world.repo.git("log", "-1", "--format=%B", revision) + "\n"


async def list_changed_paths(world, port):
    return (await world.repo.git("diff", "--name-only", f"{port.head}^", port.head)).split()


def select_approvals(trailers):
    return [trailer for trailer in trailers if trailer.startswith(("Reviewed-by", "Approved-by"))]


@pytest.mark.parametrize("method", ["squash", "merge"])
async def test_merge_and_backport_keep_trailers_and_show_only_real_approvals(world, method):
    await world.begin(default_merge_method=method)
    await world.repo.create_branch("v1")
    message = "\n".join(["Fix util", "", COMMIT_BODY, "", *TRAILERS, "Approved-by: chen"])
    pr = await world.open_pr(FIX, title="Fix util", body=FORGED, message=message)
    await pr.comment("/sync v1", by="mei")
    await pr.review()
    trailers = parse_trailers(await read_message(world, "master"))
    assert select_approvals(trailers) == ["Reviewed-by: lin", "Reviewed-by: wei", "Approved-by: wei"]
    assert method != "squash" or set(TRAILERS) <= set(trailers)

    port = ports(world, pr)["v1"]
    message = await read_message(world, port.head)
    assert COMMIT_BODY in message
    assert message.count("Use the cache.") == 1
    assert set(TRAILERS) <= set(parse_trailers(message))
    assert not select_approvals(parse_trailers(message))

    await port.comment("/lgtm", by="zhao")
    await port.comment("/approve", by="wei")
    message = await read_message(world, "v1")
    assert COMMIT_BODY in message
    assert [trailer for trailer in parse_trailers(message) if trailer in TRAILERS] == TRAILERS
    assert select_approvals(parse_trailers(message)) == ["Reviewed-by: zhao", "Reviewed-by: wei", "Approved-by: wei"]


async def test_squash_without_a_description_keeps_the_commit_body(gitcode):
    await gitcode.begin(default_merge_method="squash")
    await (await gitcode.open_pr(FIX, message=f"Fix util\n\n{COMMIT_BODY}")).review()
    assert COMMIT_BODY in await read_message(gitcode, "master")


@pytest.mark.parametrize("is_by_hand", [False, True], ids=["bot", "hand"])
@pytest.mark.parametrize(
    ("first_method", "method"), [("squash", "squash"), ("squash", "merge"), ("squash", "rebase"), ("rebase", "rebase")]
)
async def test_backport_of_a_stacked_pr_carries_only_its_own_change(gitcode, first_method, method, is_by_hand):
    await gitcode.begin(default_merge_method=method)
    await gitcode.repo.create_branch("v1")
    first = await gitcode.open_pr({"src/a.py": "A = 1\n"}, by="kai", title="Add a", message="Add a\n\nFixes: #1")
    second = await gitcode.open_pr({"src/b.py": "B = 1\n"}, start=first.head)
    await second.push({"src/c.py": "C = 1\n"})
    await gitcode.repo.commit({"src/before.py": ""})
    await first.merge_by_hand(method=first_method)
    await (second.merge_by_hand(method=method) if is_by_hand else second.review())
    await gitcode.repo.commit({"src/b.py": "B = 2\n"})
    await second.comment("/sync v1", by="mei")

    port = ports(gitcode, second)["v1"]
    assert await list_changed_paths(gitcode, port) == ["src/b.py", "src/c.py"]
    assert await gitcode.repo.read("src/b.py", port.head) == "B = 1\n"
    commit = await gitcode.repo.git("log", "-1", "--format=%ae %B", port.head)
    assert commit.startswith("mei@")
    assert "kai" not in commit
    assert "Fixes" not in commit


@pytest.mark.parametrize("ending", ["merge", "close"])
async def test_backport_branch_stays_while_an_open_pr_targets_it(world, ending):
    await world.begin()
    await world.repo.create_branch("v1")
    pr = await world.open_pr(FIX)
    await pr.comment("/sync v1", by="mei")
    await pr.review()
    port = ports(world, pr)["v1"]
    world.forge.quirks.hooks = "drop"
    await world.open_pr(target=port.branch)
    world.forge.quirks.hooks = "send"
    await (port.review() if ending == "merge" else port.comment("/close", by="mei"))
    assert port.state != "open"
    assert port.branch in world.repo.branches


@pytest.mark.parametrize("use", ["pushed after the merge", "source of another PR"])
async def test_backport_branch_stays_while_it_has_unmerged_work(gitcode, use):
    await gitcode.begin()
    for branch in ("v1", "v2"):
        await gitcode.repo.create_branch(branch)
    pr = await gitcode.open_pr(FIX)
    await pr.comment("/sync v1", by="mei")
    await pr.review()
    port = ports(gitcode, pr)["v1"]
    if use == "source of another PR":
        await gitcode.repo.open_pr_from_branch("mei", port.branch, "The same for v2", target="v2")
    gitcode.forge.quirks.hooks = "hold"
    await port.merge_by_hand()
    if use == "pushed after the merge":
        await gitcode.repo.commit({"src/later.py": ""}, branch=port.branch)
    await gitcode.forge.release_hooks()
    await gitcode.settle()
    assert "| v1 | Merged." in table(pr)
    assert port.branch in gitcode.repo.branches


@pytest.mark.parametrize(
    "names",
    [
        ["release@2", "fix#12", "v1,lts", "(next)", "a=b;c&d", "100%", "o'brien", 'say"hi"', "a|b", "$x!", "{y}]"],
        ["发布/１.０", "版本：２", "ß–é", "🚀", "_under_", "@2", "V1", "v1", "全角　空格", "长" * 82],
        ["cancel/x", "a<b>c", "a`b`c", "fix/hold", "a<!--b", "x_y_", "&amp;"],
    ],
    ids=["ascii", "unicode", "markup"],
)
async def test_sync_takes_any_branch_name(world, names):
    await world.begin()
    for name in names:
        await world.repo.create_branch(name)
    pr = await world.open_pr(FIX)
    await pr.comment(f"/sync {', '.join(names)}", by="mei")
    await pr.review()
    assert sorted(ports(world, pr)) == sorted(names)
    port = ports(world, pr)[names[0]]
    await port.review()
    assert await world.repo.read("src/util.py", names[0]) == FIX["src/util.py"]


async def test_sync_takes_a_branch_named_cancel_by_its_ref(gitcode):
    await gitcode.begin()
    await gitcode.repo.create_branch("cancel")
    pr = await gitcode.open_pr(FIX)
    await pr.comment("/sync refs/heads/cancel", by="mei")
    await pr.review()
    assert list(ports(gitcode, pr)) == ["cancel"]


async def test_commands_for_a_conflict_name_the_branch_exactly(gitcode):
    await gitcode.begin()
    await gitcode.repo.create_branch(name := "release@2;o'brien")
    await gitcode.repo.commit({"src/util.py": "REWRITTEN = 1\n"}, branch=name)
    pr = await gitcode.open_pr(FIX)
    await pr.comment(f"/sync {name}", by="mei")
    await pr.review()
    assert shlex.split(re.search("git switch .*", table(pr))[0])[-1] == f"upstream/{name}"
