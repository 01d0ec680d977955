"""What earlier runs taught about each file: how long it takes, what it needs, whether it failed."""

import posixpath
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import batched

from redis.asyncio import Redis

from bot.store.disuse import Disuse, days_key
from bot.store.keys import key
from bot.testing.baselines import load_baselines
from bot.testing.board import KEEP_SECONDS, Board
from bot.testing.survey import Survey
from runners.chips import ALL_NPUS, ANY_NPU, HOST, OTHER_NPUS, select_npus, socs_meant
from runners.fleet import Fleet
from runners.ledger import FileSpec, Ledger, Timing
from runners.placing import UNKNOWN_SECONDS, lanes_of, split
from runners.planning import digest
from runners.protocol import Need, Recipe, Result, Status, Step, Task, Wire, encode_path
from runners.selection import Reason, Why
from runners.settings import CPU

MOST_CLASSES = 200
MAX_PATHSPECS = 400


class _Needs(Wire):
    content: str
    needs: tuple[Need, ...]


def _key(owner: str) -> str:
    return key("tests", "history", owner)


def _days_key(repo: str) -> str:
    return days_key("repo", repo, "history")


def _share(board: Board, repo: str, field: str, value: str) -> None:
    board.write_all([("HSET", _key(repo), field, value), ("ZREM", _days_key(repo), field)])


async def count_day(redis: Redis, repo: str) -> None:
    """What no run has measured again for long is forgotten. Most likely its file is gone."""
    if outdated := await Disuse(redis, _days_key(repo)).count_day(set(map(str, await redis.hkeys(_key(repo))))):
        await redis.hdel(_key(repo), *outdated)


def _needs_entry(file: FileSpec, task: Task, result: Result) -> dict[str, str]:
    needs = tuple(need for need in result.needs or () if need.socs)
    if not needs or task.lane in (CPU, HOST) or task.generic_apart or task.step is Step.BASE:
        return {}
    return {f"needs {file.path}": _Needs(content=file.content, needs=needs).model_dump_json()}


def _add_soc_wildcard(need: Need) -> Need:
    """Release 0.1.0 stored "any NPU" and the mark `soc("910")` as closed lists, which exclude every derived SoC.

    If a mark did list those chips one by one, the file's first process corrects the guess.
    """
    socs = {*need.socs, OTHER_NPUS}
    return need.model_copy(update={"socs": select_npus(socs)}) if socs >= set(socs_meant(["910"])) else need


def learn(board: Board, ledger: Ledger, task: Task, result: Result) -> None:
    """Only the duration of a file that the PR left alone goes straight to the whole repository."""
    if task.step not in (Step.TEST, Step.RERUN):
        return
    file, opened = ledger.files[task.name], ledger.opened
    own = _needs_entry(file, task, result) | ({f"failed {file.path}": "1"} if result.failed else {})
    if not (result.problem or task.classes or task.other_than or task.tests) and result.cases:
        classes = Counter[str]()
        for case in result.cases:
            if "::" in case.name.partition("[")[0] and case.status is Status.PASSED:
                classes[case.name.partition("::")[0]] += round(case.seconds * 1000)
        longest = {name: milliseconds / 1000 for name, milliseconds in classes.most_common(MOST_CLASSES)}
        timing = {f"timing {task.cards} {file.path}": Timing(seconds=result.seconds, classes=longest).model_dump_json()}
        if file.reason.why is Why.EDITED:
            own |= timing
        elif not result.failed:
            _share(board, opened.repo, *timing.popitem())
    if own:
        board.write("HSET", _key(opened.subject), *(word for item in own.items() for word in item))
        board.write("EXPIRE", _key(opened.subject), KEEP_SECONDS)


def publish(board: Board, ledger: Ledger) -> None:
    """A run that passed in the merge queue is reviewed content, so what it learned may serve other PRs."""
    for path, outcomes in ledger.outcomes.items():
        for entry in _needs_entry(ledger.files[path], outcomes[0].task, outcomes[0].result).items():
            _share(board, ledger.opened.repo, *entry)


def note_rebuild(board: Board, ledger: Ledger) -> None:
    """So that a later push does not return to the build that was replaced."""
    name = _key(ledger.opened.subject)
    board.write("HSET", name, f"rebuilt {ledger.opened.head.build_inputs}", ledger.rebuilt)
    board.write("EXPIRE", name, KEEP_SECONDS)


def note_rebuild_request(board: Board, subject: str, token: str, now: float) -> None:
    board.write("HSET", _key(subject), "rebuild request", f"{now} {token}")
    board.write("EXPIRE", _key(subject), KEEP_SECONDS)


async def rebuild_request(redis: Redis, subject: str) -> tuple[float, str]:
    """The time and the token of the latest."""
    at, _, token = str(await redis.hget(_key(subject), "rebuild request") or 0).partition(" ")
    return float(at), token


async def last_rebuild(redis: Redis, survey: Survey) -> str:
    return str(await redis.hget(_key(survey.candidate.subject), f"rebuilt {survey.head.build_inputs}") or "")


async def left_out_seconds(redis: Redis, survey: Survey) -> float:
    """The card time of the files that were not selected, as far as it has been measured, and on one SoC."""
    seconds = 0.0
    for field, stored in (await redis.hgetall(_key(survey.candidate.repo))).items():
        match str(field).split(" ", 2):
            case ["timing", cards, path] if path in survey.files and path not in survey.selection.files:
                seconds += int(cards) * Timing.model_validate_json(stored).seconds
    return seconds


def _content(survey: Survey, path: str, recipe: Recipe) -> str:
    folders = path.split("/")[:-1]
    conftests = (posixpath.join(*folders[:depth], "conftest.py") for depth in range(len(folders) + 1))
    blobs = [survey.files[name].sha for name in (path, *conftests) if name in survey.files]
    return digest(blobs, recipe.model_dump())


async def _find_generic_files(survey: Survey, paths: Iterable[str]) -> set[str]:
    """Return those of `paths` that may have a class which needs no card."""
    candidate, found = survey.candidate, b""
    if candidate.settings.generic_without_card:
        for batch in batched(survey.own.keys() & paths, MAX_PATHSPECS, strict=False):
            search = ("grep", "-lz", "-E", "hw_classification.*GENERIC", candidate.tree, "--", *batch)
            found += await candidate.git.run(*search, ok=(0, 1))
    return {name.partition(":")[2] for name in encode_path(found).split("\0")}


async def describe(
    redis: Redis, survey: Survey, files: Mapping[str, Reason], fleet: Fleet, soc: str | None = None
) -> tuple[FileSpec, ...]:
    candidate = survey.candidate
    known = await redis.hgetall(_key(candidate.repo)) | await redis.hgetall(_key(candidate.subject))
    generic = await _find_generic_files(survey, files)
    baselines = await load_baselines(redis, candidate.repo, candidate.branch, files, time.time())
    discovered = set(survey.tests if candidate.settings.uses_discovery else ())
    specs, timings = [], {}
    for path, reason in files.items():
        recipe = Recipe.for_file(path, candidate.settings)
        content, needs = _content(survey, path, recipe), None
        if (stored := known.get(f"needs {path}")) and (entry := _Needs.model_validate_json(stored)).content == content:
            needs = tuple(map(_add_soc_wildcard, entry.needs))
        by_cards = {
            cards: Timing.model_validate_json(stored)
            for cards in {0, recipe.cards, *(need.cards for need in needs or ())}
            if (stored := known.get(f"timing {cards} {path}"))
        }
        timings[path] = by_cards.get(recipe.cards, Timing(seconds=UNKNOWN_SECONDS))
        spec = FileSpec(
            path=path,
            reason=reason,
            recipe=recipe,
            lanes=(soc,) if soc else lanes_of(recipe),
            content=content,
            known_needs=needs,
            seconds={cards: timing.seconds for cards, timing in by_cards.items()},
            failed_before=f"failed {path}" in known,
            may_be_generic=path in generic,
            is_discovered=path in discovered and recipe.style == "pytest",
            has_new_settings=path.startswith(survey.reconfigured_directories),
            baselines=baselines[path],
        )
        specs.append(spec)
    load = sum(timings[spec.path].seconds * spec.recipe.cards for spec in specs)
    slots = {lane: fleet.slots(ALL_NPUS if lane == ANY_NPU else [lane]) or 1 for spec in specs for lane in spec.lanes}

    def with_parts(spec: FileSpec) -> FileSpec:
        fewest = min(slots[lane] for lane in spec.lanes)
        return spec.model_copy(update={"parts": split(timings[spec.path], load / fewest, fewest // spec.recipe.cards)})

    return tuple(map(with_parts, specs))
