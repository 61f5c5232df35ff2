"""Dates as days since 1970-01-01 UTC, and durations as days."""

import datetime
from typing import Any

import numpy as np

from .._types import Array
from .holders import Values

_SECONDS_PER_DAY = 86_400
_TICKS_PER_DAY = {"D": 1, "h": 24, "m": 24 * 60} | {
    unit: _SECONDS_PER_DAY * 1000**power
    for power, unit in enumerate(["s", "ms", "us", "ns", "ps", "fs", "as"])
}
_EPOCH = datetime.datetime(1970, 1, 1)
_UTC_EPOCH = _EPOCH.replace(tzinfo=datetime.timezone.utc)
_MICROSECOND = datetime.timedelta(microseconds=1)


def array_in_days(values: Values, name: str) -> Array:
    """An array of datetime64 or timedelta64, without NaT, in days."""
    ticks, step, per_day = _ticks(values, name)
    if step > 1 or per_day > 2**53:  # Python's integers neither overflow nor round
        ticks = ticks.astype(object) * step
    return np.asarray(_divide(ticks, per_day), np.float64)


def scalar_in_days(item: Any, name: str) -> float:
    """One date or duration in days. A period counts from its start, as NumPy's months do."""
    if type(item).__name__ == "Period":
        item = item.start_time
    item = getattr(item, "asm8", item)  # pandas' scalars as NumPy's: in UTC, with nanoseconds
    if isinstance(item, np.generic):
        ticks, step, per_day = _ticks(item, name)
        return float(_divide(int(ticks) * step, per_day))
    if isinstance(item, datetime.datetime):
        item = item - (_EPOCH if item.utcoffset() is None else _UTC_EPOCH)
    elif isinstance(item, datetime.date):
        item = item - _EPOCH.date()
    return float(_divide(item // _MICROSECOND, _TICKS_PER_DAY["us"]))


def _ticks(values: Any, name: str) -> tuple[Any, int, int]:
    """Integers, a step and a divisor, such that the days are integers * step / divisor."""
    unit, step = np.datetime_data(values.dtype)
    if unit == "W":
        unit, step = "D", 7 * step
    elif unit not in _TICKS_PER_DAY:
        if values.dtype.kind == "m":
            raise TypeError(
                f"{name} holds durations of type {values.dtype}, which have no fixed length in"
                " days. Give them in weeks or a shorter unit"
            )
        values, unit, step = values.astype("datetime64[D]"), "D", 1
    return values.astype(np.int64), step, _TICKS_PER_DAY[unit]


def _divide(ticks: Any, per_day: int) -> Any:
    """Whole days plus a correctly rounded fraction, neither of which depends on the resolution."""
    size = abs(ticks)
    return (size // per_day + size % per_day / per_day) * (1 - 2 * (ticks < 0))
