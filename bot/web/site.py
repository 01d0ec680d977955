"""Serving pages: each as HTML and as JSON, in the reader's language, and signing in."""

import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlencode

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic_core import to_json
from redis.exceptions import RedisError

from bot.context import Bot
from bot.web.access import COOKIE, Ask, Missing, is_token, reading_tokens, ticket
from bot.web.render import HEADERS, YEAR_SECONDS, environment
from handlers.texts import Language, say

LANGUAGE_COOKIE = "dukou_language"
SIGNED_IN_SECONDS = 30 * 86400
LONGEST_FORM = 10_000
Data = Mapping[str, object]


@dataclass(frozen=True, slots=True)
class Page:
    path: str
    template: str
    read: Callable[[Ask], Awaitable[Data]]


def _language(request: web.Request) -> Language:
    wishes = (request.query.get("lang"), request.cookies.get(LANGUAGE_COOKIE), request.headers.get("Accept-Language"))
    found = re.search(r"\b(en|zh)\b", ",".join(filter(None, wishes)).lower())
    return "zh" if found and found[1] == "zh" else "en"


def _root(request: web.Request) -> str:
    """Links are relative, so that a proxy may serve the bot under any prefix."""
    return "../" * (request.rel_url.raw_path.count("/") - 1) or "./"


def redirect(request: web.Request, path: str) -> web.HTTPSeeOther:
    return web.HTTPSeeOther(_root(request) + path, headers=HEADERS)


def html(ask: Ask, template: str, data: Data, status: int = 200) -> web.Response:
    request, language = ask.request, _language(ask.request)
    query = {name: value for name, value in request.query.items() if name != "lang"}

    def with_query(**changes: object) -> str:
        return "?" + urlencode({name: value for name, value in (query | changes).items() if value is not None})

    frame = {
        "root": _root(request),
        "here": request.rel_url.raw_path[1:],
        "with_query": with_query,
        "trusted": ask.trusted,
        "has_tokens": bool(reading_tokens(ask.bot)),
    }
    text = environment(language).get_template(f"{template}.html").render({**frame, **data})
    response = web.Response(body=text.encode(errors="replace"), status=status, headers=HEADERS)
    response.content_type, response.charset = "text/html", "utf-8"
    if "lang" in request.query:
        response.set_cookie(LANGUAGE_COOKIE, language, max_age=YEAR_SECONDS, samesite="Lax")
    return response


def _json(data: Data, status: int = 200) -> web.Response:
    return web.Response(body=to_json(data), status=status, content_type="application/json", headers=HEADERS)


def refusal(ask: Ask, why: str, status: int, *, as_json: bool) -> web.Response:
    if as_json:
        return _json({"error": say(f"pages.error_{why}_json").render()}, status)
    return html(ask, "error", {"why": why}, status)


def _serving(bot: Bot, page: Page, *, as_json: bool) -> Handler:
    async def serve(request: web.Request) -> web.Response:
        ask = Ask(bot, request)
        try:
            data = await page.read(ask)
        except Missing:
            return refusal(ask, "missing", 404, as_json=as_json)
        except RedisError:
            return refusal(ask, "store", 503, as_json=as_json)
        return _json(data) if as_json else html(ask, page.template, data)

    return serve


def page_routes(bot: Bot, pages: list[Page]) -> list[web.RouteDef]:
    as_json = [
        web.get(f"{page.path.rstrip('/') or '/index'}.json", _serving(bot, page, as_json=True)) for page in pages
    ]
    return [*as_json, *(web.get(page.path, _serving(bot, page, as_json=False)) for page in pages)]


def _way_back(given: str) -> str:
    """A path of ours, whatever was given."""
    return given if re.fullmatch(r"(?:\w[\w.%-]{0,200}(?:/|$)){1,10}", given, re.ASCII) else ""


def sign_in_routes(bot: Bot) -> list[web.RouteDef]:
    async def form(request: web.Request) -> web.Response:
        return html(Ask(bot, request), "sign_in", {"back": _way_back(request.query.get("back", "")), "wrong": False})

    async def sign_in(request: web.Request) -> web.Response:
        fields = dict(parse_qsl((await request.read()).decode(errors="replace")[:LONGEST_FORM]))
        token, back = fields.get("token", "").strip(), _way_back(fields.get("back", ""))
        if not is_token(token, *reading_tokens(bot)):
            return html(Ask(bot, request), "sign_in", {"back": back, "wrong": True}, 403)
        secure = request.headers.get("Origin", "").startswith("https:")
        onward = redirect(request, back)
        onward.set_cookie(
            COOKIE, ticket(token), max_age=SIGNED_IN_SECONDS, httponly=True, samesite="Lax", secure=secure
        )
        raise onward

    async def sign_out(request: web.Request) -> web.Response:
        onward = redirect(request, "")
        onward.del_cookie(COOKIE)
        raise onward

    return [web.get("/sign-in", form), web.post("/sign-in", sign_in), web.post("/sign-out", sign_out)]
