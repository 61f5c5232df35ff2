"""The input map for a table's columns, which fills their gaps and draws in their long tails."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, cast
from weakref import WeakKeyDictionary

import numpy as np

from .. import _inputs
from .._types import Array, ArrayLike
from .algebra import checked_kernel
from .base import Kernel
from .data_scales import DataScales
from .leaf import Dims
from .maps import Map

#: The scales of mapped points, by those of the raw points and then by the map. The candidates of
#: one fit share a few maps, and each asks several times.
_MAPPED_SCALES: WeakKeyDictionary[DataScales, dict[Any, DataScales]] = WeakKeyDictionary()


class Warped(Map):
    """A kernel on columns whose gaps are filled, and whose long tails are drawn in.

    `gramian.fit` builds it from a table. At a row with gaps, the function is that at the filled row
    plus an independent error. The error varies as much as the function does over one spread of
    those columns, so a gap in a column that has no effect costs nothing.

    Parameters
    ----------
    kernel : Kernel
        It acts on one coordinate for each column, followed by one for each of the `marked`.
    dims : int, str or a sequence of them, optional
        The columns; by default all.
    fills : sequence of float
        For each column, the value that a gap is given.
    spreads : sequence of float
        For each column, the standard deviation of its coordinate.
    origins, widths : sequence of float, optional
        A column x has the coordinate width · asinh((x - origin) / width), which is linear near the
        origin and logarithmic far from it. An infinite width, the default, leaves x as it is.
    marked : sequence of int, optional
        The positions among `dims` of the columns that get a further coordinate, which is one at a
        gap and zero elsewhere. With it, the fact that a value is missing can have an effect.
    """

    formula = "warp"
    takes_coordinates = False
    has_levels = gaps = True

    fills: Array
    spreads: Array
    origins: Array
    widths: Array
    marked: tuple[int, ...]

    def __init__(
        self,
        kernel: Kernel,
        dims: Dims = None,
        *,
        fills: ArrayLike,
        spreads: ArrayLike,
        origins: ArrayLike | None = None,
        widths: ArrayLike | None = None,
        marked: Sequence[int] | None = None,
    ) -> None:
        count = np.size(fills)
        given = {
            "fills": _inputs.floats(fills, "fills"),
            "spreads": _inputs.floats(spreads, "spreads"),
            "origins": np.zeros(count) if origins is None else _inputs.floats(origins, "origins"),
            "widths": np.full(count, math.inf) if widths is None else np.asarray(widths, float),
        }
        for name, values in given.items():
            if values.shape != (count,) or not count:
                raise ValueError(f"{name} must hold one number for each column, as fills does")
            vars(self)[name] = _inputs.frozen(values.copy())
        if (self.spreads < 0).any() or not (self.widths > 0).all():
            raise ValueError("spreads must not be negative, and widths must be positive")
        marks = {_inputs.integer(j, "marked", 0, count - 1) for j in marked or ()}
        vars(self).update(marked=tuple(sorted(marks)), min_columns=count, width=count + len(marks))
        super().__init__(kernel, dims)
        if self.python_calls:
            raise ValueError("Warped cannot hold a Custom kernel. Warp the columns in its function")
        # A map without marks was made for data without gaps, so it fills nothing.
        is_identity = not marks and np.isinf(self.widths).all()
        vars(self).update(
            is_stationary=is_identity and self.kernel.is_stationary,
            is_even=is_identity and self.kernel.is_even,
        )

    def _check_width(self, width: int, hint: str = "") -> None:
        if width != len(self.fills):
            raise ValueError(f"Warped has {len(self.fills)} fills for {width} column(s){hint}")

    def constants(self) -> Sequence[float]:
        marks = np.full(len(self.fills), -1.0)
        marks[list(self.marked)] = range(len(self.marked))
        table = np.array([self.fills, self.spreads, self.origins, self.widths, marks])
        return tuple(table.T.ravel().tolist())

    def coordinates(self, X: Array) -> Array:
        raw = X.take(self.columns(X.shape[1]), axis=1)
        is_gap, bent = raw == _inputs.GAP, np.isfinite(self.widths)
        Z, widths = np.where(is_gap, self.fills, raw), self.widths[bent]
        Z[:, bent] = widths * np.arcsinh((Z[:, bent] - self.origins[bent]) / widths)
        return np.hstack([Z, is_gap[:, self.marked]]) if self.marked else Z

    def jacobians(self, X: Array) -> Array:
        raw = X.take(self.columns(X.shape[1]), axis=1)
        slopes = (raw != _inputs.GAP) / np.hypot(1, (raw - self.origins) / self.widths)
        return np.asarray(slopes[:, None, :] * np.eye(self.width, len(self.fills)))

    def around(self, kernel: Kernel) -> Warped:
        """The same map around another kernel."""
        arguments: dict[str, Any] = self._arguments() | {"kernel": kernel}
        return Warped(**arguments)

    def bare(self, columns: Sequence[int]) -> Map:
        return cast(Map, self.around(checked_kernel(1.0)).on_columns(columns))

    def scales_of(self, scales: DataScales) -> DataScales:
        by_map = _MAPPED_SCALES.setdefault(scales, {})
        if (key := (self._positions, self.constants())) not in by_map:
            by_map[key] = super().scales_of(scales)
        return by_map[key]

    def sources_of(self, coordinates: Sequence[int], d: int) -> Sequence[int]:
        columns = self.columns(d)
        sources = [*columns, *(columns[j] for j in self.marked)]
        return [sources[j] for j in coordinates]

    def _arguments(self) -> dict[str, Any]:
        is_bent = np.isfinite(self.widths).any()
        return {
            "kernel": self.kernel,
            "dims": self.dims,
            "fills": tuple(self.fills.tolist()),
            "spreads": tuple(self.spreads.tolist()),
            "origins": tuple(self.origins.tolist()) if is_bent else None,
            "widths": tuple(self.widths.tolist()) if is_bent else None,
            "marked": self.marked or None,
        }
