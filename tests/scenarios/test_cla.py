"""Addresses that cannot sign the CLA, and the bot's own changes, which need no signature."""

import pytest

from bot.playground.changes import Executable
from tests.scenarios.test_merging import approve_during_race, slip_in
from tests.support.world import FILES, Pull

UTIL = FILES["src/util.py"]
FIXED_UTIL = UTIL.replace("= 10\n", "= 'fixed'\n")
BOT_EMAIL = "dukou@localhost"


async def open_revert(world):
    """The bot's PR that restores UTIL."""
    await world.begin()
    source = await world.open_pr({"src/util.py": FIXED_UTIL})
    await source.review()
    await source.comment("/revert", by="zhao")
    return Pull(world, world.repo.pulls[source.number + 1])


@pytest.mark.parametrize(("language", "expected"), [("en", "Nobody can sign"), ("zh", "无法签署")])
async def test_an_invalid_address_gets_the_no_label_and_amend_instructions(gitcode, language, expected):
    await gitcode.begin(language=language)
    pull = await gitcode.open_pr(email="root@localhost.localdomain")
    await pull.review()
    assert not pull.merged
    assert "ascend-cla/no" in pull.labels
    assert expected in pull.status
    assert "`ro***@localhost.localdomain`" in pull.status
    assert pull.status.count("git commit --amend --no-edit --reset-author") == 1
    assert "/check-cla" not in pull.status

    await gitcode.repo.create_branch("amended")
    await pull.force_push(await gitcode.repo.commit({"src/new.py": "NEW = 1\n"}, branch="amended", by="mei"))
    assert "ascend-cla/yes" in pull.labels


async def test_an_invalid_and_an_unsigned_address_each_get_their_instructions(gitcode):
    await gitcode.begin()
    pull = await gitcode.open_pr(email="root@localhost")
    await pull.push({"src/more.py": ""}, email="new@example.com")
    assert "Nobody can sign" in pull.status
    assert "**Sign the CLA**" in pull.status


async def test_a_wrong_link_id_leaves_the_cla_unknown(gitcode):
    gitcode.settings["repos"][0]["cla"]["check_url"] += "0"
    await gitcode.begin()
    pull = await gitcode.open_pr()
    assert (pull.labels, "unknown, retrying" in pull.status) == (set(), True)


async def test_a_revert_needs_no_signature_after_a_rebase_over_the_same_file(gitcode):
    revert = await open_revert(gitcode)
    original_head = revert.head
    await gitcode.repo.commit({"src/util.py": "import os\n" + FIXED_UTIL.replace("= 12\n", "= 'later'\n")})
    assert await revert.rebase() != original_head
    assert "ascend-cla/yes" in revert.labels
    assert BOT_EMAIL not in gitcode.forge.cla.queries

    await revert.push({"src/more.py": "MORE = 1\n"}, email=BOT_EMAIL)
    assert "ascend-cla/no" in revert.labels
    await revert.squash()
    assert "ascend-cla/no" in revert.labels


async def test_the_bots_change_is_recognised_in_another_pull_by_its_exact_content(gitcode):
    revert = await open_revert(gitcode)
    containing = await gitcode.open_pr()
    await containing.force_push(revert.head)
    await containing.push({"src/more.py": "MORE = 1\n"})
    assert containing.labels == {"ascend-cla/yes"}
    assert (await gitcode.open_pr({"src/util.py": UTIL}, email=BOT_EMAIL)).labels == {"ascend-cla/yes"}

    for content in (UTIL + "EXTRA = 1\n", UTIL.replace("LINE_10", " LINE_10"), Executable(UTIL)):
        assert (await gitcode.open_pr({"src/util.py": content}, email=BOT_EMAIL)).labels == {"ascend-cla/no"}


async def test_a_rebased_backport_needs_no_signature_and_other_binary_content_does(gitcode):
    gitcode.settings["repos"][0]["cla"]["check_by"] = "committer"
    await gitcode.begin()
    await gitcode.repo.create_branch("v2.1")
    source = await gitcode.open_pr({"logo.bin": b"\0one"})
    await source.comment("/sync v2.1", by="mei")
    await source.review()
    backport = Pull(gitcode, gitcode.repo.pulls[source.number + 1])
    await gitcode.repo.commit({"VERSION": "2.1\n"}, branch="v2.1")
    await backport.rebase()
    assert backport.labels == {"ascend-cla/yes"}
    assert (await gitcode.open_pr({"logo.bin": b"\0two"}, target="v2.1", email=BOT_EMAIL)).labels == {"ascend-cla/no"}


async def test_the_revert_of_an_unreviewed_merge_needs_no_signature(gitcode):
    async def push_and_protect_branch(pull):
        gitcode.repo.protected.add("master")
        await slip_in(pull)

    source = await approve_during_race(gitcode, push_and_protect_branch)
    revert = Pull(gitcode, gitcode.repo.pulls[source.number + 1])
    assert "ascend-cla/yes" in revert.labels
    await gitcode.repo.commit({"README.md": "moved\n"})
    await revert.rebase()
    assert "ascend-cla/yes" in revert.labels
