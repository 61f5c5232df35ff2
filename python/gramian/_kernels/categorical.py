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
    alike they are. A level that the model has never seen has the covariance that the others have
    on average, and the rest of their mean variance to itself. It gives a `ModelWarning`.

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
    closed : bool, optional
        Whether any other level is refused. By default it is, if `levels` are given.
    gaps : bool
        Whether a missing value is a level. By default it is refused.
    """

    has_levels = True
    levels: Levels | None
    closed: bool
    gaps: bool

    def __init__(
        self,
        dims: int | str,
        covariance: ArrayLike | Fixed | None = None,
        rank: int | None = None,
        *,
        levels: Sequence[str] | Sequence[float] | None = None,
        closed: bool | None = None,
        gaps: bool = False,
    ) -> None:
        if closed not in (None, True, False) or gaps not in (True, False):
            raise TypeError(f"closed and gaps must be True or False, not {closed!r} and {gaps!r}")
        if dims is None:
            raise TypeError("dims must be the position or the name of a column, not None")
        given, is_held = unwrapped(covariance)
        if levels is None and hasattr(given, "columns"):
            levels = list(given.columns)
        listed = None if levels is None else _inputs.checked_levels(levels)
        vars(self).update(
            levels=listed,
            closed=listed is not None if closed is None else bool(closed),
            gaps=bool(gaps),
            _codes=listed if listed and isinstance(listed[0], float) else None,
        )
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
        elif listed is not None:
            vars(self).update(vars(self.sized(len(listed))))
            if len(listed) != self.size:
                raise ValueError(
                    f"there are {len(listed)} levels, but covariance has {self.size} rows"
                )

    @property
    def covariance(self) -> Any:
        """A copy of the matrix, or the one correlation; None if the size is to come from data."""
        if "odds" not in self._parameters:
            return super().covariance
        odds = self.hyperparameters()[0].value
        return odds / (1 + odds) if self._given_matrix is None else float(self._given_matrix)

    def levels_for(self, seen: Levels, column: str) -> Levels:
        """Its levels, for a column that holds those `seen`. Any new ones come last."""
        if self.levels is not None:
            return self.levels if self.closed else tuple(dict.fromkeys((*self.levels, *seen)))
        if self.size in (0, len(seen)):
            return seen
        positions = tuple(map(float, range(self.size)))
        if set(seen) <= set(positions):
            return positions
        raise ValueError(
            f"Categorical has a covariance of {self.size} rows, but {column} holds {len(seen)}"
            " level(s). Say what the rows stand for with levels="
        )

    def for_schema(self, schema: Schema) -> Categorical:
        """The kernel with a row for each level, and the code by which the points hold it."""
        [j] = self.columns(schema.width)
        if not (seen := schema.levels_of(j)):
            return self
        levels = self.levels_for(seen, schema.column(j))
        sized: Categorical = self.sized(len(levels))
        if 0 < sized.size < len(levels):
            sized = sized.with_root(with_new_rows(sized.root(), len(levels) - sized.size), None)
        vars(sized).update(
            levels=levels if sized.size else self.levels, _codes=schema.codes(j, levels)
        )
        return sized

    def completed(self, X: Array) -> Kernel:
        """A fitted kernel, in which a level that X lacks is like a new one: no data moved it."""
        if not self.size or self._is_held():
            return self
        [j] = self.columns(X.shape[1])
        has_data = np.isin(self._codes or range(self.size), X[:, j])
        if has_data.all() or not has_data.any():
            return self
        W = self.root()
        rows = with_new_rows(W[has_data], int((~has_data).sum()))
        rows = rows[np.argsort(np.argsort(~has_data, kind="stable"))]
        if W.shape[1] < self.size:  # a low rank has no room for a variance of its own
            rows = rows[:, : W.shape[1]]
        complete: Categorical = self.with_root(rows, self.rank)
        return complete

    def features(self) -> tuple[Array, Array]:
        """Each level's value, and rows whose products are the kernel, the last for a new level."""
        codes = np.array(self._codes or range(self.size), float)
        if self.size:
            return codes, with_new_rows(self.root(), 1)
        c, count = self.covariance or 0.0, len(codes) + 1
        return codes, np.c_[np.full(count, math.sqrt(c)), math.sqrt(1 - c) * np.eye(count)]

    def search_ranges(self, scales: DataScales, y: Array) -> list[Range]:
        return super().search_ranges(scales, y) if self.size else [_ODDS]

    def log_variance(self, scales: DataScales, centred: bool) -> float:
        return super().log_variance(scales, centred) if self.size else 0.0

    def _typical_correlation(self) -> float:
        return super()._typical_correlation() if self.size else float(self.covariance)

    def _shown(self) -> dict[str, Any]:
        closed = None if self.closed == (self.levels is not None) else self.closed
        unusual = {"closed": closed, "gaps": self.gaps or None}
        given = {name: value for name, value in unusual.items() if value is not None}
        return {"dims": self.dims, **super()._shown(), "levels": self.levels, **given}


def with_new_rows(W: Array, count: int) -> Array:
    """The root W of a covariance, with rows for new levels, and columns for what they add.

    The new levels have the mean variance of the others. Their covariance with each other, and on
    average with the others, is the mean one between two of the others, or zero if that is negative.
    A lone level leaves it unknown, and it is then half of the variance.
    """
    size, mean_row = len(W), W.mean(axis=0)
    variance, of_mean = np.square(W).sum() / size, float(mean_row @ mean_row)
    between = max((size * of_mean - variance) / (size - 1), 0.0) if size > 1 else variance / 2
    share = between / of_mean if of_mean else 0.0
    new_rows = np.c_[
        np.tile(share * mean_row, (count, 1)),
        np.full(count, math.sqrt(max(between * (1 - share), 0.0))),
        math.sqrt(max(variance - between, 0.0)) * np.eye(count),
    ]
    return np.vstack([np.c_[W, np.zeros((size, 1 + count))], new_rows])


def with_levels(
    kernels: Kernel | Sequence[Kernel], X: Array, schema: Schema, takes_gaps: bool = True
) -> Schema:
    """The schema of X, with the levels of each column on which a `Categorical` acts.

    Text is refused in a column on which another kernel acts. A gap is refused unless every kernel
    on its column takes gaps, and the rest of the model `takes_gaps` too.
    """
    kernels = [kernels] if isinstance(kernels, Kernel) else kernels
    if not len(X) or not any(kernel.has_levels for kernel in kernels):
        return schema
    leaves = [
        (leaf, leaf.columns(schema.width))
        for kernel in kernels
        for leaf in kernel.for_columns(schema.names).leaves()
        if not (isinstance(leaf, Constant) or leaf.has_outputs)
    ]
    read = {j for _, columns in leaves for j in columns}
    unread = {j for j in range(schema.width) if schema.levels_of(j) and takes_gaps} - read
    gap_columns = read | unread if takes_gaps else set()
    for leaf, columns in leaves:
        gap_columns.difference_update(() if leaf.has_levels and leaf.gaps else columns)
    schema = schema._replace(gap_columns=frozenset(gap_columns), unread_columns=frozenset(unread))
    familiar = frozenset((j, _inputs.GAP) for j in _inputs.checked_gaps(schema, X, "X"))
    closed_columns: set[int] = set()
    for leaf, columns in leaves:
        if not isinstance(leaf, Categorical):
            schema.refuse_text(columns, type(leaf).__name__)
            continue
        [j] = columns
        seen = schema.levels_of(j) or tuple(np.unique(X[:, j]).tolist())
        levels = leaf.levels_for(seen, schema.column(j))
        _inputs.require_known(seen, levels, "X", schema.column(j))
        schema = schema.with_levels(j, (*seen, *sorted(set(levels) - set(seen))))
        closed_columns.update(columns if leaf.closed else ())
    open_columns = {j for j, levels in enumerate(schema.levels or ()) if levels} - closed_columns
    return schema._replace(open_columns=frozenset(open_columns), familiar=familiar)


def for_schema(kernel: Kernel, schema: Schema) -> Kernel:
    """The kernel for points whose schema has come from `with_levels`."""
    kernel = kernel.for_columns(schema.names)
    if not kernel.has_levels:
        return kernel
    return kernel.map_leaves(
        lambda leaf: leaf.for_schema(schema) if isinstance(leaf, Categorical) else leaf
    )


def completed(kernel: Kernel, X: Array) -> Kernel:
    """A kernel that was fitted at X, with each `Categorical` completed."""
    if not kernel.has_levels:
        return kernel
    return kernel.map_leaves(
        lambda leaf: leaf.completed(X) if isinstance(leaf, Categorical) else leaf
    )
