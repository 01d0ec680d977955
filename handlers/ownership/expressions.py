"""Regular expressions. All run on RE2, whose time is linear in the text whatever the expression."""

from collections.abc import Callable
from functools import lru_cache

import re2

from handlers.files.findings import phrase
from handlers.files.strict import Invalid

MAX_LENGTH = 500
MAX_INSTRUCTIONS = 20_000


def _options(memory: int) -> re2.Options:
    options = re2.Options()
    options.dot_nl = options.never_capture = True
    options.log_errors = False
    options.max_mem = memory
    return options


# Little memory makes RE2 give up at once on the likes of `\pL{1000}`, which take it a second to compile.
_TRIAL = _options(128 << 10)
_MATCHING = _options(32 << 20)


def anywhere(regex: str) -> tuple[str, int]:
    """Someone's expression, made to be searched for within a path, and its size in RE2's instructions."""
    if len(regex) > MAX_LENGTH:
        raise Invalid(phrase("long_regex", limit=MAX_LENGTH))
    wrapped = f".*(?:{regex}).*"
    try:
        # Alone too: `a)|(b` is valid only once wrapped.
        re2.compile(regex, _TRIAL)
        return wrapped, re2.compile(wrapped, _TRIAL).programsize
    except re2.error as problem:
        raise Invalid(phrase("bad_regex", regex=regex, problem=problem.args[0].decode(errors="replace"))) from None


@lru_cache(maxsize=256)
def matcher(regexes: tuple[str, ...]) -> Callable[[str], list[int]]:
    """Gives the indexes of the expressions that match a whole text, in one pass."""
    every = re2.Set.FullMatchSet(_MATCHING)
    for regex in (*regexes, ".*"):
        every.Add(regex)
    every.Compile()

    def match(text: str) -> list[int]:
        # RE2 answers None both for no match and for a failure. With `.*` in the set, None can only be a failure.
        return sorted(every.Match(text.encode(errors="replace")))[:-1]

    return match
