"""Refuses work that cannot fit in memory, before the system kills the process for it."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathlib import Path

_WORTH_ASKING = 2**25  # numbers; reading the limits takes a fraction of a millisecond


def require(numbers: float, purpose: str, advice: str = "") -> None:
    """Raise MemoryError unless there is room for this many more float64 numbers."""
    if numbers > _WORTH_ASKING and 8 * numbers > (free := available()):
        raise MemoryError(
            f"{purpose} needs {8 * numbers / 1e9:.3g} GB, and {free / 1e9:.3g} GB is available."
            f" {advice}".rstrip()
        )


def available() -> float:
    """Bytes that the machine, the container and the process's own limits all allow.

    Only Linux grants memory that it does not have, so elsewhere the allocation itself fails.
    """
    return (
        max(0, min(_linux_headrooms(), default=math.inf)) if sys.platform == "linux" else math.inf
    )


def _fields(path: Path) -> dict[str, int]:
    rows = (line.split() for line in path.read_text().splitlines()) if path.exists() else ()
    return {row[0]: int(row[1]) for row in rows if len(row) > 1 and row[1].isdigit()}


def _linux_headrooms() -> Iterator[float]:
    import resource
    from pathlib import Path

    machine, process = _fields(Path("/proc/meminfo")), _fields(Path("/proc/self/status"))
    if not machine:
        return
    yield 1024 * (machine["MemAvailable:"] + machine["SwapFree:"])
    for kind, used in (resource.RLIMIT_AS, "VmSize:"), (resource.RLIMIT_DATA, "VmData:"):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            yield limit - 1024 * process[used]
    yield from cgroup_headrooms(Path("/proc/self/cgroup"), Path("/sys/fs/cgroup"))


def cgroup_headrooms(membership: Path, mount: Path) -> Iterator[float]:
    """What each enclosing control group has left, counting cached files as free."""
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, name = line.split(":", 2)
        if not controllers:
            root, files = mount, ("memory.max", "memory.current")
        elif "memory" in controllers.split(","):
            root, files = mount / "memory", ("memory.limit_in_bytes", "memory.usage_in_bytes")
        else:
            continue
        parts = name.strip("/").split("/")
        for folder in {root.joinpath(*parts[:depth]) for depth in range(len(parts) + 1)}:
            limit, usage = (folder / file for file in files)
            if limit.exists() and (text := limit.read_text().strip()).isdigit():
                stat = _fields(folder / "memory.stat")
                kinds = ("active_file", "inactive_file")
                cached = sum(stat.get(f"total_{kind}", stat.get(kind, 0)) for kind in kinds)
                yield int(text) - int(usage.read_text()) + cached
