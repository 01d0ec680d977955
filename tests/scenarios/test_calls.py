"""API calls are scarce."""


async def test_the_smallest_pr_stays_within_its_budget(world):
    await world.begin()
    world.repo.labels |= {"lgtm", "approved", "ascend-cla/yes"}
    world.forge.calls.clear()
    pr = await world.open_pr()
    for login, vote in (("lin", "/lgtm"), ("zhao", "/lgtm"), ("wei", "/approve")):
        await pr.comment(vote, by=login)
    assert pr.merged
    assert len(world.forge.calls) <= 20


async def test_a_push_onto_a_reviewed_pr_costs_little(world):
    await world.begin()
    pr = await world.open_pr()
    await pr.comment("/hold", by="mei")
    await pr.review()
    world.forge.calls.clear()
    await pr.push({"src/new.py": "NEW = 2\n"})
    assert [call.method for call in sorted(world.forge.calls, key=lambda call: call.method)] == [
        "DELETE",
        "GET",
        "GET",
        "PATCH",
    ]


async def test_a_pass_over_unchanged_facts_writes_nothing_and_an_idle_poll_is_one_call(world):
    await world.begin()
    pr = await world.open_pr()
    await pr.comment("/lgtm", by="lin")
    world.forge.calls.clear()
    await pr.comment("/check-pr", by="mei")
    await world.poll()
    await world.stop_bot()
    await world.start_bot()
    assert not world.writes

    world.forge.calls.clear()
    await world.poll()
    assert len(world.forge.calls) == 1


async def test_a_burst_folds_into_few_passes(world):
    await world.begin()
    pr = await world.open_pr()
    world.forge.quirks.hooks = "hold"
    for number in range(30):
        await pr.raw.comment(f"remark {number}", by="kai")
    world.forge.calls.clear()
    world.forge.quirks.latency = 0.2
    await world.forge.release_hooks()
    await world.settle()
    assert len(world.forge.calls) < 10
