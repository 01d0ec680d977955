"""Downloading Git LFS objects through the batch API, for runners, which hold no forge token."""

import asyncio
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path

import aiohttp
from pydantic import BaseModel
from yarl import URL

from bot.forges.base import Unavailable
from bot.forges.http import read_at_most
from bot.git.process import Remote
from bot.testing.shelf import appearing
from bot.testing.trees import BadSource
from runners.protocol import LfsPointer

MEDIA_TYPE = "application/vnd.git-lfs+json"
MAX_REPLY_BYTES = 4 << 20
MAX_CONCURRENT_DOWNLOADS = 8
TIMEOUT = aiohttp.ClientTimeout(total=None, sock_connect=30, sock_read=60)


class LfsUnavailable(OSError):
    """The LFS server failed in a way that a retry may resolve."""


class _Action(BaseModel):
    href: str
    header: dict[str, str] | None = None


class _ObjectError(BaseModel):
    code: int = 0
    message: str = ""


class _BatchObject(BaseModel):
    oid: str
    actions: dict[str, _Action] | None = None
    error: _ObjectError | None = None


class _BatchResponse(BaseModel):
    objects: list[_BatchObject]


@dataclass(frozen=True, slots=True)
class LfsEndpoint:
    url: str
    headers: Mapping[str, str]
    """Sent only to the origin of `url`."""

    @classmethod
    def from_remote(cls, remote: Remote) -> LfsEndpoint:
        url = f"{remote.url.rstrip('/').removesuffix('.git')}.git/info/lfs"
        return cls(url, {"Authorization": remote.authorization} if remote.token else {})


def _create_error(pointer: LfsPointer, cause: str, status: int = 0) -> Exception:
    """Return `BadSource` unless `status` is that of a temporary failure."""
    is_temporary = status >= HTTPStatus.INTERNAL_SERVER_ERROR or status == HTTPStatus.TOO_MANY_REQUESTS
    message = f"The LFS object {pointer.oid[:12]} of {pointer.path[-120:]} cannot be fetched: {cause}."
    return LfsUnavailable(message) if is_temporary else BadSource(message)


async def _request_batch(
    session: aiohttp.ClientSession, endpoint: LfsEndpoint, pointers: Sequence[LfsPointer]
) -> dict[str, _BatchObject]:
    objects = [{"oid": pointer.oid, "size": pointer.size} for pointer in pointers]
    async with session.post(
        f"{endpoint.url}/objects/batch",
        json={"operation": "download", "transfers": ["basic"], "objects": objects},
        headers={"Accept": MEDIA_TYPE, "Content-Type": MEDIA_TYPE, **endpoint.headers},
        allow_redirects=False,
    ) as response:
        if response.status != HTTPStatus.OK:
            raise _create_error(pointers[0], f"the LFS server returned HTTP {response.status}", response.status)
        body = await read_at_most(response, MAX_REPLY_BYTES)
    return {entry.oid: entry for entry in _BatchResponse.model_validate_json(body).objects}


async def _download_object(
    session: aiohttp.ClientSession, endpoint: LfsEndpoint, pointer: LfsPointer, entry: _BatchObject | None, path: Path
) -> None:
    if not (action := entry and (entry.actions or {}).get("download")):
        error = (entry and entry.error) or _ObjectError(message="no download link")
        raise _create_error(pointer, f"the LFS server returned {error.message[:80]!r}", error.code)
    url = URL(action.href, encoded=True)
    is_same_origin = url.origin() == URL(endpoint.url).origin()
    # aiohttp removes the Authorization header on a redirect to another origin.
    async with session.get(url, headers=action.header or (endpoint.headers if is_same_origin else {})) as response:
        if response.status != HTTPStatus.OK:
            raise _create_error(pointer, f"its download returned HTTP {response.status}", response.status)
        checksum = hashlib.sha256()
        with appearing(path) as temporary_path, temporary_path.open("wb") as file:
            while file.tell() <= pointer.size and (chunk := await response.content.readany()):
                checksum.update(chunk)
                await asyncio.to_thread(file.write, chunk)
            if (checksum.hexdigest(), file.tell()) != (pointer.oid, pointer.size):
                raise _create_error(pointer, "the downloaded content does not match its pointer")


async def download_objects(endpoint: LfsEndpoint, destinations: Mapping[Path, LfsPointer]) -> None:
    """Write each pointer's object to its path. Raises `BadSource` or `LfsUnavailable`."""
    pointers = list(destinations.values())
    connector = aiohttp.TCPConnector(limit=MAX_CONCURRENT_DOWNLOADS)
    # trust_env selects the proxy that git uses for the same repository.
    async with aiohttp.ClientSession(connector=connector, timeout=TIMEOUT, trust_env=True) as session:
        try:
            batch = await _request_batch(session, endpoint, pointers)
            async with asyncio.TaskGroup() as downloads:
                for path, pointer in destinations.items():
                    downloads.create_task(_download_object(session, endpoint, pointer, batch.get(pointer.oid), path))
        except (ExceptionGroup, aiohttp.ClientError, TimeoutError, Unavailable, ValueError) as caught:
            error = caught.exceptions[0] if isinstance(caught, ExceptionGroup) else caught
            if isinstance(error, BadSource | LfsUnavailable):
                raise error from None
            # aiohttp's messages quote the URL, which may be signed.
            raise _create_error(pointers[0], type(error).__name__, HTTPStatus.BAD_GATEWAY) from None
