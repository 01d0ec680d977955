"""Extracting the text that a comment's writer says themselves: everything outside code, quotes and link targets."""

import html
import re
from collections.abc import Callable, Iterator
from contextlib import suppress

from markdown_it import MarkdownIt
from markdown_it.token import Token

MAX_COMMENT_LENGTH = 65_536
MAX_TOKEN_COUNT = 50_000
PLACEHOLDER = "…"

# An HTML block would swallow the lines below an `<img>`, so tags are parsed inline.
_markdown = MarkdownIt("commonmark").enable("table").disable(["html_block", "emphasis", "escape", "entity"])
_MARKUP = re.compile(r"[`<>\[|]|~~~|^[ \t]|^\d+[.)]|^[+*-]\s", re.MULTILINE)
_QUOTE_LINE = r"^[ \t]*+(?:(?:[-*+]|\d++[.)])[ \t]++)?>.*"
_HTML_COMMENT = re.compile(r"^ {0,3}<!--.*?-->", re.MULTILINE | re.DOTALL)
_TAG = re.compile(r"<(/?)([a-z0-9]*)", re.IGNORECASE)
_QUOTING_TAGS = frozenset({"blockquote", "code", "kbd", "pre", "q", "samp", "tt"})
_INLINE_TAGS = frozenset({"a", "b", "del", "em", "font", "i", "mark", "s", "span", "strong", "u"})
_QUOTATION = re.compile(
    r"""`[^`]*`|"[^"]*"|“[^“”]*”|‘[^‘’]*’|「[^「」]*」|『[^『』]*』|(?<![A-Za-z0-9])'[^']*'(?![A-Za-z])"""
)


class MarkdownLimitError(Exception):
    pass


class BoundedTokens(list[Token]):
    """markdown-it fills up a table's short rows, to millions of cells, and drops all that follows too deep a list."""

    def append(self, token: Token) -> None:
        if len(self) >= MAX_TOKEN_COUNT or token.level + 1 >= _markdown.options["maxNesting"]:
            raise MarkdownLimitError
        super().append(token)


def _iterate_inline_tokens(source: str, is_relevant: Callable[[str], bool]) -> Iterator[Token]:
    """Yield the inline tokens outside block quotes, with a line break after each paragraph, heading and table cell."""
    comments_end = source.rfind("-->") + len("-->")
    source = _HTML_COMMENT.sub("", source[:comments_end]) + source[comments_end:]
    # Markdown continues a quote on a line without `>`, which the writer rarely intends.
    source = re.sub(rf"{_QUOTE_LINE}\n(?![ \t]*>)", "\\g<0>\n", source, flags=re.MULTILINE)
    blocks, references, quote_depth = BoundedTokens(), dict[str, object](), 0
    _markdown.block.parse(source, _markdown, references, blocks)
    for block in blocks:
        quote_depth += block.nesting if block.tag == "blockquote" else 0
        if block.type != "inline" or quote_depth:
            continue
        if any(tag.lower() in _QUOTING_TAGS for _, tag in _TAG.findall(block.content)) or is_relevant(block.content):
            yield from _markdown.inline.parse(block.content, _markdown, references, [])
            yield Token("softbreak", "br", 0)


def _render_text(tokens: Iterator[Token]) -> str:
    pieces, open_tags = list[str](), dict[str, int]()
    for token in tokens:
        tag = _TAG.match(token.content) if token.type == "html_inline" else None
        name = tag[2].lower() if tag else ""
        if tag and name in _QUOTING_TAGS:
            # Only a closing tag hides text, so that a tag that is merely mentioned hides nothing.
            if not tag[1]:
                open_tags.setdefault(name, len(pieces))
            elif name in open_tags:
                pieces[open_tags.pop(name) :] = [PLACEHOLDER]
        elif token.type == "text":
            pieces.append(token.content)
        elif token.type == "code_inline":
            pieces.append(PLACEHOLDER)
        elif name not in _INLINE_TAGS and not token.type.startswith("link_"):
            pieces.append("\n")
    return "".join(pieces)


def extract_prose_lines(body: str, is_relevant: Callable[[str], bool]) -> list[str]:
    """Return the lines of `body` with code and quotations replaced. Blocks that fail `is_relevant` may be omitted."""
    source = re.sub(r"\r\n?", "\n", body.replace("\0", "\ufffd"))
    text = re.sub(_QUOTE_LINE, "", source, flags=re.MULTILINE)
    if len(source) <= MAX_COMMENT_LENGTH and _MARKUP.search(source):
        with suppress(MarkdownLimitError):
            text = _render_text(_iterate_inline_tokens(source, is_relevant))
    return [_QUOTATION.sub(PLACEHOLDER, line) for line in dict.fromkeys(html.unescape(text).splitlines())]
