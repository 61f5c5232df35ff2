"""Recognises points on a rectilinear grid, in any order, with cells masked out or repeated."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._types import EPS, Array, Indices
from .threads import BLOCK, for_each

#: Points that fill less than one cell in so many are taken to be scattered.
_SPARSEST = 256
#: A coordinate may be off by this many roundings of the largest one, and of the span, which is what
#: adding up the steps loses...
_ROUNDINGS, _SUMMED_ROUNDINGS = 8, 1024
#: ...but never by more than this share of a step.
_LARGEST_SHIFT = 1e-2
#: Coordinates of at most so many significant digits have been rounded, as for a text file.
_MOST_DIGITS = 13
_MOST_DECADES = 30  # from one, of a number that a file would hold
#: Single precision may lose so many units in the last place, in computing and storing a coordinate.
_SINGLE_ROUNDINGS = 4


class Axis(NamedTuple):
    """The grid's lines in one column."""

    #: Rising.
    lines: Array
    #: The line of each point.
    line_of: Indices
    #: Zero for a single line, and None if they are not evenly spaced.
    step: float | None
    #: How far from its line rounding may put a coordinate.
    tolerance: float


def grid_axes(Q: Array) -> list[Axis] | None:
    """An axis for each column of two points or more, or None if they are scattered."""
    m, d = Q.shape
    axes: dict[int, Axis] = {}
    scattered = False

    def read(columns: range) -> None:
        nonlocal scattered
        for column in columns:
            if scattered or (axis := _axis(np.ascontiguousarray(Q[:, column]))) is None:
                scattered = True
                return
            axes[column] = axis

    width = 1 + BLOCK // m
    for_each(read, (range(first, min(first + width, d)) for first in range(0, d, width)))
    if scattered or math.prod(len(axis.lines) for axis in axes.values()) > _SPARSEST * m:
        return None
    return [axes[column] for column in range(d)]


def exact_axis(x: Array) -> Axis:
    """The one whose lines are the coordinates themselves, however evenly they are spaced."""
    return Axis(*np.unique(x, return_inverse=True), None, 0.0)


def flat_index(indices: Sequence[Indices], shape: Sequence[int]) -> Indices:
    """As `numpy.ravel_multi_index`, without its checks."""
    flat = indices[0]
    for index, size in zip(indices[1:], shape[1:], strict=True):
        flat = flat * size
        flat += index
    return flat


def _axis(x: Array) -> Axis | None:
    ordered = np.sort(x)
    distinct = ordered[np.append(True, ordered[1:] != ordered[:-1])]
    low, high = float(distinct[0]), float(distinct[-1])
    tolerance = EPS * (_ROUNDINGS * max(-low, high) + _SUMMED_ROUNDINGS * (high - low))
    if low == high:
        return Axis(distinct, np.zeros(len(x), np.intp), 0.0, 0.0)
    if steps := _steps(distinct, tolerance, _SPARSEST * len(x)):
        step = (high - low) / steps
        lines, nearest = low + step * np.arange(steps + 1), _nearest(distinct, low, step)
        shift = np.abs(low + step * nearest - distinct).max()
        if tolerance < shift <= _LARGEST_SHIFT * step and _is_stored(distinct, nearest, shift):
            lines[nearest], tolerance = distinct, 2 * shift
        if shift <= (tolerance := min(tolerance, _LARGEST_SHIFT * step)):
            return Axis(lines, _nearest(x, low, step), step, tolerance)
    if 2 * len(distinct) > len(x):
        return None
    return Axis(distinct, np.searchsorted(distinct, x), None, 0.0)


def _is_stored(distinct: Array, nearest: Indices, shift: float) -> bool:
    """Whether rising values miss their nearest lines only by the precision in which they were kept.

    Files keep single precision or a fixed number of digits, and one value for each line.
    """
    sizes = np.abs(distinct[distinct != 0])
    if not np.diff(nearest).all() or np.abs(np.log10(sizes)).max() > _MOST_DECADES:
        return False
    of_single = _SINGLE_ROUNDINGS * float(np.spacing(np.float32(sizes.max())))
    if (sizes.astype(np.float32) == sizes).all() and shift <= of_single:
        return True
    decades = 10 ** np.floor(np.log10(sizes))
    for digits in range(_MOST_DIGITS):
        scaled = sizes / decades * 10**digits
        if (np.abs(scaled - np.rint(scaled)) <= _ROUNDINGS * EPS * scaled).all():
            return bool(shift <= decades.max() / 10**digits + of_single)
    return False


def _steps(distinct: Array, tolerance: float, most: int) -> int:
    """How many of their smallest gaps span rising values; zero if that is too many."""
    if not math.isfinite(tolerance):
        return 0
    gaps = np.diff(distinct)
    gaps = gaps[gaps > tolerance]
    if len(gaps) == 0 or gaps.sum() / most > (least := gaps.min()):
        return 0
    return int(np.rint(gaps / gaps[gaps < 1.5 * least].mean()).sum())


def _nearest(x: Array, low: float, step: float) -> Indices:
    position = x - low
    position /= step
    position += 0.5
    return position.astype(np.intp)
