import pytest

from tests.support.world import FILES

ROOT = "repo-Ascend/gym"
UTIL = FILES["src/util.py"]
FIRST_EDIT = UTIL.replace("LINE_1 = 1\n", "LINE_1 = -1\n")
# The change of the lower PR, and that of the PR which is stacked on it.
STACKS = {
    "other file": ({"src/ops/mul.py": "MUL = 1\n"}, {"src/new.py": "NEW = 1\n"}),
    "same file": ({"src/util.py": FIRST_EDIT}, {"src/util.py": FIRST_EDIT.replace("= 18", "= -18")}),
    "same line": ({"src/util.py": FIRST_EDIT}, {"src/util.py": FIRST_EDIT.replace("= -1", "= -2")}),
    "deletion": ({"src/ops/add.py": None}, {"src/new.py": "NEW = 1\n"}),
}


async def open_stack(world, name="other file"):
    await world.begin(default_merge_method="squash")
    lower = await world.open_pr(STACKS[name][0])
    upper = await world.open_pr(STACKS[name][1], start=lower.head, body="/hold")
    return lower, upper


async def revert_lower(world, name="other file"):
    world.later()
    await world.repo.commit({path: FILES.get(path) for path in STACKS[name][0]})
    world.later()


@pytest.mark.parametrize("name", STACKS)
async def test_votes_lapse_where_a_stacked_pull_would_restore_reverted_content(world, name):
    lower, upper = await open_stack(world, name)
    await lower.review()
    await upper.review()
    await revert_lower(world, name)
    await upper.comment("/hold cancel", by="mei")
    assert not upper.merged
    assert "this PR would bring it back, so your vote lapsed there" in upper.status

    await upper.review()
    assert upper.merged


async def test_votes_from_before_the_squash_lapse_only_in_the_reverted_module_and_across_a_rebase(gitcode):
    lower, upper = await open_stack(gitcode)
    await upper.review()
    await lower.review()
    await revert_lower(gitcode)
    await upper.squash()
    await upper.rebase()
    assert upper.table == {ROOT: ("2/2", "1/1"), "src/ops": ("0/2", "0/1")}


async def test_votes_lapse_when_the_bot_first_sees_them_after_the_revert(gitcode):
    lower, upper = await open_stack(gitcode)
    await lower.review()
    gitcode.forge.quirks.hooks = "drop"
    await upper.review()
    gitcode.forge.quirks.hooks = "send"
    await revert_lower(gitcode)
    await upper.comment("/hold cancel", by="mei")
    assert (upper.merged, upper.table["src/ops"]) == (False, ("0/2", "0/1"))


async def test_votes_survive_unrelated_changes_and_reverts_in_the_same_file(gitcode):
    lower, upper = await open_stack(gitcode, "same file")
    await upper.review()
    await lower.review()
    for line in ("LINE_9 = 9\n", "LINE_18 = 18\n"):
        await gitcode.repo.commit({"src/util.py": FIRST_EDIT.replace(line, "OTHER = 0\n")})
        await gitcode.repo.commit({"src/util.py": FIRST_EDIT})
    await upper.comment("/hold cancel", by="mei")
    assert upper.merged
