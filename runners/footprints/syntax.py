"""Syntax that an older Python rejects, and that `ast.parse` accepts whatever its `feature_version`.

The checks may also match syntax that every version accepts. That selects more tests, never fewer.
"""

import ast
import io
import re
import tokenize
from collections.abc import Iterable, Iterator, Sequence

_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_Loop = ast.For | ast.AsyncFor | ast.While
MAX_NESTED_BLOCKS = 20
# A backslash, a newline (which a comment needs too), a space after the conversion, or triple quotes.
_PEP_701_FIELD = re.compile(r"""[\\\n]|![rsa]\s|"{3}|'{3}""")


def _get_text(node: ast.expr | ast.pattern, lines: Sequence[bytes]) -> str:
    """`ast.get_source_segment` would split the whole file again for each node."""
    if node.lineno == node.end_lineno:
        return lines[node.lineno - 1][node.col_offset : node.end_col_offset].decode()
    first, *middle, last = lines[node.lineno - 1 : node.end_lineno]
    return b"\n".join([first[node.col_offset :], *middle, last[: node.end_col_offset]]).decode()


def _reuses_quote(text: str) -> bool:
    """Whether a replacement field in the string literals `text` contains the quote of an f-string around it."""
    quotes: list[str] = []
    for token in tokenize.generate_tokens(io.StringIO(f"({text})").readline):
        enclosing = quotes[:-1] if token.type in (tokenize.FSTRING_MIDDLE, tokenize.FSTRING_END) else quotes
        if any(quote in token.string for quote in enclosing):
            return True
        if token.type == tokenize.FSTRING_START:
            quotes.append(token.string.lstrip("fFrR"))
        elif token.type == tokenize.FSTRING_END:
            quotes.pop()
    return False


def _get_fields(string: ast.expr | None) -> list[ast.FormattedValue]:
    values = string.values if isinstance(string, ast.JoinedStr) else []
    return [value for value in values if isinstance(value, ast.FormattedValue)]


def _needs_pep_701(string: ast.JoinedStr, lines: Sequence[bytes]) -> bool:
    fields = _get_fields(string)
    if any(_get_fields(inner.format_spec) for field in fields for inner in _get_fields(field.format_spec)):
        return True
    field_text = "".join(_get_text(field, lines) for field in fields)
    has_quote = "'" in field_text or '"' in field_text
    return bool(_PEP_701_FIELD.search(field_text)) or (has_quote and _reuses_quote(_get_text(string, lines)))


def _nests_async_comprehension(comprehension: _Comprehension) -> bool:
    nodes = list(ast.walk(comprehension))[1:]
    is_async = any(isinstance(node, ast.Await) or getattr(node, "is_async", False) for node in nodes)
    return is_async and any(isinstance(node, _Comprehension) for node in nodes)


def _has_complex_target(comprehension: _Comprehension) -> bool:
    """Up to 3.11, `:=` may not bind a name that a target such as `a.b` or `a[b]` uses."""
    nodes = (node for generator in comprehension.generators for node in ast.walk(generator.target))
    return any(isinstance(node, ast.Attribute | ast.Subscript) for node in nodes)


def _find_in_node(node: ast.AST, lines: Sequence[bytes]) -> Iterator[ast.expr | ast.pattern]:
    match node:
        # 3.10: `a[b := 1]`. 3.11: `a[*b]`.
        case ast.Subscript(slice=index):
            items = index.elts if isinstance(index, ast.Tuple) else [index]
            if any(isinstance(item, ast.NamedExpr | ast.Starred) for item in items):
                yield node
        # 3.11: `def f(*args: *Ts)`.
        case ast.arg(annotation=ast.Starred() as annotation):
            yield annotation
        # 3.15: `[*a for a in b]` and `{**a for a in b}`. 3.11: `[[await a for a in b] for b in c]`.
        case ast.ListComp() | ast.SetComp() | ast.GeneratorExp():
            if isinstance(node.elt, ast.Starred) or _nests_async_comprehension(node) or _has_complex_target(node):
                yield node
        case ast.DictComp():
            if not node.value or _nests_async_comprehension(node) or _has_complex_target(node):
                yield node
        # 3.15: `case +1`.
        case ast.MatchValue() | ast.MatchMapping() if "+" in _get_text(node, lines):
            yield node


def _measure_block_depth(node: ast.AST) -> int:
    """Return an upper bound on the nested blocks that the compiler counts in `node`."""
    own = 3 if isinstance(node, ast.Try | ast.TryStar) else len(getattr(node, "items", ())) or isinstance(node, _Loop)
    children = (child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr))
    return own + max(map(_measure_block_depth, children), default=0)


def _find_version_dependent_text(statements: Iterable[ast.stmt], lines: Sequence[bytes]) -> Iterator[str]:
    """Yield what depends on the version's Unicode tables, and each statement near the limit on nested blocks."""
    for statement in statements:
        text = b"\n".join(lines[statement.lineno - 1 : statement.end_lineno]).decode()
        yield from re.findall(r"\\N\{[^}]*\}", text)
        if not text.isascii():
            fields = (
                value
                for node in ast.walk(statement)
                if not isinstance(node, ast.Constant)
                for _, value in ast.iter_fields(node)
            )
            yield from (value for value in fields if isinstance(value, str) and not value.isascii())
        if _measure_block_depth(statement) > MAX_NESTED_BLOCKS:
            yield text


def find_newer_syntax(statements: Sequence[ast.stmt], lines: Sequence[bytes]) -> set[str]:
    """Return the source text of each such construct in `statements`. `lines` is their file, in UTF-8."""
    found: list[ast.expr | ast.pattern] = []
    format_specs: set[ast.expr | None] = set()
    for node in (node for statement in statements for node in ast.walk(statement)):
        if isinstance(node, ast.FormattedValue | ast.Interpolation):
            # A format spec is a JoinedStr too, but its text is not a string literal.
            format_specs.add(node.format_spec)
        elif not isinstance(node, ast.JoinedStr):
            found += _find_in_node(node, lines)
        elif node not in format_specs and _needs_pep_701(node, lines):
            found.append(node)
    return {*(_get_text(node, lines) for node in found), *_find_version_dependent_text(statements, lines)}
