"""Rows that copy another in X, y and `y_var`, as pasting a table twice leaves them.

A model takes such rows for independent measurements that agree exactly, and so for proof that
there is no noise. But real measurements agree too, when they are rounded or counted. To tell the
two apart, call a point *unanimous* if it has several rows and all are equal, and *mixed* if its
rows differ.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._inference.likelihoods import Likelihood
from .._inference.observations import Observations
from .._solvers.replicates import DistinctPoints
from .._types import Array, Indices

#: Fewer distinct rows than this may have counts with a common divisor by chance.
_FEWEST_ROWS_FOR_A_DIVISOR = 16


class Copies(NamedTuple):
    """What to do about rows that equal an earlier one."""

    #: How many rows are left out; or if none are, how many equal an earlier one.
    number: int
    #: The observations that count, in their order.
    counted: Observations
    #: For each of the given rows, its place in `counted`. None if every row counts.
    rows: Indices | None


def find_copies(data: Observations, likelihood: Likelihood | None = None) -> Copies | None:
    """None if there are none. Classes and counts are expected to repeat.

    The rows that are left out never change the mean of y at any point.
    """
    if likelihood is not None and not likelihood.uses_noise:
        return None
    y = np.sort(data.Y[:, 0])
    if not np.count_nonzero(y[1:] == y[:-1]) and not np.isnan(y[-2:]).all():
        return None
    groups, first_rows = _equal_rows(np.column_stack([data.X, data.Y, data.y_var]))
    if len(first_rows) == len(y):
        return None
    counts = np.bincount(groups)
    points, values = (_equal_rows(table[first_rows]).of_row for table in (data.X, data.Y))
    kept_counts = _real_counts(counts, points, values)
    if kept_counts.sum() == len(y):
        return Copies(len(y) - len(first_rows), data, None)
    # The later rows of a group stand for its kept rows in turn.
    by_group = np.argsort(groups, kind="stable")
    group_starts = (np.cumsum(counts) - counts).repeat(counts)
    turns = (np.arange(len(y)) - group_starts) % kept_counts.repeat(counts)
    originals = np.empty_like(by_group)
    originals[by_group] = by_group[group_starts + turns]
    kept, rows = np.unique(originals, return_inverse=True)
    return Copies(len(y) - len(kept), data.rows(kept), rows)


def _real_counts(counts: Indices, points: Indices, values: Indices) -> Indices:
    """How many separate measurements each distinct row stands for.

    For each distinct row, the arguments give how often it occurs, and the numbers of its point and
    of its value.
    """
    if len(counts) >= _FEWEST_ROWS_FOR_A_DIVISOR:
        counts = counts // np.gcd.reduce(counts)  # the times that the whole table was pasted
    sizes = np.bincount(points, counts)
    is_mixed = np.bincount(points) > 1
    is_unanimous = ~is_mixed & (sizes > 1)
    if not is_unanimous.any():
        return counts
    # Pasting gives a mixed point the copies of several rows, and a unanimous one those of a single
    # row. Repeated measurement gives the two as many rows.
    mixed_sizes = sizes[is_mixed & (sizes > np.bincount(points))]
    if len(mixed_sizes) and np.median(mixed_sizes) <= np.median(sizes[is_unanimous]):
        return counts
    # Cohen's kappa, from the share of repeated points that are unanimous and the chance that rows
    # at different points agree. Up to a half, even pasted rows would leave half of the noise.
    agreement = is_unanimous.sum() / (is_unanimous | is_mixed).sum()
    agreeing_pairs = np.square(np.bincount(values, counts)).sum() - np.square(counts).sum()
    chance = agreeing_pairs / max(counts.sum() ** 2 - np.square(sizes).sum(), 1)
    if agreement - chance <= (1 - chance) / 2:
        return counts
    return np.where(is_unanimous[points], 1, counts)


def _equal_rows(table: Array) -> DistinctPoints:
    """The groups of equal rows, where one gap equals another."""
    return DistinctPoints.of(np.where(np.isnan(table), np.inf, table))
