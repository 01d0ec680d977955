"""A forked file must fare as it would in a new interpreter."""

import re
from textwrap import dedent

import pytest

from runners.agent.executor import run_job
from runners.agent.host import HostOptions, open_host
from runners.footprints.model import Footprint
from runners.protocol import Job, Order, Problem, Recipe, Status, Step, Task
from tests.runners.test_executor import LocalCourier
from tests.support.checkout import JOB_PYTHON, Checkout
from tests.support.npu_host import TORCH_PYTHON, needs_bubblewrap, needs_torch

FORKED = "('parent' in ' '.join(open('/proc/self/cmdline').read().split(chr(0))[:3]))"
MESSY = f"""
    import json, os, subprocess, lib
    PLACES = [".", os.environ["HOME"], os.environ["TMPDIR"]]
    def test_it():
        assert {FORKED} and not hasattr(json, "marked") and "MARKED" not in os.environ and lib.f()
        assert not any(os.path.exists(place + "/left") for place in PLACES)
        assert not any(b"sleep\\x00987" in line for line in lines())
        json.marked = os.environ["MARKED"] = "yes"
        for place in PLACES: os.makedirs(place + "/left/behind")
        subprocess.Popen(["sleep", "987"], start_new_session=True)
    def lines():
        for pid in filter(str.isdigit, os.listdir("/proc")):
            try: yield open(f"/proc/{{pid}}/cmdline", "rb").read() if os.getppid() == parent(pid) else b""
            except OSError: pass
    def parent(pid): return int(open(f"/proc/{{pid}}/stat").read().rpartition(")")[2].split()[1])
"""


@pytest.mark.parametrize("sandboxed", [False, pytest.param(True, marks=needs_bubblewrap)])
async def test_no_file_of_a_job_meets_what_another_left_and_each_that_ends_has_a_footprint(tmp_path, sandboxed):
    files = {
        "test_messy.py": MESSY,
        "test_again.py": MESSY,
        "test_hangs.py": "import time\ndef test_it(): time.sleep(60)",
        "test_ends_parent.py": "import os, time\ndef test_it(): os.kill(os.getppid(), 9); time.sleep(60)",
        "test_fresh.py": f"import lib\ndef test_it(): assert lib.f() and not {FORKED}",
    }
    env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    recipes = (Recipe(timeout=0.2 if "hangs" in n else 60, fresh_interpreter="fresh" in n, env=env) for n in files)
    orders = [Order(task=Task(Step.TEST, n, "cpu", 1), recipe=recipe) for n, recipe in zip(files, recipes, strict=True)]
    job = Job(attempt="a" * 32, soc="cpu", slots=[0], environment="default", workspace="b" * 32, orders=orders)
    courier = LocalCourier(
        {n: dedent(text) for n, text in files.items()} | {"lib.py": "def f(): return 1\ndef g(): pass"}
    )
    options = HostOptions(tmp_path / "work", cpu_slots=1, sandboxed=sandboxed, environments={"default": [JOB_PYTHON]})
    async with open_host(options) as host:
        await run_job(host, job, courier)
    messy, again, hangs, ends_parent, fresh = courier.results
    for result in (messy, again, fresh):
        assert [case.status for case in result.cases] == [Status.PASSED], result
        footprint = Footprint.unpack(result.footprint)
        assert (footprint.modules["lib.py"], footprint.doubt) == ("f", "")
    assert (hangs.problem, hangs.footprint) == (Problem.TIMEOUT, None)
    assert (ends_parent.failed, ends_parent.footprint) == (True, None)


def test_a_module_that_the_checkout_shadows_is_the_checkouts(tmp_path):
    for name in ("mmap", "rlcompleter"):
        files = {"test_a.py": f"import {name}\ndef test_it(): assert {name}.MINE", f"{name}.py": "MINE = 1"}
        rules = {".infra/dukou.yaml": "tests: {files: test_*.py}"}
        assert "1 passed" in Checkout(tmp_path / name, files | rules).record().stdout


@needs_torch
def test_case_50_with_torch_preloaded_what_is_only_traced_counts_and_each_file_has_its_own_import(tmp_path):
    library = """
        import torch
        def traced(x): return x + 1
        class Model(torch.nn.Module):
            def forward(self, x): return traced(x) * 4
    """
    draws = f"""
        import os, sys
        assert "torch" not in sys.modules
        import torch
        def test_it():
            assert {FORKED} and sys.modules["backend"].loaded_in == os.getpid()
            open(os.environ["DRAWS"], "a").write(f"{{torch.rand(1).item()}} ")
    """
    files = {
        "lib.py": library,
        "test_compile.py": "import lib, torch\n"
        "def test_it(): assert torch.compile(lib.Model(), backend='eager', fullgraph=True)(torch.ones(1)) == 8",
        "test_script.py": "import script, torch\ndef test_it(): assert torch.jit.script(script.f)(torch.ones(1)) == 3",
        "script.py": "def f(x): return x + 2",
        "test_draws.py": draws,
        "test_draws_too.py": draws,
        "test_sets_up.py": "import os\nos.environ['OMP_NUM_THREADS'] = '1'\nimport numpy\ndef test_it(): assert not "
        + FORKED,
    }
    checkout = Checkout(tmp_path / "checkout", files, TORCH_PYTHON)
    site = {
        "backend.py": "import os\ndef load():\n    global loaded_in\n    loaded_in = os.getpid()",
        "backend-1.dist-info/METADATA": "Name: backend",
        "backend-1.dist-info/entry_points.txt": "[torch.backends]\nbackend = backend:load",
    }
    checkout.write({f"../site/{path}": content for path, content in site.items()})
    env = {"PYTHONPATH": str(tmp_path / "site"), "DRAWS": str(tmp_path / "draws")}
    checkout.record("--cpu-slots", "1", env=env)
    assert len(set((tmp_path / "draws").read_text().split())) == 2
    for path, digit, expected in (("lib", 1, "compile"), ("lib", 4, "compile"), ("script", 2, "script")):
        with checkout.changed({f"{path}.py": (str(digit), "9")}):
            assert re.findall(r"test_(\w+)", " ".join(checkout.needs(env=env))) == expected.split()


@needs_torch
def test_a_preloaded_library_can_be_loaded_lazily_and_asked_for_its_data(tmp_path):
    lazy = """
        import importlib.util as util, sys
        def test_it():
            spec = util.find_spec("numpy")
            spec.loader = util.LazyLoader(spec.loader)
            sys.modules["numpy"] = module = util.module_from_spec(spec)
            spec.loader.exec_module(module)
            assert module.zeros(1) == 0
            import numpy
    """
    data = f"""
        import pkgutil
        def test_it():
            assert pkgutil.get_data("numpy", "version.py") and {FORKED}
            import numpy
    """
    checkout = Checkout(tmp_path / "checkout", {"test_lazy.py": lazy, "test_data.py": data}, TORCH_PYTHON)
    assert "2 passed" in checkout.test("--all", "--cpu-slots", "1").stdout
