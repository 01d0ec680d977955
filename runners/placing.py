"""Where one test file has to run: on which SoCs, with how many cards, in how many parts.

A file's first process lists what each of its tests needs and runs those that fit; the rest follow on other leases.
What is known from earlier runs only chooses that first process, so a stale guess costs time and never a test.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from math import ceil

from runners.blame import Judgement, Wanted, judge, settle
from runners.chips import ALL_NPUS, ANY_NPU, HOST, includes_soc, select_npus
from runners.findings import Blame, Finding
from runners.ledger import FileSpec, Outcome, Timing
from runners.protocol import WHOLE_FILE, Need, Recipe, Status, Step, Task
from runners.selection import Why
from runners.settings import CPU

UNKNOWN_SECONDS = 60
SPLIT_SECONDS = 300
_SKIPS = (Status.SKIPPED, Status.STARVED)


def lanes_of(recipe: Recipe) -> tuple[str, ...]:
    return tuple(dict.fromkeys(recipe.socs)) or (ANY_NPU,)


def split(timing: Timing, fair_seconds: float, slots: int) -> tuple[tuple[str, ...], ...]:
    """Parts for a file far longer than a slot's fair load. One is left out: it runs as "all other classes"."""
    if timing.seconds < max(SPLIT_SECONDS, 1.5 * fair_seconds):
        return ()
    count = min(len(timing.classes), slots, ceil(timing.seconds / max(fair_seconds, SPLIT_SECONDS / 2)))
    parts: list[list[str]] = [[] for _ in range(count)]
    loads = [0.0] * count
    for name in sorted(timing.classes, key=lambda name: -timing.classes[name]):
        lightest = loads.index(min(loads))
        parts[lightest].append(name)
        loads[lightest] += timing.classes[name]
    return tuple(tuple(part) for part in parts[:-1] if part)


def estimate(file: FileSpec, task: Task, outcomes: Sequence[Outcome]) -> float:
    needs = _listed(outcomes) or file.known_needs or ()
    declared = sum(need.seconds for need in needs if need.cards == task.cards)
    seconds = file.seconds.get(task.cards) or declared or UNKNOWN_SECONDS
    return min(seconds / (len(file.parts) + 1 if task.classes or task.other_than else 1), file.recipe.timeout)


def _listed(outcomes: Sequence[Outcome], lane: str | None = None) -> tuple[Need, ...] | None:
    lists = [
        outcome.result.needs
        for outcome in outcomes
        if outcome.result.needs and outcome.task.step is not Step.BASE and outcome.task.lane != CPU
        if lane in (None, outcome.task.lane)
    ]
    return tuple(dict.fromkeys(need for needs in lists for need in needs)) or None


def _by_cards(needs: Sequence[Need], lane: str) -> dict[int, tuple[str, ...]]:
    socs = defaultdict[int, set[str]](set)
    for need in needs:
        if need.cards:
            socs[need.cards].update(need.socs)
    if lane == ANY_NPU:
        return {cards: npus for cards in sorted(socs) if (npus := select_npus(socs[cards]))}
    return {cards: (lane,) for cards in sorted(socs) if includes_soc(socs[cards], lane)}


def _has_known_soc(socs: Sequence[str]) -> bool:
    return not set(socs).isdisjoint(ALL_NPUS)


def _is_optional(file: FileSpec, listed: Sequence[Need] | None, cards: int, socs: Sequence[str]) -> bool:
    """Whether a PR need not wait for a runner with `cards` devices of `socs`, by the needs that this run `listed`."""
    if not listed:
        return False
    if file.reason.why is not Why.EDITED:
        return not _has_known_soc(socs)
    edited = (need for need in listed if need.may_be_edited and need.cards == cards)
    return not any(includes_soc(need.socs, soc) for need in edited for soc in socs)


def _npu_work(file: FileSpec, outcomes: Sequence[Outcome], generic_apart: bool) -> list[Wanted]:
    if not generic_apart:
        outcomes = [outcome for outcome in outcomes if outcome.task.lane != HOST]
    known = (
        file.known_needs if any(need.cards and _has_known_soc(need.socs) for need in file.known_needs or ()) else None
    )
    general = _listed(outcomes) or known or (Need(cards=file.recipe.cards, socs=ALL_NPUS),)

    def work(lane: str) -> list[Wanted]:
        own = _listed(outcomes, lane)
        wanted = _by_cards(own or general, lane)
        if not (wanted or own) and lane != ANY_NPU and any(need.cards for need in general):
            # Marks can be computed from the chip, so only a SoC's own listing rules it out.
            wanted = {file.recipe.cards: (lane,)}
        return [
            Wanted(
                Task(Step.TEST, file.path, lane, cards, generic_apart=generic_apart),
                socs,
                is_optional=_is_optional(file, own or _listed(outcomes), cards, socs),
            )
            for cards, socs in wanted.items()
        ]

    # A file whose marks rule out every SoC in the rules must still run somewhere.
    return [wanted for lane in file.lanes if lane != CPU for wanted in work(lane)] or work(ANY_NPU)


def _left_out(
    file: FileSpec, outcomes: Sequence[Outcome], done: Sequence[Judgement], generic_apart: bool
) -> Iterator[Wanted]:
    """Work for the edited tests that apply to none of the SoCs on which the file has run."""
    runs = [run.counted for run in done if run.counted and not run.counted[0].task.tests]
    for need in _listed([outcome for outcome in outcomes if outcome.task.lane != HOST]) or ():
        met = any(
            all(o.task.cards == need.cards and includes_soc(need.socs, o.where.soc) for o in parts) for parts in runs
        )
        if need.may_be_edited and need.cards and need.socs and not met:
            task = Task(Step.TEST, file.path, "/".join(need.socs), need.cards, generic_apart=generic_apart)
            yield Wanted(task, need.socs)


def _parts(file: FileSpec, task: Task) -> list[Task]:
    if not file.parts or task.tests or task.cards != file.recipe.cards:
        return [task]
    rest = replace(task, other_than=tuple(name for part in file.parts for name in part))
    return [*(replace(task, classes=part) for part in file.parts), rest]


def _follow_ups(file: FileSpec, whole: Task, judgement: Judgement) -> Iterator[Wanted]:
    """Work for the tests that asked for more devices, or that an excused timeout kept from running."""
    for outcome in judgement.counted:
        moved = outcome.result.moved
        for cards in sorted({cards for cards in moved.values() if cards > outcome.task.cards}):
            tests = tuple(name for name in moved if moved[name] == cards)
            is_optional = file.reason.why is Why.EDITED and not any(map(file.is_edited, tests))
            yield Wanted(replace(whole, cards=cards, tests=tests), (outcome.where.soc,), is_optional=is_optional)
    for outcome in (f.outcome for f in judgement.findings if f.blame is Blame.BROKEN and not f.case):
        # The list comes from the job. It must shrink, or this would not terminate.
        if (
            (tests := outcome.result.unstarted)
            and (whole.tests in ((), (WHOLE_FILE,)) or set(tests) < set(whole.tests))
            and tests != whole.tests
        ):
            yield Wanted(replace(whole, tests=tests), (outcome.where.soc,))


def count_unaccepted_skips(outcomes: Iterable[Outcome]) -> int:
    return sum(each.counts.get(Status.SKIPPED, 0) - each.result.accepted_skip_count for each in outcomes)


def _unexecuted(file: FileSpec, so_far: Judgement) -> list[Finding]:
    """A skip for want of devices blocks on an NPU, and on a CPU slot if nothing else of the file ran."""
    counts = so_far.counts()
    ran = bool(counts[Status.PASSED] or so_far.findings)
    starved = [
        Finding(Blame.STARVED, outcome, case)
        for outcome in so_far.counted
        if outcome.where.soc != CPU or not ran
        for case in outcome.cases(Status.STARVED).values()
    ]
    if file.is_edited():
        may_skip = counts[Status.DISABLED] or (counts[Status.SKIPPED] and not count_unaccepted_skips(so_far.counted))
    else:
        may_skip = bool(counts or so_far.omitted)
    may_skip = may_skip or all(outcome.result.is_empty for outcome in so_far.counted)
    return starved or ([] if ran or may_skip else [Finding(Blame.NOTHING_RAN, so_far.counted[0])])


def _unplaced(outcomes: Sequence[Outcome]) -> list[Finding]:
    on_cards = (outcome for outcome in outcomes if outcome.where.soc != CPU)
    found = {
        case.name: Finding(Blame.NO_CHIP, outcome, case) for outcome in on_cards for case in outcome.result.unplaced
    }
    return list(found.values())


def judge_file(file: FileSpec, outcomes: Sequence[Outcome]) -> Judgement:
    so_far, work, done = Judgement(), list[Wanted](), list[Judgement]()
    generic_apart, edited = False, file.reason.why is Why.EDITED
    if CPU in file.lanes:
        work.append(Wanted(Task(Step.TEST, file.path, CPU, file.recipe.cards), (CPU,)))
    if set(file.lanes) != {CPU}:
        if file.may_be_generic:
            cardless = settle(Wanted(Task(Step.TEST, file.path, HOST, generic_apart=True), (HOST,)), outcomes)
            if isinstance(cardless, Wanted):
                return Judgement([cardless])
            # What fails or skips without a card proves nothing: then the whole file runs on one.
            generic_apart = not cardless.result.failed and cardless.counts.keys().isdisjoint(_SKIPS)
            so_far.counted += [cardless] if generic_apart else []
        work += _npu_work(file, outcomes, generic_apart)
    while work:
        whole = work.pop(0)
        if whole.is_optional and whole.task in file.omitted:
            so_far.omitted.append(whole)
        else:
            judgement = judge(whole, _parts(file, whole.task), outcomes, file)
            so_far.include(judgement)
            work += _follow_ups(file, whole.task, judgement)
            done.append(judgement)
        if edited and not work and not so_far.wanted:
            work += islice(_left_out(file, outcomes, done, generic_apart), 1)
    if not so_far.wanted:
        # Marks that name no known chip leave a file with nowhere to go.
        so_far.counted = so_far.counted or list(outcomes[-1:])
        so_far.findings += _unplaced(outcomes) if edited else []
        so_far.findings += _unexecuted(file, so_far)
    return so_far
