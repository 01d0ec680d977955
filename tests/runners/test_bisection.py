from hypothesis import given
from hypothesis import strategies as st

from runners.bisection import Sighting, Suspect
from runners.protocol import WHOLE_FILE


def bisect(names, high, look):
    """The range in which each test began to fail, and the number of runs that it took."""
    open_, found, probes = [Suspect(path="t.py", names=names, low=0, high=high)], {}, 0
    while open_:
        if (suspect := open_.pop()).next_probe is None:
            found |= dict.fromkeys(suspect.names, (suspect.low, suspect.high))
        else:
            open_, probes = open_ + suspect.after(look(suspect.next_probe)), probes + 1
    return found, probes


@given(st.dictionaries(st.sampled_from("abc"), st.integers(0, 64), min_size=1))
def test_each_test_is_traced_to_the_commit_that_broke_it(broken_at):
    found, probes = bisect(
        broken_at.keys(), 64, lambda at: Sighting(frozenset(n for n in broken_at if broken_at[n] <= at))
    )
    assert found == {name: (at - 1, at) for name, at in broken_at.items() if at > 0}
    assert probes <= 1 + 7 * len(broken_at)


def test_nobody_is_blamed_for_a_test_that_is_flaky_or_does_not_fail_again():
    fails = Sighting(frozenset("a"))
    assert bisect({"a"}, 1, lambda at: Sighting())[0] == {}
    assert bisect({"a"}, 2, [Sighting(), Sighting(flaky=frozenset("a")), fails].__getitem__)[0] == {}


def test_commits_that_cannot_be_tested_are_stepped_over():
    passes, fails, crashes = Sighting(), Sighting(frozenset("a")), Sighting(frozenset([WHOLE_FILE]))
    assert bisect({"a"}, 4, [passes, passes, crashes, passes, fails].__getitem__)[0] == {"a": (3, 4)}
    assert bisect({"a"}, 3, [passes, passes, None, fails].__getitem__)[0] == {"a": (1, 3)}
