"""The working state of one pass over one PR."""

from dataclasses import dataclass

from bot.context import Repo
from bot.forges.base import Forge
from bot.merging.queue import MergeQueue
from bot.store.record import Record
from bot.store.wakeups import Lease, Need


@dataclass(slots=True)
class Visit:
    repo: Repo
    record: Record
    lease: Lease | None
    """None for a look that leaves no trace."""
    heard_command: bool = False
    listed_at: float = 0
    """When the comments were last listed, on the monotonic clock."""
    initial_base: str = ""
    """The target's tip as of the previous pass."""

    def __post_init__(self) -> None:
        self.initial_base = self.record.base

    @property
    def number(self) -> int:
        return self.record.pull.number

    @property
    def id(self) -> str:
        return self.repo.pull_id(self.number)

    @property
    def author(self) -> str:
        """Of a port that we opened: the person whom it stands for."""
        return self.record.stands_for or self.record.pull.author

    @property
    def forge(self) -> Forge:
        return self.repo.forge

    @property
    def head(self) -> str:
        return self.record.trail.heads[-1] if self.record.trail.heads else ""

    @property
    def base(self) -> str:
        return self.record.base

    @property
    def queue(self) -> MergeQueue:
        return self.repo.queue(self.record.pull.target)

    async def save(self) -> None:
        if self.lease:
            await self.repo.pulls.save(self.record, self.lease)

    async def leave_queue(self) -> None:
        self.record.tested_on = ()
        if self.lease and await self.queue.leave(self.number):
            await self.stir_queue()

    async def stir_queue(self) -> None:
        await self.repo.wake(*await self.queue.due(), need=Need.URGENT)
