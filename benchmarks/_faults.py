"""Faults of each kind that selection must handle, made at random in a real project. Each replaces a span of a file."""

import ast
import random
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

RAISE = 'raise SystemError("injected")'
Function = ast.FunctionDef | ast.AsyncFunctionDef
SHARES = {
    "function": 50,
    "method": 30,
    "nested function": 15,
    "generator": 10,
    "property or cached": 10,
    "lambda or comprehension": 10,
    "constant": 15,
    "class attribute": 15,
    "default": 10,
    "decorator removed": 5,
    "method removed": 5,
    "docstring": 5,
    "test helper": 10,
    "data file": 10,
}
"""Of 200."""
BODIES = ("function", "method", "nested function", "generator", "property or cached")


@dataclass(frozen=True, slots=True)
class Fault:
    kind: str
    path: str
    start: int
    end: int
    text: str
    line: int = 1

    def __str__(self) -> str:
        return f"{self.kind} at {self.path}:{self.line}"


def apply(faults: Iterable[Fault], content: bytes) -> bytes:
    for fault in sorted(faults, key=lambda fault: -fault.start):
        content = content[: fault.start] + fault.text.encode() + content[fault.end :]
    return content


def _spoilt(node: ast.expr) -> str | None:
    if isinstance(node, ast.Constant) and isinstance(node.value, bool | int | float | str):
        value = node.value
        return repr(not value if isinstance(value, bool) else f"{value}x" if isinstance(value, str) else value + 1)
    return {ast.List: "[]", ast.Dict: "{}", ast.Tuple: "()", ast.Set: "set()"}.get(type(node))


def _kind_of(node: Function, above: ast.AST) -> str:
    decorators = " ".join(map(ast.unparse, node.decorator_list))
    if "property" in decorators or "cache" in decorators:
        return "property or cached"
    if any(isinstance(each, ast.Yield | ast.YieldFrom) for each in ast.walk(node)):
        return "generator"
    return (
        "nested function"
        if isinstance(above, Function)
        else "method"
        if isinstance(above, ast.ClassDef)
        else "function"
    )


def _in_function(node: Function, above: ast.AST) -> Iterator[tuple[str, ast.stmt | ast.expr, str]]:
    body = node.body[ast.get_docstring(node) is not None :]
    if len(body) < len(node.body):
        yield "docstring", node.body[0], "pass"
    if simple := next((each for each in body if not hasattr(each, "body")), None):
        # The statement stays, so that a generator is still one.
        yield _kind_of(node, above), simple, f"{RAISE}; {ast.unparse(simple)}"
    for default in node.args.defaults:
        if text := _spoilt(default):
            yield "default", default, text
    for decorator in node.decorator_list:
        yield "decorator removed", decorator, "(lambda f: f)"
    if isinstance(above, ast.ClassDef) and not node.decorator_list:
        yield "method removed", node, "pass"


def _edits(above: ast.AST) -> Iterator[tuple[str, ast.stmt | ast.expr, str]]:
    for node in ast.iter_child_nodes(above):
        if isinstance(node, Function):
            yield from _in_function(node, above)
        elif isinstance(node, ast.Lambda | ast.ListComp | ast.GeneratorExp):
            yield "lambda or comprehension", node.body if isinstance(node, ast.Lambda) else node.elt, "(1 // 0)"
        elif (
            isinstance(node, ast.Assign)
            and isinstance(above, ast.Module | ast.ClassDef)
            and (text := _spoilt(node.value))
        ):
            yield "constant" if isinstance(above, ast.Module) else "class attribute", node.value, text
        if not isinstance(node, ast.JoinedStr):
            yield from _edits(node)


def in_source(path: str, content: bytes) -> Iterator[Fault]:
    starts = [0, 0, *accumulate(map(len, content.splitlines(keepends=True)))]
    for kind, node, text in _edits(ast.parse(content)):
        start, end = starts[node.lineno] + node.col_offset, starts[node.end_lineno or 0] + (node.end_col_offset or 0)
        yield Fault(kind, path, start, end, text, node.lineno)


def _candidates(root: Path, package: str, paths: Iterable[str], tests: Collection[str]) -> dict[str, list[Fault]]:
    found = defaultdict[str, list[Fault]](list)
    for path in paths:
        among_tests, content = "tests" in path.split("/"), (root / path).read_bytes()
        if not path.endswith(".py"):
            if among_tests and content and path not in tests:
                found["data file"].append(Fault("data file", path, 0, len(content) // 2, "?"))
        elif path.startswith((f"{package}/", "tests/")) and "examplefiles" not in path:
            for fault in in_source(path, content):
                if not among_tests:
                    found[fault.kind].append(fault)
                elif (
                    fault.kind in BODIES
                    and b"def test" not in content[max(0, content.rfind(b"def ", 0, fault.start)) :][:8]
                ):
                    found["test helper"].append(
                        Fault("test helper", path, fault.start, fault.end, fault.text, fault.line)
                    )
    return found


def faults(root: Path, package: str, paths: Iterable[str], tests: Collection[str], seed: int) -> list[Fault]:
    """No two overlap, so that any of them can be injected together. Footprints play no part in choosing them."""
    chance, found, chosen = random.Random(seed), _candidates(root, package, sorted(paths), tests), list[Fault]()
    for kind, share in reversed(SHARES.items()):
        # What a project has too few of is made up with plain functions.
        goal = sum(SHARES.values()) if kind == "function" else len(chosen) + share
        for fault in chance.sample(found[kind], len(found[kind])):
            clear = not any(f.path == fault.path and f.start <= fault.end and fault.start <= f.end for f in chosen)
            if len(chosen) < goal and clear:
                chosen.append(fault)
            if len(chosen) == goal:
                break
    return chosen
