"""The surrogates' models: dense regressions with a constant trend, for features of a unit range.

A suggestion takes dozens of small fits, each of which costs less than the checks, starts and report
of `GP.fit`. So each family's search space is built once, and the core's optimiser is called on it.
"""

from __future__ import annotations

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .._inference.ensemble import Ensemble
from .._inference.gaussian import GaussianProblem
from .._inference.latent import Latent
from .._inference.model import Model
from .._inference.observations import Observations
from .._inference.planner import Planner
from .._inference.problem import Effort
from .._inputs import Schema
from .._isa import core
from .._kernels import Kernel, Matern, Sum
from .._solvers import Dense
from .._types import Array

#: The kernels that compete. The additive one has a Matérn term for each input, and one for all.
KERNELS = ("matern", "rbf", "additive")
#: The places among the log hyperparameters.
AMPLITUDE, LENGTHS, ADDITIVE_AMPLITUDE, NOISE = 0, slice(1, -2), -2, -1

_DENSE, _JITTER = Dense(), 1e-12
_TOLERANCE, _MOST_STEPS = 0.02, 25
#: The constants of cpp/gramian/fitting/prior.hpp, as benchmarks/optimisation.py chose them.
_LEVEL_DEVIATION, _SPREAD_SCALE, _NOISE_SCALE, _EXACT_HEIGHT = 1.5, 0.5, 0.3, 0.3
_CONCENTRATION = 0.1
#: The log noise of a first start, and the least of a start that tests for noise.
_FIRST_NOISE, _TRIAL_NOISE = -6.0, -9.0


class Family(NamedTuple):
    """A kernel with its hyperparameters' bounds and prior, for features of a unit range."""

    kernel: Kernel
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
        Sum(terms) if is_additive else terms[0],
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
    kernel, with_basis = family.kernel.compiled(X.shape[1]), np.ones((len(z), 2))
    with_basis[:, 0] = z
    likelihood = core.LikelihoodFunction(kernel, X, np.zeros(len(z)), with_basis, 1, _JITTER, True)
    objective = core.Objective(family.space, likelihood, None, False, 0.0, lambda _: None)
    [optimum] = objective.maximize([(starts, None)], _TOLERANCE, _MOST_STEPS, False, rival)
    return optimum[0], optimum[1]


class Regression:
    """The posterior of z. The noise is each observation's own, so a supposed one may have less."""

    def __init__(self, latent: Latent, noise: float, least_variance: float) -> None:
        self._latent, self.noise, self._least_variance = latent, noise, least_variance
        self._ensemble = Ensemble([latent])

    @classmethod
    def given(cls, family: Family, logs: Array, X: Array, z: Array) -> Regression:
        """The posterior given z at X, under some log hyperparameters."""
        values = family.space.values_at(logs)
        model = Model(family.kernel.with_values(values[:-1]), mean="constant", solver=_DENSE)
        noise = float(values[-1])
        data = Observations(
            X, z[:, None], np.full(len(z), noise), True, Schema(X.shape[1], None, None)
        )
        latent = GaussianProblem(model, data, Planner(solver=_DENSE)).at(model, Effort(_JITTER))
        return cls(latent, noise, _JITTER / 10 * float(values[0]))

    def expecting(self, Q: Array, noise_share: float) -> Regression:
        """Given also that the mean will be observed at Q, which only shrinks the variance."""
        variances = np.full(len(Q), noise_share * self.noise)
        data = self._latent.observed._replace(X=Q, Y=self.mean(Q)[:, None], y_var=variances)
        return Regression(self._latent.supposing(data, Planner()), self.noise, self._least_variance)

    def mean(self, Q: Array) -> Array:
        """The mean at each query."""
        return self._latent.mean(Q, None, None)[:, 0]

    def predict(self, Q: Array) -> tuple[Array, Array]:
        """The mean and the variance, which is positive."""
        prediction = self._ensemble.predict(Q, False)
        return prediction.mean.ravel(), prediction.var.ravel() + self._least_variance

    def predict_with_gradients(self, Q: Array) -> tuple[Array, Array, Array, Array]:
        """As `predict`, followed by the gradients of both by each query."""
        mean, variance, d_mean, d_variance = self._ensemble.slopes(Q)
        variance = variance.ravel() + self._least_variance
        return mean.ravel(), variance, d_mean.reshape(Q.shape), d_variance.reshape(Q.shape)
