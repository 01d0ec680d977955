"""Putting other people's text into Markdown so that it stays text: no markup, no ping, no command."""

import html
import re
from collections.abc import Iterable

ZERO_WIDTH = "\u200b"
# Forges find mentions, and people's scripts find table rows and headings, without parsing the Markdown around them.
_FOUND_BY_SEARCH = re.compile(r"@(?=\w)|^(?=[ \t]*\|)|\|(?= module)|PR(?= Approval Progress)|<(?=!--)", re.MULTILINE)
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "|": "&#124;"})


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def _inert(text: str) -> str:
    return _FOUND_BY_SEARCH.sub(rf"\g<0>{ZERO_WIDTH}", _CONTROL.sub("\ufffd", text))


def _one_line(text: str, limit: int) -> str:
    return _inert(shorten(" ".join(text.split()), limit))


def _backticks(text: str, fewest: int) -> str:
    return "`" * max([fewest, *(len(run) + 1 for run in re.findall("`+", text))])


def plain(text: str, limit: int = 300) -> str:
    """One line of prose, safe in a table cell too."""
    # An underscore inside a word is never emphasis, and scripts read logins and paths that have one.
    markup = r"[\\`*\[\]~$]|(?<![^\W_])_|_(?![^\W_])"
    return re.sub(markup, r"\\\g<0>", _one_line(text, limit)).translate(_ENTITIES)


def code(text: str, limit: int = 300) -> str:
    line = _one_line(text, limit)
    ticks, padding = _backticks(line, 1), " " if "`" in line else ""
    return f"{ticks}{padding}{line}{padding}{ticks}"


def fence(text: str, language: str = "text", limit: int = 4000) -> str:
    body = _inert(shorten(text.replace("\r\n", "\n").rstrip(), limit))
    ticks = _backticks(body, 3)
    return f"{ticks}{language}\n{body}\n{ticks}"


def listing(items: Iterable[str], most: int = 8) -> str:
    """Items that are Markdown already, joined and cut to a length that one can read."""
    every = list(items)
    return ", ".join(every[:most]) + (f" (+{len(every) - most})" if len(every) > most else "")


def printable(text: str) -> str:
    """With nothing that steers a terminal, or starts a line of its own."""
    return _CONTROL.sub("\ufffd", text).replace("\n", "\ufffd")


def as_text(text: str, *, is_markdown: bool = True) -> str:
    """For a terminal: one line with no control characters, and without what `plain` and our own emphasis added."""
    if is_markdown:
        text = html.unescape(re.sub(r"\\(.)|\*\*(?=\w)|(?<=[\w.])\*\*(?!\*)", r"\1", text))
    return printable(" ".join(text.replace(ZERO_WIDTH, "").split()))
