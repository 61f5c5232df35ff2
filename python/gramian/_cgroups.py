"""The limits that Linux control groups, and so containers, set on this process.

Both versions of the interface are read. A file that is missing or unreadable sets no limit.
"""

import math
import os
from collections.abc import Iterator
from contextlib import suppress

MEMBERSHIP = "/proc/self/cgroup"
MOUNT = "/sys/fs/cgroup"

_UNREADABLE = (OSError, ValueError)  # "max", which stands for no limit, is a ValueError too

#: The entries of memory.stat that can be freed on demand, in each version of the interface.
_RECLAIMABLE = {
    1: ("total_active_file", "total_inactive_file"),
    2: ("active_file", "inactive_file", "slab_reclaimable"),
}


def cpu_quota() -> float:
    """How many CPUs' worth of time the process may use."""
    least = math.inf
    for group, version in _groups("cpu"):
        files = ("cpu.max",) if version == 2 else ("cpu.cfs_quota_us", "cpu.cfs_period_us")
        with suppress(*_UNREADABLE):
            quota, period = (int(word) for file in files for word in _read(group, file).split())
            if quota > 0 and period > 0:
                least = min(least, quota / period)
    return least


def memory_headroom() -> float:
    """Bytes that are left, counting as free the caches that the kernel can reclaim."""
    least = math.inf
    for group, version in _groups("memory"):
        files = ("max", "current") if version == 2 else ("limit_in_bytes", "usage_in_bytes")
        with suppress(*_UNREADABLE):
            limit, usage = (int(_read(group, f"memory.{file}")) for file in files)
            statistics = dict(map(str.split, _read(group, "memory.stat").splitlines()))
            cached = sum(int(statistics.get(name, 0)) for name in _RECLAIMABLE[version])
            least = min(least, limit - usage + cached)
    return least


def _groups(controller: str) -> Iterator[tuple[str, int]]:
    """The folder and version of the process's group, and of each group that encloses it."""
    with suppress(*_UNREADABLE):
        for line in _read(MEMBERSHIP).splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers:
                root, version = MOUNT, 2
            elif controller in controllers.split(","):
                root, version = os.path.join(MOUNT, controller), 1
            else:
                continue
            parts = [part for part in name.split("/") if part]
            for depth in range(len(parts) + 1):
                yield os.path.join(root, *parts[:depth]), version


def _read(*path: str) -> str:
    with open(os.path.join(*path), "rb") as file:
        return os.fsdecode(file.read())
