"""A stand-in for npu-smi: `npu_smi.py DEVICES info [-m]`, for a folder of the files that `torch_npu.npu` reads."""

import json
import sys
from pathlib import Path

devices = {int(node.name[-1]): json.loads(node.read_text()) for node in sorted(Path(sys.argv[1]).glob("davinci[0-9]"))}
if "-m" in sys.argv:
    print("NPU ID  Chip ID  Chip Logic ID  Chip Name")
    for logic, (card, state) in enumerate(devices.items()):
        print(card, 0, logic, state["name"])
else:
    print("| NPU Name | Health | Power(W) |\n| Chip | Bus-Id | AICore(%) |")
    for card, state in devices.items():
        print(f"| {card} {state['name'].removeprefix('Ascend')} | {state.get('health', 'OK')} | 90 |\n| 0 | NA | 0 |")
    print("| NPU Chip | Process id | Process name |")
    for card, state in devices.items():
        if state.get("process"):
            print(f"| {card} 0 | {state['process']} | python |")
