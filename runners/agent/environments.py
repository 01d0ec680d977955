"""The named environments that a runner offers: an interpreter, and what CANN's scripts set for it."""

import json
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from runners.agent.errors import SetupError
from runners.agent.programs import output_of
from runners.planning import digest
from runners.protocol import Platform

JOB_CODE = Path(__file__).with_name("job")
SEARCH_PATHS = ("PATH", "LD_LIBRARY_PATH", "PYTHONPATH")
INHERITED = re.compile(rf"{'|'.join(SEARCH_PATHS)}|(ASCEND|ATB|TOOLCHAIN)_(\w+_)?(HOME|PATH)")
SCRIPT_FAILED = 97
SOURCE_AND_DESCRIBE = f"""
dukou_python=$1 dukou_describe=$2 dukou_scripts=("${{@:3}}"); set --
for dukou_script in "${{dukou_scripts[@]}}"; do
    . "$dukou_script" || {{ echo "$dukou_script ended with status $?"; exit {SCRIPT_FAILED}; }}
done
exec "$dukou_python" -s "$dukou_describe"
"""
SHOWN = ("torch", "torch_npu")


def _cann_version(home: str | None) -> str:
    if not home:
        return ""
    records = (path.read_text(errors="replace") for path in Path(home).glob("*/ascend_toolkit_install.info"))
    found = re.search(r"^version=(\S+)", "\n".join(records), re.MULTILINE)
    return found[1] if found else Path(home).resolve().name


def _find_toolkit_root(path: Path) -> Path:
    """CANN's `latest` is a directory of symbolic links into its sibling directories. Any other `path` is returned."""
    if path.name != "latest" or path.is_symlink() or not os.access(path, os.R_OK | os.X_OK) or not path.is_dir():
        return path
    directory = path.resolve()
    targets = (entry.resolve() for entry in path.iterdir())
    links_to_sibling = any(directory.parent in target.parents and directory not in target.parents for target in targets)
    return path.parent if links_to_sibling else path


@dataclass(frozen=True, slots=True)
class Environment:
    python: str
    version: str
    machine: str
    prefixes: tuple[str, ...]
    import_path: tuple[str, ...]
    variables: Mapping[str, str]
    has_torch_npu: bool

    @classmethod
    async def load(cls, python: str, scripts: Sequence[Path] = (), *, personal: bool = False) -> Self:
        """Unless it is `personal`, only search paths get through from our environment, so a job sees no secret."""
        if not (found := shutil.which(python)):
            raise SetupError(f"There is no interpreter at {python}. Give the path of a Python that has pytest.")
        for script in scripts:
            if not script.is_file():
                raise SetupError(f"There is no file {script}. Give the path of CANN's set_env.sh.")
        inherited = {name: value for name, value in os.environ.items() if personal or INHERITED.fullmatch(name)}
        paths = (Path(found), JOB_CODE / "describe.py", *scripts)
        command = ["bash", "-c", SOURCE_AND_DESCRIBE, "bash", *(str(path.absolute()) for path in paths)]
        code, output = await output_of(list(map(str, paths)) if personal else command, 60, inherited)
        if code == SCRIPT_FAILED:
            raise SetupError(f"A script for {python} failed: {output.strip()[-500:]}. Mend it, or name another.")
        if code or not output.endswith("}\n"):
            raise SetupError(f"{python} did not start as Python 3.9 or later: {output.strip()[-500:]}")
        facts = json.loads(output.splitlines()[-1])
        if tuple(map(int, facts["python"].split(".")[:2])) < (3, 9):
            raise SetupError(f"{python} is Python {facts['python']}. Jobs need 3.9 or later.")
        if "pytest" not in facts["modules"]:
            raise SetupError(f"{python} has no pytest. Run: {python} -m pip install pytest")
        variables = {
            n: v for n, v in facts["variables"].items() if n not in ("PWD", "OLDPWD", "SHLVL", "_", "LC_CTYPE")
        }
        variables["PATH"] = os.pathsep.join([str(Path(facts["executable"]).parent), variables.get("PATH", os.defpath)])
        return cls(
            python=facts["executable"],
            version=facts["python"],
            machine=facts["machine"],
            prefixes=tuple(facts["prefixes"]),
            import_path=tuple(facts["path"]),
            variables=variables,
            has_torch_npu="torch_npu" in facts["modules"],
        )

    def platform(self) -> Platform:
        """Read afresh each time, so that an upgrade under a running runner is noticed."""
        names = (path.stem for folder in self.import_path for path in Path(folder).glob("*.*-info"))
        installed = sorted({name.lower() for name in names})
        versions = {"Python": self.version, "CANN": _cann_version(self.variables.get("ASCEND_HOME_PATH"))}
        versions |= {name: version for name, _, version in (each.partition("-") for each in installed) if name in SHOWN}
        versions = {name: version[:100] for name, version in versions.items() if version}
        language = self.version.rpartition(".")[0]
        return Platform(
            fingerprint=digest(self.machine, versions, installed),
            abi=digest(self.machine, language, versions.get("torch"), versions.get("CANN")),
            versions=versions,
        )

    def folders(self) -> list[Path]:
        """What a job must be able to read. Editable installs are left out: their checkouts may hold secrets."""
        named = (name for name in self.variables if name != "PATH" and INHERITED.fullmatch(name))
        listed = (entry for name in named for entry in self.variables[name].split(os.pathsep))
        paths = [Path(os.path.normpath(entry)) for entry in (*self.prefixes, *listed) if entry.startswith("/")]
        paths += [_find_toolkit_root(path) for path in paths]
        return [Path(self.python), *(path for path in set(paths) if path.is_dir() and path.resolve().name)]
