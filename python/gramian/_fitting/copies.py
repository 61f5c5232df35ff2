"""Rows that copy another in X, y and `y_var`, as pasting a table twice leaves them.

A model takes such rows for independent measurements that agree exactly, and so for proof that
there is no noise.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._inference.likelihoods import Likelihood
from .._inference.observations import Observations
from .._types import Array, Indices

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # of Fibonacci hashing
_HALF_WORD = np.uint64(32)


class Copies(NamedTuple):
    """The copies among some observations."""

    #: The observations without them, in their order.
    distinct: Observations
    #: For each of the given rows, its place among those.
    rows: Indices

    @property
    def number(self) -> int:
        """How many rows copy an earlier one."""
        return len(self.rows) - len(self.distinct.X)

    def are_coincidences(self) -> bool:
        """Whether they are repeated measurements that happen to agree.

        On a coarse scale, such as ratings, y has few values, and most copies lie at points that
        have other values too. With a floor, such as zero rain or a detection limit, most copies
        have one value, which recurs at several points, and at some of them beside others.
        """
        copies, points = np.bincount(self.rows) - 1, _first_equal_rows(self.distinct.X)
        values = _first_equal_rows(self.distinct.Y)
        has_others = np.bincount(points)[points] > 1
        is_coarse = 2 * np.count_nonzero(np.bincount(values)) <= len(values)
        if is_coarse and 2 * copies[has_others].sum() > self.number:
            return True
        floor = values == np.bincount(values, copies).argmax()
        is_common = np.count_nonzero(floor) > 1 and 2 * copies[floor].sum() >= self.number
        return bool(is_common and copies[floor & has_others].any())


def find_copies(data: Observations, likelihood: Likelihood | None = None) -> Copies | None:
    """None if there are none. Classes and counts are expected to repeat."""
    if likelihood is not None and not likelihood.uses_noise:
        return None
    y = np.sort(data.Y[:, 0])
    if not np.count_nonzero(y[1:] == y[:-1]) and not np.isnan(y[-2:]).all():
        return None
    first = _first_equal_rows(np.column_stack([data.X, data.Y, data.y_var]))
    is_first = first == np.arange(len(first))
    if is_first.all():
        return None
    return Copies(data.rows(np.flatnonzero(is_first)), (np.cumsum(is_first) - 1)[first])


def _first_equal_rows(table: Array) -> Indices:
    """For each row, the first that equals it. Only rows whose hashes agree are compared."""
    hashes = np.zeros(len(table), np.uint64)
    for column in table.T:
        hashes ^= (column + 0.0).view(np.uint64)  # the sum makes a negative zero positive
        hashes = (hashes ^ (hashes >> _HALF_WORD)) * _MULTIPLIER
    first, left = np.arange(len(table)), np.argsort(hashes)
    while len(left):  # a second pass is for rows that differ although their hashes agree
        starts = np.flatnonzero(np.r_[True, np.diff(hashes[left]) != 0])
        earliest = np.minimum.reduceat(left, starts).repeat(np.diff(np.r_[starts, len(left)]))
        left, earliest = left[left != earliest], earliest[left != earliest]
        a, b = table[left], table[earliest]
        equal = ((a == b) | (np.isnan(a) & np.isnan(b))).all(axis=1)
        first[left[equal]] = earliest[equal]
        left = left[~equal]
    return first
