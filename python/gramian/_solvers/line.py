"""The order of points along a line."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from .._isa import core
from .._types import Array, Indices


class Line:
    """Some times in rising order, and the way between that order and the given one."""

    def __init__(self, times: Array) -> None:
        self.times, self._order = core.in_order(times)
        self.was_sorted = self._order is None

    def sorted(self, rows: Array) -> Array:
        """Rows in the given order, put in that of the line."""
        return rows if self._order is None else rows.take(self._order, axis=0)

    def unsorted(self, rows: Array, axis: int = 0) -> Array:
        """The inverse of `sorted`."""
        return rows if self._order is None else rows.take(self._ranks, axis=axis)

    @cached_property
    def _ranks(self) -> Indices:
        assert self._order is not None
        ranks = np.empty(len(self._order), np.intp)
        ranks[self._order] = np.arange(len(self._order))
        return ranks
