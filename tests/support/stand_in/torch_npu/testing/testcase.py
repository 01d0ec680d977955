import unittest

import torch


class TestCase(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        torch.npu.set_device(0)


def run_tests():
    unittest.main()
