"""The download side of the Git LFS batch API."""

import hashlib
import secrets
from collections.abc import Callable

from aiohttp import web

from bot.playground.repo import Repo

MEDIA_TYPE = "application/vnd.git-lfs+json"


class LfsServer:
    def __init__(self, authorize: Callable[[web.Request], Repo]) -> None:
        """`authorize` returns the repository that a request may read, or raises an HTTP error."""
        self._authorize, self._download_token = authorize, secrets.token_hex(8)
        self._objects: dict[tuple[str, str], bytes] = {}
        self.download_count = 0

    def add_object(self, repo_name: str, content: bytes) -> str:
        """Store `content`, and return the pointer file to commit in its place."""
        oid = hashlib.sha256(content).hexdigest()
        self._objects[repo_name, oid] = content
        return f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize {len(content)}\n"

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/{owner}/{repo}/info/lfs/objects/batch", self._serve_batch),
            web.get("/{owner}/{repo}/lfs-objects/{oid}", self._serve_object),
        ]

    def _describe_object(self, repo: Repo, oid: str) -> dict[str, object]:
        if (repo.name, oid) not in self._objects:
            return {"error": {"code": 404, "message": "Object does not exist"}}
        download = {"href": f"{repo.web_url}/lfs-objects/{oid}", "header": {"Download-Token": self._download_token}}
        return {"actions": {"download": download}}

    async def _serve_batch(self, request: web.Request) -> web.Response:
        repo = self._authorize(request)
        objects = [each | self._describe_object(repo, each["oid"]) for each in (await request.json())["objects"]]
        return web.json_response({"transfer": "basic", "objects": objects}, content_type=MEDIA_TYPE)

    async def _serve_object(self, request: web.Request) -> web.Response:
        if request.headers.get("Download-Token") != self._download_token:
            raise web.HTTPForbidden
        self.download_count += 1
        owner, slug, oid = (request.match_info[name] for name in ("owner", "repo", "oid"))
        return web.Response(body=self._objects[f"{owner}/{slug}", oid])
