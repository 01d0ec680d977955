"""Starts the recorder in a Python that a test has started, and then steps aside for any other sitecustomize."""

import sys

_here = __file__.rpartition("/")[0]
_kit, _package, _ = _here.rsplit("/", 2)
_others = [entry for entry in sys.path if entry != _here]
sys.path.insert(0, _kit)
try:  # noqa: SIM105 (contextlib is slow to import)
    __import__(_package + ".recorder").recorder.record_subprocess()
except Exception:
    # The kernel still reports the files that this process opens.
    pass
sys.path[:] = _others
del sys.modules["sitecustomize"]
# If there is no other, `site` expects and ignores the error.
__import__("sitecustomize")
