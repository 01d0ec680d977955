"""Which tests of a file a PR edits: their own code, decorators, and the fixtures and helpers of that file they use.

Names are followed without regard to scope, so a test may count as edited when it is not. This module runs in the
comparer's process, and imports only the standard library.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

type TestEdits = Mapping[str, bool]
"""Whether each test is edited, by `Class::method` or `::function`.

`Class::` is the value for a class's other tests, inherited or generated, and the empty key that for any other name.
"""

_IMPLICIT = ""
"""The symbol that every test of a module or class depends on without naming it."""
_IMPLICIT_NAME = re.compile(r"(?i)(async)?(set_?up|tear_?down).*|__\w+__|run|pytestmark|pytest_\w+|load_tests")
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


@dataclass(slots=True)
class _Symbol:
    dumps: list[str] = field(default_factory=list)
    uses: set[str] = field(default_factory=set)

    def add(self, nodes: Iterable[ast.AST]) -> None:
        for node in nodes:
            self.dumps.append(ast.dump(node))
            self.uses.update(_iterate_identifiers(node))

    def include(self, other: _Symbol) -> None:
        self.dumps += other.dumps
        self.uses |= other.uses


def _iterate_identifiers(root: ast.AST) -> Iterator[str]:
    """Parameters and strings count too, since they name fixtures."""
    for node in ast.walk(root):
        match node:
            case ast.Name(id=name) | ast.Attribute(attr=name) | ast.arg(arg=name) | ast.Constant(value=str(name)):
                if name.isidentifier():
                    yield name


def _flatten(statements: Sequence[ast.stmt], conditions: list[ast.AST]) -> Iterator[tuple[ast.stmt, list[ast.AST]]]:
    """Yield each statement, also those inside `if` and `try`, with the conditions under which it runs."""
    for statement in statements:
        match statement:
            case ast.If():
                yield from _flatten([*statement.body, *statement.orelse], [*conditions, statement.test])
            case ast.Try():
                handled = (inner for handler in statement.handlers for inner in handler.body)
                yield from _flatten([*statement.body, *handled, *statement.orelse, *statement.finalbody], conditions)
            case ast.Expr(value=ast.Constant()) | ast.Pass():
                pass
            case _:
                yield statement, conditions


def _list_function_names(function: ast.FunctionDef | ast.AsyncFunctionDef) -> list[str]:
    """Return its own name, a fixture's alias, and the implicit symbol if the test framework calls it by itself."""
    keywords = {k.arg: k.value for each in function.decorator_list for k in getattr(each, "keywords", ())}
    is_property = any(isinstance(each, ast.Name) and each.id == "property" for each in function.decorator_list)
    is_implicit = "autouse" in keywords or is_property or _IMPLICIT_NAME.fullmatch(function.name)
    alias = [str(name.value)] if isinstance(name := keywords.get("name"), ast.Constant) else []
    return [function.name, *alias, *([_IMPLICIT] if is_implicit else [])]


class _Scope:
    """The symbols of a module or a class."""

    def __init__(self, statements: Sequence[ast.stmt], bases: Sequence[str] | None = None) -> None:
        self.symbols = defaultdict[str, _Symbol](_Symbol)
        self.functions: set[str] = set()
        self.classes: dict[str, _Scope] = {}
        self.bases, self._is_class, self._imported = bases or (), bases is not None, set[str]()
        for statement, conditions in _flatten(statements, []):
            self._add_statement(statement, conditions)

    def _add_class(self, node: ast.ClassDef, conditions: list[ast.AST]) -> None:
        inner = self.classes[node.name] = _Scope(node.body, [ast.unparse(base) for base in node.bases])
        inner.symbols[_IMPLICIT].add([*conditions, *node.decorator_list, *node.bases, *node.keywords])
        for name, symbol in inner.symbols.items():
            if not name.startswith("test"):
                self.symbols[node.name].include(symbol)

    def _list_targets(self, statement: ast.stmt) -> set[str]:
        """Return the names that `statement` binds or, unless it is a plain assignment, may mutate."""
        stored = {n.id for n in ast.walk(statement) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
        # A base class or a decorator may read a class attribute such as `world_size`, but hardly a constant.
        is_attribute = self._is_class and not (stored and all(map(str.isupper, stored)))
        if is_attribute or any(map(_IMPLICIT_NAME.fullmatch, stored)):
            return {*stored, _IMPLICIT}
        if stored and isinstance(statement, ast.Assign | ast.AnnAssign):
            return stored
        return stored | (self.symbols.keys() - self._imported).intersection(_iterate_identifiers(statement))

    def _add_statement(self, statement: ast.stmt, conditions: list[ast.AST]) -> None:
        if isinstance(statement, ast.ClassDef):
            self._add_class(statement, conditions)
        elif isinstance(statement, ast.Import | ast.ImportFrom):
            for alias in statement.names:
                self._imported.add(name := alias.asname or alias.name.partition(".")[0])
                self.symbols[name].dumps.append(f"{getattr(statement, 'module', '')} {alias.name}")
        elif isinstance(statement, _FUNCTIONS):
            self.functions.add(statement.name)
            for name in _list_function_names(statement):
                self.symbols[name].add([*conditions, statement])
        else:
            for name in self._list_targets(statement):
                self.symbols[name].add([*conditions, statement])
                if name in self.classes:
                    self.classes[name].symbols[_IMPLICIT].add([*conditions, statement])

    def iterate_classes(self, prefix: str = "") -> Iterator[tuple[str, _Scope]]:
        for name, inner in self.classes.items():
            yield prefix + name, inner
            yield from inner.iterate_classes(f"{prefix}{name}::")

    def flatten_class(self, inner: _Scope) -> _Scope:
        """Return `inner` with the members of its base classes, as far as this module defines them."""
        merged, lineage = _Scope([]), [inner]
        for scope in lineage:
            lineage += (base for name in scope.bases if (base := self.classes.get(name)) and base not in lineage)
            merged.functions |= scope.functions
            for name, symbol in scope.symbols.items():
                merged.symbols[name].include(symbol)
        # A base class affects a test through the members that the test uses, not as a whole.
        merged.symbols[_IMPLICIT].uses -= self.classes.keys() & {name for scope in lineage for name in scope.bases}
        return merged


def _find_changed_names(old: _Scope, new: _Scope, outer_changes: Iterable[str] = ()) -> set[str]:
    """Return the symbols whose definitions differ, and those that use one of them or of `outer_changes`."""
    empty, users = _Symbol(), defaultdict[str, list[str]](list)
    names = old.symbols.keys() | new.symbols.keys()
    changed = {name for name in names if old.symbols.get(name, empty).dumps != new.symbols.get(name, empty).dumps}
    for name, symbol in new.symbols.items():
        for used in symbol.uses:
            users[used].append(name)
    pending = [*changed, *outer_changes]
    while pending:
        reached = set(users.pop(pending.pop(), ())) - changed
        changed |= reached
        pending += reached
    return changed


def find_test_edits(old_source: bytes, new_source: bytes) -> dict[str, bool] | None:
    """Return None, which stands for every test, if a version cannot be parsed."""
    try:
        old_tree, new_tree = ast.parse(old_source), ast.parse(new_source)
        old, new = _Scope(old_tree.body), _Scope(new_tree.body)
        edits = {"": ast.dump(old_tree) != ast.dump(new_tree)}
    except SyntaxError, ValueError, RecursionError, MemoryError:
        return None
    changed, old_classes = _find_changed_names(old, new), dict(old.iterate_classes())
    edits |= {f"::{name}": not changed.isdisjoint([name, _IMPLICIT]) for name in new.functions}
    for class_name, scope in new.iterate_classes():
        before, after = old.flatten_class(old_classes.get(class_name, _Scope([]))), new.flatten_class(scope)
        members = _find_changed_names(before, after, changed - {class_name})
        affects_all = _IMPLICIT in changed or _IMPLICIT in members
        edits[f"{class_name}::"] = affects_all or any(not name.startswith("test") for name in members)
        edits |= {f"{class_name}::{name}": affects_all or name in members for name in after.functions}
    return edits


def _match_prefixes(name: str, candidates: Iterable[str]) -> list[str]:
    """Generated classes and methods add a suffix to the name in the source, as in `test_add_npu_float32`."""
    matches = [candidate for candidate in candidates if candidate and name.startswith(candidate)]
    return [name] if name in matches else matches


def is_test_edited(edits: TestEdits | None, name: str | None) -> bool:
    """`name` is as a job reports it, such as `TestAdd::test_out[2]`. None stands for the file as a whole."""
    if edits is None or name is None:
        return edits is None or any(edits.values())
    class_name, _, method = name.partition("[")[0].rpartition("::")
    if (exact := edits.get(f"{class_name}::{method}")) is not None:
        return exact
    classes = _match_prefixes(class_name, (key[:-2] for key in edits if key.endswith("::"))) if class_name else [""]
    stems = [method.rsplit("_", count)[0] for count in range(method.count("_") + 1)]
    keys = [next((k for stem in stems if (k := f"{each}::{stem}") in edits), f"{each}::") for each in classes]
    return any(edits.get(key, edits.get("", False)) for key in keys or [""])
