import functools

import torch


class SupportedDevices:
    def __init__(self, supported_devices):
        self.supported_devices = supported_devices

    def __call__(self, test):
        @functools.wraps(test)
        def guarded(case):
            if not (name := torch.npu.get_device_name(0)).startswith(tuple(self.supported_devices)):
                case.skipTest(f"Only run on {self.supported_devices!r}, current device is {name}.")
            test(case)

        return guarded
