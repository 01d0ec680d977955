import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl

from aiohttp import web

from bot.playground.comment import Comment
from bot.playground.dialects.wire import BEIJING
from bot.playground.events import Refused
from bot.playground.hooks import Hook
from bot.playground.pull import Pull
from bot.playground.repo import Repo

if TYPE_CHECKING:
    from bot.playground.forge import Playground


class Invalid(Refused):
    def __init__(self, message: str) -> None:
        super().__init__(400, message)


@dataclass(frozen=True, slots=True)
class Ask:
    """One API request: its parameters, and the things that its path names."""

    forge: Playground
    request: web.Request
    json: Any
    form: Mapping[str, str]

    @classmethod
    async def read(cls, forge: Playground, request: web.Request) -> Ask:
        body = await request.read()
        try:
            if request.content_type == "application/x-www-form-urlencoded":
                return cls(forge, request, None, dict(parse_qsl(body.decode(), keep_blank_values=True)))
            return cls(forge, request, json.loads(body) if body else None, {})
        except ValueError:
            raise Invalid("Problems parsing JSON") from None

    @property
    def query(self) -> Mapping[str, str]:
        return self.request.query

    @property
    def fields(self) -> Mapping[str, Any]:
        sent = self.json if isinstance(self.json, dict) else {}
        return {**self.query, **self.form, **sent} if self.forge.dialect.accepts_forms else sent

    @property
    def repo(self) -> Repo:
        return found(self.forge.find_repo(self.part("owner"), self.part("repo")), "Project")

    @property
    def pull(self) -> Pull:
        return found(self.repo.pulls.get(int(self.part("number"))), "Pull Request")

    @property
    def comment(self) -> Comment:
        if not self.part("id").isdecimal():
            raise Invalid("Invalid path parameter: note_id, number required")
        comment = found(self.repo.comments.get(int(self.part("id"))), "Comment")
        return found(comment if comment in comment.pull.comments else None, "Comment")

    @property
    def hook(self) -> Hook:
        return found(next((hook for hook in self.repo.hooks if str(hook.id) == self.part("id")), None), "Hook")

    def part(self, name: str) -> str:
        return self.request.match_info[name]

    def require_role(self, role: str) -> None:
        if not self.repo.allows(self.forge.bot_login, role):
            raise Refused(403, f"403 Forbidden: this needs the {role} role")

    def text(self, name: str) -> str:
        if not (value := self.optional_text(name)):
            raise Invalid(f"{name} is missing")
        return value

    def optional_text(self, name: str) -> str | None:
        value = self.fields.get(name)
        if value is not None and not isinstance(value, str):
            raise Invalid(f"{name} is invalid")
        return value

    def flag(self, name: str) -> bool | None:
        return None if name not in self.fields else self.fields[name] in (True, "true", "1")

    def choice(self, name: str, *allowed: str) -> str:
        """A query parameter. The first allowed value is its default."""
        if (value := self.query.get(name, allowed[0])) not in allowed:
            raise Invalid(f"{name} does not have a valid value")
        return value

    def count(self, name: str, default: int) -> int:
        if not (value := str({**self.query, **self.fields}.get(name, default))).isdecimal():
            raise Invalid(f"{name} is invalid")
        return int(value)

    def time(self, name: str) -> float:
        """A query parameter, 0 if absent. An unescaped `+` has become a space by now, and is refused."""
        try:
            at = datetime.fromisoformat(self.query.get(name, "1970-01-01T00:00:00Z"))
        except ValueError:
            raise Invalid(f"{name} is invalid") from None
        return (at if at.tzinfo else at.replace(tzinfo=BEIJING)).timestamp()


def found[T](thing: T | None, what: str) -> T:
    if thing is None:
        raise Refused(404, f"404 {what} Not Found")
    return thing
