"""Every benchmark, each in a process of its own."""

import pkgutil
import subprocess
import sys
import time

import benchmarks

failed = []
for module in pkgutil.iter_modules(benchmarks.__path__):
    if not module.name.startswith("_") and not module.ispkg:
        print(f"\n== python -m benchmarks.{module.name}", flush=True)
        began = time.monotonic()
        if subprocess.run([sys.executable, "-m", f"benchmarks.{module.name}"], check=False).returncode:
            failed.append(module.name)
        print(f"({time.monotonic() - began:.0f} s)", flush=True)
sys.exit(f"These failed: {', '.join(failed)}" if failed else None)
