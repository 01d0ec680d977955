from bot.reconcile import comments
from tests.support.world import until

NOTICE = "<!-- dukou:incident -->"


async def merge_with_refused_notice(world, fails_status_edit):
    """Return a PR that merged with unreviewed content, on a forge that takes no comment on a merged PR."""
    await world.begin()
    pr = await world.open_pr()

    async def push_unreviewed_content():
        world.forge.quirks.comments_after_merge = False
        if fails_status_edit:
            world.forge.fail_next("PATCH", "/comments/", "503")
        await pr.raw.push({"src/unreviewed.py": "UNREVIEWED = 1\n"})

    pr.before_merge = push_unreviewed_content
    await pr.review()
    await pr.lands()
    return pr


def count_notices(pr):
    return sum(NOTICE in comment.body for comment in pr.bot_comments)


async def test_refused_notice_reaches_the_status_although_the_first_edit_fails(world):
    pr = await merge_with_refused_notice(world, fails_status_edit=True)
    await until(lambda: "dukou resume" in pr.status)


async def test_refused_notice_is_posted_once_the_forge_accepts_it(world, monkeypatch):
    monkeypatch.setattr(comments, "FIRST_RETRY_SECONDS", 1)
    pr = await merge_with_refused_notice(world, fails_status_edit=False)
    assert count_notices(pr) == 0
    world.forge.quirks.comments_after_merge = True
    await until(lambda: count_notices(pr))
    await pr.comment("Thanks.", by="wei")
    assert count_notices(pr) == 1


async def test_refused_comment_is_not_offered_again_on_every_pass(gitcode):
    pr = await merge_with_refused_notice(gitcode, fails_status_edit=False)
    gitcode.forge.calls.clear()
    await gitcode.wakeups.wake(f"ascend/gym#{pr.number}")
    await gitcode.settle()
    assert not gitcode.writes
