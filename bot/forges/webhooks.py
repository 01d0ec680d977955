"""What the forges' webhooks have in common."""

import hmac
import re
import time
from collections.abc import Mapping
from contextlib import suppress

from bot.forges.base import Forged
from bot.forges.shapes import Json, OddShape
from handlers.facts import Event, Happening


def as_bytes(text: str) -> bytes:
    """A header's bytes as they came, valid UTF-8 or not."""
    return text.encode(errors="surrogateescape")


def require_same(given: str, expected: str) -> None:
    if not hmac.compare_digest(as_bytes(given), as_bytes(expected)):
        raise Forged("the signature or password is wrong or missing")


def require_signed_body(signature: str, secret: str, body: bytes) -> None:
    require_same(signature, "sha256=" + hmac.new(as_bytes(secret), body, "sha256").hexdigest())


def lower_case(headers: Mapping[str, str]) -> dict[str, str]:
    return {name.lower(): value for name, value in headers.items()}


def repository(name: Json) -> str:
    if not re.fullmatch(r"[\w.-]{1,200}(/[\w.-]{1,200}){1,8}", name.text):
        raise name.odd("a repository")
    return name.text


def pull_number(number: Json) -> int:
    if not number.integer:
        raise number.odd("a pull request's number")
    return number.integer


def is_branch(ref: Json) -> bool:
    return ref.text.startswith("refs/heads/")


def time_or_now(moment: Json) -> int:
    with suppress(OddShape):
        return moment.time
    return int(time.time())


def push_event(head: Json, at: int, by: str = "") -> Event:
    return Event(Happening.PUSH, at, by, (head.commit,) if head.commit else ())


def is_private(hook: Json) -> bool:
    """Whether the webhook's body describes its repository as private or internal."""
    described = hook["repository"]
    # GitCode: 0 is private and 10 is internal.
    has_private_level = hook["project"]["visibility_level"].value in (0, 10)
    return has_private_level or described["private"].value is True or described["internal"].value is True
