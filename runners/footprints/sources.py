"""Which functions differ between two versions of a Python file.

A function's name is the path of definitions that leads to it, as in `Class.method.inner`. Its decorators, signature and
docstring belong to the code around it; its lambdas and comprehensions belong to it.
"""

import ast
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import decode_source
from tokenize import TokenError

from runners.footprints.model import EVERYTHING
from runners.footprints.syntax import find_newer_syntax

LARGEST_SOURCE = 2 << 20
_GRAMMARS = tuple((3, minor) for minor in range(9, sys.version_info.minor + 1))
_NAME = "<compared>"
_BLOCKS = ("body", "handlers", "cases", "orelse", "finalbody")
_Definition = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(frozen=True, slots=True)
class _Source:
    statements: list[ast.stmt]
    lines: list[str]
    grammar: tuple[int, int]
    """The oldest that accepts it. A job's interpreter may be older than ours."""

    def text(self, node: ast.stmt) -> str:
        first = (getattr(node, "decorator_list", None) or [node])[0]
        return "\n".join(self.lines[first.lineno - 1 : node.end_lineno])

    def get_edited_statements(self, other: _Source) -> list[ast.stmt]:
        """Return the top-level statements whose text `other` lacks."""
        known = set(map(other.text, other.statements))
        return [node for node in self.statements if self.text(node) not in known]

    def find_edited_newer_syntax(self, other: _Source) -> set[str]:
        return find_newer_syntax(self.get_edited_statements(other), [line.encode() for line in self.lines])


@dataclass(frozen=True, slots=True)
class _Function:
    name: str
    text: str
    body: list[ast.stmt]


def _parse(content: bytes) -> _Source:
    for grammar in _GRAMMARS if len(content) <= LARGEST_SOURCE else ():
        with suppress(SyntaxError):
            statements = ast.parse(content, _NAME, feature_version=grammar).body
            return _Source(statements, decode_source(content).split("\n"), grammar)
    raise SyntaxError


def _take_bodies(nodes: Sequence[ast.AST], prefix: str, source: _Source) -> Iterator[_Function]:
    """Leaves only the headers and docstrings of the functions in `nodes`."""
    for node in nodes:
        if isinstance(node, _Definition):
            kept = int(ast.get_docstring(node, clean=False) is not None)
            node.body, body = node.body[:kept], node.body[kept:]
            yield _Function(prefix + node.name, source.text(node), body)
        else:
            inner = f"{prefix}{node.name}." if isinstance(node, ast.ClassDef) else prefix
            for block in _BLOCKS:
                yield from _take_bodies(getattr(node, block, ()), inner, source)


def _is_generator(body: list[ast.stmt]) -> bool:
    unseen: list[ast.AST] = list(body)
    while unseen:
        node = unseen.pop()
        if isinstance(node, ast.Yield | ast.YieldFrom):
            return True
        own = {*node.body} if isinstance(node, _Definition) else {node.body} if isinstance(node, ast.Lambda) else ()
        unseen += (child for child in ast.iter_child_nodes(node) if child not in own)
    return False


def _differences(name: str, old: list[ast.stmt], new: list[ast.stmt], before: _Source, after: _Source) -> Iterator[str]:
    prefix = "" if name == EVERYTHING else f"{name}."
    olds, news = list(_take_bodies(old, prefix, before)), list(_take_bodies(new, prefix, after))
    if list(map(ast.dump, old)) != list(map(ast.dump, new)):
        yield name
        return
    for was, now in zip(olds, news, strict=True):
        # Calling a generator runs none of its body, so those who did are not on record as its users.
        if was.text != now.text and _is_generator(was.body) != _is_generator(now.body):
            yield name
        elif was.text != now.text:
            yield from _differences(now.name, was.body, now.body, before, after)


def _compiles_quietly(before: _Source, after: _Source, heard: list[warnings.WarningMessage]) -> bool:
    """Some errors in a body, and all warnings about it, come when its module is imported."""
    edited = after.get_edited_statements(before)
    compile(ast.Module(edited, []), _NAME, "exec", dont_inherit=True)
    lines = [each.lineno for each in heard if each.filename == _NAME]
    return not any(node.lineno <= line <= (node.end_lineno or 0) for node in edited for line in lines)


def _needs_same_python(before: _Source, after: _Source) -> bool:
    """If not, a job's interpreter may import only one of the two, even where their syntax trees are equal."""
    if before.grammar != after.grammar:
        return False
    return before.find_edited_newer_syntax(after) == after.find_edited_newer_syntax(before)


def changed_functions(old: bytes, new: bytes) -> frozenset[str]:
    """Empty if only comments and layout differ. EVERYTHING if anything that runs at import does, or in doubt."""
    try:
        with warnings.catch_warnings(record=True) as heard:
            warnings.simplefilter("always")
            before = _parse(old)
            heard.clear()
            after = _parse(new)
            if not _needs_same_python(before, after):
                return frozenset([EVERYTHING])
            alike = _compiles_quietly(before, after, heard)
        names = frozenset(_differences(EVERYTHING, before.statements, after.statements, before, after))
    except SyntaxError, TokenError, ValueError, RecursionError, MemoryError:
        return frozenset([EVERYTHING])
    return frozenset([EVERYTHING]) if names and (EVERYTHING in names or not alike) else names
