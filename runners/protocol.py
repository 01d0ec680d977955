"""What the bot and a runner say to each other. Every field that a runner fills has a bound."""

import re
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field

from runners import globs
from runners.footprints.model import MAX_PACKED
from runners.settings import PLACEHOLDER, Style, TestSettings

VERSION = 2
MAX_TESTS = 200_000
MAX_RESULT_BYTES = 64 << 20
MAX_LOG_BYTES = 256 << 20
MAX_LOG_CHUNK = 1 << 20
MAX_ARCHIVE_BYTES = 8 << 30
MAX_HELD_COMMITS = 32
MAX_LFS_BATCH_SIZE = 100
MAX_BUILD_READS = 200_000
MAX_SIGNATURES = 1000
MAX_LISTED_FILES = 200_000
MOST_UNPLACED = 20
MOST_NEEDS = 256
NAME_LENGTH, HEADLINE_LENGTH, DETAIL_LENGTH = 500, 300, 2000
WHOLE_FILE = "(file)"
"""Stands for a test's name where a file was skipped as a whole."""
_ESCAPED_BYTE = re.compile(r"\\x([89a-f][0-9a-f])")

Id = Annotated[str, Field(pattern=r"^[0-9a-f]{16,64}$")]
Label = Annotated[str, Field(max_length=100)]
Headline = Annotated[str, Field(max_length=HEADLINE_LENGTH)]
Detail = Annotated[str, Field(max_length=DETAIL_LENGTH)]
TestName = Annotated[str, Field(max_length=NAME_LENGTH)]
Signatures = Annotated[tuple[Annotated[str, Field(max_length=1100)], ...], Field(max_length=MAX_SIGNATURES)]
FilePath = Annotated[str, Field(max_length=12_000)]
Duration = Annotated[float, Field(ge=0, le=1e7)]
CardCount = Annotated[int, Field(ge=0, le=1024)]


class Wire(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Slot(Wire):
    """A device, a CPU slot, or room on an NPU host for work that needs no card."""

    id: int
    soc: Label
    chip: Label = ""
    trouble: Headline = ""
    """Why it cannot be leased now."""


class Platform(Wire):
    """One of a runner's environments."""

    fingerprint: Id
    abi: Id
    """The same wherever one native build will do."""
    versions: Annotated[dict[Label, Label], Field(max_length=12)]


class Offer(Wire):
    id: Id
    """Outlives a restart."""
    session: Id
    """Known only to this process and the bot: it is what fetches the runner's jobs."""
    name: Label
    slots: Annotated[tuple[Slot, ...], Field(max_length=1024)]
    environments: Annotated[dict[Label, Platform], Field(max_length=64)]
    shares_network: bool = False
    draining: bool = False


class Poll(Wire):
    offer: Offer
    serial: int
    """Grows with each poll, so that one that was delayed cannot undo a later one."""
    running: Annotated[tuple[Id, ...], Field(max_length=2048)]
    cancelled: Annotated[tuple[Id, ...], Field(max_length=2048)] = ()
    hold: bool = True
    """Whether the bot may keep the request open until there is work."""


class Step(StrEnum):
    CHECK = "check"
    BUILD = "build"
    TEST = "test"
    RERUN = "rerun"
    BASE = "base"
    DISCOVER = "discover"
    """List the files that pytest collects."""
    COLLECT = "collect"
    """Import all of them in one process."""

    @property
    def runs_tests(self) -> bool:
        return self in (Step.TEST, Step.RERUN, Step.BASE)


@dataclass(frozen=True, slots=True)
class Task:
    """One process's worth of work."""

    step: Step
    name: str
    """A test file, a check's name, or a product's key."""
    lane: str = ""
    """The SoC that the rules ask for, `npu` for any, or `host` for no card."""
    cards: int = 0
    """Only the tests that need exactly this many run."""
    classes: tuple[str, ...] = ()
    other_than: tuple[str, ...] = ()
    tests: tuple[str, ...] = ()
    """These run whatever their marks say: they asked for more cards only when they ran."""
    generic_apart: bool = False
    attempt: int = 0
    """Tells apart the repetitions of a rerun, or of a run on the base."""
    fingerprint: str = ""
    """The only environment in which it may run, if it matters."""
    imports_suite: bool = False
    """pytest first imports all test files, as it does when it runs the whole suite."""


class Recipe(Wire):
    """The rules for one file, check or build."""

    socs: tuple[str, ...] = ()
    style: Style = "pytest"
    cwd: str = "."
    env: dict[str, str] = {}
    args: tuple[str, ...] = ()
    timeout: float
    cards: int = 1
    fresh_interpreter: bool = False
    command: str = ""
    outputs: tuple[str, ...] = ()

    @classmethod
    def for_file(cls, path: str, settings: TestSettings) -> Self:
        values = settings.model_dump(include=set(cls.model_fields), exclude_none=True)
        for pattern, override in settings.overrides.items():
            if globs.matches([pattern], path):
                values |= override.model_dump(exclude_none=True) | {"env": values["env"] | (override.env or {})}
        return cls(**values)

    @classmethod
    def for_suite(cls, settings: TestSettings) -> Self:
        return cls(**settings.model_dump(include={"cwd", "env", "args", "timeout"}))


def get_parameter_wildcard(test_name: str) -> str:
    """Return the name that stands for a test with any parameters."""
    return f"{test_name.partition('[')[0][: NAME_LENGTH - 3]}[*]"


def encode_path(raw_path: bytes) -> str:
    """Return the form that a path has in messages. Different paths keep different forms, in any encoding."""
    return raw_path.decode(errors="backslashreplace")


def decode_path(path: str) -> str:
    """Return the file system's form of a `path` from `encode_path`."""
    return _ESCAPED_BYTE.sub(lambda match: chr(0xDC00 + int(match[1], 16)), path)


def filled(text: str, **values: object) -> str:
    """A variable's or an argument's value with its {root}, {tmp} and {cards} put in."""
    return PLACEHOLDER.sub(lambda found: str(values.get(found[1], found[0])), text)


class Order(Wire):
    task: Task
    recipe: Recipe
    test_edits: dict[str, bool] | None = None
    """Which of the file's tests the PR edits. With None, none is exempt from the rules for edited tests."""
    path: str = ""
    """The test file's path in this checkout, where that is not the task's name."""
    is_discovered: bool = False
    """pytest finds the file by itself."""
    requires_tests: bool = False
    """It is a failure if pytest collects no test from the module."""


class Job(Wire):
    attempt: Id
    soc: str
    slots: tuple[int, ...]
    environment: str
    workspace: Id
    """Jobs with the same value start from the same files, and trust each other."""
    fingerprint: str = ""
    """That of the environment, under which the results are filed."""
    product: Id | None = None
    disabled_tests: str | None = None
    changed: tuple[str, ...] = ()
    """For a check, the added or modified files that match its `paths`. For tests, the changed sources."""
    ignore: tuple[str, ...] = ()
    """Patterns of the paths whose changes never invalidate a build."""
    orders: tuple[Order, ...]


class Work(Wire):
    jobs: tuple[Job, ...] = ()
    cancel: tuple[Id, ...] = ()


class Receipt(Wire):
    go_on: bool
    """Whether the job's next task is still this runner's."""


class Layer(Wire):
    """The repository or one of its submodules."""

    path: str
    name: str = ""
    """A submodule's name in `.gitmodules`."""
    url: str
    commit: Id
    base: Id | None = None
    """The only parent of `commit`, where that is a PR's content."""

    @property
    def commits(self) -> tuple[str, ...]:
        return (self.commit, self.base) if self.base else (self.commit,)


class Source(Wire):
    layers: tuple[Layer, ...]
    """The repository is first."""
    branch: str = ""
    lfs_exclude: tuple[str, ...] = ()


class PackRequest(Wire):
    held_commits: Annotated[tuple[Id, ...], Field(max_length=MAX_HELD_COMMITS)]
    """The runner has these commits and their trees, but not their history."""


class LfsPointer(Wire):
    oid: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
    size: Annotated[int, Field(ge=0)]
    path: str
    """For error messages."""


class LfsRequest(Wire):
    pointers: Annotated[tuple[LfsPointer, ...], Field(min_length=1, max_length=MAX_LFS_BATCH_SIZE)]


class Status(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"
    DISABLED = "disabled"
    STARVED = "starved"
    """Skipped for want of devices."""
    ELSEWHERE = "elsewhere"
    """Meant for another SoC."""


class Problem(StrEnum):
    """What went wrong with a task as a whole."""

    MACHINE = "machine"
    SOURCE = "source"
    RULES = "rules"
    TIMEOUT = "timeout"
    LIMIT = "limit"
    COLLECTION = "collection"
    EMPTY = "empty"
    CRASH = "crash"
    COMMAND = "command"
    SHADOWED = "shadowed"
    """An installed copy was loaded in place of a package that the PR changes."""


@dataclass(frozen=True, slots=True)
class CaseResult:
    """Not a model, which takes several times the memory, and a result may have very many of these."""

    name: TestName
    status: Status
    seconds: Duration = 0
    phase: Label = ""
    headline: Headline = ""
    detail: Detail = ""
    signatures: Signatures = ()
    """One for each failed phase and subtest. `agent/job/failures.py` has the format."""
    suspect: Label = ""
    """Words in this failure that point at the machine."""


class Need(Wire):
    """What some of a file's tests ask for."""

    cards: CardCount
    socs: Annotated[tuple[Label, ...], Field(max_length=16)]
    seconds: Duration = 0
    """Their own estimate."""
    may_be_edited: bool = True


class Result(Wire):
    seconds: Duration = 0
    problem: Problem | None = None
    headline: Headline = ""
    detail: Detail = ""
    signatures: Signatures = ()
    """Those of `problem`."""
    suspect: Label = ""
    """Words in the failure that point at the machine, though its probe passed."""
    cases: Annotated[tuple[CaseResult, ...], Field(max_length=MAX_TESTS, fail_fast=True)] = ()
    needs: Annotated[tuple[Need, ...], Field(max_length=MOST_NEEDS)] | None = None
    """None if the file's tests could not be listed."""
    moved: Annotated[dict[TestName, CardCount], Field(max_length=MAX_TESTS, fail_fast=True)] = {}
    """Tests that skipped themselves, with the number of cards that they asked for."""
    unplaced: Annotated[tuple[CaseResult, ...], Field(max_length=MOST_UNPLACED)] = ()
    """Tests whose marks name no known chip."""
    accepted_skip_count: Annotated[int, Field(ge=0, le=MAX_TESTS)] = 0
    """The skipped tests that have an unconditional skip mark, or that `test_edits` shows to be unedited."""
    conditional_skips: Annotated[tuple[TestName, ...], Field(max_length=MAX_TESTS, fail_fast=True)] = ()
    """The tests that were skipped or deselected with no unconditional mark."""
    is_empty: bool = False
    """pytest collects no test from the file, and need not. That counts as a conditional skip of the whole file."""
    files: Annotated[tuple[FilePath, ...], Field(max_length=MAX_LISTED_FILES, fail_fast=True)] = ()
    """What a discovery found."""
    timed_out_in: TestName = ""
    unstarted: Annotated[tuple[TestName, ...], Field(max_length=MAX_TESTS, fail_fast=True)] = ()
    """The tests that the timeout kept from running."""
    stale_build: bool = False
    """The tree differs in a file that went into the build that it was given, so it needs one of its own."""
    build_reads: Annotated[tuple[str, ...], Field(max_length=MAX_BUILD_READS)] | None = None
    """The tracked files that a build read, other than to copy them. None if they are not known."""
    added_args: Annotated[tuple[Label, ...], Field(max_length=1100)] = ()
    footprint: Annotated[str, Field(max_length=MAX_PACKED)] | None = None
    """Packed. None if the file was cut short."""

    @property
    def failed(self) -> bool:
        return self.problem is not None or any(case.status is Status.FAILED for case in self.cases)
