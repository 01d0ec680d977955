"""Signatures of failures. Two failures are the same if their signatures are.

A signature is a header line and a message. The header has the subtest's position, the phase, the exception's type and
the test's own lines. The message has no addresses, temporary names, times or line numbers.
"""

from __future__ import annotations

import dis
import hashlib
import re
from collections.abc import Iterator, Sequence
from types import TracebackType
from typing import Any

MAX_HEADER_LENGTH, MAX_MESSAGE_LENGTH = 200, 400
MAX_COMPLETE_SIGNATURES, MAX_SIGNATURES = 20, 1000
MAX_MESSAGE_WORDS, MAX_NUMBER_GROUPS = 30, 50
MAX_CHAIN_LENGTH = 20
_NUMBER = re.compile(r"[+-]?\b[^\W\d]*\d[\w.+-]*")
ANSI_ESCAPE = re.compile(r"\x1b\[[0-9;]*m")
_INCIDENTAL = re.compile(
    r"(?<=\bat )0x[0-9a-f]+|0x[0-9a-f]{10,}|\bid='\d+'|\bpid\W{1,2}\d+|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
    r"|\d{4}-\d\d-\d\d[-T ]\d\d:\d\d:\d\d[.,\d]*|(?<=\bline )\d+|(?<=\.py):\d+|(?<=\.cpp):\d+"
    r"|\btmp\w{8}\b|pytest-of-[^/]+/pytest-\d+"
    # pytest shortens a long repr in the middle, which leaves parts of an address or a path.
    r"|\.\.\.\w*[0-9a-f]>|(?<!\S)(?=\S*/)\S*\.\.\.\S*",
    re.IGNORECASE,
)
_SET = re.compile(r"\{[^{}:\n]+\}")


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "replace")).hexdigest()[:16]


def _shorten(text: str, max_length: int) -> str:
    text = text.encode("utf-8", "replace").decode()
    return text if len(text) <= max_length else f"{text[: max_length - 17]} {_hash(text[max_length - 17 :])}"


def _shorten_message(message: str) -> str:
    """Keep a long message's numbers apart from its words, so that one that varies by chance hides no other change."""
    message = message.encode("utf-8", "replace").decode()
    # The cut is counted in words, since a number that varies may also vary in length.
    words = message.split(" ")
    start, rest = " ".join(words[:MAX_MESSAGE_WORDS]), " ".join(words[MAX_MESSAGE_WORDS:])
    if len(start) > MAX_MESSAGE_LENGTH:
        start, rest = "", message
    numbers = _NUMBER.findall(rest)
    groups = (" ".join(numbers[index::MAX_NUMBER_GROUPS]) for index in range(min(len(numbers), MAX_NUMBER_GROUPS)))
    return " ".join([start, _hash(_NUMBER.sub("#", rest)), *(_hash(group)[:6] for group in groups)])


def _iterate_chain(error: Any) -> Iterator[BaseException]:
    """Yield `error`, its causes, and the members of exception groups."""
    chain = [error]
    for each in chain:
        yield each
        members = each.exceptions if type(each).__name__.endswith("ExceptionGroup") else ()
        linked = (each.__cause__ or (None if each.__suppress_context__ else each.__context__), *members)
        chain += [other for other in linked if other is not None][: MAX_CHAIN_LENGTH - len(chain)]


def _get_message(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return ""


class Signer:
    def __init__(self, spec: dict[str, Any]) -> None:
        self._root, self._file = spec["root"], spec["file"]
        self._temporary_path = re.compile(re.escape(spec["temporary"]) + r"/(?!pytest-of-)[^/\s'\"]+|/pytest-of-")
        self._prefixes = sorted({*spec["scratch"], spec["temporary"]} - {"/tmp"}, key=len, reverse=True)

    def _iterate_own_lines(self, trace: TracebackType | None) -> Iterator[str]:
        """Yield the frames in the test file, and the first in the checkout, which an inherited test has elsewhere."""
        is_first = True
        while trace:
            code = trace.tb_frame.f_code
            if code.co_filename == self._file or (is_first and code.co_filename.startswith(f"{self._root}/")):
                # The index among the function's lines with code survives new comments and edits above the function.
                earlier_lines = {line for _, line in dis.findlinestarts(code) if line and line < (trace.tb_lineno or 0)}
                is_first = is_first and "-packages/" in code.co_filename
                yield f"{code.co_name}+{len(earlier_lines)}"
            trace = trace.tb_next

    def _normalize(self, message: str) -> str:
        message = ANSI_ESCAPE.sub("", message[:100_000]).replace(self._root, "")
        message = self._temporary_path.sub(lambda m: m[0] if m[0].endswith("pytest-of-") else "/#", message)
        for prefix in self._prefixes:
            message = message.replace(prefix, "")
        # The order of a set's items, also in pytest's list of differences, depends on the process's hash seed.
        message = _SET.sub(lambda m: "{" + ", ".join(sorted(m[0][1:-1].split(", "))) + "}", message)
        first, *rest = (line.strip() for line in _INCIDENTAL.sub("#", message).split("\n"))
        rest = [line for line in rest if line and not line.startswith("? ")]
        return " ".join([first, *(sorted(rest) if "Extra items in" in message else rest)])

    def sign(self, phase: str, error: BaseException | None, text: str = "") -> str:
        """Return the signature of `error`. `text` replaces its message, for a failure that only a report describes."""
        chain = list(_iterate_chain(error)) if error is not None else []
        lines = [line for each in chain for line in self._iterate_own_lines(each.__traceback__)]
        header = " ".join([phase, *(type(each).__name__ for each in chain), *dict.fromkeys(lines)])
        message = self._normalize(text or "\n".join(map(_get_message, chain)))
        return f"{_shorten(header, MAX_HEADER_LENGTH)}\n{_shorten_message(message)}"


def limit_signatures(signatures: Sequence[str]) -> list[str]:
    """Return at most MAX_SIGNATURES, of which only the first MAX_COMPLETE_SIGNATURES keep their text."""
    hashed = [_hash(each) for each in signatures[MAX_COMPLETE_SIGNATURES:]]
    last = MAX_SIGNATURES - MAX_COMPLETE_SIGNATURES - 1
    rest = [_hash(" ".join(hashed[last:]))] if hashed[last:] else []
    return [*signatures[:MAX_COMPLETE_SIGNATURES], *hashed[:last], *rest]
