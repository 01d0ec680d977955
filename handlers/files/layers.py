"""Rules files, and how each layer of rules overrides those before it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any, cast

from pydantic import ValidationError

from handlers.files.document import Node
from handlers.files.findings import BrokenFile
from handlers.files.lenient import Reader, Reading
from handlers.files.strict import Steps, as_boolean, explain, validate
from handlers.rules import Rules

_LABEL_LISTS = ("require_labels", "block_labels")
_LABEL_KEYS = ("label", "operator")
_ROBOT_KEYS = ("lgtm_need_nums", "approve_need_nums", "default_merge_method", *_LABEL_LISTS)


@dataclass(frozen=True, slots=True)
class Layer:
    path: str
    data: Mapping[str, Any]
    root: Node | None = None

    def sections(self, branch: str) -> Iterator[tuple[Origin, Mapping[str, Any]]]:
        """The general keys, then the patterns that match in the order written, then the branch's own name."""
        yield Origin(self), self.data
        branches = self.data.get("branches") or {}
        for pattern in sorted(branches, key=lambda pattern: pattern == branch):
            if pattern == branch or fnmatchcase(branch, pattern):
                yield Origin(self, ("branches", pattern)), branches[pattern]


@dataclass(frozen=True, slots=True)
class Origin:
    """The section of a layer that gave a key its value."""

    layer: Layer
    steps: Steps = ()

    def line(self, *steps: str | int) -> int | None:
        return self.layer.root.at(*self.steps, *steps).line if self.layer.root else None


@lru_cache(maxsize=512)
def read_dukou(path: str, content: bytes) -> Reading[Layer]:
    reader = Reader(path)
    return reader.read(lambda: _layer(reader, reader.document(content)))


@lru_cache(maxsize=512)
def read_robot(path: str, content: bytes) -> Reading[Layer]:
    reader = Reader(path, limiting=(*_ROBOT_KEYS, *_LABEL_KEYS))

    def interpret() -> Layer:
        fields = reader.fields(reader.document(content), path, _ROBOT_KEYS)
        for key in _LABEL_LISTS:
            if key in fields and fields[key].value:
                rows = [Node(reader.fields(row, key, _LABEL_KEYS), row.line) for row in reader.rows(fields, key)]
                fields[key] = Node(rows, fields[key].line)
        reader.stop_if_broken()
        return _layer(reader, Node(fields, 1))

    return reader.read(interpret)


def _layer(reader: Reader, root: Node) -> Layer:
    rules = validate(Rules, reader.path, root)
    for line in lines_requiring_approve(rules, root):
        reader.warn(line, "approve_label")
    return Layer(reader.path, cast(Mapping[str, Any], root.data() or {}), root)


def lines_requiring_approve(rules: Rules, root: Node) -> Iterator[int]:
    sections = [(root, rules), *((root.at("branches", name), section) for name, section in rules.branches.items())]
    for node, section in sections:
        for index, rule in enumerate(section.require_labels):
            if rule.label == "approve":
                yield node.at("require_labels", index).line


def resolve(layers: Sequence[Layer], branch: str) -> tuple[Rules, dict[str, Origin]]:
    """Later wins, key by key, and within `tests` too. `tests: false` switches tests off and forgets nothing."""
    merged: dict[str, Any] = {}
    origins: dict[str, Origin] = {}
    tests: dict[str, Any] = {}
    for layer in layers:
        for origin, section in layer.sections(branch):
            merged |= section
            origins |= dict.fromkeys(section, origin)
            if isinstance(section.get("tests"), Mapping):
                tests |= section["tests"]
    merged.pop("branches", None)
    if isinstance(merged.get("tests"), Mapping) or as_boolean(merged.get("tests")):
        merged["tests"] = tests
    try:
        return Rules.model_validate(merged), origins
    except ValidationError as problem:
        # Files are valid one by one, so it is the operator's layer, or keys of two layers that clash.
        origin = origins[str(problem.errors()[0]["loc"][0]) if problem.errors()[0]["loc"] else "modules"]
        root = origin.layer.root and origin.layer.root.at(*origin.steps)
        raise BrokenFile(explain(Rules, problem, origin.layer.path, root)) from None
