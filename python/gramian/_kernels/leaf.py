"""What the kernels that are not built from others have in common."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, TypeAlias

import numpy as np

from .. import _inputs
from .._parameters import Hyperparameter, NamedParameters
from .._types import Array, Term
from . import ranges
from .base import ColumnFactors, Kernel, Polynomial
from .data_scales import DataScales
from .ranges import Range

Dims: TypeAlias = int | str | Sequence[int | str] | None


class Leaf(Kernel, abstract=True):
    """A kernel with a formula of its own. A subclass passes its hyperparameters by name."""

    #: The name of its formula in the core.
    formula: str
    #: Whether its correlation can rise again with distance, so that far points act as neighbours.
    oscillates: ClassVar[bool] = False
    #: The most columns on which it is positive semidefinite.
    max_columns: ClassVar[int | None] = None
    #: The fewest columns on which it acts.
    min_columns = 1
    #: Whether a list among its hyperparameters has an entry for each of its columns.
    lists_are_per_column: ClassVar[bool] = True
    #: Whether it is the product of the same formula on each of its columns.
    is_product_over_columns = False
    #: Whether it gives `frequencies`.
    has_spectrum = False
    #: Whether it may act on the coordinates that an input map makes.
    takes_coordinates: ClassVar[bool] = True

    dims: tuple[int | str, ...] | None
    _positions: tuple[int, ...] | None  # of the dims, once any names have been looked up
    _parameters: NamedParameters

    def __init__(self, dims: Dims, **parameters: Hyperparameter | list[Hyperparameter]) -> None:
        chosen = checked_dims(dims)
        named = chosen is not None and any(isinstance(column, str) for column in chosen)
        vars(self).update(
            dims=chosen,
            names_columns=named,
            _positions=None if named else chosen,
            _parameters=NamedParameters(parameters),
        )
        if chosen is not None:
            self._check_width(len(chosen))

    def values(self) -> dict[str, Any]:
        """Each hyperparameter by name: a number, or an array with one for each column."""
        return self._parameters.numbers()

    def columns(self, d: int) -> Sequence[int]:
        """The positions of the columns that it acts on, out of d."""
        if self.dims is None:
            self._check_width(d, ". A flat array is n points on a line, not one point" * (d == 1))
            return range(d)
        if self._positions is None or max(self._positions) >= d:
            lack = "no column names" if self._positions is None else f"{d} column(s)"
            raise ValueError(
                f"{type(self).__name__} has dims={list(self.dims)}, but the points have {lack}"
            )
        return self._positions

    def _per_column(self) -> dict[str, int]:
        """How many values were given, for each hyperparameter that has one for each column."""
        entries = self._parameters.items() if self.lists_are_per_column else ()
        return {name: len(entry) for name, entry in entries if isinstance(entry, list)}

    def _check_width(self, width: int, hint: str = "") -> None:
        kind = type(self).__name__
        for name, count in self._per_column().items():
            if count not in (1, width):
                raise ValueError(f"{kind} has {count} values of {name} for {width} column(s){hint}")
        if self.max_columns is not None and width > self.max_columns:
            raise ValueError(
                f"{kind} is a valid kernel on at most {self.max_columns} column(s), not"
                f" {width}. Choose columns with dims="
            )

    # What a subclass may supply

    def constants(self) -> Sequence[float]:
        """Numbers that its formula needs, and that are never fitted."""
        return ()

    def search_range(
        self, name: str, given: float, scales: DataScales, served: list[int], y: Array
    ) -> Range:
        """The range of one free hyperparameter, which acts on the `served` columns."""
        return ranges.UNITLESS

    def log_variance(self, scales: DataScales, centred: bool) -> float:
        """The logarithm of k(x, x), on average over the data."""
        return 0.0

    def spectral_variables(self, d: int) -> int:
        """How many tail probabilities make one of its `frequencies`."""
        return 1

    def frequencies(
        self, shape: tuple[int, int, int], tails: Iterator[Array], rng: np.random.Generator
    ) -> Array:
        """(sets, waves, columns): draws from its spectral density, by inverting the `tails`."""
        raise NotImplementedError

    # The interface of every kernel

    def leaves(self) -> Iterator[Leaf]:
        yield self

    def nested_leaves(self) -> Iterator[Any]:
        yield self

    def map_leaves(self, function: Callable[[Any], Kernel]) -> Kernel:
        return function(self)

    def hyperparameters(self) -> list[Hyperparameter]:
        return self._parameters.flat()

    def own_labels(self, number: str) -> list[str]:
        """The `labels` of its hyperparameters, without those of any kernel within it."""
        prefix = re.sub("(?<=[a-z])(?=[A-Z])", "_", type(self).__name__).lower() + number
        return [f"{prefix}.{label}" for label in self._parameters.labels()]

    def fewest_columns(self) -> int:
        counts = self._per_column().values() if self.dims is None else ()
        return max([self.min_columns, *counts, *(j + 1 for j in self._positions or ())])

    def with_next_values(self, values: Iterator[float]) -> Any:
        return self._changed("_parameters", self._parameters.with_next_values(values))

    def for_columns(self, names: Sequence[str] | None) -> Kernel:
        if self.dims is None or not self.names_columns:
            return self
        owner = f"{type(self).__name__} has dims={list(self.dims)}"
        leaf: Kernel = self._changed("_positions", _inputs.positions(self.dims, names, owner))
        return leaf

    def on_columns(self, columns: Sequence[int]) -> Kernel:
        """The same formula on as many other columns."""
        leaf: Kernel = self._changed("dims", tuple(columns))
        vars(leaf).update(_positions=tuple(columns), names_columns=False)
        return leaf

    def terms(self, d: int) -> Iterator[Term]:
        yield self.formula, 0, len(self.hyperparameters()), self.columns(d), self.constants()

    def can_vanish(self) -> bool:
        return not self.is_stationary

    def search_ranges(self, scales: DataScales, y: Array) -> list[Range]:
        vary, search_ranges = scales.vary.tolist(), []
        columns = list(self.columns(len(vary)))
        for name, entry in self._parameters.items():
            group = entry if isinstance(entry, list) else [entry]
            for i, parameter in enumerate(group):
                served = [j for j in (columns if len(group) == 1 else [columns[i]]) if vary[j]]
                given = parameter.value if parameter.is_real else math.log(parameter.value or 1.0)
                search_ranges.append(
                    self.search_range(name, given, scales, served, y)
                    if served and parameter.is_free
                    else ranges.around(given)
                )
        return search_ranges

    def balanced(
        self, scales: DataScales, centred: bool, wanted: float | None
    ) -> tuple[list[float], float]:
        return [0.0] * len(self.hyperparameters()), self.log_variance(scales, centred)

    def is_isotropic(self) -> bool:
        return self.is_stationary and self.dims is None and not self._per_column()

    def column_factors(self, d: int) -> ColumnFactors | None:
        columns = self.columns(d)
        if len(columns) == 1:
            return [(columns[0], self)]
        if not self.is_product_over_columns:
            return None
        factors: ColumnFactors = []
        for i, column in enumerate(columns):
            parameters = NamedParameters(
                (name, entry[i % len(entry)] if isinstance(entry, list) else entry)
                for name, entry in self._parameters.items()
            )
            factors.append((column, self._changed("_parameters", parameters).on_columns([column])))
        return factors

    def expansion(self, d: int, stationary: dict[Any, int]) -> Polynomial:
        return {(~stationary.setdefault(self, len(stationary)),): 1.0}

    def _on_own_columns(self, d: int, values: Array | float) -> Array:
        """(d,): these values for the columns that it acts on, and zero for the others."""
        spread = np.zeros(d)
        spread[list(self.columns(d))] = values
        return spread

    def _arguments(self) -> dict[str, Any]:
        return {**self._parameters.given(), "dims": self.dims}


def checked_dims(dims: Any) -> tuple[int | str, ...] | None:
    """The columns that a user chose, by position or by name."""
    if dims is None:
        return None
    given = dims if isinstance(dims, list | tuple) else np.atleast_1d(dims).tolist()
    chosen = tuple(str(i) if isinstance(i, str) else _inputs.integer(i, "dims") for i in given)
    if not chosen or len(set(chosen)) < len(chosen):
        raise ValueError(f"dims must name at least one column, and each only once, not {dims!r}")
    return chosen
