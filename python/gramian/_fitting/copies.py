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
        """Whether they are repeated measurements on a coarse scale, such as ratings or counts.

        That is so if y has few values, and most copies lie at points that have other values too.
        """
        X, Y = self.distinct.X, self.distinct.Y
        if 2 * np.count_nonzero(_first_equal_rows(Y) == np.arange(len(Y))) > len(Y):
            return False
        points = _first_equal_rows(X)
        has_others = np.bincount(points)[points] > 1
        return bool(2 * (np.bincount(self.rows) - 1)[has_others].sum() > self.number)


def find_copies(data: Observations, likelihood: Likelihood | None = None) -> Copies | None:
    """None if there are none. Classes and counts are expected to repeat."""
    if likelihood is not None and not likelihood.uses_noise:
        return None
    y = np.sort(data.Y[:, 0])
    if not np.count_nonzero(y[1:] == y[:-1]):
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
        equal = (table[left] == table[earliest]).all(axis=1)
        first[left[equal]] = earliest[equal]
        left = left[~equal]
    return first
