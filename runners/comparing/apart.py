"""Starting the comparer, and taking as many answers as it gives."""

import json
import marshal
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from runners.footprints.diff import changed_parts
from runners.footprints.model import EVERYTHING

CPU_SECONDS = 10
MEMORY_BYTES = 512 << 20
_START = "import sys; sys.path.append(sys.argv[1]); from runners.comparing.comparer import main; main()"


def _run_comparer(function_name: str, versions: Mapping[str, tuple[bytes, bytes]]) -> dict[str, Any]:
    """Return the answer for each path that the comparer reached within its limits."""
    if not versions:
        return {}
    command = [sys.executable, "-ISc", _START, str(Path(__file__).parents[2])]
    request = marshal.dumps((CPU_SECONDS, MEMORY_BYTES, function_name, list(versions.values())))
    answers = subprocess.run(command, input=request, stdout=subprocess.PIPE, check=False).stdout.split(b"\n")[:-1]
    return dict(zip(versions, map(json.loads, answers), strict=False))


def compare_apart(versions: Mapping[str, tuple[bytes, bytes]]) -> dict[str, frozenset[str]]:
    """`changed_parts` for each path. A source that the comparer did not get to has changed throughout."""
    sources = {path: pair for path, pair in versions.items() if path.endswith(".py")}
    parts = {path: changed_parts(path, *pair) for path, pair in versions.items() if path not in sources}
    parts |= {path: frozenset(names) for path, names in _run_comparer("functions", sources).items()}
    return {path: parts.get(path, frozenset([EVERYTHING])) for path in versions}


def find_test_edits_apart(versions: Mapping[str, tuple[bytes, bytes]]) -> dict[str, dict[str, bool]]:
    """Return `find_test_edits` for each path for which it has a result."""
    return {path: edits for path, edits in _run_comparer("tests", versions).items() if edits is not None}
