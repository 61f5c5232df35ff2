"""Which of the day, the week and the year a series repeats, and in which harmonics.

Each harmonic is tested in the periodogram of the series' changes, against the frequencies around
it. The changes are free of the trend, whose power would hide a season's.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from .._kernels.clock import clock_changes, on_the_clock
from .._types import Array, Indices

#: The days in each cycle, and the highest harmonic that is tried. The year's stop short of a week.
_CYCLES = {"daily": (1.0, 48), "weekly": (7.0, 168), "yearly": (365.2425, 26)}
#: A cycle of fewer typical steps than this cannot be seen. It is two, less an allowance.
_STEPS_IN_A_CYCLE = 1.9
#: The chance of finding a season that is not there. A fit then gives it little variance.
_FALSE_ALARM = 0.1
#: The share of the changes at each end that a robust test clips.
_CLIPPED = 0.05
#: Fewer whole cycles than this cannot rule a season out.
_CYCLES_FOR_A_TEST = 3
#: A season has its first harmonics, and each other whose p-value is below this.
_FIRST_HARMONICS, _P_VALUE_OF_A_HARMONIC = 6, 0.05
#: The most harmonics of all the seasons, which leave room for the trend in `StateSpace`'s state.
_MOST_HARMONICS = 60
#: How many other frequencies a harmonic is compared with.
_NEIGHBORS = 16
#: An even grid has at most so many steps for each date.
_STEPS_FOR_A_DATE = 8


class Season(NamedTuple):
    """The arguments of a `Seasonal` kernel, with a name for the print."""

    name: str
    period: float
    harmonics: tuple[int, ...]
    zone: str | None


def typical_step(dates: Array) -> float:
    """The step of an even grid through two or more rising dates, some of which may be missing."""
    gaps = np.diff(dates)
    steps = min(np.round(gaps / np.median(gaps)).sum(), _STEPS_FOR_A_DATE * len(gaps))
    return float((dates[-1] - dates[0]) / steps)


def find_seasons(dates: Array, y: Array, zone: str | None) -> list[Season]:
    """The seasons of the values y (n, t) at rising dates, which are in days."""
    zone = _zone_with_changes(zone)
    clock, gaps = on_the_clock(dates, zone), np.diff(dates)
    harmonics: list[tuple[float, str, int]] = []
    for name, (period, highest) in _CYCLES.items():
        if not _STEPS_IN_A_CYCLE * np.median(gaps) < period < dates[-1] - dates[0]:
            continue
        # A long gap would blur the periodogram, and taking whole cycles out of it moves no phase.
        skipped = period * np.cumsum(np.r_[0, np.ceil(gaps / period) - 1])
        step = typical_step(dates - skipped)
        # Months differ in length, so the highest harmonic may fall just short of two steps.
        orders = np.arange(1, min(math.floor(period / step / 2 + 0.05), highest) + 1)
        orders = orders[orders % 7 > 0] if name == "weekly" else orders  # the day has the others
        if len(orders):
            sizes = _harmonic_sizes(_changes(clock - skipped, y, step), period / step, orders)
            harmonics += [(size, name, order) for order, size in sizes.items()]
    kept = sorted(harmonics, reverse=True)[:_MOST_HARMONICS]
    return [
        Season(name, period, chosen, None if name == "yearly" else zone)
        for name, (period, _) in _CYCLES.items()
        if (chosen := tuple(sorted(order for _, cycle, order in kept if cycle == name)))
    ]


def _changes(clock: Array, y: Array, step: float) -> Array:
    """(2, t, steps): each column's changes on an even grid, as they are and clipped.

    One gross error would hide a season, and clipping a peak would hide its harmonics.
    """
    clock = np.maximum.accumulate(clock)
    grid = clock[-1] - step * np.arange(round((clock[-1] - clock[0]) / step), -1, -1)
    changes = np.diff([np.interp(grid, clock, column) for column in y.T])
    changes /= np.abs(changes).max(axis=1, keepdims=True).clip(np.finfo(float).tiny)
    limits = np.quantile(changes, [_CLIPPED, 1 - _CLIPPED], axis=1, keepdims=True)
    return np.array([changes, changes.clip(*limits)])


def _harmonic_sizes(changes: Array, steps: float, orders: Indices) -> dict[int, float]:
    """The squared amplitude of each harmonic that is wanted, for a cycle of so many steps.

    The first harmonics count as infinite. None is wanted if no version of the `changes`
    (versions, t, n) shows a season.
    """
    cycles = max(int(changes.shape[-1] / steps), 1)
    first = dict.fromkeys(orders[:_FIRST_HARMONICS].tolist(), math.inf)
    if cycles == 1:
        return first
    # Over whole cycles, each harmonic falls on one frequency of the periodogram.
    recent = changes[..., -round(cycles * steps) :]
    power = np.square(np.abs(np.fft.rfft(recent))).sum(axis=1)
    others = np.flatnonzero(np.arange(power.shape[1]) % cycles)
    count, places = min(_NEIGHBORS, len(others)), np.minimum(orders * cycles, power.shape[1] - 1)
    starts = np.clip(np.searchsorted(others, places) - count // 2, 0, len(others) - count)
    background = power[:, others[starts[:, None] + np.arange(count)]].sum(axis=2)
    background += np.finfo(float).eps * recent.size**2  # what rounding leaves of even changes
    p_values = (1 + (power[:, places] / background).max(axis=0)) ** -count  # by Fisher's F
    # The harmonics share the chance of a false alarm, of which the first have the most.
    ranks = np.arange(1, len(orders) + 1)
    if cycles >= _CYCLES_FOR_A_TEST and (p_values * ranks * (ranks + 1)).min() > _FALSE_ALARM:
        return {}
    sizes = power[0, places] / np.square(recent.shape[-1] * np.sin(math.pi * orders / steps))
    wanted = p_values < _P_VALUE_OF_A_HARMONIC
    return dict(zip(orders[wanted].tolist(), sizes[wanted].tolist(), strict=True)) | first


def _zone_with_changes(zone: str | None) -> str | None:
    """The zone, if this system knows of changes in its clock. A fixed offset has none."""
    try:
        return zone if zone and clock_changes(zone) else None
    except ValueError:
        return None
