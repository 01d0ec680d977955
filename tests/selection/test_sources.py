import subprocess
from textwrap import dedent

import pytest

from runners.footprints.sources import changed_functions
from tests.support.checkout import JOB_PYTHON, JOB_VERSION

SOURCE = dedent('''
    def outer(a):
        """Words."""
        def inner(b=1):
            return b + 10
        return [inner(n) for n in range(20)]

    class Shape:
        sides = 3
        if sides:
            async def area(self):
                return 30

    try:
        def either(): return 40
    except ImportError:
        def either(): return 50
''')


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("b + 10", "(b +  # why\n 0xA)", ""),
        ("\n", "\r\n", ""),
        ("b + 10", "b + 10.0", "outer.inner"),
        ("b=1", "b=2", "outer"),
        ("20", "21", "outer"),
        ("30", "31", "Shape.area"),
        ("50", "51", "either"),
        ("0\n", "1\n", "Shape.area either outer.inner"),
        ("return b + 10", "yield b", "outer"),
        ("return 30", "return lambda: (yield)", "Shape.area"),
        ("Words", "Others", "*"),
        ("sides = 3", "sides = 4", "*"),
        ("async def", "def", "*"),
        ("return 40", "yield 40", "*"),
        ("return 40", "return (", "*"),
        ("return 40", "break", "*"),
        ("return 40", "return '\\d'", "*"),
        ("return 30", "match self:\n              case _: pass", "*"),
        ("return 40", "return " + "-" * 100_000 + "1", "*"),
        ("return 40", "return '\0'", "*"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_which_functions_an_edit_changes(old, new, expected):
    assert changed_functions(SOURCE.encode(), SOURCE.replace(old, new).encode()) == set(expected.split())


def test_a_comment_that_names_another_encoding_changes_the_text():
    body = "def f(): return 'é'\n".encode()
    assert changed_functions(b"\xef\xbb\xbf" + body, b"# coding: utf-8\n" + body) == set()
    assert changed_functions(body, b"# coding: latin-1\n" + body) == {"f"}


# Each statement, with the minor version of the first Python that compiles it.
NEWER_SYNTAX = {
    "a[b := 1]": 10,
    "a[b := 1, c]": 10,
    "a[*b]": 11,
    "a[c, *b] = 1": 11,
    "def g(*args: *b): pass": 11,
    "[[a async for a in b] for b in c]": 11,
    "{b: [await a for a in b] for b in c}": 11,
    'f"{a["k"]}"': 12,
    "rf'{a['k']}'": 12,
    'f"{\'"\'}"': 12,
    'f"""{"""k"""}"""': 12,
    'f"""{"k"""}"""': 12,
    'f"{f"{a}"}"': 12,
    'f"{f\'{a["k"]}\'}"': 12,
    'f"{f\'{a}"\'}"': 12,
    'f"{a:{b["k"]}}"': 12,
    '("é" # why\n f\'{a}\' f"é{a["k"]}")': 12,
    "f\"{'\\n'.join(a)}\"": 12,
    'f"{a \\\n}"': 12,
    'f"""{a # why\n}"""': 12,
    'f"{a +\n b}"': 12,
    'f"{a:{b:{c}}}"': 12,
    'f"{a!r }"': 12,
    "type A = int": 12,
    "def g[T = int](): pass": 13,
    't"{a}"': 14,
    "try: pass\n    except A, B: pass": 14,
    "[*a for a in b]": 15,
    "g(*a for a in b)": 15,
    "{**a for a in b}": 15,
    "match a:\n        case +1: pass": 15,
}
PORTABLE_SYNTAX = [
    "f\"{a['k']}\"",
    "f\"{a['k']}\" f'{a[\"k\"]}'",
    'f"""{a["k"]}\n"""',
    'f"\\"{a[\'k\']}\\"\\n"',
    "f\"{f'{a}'}\"",
    "f\"{a['#']!r:#>{b['k']}}\"",
    "(f\"é{a['k']}\"  # it's\n f'{b}')",
    'f"{a = }"',
    "a[b, c:]",
    "[await a for a in b]",
    "[[a for a in b] for b in c]",
]


def build_module(*statements):
    return "".join(f"async def f{index}():\n    {text}\n" for index, text in enumerate(statements)).encode()


def compiles_in_job_python(source):
    command = [JOB_PYTHON, "-S", "-c", "import sys; compile(sys.stdin.buffer.read(), 'module', 'exec')"]
    return subprocess.run(command, input=source, capture_output=True, check=False).returncode == 0


@pytest.mark.parametrize(("statement", "minor_version"), NEWER_SYNTAX.items())
def test_syntax_that_an_older_python_rejects_changes_the_whole_module(statement, minor_version):
    # The second function makes both versions need 3.10.
    other = "match a:\n        case _: pass" if minor_version > 10 else "pass"
    old, new = build_module("pass", other), build_module(statement, other)
    assert compiles_in_job_python(build_module(statement)) == ((3, minor_version) <= JOB_VERSION)
    assert changed_functions(old, new) == changed_functions(new, old) == {"*"}


@pytest.mark.parametrize("statement", PORTABLE_SYNTAX)
def test_syntax_that_every_python_accepts_changes_only_its_function(statement):
    assert compiles_in_job_python(build_module(statement))
    assert changed_functions(build_module("pass"), build_module(statement)) == {"f0"}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("def f(): f\"{a['k']}\"", 'def f(): f"{a["k"]}"'),
        ("\ufeffb = f\"{a['k']}\"", '\ufeffb = f"{a["k"]}"'),
        ("@g(f\"{a['k']}\")\ndef f(): pass", '@g(f"{a["k"]}")\ndef f(): pass'),
        ("a[(*b, c)]", "a[*b, c]"),
        ("try: pass\nexcept (A, B): pass", "try: pass\nexcept A, B: pass"),
    ],
)
def test_reformatting_into_newer_syntax_changes_the_whole_module(old, new):
    assert changed_functions(old.encode(), new.encode()) == {"*"}


@pytest.mark.parametrize("statement", ['f"{a["k"]}"', "type A = int", 't"{a:{b["k"]}}"'])
def test_unedited_newer_syntax_does_not_widen_a_change(statement):
    old, new = (build_module(f"{statement}; b = {value}", "pass") for value in (1, 2))
    assert changed_functions(old, new) == {"f0"}


def test_raising_the_required_version_above_3_12_changes_the_whole_module():
    old, new = (build_module("type A = int", statement) for statement in ("pass", 't"{a}"'))
    assert changed_functions(old, new) == {"*"}


@pytest.mark.parametrize(
    "body",
    [
        "return '\\N{SHAKING FACE}'",
        "\U0001e4d0 = 1",
        "return [(a := 1) for a.b in c]",
        "with " + ", ".join(["a"] * 19) + ":\n        try: pass\n        finally: pass",
    ],
    ids=["character_name", "identifier", "comprehension_target", "nested_blocks"],
)
def test_edit_that_only_an_older_python_may_reject_changes_the_whole_module(body):
    old, new = (f"def f():\n    {each}\n".encode() for each in ("pass", body))
    assert changed_functions(old, new) == {"*"}
