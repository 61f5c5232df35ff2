"""Refuses work that cannot fit in memory, before the system kills the process for it."""

import math
import sys
import warnings
from contextlib import suppress

from . import _cgroups

#: The limits are read once for this many float64 numbers, since that takes most of a millisecond.
CHECKED_FROM = 2**25

#: The numbers asked for since the limits were last read, and the room that was left then.
_unchecked, _last_room = 0.0, math.inf


def require(numbers: float, purpose: str, advice: str = "") -> None:
    """Raise MemoryError unless there is room for this many more float64 numbers.

    Small requests are added up, so that a series of them cannot fill the memory unchecked.
    """
    global _unchecked, _last_room
    _unchecked += numbers
    if _unchecked <= min(CHECKED_FROM, _last_room):
        return
    free = available()
    if 8 * numbers > free:
        raise MemoryError(
            f"{purpose} needs {8 * numbers / 1e9:.3g} GB, and {free / 1e9:.3g} GB is available."
            f" {advice}".rstrip()
        )
    _unchecked, _last_room = 0.0, free / 8 - numbers


def available() -> float:
    """Bytes that the machine, the container and the process's own limits all allow.

    A limit that cannot be read is unknown, and refuses nothing.
    """
    least = _cgroups.memory_headroom()
    for headroom in _machine_headroom, _rlimit_headroom:
        with _ignoring_unreadable():
            least = min(least, headroom())
    return max(0, least)


def _ignoring_unreadable() -> suppress:
    import psutil  # not at the top, where it would make importing gramian half as slow again

    return suppress(OSError, LookupError, ValueError, RuntimeError, psutil.Error)


def _machine_headroom() -> float:
    import psutil

    swap = 0
    with warnings.catch_warnings():  # psutil warns of missing statistics that are not used here
        warnings.filterwarnings("ignore", ".* memory stats couldn't be determined")
        ram = psutil.virtual_memory()
        with _ignoring_unreadable():  # as on Windows without its performance counters
            swap = psutil.swap_memory().free
    if sys.platform == "darwin":  # which compresses or swaps out all that is not wired, on demand
        return ram.total - ram.wired + swap
    return ram.available + swap if ram.available else math.inf  # psutil's 0 is "unknown"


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
