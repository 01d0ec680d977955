"""The slots that a runner offers. CPU slots are the whole interface; `npus` fills it for real devices."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

from runners.agent.sandbox import Grant
from runners.protocol import Slot
from runners.settings import CPU

NO_NPU = {"ASCEND_RT_VISIBLE_DEVICES": ""}


class Devices:
    doubts: Sequence[str] = ()
    """Sentences for the operator."""

    def __init__(self, cpu_slots: int) -> None:
        self._cpu_slots = cpu_slots
        self._locks: defaultdict[tuple[str, int], asyncio.Lock] = defaultdict(asyncio.Lock)

    def slots(self) -> tuple[Slot, ...]:
        return tuple(Slot(id=number, soc=CPU) for number in range(self._cpu_slots))

    def grant(self, soc: str, ids: Sequence[int]) -> Grant:
        return Grant(variables=NO_NPU)

    @asynccontextmanager
    async def holding(self, soc: str, ids: Sequence[int]) -> AsyncIterator[None]:
        """The bot may lease a slot again while a job that it gave up on is still being ended here."""
        async with AsyncExitStack() as stack:
            for number in sorted(ids):
                await stack.enter_async_context(self._locks[soc, number])
            yield

    async def examine(self, soc: str, ids: Sequence[int]) -> None:
        """Look closely at held slots after a suspect failure. Those that are unwell then show it in `slots`."""

    async def recover(self, soc: str, ids: Sequence[int]) -> None:
        """Wait until held slots are fit for another job, after theirs was killed."""

    async def check(self) -> None:
        """Called every few seconds."""
