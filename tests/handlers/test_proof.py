"""Against a model of a PR whose true history is known."""

from dataclasses import replace

from hypothesis import given, seed, settings
from hypothesis import strategies as st

from handlers.facts import Event, Happening
from handlers.review.proof import Moment, Sighting, Trail, head_at

STEPS = st.lists(st.sampled_from(["push a", "push b", "push c", "vote", "look", "tick", "tick"]), max_size=16)


def play(steps, *, log, hooks):
    """Each vote's true head, with the head that was proved for it."""
    now, head, pushes, unread, votes = 100, "a", [], [], []
    trail, sighting = Trail(("a",)), Sighting(0)
    for step in [*steps, "look"]:
        if step == "tick":
            now += 1
        elif step == "vote":
            unread.append((now, head))
        elif step == "look":
            logged = {"named": pushes, "nameless": [replace(push, commits=()) for push in pushes], "none": []}[log]
            heads = trail.heads if trail.heads[-1] == head else (*trail.heads, head)
            known = len(trail.logged)
            trail = Trail(heads, 0, tuple(pushes if hooks else ()), tuple(logged) if unread else trail.logged)
            after = Sighting(trail.moves, 0, len(trail.hooked), len(trail.logged))
            votes += [(true, Moment(at, sighting, after)) for at, true in unread]
            sighting, unread = replace(after, logged=known), []
        elif step[-1] != head:
            head = step[-1]
            pushes.append(Event(Happening.PUSH, now, commits=(head,)))
    return [(true, head_at(moment, trail)) for true, moment in votes]


@seed(7)
@settings(max_examples=3000, deadline=None)
@given(STEPS, st.sampled_from([("named", False), ("named", True), ("nameless", True), ("none", True)]))
def test_a_vote_is_never_bound_to_a_head_that_it_was_not_cast_on(steps, witnesses):
    log, hooks = witnesses
    assert all(proved in (true, None) for true, proved in play(steps, log=log, hooks=hooks))


@seed(7)
@settings(max_examples=500, deadline=None)
@given(STEPS, st.sampled_from(["named", "nameless", "none"]))
def test_a_bot_that_sees_every_step_proves_the_last_vote(steps, log):
    watched = [each for step in [*steps, "vote"] for each in (step, "look")]
    true, proved = play(watched, log=log, hooks=True)[-1]
    assert proved == true
