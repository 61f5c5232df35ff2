"""The times at which a time zone's clock is put forward or back."""

from __future__ import annotations

from bisect import bisect_left
from datetime import datetime, timedelta, timezone
from functools import lru_cache
from itertools import pairwise
from zoneinfo import ZoneInfo

import numpy as np

from .._types import Array

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_MINUTES_A_DAY = 24 * 60
#: Minutes since the epoch at which the offset is probed: each fortnight from 1900 to 2100.
_PROBES = range(-25_567 * _MINUTES_A_DAY, 47_482 * _MINUTES_A_DAY, 14 * _MINUTES_A_DAY)


def on_the_clock(dates: Array, zone: str | None) -> Array:
    """Dates in days, each moved by the offset that the zone's clock then had."""
    if zone is None:
        return dates
    changes, offsets = np.array([(-np.inf, 0), *clock_changes(zone)]).T
    return np.asarray(dates + offsets[np.searchsorted(changes, dates, "right") - 1])


@lru_cache(maxsize=16)
def clock_changes(zone: str) -> tuple[tuple[float, float], ...]:
    """Each time at which the clock changes, with how far it is from then on ahead of where it was
    in 1900. Both are in days, and the time counts from 1970-01-01 UTC.
    """
    try:
        rules = ZoneInfo(zone)
    except (LookupError, OSError, TypeError, ValueError):
        raise ValueError(
            f"zone must name a time zone that this system knows, such as 'Europe/London', not"
            f" {zone!r:.60}"
        ) from None

    def offset(minute: int) -> float:
        ahead = (_EPOCH + timedelta(minutes=minute)).astimezone(rules).utcoffset()
        return (ahead or timedelta()) / timedelta(days=1)

    def change_within(minutes: range) -> float:
        before = offset(minutes[0])
        minute = minutes[bisect_left(minutes, True, key=lambda later: offset(later) != before)]
        # Half a second early, so that a date at the very change is past it however it was rounded.
        return (minute - 1 / 120) / _MINUTES_A_DAY

    probes = [(minute, offset(minute)) for minute in _PROBES]
    return tuple(
        (change_within(range(start, end + 1)), after - probes[0][1])
        for (start, before), (end, after) in pairwise(probes)
        if before != after
    )
