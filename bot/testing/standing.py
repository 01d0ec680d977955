"""What the operator has decided about runners: which are drained, and which are refused."""

from enum import StrEnum

from aiohttp import web

from bot.store.keys import key
from bot.testing import leasing
from bot.testing.desk import Desk
from runners.protocol import Poll, Wire

STANDINGS = key("tests", "standings")


class Standing(StrEnum):
    DRAINED = "drained"
    REVOKED = "revoked"


class Ruling(Wire):
    standing: Standing
    ids: frozenset[str]
    """So that it holds for a runner that comes back under another name."""


class Roster:
    def __init__(self, desk: Desk) -> None:
        self._desk, self._board = desk, desk.board

    async def rulings(self) -> dict[str, Ruling]:
        stored = await self._desk.redis.hgetall(STANDINGS)
        return {str(name): Ruling.model_validate_json(ruling) for name, ruling in stored.items()}

    async def names(self) -> set[str]:
        async def read() -> set[str]:
            return {*await self.rulings(), *(runner.offer.name for runner in self._board.runners.values())}

        return await self._board.change(read)

    async def set_standing(self, name: str, standing: Standing | None) -> None:
        board = self._board

        async def rule(now: float) -> None:
            runners = {runner_id: runner for runner_id, runner in board.runners.items() if runner.offer.name == name}
            earlier = (await self.rulings()).get(name)
            if standing:
                ruling = Ruling(standing=standing, ids=frozenset(runners).union(earlier.ids if earlier else ()))
                board.write("HSET", STANDINGS, name, ruling.model_dump_json())
            else:
                board.write("HDEL", STANDINGS, name)
            for runner_id, runner in runners.items():
                if standing is Standing.REVOKED:
                    await leasing.lose(board, runner_id, "The operator revoked the runner.", now)
                elif standing or earlier:
                    offer = runner.offer.model_copy(update={"draining": bool(standing)})
                    board.put_runner(runner_id, runner.model_copy(update={"offer": offer}))

        await self._desk.change(rule)

    async def check_in(self, poll: Poll, now: float) -> None:
        offer = poll.offer
        rulings = {name: r for name, r in (await self.rulings()).items() if name == offer.name or offer.id in r.ids}
        for name, ruling in rulings.items():
            if ruling.standing is Standing.REVOKED:
                raise web.HTTPForbidden(text=f"The operator revoked {name!r}. `dukou admit` lets it join again.")
        if rulings:
            poll = poll.model_copy(update={"offer": offer.model_copy(update={"draining": True})})
        await leasing.check_in(self._board, poll, now)
