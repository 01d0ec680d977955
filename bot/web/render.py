"""Turning a page's data into HTML. Everything is escaped, and Markdown brings no HTML, image or odd link with it."""

import hashlib
import re
import time
from datetime import UTC, datetime
from functools import cache, lru_cache, partial
from pathlib import Path
from urllib.parse import quote

from aiohttp import web
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markdown_it import MarkdownIt
from markupsafe import Markup, escape

from bot.git.drift import LONGEST_DIFF
from handlers.texts import Language, Text, catalogue, say
from handlers.texts.markup import ZERO_WIDTH, code, plain

TEMPLATES, STATIC = Path(__file__).with_name("templates"), Path(__file__).with_name("static")
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
YEAR_SECONDS = 365 * 86400
UNITS = (("days", 86400, 2), ("hours", 3600, 2), ("minutes", 60, 1), ("seconds", 1, 0))
_UNSEEN = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b-\u200f\u2028-\u202e\u2060-\u2069\ufeff]")
_BOOKKEEPING = ("diff --git ", "index ", "--- ", "+++ ")


class Markdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return re.match(r"(?i)https?://", url) is not None


_markdown = Markdown("commonmark", {"html": False}).disable(["image", "autolink"])


@lru_cache(maxsize=4096)
def inline(text: str) -> Markup:
    # What keeps a forge from seeing a mention would only spoil a copied path here.
    return Markup(_markdown.renderInline(text).replace(ZERO_WIDTH, ""))


def _say(language: Language, key: str, /, **values: object) -> str:
    text = say(key if "." in key else f"pages.{key}", **values).render(language)
    return text.replace("(s)", "" if values["count"] == 1 else "s") if "count" in values else text


def _name_of(language: Language, kind: str, name: str) -> str:
    """A gate or a family of commands that has no entry goes by its own name."""
    return _say(language, f"{kind}_{name}") if f"pages.{kind}_{name}" in catalogue() else name


def _duration(language: Language, seconds: float) -> str:
    unit, size = next((unit, size) for unit, size, least in UNITS if abs(seconds) >= size * least)
    amount = f"{round(seconds, 2 if seconds < 1 else 1):g}" if 0 < seconds < 10 else f"{round(seconds / size):,}"
    return _say(language, f"unit_{unit}", amount=amount)


def _when(language: Language, at: float) -> Markup:
    ago, moment = time.time() - at, datetime.fromtimestamp(at, UTC)
    span = _duration(language, max(abs(ago), 60))
    shown = _say(language, "just_now") if -5 < ago < 60 else _say(language, "ago" if ago > 0 else "ahead", span=span)
    layout = Markup('<time datetime="{}" title="{}">{}</time>')
    return layout.format(moment.isoformat(timespec="seconds"), f"{moment:%Y-%m-%d %H:%M:%S} UTC", shown)


def _words(language: Language, text: Text | dict[Language, str]) -> Markup:
    return inline(text.render(language) if isinstance(text, Text) else text[language])


def marked(text: str, query: str, chosen_line: int | None = None) -> Markup:
    """With each occurrence of the query highlighted, and those in one line singled out."""
    if not query:
        return escape(text)
    pieces, line = re.split(f"({re.escape(query)})", text, flags=re.IGNORECASE | re.ASCII), 0
    shown = [escape(pieces[0])]
    for before, found, after in zip(pieces[::2], pieces[1::2], pieces[2::2], strict=False):
        line += before.count("\n")
        shown += [Markup('<mark class="{}">{}</mark>').format("here" * (line == chosen_line), found), escape(after)]
    return Markup().join(shown)


def diff_lines(diff: str) -> list[str]:
    """Only a line feed ends a line, and what could hide or reorder code is spelled out."""
    header, mark, hunks = diff.replace("\r\n", "\n").removesuffix("\n").partition("\n@@")
    lines = [line for line in header.split("\n") if not line.startswith(_BOOKKEEPING)] + (mark + hunks).split("\n")[1:]
    return [_UNSEEN.sub(lambda found: f"<U+{ord(found[0]):04X}>", line) for line in lines]


@cache
def asset(name: str) -> str:
    """The address changes with the content, so a browser may keep it for ever."""
    return f"static/{name}?v={hashlib.sha256((STATIC / name).read_bytes()).hexdigest()[:10]}"


@cache
def environment(language: Language, *more_templates: Path) -> Environment:
    env = Environment(
        loader=FileSystemLoader([*more_templates, TEMPLATES]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    env.globals.update(t=partial(_say, language), name_of=partial(_name_of, language), language=language, asset=asset)
    env.tests["imminent"] = lambda at: at < time.time() + 60
    env.tests["cut"] = lambda diff: len(diff) > LONGEST_DIFF
    env.filters.update(
        md=inline,
        words=partial(_words, language),
        duration=partial(_duration, language),
        when=partial(_when, language),
        marked=marked,
        diff_lines=diff_lines,
        code=code,
        plain=plain,
        segment=partial(quote, safe=""),
        count=lambda number: f"{number:,}",
    )
    return env


def static_routes() -> list[web.RouteDef]:
    files = {path.name: path for path in STATIC.iterdir()}
    headers = HEADERS | {"Cache-Control": f"max-age={YEAR_SECONDS}, immutable"}

    async def send(request: web.Request) -> web.FileResponse:
        if not (path := files.get(request.match_info["name"])):
            raise web.HTTPNotFound
        return web.FileResponse(path, headers=headers)

    return [web.get("/static/{name}", send)]
