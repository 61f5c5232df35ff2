"""Dense regression with a constant trend, straight on the compiled core.

A suggestion takes dozens of small fits and predictions, each of which costs less than the checks
and reports of a `GP`. This is the only file of the package that uses the core.
"""

from __future__ import annotations

import copy
import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .._isa import core
from .._kernels import Matern, Sum
from .._types import Array

#: The kernels that compete. The additive one has a Matérn term for each input, and one for all.
KERNELS = ("matern", "rbf", "additive")
#: The places among the log hyperparameters.
AMPLITUDE, LENGTHS, ADDITIVE_AMPLITUDE, NOISE = 0, slice(1, -2), -2, -1

_JITTER = 1e-12
_TOLERANCE, _MOST_STEPS = 0.02, 25
#: The constants of cpp/gramian/fitting/prior.hpp, as benchmarks/optimisation.py chose them.
_LEVEL_DEVIATION, _SPREAD_SCALE, _NOISE_SCALE, _EXACT_HEIGHT = 1.5, 0.5, 0.3, 0.3
_CONCENTRATION = 0.1
#: The log noise of a first start, and the least of a start that tests for noise.
_FIRST_NOISE, _TRIAL_NOISE = -6.0, -9.0


class Family(NamedTuple):
    """A kernel with its hyperparameters' bounds and prior, for features of a unit range."""

    kernel: core.Kernel
    space: core.SearchSpace
    start: Array


@lru_cache(maxsize=64)
def family(kernel_name: str, groups: tuple[int, ...]) -> Family:
    """For features in consecutive groups of these sizes, each of which shares a length scale."""
    count, is_additive = len(groups), kernel_name == "additive"
    owners, size = np.repeat(np.arange(count), groups), count + 3
    terms = [1.0 * Matern(np.ones(len(owners)), math.inf if kernel_name == "rbf" else 2.5)]
    sources = [(AMPLITUDE, 1.0), *((1 + owner, 1.0) for owner in owners.tolist())]
    for group in range(count * is_additive):
        terms.append(1.0 * Matern(1.0, 2.5, dims=np.flatnonzero(owners == group).tolist()))
        sources += [(size + ADDITIVE_AMPLITUDE, 1 / count), (1 + group, 1.0)]
    sources.append((size + NOISE, 1.0))
    links = [(place, source, factor, False) for place, (source, factor) in enumerate(sources)]

    lengths = np.full(count, math.log(count / 12) / 2)
    amplitudes = [(AMPLITUDE, 1.0)] + is_additive * [(size + ADDITIVE_AMPLITUDE, 1.0)]
    constants = _LEVEL_DEVIATION, _SPREAD_SCALE, _NOISE_SCALE, _EXACT_HEIGHT, _CONCENTRATION, 0.0
    centre, members = np.r_[0, lengths, 0, 0], list(range(1, count + 1))
    prior = core.Prior(
        centre, np.zeros((size, size)), [members], amplitudes, [size + NOISE], constants
    )
    low, high = np.r_[-30, lengths - 7, -30, -40], np.r_[20, lengths + 9, 20, 3]
    scale_direction = np.r_[1, np.zeros(count), is_additive, 1]
    rows = np.array([low, high, scale_direction])
    return Family(
        (Sum(terms) if is_additive else terms[0]).compiled(len(owners)),
        core.SearchSpace(np.ones(len(links)), links, rows, prior, []),
        np.r_[centre[:NOISE], _FIRST_NOISE],
    )


def fit(
    family: Family, X: Array, z: Array, start: Array | None, rival: float = -math.inf
) -> tuple[Array, float]:
    """The most probable log hyperparameters, and the restricted log posterior there.

    The search gives up once it has no prospect of passing the `rival` value.
    """
    starts = family.start[None]
    if start is not None:
        # The gradient vanishes with the noise, so a search would never raise one that is near zero.
        starts = np.array([start, start, family.start])
        starts[1, NOISE] = max(start[NOISE] + 2, _TRIAL_NOISE)
    likelihood = core.LikelihoodFunction(
        family.kernel, X, np.zeros(len(z)), _with_ones(z), 1, _JITTER, True
    )
    objective = core.Objective(family.space, likelihood, None, False, 0.0, lambda _: None)
    [optimum] = objective.maximize([(starts, None)], _TOLERANCE, _MOST_STEPS, False, rival)
    return optimum[0], optimum[1]


class Regression:
    """The posterior given z at X, under some log hyperparameters."""

    def __init__(self, family: Family, logs: Array, X: Array, z: Array) -> None:
        values = family.space.values_at(logs)
        self.noise, self._X = float(values[-1]), X
        self._kernel = family.kernel.with_parameters(values[:-1])
        self._least_variance = _JITTER / 10 * float(self._kernel.diagonal(X[:1])[0])
        self._points, self._factor = self._factored(core.Cholesky(), X)
        solved = self._factor.solve(_with_ones(z))
        self._trend = solved[:, 0].sum() / solved[:, 1].sum()
        self._alpha = solved[:, :1] - self._trend * solved[:, 1:]

    def _factored(self, head: core.Cholesky, X: Array) -> tuple[core.Points, core.Cholesky]:
        points = core.Points(self._kernel, X)
        return points, core.dense_factor(head, points, np.full(len(X), self.noise), _JITTER)

    def expecting(self, Q: Array) -> Regression:
        """Given also that the mean will be observed at Q, which only shrinks the variance."""
        extended = copy.copy(self)
        extended._X = np.concatenate([self._X, Q])
        extended._points, extended._factor = self._factored(self._factor, extended._X)
        extended._alpha = np.concatenate([self._alpha, np.zeros((len(Q), 1))])
        return extended

    def mean(self, Q: Array) -> Array:
        """The mean at each query."""
        means = core.dense_predict(self._factor, self._points, Q, self._alpha, False)[0]
        return np.asarray(means[:, 0] + self._trend)

    def predict(self, Q: Array) -> tuple[Array, Array]:
        """The mean and the variance, which is positive."""
        means, variances = core.dense_predict(self._factor, self._points, Q, self._alpha, True)
        return means[:, 0] + self._trend, variances + self._least_variance

    def predict_with_gradients(self, Q: Array) -> tuple[Array, Array, Array, Array]:
        """As `predict`, followed by the gradients of both by each query."""
        means, variances, weights = core.dense_explain(self._factor, self._points, Q, self._alpha)
        d_means, d_explained = self._points.input_gradients(Q, self._alpha, weights)
        mean, variance = means[:, 0] + self._trend, variances + self._least_variance
        return mean, variance, d_means[..., 0], -2 * d_explained

    def slopes(self, Q: Array) -> Array:
        """The gradient of the mean by each query."""
        return self._points.input_gradients(Q, self._alpha, None)[0][..., 0]


def _with_ones(z: Array) -> Array:
    columns = np.ones((len(z), 2))
    columns[:, 0] = z
    return columns
