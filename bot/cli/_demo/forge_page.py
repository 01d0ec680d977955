"""The demo's forge in a browser: read the PRs, and comment or push as any of its people."""

import hmac
import re
from dataclasses import dataclass
from pathlib import Path

from aiohttp import web
from markupsafe import Markup

from bot.playground import Comment, Playground, Pull, Refused, Repo
from bot.web.render import HEADERS, Markdown, environment, static_routes

TEMPLATES = Path(__file__).with_name("templates")
KEY_COOKIE, PERSON_COOKIE = "dukou_demo_key", "dukou_demo_person"
LONGEST_TEXT = 100_000
SUGGESTIONS = ("/lgtm", "/approve", "compile", "/hold", "/hold cancel", "/help")

# The bot's comments fold and lay out with a little HTML, in which it has escaped everyone else's text.
_from_bot = Markdown("commonmark", {"html": True}).enable("table").disable("image")
_from_people = Markdown("commonmark", {"html": False, "breaks": True}).disable("image")


def _path(given: str) -> str:
    parts = given.strip().split("/")
    if not all(re.fullmatch(r"[\w.-]{1,100}", part) and part.lower() not in (".", "..", ".git") for part in parts):
        raise Refused(400, "Give a path inside the repository, such as src/ops/add.py: letters, digits, `_`, `-`, `.`.")
    return "/".join(parts)


@dataclass
class ForgePage:
    """Whoever can push here runs code on this machine, so acting needs the key that the terminal shows."""

    forge: Playground
    repo_name: str
    people: dict[str, str]
    key: str
    bot_url: str

    def routes(self) -> list[web.RouteDef]:
        pull = f"/{self.repo_name}/merge_requests/{{number:[0-9]{{1,9}}}}"
        pages = [web.get("/", self._show), web.get(pull, self._show)]
        return [*pages, web.post("/", self._act), web.post(pull, self._act), *static_routes()]

    @property
    def _repo(self) -> Repo:
        return self.forge.repos[self.repo_name]

    def _is_key(self, given: object) -> bool:
        return hmac.compare_digest(str(given).encode(errors="replace"), self.key.encode())

    def _pull(self, request: web.Request) -> Pull | None:
        if "number" not in request.match_info:
            return None
        if not (pull := self._repo.pulls.get(int(request.match_info["number"]))):
            raise web.HTTPNotFound(text="There is no such pull request.")
        return pull

    def _body(self, comment: Comment) -> Markup:
        return Markup((_from_bot if comment.author == self.forge.bot_login else _from_people).render(comment.body))

    async def _files(self, pull: Pull) -> dict[str, str | None]:
        changed = await self._repo.storage.git.text("diff", "--name-only", "-z", f"{pull.base}...{pull.head}")
        return {path: await self._repo.read(path, pull.head) for path in changed.split("\0")[:10] if path}

    async def _render(self, request: web.Request, problem: str = "") -> web.Response:
        pull, person = self._pull(request), request.cookies.get(PERSON_COOKIE)
        template = environment("en", TEMPLATES).get_template("forge_pull.html" if pull else "forge_list.html")
        text = template.render(
            root="/",
            repo=self._repo,
            pull=pull,
            files=await self._files(pull) if pull else {},
            body_of=self._body,
            people=self.people,
            person=person if person in self.people else next(iter(self.people)),
            key=self.key if self._is_key(request.cookies.get(KEY_COOKIE)) else "",
            bot_url=self.bot_url,
            suggestions=SUGGESTIONS,
            problem=problem,
        )
        return web.Response(text=text, status=400 if problem else 200, content_type="text/html", headers=HEADERS)

    async def _show(self, request: web.Request) -> web.Response:
        if self._is_key(request.query.get("key")):
            onward = web.HTTPSeeOther(request.path)
            onward.set_cookie(KEY_COOKIE, self.key, httponly=True, samesite="Lax")
            raise onward
        return await self._render(request)

    async def _carry_out(self, pull: Pull | None, by: str, form: dict[str, str]) -> Pull:
        if any(len(value) > LONGEST_TEXT for value in form.values()):
            raise Refused(400, f"The demo takes at most {LONGEST_TEXT:,} characters at a time.")
        if pull and form.get("do") == "sign":
            self.forge.cla.sign(f"{by}@example.com")
        elif pull and "path" not in form:
            if not (body := form.get("say") or form.get("body", "").strip()):
                raise Refused(400, "Write a comment first.")
            await pull.comment(body, by=by)
        else:
            files = {_path(form.get("path", "")): form.get("content", "")}
            if not pull:
                return await self._repo.open_pr(by=by, files=files, title=form.get("title", "").strip() or None)
            await pull.push(files, by=by)
        return pull

    async def _act(self, request: web.Request) -> web.Response:
        form = {name: str(value).replace("\r\n", "\n") for name, value in (await request.post()).items()}
        if not self._is_key(form.get("key")) or form.get("by") not in self.people:
            raise web.HTTPForbidden(text="To act here, open the address that `dukou demo` printed.")
        try:
            pull = await self._carry_out(self._pull(request), form["by"], form)
        except Refused as refusal:
            return await self._render(request, str(refusal))
        onward = web.HTTPSeeOther(f"/{self.repo_name}/merge_requests/{pull.number}")
        onward.set_cookie(PERSON_COOKIE, form["by"], samesite="Lax")
        raise onward
