"""What is stored about one PR."""

from dataclasses import dataclass, field

from handlers.commands.ledger import Ledger
from handlers.facts import Event, MergeMethod, PullRequest
from handlers.ports import Change, Port
from handlers.review.proof import Sighting, Trail
from handlers.snapshot import LabelMark, PinChange


@dataclass(frozen=True, slots=True)
class Posted:
    """One of our comments."""

    id: str | None
    digest: str
    """Of what it says. Empty when that is not known."""


@dataclass(frozen=True, slots=True)
class RefusedComment:
    body: str
    refusal_count: int
    retry_at: float


@dataclass(frozen=True, slots=True)
class Run:
    id: str
    head: str
    tree: str
    running_label: str
    base: str
    is_speculative: bool = False
    """Its base has PRs in it that are still in the queue."""
    uses_own_rules: bool = False


@dataclass(frozen=True, slots=True)
class Attempt:
    """What a merge call is expected to land. It is stored before the call, and checked after it, whatever happens."""

    target: str
    base: str
    head: str
    tree: str
    method: MergeMethod
    title: str
    paths: frozenset[str]
    at: float
    tries: int = 1


@dataclass(frozen=True, slots=True)
class Refusal:
    head: str
    reason: str
    count: int
    retry_at: float


@dataclass(frozen=True, slots=True)
class Explanation:
    """The verdict tree, in words."""

    name: str
    passed: bool
    reason: str
    parts: tuple[Explanation, ...] = ()


@dataclass(frozen=True, slots=True)
class Origin:
    """Of a commit that we made for a port."""

    number: int
    branch: str
    stands_for: str
    """Who counts as the author of its PR, and so cannot vote on it."""


@dataclass(slots=True)
class Record:
    pull: PullRequest
    trail: Trail = field(default_factory=Trail)
    sighting: Sighting | None = None
    ledger: Ledger = field(default_factory=Ledger)
    base: str = ""
    is_behind: bool = False
    """Something kept the last pass from reading the comments."""
    active_at: float = 0
    history_read_at: float = 0
    closed_at: int = 0
    issue_linked: bool | None = None
    unsigned: dict[str, bool | None] = field(default_factory=dict)
    """The addresses for which the CLA service said no, or nothing."""
    gating_labels: frozenset[str] = frozenset()
    """The outside labels for which it matters who added them, and when."""
    label_marks: dict[str, LabelMark] = field(default_factory=dict)
    label_lacked: dict[str, Sighting | None] = field(default_factory=dict)
    """For each label on the PR, the last listing without it."""
    label_askers: dict[str, str] = field(default_factory=dict)
    """Who commanded a label that the forge's log will show as added by us."""
    pushed_paths: dict[str, frozenset[str]] = field(default_factory=dict)
    """For each push by someone other than the author, what it changed."""
    inferred_pushes: dict[str, tuple[Event, ...]] = field(default_factory=dict)
    """By head, the pushes that its commits suggest. Only for a head whose pusher the forge did not name."""
    committer_logins: dict[str, str] = field(default_factory=dict)
    """By address, the login that the forge gave for a committer, or an empty string."""
    published_pins: tuple[PinChange, ...] = ()
    """The moved submodule pins that need no other fetch until the merge."""

    done: set[str] = field(default_factory=set)
    """The requests that have been carried out or turned down."""
    turned_down: dict[str, str] = field(default_factory=dict)
    refused_labels: dict[str, str] = field(default_factory=dict)
    outbox: dict[str, str] = field(default_factory=dict)
    posted: dict[str, Posted] = field(default_factory=dict)
    refused_comments: dict[str, RefusedComment] = field(default_factory=dict)
    suggested: list[str] = field(default_factory=list)
    explanation: tuple[Explanation, ...] = ()

    run: Run | None = None
    run_before_queue: Run | None = None
    tested_on: tuple[int, ...] = ()
    collided_with: tuple[int, ...] | None = None
    """Set when the run has put the PR out of the queue. Empty if no merge of ours explains the failure."""
    attempt: Attempt | None = None
    refusal: Refusal | None = None

    change: Change | None = None
    """What it landed."""
    ports: dict[str, Port] = field(default_factory=dict)
    ports_since: int = 0
    """Older requests for ports are not ours to serve."""
    merged_at_order: int | None = None
    """How long the ledger was when the PR merged."""
    stands_for: str = ""

    shadowed: bool = False
    inherited_pass: bool = False
    slipped_in: bool = False
    """It merged with content that nobody had reviewed."""
    finished: bool = False
    """Merged, and nothing is left to check."""


@dataclass(frozen=True, slots=True)
class Summary:
    """The little that is needed of every open PR at once."""

    target: str
    paths: tuple[str, ...] | None = None
    """None for very many."""
    suggested: tuple[str, ...] = ()
    differences: tuple[str, ...] = ()
    """From the labels of the robot in charge, while we only shadow it."""
