"""Ownership files as they are found in git: stray, linked and broken ones."""

import pytest

from bot.playground.changes import Symlink
from bot.reconcile.policies import in_force
from tests.support.world import REPO

ROOT = f"repo-{REPO}"
OWNERS = {"OWNERS": "approvers: [wei]\nreviewers: [lin]\n"}
TEAM = "options: {no_parent_owners: true}\napprovers: [chen]\nreviewers: [sun]\n"
FOREIGN = "set noparent\nsomeone@example.org\n"


async def test_codeowners_stay_when_vendored_code_brings_an_owners_file(world):
    await world.begin({"CODEOWNERS": "* @wei @lin\n/app/[id]/sign-in/[step]/ @chen @sun\n"}, modules=[])
    vendoring = await world.open_pr({"vendor/kit/OWNERS": "approvers: [stranger]\n"})
    assert "This file has no effect" in vendoring.status
    await vendoring.review()
    assert vendoring.merged

    pr = await world.open_pr({"vendor/kit/x.py": "", "app/[id]/sign-in/[step]/page.tsx": ""})
    await pr.comment("/approve", by="stranger")
    await pr.comment("/lgtm", by="sun")
    assert sorted(pr.table.values()) == [("0/2", "0/1"), ("1/2", "0/1")]
    await pr.review()
    assert pr.merged


async def test_linked_owners_file_is_followed_and_an_edit_of_its_target_is_reviewed(world):
    links = {"src/ops/OWNERS": Symlink("../../shared/current"), "shared": Symlink("teams")}
    await world.begin(OWNERS | links | {"teams/current": Symlink("ops.yaml"), "teams/ops.yaml": TEAM}, modules=[])
    pr = await world.open_pr({"src/ops/mul.py": ""})
    await pr.comment("/approve", by="wei")
    await pr.comment("/lgtm", by="sun")
    await pr.comment("/approve", by="zhao")
    assert pr.table == {"src/ops": ("1/2", "0/1")}

    edit = await world.open_pr({"teams/ops.yaml": TEAM.replace("chen", "zhao")})
    assert "zhao: may now /approve and /lgtm in src/ops" in edit.status
    await edit.review()
    await pr.comment("/approve", by="zhao")
    assert pr.merged


@pytest.mark.parametrize(
    "content",
    [FOREIGN, Symlink("absent"), Symlink("/etc/hostname"), Symlink("../../../x"), Symlink("OWNERS"), Symlink("..")],
    ids=["foreign format", "dangling", "absolute", "outside", "loop", "directory"],
)
async def test_owners_file_that_was_never_readable_blocks_only_its_directory(gitcode, content):
    linked = {"z/OWNERS": Symlink("../OWNERS")}
    await gitcode.begin(OWNERS | linked | {"vendor/kit/OWNERS": content}, modules=[])
    inside, outside = await gitcode.open_pr({"vendor/kit/x.py": ""}), await gitcode.open_pr({"z/x.py": ""})
    await outside.review()
    await inside.review()
    assert (outside.merged, inside.merged) == (True, False)
    assert "`vendor/kit/OWNERS`" in inside.status

    repair = await gitcode.open_pr({"vendor/kit/OWNERS": "reviewers: [sun]\n"})
    await repair.review()
    await inside.review()
    assert (repair.merged, inside.merged) == (True, True)


async def test_only_the_broken_file_goes_back_to_its_last_good_version(gitcode):
    await gitcode.begin(OWNERS | {"src/ops/OWNERS": TEAM}, modules=[])
    pr = await gitcode.open_pr({"src/ops/mul.py": "", "src/new.py": ""})
    await gitcode.repo.commit({"src/ops/OWNERS": "approvers: [chen"})
    await gitcode.repo.commit({"OWNERS": "approvers: [zhao]\nreviewers: [lin]\n"})
    await pr.review()
    assert pr.table == {ROOT: ("1/2", "0/1"), "src/ops": ("1/2", "1/1")}
    assert "src/ops/OWNERS:1" in pr.status


async def test_last_good_commit_that_the_mirror_lacks_gives_no_rules_instead_of_a_git_error(gitcode):
    await gitcode.begin()
    await gitcode.open_pr()
    await gitcode.repo.commit({".infra/dukou.yaml": "modules: ["})
    repo = gitcode.service.bot.find_repo(REPO, None)
    (name,) = await repo.bot.redis.keys("*last-good-rules*")
    await repo.bot.redis.set(name, f'{{"own": "{"1" * 40}"}}')
    rules = await in_force(repo, "master", await gitcode.repo.tip(), ("", ""))
    assert rules.policy is None
    assert rules.broken[0].path == ".infra/dukou.yaml"
