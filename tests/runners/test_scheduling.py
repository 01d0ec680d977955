import itertools
from collections import Counter
from dataclasses import replace
from math import inf

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.scheduling import lower_bound, makespan, read_durations, simulate, work
from runners.ledger import Timing
from runners.placing import split
from runners.scheduling import Pool, Share, decide, rank


def started(jobs, busy_until, now=0, **pool):
    starts = decide(jobs, [Pool("host0", busy_until, **pool)], Counter(), {}, now)
    return {start.work[0].id: list(start.positions) for start in starts}


def test_an_eight_card_host_runs_eight_single_jobs():
    assert sorted(started([work(n, 1, 1, 100) for n in range(9)], [None] * 8).values()) == [[n] for n in range(8)]


def test_groups_are_aligned_and_a_single_job_breaks_no_pair():
    assert started([work("pair", 1, 2, 100)], [50, None, None, inf, None, None]) == {"pair": [4, 5]}
    assert started([work("one", 1, 1, 100)], [None, None, 50, None]) == {"one": [3]}
    assert started([work("three", 1, 3, 100)], [None] * 4, dies_per_card=2) == {"three": [0, 1, 2, 3]}


def test_the_merge_queue_then_likely_failures_then_the_longest():
    long, short = work("long", 1, 1, 900), work("short", 1, 1, 100)
    suspect = replace(work("suspect", 1, 1, 50), rank=rank(0, True, 1, 50))
    queued = replace(work("queued", 1, 1, 40, since=5), share=Share("b", True))
    assert list(started([short, long, suspect, queued], [None] * 4, now=9)) == ["queued", "suspect", "long", "short"]
    assert list(started([long, queued], [None], now=4000)) == ["long"], "nobody waits for ever"


def test_case_33_a_newcomer_gets_the_next_card():
    spans = simulate([*(work(n, 1, 1, 100 + n) for n in range(50)), work("new", 1, 1, 60, "newcomer", since=10)], 1)
    assert spans["new"].start == min(span.end for span in spans.values())


@pytest.mark.parametrize("authors", [1, 200])
def test_case_33_a_wide_job_starts_within_a_bound_and_short_jobs_fill_the_gap(authors):
    stream = [work(n, 1, 1, 300 if n % 2 else 40, f"a{n % authors}", since=10 * n) for n in range(200)]
    spans = simulate([*stream, work("wide", 1, 8, 500, "w", since=105)], 1)
    assert spans["wide"].start <= 105 + 2 * 300
    filling = [name for name, span in spans.items() if spans["wide"].start - 200 < span.start < spans["wide"].start]
    assert filling
    assert all(name % 2 == 0 for name in filling)


def test_only_a_file_far_longer_than_the_rest_is_split():
    timing = Timing(seconds=900, classes={"A": 400, "B": 300, "C": 100, "D": 100})
    assert split(timing, fair_seconds=300, slots=8) == (("A",), ("B",))
    assert split(timing, fair_seconds=800, slots=8) == split(timing, fair_seconds=300, slots=1) == ()


JOBS = st.tuples(st.sampled_from([1, 1, 2, 3, 4, 8]), st.integers(1, 500), st.sampled_from("abc"), st.integers(0, 900))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(JOBS, min_size=1, max_size=40), st.integers(1, 3), st.booleans(), st.floats(0.3, 3))
def test_all_work_runs_and_no_card_is_shared_whatever_the_estimates(jobs, hosts, one_wide_job, error):
    waiting = [work(n, hosts, *job) for n, job in enumerate(jobs)]
    spans = simulate(waiting, hosts, lambda job: job.seconds * error, one_wide_job=one_wide_job)
    assert [len(spans[job.id].positions) for job in waiting] == [job.demand.cards for job in waiting]
    for a, b in itertools.combinations(spans.values(), 2):
        if a.pool == b.pool and a.start < b.end and b.start < a.end:
            assert set(a.positions).isdisjoint(b.positions)
            assert not one_wide_job or min(len(a.positions), len(b.positions)) == 1


@pytest.mark.parametrize("hosts", [1, 2, 8])
def test_real_durations_finish_near_the_lower_bound_in_simulated_time(shared, hosts):
    suites = read_durations(shared / "samples/npu/vllm-ascend-durations.csv")
    for name in ("a2", "a3", "all"):
        assert makespan(suites[name], hosts) <= 1.15 * lower_bound(suites[name], hosts)
