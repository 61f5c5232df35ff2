"""The kernel between the levels of a column, and how it learns them from data."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _inputs
from .._inputs import Levels, Schema
from .._parameters import Fixed, Hyperparameter, NamedParameters
from .._types import EPS, Array, ArrayLike
from .algebra import Constant
from .base import Kernel
from .data_scales import DataScales
from .indexed import Table, unwrapped
from .ranges import DECADE, Range

_ODDS = Range(-4 * DECADE, 10 * DECADE, math.log(20), 0.0)


class Categorical(Table):
    """A covariance between the levels of one column, which holds text, categories or numbers.

    Multiply it by a kernel on other columns to let each level have its own function, and learn how
    alike they are. A level that the model has never seen is refused.

    Parameters
    ----------
    dims : int or str
        The column.
    covariance : array_like of shape (levels, levels), or float, optional
        The matrix, from which a fit starts unless it is `Fixed`. A number from 0 to 1 is one
        correlation for all pairs of levels, and so one parameter however many they are: its odds.
    rank : int, optional
        The matrix is W Wᵀ, where W has so many columns. By default it is full.
    levels : sequence of str or of float, optional
        What the matrix's rows stand for. By default the column's values in sorted order, or
        0, 1, 2, ... if a given matrix has a row for each such value.
    """

    has_levels = True
    levels: Levels | None

    def __init__(
        self,
        dims: int | str,
        covariance: ArrayLike | Fixed | None = None,
        rank: int | None = None,
        *,
        levels: Sequence[str] | Sequence[float] | None = None,
    ) -> None:
        if dims is None:
            raise TypeError("dims must be the position or the name of a column, not None")
        given, is_held = unwrapped(covariance)
        if levels is None and hasattr(given, "columns"):
            levels = list(given.columns)
        own = None if levels is None else _inputs.checked_levels(levels)
        vars(self).update(levels=own, _codes=own if own and isinstance(own[0], float) else None)
        is_number = given is not None and np.ndim(given) == 0
        super().__init__(dims, None if is_number else covariance, rank)
        if is_number:
            if rank is not None or not 0 <= (c := _inputs.number(given, "covariance")) <= 1:
                raise ValueError(
                    "a covariance that is one number is a correlation from 0 to 1, and has no rank"
                )
            odds = c / max(1 - c, EPS / 4)
            vars(self).update(
                formula="exchangeable",
                _parameters=NamedParameters(
                    odds=Hyperparameter(odds, Fixed(odds) if is_held else None)
                ),
                _given_matrix=np.array(c),
            )
        elif own is not None:
            vars(self).update(vars(self.sized(len(own))))
            if len(own) != self.size:
                raise ValueError(
                    f"there are {len(own)} levels, but covariance has {self.size} rows"
                )

    @property
    def covariance(self) -> Any:
        """A copy of the matrix, or the one correlation; None if the size is to come from data."""
        if "odds" not in self._parameters:
            return super().covariance
        odds = self.hyperparameters()[0].value
        return odds / (1 + odds) if self._given_matrix is None else float(self._given_matrix)

    def levels_for(self, seen: Levels, column: str) -> Levels:
        """Its levels, for a column that holds those `seen`."""
        if self.levels is not None or self.size in (0, len(seen)):
            return self.levels or seen
        positions = tuple(map(float, range(self.size)))
        if set(seen) <= set(positions):
            return positions
        raise ValueError(
            f"Categorical has a covariance of {self.size} rows, but {column} holds {len(seen)}"
            " level(s). Say what the rows stand for with levels="
        )

    def for_schema(self, schema: Schema) -> Categorical:
        """The same, with a row for each level, which it knows by its value in the points."""
        [j] = self.columns(schema.width)
        if not (seen := schema.levels_of(j)):
            return self
        own = self.levels_for(seen, schema.column(j))
        twin: Categorical = self.sized(len(own))
        vars(twin).update(levels=own if twin.size else self.levels, _codes=schema.codes(j, own))
        return twin

    def features(self) -> tuple[Array, Array]:
        """The value that stands for each level, and rows whose products are the kernel."""
        codes = np.array(self._codes or range(self.size), float)
        if self.size or not self._parameters:
            return codes, self.root()
        c, count = self.covariance, len(codes)
        return codes, np.c_[np.full(count, math.sqrt(c)), math.sqrt(1 - c) * np.eye(count)]

    def search_ranges(self, scales: DataScales, y: Array) -> list[Range]:
        return super().search_ranges(scales, y) if self.size else [_ODDS]

    def log_variance(self, scales: DataScales, centred: bool) -> float:
        return super().log_variance(scales, centred) if self.size else 0.0

    def _typical_correlation(self) -> float:
        return super()._typical_correlation() if self.size else float(self.covariance)

    def _shown(self) -> dict[str, Any]:
        return {"dims": self.dims, **super()._shown(), "levels": self.levels}


def with_levels(kernel: Kernel, X: Array, schema: Schema) -> Schema:
    """The schema of X, with the levels of each column on which a `Categorical` acts.

    Text in a column on which another kernel acts is refused.
    """
    if not kernel.has_levels or not len(X):
        return schema
    for leaf in kernel.for_columns(schema.names).leaves():
        if isinstance(leaf, Categorical):
            [j] = leaf.columns(schema.width)
            seen = schema.levels_of(j) or tuple(np.unique(X[:, j]).tolist())
            own = leaf.levels_for(seen, schema.column(j))
            _inputs.require_known(seen, own, "X", schema.column(j))
            schema = schema.with_levels(j, (*seen, *sorted(set(own) - set(seen))))
        elif not isinstance(leaf, Constant | Table):
            schema.refuse_text(leaf.columns(schema.width), type(leaf).__name__)
    return schema


def for_schema(kernel: Kernel, schema: Schema) -> Kernel:
    """The kernel for points whose schema has come from `with_levels`."""
    kernel = kernel.for_columns(schema.names)
    if not kernel.has_levels:
        return kernel
    return kernel.map_leaves(lambda leaf: leaf.for_schema(schema) if leaf.has_levels else leaf)
