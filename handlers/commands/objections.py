"""Finding text that may be a withdrawal or a hold. `Orders.add_objection` decides whether it blocks.

A line becomes a string of the symbols in `lexer.WORD_CLASSES`, which the patterns here match. A word with a command
prefix (upper case) needs little context. A word without one must make up a whole clause, so that prose does not match.
"""

import html
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from handlers.commands.lexer import Token, is_typo, normalize_line, tokenize_line
from handlers.commands.prose import PLACEHOLDER, extract_prose_lines

MAX_EXCERPT_LENGTH = 100

_START, _END = r"(?:^|(?<=[,.]))", r"(?=[,.s]|$)"
_WITHDRAWAL = re.compile(
    rf"[cr]t*+[LVM]|[CRO]t*+[lvamkLVM]|ct*+l|ct*+[va]{_END}|rt*+[lv]{_END}"
    rf"|[LVMK][crCR]|[LVM],?[crobn][ta]*+{_END}|lc|[lv][cr]{_END}|l,c$"
    rf"|^[LV][^.]*?ct*+{_END}|{_START}Ct*+{_END}|^,*+(?:c|ol)\.?$"
)
_HOLD_CANCEL = re.compile(rf"[CR]t*+[hH]|^,*+[cr]t*+[hH]{_END}|[hH],?[crCR]{_END}|[hH]ct++{_END}")
# "This needs a revert /hold" and "you can remove the /hold" have the same symbols.
_HOLD_OR_CANCEL = re.compile("[cr]t*+H|Hc")
_HOLD = re.compile(
    rf"[HG]|^,*+B|[NBCO]t*+m"
    rf"|{_START}t*+(?:h|[hnbc]t*+m)t*+{_END}|(?:{_START}|t)g{_END}"
)
_NOUN_KEYWORDS = frozenset({"release", "revert", "reset", "delete", "remove", "drop", "rollback"})
_REJECTION_KEYWORDS = frozenset({"no", "not", "dis", "-1", "不", "否"})
# No vocabulary has every way to take a vote back, so a short argument is suspect unless it is known to be assent.
_VOTE_WITH_ARGUMENT = re.compile(
    r"/(lgtm|approve|merge)\b[ ,:]*+(?![0-9a-f]{7,40}$)([a-z]++(?: [a-z]++)?|[\u3400-\u9fff]{1,6})[.!。]?",
    re.IGNORECASE | re.ASCII,
)
_ASSENT = re.compile(
    r"\b(?:thanks?|thx|again|more|ok|okay|yes|good|great|nice|fine|done|please|pls|now|too|it|this|lgtm|approved?"
    r"|merged?|nits?|no \w+s|no problem)\b|谢|好|赞|可以|同意|通过|辛苦|[没无].*(?:问题|意见)",
    re.IGNORECASE,
)
_VOTE_NAMES = {"l": "lgtm", "v": "approve", "m": "merge", "k": "cla"}


@dataclass(frozen=True, slots=True)
class Objection:
    text: str
    """The line as typed, or an excerpt of a long one."""
    command_name: str
    """The command that the writer may have intended."""
    has_prefix: bool = True
    may_cancel_hold: bool = False
    """It can also be read as `/hold cancel`, which is the likelier reading while a hold is in place."""
    is_rejection: bool = False
    """It opposes the PR, as `/disapprove` does, so it is a possible hold if the writer has no vote to withdraw."""
    requires_same_vote: bool = False
    """It can also be read as the vote itself, unless the writer has cast that vote already."""


def _join_split_cancel(match: re.Match[str]) -> str:
    return f"{match[1]}cancel" if is_typo(f"{match[2]}{match[3]}".lower(), "cancel") else match[0]


def _repair_line(line: str) -> str:
    """Rewrite the forms that the tokenizer would misread."""
    # A label and `/lgtm/cancel` look like paths.
    line = re.sub(r"(?i)^(/label add (?:\S+ )*?)(?:(?:on-)?hold|dnm|do-not-merge(?:/\S+)?)(?= |$)", r"\1/hold", line)
    line = re.sub(r"(?i)^/(lgtm|approve|merge)(?:/(?=\w+$)|\.(?=\w{5,}$))", r"/\1 ", line)
    line = re.sub(r"(?i)^-(?=(?:lgtm|approve)\b)", "/remove-", line)
    line = re.sub(r"(?i)\btake ((?:my|the) \w+) back\b", r"take back \1", line)
    return re.sub(r"(?i)^(/\w+ )(c[a-z]{0,4}) ([a-z]{1,5})$", _join_split_cancel, line)


def _is_noun(tokens: Sequence[Token], index: int) -> bool:
    """Return whether the negation at `index` is a noun, as in "Release approved" and "wait for the revert /hold"."""
    token, following = tokens[index], tokens[index + 1]
    previous_symbol = tokens[index - 1].symbol if index else ","
    if token.symbol != "r" or token.keyword not in _NOUN_KEYWORDS:
        return False
    if following.symbol == "H":
        return previous_symbol not in ",." and token.keyword != "remove"
    is_subject = following.keyword == "approved" and token.keyword != "remove"
    return following.symbol in "lv" and (is_subject or previous_symbol == "t" or token.keyword == "release")


def _tokenize(line: str) -> tuple[list[Token], str]:
    line = _repair_line(line)
    tokens = list(tokenize_line(line))
    if line.startswith("/") and tokens and tokens[0].symbol != tokens[0].symbol.lower() and not tokens[0].keyword:
        # A stray space or digit splits a command's name.
        repaired = list(tokenize_line(re.sub(r"^(/[A-Za-z]{1,4})[ \d](?=[A-Za-z])", r"\1", line)))
        tokens = repaired if repaired[0].symbol in "LVH" else tokens
    for index in range(len(tokens) - 1):
        if _is_noun(tokens, index):
            tokens[index] = replace(tokens[index], symbol="x")
    return tokens, "".join(token.symbol for token in tokens)


def _get_excerpt(typed_line: str, line: str, offset: int) -> str:
    if len(typed_line := typed_line.strip()) <= MAX_EXCERPT_LENGTH:
        return typed_line
    start = max(0, min(offset - MAX_EXCERPT_LENGTH // 2, len(line) - MAX_EXCERPT_LENGTH))
    end = start + MAX_EXCERPT_LENGTH
    return f"{PLACEHOLDER * (start > 0)}{line[start:end]}{PLACEHOLDER * (end < len(line))}"


def _get_cancel_name(tokens: Sequence[Token]) -> str:
    names = (_VOTE_NAMES[symbol] for token in tokens if (symbol := token.symbol.lower()) in _VOTE_NAMES)
    return f"{next(names, 'lgtm')} cancel"


def _is_rejection(tokens: Sequence[Token]) -> bool:
    return any(token.symbol in "bn" or token.keyword in _REJECTION_KEYWORDS for token in tokens)


def _scan_line(typed_line: str) -> Iterator[Objection]:
    line = normalize_line(typed_line)
    tokens, symbols = _tokenize(line)
    if (vote := _VOTE_WITH_ARGUMENT.fullmatch(line)) and not (_ASSENT.search(vote[2]) or _WITHDRAWAL.search(symbols)):
        yield Objection(
            _get_excerpt(typed_line, line, 0), f"{vote[1].lower()} cancel", has_prefix=False, requires_same_vote=True
        )
    for pattern in (_HOLD_CANCEL, _HOLD_OR_CANCEL, _WITHDRAWAL, _HOLD):
        for match in pattern.finditer(symbols):
            matched_tokens = tokens[match.start() : match.end()]
            name = "hold cancel" if pattern is _HOLD_CANCEL else "hold"
            yield Objection(
                _get_excerpt(typed_line, line, matched_tokens[0].offset),
                _get_cancel_name(matched_tokens) if pattern is _WITHDRAWAL else name,
                has_prefix=match[0] != match[0].lower(),
                may_cancel_hold=pattern is _HOLD_OR_CANCEL,
                is_rejection=pattern is _WITHDRAWAL and _is_rejection(matched_tokens),
            )
        if pattern in (_HOLD_CANCEL, _HOLD_OR_CANCEL):
            symbols = pattern.sub(lambda match: "x" * len(match[0]), symbols)


def _has_keyword(text: str) -> bool:
    text = normalize_line(re.sub(r"<[^<>]*>", " ", html.unescape(text)).replace("/", " /"))
    return any(token.symbol in "lvmhgcLVMHGBCK" for token in tokenize_line(text))


def find_objections(body: str) -> list[Objection]:
    """Return the last possible use of each withdrawal, `/hold` and `/hold cancel` in order, exact commands included."""
    objections: dict[tuple[str, bool], Objection] = {}
    for line in extract_prose_lines(body, _has_keyword):
        for objection in _scan_line(line):
            key = objection.command_name, objection.may_cancel_hold
            objections.pop(key, None)
            objections[key] = objection
    return list(objections.values())


def is_hold_cancel(line: str) -> bool:
    """Return whether the argument of the `/hold` in `line` is an attempt at `cancel`, and not a reason."""
    tokens, symbols = _tokenize(line)
    return bool(_HOLD_CANCEL.match(symbols)) or (symbols.startswith("Hc") and tokens[1].is_typo)


def is_negated(line: str) -> bool:
    """Return whether a negation is the first or second word of `line`, as in `/squash undo` and `/remove-label`."""
    return bool(re.match(r",*+(?:[CRO]|.,?[cr]|.o$)", _tokenize(line)[1]))
