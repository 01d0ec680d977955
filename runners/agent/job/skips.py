"""What a test's source says about being skipped. The reason that a skip gives can be in any words."""

from __future__ import annotations

import ast
import inspect
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

MOST_DEVICES = 64
_WORTH_PARSING = re.compile(rb"device_count|skip\b")
_COUNTS_NPUS = re.compile(r"(?:.*\b(?:npu|accelerator)\.)?device_count\(\)")
_SKIP = re.compile(r"(?:unittest\.|(?:pytest\.)?mark\.)?skip")
_DEFINITIONS = (ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)


class Written(NamedTuple):
    always_skipped: bool = False
    compared_with: int = 0
    """The most devices that it looks for."""


def _looked_for(comparison: ast.Compare) -> int:
    count, number, strict = comparison.left, comparison.comparators[0], (ast.Gt, ast.LtE)
    if isinstance(count, ast.Constant):
        count, number, strict = number, count, (ast.Lt, ast.GtE)  # type: ignore[assignment]
    if not (isinstance(number, ast.Constant) and type(number.value) is int and 0 <= number.value < MOST_DEVICES):
        return 0
    return number.value + isinstance(comparison.ops[0], strict) if _COUNTS_NPUS.fullmatch(ast.unparse(count)) else 0


def _conditions(function: ast.AST) -> Iterator[ast.expr]:
    """Those under which it skips itself."""
    for node in ast.walk(function):
        if isinstance(node, ast.If) and "skip" in ast.unparse(node).lower():
            yield node.test


def _is_skip_mark(node: ast.expr) -> bool:
    return bool(_SKIP.fullmatch(ast.unparse(getattr(node, "func", node))))


def _iterate_scope_marks(scope: Any) -> Iterator[ast.expr]:
    """Yield the marks that a module's or class's body assigns to `pytestmark` unconditionally."""
    for node in scope.body:
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "pytestmark":
            yield from getattr(node.value, "elts", [node.value])


def _definitions(parent: Any, prefix: str, around: Written) -> Iterator[tuple[str, Written]]:
    is_scope_skipped = around.always_skipped or any(map(_is_skip_mark, _iterate_scope_marks(parent)))
    for node in parent.body:
        if isinstance(node, _DEFINITIONS):
            guards = [*node.decorator_list, *(() if isinstance(node, ast.ClassDef) else _conditions(node))]
            comparisons = (each for guard in guards for each in ast.walk(guard) if isinstance(each, ast.Compare))
            written = Written(
                is_scope_skipped or any(map(_is_skip_mark, node.decorator_list)),
                max([around.compared_with, *map(_looked_for, comparisons)]),
            )
            yield prefix + node.name, written
            yield from _definitions(node, f"{prefix}{node.name}.", written)


@cache
def _read(file: str) -> dict[str, Written]:
    try:
        source = Path(file).read_bytes()
        return dict(_definitions(ast.parse(source), "", Written())) if _WORTH_PARSING.search(source) else {}
    except (OSError, SyntaxError, ValueError, RecursionError):
        return {}


def written(function: Any, file: str) -> Written:
    """Only the test's own file is read."""
    name = function.__qualname__ if inspect.isroutine(function) else ""
    return _read(file).get(name, Written())
