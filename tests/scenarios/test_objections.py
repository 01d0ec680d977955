import json

import pytest

from tests.support.world import until

ROOT = "repo-Ascend/gym"
HOLD_LABEL = "do-not-merge/hold"


async def open_approved_pull(world, **options):
    """Return a PR that lacks only one `/lgtm`."""
    pr = await world.open_pr(**options)
    await pr.comment("/approve", by="wei")
    return pr


def get_comment_bodies(pr, heading):
    return [comment.body for comment in pr.bot_comments if comment.body.startswith(heading)]


async def test_near_miss_of_withdrawal_blocks_and_names_the_command(world):
    await world.begin()
    for typed, command in (("/aprove cancel", "/approve cancel"), ("/remove-lgtm", "/lgtm cancel")):
        pr = await open_approved_pull(world)
        await pr.comment(typed, by="wei")
        await pr.comment("/lgtm", by="lin")
        assert not pr.merged
        assert f"wei wrote `{typed}`, so the merge waits. To withdraw, they type `{command}`" in pr.status
        assert "Not counted" not in pr.status

        await pr.comment(command, by="wei")
        assert (pr.table, HOLD_LABEL in pr.labels) == ({ROOT: ("1/2", "0/1")}, False)


async def test_hold_under_an_image_blocks_until_a_committer_lifts_it(world):
    await world.begin(language="zh")
    pr = await open_approved_pull(world)
    comment = await pr.comment('<img src="failure.png">\n精度不对，先／hold', by="zhao")
    await comment.delete()
    for login, body in (("lin", "/lgtm"), ("mei", "/hold cancel"), ("lin", "/hold cancel"), ("zhao", "/check-pr")):
        await pr.comment(body, by=login)
    assert (pr.merged, HOLD_LABEL in pr.labels) == (False, True)
    assert "zhao 写了 `精度不对，先／hold`" in pr.status

    await pr.comment("/hold cancel", by="wei")
    assert pr.merged


@pytest.mark.parametrize("command", ["/approve", "/hold cancel"])
async def test_writer_clears_objection_with_a_clear_command(gitcode, command):
    await gitcode.begin()
    pr = await open_approved_pull(gitcode)
    await pr.comment("/approve cancle", by="wei")
    await pr.comment("/lgtm", by="lin")
    await pr.comment("/aprove", by="wei")
    assert not pr.merged
    await pr.comment(command, by="wei")
    assert pr.merged


async def test_text_without_entitlement_or_in_quotes_does_not_block(world):
    await world.begin()
    pr = await open_approved_pull(world)
    await pr.comment("Bad idea, /hold\n/approve cancle", by="passer-by")
    await pr.comment("/lgtm cancle", by="zhao")
    await pr.comment("Why did they remove the lgtm?", by="zhao")
    await pr.comment("> /hold\n\nIs `/approve cancel` in docs/commands/hold?", by="wei")
    await pr.comment("/hold cancle", by="wei")
    assert "`/hold cancle` was not counted. To give the command, type `/hold cancel`" in pr.status
    await pr.comment("/lgtm", by="lin")
    assert pr.merged


async def test_cancel_of_another_kind_of_vote_blocks(gitcode):
    await gitcode.begin()
    pr = await gitcode.open_pr()
    await pr.comment("/lgtm", by="lin")
    await pr.comment("/approve cancel", by="lin")
    await pr.comment("/approve", by="wei")
    assert not pr.merged
    assert "lin wrote `/approve cancel`, so the merge waits. To withdraw, they type `/lgtm cancel`" in pr.status


async def test_rejection_from_an_owner_without_a_vote_blocks(world):
    await world.begin()
    pr = await open_approved_pull(world)
    await pr.comment("NOT LGTM", by="passer-by")
    assert HOLD_LABEL not in pr.labels
    await pr.comment("/disapprove", by="zhao")
    await pr.comment("/lgtm", by="lin")
    assert not pr.merged
    assert "**Possible hold**: zhao wrote `/disapprove`" in pr.status
    await pr.comment("/hold cancel", by="zhao")
    assert pr.merged


async def test_vote_with_unknown_argument_blocks_only_after_the_same_vote(gitcode):
    await gitcode.begin()
    pr = await gitcode.open_pr()
    await pr.comment("/lgtm", by="wei")
    await pr.comment("/approve oops", by="wei")
    assert HOLD_LABEL not in pr.labels
    await pr.comment("/approve", by="wei")
    await pr.comment("/approve 点错了", by="wei")
    await pr.comment("/lgtm", by="lin")
    assert not pr.merged
    assert "To withdraw, they type `/approve cancel`" in pr.status
    assert "was not counted" not in pr.status


async def test_withdrawal_does_not_clear_a_possible_hold(gitcode):
    await gitcode.begin()
    pr = await gitcode.open_pr()
    for body in ("/lgtm", "This breaks A5, /hold", "/lgtm cancel"):
        await pr.comment(body, by="zhao")
    await pr.review()
    assert not pr.merged
    await pr.comment("/lgtm", by="zhao")
    assert pr.merged


async def test_lgtm_does_not_clear_a_possible_withdrawal_of_an_approve(gitcode):
    await gitcode.begin()
    pr = await open_approved_pull(gitcode)
    for login, body in (("wei", "/approve cancle"), ("wei", "/lgtm"), ("lin", "/lgtm")):
        await pr.comment(body, by=login)
    assert not pr.merged
    await pr.comment("/approve cancel", by="wei")
    assert (pr.table, HOLD_LABEL in pr.labels) == ({ROOT: ("2/2", "0/1")}, False)


async def test_hold_after_a_noun_outlasts_the_hold_of_another_person(gitcode):
    await gitcode.begin()
    pr = await gitcode.open_pr(body="/hold")
    await pr.comment("Wait for the driver release /hold", by="zhao")
    await pr.review()
    await pr.comment("/hold cancel", by="mei")
    assert not pr.merged
    assert "**Possible hold**: zhao" in pr.status


async def test_repeated_withdrawal_of_own_vote_does_not_block(gitcode):
    await gitcode.begin(lgtm_need_nums=3)
    pr = await open_approved_pull(gitcode)
    vote = await pr.comment("/lgtm", by="zhao")
    gitcode.later()
    await vote.edit("/lgtm cancel")
    await pr.comment("/lgtm cancle", by="zhao")
    assert (pr.table, HOLD_LABEL in pr.labels) == ({ROOT: ("1/3", "1/1")}, False)


async def test_restriction_counts_each_time_it_is_edited_in(gitcode):
    await gitcode.begin()
    pr = await gitcode.open_pr()
    for restriction in ("This leaks, /hold", "/hold"):
        comment = await pr.comment("Reading.", by="lin")
        for _ in range(2):
            gitcode.later()
            await comment.edit(f"Reading.\n\n{restriction}")
            assert HOLD_LABEL in pr.labels
            await pr.comment("/hold cancel", by="lin")
            await comment.edit(f"Still reading.\n\n{restriction}")
            assert HOLD_LABEL not in pr.labels
            await comment.edit("Reading.")


async def test_objection_edited_in_during_downtime_outlasts_an_earlier_vote(world):
    await world.begin()
    pr = await open_approved_pull(world)
    await world.stop_bot()
    comment = await pr.comment("Reading.", by="lin")
    await pr.comment("/lgtm", by="lin")
    world.later()
    await comment.edit("Reading. /lgtm cancle")
    await world.start_bot()
    await pr.comment("/check-pr", by="mei")
    assert not pr.merged
    assert "**Possible withdrawal**: lin" in pr.status


async def test_objection_that_an_earlier_release_stored_as_prose_blocks_after_upgrade(gitcode):
    await gitcode.begin()
    pr = await open_approved_pull(gitcode)
    await pr.comment("This leaks, /hold", by="zhao")
    await pr.comment("Too early, /hold", by="sun")
    gitcode.later()
    await pr.comment("/hold cancel", by="sun")
    await (await pr.comment("/approve cancle", by="wei")).delete()
    redis = gitcode.service.bot.redis
    (key,) = await redis.keys(f"*:pull:{pr.number}")
    record = json.loads(await redis.get(key))
    entries = [entry | {"objections": []} for entry in record["ledger"]["entries"] if entry["login"] != "zhao"]
    entries[-1]["slips"] = [{"typed": "/approve cancle", "meant": "approve"}]
    record["ledger"] = {"entries": entries, "digests": record["ledger"]["digests"]}
    await redis.set(key, json.dumps(record))

    await pr.comment("/lgtm", by="lin")
    assert not pr.merged
    assert [login for login in ("zhao", "sun", "wei") if f"{login} wrote" in pr.status] == ["zhao", "wei"]


async def test_description_holds_and_requests_a_backport_but_never_votes(world):
    await world.begin()
    await world.repo.create_branch("v1")
    pr = await world.open_pr(by="zhao", body="A fix.\n\n/hold\n/sync v1\n/approve\n/hold cancel")
    assert pr.table == {ROOT: ("0/2", "0/1")}
    assert "zhao: `/approve` does not count in the description" in pr.status
    await pr.review()
    await pr.edit(body="A fix.\n\n/sync v1\n/hold\n\nMore text.")
    assert "**Hold** by zhao" in pr.status

    await pr.comment("/hold cancel", by="zhao")
    assert pr.merged
    (backport,) = [pull for pull in world.repo.pulls.values() if pull.target == "v1"]
    assert HOLD_LABEL not in backport.labels
    assert not [comment for comment in backport.comments if "| Branch |" in comment.body]


async def test_hold_edited_into_description_without_a_webhook_blocks(world):
    await world.begin()
    pr = await open_approved_pull(world)
    pr.body = "Not finished, /hold"
    await pr.comment("/lgtm", by="lin")
    assert not pr.merged
    await pr.edit(body="Finished.")
    assert "**Possible hold**: mei" in pr.status


async def test_sync_removed_from_description_opens_no_backport(gitcode):
    await gitcode.begin()
    await gitcode.repo.create_branch("v1")
    pr = await gitcode.open_pr(body="/sync v1")
    await pr.edit(body="For master only.")
    await pr.review()
    assert (pr.merged, list(gitcode.repo.pulls)) == (True, [pr.number])
    assert not [comment for comment in pr.bot_comments if "| v1 |" in comment.body]


async def test_review_guide_follows_withdrawn_and_repeated_votes(world):
    await world.begin()
    pr = await world.open_pr(body="/hold")
    await pr.review()
    for body, passes in (("/approve cancel", False), ("/approve", True), ("/approve cancle", False)):
        await pr.comment(body, by="wei")
        (guide,) = get_comment_bodies(pr, "### Review Guide")
        assert ("passes review" in guide) == passes


async def test_review_guide_stops_passing_after_a_push_invalidates_the_votes(gitcode):
    await gitcode.begin()
    pr = await gitcode.open_pr(body="/hold")
    await pr.review()
    gitcode.later()
    await pr.push({"src/new.py": "NEW = 2\n"})
    await until(lambda: "Review is incomplete again" in get_comment_bodies(pr, "### Review Guide")[0])


async def test_hints_quote_the_typed_arguments(gitcode):
    await gitcode.begin(tests={"socs": ["A2"]})
    pr = await gitcode.open_pr()
    for typed, command in (("/backport v7", "/sync v7"), ("complie", "compile"), ("lgtm", "/lgtm")):
        await pr.comment(typed, by="lin")
        assert f"`{typed}` was not counted. To give the command, type `{command}`" in pr.status
    await pr.comment("/sync v8", by="passer-by")
    assert "passer-by: `/sync v8` was not counted" in pr.status


async def test_help_is_answered_once_on_a_merged_pull(world):
    await world.begin()
    pr = await world.open_pr()
    await pr.review()
    await pr.comment("/help", by="kai")
    (reply,) = get_comment_bodies(pr, "### Commands")
    assert "`/revert`" in reply
    world.forge.calls.clear()
    await pr.comment("/help", by="kai")
    assert not world.writes
