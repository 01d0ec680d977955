"""Reading JSON whose shape nobody promised."""

import json
import re
from dataclasses import dataclass
from datetime import datetime
from typing import Self

from bot.forges.base import Unavailable

_FLAGS = {"true": True, "1": True, "false": False, "0": False}


class OddShape(Unavailable):
    """The message names the field and never quotes it, since a reply can hold a secret."""


@dataclass(frozen=True, slots=True, repr=False)
class Json:
    """Missing, null and "" all mean absent. Numbers and booleans may come as strings."""

    value: object
    path: str = "reply"

    @classmethod
    def parse(cls, body: bytes) -> Self:
        """Absent if it is not JSON."""
        try:
            return cls(json.loads(body.decode("utf-8-sig", errors="replace")))
        except ValueError, RecursionError:
            return cls(None)

    def __getitem__(self, name: str) -> Json:
        return Json(self.value.get(name) if isinstance(self.value, dict) else None, f"{self.path}.{name}")

    def __bool__(self) -> bool:
        return self.value is not None and self.value != ""

    def odd(self, expected: str) -> OddShape:
        return OddShape(f"the forge's {self.path} is not {expected}")

    @property
    def text(self) -> str:
        if not self:
            return ""
        if isinstance(self.value, bool) or not isinstance(self.value, str | int):
            raise self.odd("text")
        # JSON can spell half a surrogate pair, which nothing downstream could encode.
        return str(self.value).encode(errors="replace").decode()

    @property
    def name(self) -> str:
        """Text that must be there."""
        if not self:
            raise self.odd("there")
        return self.text

    @property
    def integer(self) -> int:
        if not re.fullmatch(r"[0-9]{1,18}", self.text):
            raise self.odd("a number")
        return int(self.text)

    @property
    def flag(self) -> bool | None:
        return _FLAGS.get(str(self.value).lower())

    @property
    def time(self) -> int:
        try:
            moment = datetime.fromisoformat(self.text)
        except ValueError:
            raise self.odd("a time") from None
        if not moment.tzinfo:
            raise self.odd("a time with a zone")
        return int(moment.timestamp())

    @property
    def commit(self) -> str:
        """A whole commit id, else empty."""
        return self.text if re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", self.text) else ""

    @property
    def items(self) -> list[Json]:
        if not isinstance(self.value, list):
            raise self.odd("a list")
        return [Json(item, f"{self.path}[]") for item in self.value]

    @property
    def items_if_any(self) -> list[Json]:
        return self.items if self else []
