"""YAML as a tree that knows its lines. Every scalar stays the text that was typed: `9.10`, `007` and `no` too."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import yaml

from handlers.files.findings import BrokenFile, error
from handlers.files.kinds import BROKEN_LINK

MAX_BYTES = 1 << 20
MAX_VALUES = 100_000
MAX_DEPTH = 32
# So that aliases cannot multiply one long text, this many characters weigh as much as one value.
CHARACTERS_PER_VALUE = 40

_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_INDENT_OF_NOTHING = re.compile(r"^[^\S\n]++(?=#|$)", re.MULTILINE)
_ODD_SPACE_AFTER_KEY = re.compile(r"^([ -]*+\w++:)[\xa0\u3000]", re.MULTILINE)


@dataclass
class Node:
    value: str | list[Node] | dict[str, Node] | None
    line: int
    """For a mapping's value, the line of its key."""
    repeats: tuple[tuple[str, int], ...] = ()
    """Keys written a second time, with their lines. The first value is the one kept."""

    @cached_property
    def rows(self) -> list[Node]:
        """Of a list, without the empty ones."""
        return [row for row in self.children() if row.value is not None]

    def children(self) -> Sequence[Node]:
        if isinstance(self.value, dict):
            return list(self.value.values())
        return self.value if isinstance(self.value, list) else ()

    def walk(self) -> Iterator[Node]:
        yield self
        for child in self.children():
            yield from child.walk()

    def data(self, empty_keys: bool = False) -> object:
        """Plain values. An empty row, or a key with nothing after it, is as good as absent."""
        if isinstance(self.value, dict):
            return {k: node.data(empty_keys) for k, node in self.value.items() if empty_keys or node.value is not None}
        if isinstance(self.value, list):
            return [node.data(empty_keys) for node in self.rows]
        return self.value

    def at(self, *steps: str | int) -> Node:
        """The node that these steps into `data()` lead to, or the last one on the way there."""
        node = self
        for step in steps:
            if isinstance(node.value, dict) and isinstance(step, str):
                node = node.value.get(step, node)
            elif isinstance(node.value, list) and isinstance(step, int):
                node = node.rows[step] if step < len(node.rows) else node
        return node


def decode(path: str, content: bytes, errors: str = "strict") -> str:
    if content == BROKEN_LINK:
        raise BrokenFile([error(path, None, "broken_link")])
    if len(content) > MAX_BYTES:
        raise BrokenFile([error(path, None, "too_large", limit=MAX_BYTES >> 20)])
    try:
        text = content.decode("utf-8-sig", errors)
    except UnicodeDecodeError as problem:
        raise BrokenFile([error(path, content.count(b"\n", 0, problem.start) + 1, "not_utf8")]) from None
    if "\0" in text:
        raise BrokenFile([error(path, text.count("\n", 0, text.index("\0")) + 1, "nul_byte")])
    return text.replace("\r\n", "\n").replace("\r", "\n")


def parse(path: str, content: bytes) -> Node:
    text = _ODD_SPACE_AFTER_KEY.sub(r"\1 ", _INDENT_OF_NOTHING.sub("", decode(path, content)))
    builder = _Builder(path)
    try:
        # Events, not `yaml.load`: libyaml's composer recurses, and a deep file overflows the C stack.
        for event in yaml.parse(text, Loader=yaml.CBaseLoader):
            builder.take(event)
    except yaml.MarkedYAMLError as problem:
        raise _syntax_error(path, text, problem) from None
    except yaml.reader.ReaderError as problem:
        line = text.encode().count(b"\n", 0, problem.position) + 1
        raise BrokenFile([error(path, line, "control_character")]) from None
    return builder.root


def _syntax_error(path: str, text: str, problem: yaml.MarkedYAMLError) -> BrokenFile:
    """It never quotes the line, which may hold a secret."""
    lines = text.rstrip("\n").split("\n")
    marks = [min(mark.line, len(lines) - 1) for mark in (problem.problem_mark, problem.context_mark) if mark]
    # libyaml's scanner reads ahead, and can meet a limit of its own before we have seen the first bracket.
    if "nesting depth" in (problem.problem or ""):
        return BrokenFile([error(path, marks[0] + 1, "too_deep", limit=MAX_DEPTH)])
    for index in marks:
        if lines[index].startswith("```"):
            return BrokenFile([error(path, index + 1, "fence")])
        if re.match(r" *-? *\t", lines[index]):
            return BrokenFile([error(path, index + 1, "tab")])
    for index in (*marks, max(marks[0] - 1, 0)):
        if re.match(r"[ -]*\w+：| *[\xa0\u3000]", lines[index]):
            return BrokenFile([error(path, index + 1, "wide_character")])
    # An unclosed quote or bracket, or a missing colon, is noticed lines after the place to mend.
    noticed_late = any(word in (problem.context or "") for word in ("quoted", "flow", "simple key"))
    return BrokenFile([error(path, marks[-1 if noticed_late else 0] + 1, "syntax", problem=problem.problem)])


@dataclass(slots=True)
class _Open:
    """A list or mapping whose end has not come yet."""

    is_mapping: bool
    line: int
    anchor: str | None
    values_before: int
    height: int = 0
    nodes: list[Node] = field(default_factory=list)


class _Builder:
    def __init__(self, path: str) -> None:
        self.root = Node(None, 1)
        self._path = path
        self._open: list[_Open] = []
        self._anchors: dict[str, tuple[Node, int, int]] = {}
        self._values = 0

    def take(self, event: yaml.Event) -> None:
        line = event.start_mark.line + 1 if event.start_mark else 1
        if (tag := getattr(event, "tag", None)) and not tag.startswith("tag:yaml.org,2002:"):
            raise self._broken(line, "tag")
        if isinstance(event, yaml.ScalarEvent):
            is_null = event.implicit[0] and event.value in _NULLS
            weight = 1 + len(event.value) // CHARACTERS_PER_VALUE
            self._grow(line, weight, 0)
            self._add(Node(None if is_null else event.value, line), event.anchor, weight, 0)
        elif isinstance(event, yaml.CollectionStartEvent):
            self._grow(line, 1, 1)
            self._open.append(_Open(isinstance(event, yaml.MappingStartEvent), line, event.anchor, self._values - 1))
        elif isinstance(event, yaml.CollectionEndEvent):
            done = self._open.pop()
            node = self._mapping(done) if done.is_mapping else Node(done.nodes, done.line)
            self._add(node, done.anchor, self._values - done.values_before, done.height + 1)
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._broken(line, "unknown_alias")
            node, weight, height = self._anchors[event.anchor]
            self._grow(line, weight, height)
            self._add(replace(node, line=line), None, weight, height)

    def _grow(self, line: int, weight: int, height: int) -> None:
        self._values += weight
        if self._values > MAX_VALUES:
            raise self._broken(line, "too_many_values", limit=MAX_VALUES)
        if len(self._open) + height > MAX_DEPTH:
            raise self._broken(line, "too_deep", limit=MAX_DEPTH)

    def _add(self, node: Node, anchor: str | None, weight: int, height: int) -> None:
        if anchor:
            self._anchors[anchor] = (node, weight, height)
        if self._open:
            parent = self._open[-1]
            parent.nodes.append(node)
            parent.height = max(parent.height, height)
        elif node.value is not None:
            if self.root.value is not None:
                raise self._broken(node.line, "second_document")
            self.root = node

    def _mapping(self, done: _Open) -> Node:
        merged: dict[str, Node] = {}
        own: dict[str, Node] = {}
        repeats: list[tuple[str, int]] = []
        for key, node in zip(done.nodes[::2], done.nodes[1::2], strict=True):
            if not isinstance(key.value, str):
                raise self._broken(key.line, "key_not_text")
            if key.value == "<<":
                for source in node.value if isinstance(node.value, list) else [node]:
                    if not isinstance(source.value, dict):
                        raise self._broken(key.line, "needs_mapping", key="<<")
                    merged |= {name: child for name, child in source.value.items() if name not in merged}
                    repeats += source.repeats
            elif key.value in own:
                repeats.append((key.value, key.line))
            else:
                node.line = key.line
                own[key.value] = node
        return Node(merged | own, done.line, tuple(repeats))

    def _broken(self, line: int, key: str, /, **values: object) -> BrokenFile:
        return BrokenFile([error(self._path, line, key, **values)])
