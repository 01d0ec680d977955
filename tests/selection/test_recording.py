"""Each way in which a test can depend on a change without simply calling it, recorded and selected for real.

A case has a library, a test of it, and a fault. A bystander imports every library and uses none.
"""

import re
from dataclasses import dataclass, field
from textwrap import dedent, indent

import pytest

from tests.support.checkout import JOB_VERSION, Checkout

VALUE = "def value():\n    return 1\n"
IN_CHILD = "'import NAME; assert NAME.value() == 1'"


@dataclass
class Case:
    library: str
    test: str
    fault: object = ("return 1", "return 2")
    """A replacement in the library, or changes to files."""
    at_import: bool = False
    files: dict = field(default_factory=dict)


def probing(test, fault, **files):
    return Case("", test, fault, files=files)


CASES = {
    "constant": Case("LIMIT = 1", "assert lib.LIMIT == 1", ("1", "2"), True),
    "default": Case("def value(x=1): return x", "assert lib.value() == 1", ("x=1", "x=2"), True),
    "signature": Case("def f(a): pass", "assert 'a' in inspect.signature(lib.f).parameters", ("(a)", "(b)"), True),
    "called_at_import": Case(VALUE + "LIMIT = value()", "assert lib.LIMIT == 1", at_import=True),
    "method_added": Case("class A(dict):\n    pass", "assert not lib.A()", ("pass", "def __len__(s): return 1"), True),
    "method_removed": Case("class A:\n    def f(s): pass", "assert lib.A.f", ("def f(s): pass", "pass"), True),
    "docstring": Case("def f():\n    'one'", "assert lib.f.__doc__ == 'one'", ("one", "two"), True),
    "doctest": Case("def f():\n    '>>> 1\\n1'", "assert not doctest.testmod(lib).failed", ("n1", "n2"), True),
    "decorator_removed": Case(
        "class A:\n    @property\n    def x(s): return 1", "assert lib.A().x == 1", ("@property", ""), True
    ),
    "becomes_generator": Case(VALUE, "assert not inspect.isgeneratorfunction(lib.value)", ("return", "yield"), True),
    "module_lambda": Case("value = lambda: 1", "assert lib.value() == 1", ("1", "2"), True),
    "cached": Case("import functools\n@functools.cache\n" + VALUE, "assert lib.value() == lib.value() == 1"),
    "lambda": Case("def f(): return (lambda: [n for n in [1]])()", "assert lib.f() == [1]", ("[1]", "[2]")),
    "wrapper": Case(
        "def wrap(f):\n    def inner():\n        return 1\n    return inner\n@wrap\ndef value(): pass",
        "assert lib.value() == 1",
    ),
    "generator": Case("def f():\n    yield 0\n    yield 1", "assert list(lib.f()) == [0, 1]", ("d 1", "d 2")),
    "coroutine": Case("async " + VALUE, "with pytest.raises(StopIteration, match='1'): lib.value().send(None)"),
    "setter": Case(
        "class A:\n    @property\n    def x(s): pass\n    @x.setter\n    def x(s, v): s.y = v",
        "a = lib.A(); a.x = 1; assert a.y == 1",
        ("= v", "= -v"),
    ),
    "hot": Case(VALUE, "for _ in range(2**16): assert lib.value() == 1"),
    "lines_move": Case(
        VALUE, "assert lib.value() == 1", ("def value():\n    return 1", "\n\n\ndef value():\n\n  return 2")
    ),
    "thread": Case(
        VALUE,
        "got = []; t = threading.Thread(target=lambda: got.append(lib.value())); t.start(); t.join()\n"
        "assert got == [1]",
    ),
    "own_tracer": Case(
        VALUE,
        "sys.settrace(lambda *_: None); sys.setprofile(lambda *_: None); got = lib.value()\n"
        "sys.settrace(None); sys.setprofile(None); assert got == 1",
    ),
    "fork": Case(VALUE, "if not os.fork(): os._exit(lib.value())\nassert os.wait()[1] >> 8 == 1"),
    "killed_pool": Case(
        VALUE, "import multiprocessing as m\nwith m.get_context('fork').Pool(1) as p: assert p.apply(lib.value) == 1"
    ),
    "spawn": Case(
        VALUE, "import multiprocessing as m\nwith m.get_context('spawn').Pool(1) as p: assert p.apply(lib.value) == 1"
    ),
    # From Python 3.14 the default start method is forkserver.
    "default_start_method": Case(
        VALUE,
        "from concurrent.futures import ProcessPoolExecutor\n"
        "with ProcessPoolExecutor(1) as pool: assert pool.submit(lib.value).result() == 1",
    ),
    "posix_spawn": Case(VALUE, f"subprocess.run([sys.executable, '-c', {IN_CHILD}], check=True, close_fds=False)"),
    "subprocess": Case(VALUE, f"subprocess.run([sys.executable, '-c', {IN_CHILD}], check=True)"),
    "reloaded": Case(VALUE, "got = lib.value(); importlib.reload(lib); assert got == 1"),
    "source_read": Case(
        VALUE,
        "warnings.warn_explicit('x', UserWarning, lib.__file__, 1); import linecache\n"
        "assert 'return 1' in inspect.getsource(lib.value)",
    ),
    "code_copied": Case(VALUE, "assert eval(lib.value.__code__.replace(co_name='copy')) == 1"),
    "patched_os": Case(
        VALUE,
        "from unittest import mock\n"
        "with mock.patch('os.getcwd'), mock.patch('os.path'): assert lib.value() == 1 and open('a.txt').read() == 'a'",
        files={"a.txt": "a"},
    ),
    "patched_open": Case(
        VALUE,
        "from unittest import mock\nwith mock.patch('builtins.open') as spy: subprocess.run(['true'])\n"
        "assert not spy.called and lib.value() == 1",
    ),
    "by_name": probing(
        "assert importlib.import_module('la' + 'zy').value() == 1", {"lazy.py": ("1", "2")}, **{"lazy.py": VALUE}
    ),
    "data": probing("assert Path('d.json').read_text() == '1'", {"d.json": "2"}, **{"d.json": "1"}),
    "package_data": probing(
        "import pkgutil; assert pkgutil.get_data('p', 'd') == b'1'", {"p/d": "2"}, **{"p/d": "1", "p/__init__.py": ""}
    ),
    "database_by_uri": probing(
        "import sqlite3; sqlite3.connect('file:a%20b.db?mode=ro', uri=True).execute('select * from sqlite_master')",
        {"a b.db": "not a database" * 9},
        **{"a b.db": ""},
    ),
    "ignored_by_rules": probing("assert open('docs/a.md').read() == '1'", {"docs/a.md": "2"}, **{"docs/a.md": "1"}),
    "listed": probing("assert len(list(Path('shelf').rglob('*'))) == 1", {"shelf/deep/b.md": ""}, **{"shelf/a.md": ""}),
    "absent": probing("assert not Path('notes/off.md').exists()", {"notes/off.md": ""}),
    "present": probing("assert os.path.isfile('on.md')", {"on.md": None}, **{"on.md": ""}),
    "literal_glob": probing("assert not list(Path('g').glob('off.md'))", {"g/off.md": ""}, **{"g/on.md": ""}),
    "iterated": probing("assert len(list(Path('items').iterdir())) == 1", {"items/b.md": ""}, **{"items/a.md": ""}),
    "broken_link": probing("assert not os.path.lexists('link.md')", {"link.md": ""}),
    "resources": probing(
        "from importlib.resources import files; assert (files('resource') / 'd').read_text() == '1'",
        {"resource/d": "2"},
        **{"resource/d": "1", "resource/__init__.py": ""},
    ),
    "failed_import": probing("with pytest.raises(ImportError): import docs.extra", {"docs/extra.py": ""}),
    "through_link": probing(
        "(tmp_path / 'l').symlink_to(Path.cwd() / 't.txt'); assert (tmp_path / 'l').read_text() == '1'",
        {"t.txt": "2"},
        **{"t.txt": "1"},
    ),
    "case_29_helper": probing(
        "import helper; assert helper.value() == 1", {"helper.py": ("1", "2")}, **{"helper.py": VALUE}
    ),
    "case_29_fixture": probing(
        "assert request.getfixturevalue('value') == 1",
        {"conftest.py": ("1", "2")},
        **{"conftest.py": "import pytest\n@pytest.fixture\n" + VALUE},
    ),
}
if JOB_VERSION >= (3, 10):
    CASES["slots_dataclass"] = Case(
        "import dataclasses\n@dataclasses.dataclass(slots=True)\nclass A:\n    def value(self): return 1",
        "assert lib.A().value() == 1",
    )
if JOB_VERSION >= (3, 12):
    CASES |= {
        "generic_method": Case("class A[T]:\n    def value[U](self): return 1", "assert lib.A().value() == 1"),
        "type_alias": Case(VALUE + "type Alias = value()", "assert lib.Alias.__value__ == 1"),
        "walked": probing("assert next(Path('tree').walk())[2] == ['a.md']", {"tree/b.md": ""}, **{"tree/a.md": ""}),
    }
if JOB_VERSION >= (3, 14):
    CASES |= {
        "deferred_annotation": Case(VALUE + "def f(a: value()): pass", "assert lib.f.__annotations__['a'] == 1"),
        "template_string": Case(VALUE + "def f(): return t'{value()}'", "assert lib.f().values == (1,)"),
        "path_info": probing("assert not Path('info.md').info.exists()", {"info.md": ""}),
        "path_copy": probing(
            "assert Path('copy.md').copy_into(tmp_path).read_text() == '1'", {"copy.md": "2"}, **{"copy.md": "1"}
        ),
    }
if JOB_VERSION >= (3, 15):
    CASES |= {
        "lazy_import": Case(
            "lazy from deferred import value\ndef f(): return value()",
            "assert lib.f() == 1",
            {"deferred.py": ("1", "2")},
            files={"deferred.py": VALUE},
        ),
        "all_imports_lazy": Case(
            VALUE, f"subprocess.run([sys.executable, '-X', 'lazy_imports=all', '-c', {IN_CHILD}], check=True)"
        ),
        "discovered": probing(
            "import pkgutil; assert len(list(pkgutil.get_importer('plugins').discover())) == 1",
            {"plugins/b/README.md": ""},
            **{"plugins/a.py": ""},
        ),
    }
READ_BY_C = "import ctypes; c = ctypes.CDLL(None); b = ctypes.create_string_buffer(9); c.read(c.open(b'{}', 0), b, 8); "
CASES |= {
    "read_by_program": probing(
        "assert not subprocess.run(['cmp', 'a.png', 'b.png']).returncode",
        {"b.png": "2"},
        **{"a.png": "1", "b.png": "1"},
    ),
    "read_by_shell": probing("assert not os.system('grep -q 1 she*.md')", {"shell.md": "2"}, **{"shell.md": "1"}),
    "probed_by_shell": probing("assert os.system('test -e flag.md')", {"flag.md": ""}),
    "listed_by_program": probing(
        "assert subprocess.check_output('ls box/*', shell=True) == b'box/a.md\\n'", {"box/b.md": ""}, **{"box/a.md": ""}
    ),
    "read_by_c": probing(READ_BY_C.format("c.md") + "assert b.value == b'1'", {"c.md": "2"}, **{"c.md": "1"}),
    "isolated_python": Case(
        VALUE,
        f"subprocess.run([sys.executable, '-Ic', 'import sys; sys.path.append(\\'.\\');' + {IN_CHILD}], check=True)",
    ),
    "new_environment": Case(VALUE, f"subprocess.run([sys.executable, '-c', {IN_CHILD}], check=True, env={{}})"),
}
if JOB_VERSION >= (3, 14):
    CASES["subinterpreter"] = Case(
        VALUE,
        "from concurrent import interpreters; other = interpreters.create()\n"
        f"other.exec('import sys; sys.path.append(\\'.\\');' + {IN_CHILD}); other.close()",
    )
RUNS_PROGRAMS = {
    "test_programs.py": "import os, subprocess, sys\n"
    "def test_it(): subprocess.run(['od', '-N4', sys.executable], check=True); assert not os.system('exit 0')"
}
CHANGES_ROOT_LISTING = {"absent", "present", "broken_link", "path_info", "probed_by_shell"}
LISTS_ROOT = {f"test_{name}.py" for name in ("read_by_shell", "isolated_python", "new_environment", "subinterpreter")}
BYSTANDER = "test_bystander.py"
HEAD = (
    "import doctest, importlib, inspect, os, subprocess, sys, threading, warnings, pytest\nfrom pathlib import Path\n"
)


def fault_of(name):
    fault = CASES[name].fault
    return fault if isinstance(fault, dict) else {f"lib_{name}.py": fault}


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    imports = "".join(f"import lib_{name}\n" for name in CASES)
    quoting = "def test_it():\n    import warnings\n    warnings.warn_explicit('x', UserWarning, lib_hot.__file__, 1)"
    files = RUNS_PROGRAMS | {BYSTANDER: imports + quoting}
    for name, case in CASES.items():
        body = indent(dedent(case.test).replace("NAME", f"lib_{name}"), "    ")
        test = f"{HEAD}import lib_{name} as lib\ndef test_it(request, tmp_path):\n{body}\n"
        files |= case.files | {f"lib_{name}.py": case.library + "\n", f"test_{name}.py": test}
    recorded = Checkout(tmp_path_factory.mktemp("recorded"), files)
    # The kernel does not say which of several files opened a path.
    recorded.record("--cpu-slots", "1")
    return recorded


@pytest.mark.parametrize("name", CASES)
def test_a_fault_selects_those_who_can_see_it_and_no_others(checkout, name):
    with checkout.changed(fault_of(name)):
        selected = checkout.needs()
    if name == "case_29_fixture":
        # A process that is killed leaves only its modules on record, and so every function in them counts.
        selected -= {"test_killed_pool.py", "test_spawn.py", "test_subinterpreter.py"}
    if name in CHANGES_ROOT_LISTING:
        selected -= LISTS_ROOT
    assert selected == {f"test_{name}.py", *[BYSTANDER] * CASES[name].at_import}


def test_comments_alone_select_only_those_who_read_the_source(checkout):
    with checkout.changed({f"lib_{name}.py": ("\n", "  # note\n\n") for name in ("hot", "constant", "source_read")}):
        assert checkout.needs() == {"test_source_read.py"}


def test_each_of_these_faults_is_real(checkout):
    with checkout.changed({path: change for name in CASES for path, change in fault_of(name).items()}):
        done = checkout.test("--base", "HEAD")
    assert done.exit_code == 1
    assert set(re.findall(r"^FAILED test_(\w+)\.py::test_it", done.stdout, re.MULTILINE)) == set(CASES)
