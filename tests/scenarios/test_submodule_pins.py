import pytest

from bot.playground.changes import Submodule


async def create_submodule(world, url="../kit.git", **rules):
    """Return the submodule's repository, its commit before the pinned one, and an open PR of it."""
    kit = await world.forge.create_repo("Ascend/kit", files={"version": "1"})
    old_sha, pinned_sha = await kit.tip(), await kit.commit({"version": "2"})
    gitmodules = f'[submodule "kit"]\npath = kit\nurl = {url}\n'
    await world.begin({".gitmodules": gitmodules, "kit": Submodule(pinned_sha)}, **rules)
    return kit, old_sha, await kit.open_pr("mei", {"version": "3"})


@pytest.mark.parametrize("tests", [False, {"socs": ["A2"]}], ids=["without tests", "with tests"])
async def test_status_reports_a_pin_that_moves_backwards(world, tests):
    _, old_sha, _ = await create_submodule(world, tests=tests)
    pr = await world.open_pr({"kit": Submodule(old_sha)})
    assert pr.status.count("`kit` moves **backwards**") == 1
    assert "**Submodule**" not in pr.status


async def test_pull_waits_until_its_pin_is_on_a_branch(world):
    _, _, kit_pull = await create_submodule(world)
    pr = await world.open_pr({"kit": Submodule(kit_pull.head)})
    await pr.review()
    assert not pr.merged
    assert "which is on no branch or tag" in pr.status

    await kit_pull.merge_by_hand()
    await pr.lands()


async def test_pin_on_a_tag_merges(gitcode):
    kit, _, kit_pull = await create_submodule(gitcode)
    await kit.git("tag", "v3", kit_pull.head)
    pr = await gitcode.open_pr({"kit": Submodule(kit_pull.head)})
    await pr.review()
    assert pr.merged


async def test_pin_whose_branch_is_deleted_before_the_merge_blocks(gitcode):
    kit, _, kit_pull = await create_submodule(gitcode)
    await kit.create_branch("draft", kit_pull.head)
    pr = await gitcode.open_pr({"kit": Submodule(kit_pull.head)})
    assert "**Submodule**" not in pr.status
    await kit.git("branch", "-D", "draft")
    await pr.review()
    assert (pr.merged, "on no branch or tag" in pr.status) == (False, True)


async def test_pin_in_an_unreachable_submodule_blocks(gitcode):
    _, old_sha, _ = await create_submodule(gitcode, url="../absent.git")
    pr = await gitcode.open_pr({"kit": Submodule(old_sha)})
    await pr.review()
    assert (pr.merged, "`kit` cannot be fetched" in pr.status) == (False, True)
