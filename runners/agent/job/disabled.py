"""PyTorch's list of disabled tests, with its own matching rules.

Torch is not given the list itself: torch_npu would read and scan all of it again for each test, while holding a card.
"""

from __future__ import annotations

import json
import re
import sys
from pathlib import Path
from typing import Any

HARNESS = "torch.testing._internal.common_utils"
LARGEST_LIST = 16 << 20
_PLATFORM_FLAGS = {
    "mac": "IS_MACOS",
    "macos": "IS_MACOS",
    "win": "IS_WINDOWS",
    "windows": "IS_WINDOWS",
    "linux": "IS_LINUX",
    "rocm": "TEST_WITH_ROCM",
    "xpu": "TEST_XPU",
    "asan": "TEST_WITH_ASAN",
    "dynamo": "TEST_WITH_TORCHDYNAMO",
    "dynamo_wrapped": "TEST_WITH_TORCHDYNAMO",
    "inductor": "TEST_WITH_TORCHINDUCTOR",
    "slow": "TEST_WITH_SLOW",
}


class DisabledTests:
    def __init__(self, path: str, chip: str) -> None:
        self._path, self._on_910a = path, "910A" in chip or "910P" in chip
        self._by_method: dict[str, list[str]] | None = None

    def _applies(self, platforms: list[str], harness: Any, npu_rules: bool) -> bool:
        if npu_rules:
            return ("A2" if self._on_910a else "910A") not in platforms
        known = [getattr(harness, _PLATFORM_FLAGS[word], False) for word in platforms if word in _PLATFORM_FLAGS]
        return not known or any(known)

    def _read(self) -> bytes:
        with Path(self._path).open("rb") as file:
            text = file.read(LARGEST_LIST + 1)
        if len(text) > LARGEST_LIST:
            raise ValueError(f"it is larger than {LARGEST_LIST >> 20} MB")
        return text

    def by_method(self, text: bytes, harness: Any, npu_rules: bool) -> dict[str, list[str]]:
        """For each method's name, how the names of the classes begin in which it is disabled."""
        by_method: dict[str, list[str]] = {}
        for key, value in json.loads(text.decode("utf-8-sig")).items():
            words = re.split(r" (?=\(__main__)", key) if npu_rules and "__main__" in key else key.split()
            if len(words) > 1 and len(value) > 1 and self._applies(value[1] or [], harness, npu_rules):
                owner = words[1][1:-1].split(".")[-1]
                twin = (
                    owner.replace("PRIVATEUSE1", "NPU")
                    if "PRIVATEUSE1" in owner
                    else owner.replace("NPU", "PRIVATEUSE1")
                )
                by_method.setdefault(words[0], []).extend([owner, twin] if npu_rules else [owner])
        return by_method

    def covers(self, owner: type | None, method: str) -> bool:
        """Only torch's own TestCase obeys the list: not plain functions, nor torch_npu's TestCase."""
        harness = sys.modules.get(HARNESS)
        if not harness or not owner or not issubclass(owner, harness.TestCase):
            return False
        if self._by_method is None:
            try:
                self._by_method = self.by_method(self._read(), harness, "torch_npu.testing" in sys.modules)
            except (OSError, ValueError, TypeError, AttributeError, KeyError, RecursionError) as error:
                raise ValueError(f"The list of disabled tests cannot be read: {error}") from None
        names = {method, harness.remove_device_and_dtype_suffixes(method)}
        return any(owner.__name__.startswith(prefix) for name in names for prefix in self._by_method.get(name, ()))
