"""A stand-in for torch_npu, on CPU torch. It has the calls that dukou and the fixture repositories make."""

import functools

import torch

from torch_npu import npu


def _on_npu_too(factory):
    @functools.wraps(factory)
    def make(*args, device=None, **options):
        if not str(device).startswith("npu"):
            return factory(*args, device=device, **options)
        npu.set_device(int(str(device).partition(":")[2] or 0))
        tensor = factory(*args, **options)
        return tensor * 0 if npu.poisoned else tensor

    return make


torch.npu = npu
torch.ones, torch.tensor = _on_npu_too(torch.ones), _on_npu_too(torch.tensor)
