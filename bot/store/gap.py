"""The interval between a backup and its restore. The store does not know what the bot did in it."""

from dataclasses import dataclass

from redis.asyncio import Redis

from bot.store.cell import Cell
from bot.store.pulls import KEEP_SECONDS


@dataclass(frozen=True, slots=True)
class RestoreGap:
    backup_at: float
    restored_at: float

    def __contains__(self, at: float) -> bool:
        # The forge's times are rounded down to whole seconds.
        return int(self.backup_at) <= at <= self.restored_at


def get_restore_gap(redis: Redis) -> Cell[RestoreGap]:
    return Cell(redis, RestoreGap, "restore-gap", seconds=KEEP_SECONDS)
