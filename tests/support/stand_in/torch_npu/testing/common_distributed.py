import functools

import torch


def skipIfUnsupportMultiNPU(npu_number_needed):
    def decorate(test):
        @functools.wraps(test)
        def guarded(self):
            if torch.npu.device_count() < npu_number_needed:
                self.skipTest(f"Multi-NPU {npu_number_needed} condition not satisfied")
            test(self)

        return guarded

    return decorate
