import random

import pytest

from handlers.queue import MOST_DEPTH, depth
from tests.support.queue_model import Branch, Change, Speculative

TESTS = dict.fromkeys("abcdefgh", 100)


def play(changes, faults=(), seconds=TESTS):
    branch = Branch({change.number: change for change in changes}, list(faults), seconds)
    return branch.play(Speculative(branch))


def change(number, picks, approved_at=10, **more):
    return Change(number, 0, approved_at, frozenset(picks), **more)


@pytest.mark.parametrize("seed", range(200))
def test_the_queue_never_lands_a_tree_that_a_run_of_everything_would_fail(seed):
    dice, changes = random.Random(seed), []
    for number in range(14):
        green_at, picks = dice.uniform(0, 500), frozenset(dice.sample(sorted(TESTS), dice.choice([0, 1, 1, 2, 5])))
        changes.append(
            Change(number, green_at, green_at + dice.uniform(0, 300), picks, bool(picks) and dice.random() < 0.2)
        )
    groups = [dice.sample(changes, dice.choice([1, 2, 2, 2, 3])) for _ in range(12)]
    shared = [(group, frozenset.intersection(*(each.picks for each in group))) for group in groups]
    faults = [({each.number for each in group}, min(tests)) for group, tests in shared if tests]

    branch = play(changes, faults, {name: dice.uniform(10, 400) for name in TESTS})
    assert branch.broken_merges == 0
    assert not branch.waiting
    for number in branch.rejected:
        assert any(number in culprits and culprits <= branch.tip | {number} for culprits, _ in faults)


def test_prs_that_cannot_affect_each_other_cost_nothing_and_do_not_wait():
    branch = play([change(number, name) for number, name in enumerate(TESTS)])
    assert branch.runs_started == 0
    assert set(branch.merged_at.values()) == {10}


def test_entangled_prs_are_tested_side_by_side():
    branch = play([change(number, "a") for number in range(5)])
    assert (branch.runs_started, max(branch.merged_at.values())) == (4, 110)


def test_case_37_one_bad_pr_in_five_costs_a_bounded_number_of_runs():
    branch = play([change(number, "a") for number in range(5)], faults=[({0, 2}, "a")])
    assert (branch.rejected, sorted(branch.merged_at)) == ([2], [0, 1, 3, 4])
    assert branch.runs_started <= 6


def test_case_38_a_long_run_holds_up_no_docs_pr_and_is_not_restarted_by_it():
    branch = play([change(0, "a"), change(1, "a"), change(2, "", approved_at=20)], seconds={"a": 10_800})
    assert branch.merged_at == {0: 10, 2: 20, 1: 10_810}
    assert branch.runs_started == 1


def test_depth_follows_free_cards_and_recent_failures():
    good, bad = [True] * 20, [True, False] * 10
    assert depth(good, cards_are_free=True) == MOST_DEPTH
    assert depth(good, cards_are_free=True) > depth(good, cards_are_free=False) > depth(bad, cards_are_free=True)
    assert depth(bad, cards_are_free=False) == 0
