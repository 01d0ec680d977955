"""What the bot needs from a forge."""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Collection, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import ClassVar

import aiohttp

from bot.forges.budget import Budget
from bot.forges.kinds import KINDS
from bot.forges.settings import ForgeSettings
from bot.git.process import Remote
from handlers.facts import Comment, Event, MergeMethod, PullRequest


class ForgeError(Exception):
    """The message is safe to log: it never holds a token or a webhook secret."""


class Unavailable(ForgeError):
    """No usable answer: an outage, a time-out, a bad token, a cut list. A write may have happened all the same."""


class Refused(ForgeError):
    """The forge understood, and said no."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(f"{status}: {reason}")
        self.status, self.reason = status, reason


class Forged(Exception):
    """A webhook without the right signature or password."""


class Malformed(Exception):
    """A webhook whose body is not a JSON object."""


class Topic(Enum):
    COMMENT = auto()
    LABELS = auto()
    PULL = auto()
    BRANCH = auto()


@dataclass(frozen=True, slots=True)
class Delivery:
    """Where a webhook says to look."""

    topic: Topic
    repo: str
    number: int = 0
    sender: str = ""
    comment: str = ""
    """Only to tell how urgent the look is."""
    push: Event | None = None
    """A push to the PR. It can cast doubt on a vote but never prove one; `by` is empty unless the body is signed."""
    retarget: Event | None = None
    """Like a push, it only ever casts doubt."""
    opened_at_head: str = ""
    """The head that the PR was opened with, where the body is signed."""
    is_private: bool = field(default=False, compare=False)
    """The body says that the repository is not public. It can close the repository's pages, and never opens them."""


@dataclass(frozen=True, slots=True)
class MergeOrder:
    method: MergeMethod
    head: str
    title: str
    message: str


@dataclass(frozen=True, slots=True)
class Rights:
    label: bool
    merge: bool
    admin: bool


@dataclass(frozen=True, slots=True)
class Hook:
    url: str
    complete: bool
    """It sends pull-request, comment and push events."""


class Forge(ABC):
    """Every request is paid for from `budget`. Reads are retried briefly. Writes are sent once, and never repeated."""

    logs_pushes: ClassVar[bool]
    """Whether `history` is known to hold every push."""
    label_limit: ClassVar[int]

    def __init__(self, settings: ForgeSettings, session: aiohttp.ClientSession, budget: Budget) -> None:
        self.settings, self.session, self.budget = settings, session, budget

    @abstractmethod
    def delivery(self, headers: Mapping[str, str], body: bytes) -> Delivery | None:
        """Verify and read a webhook. None for an event that we do not use. Raises Forged, then Malformed."""

    @abstractmethod
    def head_ref(self, number: int) -> str: ...

    @abstractmethod
    async def login(self) -> str:
        """The bot's own account. One call, then remembered."""

    async def remote(self, repo: str) -> Remote:
        return Remote(f"{self.settings.web_url}/{repo}.git", await self.login(), self.settings.token.get_secret_value())

    @abstractmethod
    async def repositories(self, owner: str) -> list[str]: ...

    @abstractmethod
    async def is_public(self, repo: str) -> bool:
        """Only if the forge says so in as many words."""

    @abstractmethod
    async def pull(self, repo: str, number: int) -> PullRequest: ...

    @abstractmethod
    def updated_pulls(self, repo: str, since: int | None) -> AsyncIterator[PullRequest]:
        """PRs in any state updated at `since` or later, the latest first. A page is fetched only when it is reached."""

    @abstractmethod
    async def comments(self, repo: str, number: int) -> list[Comment]:
        """All of them, replies and diff comments too, oldest first. Unavailable if the list shifted between pages."""

    @abstractmethod
    async def history(self, repo: str, number: int) -> list[Event]:
        """The whole operate log, oldest first. Opening the PR is not a push."""

    @abstractmethod
    async def has_linked_issue(self, repo: str, pull: PullRequest) -> bool: ...

    @abstractmethod
    async def has_merged_pull(self, repo: str, author: str) -> bool: ...

    @abstractmethod
    async def has_open_pull(self, repo: str, target: str) -> bool:
        """Whether an open PR targets the branch `target`."""

    @abstractmethod
    async def repository_labels(self, repo: str) -> set[str]: ...

    @abstractmethod
    async def add_comment(self, repo: str, number: int, body: str) -> str | None:
        """The new comment's id, if the reply gives it."""

    @abstractmethod
    async def edit_comment(self, repo: str, comment_id: str, body: str) -> None: ...

    @abstractmethod
    async def add_labels(self, repo: str, number: int, labels: Collection[str]) -> None:
        """Creates a label first where the forge needs that."""

    @abstractmethod
    async def remove_labels(self, repo: str, number: int, labels: Collection[str]) -> None:
        """A label that is absent already counts as removed."""

    @abstractmethod
    async def close(self, repo: str, number: int) -> None: ...

    @abstractmethod
    async def open_pull(self, repo: str, *, source: str, target: str, title: str, body: str) -> int:
        """From a branch of the same repository. If that PR is open already, its number."""

    async def get_committer_logins(self, repo: str, number: int) -> dict[str, str]:
        """Map the committer addresses of a PR's commits to logins, in lower case. Needed where no push is logged."""
        return {}

    async def prepare_merge(self, repo: str, pull: PullRequest) -> None:  # noqa: B027
        """Whatever the forge needs before `merge`."""

    @abstractmethod
    async def merge(self, repo: str, number: int, order: MergeOrder) -> None:
        """Exactly one request. Returns only on a clear success."""

    @abstractmethod
    async def rights(self, repo: str, login: str) -> Rights: ...

    @abstractmethod
    async def hooks(self, repo: str) -> list[Hook]: ...

    @abstractmethod
    async def install_hook(self, repo: str, url: str) -> None:
        """Create the webhook, or bring the one with this URL up to date."""


def open_forge(settings: ForgeSettings, session: aiohttp.ClientSession, budget: Budget) -> Forge:
    client: type[Forge] = pkgutil.resolve_name(KINDS[settings.kind].client)
    return client(settings, session, budget)
