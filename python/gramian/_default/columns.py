"""A table's columns as the default kernels see them: categories, and maps of the numbers."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property
from typing import TypeAlias

import numpy as np

from .._inference.observations import Observations
from .._inputs import GAP
from .._kernels import Constant, Kernel
from .._kernels.data_scales import DataScales
from .._kernels.warped import Warped
from .._parameters import LARGEST, SMALLEST
from .._types import Array
from .candidate import LEAST_RATIO

#: The origin and the width of a column's warp: see `Warped`.
_Warp: TypeAlias = tuple[float, float]
_NO_WARP = 0.0, math.inf
#: A column with a greater skewness has a long tail.
_SKEWNESS = 1.0
_MOST_ROWS = 20_000  # from which fills and warps are judged
#: A column is an identifier if it has more levels than the first, for more than this share of rows.
_FEW_LEVELS, _IDENTIFIER_SHARE = 4, 0.8


def identifiers(data: Observations) -> list[int]:
    """The columns that name their rows, so that nothing can be learnt from them."""
    most = max(_FEW_LEVELS, _IDENTIFIER_SHARE * len(data.X))
    return [j for j, levels in enumerate(data.schema.levels or ()) if len(levels) > most]


class Coordinates:
    """The numeric columns of a table under one map, which may be none."""

    def __init__(self, mapping: Warped | None, scales: DataScales) -> None:
        self._mapping = mapping
        own_scales = mapping.scales_of(scales) if mapping else scales
        #: The standard deviation of each coordinate.
        self.deviations: Array = np.exp(own_scales.deviation).clip(SMALLEST, LARGEST)
        #: The coordinates that are not constant.
        self.varying: list[int] = np.flatnonzero(own_scales.vary).tolist()

    def applied(self, kernel: Kernel) -> Kernel:
        """A kernel of the coordinates, as one of the table."""
        return self._mapping.around(kernel) if self._mapping else kernel


class Columns:
    """The columns of some data, whose schema has the levels of the categorical ones."""

    def __init__(self, data: Observations, scales: DataScales) -> None:
        schema, self._scales = data.schema, scales
        ignored = identifiers(data)
        counts = {j: len(schema.levels_of(j)) for j in range(schema.width) if j not in ignored}
        #: The number of levels of each categorical column that is no identifier.
        self.level_counts = {j: count for j, count in counts.items() if count}
        self.numeric = [j for j, count in counts.items() if not count]
        self._dims = self.numeric if len(self.numeric) < schema.width else None
        self._is_date = [
            schema.kinds is not None and schema.kinds[j] == "date" for j in self.numeric
        ]
        self._marked = np.flatnonzero((data.X == GAP).any(axis=0)[self.numeric]).tolist()
        sample = data.X[:: 1 + len(data.X) // _MOST_ROWS].T[self.numeric]
        #: Each numeric column's values in rising order, without its gaps.
        self._values = [
            row[row != GAP] if j in self._marked else row for j, row in enumerate(np.sort(sample))
        ]
        self._values = [values if len(values) else np.zeros(1) for values in self._values]

    @cached_property
    def plain(self) -> Coordinates:
        """With gaps filled. A lone column that has none needs no map, so its own solvers serve."""
        if self._scales.X.shape[1] == 1 and not self._marked:
            return Coordinates(None, self._scales)
        return self._mapped([_NO_WARP] * len(self.numeric))

    @cached_property
    def warped(self) -> Coordinates | None:
        """With long tails drawn in as well; None if no column has one."""
        return self._bent(_warp_of_tail)

    @cached_property
    def logged(self) -> Coordinates | None:
        """As `warped`, but with the logarithm of every positive column that spans a real ratio."""
        return self._bent(_logarithm)

    def _bent(self, warp_of: Callable[[Array], _Warp]) -> Coordinates | None:
        warps = [
            _NO_WARP if is_date else warp_of(values)
            for values, is_date in zip(self._values, self._is_date, strict=True)
        ]
        return self._mapped(warps) if set(warps) - {_NO_WARP} else None

    def _mapped(self, warps: list[_Warp]) -> Coordinates:
        spreads = [
            _deviation(
                values if width == math.inf else width * np.arcsinh((values - origin) / width)
            )
            # Where no gap has tested the fill, the spread is that between two of the values.
            * (1 if j in self._marked else math.sqrt(2))
            for j, (values, (origin, width)) in enumerate(zip(self._values, warps, strict=True))
        ]
        origins, widths = zip(*warps, strict=True)
        mapping = Warped(
            Constant(),
            self._dims,
            fills=[values[len(values) // 2] for values in self._values],
            spreads=spreads,
            origins=origins,
            widths=widths,
            marked=self._marked,
        )
        return Coordinates(mapping, self._scales)


def _deviation(ordered: Array) -> float:
    """The standard deviation of rising values, whose squares might overflow."""
    span = float(ordered[-1] - ordered[0])
    return span and span * float(((ordered - ordered[0]) / span).std())


def _logarithm(ordered: Array) -> _Warp:
    """A warp that is logarithmic over a column's rising values, if they are positive."""
    least = float(ordered[0])
    if 0 < LEAST_RATIO * least < ordered[-1] and _has_three_values(ordered):
        return 0.0, max(least / 4, SMALLEST)
    return _warp_of_tail(ordered)


def _has_three_values(ordered: Array) -> bool:
    """Any warp of fewer would only rescale them."""
    return bool(np.count_nonzero(ordered[1:] > ordered[:-1]) >= 2)


def _warp_of_tail(ordered: Array) -> _Warp:
    """A warp that is logarithmic from the short end of a column's rising values, if skewed."""
    if not _has_three_values(ordered):
        return _NO_WARP
    skewness = np.mean(((ordered - ordered.mean()) / _deviation(ordered)) ** 3)
    if not abs(skewness) > _SKEWNESS:
        return _NO_WARP
    origin = float(ordered[0 if skewness > 0 else -1])
    others = ordered[ordered != origin]
    return origin, max(abs(float(others[len(others) // 2]) - origin) / 2, SMALLEST)
