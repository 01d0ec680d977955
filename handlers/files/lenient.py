"""Other people's files: an oddity is a warning, unless passing over it could widen someone's rights."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cache

from handlers.files.document import Node, parse
from handlers.files.findings import (
    BrokenFile,
    Finding,
    error,
    in_order,
    nearest,
    only_warnings,
    phrase,
    suggestion,
    warning,
)
from handlers.files.strict import Invalid

MOST_FINDINGS = 1000
TYPO_LIKENESS = 0.75


@dataclass(frozen=True, slots=True)
class Reading[Content]:
    content: Content | None
    """None if a finding is an error, unless the content says to which of its parts the error is confined."""
    findings: tuple[Finding, ...]

    def use(self, warnings: list[Finding]) -> Content:
        """The content, with its warnings added to the list. Raises `BrokenFile` if there is none."""
        if self.content is None:
            raise BrokenFile(finding for finding in self.findings if finding.is_error)
        warnings += (finding for finding in self.findings if not finding.is_error)
        return self.content


def _stem(key: str) -> str:
    return key.strip().lower().replace("-", "_").removesuffix("s")


@cache
def _by_stem(keys: tuple[str, ...]) -> dict[str, str]:
    return {_stem(key): key for key in keys}


class Reader:
    def __init__(self, path: str, limiting: Collection[str] = ()) -> None:
        """`limiting` keys take rights away, so one that is mistyped, misplaced or repeated is an error."""
        self.path = path
        self._limiting = limiting
        self._findings: list[Finding] = []
        self._isolated: set[Finding] = set()

    def read[Content](self, interpret: Callable[[], Content]) -> Reading[Content]:
        try:
            content = interpret()
            self.stop_if_broken()
        except BrokenFile as broken:
            return Reading(None, tuple(in_order([*self._findings, *broken.findings])))
        return Reading(content, tuple(in_order(self._findings)))

    def stop_if_broken(self) -> None:
        only_warnings(finding for finding in self._findings if finding not in self._isolated)

    def document(self, content: bytes) -> Node:
        root = parse(self.path, content)
        if root.value is None:
            self.warn(1, "empty_file")
        elif not isinstance(root.value, dict):
            raise BrokenFile([error(self.path, root.line, "not_settings")])
        return root

    def warn(self, line: int, key: str, /, **values: object) -> None:
        self._note(warning(self.path, line, key, **values))

    def fail(self, line: int, key: str, /, **values: object) -> None:
        self._note(error(self.path, line, key, **values))

    def refuse(self, line: int, problem: Invalid) -> None:
        self._note(Finding(self.path, line, problem.text, is_error=True))

    def skip(self, line: int, problem: Invalid) -> None:
        """Warn of a line that is ignored because of `problem`."""
        self._note(Finding(self.path, line, phrase("line_ignored", problem=problem.text), is_error=False))

    def count_findings(self) -> int:
        return len(self._findings)

    def isolate_errors(self, start: int) -> tuple[Finding, ...]:
        """Return the errors from index `start` on. They are still reported, and no longer make the file unusable."""
        errors = tuple(finding for finding in self._findings[start:] if finding.is_error)
        self._isolated.update(errors)
        return errors

    def _note(self, finding: Finding) -> None:
        if len(self._findings) >= MOST_FINDINGS:
            raise BrokenFile([error(self.path, None, "too_many_findings", limit=MOST_FINDINGS)])
        self._findings.append(finding)

    def mapping(self, node: Node | None, key: str) -> dict[str, Node]:
        """A mapping whose keys are the writer's own."""
        for repeated, line in node.repeats if node else ():
            self.fail(line, "repeated_key", key=repeated)
        return self._pairs(node, key)

    def _pairs(self, node: Node | None, key: str) -> dict[str, Node]:
        if node and isinstance(node.value, dict):
            return node.value
        if node and node.value:
            self.fail(node.line, "needs_mapping", key=key)
        return {}

    def fields(self, node: Node | None, key: str, known: tuple[str, ...]) -> dict[str, Node]:
        """A mapping with known keys. Letter case, `-` for `_` and a plural's `s` do not matter."""
        found: dict[str, Node] = {}
        mistyped: dict[str, Node] = {}
        for written, child in self._pairs(node, key).items():
            meant = written if written in known else _by_stem(known).get(_stem(written))
            if meant is None:
                self._unknown(written, child, known)
                if child.value and (close := nearest(written, known, TYPO_LIKENESS)):
                    # A list with one empty row: it names nobody, yet keeps a wider level from filling in.
                    mistyped[close] = Node([Node(None, child.line)], child.line)
            elif meant in found:
                self._repeated(meant, child.line)
            else:
                if meant != written:
                    self.warn(child.line, "read_as", key=written, meant=meant)
                found[meant] = child
        for repeated, line in node.repeats if node else ():
            self._repeated(_by_stem(known).get(_stem(repeated), repeated), line)
        return mistyped | found

    def _repeated(self, key: str, line: int) -> None:
        if key in self._limiting:
            self.fail(line, "repeated_key", key=key)
        else:
            self.warn(line, "repeated_key_ignored", key=key)

    def _unknown(self, key: str, node: Node, known: tuple[str, ...]) -> None:
        inner = (name for each in node.walk() if isinstance(each.value, dict) for name in each.value)
        if _stem(key) in map(_stem, self._limiting):
            self.fail(node.line, "misplaced_key", key=key)
        elif nearest(key, self._limiting, TYPO_LIKENESS) or any(name in self._limiting for name in inner):
            self.fail(node.line, "unknown_limiting_key", key=key, hint=suggestion(key, known))
        else:
            self.warn(node.line, "unknown_key_ignored", key=key, hint=suggestion(key, known))

    def rows(self, fields: dict[str, Node], key: str) -> list[Node]:
        node = fields.get(key)
        if node is None or not node.value:
            return []
        if isinstance(node.value, list):
            return node.rows
        self.warn(node.line, "single_row", key=key)
        return [node]

    def texts(self, fields: dict[str, Node], key: str) -> list[tuple[str, int]]:
        """Each row's text and line."""
        found = []
        for row in self.rows(fields, key):
            if not isinstance(row.value, str):
                (self.fail if key in self._limiting else self.warn)(row.line, "needs_text", key=key)
            elif row.value.strip():
                found.append((row.value.strip(), row.line))
        return found

    def required_texts(self, fields: dict[str, Node], key: str, line: int) -> list[tuple[str, int]]:
        found = self.texts(fields, key)
        if not found and key not in fields:
            self.fail(line, "missing_key", key=key)
        elif not found and not fields[key].value:
            self.warn(fields[key].line, "applies_to_nothing", key=key)
        return found


def text_of(node: Node | None) -> str:
    return node.value.strip() if node and isinstance(node.value, str) else ""
