"""Everything that a verdict rests on, read once and then frozen."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from handlers.commands.orders import Orders, Said
from handlers.facts import Account, MergeMethod, PullRequest
from handlers.files.findings import Finding
from handlers.policy import EditReview, Policy
from handlers.review.proof import Moment, Trail, head_at, same_target

MOST_COMMITS = 10_000
MOST_PATHS = 200_000


@dataclass(frozen=True, slots=True)
class Blob:
    """A path's content after a change. A deleted path has zeros."""

    path: str
    mode: str
    sha: str


@dataclass(frozen=True, slots=True)
class Commit:
    sha: str
    author_name: str
    author_email: str
    committer_email: str
    committed_at: int
    subject: str
    is_merge: bool = False
    blobs: tuple[Blob, ...] = ()
    co_authors: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Content:
    """A head, merged onto the target's tip."""

    base: str
    head: str
    fork_point: str | None
    tree: str | None
    """What would land. None if the two do not merge."""
    conflicts: tuple[str, ...] = ()
    own_paths: frozenset[str] = frozenset()
    landing_paths: frozenset[str] = frozenset()
    commits: tuple[Commit, ...] = ()
    too_large: bool = False
    """Then nothing else is known of it."""

    def touched(self, method: MergeMethod) -> frozenset[str]:
        """Unless the PR is squashed, every commit enters history."""
        history = () if method == "squash" else self.commits
        return self.own_paths.union(self.landing_paths, (blob.path for commit in history for blob in commit.blobs))


@dataclass(frozen=True, slots=True)
class Drift:
    """How the content differs from what an earlier head, merged onto today's base, would give."""

    paths: frozenset[str]
    diffs: Mapping[str, str] = field(default_factory=dict)
    """For some of the paths."""


@dataclass(frozen=True, slots=True)
class Revert:
    """A commit on the target branch that removed content from `paths`, which the PR would restore."""

    sha: str
    paths: frozenset[str]


@dataclass(frozen=True, slots=True)
class PinChange:
    path: str
    old_sha: str
    new_sha: str
    move: str
    """One of forward, backward, sideways, off_branch, missing and unreachable."""

    @property
    def is_published(self) -> bool:
        """Whether `new_sha` is on a branch or tag of the submodule's repository."""
        return self.move in ("forward", "backward", "sideways")


@dataclass(frozen=True, slots=True)
class LabelMark:
    """The last time that an outside label was added."""

    by: str
    moment: Moment
    additions: int
    """How often the log shows it added, which tells one addition from the next."""


@dataclass(frozen=True, slots=True)
class ClaFacts:
    sign_url: str
    label_prefix: str
    emails: Mapping[str, str]
    """By commit, the address that must have signed. Exempt commits are left out."""
    signed: Mapping[str, bool | None]
    by_committer: bool = False
    invalid_emails: frozenset[str] = frozenset()
    """The addresses that the CLA service rejects."""


@dataclass(frozen=True, slots=True)
class Snapshot:
    web_url: str
    pull: PullRequest
    content: Content
    trail: Trail
    policy: Policy
    orders: Orders
    label_limit: int = 50
    sig_info_url: str = ""
    public_url: str = ""
    """Of the bot's own pages, if people can reach them."""
    page_url: str = ""
    broken_rules: tuple[Finding, ...] = ()
    """Why the last good rules are in force instead of the newest."""
    rules_edit: EditReview | None = None
    drifts: Mapping[str, Drift] = field(default_factory=dict)
    """By earlier head. One that git no longer has is absent."""
    pushed: Mapping[str, frozenset[str]] = field(default_factory=dict)
    """By login, the paths that people other than the author changed by pushing to the PR."""
    label_marks: Mapping[str, LabelMark] = field(default_factory=dict)
    cla: ClaFacts | None = None
    issue_linked: bool = False
    author_has_merged: bool = False
    stands_for: str = ""
    """For a port that we opened: the person who counts as its author."""
    reverts: Mapping[str, tuple[Revert, ...]] = field(default_factory=dict)
    """By the id of a vote, those that came after it."""
    pin_changes: tuple[PinChange, ...] = ()
    forge_name: str = ""
    unconfirmed_accounts: tuple[Account, ...] = ()

    @property
    def author(self) -> str:
        return (self.stands_for or self.pull.author).lower()

    @property
    def is_author_unconfirmed(self) -> bool:
        return Account(self.author, self.pull.author_id) in self.unconfirmed_accounts

    @property
    def method(self) -> MergeMethod:
        return self.orders.method or self.policy.rules.default_merge_method

    def head_of(self, said: Said) -> str | None:
        named = said.call.argument if said.call.name in ("lgtm", "approve", "merge") else ""
        return head_at(said.moment, self.trail, named) if same_target(said.moment, self.trail) else None

    def is_unchanged_since(self, head: str | None) -> bool:
        drift = self.drifts.get(head or "")
        return head == self.content.head or (drift is not None and not drift.paths)
