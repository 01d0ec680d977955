"""Holding a real process to a little more memory and processor time than it has used so far."""

import math
import resource

import psutil


def cap(pid, megabytes=200, cpu_seconds=20):
    """Past the first its allocations fail, and past the second the kernel ends it. Its new children get the same."""
    process = psutil.Process(pid)
    memory = process.memory_info().data + (megabytes << 20)
    seconds = math.ceil(sum(process.cpu_times()[:2])) + cpu_seconds
    process.rlimit(resource.RLIMIT_DATA, (memory, memory))
    process.rlimit(resource.RLIMIT_CPU, (seconds, seconds))
