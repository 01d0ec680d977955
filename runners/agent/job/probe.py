"""Tries each visible NPU, and prints what it found as one line of JSON."""

from __future__ import annotations

import json
from typing import Any


def _try(torch: Any, index: int) -> dict[str, Any]:
    try:
        torch.npu.set_device(index)
        total = torch.ones(4, device=f"npu:{index}").sum().item()
        free, size = torch.npu.mem_get_info(index)
        return {"name": torch.npu.get_device_name(index), "total": total, "free": free, "size": size}
    except Exception as error:
        return {"error": f"{type(error).__name__}: {error}"}


def main() -> None:
    import torch
    import torch_npu

    found = [_try(torch, index) for index in range(torch_npu.npu.device_count())]
    print("\ndukou-probe " + json.dumps(found), flush=True)


if __name__ == "__main__":
    main()
