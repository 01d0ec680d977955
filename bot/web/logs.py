"""Reading a log of any size a window at a time, so that neither time nor memory grows with it."""

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

WINDOW_BYTES = 64 << 10
CHUNK_BYTES = 1 << 20
LONGEST_LINE = 1000
AROUND_MATCH = 120
MOST_MATCHES = 100
LONGEST_QUERY = 200

_TERMINAL_CODES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\u202a-\u202e\u2066-\u2069]")


@dataclass(frozen=True, slots=True)
class Window:
    start: int
    end: int
    size: int
    text: str


@dataclass(frozen=True, slots=True)
class Match:
    line: int
    offset: int
    text: str


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    """A job that has printed nothing has no file."""
    with path.open("rb") if path.exists() else io.BytesIO() as file:
        yield file


def _shown(text: str) -> str:
    return _TERMINAL_CODES.sub("", text.replace("\r\n", "\n").replace("\r", "\n"))


def read_window(path: Path, at: int | None, *, exactly: bool = False) -> Window:
    """From the start of the line that holds `at`, or `exactly` from there. The log's end if `at` is None."""
    with _opened(path) as file:
        size = file.seek(0, io.SEEK_END)
        start = max(0, size - WINDOW_BYTES + LONGEST_LINE) if at is None else min(at, size)
        if not exactly:
            before = file.read(start - file.seek(max(0, start - LONGEST_LINE)))
            start -= len(before.rpartition(b"\n")[2]) if b"\n" in before or start <= LONGEST_LINE else 0
        file.seek(start)
        data = file.read(min(WINDOW_BYTES, size - start))
    if start + len(data) < size and (cut := data.rfind(b"\n", -LONGEST_LINE)) > 0:
        data = data[: cut + 1]
    # A character that is cut in two is left for the next window.
    text, used = codecs.utf_8_decode(data, "replace", False)
    return Window(start, start + used, size, _shown(text))


def matches(path: Path, query: str, since: int) -> list[Match]:
    """The first lines from the offset `since` on that hold the query, in any case of its ASCII letters."""
    needle, found = query.encode(errors="replace").lower(), list[Match]()
    position, line = 0, 1
    with _opened(path) as file:
        while len(found) < MOST_MATCHES and file.seek(position) == position:
            if not (chunk := file.read(CHUNK_BYTES + len(needle) + AROUND_MATCH)):
                break
            folded, counted = chunk.lower(), 0
            at = folded.find(needle, max(0, since - position))
            while 0 <= at < CHUNK_BYTES and len(found) < MOST_MATCHES:
                line, counted = line + chunk.count(b"\n", counted, at), at
                if not found or found[-1].line != line:
                    left = chunk[max(0, at - AROUND_MATCH) : at].rpartition(b"\n")[2]
                    right = chunk[at : at + len(needle) + AROUND_MATCH].partition(b"\n")[0]
                    found.append(Match(line, position + at, _shown((left + right).decode(errors="replace"))))
                line_end = chunk.find(b"\n", at)
                at = folded.find(needle, line_end + 1) if line_end >= 0 else -1
            line += chunk.count(b"\n", counted, CHUNK_BYTES)
            position += CHUNK_BYTES
    return found


def lines_between(path: Path, start: int, end: int) -> int:
    """As a window shows them."""
    with _opened(path) as file:
        file.seek(start)
        return _shown(file.read(min(max(0, end - start), WINDOW_BYTES)).decode(errors="replace")).count("\n")
