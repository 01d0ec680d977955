"""Finding the commands in a comment, and the lines that were meant to be commands."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise

from markdown_it import MarkdownIt

from handlers.commands import COMMANDS
from handlers.commands.declaration import Call, Command, Trait
from handlers.commands.lexer import normalize_line
from handlers.commands.objections import Objection, find_objections, is_hold_cancel
from handlers.commands.prose import MAX_COMMENT_LENGTH, BoundedTokens, MarkdownLimitError
from handlers.commands.suggestions import suggest_bare_command, suggest_command

MOST_CALLS = 50
MOST_GUESSES = 20
LONGEST_LINE = 6000
MAX_STORED_LINE_LENGTH = 500
# Whoever pastes one of our comments, such as another bot, commands nothing by it.
OUR_WORDS = re.compile(r"<!-- dukou:|PR Approval Progress|implies both code review")
OTHER_ROBOTS = frozenset({"assign", "unassign", "reopen", "check-doc", "remove-need-doc", "review"})

_markdown = MarkdownIt("commonmark").enable("table").disable(["emphasis", "escape", "entity"])
_PLAIN_LINES = re.compile(r"(?:[/a-zA-Z][\w /.,-]*+(?:(?:\r?\n)++|\Z))++")
_QUOTED = re.compile(r"^ {0,3}>.*", re.MULTILINE)
_TYPED = re.compile(r"(?P<slash>[/、\\] ?|@\S+ /)?(?P<rest>(?P<word>[a-z][a-z-]*)(?![\w/-]|\.\w).*)", re.I | re.A)


@dataclass(frozen=True, slots=True)
class Slip:
    typed: str
    meant: str
    too_long: bool = False
    """It was typed rightly, in a comment that is past the limits."""
    argument: str = ""


@dataclass(frozen=True, slots=True)
class Parsed:
    calls: tuple[Call, ...] = ()
    slips: tuple[Slip, ...] = ()
    objections: tuple[Objection, ...] = ()


@cache
def _spellings() -> dict[str, list[tuple[str, Command]]]:
    """By first word, the longest first, so that `lgtm cancel` is never read as `lgtm`."""
    table: dict[str, list[tuple[str, Command]]] = {}
    every = [(spelling, command) for command in COMMANDS.values() for spelling in command.spellings]
    for spelling, command in sorted(every, key=lambda pair: -len(pair[0])):
        table.setdefault(spelling.split()[0], []).append((spelling, command))
    return table


def _read_line(typed_line: str) -> Call | Slip | None:
    """The `meant` of a slip is the word as typed, until `_resolve_slip` replaces it."""
    typed_line = typed_line.strip()[:LONGEST_LINE]
    line = normalize_line(typed_line)
    if not (typed := _TYPED.fullmatch(line)):
        return None
    slash, word, rest = typed["slash"], typed["word"].lower(), typed["rest"]
    for spelling, command in _spellings().get(word, ()):
        named = re.match(rf"{spelling}(?![a-z0-9-])", rest, re.I)
        if named and (slash or Trait.BARE in command.traits):
            argument = rest[named.end() :].strip()
            if command.name == "hold" and is_hold_cancel(line):
                return Slip(typed_line, "hold cancel")
            if slash in ("/", None) and command.argument.fullmatch(argument):
                call = Call(command.name, argument if command.name == "sync" else argument[:MAX_STORED_LINE_LENGTH])
                # The limit may have cut an argument short.
                return call if len(typed_line) < LONGEST_LINE or not _grants(call) else Slip(typed_line, call.name)
            if " " in spelling and re.match(r"[^\s,]\w", rest[named.end() :]):
                # In `/sync cancel/x`, the second word is the start of a branch name.
                continue
            return Slip(typed_line, command.name, argument=argument) if slash else None
    if not slash:
        return Slip(typed_line, suggestion.name) if (suggestion := suggest_bare_command(line)) else None
    return None if word in OTHER_ROBOTS else Slip(typed_line, word, argument=rest[len(word) :].strip())


def _read_lines(text: str) -> list[Call | Slip]:
    return [read for line in dict.fromkeys(reversed(text.splitlines())) if (read := _read_line(line))][::-1]


def apparent_calls(body: str) -> list[Call]:
    """A quick look that grants nothing: it also finds those in code and quotes."""
    return [read for read in _read_lines(body[:MAX_COMMENT_LENGTH]) if isinstance(read, Call)]


def _resolve_slip(slip: Slip) -> Slip | None:
    call = suggest_command(slip.meant, slip.argument)
    return replace(slip, meant=call.name, argument=call.argument) if call else None


def _shown_lines(paragraph: str, references: dict[str, object]) -> list[str]:
    """Code and HTML within a line are replaced, so that no command fits there."""
    pieces = {"softbreak": "\n", "hardbreak": "\n"}
    tokens = _markdown.inline.parse(paragraph, _markdown, references, [])
    return "".join(token.content if token.type == "text" else pieces.get(token.type, "…") for token in tokens).split(
        "\n"
    )


def _read_markdown(body: str) -> Iterator[Call | Slip | None]:
    """Commands count in top-level paragraphs."""
    source, blocks, references = (
        re.split(r"\r\n?|\n", body.replace("\0", "\ufffd")),
        BoundedTokens(),
        dict[str, object](),
    )
    _markdown.block.parse("\n".join(source), _markdown, references, blocks)
    for opening, inline in pairwise(blocks):
        if opening.type != "paragraph_open" or not opening.map or not _read_lines(inline.content):
            continue
        lines = _shown_lines(inline.content, references)
        if opening.level == 0:
            # A branch name can contain what Markdown takes for code or HTML.
            sync_lines = (line.strip() for line in inline.content.split("\n") if line.lstrip().startswith("/sync "))
            source_lines = {_shown_lines(line, references)[0]: line for line in sync_lines}
            yield from (_read_line(source_lines.get(line, line)) for line in lines)
            continue
        # Markdown takes a line right below a quote or a list as part of it, which its writer rarely means.
        for line in filter(set(lines).__contains__, source[opening.map[0] + 1 : opening.map[1]]):
            if isinstance(call := _read_line(line), Call):
                yield Slip(line, call.name, argument=call.argument)


def _grants(call: Call) -> bool:
    return Trait.RESTRICTS not in call.command.traits


def _find(body: str) -> list[Call | Slip]:
    found = _read_lines(body)
    if len(body) <= MAX_COMMENT_LENGTH:
        # Markdown is slow to parse, and most comments with a command have none.
        if not found or _PLAIN_LINES.fullmatch(body):
            return found
        with suppress(MarkdownLimitError):
            return list(filter(None, _read_markdown(body)))
    calls = (read for read in found if isinstance(read, Call))
    return [Slip(call.text, call.name, True, call.argument) if _grants(call) else call for call in calls]


def _is_given(name: str, calls: list[Call]) -> bool:
    """Return whether `calls` has the command `name`, or one that makes a near miss of it redundant."""
    equivalents = {"lgtm": "approve", "approve": "lgtm"}
    return any(call.name in (name, equivalents.get(name)) for call in calls)


def _find_unresolved_objections(body: str, calls: list[Call]) -> list[Objection]:
    """Drop those that an exact command in the same comment settles. `/hold cancel` settles only the lines above it."""
    vote_cancel_names = {f"{call.name} cancel" for call in calls if Trait.VOTE in call.command.traits}
    objections = [
        o for o in find_objections(body) if not (o.requires_same_vote and o.command_name in vote_cancel_names)
    ]
    names = [objection.command_name for objection in objections]
    cancel_index = names.index("hold cancel") if "hold cancel" in names and _is_given("hold cancel", calls) else 0
    return [
        objection
        for index, objection in enumerate(objections)
        if not _is_given(objection.command_name, calls) and (objection.command_name != "hold" or index >= cancel_index)
    ]


def parse(body: str) -> Parsed:
    found = _find(body)
    if found and OUR_WORDS.search(_QUOTED.sub("", body)):
        found = [read for read in found if isinstance(read, Call) and not _grants(read)]
    # A repeated command counts where it stands last.
    unique = list(dict.fromkeys(read for read in reversed(found) if isinstance(read, Call)))
    restricting = {call.name: call for call in reversed(unique) if not _grants(call)}.values()
    calls = [call for index, call in enumerate(unique) if index < MOST_CALLS or call in restricting]
    objections = _find_unresolved_objections(body, calls)
    # An objection's reading of a line takes precedence, so that no hint proposes the opposite.
    slips = [
        Slip(each.text, "hold cancel" if each.may_cancel_hold else each.command_name)
        for each in objections
        if each.has_prefix or each.command_name == "hold cancel"
    ]
    unclear = [read for read in found if isinstance(read, Slip)][:MOST_GUESSES]
    for slip in filter(None, map(_resolve_slip, unclear)):
        is_bare = slip.typed[:1].isalpha() and not slip.too_long
        if not is_bare or not (objections or _is_given(slip.meant, calls)):
            slips.append(replace(slip, typed=slip.typed[:MAX_STORED_LINE_LENGTH]))
    if not objections:
        # The hints match more loosely, and whatever gets the hint for a restriction must also block.
        unmet = (slip for slip in slips if not _is_given(slip.meant, calls))
        objections = [Objection(s.typed, s.meant) for s in unmet if COMMANDS[s.meant].is_objection]
    blocking = tuple(each for each in objections if each.command_name != "hold cancel")
    return Parsed(tuple(reversed(calls)), tuple(slips[:1]), blocking)
