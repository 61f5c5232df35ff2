"""The kinds of input, each of which maps its values to the unit interval and back."""

from __future__ import annotations

import math
import numbers
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._inputs.holders import Values
from .._types import Array

#: The probability that is left out of each tail of a distribution with unbounded support.
_TAIL = 1e-3


class Dimension(ABC):
    """One input of a search space."""

    #: How many values it has.
    size: float = math.inf

    @abstractmethod
    def encode(self, values: Any) -> Array:
        """The positions of values. One beyond the ends lies outside [0, 1], or is not finite."""

    @abstractmethod
    def decode(self, positions: Array) -> Values:
        """The allowed value at each position."""

    def all_positions(self) -> Array:
        """The position of every value of a discrete dimension."""
        raise NotImplementedError


class Interval(Dimension):
    """The real numbers from `low` to `high`, on a linear or a logarithmic scale."""

    def __init__(self, low: float, high: float, log: bool = False) -> None:
        self._low, self._high, self._is_log = low, high, log
        self._start, self._end = self._scaled(np.array([low, high], float))

    def _scaled(self, values: Array) -> Array:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.log(values) if self._is_log else values / 2  # so that no width overflows

    def encode(self, values: Any) -> Array:
        return np.asarray((self._scaled(values) - self._start) / (self._end - self._start))

    def decode(self, positions: Array) -> Values:
        scaled = self._start + positions * (self._end - self._start)
        values = (np.exp(scaled) if self._is_log else 2 * scaled).clip(self._low, self._high)
        return np.where(positions <= 0, self._low, np.where(positions >= 1, self._high, values))


class Grid(Dimension):
    """`size` numbers from `low` on, a `step` apart. They are integers if both of those are."""

    def __init__(self, low: float, step: float, size: int, log: bool = False) -> None:
        self._low, self._step, self.size = low, step, size
        self._cells = Interval(low - step / 2, low + step * (size - 0.5), log)

    def encode(self, values: Any) -> Array:
        return self._cells.encode(values)

    def decode(self, positions: Array) -> Values:
        steps = np.rint((self._cells.decode(positions) - self._low) / self._step)
        return self._low + self._step * np.minimum(steps.clip(0).astype(np.int64), self.size - 1)

    def all_positions(self) -> Array:
        return self.encode(self._low + self._step * np.arange(self.size))


class Quantiles(Dimension):
    """The values of a SciPy distribution, placed by their cumulative probability."""

    def __init__(self, distribution: Any) -> None:
        self._distribution, self._is_discrete = distribution, hasattr(distribution, "pmf")
        self._support = distribution.support()
        self._tail = 0.0 if np.isfinite(self._support).all() else _TAIL
        if self._is_discrete:
            first, last = self.decode(np.array([0.0, 1.0])).tolist()
            self.size = round(last - first) + 1

    def encode(self, values: Any) -> Array:
        below = self._distribution.cdf(values)
        if self._is_discrete:
            below = below - self._distribution.pmf(values) / 2
        is_inside = (self._support[0] <= values) & (values <= self._support[1])
        return np.where(is_inside, below, np.nan)

    def decode(self, positions: Array) -> Values:
        quantiles = self._distribution.ppf(positions.clip(self._tail, 1 - self._tail))
        values: Values = np.clip(quantiles, *self._support)
        return values.astype(np.int64) if self._is_discrete and not (values % 1).any() else values

    def all_positions(self) -> Array:
        return self.encode(self.decode(np.zeros(1)) + np.arange(self.size))


class Choices(Dimension):
    """A list of values of any kind. Numbers are sorted, so that a model can use their order."""

    def __init__(self, choices: Sequence[Any]) -> None:
        self.is_ordered = all(map(is_number, choices))
        self.choices = sorted(choices) if self.is_ordered else list(choices)
        self.size = len(choices)
        self._values: Values = np.fromiter(self.choices, object, len(choices))
        if {type(choice) for choice in choices} in ({bool}, {int}, {float}):
            self._values = np.array(self.choices)

    def encode(self, values: Any) -> Array:
        return np.array([(self._index(value) + 0.5) / self.size for value in values])

    def _index(self, value: Any) -> int:
        if value in self.choices:
            return self.choices.index(value)
        if value != value:  # a table holds None as NaN, and NaN differs from itself
            for index, choice in enumerate(self.choices):
                if choice is None or choice != choice:
                    return index
        raise ValueError(f"{value!r:.60} is not among the choices {self.choices!r:.200}")

    def indices(self, positions: Array) -> Any:
        """The place in the list of the choice at each position."""
        return np.minimum(positions * self.size, self.size - 1).astype(np.intp)

    def decode(self, positions: Array) -> Values:
        return np.asarray(self._values[self.indices(positions)])

    def all_positions(self) -> Array:
        return (np.arange(self.size) + 0.5) / self.size


def is_number(value: Any) -> bool:
    """Whether a value is a finite real number, and not a boolean."""
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value)


def read_dimension(given: Any, name: str) -> Dimension:
    """The dimension that an entry of a user's space describes. Errors begin with its `name`."""
    if isinstance(given, tuple):
        if len(given) != 2 or not all(map(is_number, given)):
            raise ValueError(
                f"{name} is the tuple {given!r:.80}, which must be (low, high), two finite numbers."
                " Give choices as a list"
            )
        if not given[0] < given[1]:
            raise ValueError(
                f"{name} is {given}, but low must be below high. To hold an input at one value,"
                " give a list of that value"
            )
        return Interval(float(given[0]), float(given[1]))
    if isinstance(given, np.ndarray) and given.ndim == 1:
        given = given.tolist()
    if isinstance(given, range | list) and not given:
        raise ValueError(f"{name} is {given}, which is empty")
    if isinstance(given, range):
        return Grid(min(given[0], given[-1]), abs(given.step), len(given))
    if isinstance(given, list):
        for index, choice in enumerate(given):
            if given.index(choice) != index:
                raise ValueError(f"{name} holds the choice {choice!r:.60} twice")
        return Choices(given)
    if all(hasattr(given, method) for method in ("ppf", "cdf", "support")):
        try:
            is_valid = is_number(np.asarray(given.ppf(0.5)).item())
        except (TypeError, ValueError):
            is_valid = False
        if not is_valid:
            raise ValueError(
                f"{name} is a distribution without a median. Give it valid parameters, one number"
                " each, as in scipy.stats.loguniform(1e-4, 1)"
            )
        return Quantiles(given)
    raise TypeError(
        f"{name} must be a tuple (low, high), a range, a list of choices or a frozen scipy.stats"
        f" distribution, not {given!r:.80}"
    )
