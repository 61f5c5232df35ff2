"""Covariances between things that have only names: the levels of a column, and outputs."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .. import _inputs
from .._isa import core
from .._parameters import Fixed, Hyperparameter, NamedParameters, Param
from .._types import EPS, Array, ArrayLike
from .data_scales import DataScales
from .leaf import Dims, Leaf
from .ranges import Range

#: The most entries of W. A step of a fit takes time that grows as the cube of their number.
MAX_ENTRIES = 2000

# The correlation between any two levels: before a fit, and at its smoothest and roughest starts.
_DEFAULT, _SMOOTH, _ROUGH = 0.5, 0.8, 0.2
# For an entry of W, whose rows start at length one: its bound, and its default prior's deviation.
_LARGEST_ENTRY, _ENTRY_DEVIATION = 100.0, 0.5
_ROUNDING = 100 * EPS  # of a given covariance, for each of its rows


class Table(Leaf, abstract=True):
    """An entry of W Wᵀ. W is lower trapezoidal, and its rows in turn are the hyperparameters.

    Without a covariance it has no rows, and so no hyperparameters, until data say how many.
    """

    formula = "table"
    smoothness = math.inf
    takes_coordinates = lists_are_per_column = False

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
        given, is_held = unwrapped(covariance)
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
        factor = [
            Hyperparameter(entry, Fixed(entry) if is_held else None, True) for entry in entries
        ]
        vars(self).update(size=len(W), _parameters=NamedParameters(factor=factor))

    def with_root(self, rows: Array, rank: int | None) -> Any:
        """The kernel of this rank whose matrix holds the products of these rows."""
        table, B = self._changed("_given_matrix", None), np.einsum("ik,jk->ij", rows, rows)
        vars(table)["rank"] = rank
        table._fill(_root(B, table._width(len(B))), self._is_held())
        return table

    def sized(self, size: int) -> Any:
        """A copy of the kernel, which gets `size` rows if it had none."""
        table = self._changed("size", self.size)
        if size and not self._parameters:
            table._fill(_exchangeable_root(size, self._width(size), _DEFAULT), False)
            vars(table)["is_default"] = True
        return table

    def entries(self) -> tuple[Any, Any]:
        """The row and the column of W that each hyperparameter is."""
        return _trapezoid(self.size, self._width(self.size))

    def root(self) -> Array:
        """The matrix W, whose rows' products are the covariances."""
        W = np.zeros((self.size, self._width(self.size)))
        W[self.entries()] = [entry.value for entry in self.hyperparameters()]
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

    def constants(self) -> Sequence[float]:
        return self._width(self.size), *(self._codes or range(self.size))

    def own_labels(self, number: str) -> list[str]:
        if not self.size:
            return super().own_labels(number)
        prefix = type(self).__name__.lower() + number
        return [f"{prefix}.factor[{i},{j}]" for i, j in zip(*self.entries(), strict=True)]

    def with_next_values(self, values: Iterator[float]) -> Any:
        table = super().with_next_values(values)
        if table._parameters != self._parameters:
            vars(table).update(_given_matrix=None, is_default=False)
        return table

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
        return any(entry.param for entry in self.hyperparameters())

    def _shown(self) -> dict[str, Any]:
        given = self.covariance
        if isinstance(given, np.ndarray):
            given = tuple(map(tuple, given.tolist()))
        return {"covariance": Fixed(given) if self._is_held() else given, "rank": self.rank}

    def _key(self) -> tuple[Any, ...]:
        return type(self), *self._shown().values()

    def _arguments(self) -> dict[str, Any]:
        """The covariance gives the hyperparameters only to rounding, and up to their signs."""
        return {**self._shown(), "values": tuple(entry.value for entry in self.hyperparameters())}

    @classmethod
    def _from_arguments(cls, **arguments: Any) -> Table:
        values = _inputs.floats(arguments.pop("values"), "values")
        given = cls(**arguments)
        if values.shape != (len(given.hyperparameters()),):
            raise ValueError("values must hold a number for each hyperparameter")
        if not len(values):
            return given
        exact: Table = given.with_next_values(iter(values.tolist()))
        B = np.atleast_2d(given.covariance)
        scale = np.sqrt(B.diagonal())
        if not (np.abs(exact.covariance - B) <= math.sqrt(EPS) * scale * scale[:, None]).all():
            raise ValueError("values do not give the covariance")
        vars(exact)["_given_matrix"] = given._given_matrix
        return exact


def entry_count(size: int, width: int) -> int:
    """How many hyperparameters a W of this shape has."""
    return size * width - width * (width - 1) // 2


def _trapezoid(size: int, width: int) -> tuple[Any, Any]:
    rows, columns = np.nonzero(np.arange(size)[:, None] >= np.arange(width))
    return rows, columns


def unwrapped(covariance: Any) -> tuple[Any, bool]:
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
