"""Git's smart HTTP protocol, served by git's own upload-pack and receive-pack."""

import base64
from pathlib import Path
from typing import TYPE_CHECKING

from aiohttp import web

from bot.git.process import environment
from bot.playground.repo import Repo
from bot.playground.traffic import gateway_error

if TYPE_CHECKING:
    from bot.playground.forge import Playground

PRE_RECEIVE = """\
#!/bin/sh
while read -r old new ref; do
    case " $PROTECTED_REFS " in *" $ref "*)
        echo "You are not allowed to push code to protected branches on this project." >&2
        exit 1
    esac
done
"""


class SmartHttp:
    def __init__(self, forge: Playground, hooks_folder: Path) -> None:
        self._forge = forge
        self._hooks_folder = hooks_folder
        hooks_folder.mkdir(parents=True, exist_ok=True)
        (hooks_folder / "pre-receive").write_text(PRE_RECEIVE)
        (hooks_folder / "pre-receive").chmod(0o755)

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/{owner}/{repo}/info/refs", self._serve),
            web.post("/{owner}/{repo}/{service:git-(?:upload|receive)-pack}", self._serve),
        ]

    async def _serve(self, request: web.Request) -> web.Response:
        self._forge.git_requests += 1
        body = await request.read()
        async with self._forge.traffic.round_trip():
            return gateway_error(503) if self._forge.quirks.outage else await self._answer(request, body)

    async def _answer(self, request: web.Request, body: bytes) -> web.Response:
        service = request.match_info.get("service") or request.query.get("service", "")
        if service not in ("git-upload-pack", "git-receive-pack"):
            raise web.HTTPForbidden(text="Only the smart protocol is served.")
        pushing = service == "git-receive-pack"
        repo = self.open_repo(request, pushing=pushing)
        protocol = request.headers.get("Git-Protocol", "")
        if request.method != "POST":
            output = await self._run(repo, service, protocol, b"", "--advertise-refs")
            banner = f"# service={service}\n".encode()
            preamble = b"" if output.startswith(b"000eversion 2") else b"%04x%s0000" % (len(banner) + 4, banner)
            return web.Response(body=preamble + output, content_type=f"application/x-{service}-advertisement")
        if pushing:
            with self._forge.hooks.in_background():
                async with repo.changing():
                    output = await self._run(repo, service, protocol, body)
                    await repo.notice_pushes(self._forge.bot_login)
        else:
            output = await self._run(repo, service, protocol, body)
        return web.Response(body=output, content_type=f"application/x-{service}-result")

    def open_repo(self, request: web.Request, *, pushing: bool = False) -> Repo:
        """Return the repository that `request` names, if its credentials allow the access."""
        repo = self._forge.find_repo(request.match_info["owner"], request.match_info["repo"].removesuffix(".git"))
        if not repo:
            raise web.HTTPNotFound(text="The project could not be found.")
        if pushing or repo.private or "Authorization" in request.headers:
            self._authorize(request, repo, pushing)
        return repo

    def _authorize(self, request: web.Request, repo: Repo, pushing: bool) -> None:
        scheme, _, encoded = request.headers.get("Authorization", "").partition(" ")
        user, _, password = (base64.b64decode(encoded).decode() if scheme.lower() == "basic" else "").partition(":")
        if password != self._forge.token:
            raise web.HTTPUnauthorized(headers={"WWW-Authenticate": 'Basic realm="playground"'})
        if not self._forge.dialect.accepts_git_user(user):
            raise web.HTTPForbidden(text="The token username invalid")
        if pushing and not repo.allows(self._forge.bot_login, "write"):
            raise web.HTTPForbidden(text="You are not allowed to push code to this project.")

    async def _run(self, repo: Repo, service: str, protocol: str, body: bytes, *options: str) -> bytes:
        env = environment({"core.hooksPath": str(self._hooks_folder)}) | {
            "GIT_PROTOCOL": protocol,
            "PROTECTED_REFS": " ".join(f"refs/heads/{branch}" for branch in repo.protected),
        }
        command = (service.removeprefix("git-"), "--stateless-rpc", *options, str(repo.path))
        # Git exits with 128 after telling the client what was wrong, such as a commit that is not here.
        return await repo.storage.git.run(*command, stdin=body, env=env, ok=(0, 128))
