"""The process that compares. It starts for each change, so it imports only the standard library."""

import json
import marshal
import resource
import sys

from runners.edited_tests import find_test_edits
from runners.footprints.sources import changed_functions

FUNCTIONS = {"functions": changed_functions, "tests": find_test_edits}


def main() -> None:
    seconds, memory, function_name, pairs = marshal.loads(sys.stdin.buffer.read())
    for kind, most in ((resource.RLIMIT_CPU, seconds), (resource.RLIMIT_DATA, memory), (resource.RLIMIT_CORE, 0)):
        lowest = min({most, *resource.getrlimit(kind)} - {resource.RLIM_INFINITY})
        resource.setrlimit(kind, (lowest, lowest))
    for old, new in pairs:
        print(json.dumps(FUNCTIONS[function_name](old, new), default=sorted), flush=True)
