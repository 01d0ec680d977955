"""Git trailers: finding them in users' text, and writing a message in which git finds only the intended ones."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from handlers.texts.markup import shorten

MAX_TRAILER_COUNT = 100
MAX_VALUE_LENGTH = 300
CO_AUTHOR_KEY = "Co-authored-by"

_PERSON_KEYS = frozenset({"signed-off-by", "co-authored-by"})
_CONVENTIONAL_KEY = re.compile(r"\w+(-\w+)+|fixes|closes|resolves|refs|link|bug|cc", re.IGNORECASE)
_APPROVAL_KEY = (
    r"(?=[a-z0-9-]{0,60}?(?:approv|lgtm|reviewer|(?:reviewed|(?<![a-z])acked|accepted|merged)[a-z-]{0,30}-by))"
)
_TRAILER = re.compile(r"([A-Za-z0-9][A-Za-z0-9-]{0,59})[ \t]*:(?!//)\s*(\S.*)")
_APPROVAL = re.compile(rf"{_APPROVAL_KEY}[a-z0-9-]+[ \t]*:", re.IGNORECASE)
# Git ignores all that follows a patch divider or a scissors line.
_END_OF_MESSAGE = re.compile(r"---(?:\s|$)|# -{24} >8 -{24}")


class Trailer(NamedTuple):
    key: str
    value: str

    def __str__(self) -> str:
        return f"{self.key}: {shorten(' '.join(self.value.split()), MAX_VALUE_LENGTH)}"

    @property
    def identity(self) -> tuple[str, str]:
        """Equal for duplicates. A person is identified by their address."""
        key = self.key.lower()
        return key, self.value.rpartition("<")[2].lower() if key in _PERSON_KEYS else self.value


class Line(NamedTuple):
    text: str
    is_code: bool = False


def is_approval(line: str) -> bool:
    """Whether `line` has the form of a trailer that claims a review, an approval or a merge."""
    return bool(_APPROVAL.match(line))


def _parse_paragraph(lines: Sequence[Line]) -> list[tuple[Trailer | None, list[Line]]]:
    """Group `lines` into trailers, each with its indented continuation lines, and other lines."""
    groups: list[tuple[Trailer | None, list[Line]]] = []
    for line in lines:
        if groups and groups[-1][0] and line.text[:1].isspace():
            groups[-1][1].append(line)
        else:
            found = _TRAILER.fullmatch(line.text)
            groups.append((found and Trailer(found[1], found[2]), [line]))
    return [
        (trailer and Trailer(trailer.key, " ".join([trailer.value, *(line.text for line in group[1:])])), group)
        for trailer, group in groups
    ]


def _select_keys(trailers: Sequence[Trailer | None], *, is_last: bool, is_commit: bool) -> set[str]:
    """Return the lower-case keys in one paragraph that are trailers, and not prose such as `Note: this is slow`."""
    keys = {trailer.key.lower() for trailer in trailers if trailer}
    conventional_keys = set(filter(_CONVENTIONAL_KEY.fullmatch, keys))
    if all(trailers) and (keys & {"fixes", *_PERSON_KEYS} or (is_last and (is_commit or conventional_keys))):
        return keys
    if keys & _PERSON_KEYS:
        return keys if is_last and is_commit else conventional_keys
    return keys & {"fixes"} if is_last and trailers[-1] else set()


def extract_trailers(lines: Iterable[Line], *, is_commit: bool) -> tuple[list[Line], list[Trailer]]:
    """Return the remaining lines and the trailers. An approval is never returned as a trailer."""
    # A Markdown heading ends a paragraph, as an empty line does.
    blocks = [list(block) for _, block in groupby(lines, lambda line: (line.is_code, line.text[:1] in ("", "#")))]
    last_index = max((index for index, block in enumerate(blocks) if block[0].text), default=-1)
    remaining, trailers = list[Line](), list[Trailer]()
    for index, block in enumerate(blocks):
        if block[0].is_code:
            remaining += block
            continue
        groups = _parse_paragraph(block)
        keys = _select_keys([trailer for trailer, _ in groups], is_last=index == last_index, is_commit=is_commit)
        for trailer, group in groups:
            if trailer and trailer.key.lower() in keys and not is_approval(group[0].text):
                trailers.append(trailer)
            else:
                remaining += group
    return remaining, trailers


def _is_significant_to_git(line: str) -> bool:
    return is_approval(line) or bool(_END_OF_MESSAGE.match(line))


def escape_subject(subject: str) -> str:
    """Quote `subject` if git would read it as an approval or as the end of the message."""
    return f'"{subject}"' if _is_significant_to_git(subject) else subject


def _escape_lines(text: str) -> Iterator[str]:
    for index, line in enumerate(text.split("\n")):
        # A forge may strip the first line's indentation.
        yield f"{' ' if index else '> '}{line}" if _is_significant_to_git(line) else line


def format_body(text: str, trailers: Iterable[Trailer], approvals: Iterable[Trailer] = ()) -> str:
    """Return users' `text`, then one block of `trailers` without duplicates, followed by `approvals`."""
    unique = list({trailer.identity: trailer for trailer in trailers}.values())[:MAX_TRAILER_COUNT]
    block = "\n".join(map(str, [*unique, *approvals]))
    return "\n\n".join(filter(None, ["\n".join(_escape_lines(text.strip())), block]))
