"""Values as they look on the wire, on any forge."""

import hashlib
import json
import zlib
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta, timezone
from typing import Any

from aiohttp import web

Json = dict[str, Any]

BEIJING = timezone(timedelta(hours=8))


def beijing_time(at: float | None) -> str | None:
    return None if at is None else datetime.fromtimestamp(int(at), BEIJING).isoformat()


def utc_time(at: float | None) -> str | None:
    return None if at is None else datetime.fromtimestamp(int(at), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def number_for(name: str) -> int:
    """A lasting id for a user, a repository or a label."""
    return zlib.crc32(name.lower().encode()) >> 2


def hex_for(value: object, digits: int = 40) -> str:
    return hashlib.sha256(str(value).lower().encode()).hexdigest()[:digits]


def encode(data: object) -> bytes:
    return json.dumps(data, ensure_ascii=False, separators=(",", ":")).encode()


def reply(data: object, status: int = 200, headers: Mapping[str, str] | None = None) -> web.Response:
    """UTF-8, with no charset named."""
    return web.Response(body=encode(data), status=status, headers=headers, content_type="application/json")
