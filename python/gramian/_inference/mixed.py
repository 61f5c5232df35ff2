"""Targets as linear combinations of independent functions, each with a distribution of its own."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from .. import _memory
from .._isa import core
from .._matrices import product
from .._solvers import Connection
from .._types import Array
from .latent import DrawRequest, Evidence, Functions, FunctionSource, Latent, with_errors
from .likelihoods.base import Moments
from .means import known_mean, known_mean_gradients
from .model import Model
from .observations import Observations
from .planner import Planner
from .predictions import Prediction
from .problem import EXACT, Effort, Problem
from .regression import Derivatives, Regression


class Mixed(Latent):
    """The targets are the known mean plus the `parts` times the `loadings` (parts, t).

    Each part has one target. Without loadings, each part is a target, and has its own mean.
    """

    def __init__(
        self,
        model: Model,
        observed: Observations,
        parts: Sequence[Latent],
        loadings: Array | None = None,
    ) -> None:
        self.model, self.observed, self.parts, self.loadings = model, observed, parts, loadings

    def mixed(self, results: Sequence[Array], power: int = 1) -> Array:
        """The targets' values from the parts', or with a power of two their variances."""
        joined = np.concatenate(results, axis=-1)
        if self.loadings is None:
            return joined
        mixed = product(joined.reshape(-1, len(results)), self.loadings**power)
        return mixed.reshape(*joined.shape[:-1], mixed.shape[1])

    def _mixed_moments(self, pairs: Iterable[Any]) -> tuple[Array, Array]:
        means, variances = zip(*pairs, strict=True)
        return self.mixed(means), self.mixed(variances, 2)

    def _known_mean(self, Q: Array, component: int | None = None) -> Array | float:
        if self.loadings is None or component is not None:
            return 0.0
        return known_mean(self.model.mean, Q, self.loadings.shape[1])

    def _known_mean_gradients(self, Q: Array) -> Array | float:
        if self.loadings is None or not callable(self.model.mean):
            return 0.0
        return known_mean_gradients(self.model.mean, Q)

    def regressions(self) -> list[tuple[Regression, Array | None]]:
        return [pair for part in self.parts for pair in part.regressions()]

    def trend(self) -> tuple[Array, Array] | None:
        trends = [part.trend() for part in self.parts]
        return None if trends[0] is None else self._mixed_moments(trends)

    def predict(
        self, Q: Array, component: int | None, include_noise: bool, client: Connection | None
    ) -> Prediction:
        predictions = (part.predict(Q, component, include_noise, client) for part in self.parts)
        mean, var = self._mixed_moments((each.mean, each.var) for each in predictions)
        return Prediction(mean + self._known_mean(Q, component), var)

    def mean(self, Q: Array, component: int | None, client: Connection | None) -> Array:
        means = [part.mean(Q, component, client) for part in self.parts]
        return self.mixed(means) + self._known_mean(Q, component)

    def covariance(self, Q: Array, Q2: Array | None, include_noise: bool) -> Array:
        size = len(Q) * len(Q if Q2 is None else Q2)
        _memory.require((2 * len(self.parts) + self.observed.Y.shape[1]) * size, "this covariance")
        return self.mixed([part.covariance(Q, Q2, include_noise) for part in self.parts], 2)

    def cross_covariance(self, Q: Array, Q2: Array | None, include_noise: bool) -> Array:
        if self.loadings is None:
            return super().cross_covariance(Q, Q2, include_noise)
        t = self.loadings.shape[1]
        C = np.zeros((len(Q), t, len(Q if Q2 is None else Q2), t))
        for part, row in zip(self.parts, self.loadings, strict=True):
            C += part.covariance(Q, Q2, include_noise)[:, None] * np.outer(row, row)[:, None]
        return C

    def draw(self, Q: Array, request: DrawRequest) -> Array:
        draws = [part.draw(Q, request._replace(y_var=None)) for part in self.parts]
        return with_errors(self.mixed(draws) + self._known_mean(Q), request.y_var, request.rng)

    def functions(self, size: int, rng: np.random.Generator, source: FunctionSource) -> Functions:
        # A part's choice of members must not depend on what the source has drawn for the others.
        pairs = zip(self.parts, rng.spawn(len(self.parts)), strict=True)
        of_parts = [part.functions(size, stream, source) for part, stream in pairs]

        def evaluate(Q: Array, slopes: bool) -> Array:
            mean = self._known_mean_gradients(Q) if slopes else self._known_mean(Q)
            mean = mean if slopes or isinstance(mean, float) else mean[:, None]
            return self.mixed([functions(Q, slopes) for functions in of_parts]) + mean

        return evaluate

    def explain(self, Q: Array) -> tuple[Array, ...]:
        """The weights are (m, n, parts)."""
        weights, *variances = zip(*(part.explain(Q) for part in self.parts), strict=True)
        return np.stack(weights, axis=-1), *(self.mixed(source, 2) for source in variances)

    def input_gradients(self, Q: Array) -> tuple[Array, Array]:
        d_mean, d_var = self._mixed_moments(part.input_gradients(Q) for part in self.parts)
        return d_mean + self._known_mean_gradients(Q), d_var


class Separate(Mixed):
    """Independent targets that cannot share a factor, as their known variances or sites differ."""

    def evidence(self, restricted: bool) -> Evidence:
        pairs = [(part.evidence(restricted), part.scales()) for part in self.parts]

        def derivatives(_: Array | None, with_information: bool) -> Derivatives:
            return summed([each.derivatives(scales, with_information) for each, scales in pairs])

        return Evidence(sum(each.value(scales) for each, scales in pairs), derivatives)

    def data_gradients(self, restricted: bool) -> tuple[Array, Array]:
        return self._mixed_moments(part.data_gradients(restricted) for part in self.parts)

    def alpha(self) -> Array:
        return self.mixed([part.alpha() for part in self.parts])

    def updated(self, data: Observations, planner: Planner) -> Latent:
        parts = built(lambda j: self.parts[j].updated(data.target(j), planner), len(self.parts))
        return Separate(self.model, self.observed.joined(data), parts)

    def supposing(self, data: Observations, planner: Planner) -> Latent:
        parts = built(lambda j: self.parts[j].supposing(data.target(j), planner), len(self.parts))
        is_gaussian = self.model.likelihood.is_gaussian
        return Separate(
            self.model, self.observed.joined(data) if is_gaussian else self.observed, parts
        )

    def log_density(self, data: Observations, planner: Planner) -> float:
        return sum(part.log_density(data.target(j), planner) for j, part in enumerate(self.parts))

    def moments(self, Q: Array) -> Moments:
        return Moments(*self._mixed_moments(part.moments(Q)[:2] for part in self.parts))

    def cavities(self) -> Moments:
        return Moments(*self._mixed_moments(part.cavities()[:2] for part in self.parts))

    def site_precisions(self) -> Array:
        return self.mixed([part.site_precisions() for part in self.parts])


class SeparateProblem(Problem):
    """A problem for each target."""

    def __init__(self, data: Observations, parts: Sequence[Problem]) -> None:
        self._data, self.parts = data, parts

    def at(self, model: Model, effort: Effort = EXACT) -> Separate:
        t = len(self.parts)
        parts = built(lambda j: self.parts[j].at(model.target(j, t), effort), t)
        return Separate(model, self._data, parts)

    def compiled_sites(
        self, is_rough: bool, others: Sequence[Problem] = ()
    ) -> core.LikelihoodFunction | None:
        return self.parts[0].compiled_sites(is_rough, [*self.parts[1:], *others])

    def require_affordable(self, model: Model) -> None:
        self.parts[0].require_affordable(model.target(0, len(self.parts)))


def built(make: Callable[[int], Latent], count: int, what: str = "targets") -> list[Latent]:
    """So many distributions of about one size. The first shows whether the others will fit."""
    first = make(0)
    size = sum(regression.factor.size for regression, _ in first.regressions())
    _memory.require((count - 1) * size, f"the factors of this model's {count} {what}")
    return [first, *map(make, range(1, count))]


def summed(terms: Sequence[Derivatives]) -> Derivatives:
    """The derivatives of a sum. Its information is known only if that of every term is."""
    gradients, informations = zip(*terms, strict=True)
    is_known = all(information is not None for information in informations)
    return np.sum(gradients, axis=0), np.sum(informations, axis=0) if is_known else None
