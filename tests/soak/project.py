"""The repository under soak: who owns what, and what each test depends on. People and the oracle both go by this.

A unit has a load, a limit, and a margin that it shares with its area. Its test passes if load and margin fit the
limit. Each of these files holds a number and a stamp that no other change has, and the test logs those that it saw.
"""

import re
from dataclasses import dataclass
from pathlib import Path

import yaml

REPO = "Ascend/gym"
RULES = ".infra/dukou.yaml"
METHODS = {"master": "squash", "v2": "squash", "v3": "merge", "v4": "rebase"}
AUTHORS = ("mei", "kai", "yan", "lin")
UNSIGNED = "stranger"
OPERATOR = "operator"
LGTMS_NEEDED = 2
LOAD, LIMIT, MARGIN = 10, 100, 0


@dataclass(frozen=True)
class Module:
    committer: str
    reviewers: tuple[str, ...]

    @property
    def people(self):
        return {self.committer, *self.reviewers}


ROOT = "."
MODULES = {
    ROOT: Module("wei", ("lin", "zhao")),
    "ops": Module("chen", ("lin", "sun")),
    "nn": Module("wei", ("lin", "zhao")),
    "io": Module("wei", ("sun", "zhao")),
}
OWNERS = set().union(*(module.people for module in MODULES.values()))
AREAS = tuple(name for name in MODULES if name != ROOT)


@dataclass(frozen=True)
class Unit:
    area: str
    name: str

    @property
    def test(self):
        return f"tests/{self.area}/test_{self.name}.py"

    @property
    def load(self):
        return f"src/{self.area}/{self.name}/load.py"

    @property
    def limit(self):
        return f"src/{self.area}/{self.name}/limit.txt"

    @property
    def margin(self):
        return f"src/{self.area}/margin.py"

    @property
    def inputs(self):
        return self.load, self.margin, self.limit


UNITS = tuple(Unit(area, name) for area in AREAS for name in ("a", "b", "c"))
EXCUSE_AREAS = ("legacy", "contrib")
EXCUSE_UNITS = tuple(Unit(area, name) for area in EXCUSE_AREAS for name in ("broken", "flaky", "dependent", "stable"))
"""From the first commit, their tests always fail, fail every third run, import a package, or simply pass."""
ALL_UNITS = UNITS + EXCUSE_UNITS

TEST = """\
import unittest

import witness
from src.{area} import margin
from src.{area}.{name} import load


class Fit(unittest.TestCase):
    def test_fits(self):
        with open("{limit}") as limit:
            failure = witness.record_run("{test}", load.value(), margin.value(), limit.read().strip())
        witness.run_step(1, failure)
        witness.run_step(2, failure)


if __name__ == "__main__":
    unittest.main()
"""
WITNESS = Path(__file__).with_name("witness.py").read_text()
PYTEST_INI = "[pytest]\naddopts = --import-mode=importlib\n"


def module_of(path):
    top, _, rest = path.partition("/")
    area = rest.partition("/")[0]
    return area if top in ("src", "docs") and area in AREAS else ROOT


def written(path, number, stamp):
    """Any two changes to one file conflict, since they change the same line."""
    return f'def value():\n    return "{number} {stamp}"\n' if path.endswith(".py") else f"{number} {stamp}\n"


def value_in(text):
    return re.search(r"\d+ [\w-]+", text)[0]


def rules(test_log, modules=MODULES):
    tests = {
        "socs": ["cpu"],
        # Importing pytest costs more than all the rest of a job, so only two areas' tests pay for it.
        "style": "script",
        "overrides": {
            f"tests/{area}/**": {"style": "pytest", "args": ["-p", "no:cacheprovider", "--assert=plain"]}
            for area in ("ops", "contrib")
        },
        "env": {"SOAK_LOG": str(test_log), "PYTHONPATH": "{root}", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        "map": {
            "src/{area}/{unit}/**": ["tests/{area}/test_{unit}.py"],
            "src/{area}/margin.py": ["tests/{area}/test_*.py"],
        },
    }
    listed = [
        {
            "paths": [ROOT] if name == ROOT else [f"src/{name}", f"docs/{name}"],
            "committers": [module.committer],
            "reviewers": list(module.reviewers),
        }
        for name, module in modules.items()
    ]
    return yaml.safe_dump(
        {
            "modules": listed,
            "lgtm_need_nums": LGTMS_NEEDED,
            "trusted_authors": list(AUTHORS),
            "branches": {branch: {"default_merge_method": method} for branch, method in METHODS.items()},
            "tests": tests,
        }
    )


def first_files(test_log):
    files = {RULES: rules(test_log), "witness.py": WITNESS, "pytest.ini": PYTEST_INI}
    for unit in ALL_UNITS:
        files[unit.test] = TEST.format(area=unit.area, name=unit.name, limit=unit.limit, test=unit.test)
        files |= {path: written(path, n, "first") for path, n in zip(unit.inputs, (LOAD, MARGIN, LIMIT), strict=True)}
    return files
