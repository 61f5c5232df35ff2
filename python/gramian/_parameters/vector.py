"""All the hyperparameters of a model, and the free parameters that they follow."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from .. import _inputs
from .._types import Array, ArrayLike
from .densities import log_densities
from .hyperparameter import LARGEST, SMALLEST, Hyperparameter

#: The greatest magnitude of a positive parameter's element of `theta`.
LARGEST_LOGARITHM = 700
_SLACK = 1e-12
_STEP = 1e-4  # of the central differences of a prior


class ParameterVector:
    """The map from `theta`, with an element for each free parameter, to all the `values`.

    Each keyword names a part of the model, and gives its hyperparameters. Held ones have no
    element in `theta`, and tied ones share one. Once the vector has `moved`, only its `values` and
    `parameters` hold the current numbers.
    """

    def __init__(self, **parts: Sequence[Hyperparameter]) -> None:
        self.all: list[Hyperparameter] = []
        #: Where each part lies among `all`.
        self.parts: dict[str, slice] = {}
        for part, members in parts.items():
            self.parts[part] = slice(len(self.all), len(self.all) + len(members))
            self.all += members
        self.values: Array = np.array([item.value for item in self.all])
        #: For each free parameter, the position of its first use.
        self.first_uses: list[int] = []
        #: For each free hyperparameter, its position, and that of its parameter in `theta`.
        self.links: list[tuple[int, int]] = []
        named: dict[str | int, int] = {}
        for position, item in enumerate(self.all):
            if item.is_free:
                source = named.setdefault(item.name or position, len(named))
                if source == len(self.first_uses):
                    self.first_uses.append(position)
                else:
                    _require_same(self.all[self.first_uses[source]], item)
                self.links.append((position, source))
        #: The first use of each free parameter.
        self.free = [self.all[position] for position in self.first_uses]
        #: The values of the free parameters.
        self.parameters: Array = np.array([item.parameter for item in self.free])
        self.is_real = np.array([item.is_real for item in self.free], bool)
        self._has_real = any(item.is_real for item in self.free)
        self._positions, self._sources = np.array(self.links, np.intp).reshape(-1, 2).T
        self._factors = np.array([self.all[position].factor for position, _ in self.links])
        self._is_identity = len(self.free) == len(self.all) and all(self._factors == 1)

    def __len__(self) -> int:
        return len(self.free)

    def names(self, labels: Sequence[str]) -> list[str]:
        """The names of the free parameters, given a label for each hyperparameter."""
        names = [self.all[i].name or labels[i] for i in self.first_uses]
        if len(set(names)) < len(names):
            clash = max(names, key=names.count)
            raise ValueError(f"{clash!r} is already the name of another parameter. Choose another")
        return names

    def transformed(self, parameters: Array) -> Array:
        """`theta`, from the free parameters' values along the last axis."""
        return np.log(parameters, out=np.array(parameters), where=~self.is_real)

    def untransformed(self, theta: Array) -> Array:
        """The inverse of `transformed`."""
        if not self._has_real:
            return np.exp(theta)
        return np.exp(theta, out=np.array(theta), where=~self.is_real)

    def checked(self, theta: ArrayLike) -> Array:
        """A user's `theta`, whose parameters float64 can hold."""
        array = _inputs.floats(theta, "theta")
        for i, x in enumerate(array.tolist()):
            if abs(x) > LARGEST_LOGARITHM and not self.free[i].is_real:
                raise ValueError(
                    f"theta must lie within ±{LARGEST_LOGARITHM}, but does not at index {i}"
                )
        return array

    def moved(self, parameters: Array) -> ParameterVector:
        """The vector in which the free parameters have these values."""
        vector = object.__new__(ParameterVector)
        vector.__dict__ = self.__dict__.copy()
        vector.parameters, vector.values = parameters, self.values_at(parameters)
        return vector

    def values_at(self, parameters: Array) -> Array:
        """All the `values`, when the free parameters have these."""
        if self._is_identity:
            return parameters.copy()
        values = self.values.copy()
        values[self._positions] = self._factors * parameters[self._sources]
        return values

    def pull_back(self, gradient: Array) -> Array:
        """The gradient by `theta`, from that by each transformed hyperparameter."""
        by_use = gradient[self._positions]
        if len(by_use) == len(self.free) and not self._has_real:
            return by_use
        slopes = np.where(self.is_real[self._sources], self._factors, 1.0)
        return np.asarray(np.bincount(self._sources, slopes * by_use, len(self.free)), float)

    def allows(self, theta: Array) -> bool:
        """Whether `theta` lies within the user's bounds, and within what float64 can hold."""
        pairs = zip(theta.tolist(), self._allowed, strict=True)
        return all(low <= x <= high for x, (low, high) in pairs)

    def log_prior(self, theta: Array) -> float:
        """The log density of `theta` under the priors and bounds, up to a constant."""
        if not self.allows(theta):
            return -math.inf
        given, total = theta.tolist(), 0.0
        for group in self._sharing_priors:
            total += sum(_log_densities(self.free[group[0]], [given[i] for i in group]))
        return total

    def prior_derivatives(
        self, theta: Array, low: Array, high: Array
    ) -> tuple[float, Array, Array]:
        """The priors' log density, its gradient, and the positive part of minus its curvature.

        The derivatives are central differences that stay between `low` and `high`.
        """
        total, gradient, hessian_diag = 0.0, [0.0] * len(theta), [0.0] * len(theta)
        given, lows, highs = theta.tolist(), low.tolist(), high.tolist()
        for group in self._sharing_priors:
            steps = [min(_STEP, (highs[i] - lows[i]) / 2) or _STEP for i in group]
            stencils: list[float] = []
            for i, step in zip(group, steps, strict=True):
                middle = min(max(given[i], lows[i] + step), highs[i] - step)
                stencils += given[i], middle - step, middle, middle + step
            densities = _log_densities(self.free[group[0]], stencils)
            for k, (i, step) in enumerate(zip(group, steps, strict=True)):
                here, before, between, after = densities[4 * k : 4 * k + 4]
                total += here
                gradient[i] = (after - before) / (2 * step)
                hessian_diag[i] = max(2 * between - before - after, 0) / step / step
        total = total if math.isfinite(sum(gradient)) else -math.inf
        return total, np.array(gradient), np.array(hessian_diag)

    @cached_property
    def transformed_support(self) -> Array:
        """(2, free): the least `theta` and the greatest that the bounds and priors allow."""
        ends = [_transformed_ends(item, *item.support()) for item in self.free]
        return np.array(ends).reshape(-1, 2).T

    @cached_property
    def _allowed(self) -> list[tuple[float, float]]:
        """The bounds of `theta`, widened so that a value on one survives its logarithm."""
        return [
            _transformed_ends(item, low - _SLACK * abs(low), high + _SLACK * abs(high))
            for item in self.free
            for low, high in [item.limits]
        ]

    @cached_property
    def _sharing_priors(self) -> list[list[int]]:
        """The parameters that have each prior, for which SciPy need be called only once."""
        groups: dict[tuple[int, bool], list[int]] = {}
        for i, item in enumerate(self.free):
            if item.prior:
                groups.setdefault((id(item.prior), item.is_real), []).append(i)
        return list(groups.values())


def _transformed_ends(parameter: Hyperparameter, low: float, high: float) -> tuple[float, float]:
    """The transformed ends of a parameter's range, within what float64 holds."""
    if parameter.is_real:
        return max(low, -LARGEST), min(high, LARGEST)
    return math.log(max(low, SMALLEST / 2)), math.log(min(high, 2 * LARGEST))


def _log_densities(parameter: Hyperparameter, xs: list[float]) -> list[float]:
    """The log densities of the transformed parameter under its prior, with the Jacobian."""
    if parameter.is_real:
        return log_densities(parameter.prior, xs)
    return list(map(operator.add, log_densities(parameter.prior, list(map(math.exp, xs))), xs))


def _require_same(first: Hyperparameter, later: Hyperparameter) -> None:
    assert first.param is not None
    assert later.param is not None
    alike = later.param.changed(factor=first.factor, value=first.param.value) == first.param
    if not (alike and math.isclose(first.parameter, later.parameter, rel_tol=1e-14)):
        raise ValueError(
            f"all uses of the name {first.name!r} are one parameter, but {first.param!r} and"
            f" {later.param!r} differ"
        )
    if first.is_real != later.is_real:
        raise ValueError(f"{first.name!r} is used both as a positive number and as a real one")
