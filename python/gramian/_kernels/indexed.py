"""Covariances between things that have only names: the levels of a column, and outputs."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .. import _inputs
from .._inputs import Levels, Schema
from .._isa import core
from .._parameters import Fixed, Hyperparameter, Param
from .._types import EPS, Array, ArrayLike
from .._value import as_code
from .algebra import Constant
from .base import Kernel
from .data_scales import DataScales
from .leaf import Dims, Leaf
from .ranges import DECADE, Range

#: A step of a fit takes time that grows as the cube of their number.
MAX_ENTRIES = 2000

# The correlation between any two levels: before a fit, and at its smoothest and roughest starts.
_DEFAULT, _SMOOTH, _ROUGH = 0.5, 0.8, 0.2
# For an entry of W, whose rows start at length one: its bound, and its default prior's deviation.
_LARGEST_ENTRY, _ENTRY_DEVIATION = 100.0, 0.5
_ODDS = Range(-4 * DECADE, 10 * DECADE, math.log(20), 0.0)
_ROUNDING = 100 * EPS  # of a given covariance, for each of its rows


class Table(Leaf, abstract=True):
    """An entry of W Wᵀ. W is lower trapezoidal, and its rows in turn are the hyperparameters.

    Without a covariance it has no rows, and so no hyperparameters, until data say how many.
    """

    formula = "table"
    smoothness = math.inf
    takes_coordinates = False

    rank: int | None
    #: How many rows W has.
    size = 0
    #: Whether W is still the one that `sized` filled in.
    is_default = False
    #: The matrix as it was given, until the hyperparameters move.
    _given_matrix: Array | None = None
    #: The value in its column that stands for each row; by default its position.
    _codes: Sequence[float] | None = None

    def __init__(self, dims: Dims, covariance: ArrayLike | Fixed | None, rank: int | None) -> None:
        super().__init__(dims)
        vars(self)["rank"] = None if rank is None else _inputs.integer(rank, "rank", 1)
        if covariance is None:
            return
        given, is_held = _unwrapped(covariance)
        B = _inputs.floats(given, "covariance")
        if B.ndim != 2 or B.shape[0] != B.shape[1] or not B.size:
            raise ValueError(f"covariance must be a square matrix, not of shape {B.shape}")
        self._fill(_root(B, self._width(len(B))), is_held)
        vars(self)["_given_matrix"] = B / 2 + B.T / 2

    def _width(self, size: int) -> int:
        """How many columns W has, for so many rows."""
        width = min(self.rank or size, size)
        if (count := entry_count(size, width)) > MAX_ENTRIES:
            raise ValueError(
                f"{type(self).__name__} would have {count} parameters for a covariance of {size}"
                f" rows, and may have {MAX_ENTRIES}. Give it a lower rank="
                + ", or one correlation for all pairs, as with covariance=0.5"
                * self.has_levels
            )
        return width

    def _fill(self, W: Array, is_held: bool) -> None:
        entries = W[_trapezoid(*W.shape)].tolist()
        own = [Hyperparameter(each, Fixed(each) if is_held else None, True) for each in entries]
        vars(self).update(size=len(W), _parameters={"factor": own})

    def sized(self, size: int) -> Any:
        """The same, with so many rows if it had none."""
        twin = self._changed("size", self.size)
        if size and not self._parameters:
            twin._fill(_exchangeable_root(size, self._width(size), _DEFAULT), False)
            vars(twin)["is_default"] = True
        return twin

    def entries(self) -> tuple[Any, Any]:
        """The row and the column of W that each hyperparameter is."""
        return _trapezoid(self.size, self._width(self.size))

    def root(self) -> Array:
        """W."""
        W = np.zeros((self.size, self._width(self.size)))
        W[self.entries()] = [each.value for each in self.hyperparameters()]
        return W

    @property
    def covariance(self) -> Any:
        """A copy of the matrix, or None if its size is still to come from data."""
        if self._given_matrix is not None:
            return self._given_matrix.copy()
        W = self.root()
        return np.einsum("ik,jk->ij", W, W) if self.size else None

    def _check_width(self, width: int, hint: str = "") -> None:
        if self.dims is not None and width != 1:
            raise ValueError(f"Categorical acts on one column, not {width}. Multiply one for each")

    def fewest_columns(self) -> int:
        return 1 + max(self._positions or (0,))

    def constants(self) -> Sequence[float]:
        return self._width(self.size), *(self._codes or range(self.size))

    def own_labels(self, number: str) -> list[str]:
        if not self.size:
            return super().own_labels(number)
        prefix = type(self).__name__.lower() + number
        return [f"{prefix}.factor[{i},{j}]" for i, j in zip(*self.entries(), strict=True)]

    def with_next_values(self, values: Iterator[float]) -> Any:
        twin = super().with_next_values(values)
        if twin._parameters != self._parameters:
            vars(twin).update(_given_matrix=None, is_default=False)
        return twin

    def search_ranges(self, scales: DataScales, y: Array) -> list[Range]:
        shape, entries = (self.size, self._width(self.size)), self.entries()
        smooth, rough = (_exchangeable_root(*shape, c)[entries].tolist() for c in (_SMOOTH, _ROUGH))
        return [
            Range(
                -_LARGEST_ENTRY, _LARGEST_ENTRY, a, b, deviation=_ENTRY_DEVIATION, factor_column=j
            )
            for a, b, j in zip(smooth, rough, entries[1].tolist(), strict=True)
        ]

    def log_variance(self, scales: DataScales, centred: bool) -> float:
        return math.log(np.square(self.root()).sum() / self.size or 1) if self._is_held() else 0.0

    def inverse_lengths(self, sample: Array, extents: Array) -> Array:
        """Successive levels are as far apart as an RBF kernel puts points of their correlation."""
        steps = max(len(self._codes or range(self.size)) - 1, 1)
        distance = math.sqrt(-2 * math.log(min(max(self._typical_correlation(), EPS), 1)))
        rates = steps * distance / np.where(extents > 0, extents, np.inf)
        return self._on_own_columns(len(extents), 1.0) * rates

    def _typical_correlation(self) -> float:
        W = self.root()
        lengths = np.linalg.norm(W, axis=1, keepdims=True)
        W /= np.where(lengths > 0, lengths, 1)
        pairs = core.product(W, W.T)[np.triu_indices(len(W), 1)]
        return float(np.abs(pairs).mean()) if len(pairs) else 1.0

    def _is_held(self) -> bool:
        return any(each.param for each in self.hyperparameters())

    def _shown(self) -> dict[str, Any]:
        """The arguments that a user would write."""
        given = self.covariance
        if isinstance(given, np.ndarray):
            given = tuple(map(tuple, given.tolist()))
        return {"covariance": Fixed(given) if self._is_held() else given, "rank": self.rank}

    def _key(self) -> tuple[Any, ...]:
        return type(self), *self._shown().values()

    def __repr__(self) -> str:
        shown = (f"{k}={as_code(v)}" for k, v in self._shown().items() if v is not None)
        return f"{type(self).__name__}({', '.join(shown)})"

    def _arguments(self) -> dict[str, Any]:
        """The covariance gives the hyperparameters only to rounding, and up to their signs."""
        return {**self._shown(), "values": tuple(each.value for each in self.hyperparameters())}

    @classmethod
    def _from_arguments(cls, **arguments: Any) -> Table:
        values = _inputs.floats(arguments.pop("values"), "values")
        given = cls(**arguments)
        if values.shape != (len(given.hyperparameters()),):
            raise ValueError("values must hold a number for each hyperparameter")
        if not len(values):
            return given
        twin: Table = given.with_next_values(iter(values.tolist()))
        B = np.atleast_2d(given.covariance)
        scale = np.sqrt(B.diagonal())
        if not (np.abs(twin.covariance - B) <= math.sqrt(EPS) * scale * scale[:, None]).all():
            raise ValueError("values do not give the covariance")
        vars(twin)["_given_matrix"] = given._given_matrix
        return twin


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
        given, is_held = _unwrapped(covariance)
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
                _parameters={"odds": Hyperparameter(odds, Fixed(odds) if is_held else None)},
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


def entry_count(size: int, width: int) -> int:
    """How many hyperparameters a W of this shape has."""
    return size * width - width * (width - 1) // 2


def _trapezoid(size: int, width: int) -> tuple[Any, Any]:
    rows, columns = np.nonzero(np.arange(size)[:, None] >= np.arange(width))
    return rows, columns


def _unwrapped(covariance: Any) -> tuple[Any, bool]:
    """The value, and whether it is held."""
    if isinstance(covariance, Param) and not isinstance(covariance, Fixed):
        raise TypeError("covariance takes no bounds, prior or name. It may be Fixed")
    return (covariance.value, True) if isinstance(covariance, Fixed) else (covariance, False)


def _exchangeable_root(size: int, width: int, correlation: float) -> Array:
    """The first columns of the Cholesky factor for one correlation, with rows of length one."""
    C = correlation + (1 - correlation) * np.eye(min(size, width + 1))
    W = np.linalg.cholesky(C)[np.minimum(np.arange(size), width), :width]
    return np.asarray(W / np.linalg.norm(W, axis=1, keepdims=True))


def _root(B: Array, width: int) -> Array:
    """A lower trapezoidal W with W Wᵀ = B, each entry to the rounding of its own variances."""
    deviations = np.sqrt(np.abs(B.diagonal()))
    units, tolerance = np.where(deviations > 0, deviations, 1), len(B) * _ROUNDING
    C = B / units / units[:, None]
    if not np.abs(C - C.T).max() <= tolerance:
        raise ValueError("covariance must be symmetric")
    values, vectors = np.linalg.eigh(C)
    if values[0] < -tolerance * len(B):
        raise ValueError("covariance must be positive semidefinite, but has a negative eigenvalue")
    if (rank := int((values > tolerance * len(B)).sum())) > width:
        raise ValueError(f"covariance has a rank of {rank}, which is more than rank={width}")
    R: Any = np.linalg.qr(
        (vectors * np.sqrt(np.maximum(values, 0)))[:, ::-1][:, :width].T, mode="r"
    )
    return np.asarray(deviations[:, None] * R.T * np.where(R.diagonal() < 0, -1, 1))
