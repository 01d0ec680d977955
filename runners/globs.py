"""Path patterns. They start at the repository's root, and one that names a folder covers all that is in it."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache

from runners.settings import PLACEHOLDER, WORDS

_TOKEN = re.compile(r"(?<![^/])\*\*/|\*\*+|\*|\?|\{\w+(?::words)?\}|\[!?[\w.-]+\]|.", re.DOTALL)
_WILDCARDS = {"**/": "(?:.*/)?", "*": "[^/]*", "?": "[^/]"}
_SEARCHES = {"*": ("[^/]*?", ("*", "{")), "**/": ("(?:[^/]*/)*?", ("**", "{"))}
"""For a wildcard: its form that takes the least, and how the tokens begin that cannot be part of its search."""


def _any_name_with_the_words_of(name: str) -> str:
    """`FooBar` gives `*foo*bar*`. The groups are atomic, or a PR could name a file that takes ages to match."""
    return "".join(f"(?>[^/]*?{re.escape(word.lower())})" for word in re.findall(".[^A-Z]*", name)) + "[^/]*"


def _piece(token: str, values: Mapping[str, str], seen: list[str]) -> str:
    if words := WORDS.fullmatch(token):
        return _any_name_with_the_words_of(values.get(words[1], ""))
    if placeholder := PLACEHOLDER.fullmatch(token):
        name = placeholder[1]
        if name in values:
            return re.escape(values[name])
        if name in seen:
            return f"(?P=_{seen.index(name)})"
        seen.append(name)
        return f"(?P<_{seen.index(name)}>[^/]+)"
    if len(token) > 1 and token.startswith("["):
        members = token[1:-1].removeprefix("!")
        ranges = re.findall(r"(.)-(.)|(.)", members)
        letters = "".join(one or "".join(map(chr, range(ord(low), ord(high) + 1))) for low, high, one in ranges)
        return f"[{'^/' if token[1] == '!' else ''}{re.escape(letters or members)}]"
    return _WILDCARDS.get(token) or (".*" if token.startswith("**") else re.escape(token))


def _pieces(tokens: Sequence[str], values: Mapping[str, str], seen: list[str]) -> Iterator[str]:
    """What lies between two wildcards of one kind need only be found once, at its first place.

    Were every place tried, each further wildcard would multiply the time for a path that a PR has made up.
    """
    place = 0
    while place < len(tokens):
        token, rest = tokens[place], tokens[place + 1 :]
        lazy, varying = _SEARCHES.get(token, ("", ()))
        end = next((index for index, each in enumerate(rest) if each.startswith(varying)), None)
        if end is not None and rest[end] == token:
            yield f"(?>{lazy}{''.join(_pieces(rest[:end], values, seen))})"
            place += end
        else:
            yield _piece(token, values, seen)
        place += 1


@lru_cache(maxsize=4096)
def _compiled(pattern: str, values: tuple[tuple[str, str], ...] = ()) -> re.Pattern[str]:
    stem = pattern.rstrip("/").removesuffix("/**")
    body = ".*" if stem == "." else "".join(_pieces(_TOKEN.findall(stem), dict(values), []))
    # Only a pattern with no wildcard in its last part can name a folder: `**/*.md` does not cover `a.md/b.py`.
    names_files = stem == pattern and re.search(r"[*?{\[][^/]*$", stem)
    return re.compile(body if names_files else f"{body}(?:/.*)?", re.DOTALL)


def matches(patterns: Iterable[str], path: str) -> bool:
    return any(_compiled(pattern).fullmatch(path) for pattern in patterns)


def captured(pattern: str, path: str) -> dict[str, str] | None:
    """What each {name} stands for, if the path matches."""
    found = _compiled(pattern).fullmatch(path)
    return dict(zip(dict.fromkeys(PLACEHOLDER.findall(pattern)), found.groups(), strict=True)) if found else None


def among(patterns: Iterable[str], paths: Iterable[str], values: Mapping[str, str] = {}) -> list[str]:
    compiled = [_compiled(pattern, tuple(values.items())) for pattern in patterns]
    return [path for path in paths if any(pattern.fullmatch(path) for pattern in compiled)]
