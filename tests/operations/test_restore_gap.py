"""What the bot did between a backup and its restore is not done twice, or recorded as something else."""

import pytest

from tests.operations.test_recovery import RESUME, back_up, restore, run
from tests.scenarios.test_ports import FIX, ports, table
from tests.scenarios.test_records import read_record
from tests.support.world import REPO


@pytest.mark.parametrize("is_closed", [False, True], ids=["open", "closed"])
async def test_revert_that_was_opened_since_the_backup_is_followed_and_not_repeated(gitcode, is_closed):
    await gitcode.begin()
    pr = await gitcode.open_pr(FIX)
    await back_up(gitcode)
    await pr.review()
    await pr.comment("/revert", by="wei")
    revert = ports(gitcode, pr)["master"]
    if is_closed:
        await revert.comment("/close", by="wei")
    await restore(gitcode)
    await gitcode.start_bot()
    await run(gitcode, *RESUME)
    await gitcode.poll()
    assert len(gitcode.repo.pulls) == 2
    assert f"[!{revert.number}]" in table(pr)
    assert ("Closed without merging" if is_closed else "Open.") in table(pr)
    if not is_closed:
        await revert.comment("/approve", by="wei")
        assert "authors cannot vote on their own PR" in revert.status

    assert (await read_record(gitcode, pr)).is_reconstructed
    assert "between a backup and its restore" in (await gitcode.cli("explain", REPO, pr.number))[1]


async def test_close_that_was_undone_since_the_backup_is_not_repeated(gitcode):
    await gitcode.begin()
    pr = await gitcode.open_pr()
    await back_up(gitcode)
    await pr.comment("/close", by="mei")
    await pr.reopen()
    await restore(gitcode)
    await gitcode.start_bot()
    assert pr.state == "open"
    assert "Repeat it to close this PR" in pr.status
    gitcode.later()
    await pr.comment("/close", by="mei")
    assert pr.state == "closed"


async def test_blocking_label_that_was_set_again_since_the_backup_is_not_removed(gitcode):
    await gitcode.begin(block_labels=[{"label": "risky"}])
    pr = await gitcode.open_pr()
    await pr.comment("/label add risky", by="wei")
    await back_up(gitcode)
    await pr.comment("/label remove risky", by="wei")
    await pr.add_label("risky", by="chen")
    await restore(gitcode)
    await gitcode.start_bot()
    assert "risky" in pr.labels
    assert "Repeat it if it still applies" in pr.status
    gitcode.later()
    await pr.comment("/label remove risky", by="wei")
    assert "risky" not in pr.labels
