"""Refuses work that cannot fit in memory, before the system kills the process for it."""

import math
import sys
import warnings
from contextlib import suppress

from . import _cgroups

#: Fewer float64 numbers are taken to fit, since reading the limits takes most of a millisecond.
CHECKED_FROM = 2**25


def require(numbers: float, purpose: str, advice: str = "") -> None:
    """Raise MemoryError unless there is room for this many more float64 numbers."""
    if numbers > CHECKED_FROM and 8 * numbers > (free := available()):
        raise MemoryError(
            f"{purpose} needs {8 * numbers / 1e9:.3g} GB, and {free / 1e9:.3g} GB is available."
            f" {advice}".rstrip()
        )


def available() -> float:
    """Bytes that the machine, the container and the process's own limits all allow.

    A limit that cannot be read is unknown, and refuses nothing.
    """
    import psutil  # not at the top, where it would make importing gramian half as slow again

    least = _cgroups.memory_headroom()
    for headroom in _machine_headroom, _rlimit_headroom:
        with suppress(OSError, LookupError, ValueError, RuntimeError, psutil.Error):
            least = min(least, headroom())
    return max(0, least)


def _machine_headroom() -> float:
    import psutil

    with warnings.catch_warnings():  # psutil warns of missing statistics that are not used here
        warnings.filterwarnings("ignore", ".* memory stats couldn't be determined")
        ram, swap = psutil.virtual_memory(), psutil.swap_memory()
    if sys.platform == "darwin":  # which compresses or swaps out all that is not wired, on demand
        return ram.total - ram.wired + swap.free
    return ram.available + swap.free if ram.available else math.inf  # psutil's 0 is "unknown"


def _rlimit_headroom() -> float:
    """What `ulimit -v` and `ulimit -d` leave, which only Linux enforces."""
    least = math.inf
    if sys.platform == "linux":
        import psutil

        process = psutil.Process()
        used = process.memory_info()
        for kind, size in (psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                least = min(least, limit - size)
    return least
