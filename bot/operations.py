"""What an operator can order. The CLI carries an order out on the store, or sends it to a bot, which does the same."""

import re
from typing import Annotated, Literal

from pydantic import BaseModel, Field, TypeAdapter

from bot.context import Bot, Repo
from bot.errors import UserError
from bot.merging.queue import Stop
from bot.store.index import Index
from bot.testing.standing import Standing
from handlers.facts import Account
from handlers.texts.markup import as_text


class _OnQueue(BaseModel):
    repo: str
    branch: str
    forge: str | None = None

    async def _repo(self, bot: Bot) -> Repo:
        repo = bot.find_repo(self.repo, self.forge)
        is_known = self.branch in await repo.pulls.targets() or await repo.queue(self.branch).stop.get()
        if not is_known and self.branch not in await repo.mirror.branches():
            raise UserError(f"{self.repo} has no branch {self.branch}. Check its spelling and letter case.")
        return repo

    def _is(self, state: str) -> str:
        return f"The merge queue of {self.repo} {self.branch} {state}."


class Pause(_OnQueue):
    kind: Literal["pause"] = "pause"

    async def carry_out(self, bot: Bot) -> str:
        repo = await self._repo(bot)
        stop = repo.queue(self.branch).stop
        earlier = await stop.get()
        await Index(bot.redis, repo.id).note_branch(self.branch)
        await stop.set(Stop(), only_if_absent=True)
        await repo.wake("branches")
        return self._is("was stopped already" if earlier else "is paused. `dukou resume` restarts it")


class Resume(_OnQueue):
    kind: Literal["resume"] = "resume"

    async def carry_out(self, bot: Bot) -> str:
        repo = await self._repo(bot)
        was_stopped = await repo.queue(self.branch).stop.clear()
        await repo.wake("branches")
        return self._is("is running again" if was_stopped else "was not stopped")


class OnRunner(BaseModel):
    kind: Literal["drain", "revoke", "admit"]
    name: str

    async def carry_out(self, bot: Bot) -> str:
        standing, outcome = {
            "drain": (Standing.DRAINED, "finishes its running files and takes no more. `dukou admit` undoes this"),
            "revoke": (
                Standing.REVOKED,
                "is refused from now on, and its jobs go to others. Its host still has the runner token, "
                "so change `server.runner_token` unless you trust that host",
            ),
            "admit": (None, "may take work again"),
        }[self.kind]
        if self.name not in (names := await bot.tests.roster.names()):
            known = as_text(", ".join(sorted(names)), is_markdown=False) or "none"
            raise UserError(f"No runner is named {self.name}. Those known: {known}.")
        await bot.tests.roster.set_standing(self.name, standing)
        return f"The runner {self.name} {outcome}."


class ConfirmAccount(BaseModel):
    kind: Literal["confirm"] = "confirm"
    forge: str
    login: str
    account_id: str

    async def carry_out(self, bot: Bot) -> str:
        if not (site := bot.sites.get(self.forge)):
            raise UserError(f"No forge is named {self.forge}. The settings have: {', '.join(bot.sites)}.")
        account = Account(self.login.lower(), self.account_id)
        if not (subjects := await site.accounts.list_waiting_subjects(account)):
            raise UserError(
                f"No PR waits for login={self.login} with id={self.account_id}. Copy the command from the PR's status."
            )
        await site.accounts.confirm(account)
        await site.wakeups.wake(*subjects)
        return f"The login {self.login} now stands for the account {self.account_id}, and its votes count."


class RetireEnvironment(BaseModel):
    kind: Literal["retire"] = "retire"
    fingerprint: str

    async def carry_out(self, bot: Bot) -> str:
        if not re.fullmatch(r"[0-9a-f]{32}", self.fingerprint):
            raise UserError("FINGERPRINT must be 32 hexadecimal digits. Copy the command from the PR's status.")
        was_awaited = await bot.tests.retire_fingerprint(self.fingerprint)
        effect = "The runs that waited for it continue" if was_awaited else "No run was waiting for it"
        return f"The environment {self.fingerprint} is retired. {effect}."


Order = ConfirmAccount | Pause | Resume | OnRunner | RetireEnvironment
orders: TypeAdapter[Order] = TypeAdapter(Annotated[Order, Field(discriminator="kind")])
