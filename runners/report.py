"""What is known of a run, in the shape in which people read it."""

from enum import StrEnum

from runners.findings import Blame, Evidence
from runners.ledger import Note, Skips
from runners.protocol import Problem, Step, Wire
from runners.selection import Reason


class RunState(StrEnum):
    WAITING = "waiting"
    RUNNING = "running"
    PASSED = "passed"
    FAILED = "failed"
    STOPPED = "stopped"

    @property
    def going(self) -> bool:
        return self in (RunState.WAITING, RunState.RUNNING)


class Lack(StrEnum):
    SOC = "soc"
    NPU = "npu"
    """Any NPU would do, and there are only CPU slots."""
    ENVIRONMENT = "environment"
    CARDS = "cards"
    HEALTH = "health"
    FINGERPRINT = "fingerprint"


class Wait(Wire):
    """Why some work has no runner."""

    lack: Lack
    socs: tuple[str, ...] = ()
    """Empty for any NPU."""
    word: str = ""
    cards: int = 0
    most: int = 0
    file: str = ""
    runner: str = ""
    """For a fingerprint, the runner that last had it."""
    failed_on: str = ""


class QueuePlace(Wire):
    place: int
    expected_at: float
    taken_at: float


class Row(Wire):
    soc: str
    chips: tuple[str, ...]
    runners: tuple[str, ...]
    versions: tuple[str, ...]
    files: int
    passed: int
    failed: int
    skipped: int
    disabled: int
    seconds: float


class CommandLine(Wire):
    step: Step
    name: str
    passed: bool
    runner: str
    seconds: float
    log: str
    reused: bool = False


class FileLine(Wire):
    path: str
    reason: Reason
    seconds: float | None
    reused: bool = False
    again: str = ""


class Cause(Wire):
    """Failures that look alike."""

    blame: Blame
    step: Step
    problem: Problem | None
    count: int
    names: tuple[str, ...]
    socs: tuple[str, ...]
    headline: str
    detail: str
    suspect: str
    reproduce: str
    log: str
    base_log: str = ""
    runner: str = ""
    other_runners: tuple[str, ...] = ()
    evidence: Evidence | None = None
    flaky_at: float = 0
    run_count: int = 0
    failure_count: int = 0


class Basis(Wire):
    """An environment on which results rest, and when it was last used."""

    environment: str
    soc: str
    fingerprint: str
    at: float


class RunReport(Wire):
    run_id: str
    state: RunState
    tree: str
    base: str
    file_count: int = 0
    unfinished: int = 0
    reused: int = 0
    reused_seconds: float = 0
    files: tuple[FileLine, ...] = ()
    """The first few that run, and the first few whose pass is reused."""
    rows: tuple[Row, ...] = ()
    commands: tuple[CommandLine, ...] = ()
    build_reused: bool = False
    causes: tuple[Cause, ...] = ()
    more_causes: int = 0
    skips: tuple[Skips, ...] = ()
    """The first few, in files that the PR edits."""
    failed_files: tuple[str, ...] = ()
    """The test files that block."""
    waits: tuple[Wait, ...] = ()
    omitted: tuple[Wait, ...] = ()
    """What the unedited tests need that were left out for lack of it."""
    queue: QueuePlace | None = None
    notes: tuple[Note, ...] = ()
    bases: tuple[Basis, ...] = ()
    round: int = 0
    secret: str = ""
    logs_url: str | None = None
    logs_folder: str = ""

    @property
    def news(self) -> object:
        """Differs between two reports only if the later one is worth an API call."""
        failing = any(cause.blame.blocks for cause in self.causes)
        waits = {(wait.lack, wait.socs, wait.word, wait.cards) for wait in self.waits}
        return self.state, waits, failing, self.notes, self.round, self.file_count, self.state.going or self.rows
