"""Each device is a file named like its node, which holds its state as JSON."""

import json
import os
from pathlib import Path

MEMORY = 64 << 30
poisoned = _initialized = False


def nodes():
    """The visible devices. A sandbox hides the host's folder, and has the leased nodes in /dev."""
    folder = Path(os.environ["STAND_IN_DEVICES"])
    present = sorted((folder if folder.is_dir() else Path("/dev")).glob("davinci[0-9]"))
    ids = [int(word) for word in os.environ["ASCEND_RT_VISIBLE_DEVICES"].split(",") if word]
    return [present[number] for number in ids if number < len(present)] if ids == sorted(set(ids)) else []


def _state(index):
    if index >= device_count():
        raise RuntimeError("NPU function error: aclrtSetDevice, error code is 107001")
    return json.loads(nodes()[index].read_text())


def device_count():
    return len(nodes())


def is_available():
    return device_count() > 0


def is_initialized():
    return _initialized


def set_device(device):
    global _initialized
    if _state(device).get("sick"):
        raise RuntimeError("NPU function error: aclrtSetDevice, error code is 507033")
    _initialized = True


def get_device_name(device_name=0):
    state = _state(device_name)
    return state.get("torch_name", state["name"])


def get_soc_version():
    return {"Ascend950": 260, "Ascend960": 270}.get(get_device_name()[:9], 223)


def mem_get_info(device=0):
    return MEMORY // 10 if _state(device).get("memory_held") else MEMORY, MEMORY
