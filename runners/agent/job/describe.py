"""Prints what the runner must know of an interpreter."""

import json
import os
import platform
import sys
from importlib.util import find_spec

if __name__ == "__main__":
    facts = {
        "executable": sys.executable,
        "python": platform.python_version(),
        "machine": platform.machine(),
        "prefixes": [sys.prefix, sys.base_prefix, sys.base_exec_prefix],
        "path": sys.path[1:],
        "modules": [name for name in ("pytest", "torch_npu") if find_spec(name)],
        "variables": dict(os.environ),
    }
    print("\n" + json.dumps(facts))
