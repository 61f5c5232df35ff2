"""Points whose values are still to come, by the kriging believer (Ginsbourger and others, 2010).

Each such value is supposed to be the posterior mean. That shrinks the variance, in an average of
models the members' disagreement too, while the mean stays that of the observed data.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .._solvers import Connection
from .._types import Array, Indices
from .latent import DrawRequest, Functions, FunctionSource, Latent, Wrapper
from .likelihoods.base import Moments
from .observations import Observations
from .planner import Planner
from .predictions import Prediction, with_mean
from .regression import Regression


def conditioned(latent: Latent, data: Observations, planner: Planner) -> Latent:
    """The distribution given more data, which are planned points if they have no y."""
    if len(data.X) == 0:
        return latent
    return latent.updated(data, planner) if data.Y.shape[1] else planned(latent, data, planner)


def planned(latent: Latent, points: Observations | None, planner: Planner) -> Latent:
    """The distribution once these points are planned, after any that already are."""
    if points is None or len(points.X) == 0:
        return latent
    known = latent.inner if isinstance(latent, Planned) else latent
    before = latent.supposed if isinstance(latent, Planned) else latent
    pending = latent.pending.joined(points) if latent.pending else points
    return Planned(known, before.supposing(believed(known, points), planner), pending)


def believed(known: Latent, points: Observations) -> Observations:
    """Planned points, with the values that the `known` distribution expects there."""
    return points._replace(Y=known.mean(points.X, None, None), flat=known.observed.flat)


class Planned(Wrapper):
    """The distribution `supposed`, moved to the mean of `inner`, which knows no planned point."""

    pending: Observations

    def __init__(self, inner: Latent, supposed: Latent, pending: Observations) -> None:
        self.inner, self.supposed, self.pending = inner, supposed, pending
        self.model, self.observed = inner.model, inner.observed

    def regressions(self) -> list[tuple[Regression, Array | None]]:
        return self.supposed.regressions()

    def untransformed(self, keeps_kernel: bool) -> Latent:
        inner, supposed = (each.untransformed(keeps_kernel) for each in (self.inner, self.supposed))
        return Planned(inner, supposed, self.pending)

    def members(self) -> tuple[Sequence[Latent], Array]:
        (known, weights), (supposed, _) = self.inner.members(), self.supposed.members()
        return [Planned(*pair, self.pending) for pair in zip(known, supposed, strict=True)], weights

    def updated(self, data: Observations, planner: Planner) -> Latent:
        """An observation at a planned point takes its place."""
        return planned(self.inner.updated(data, planner), self.pending.without(data.X), planner)

    def log_density(self, data: Observations, planner: Planner) -> float:
        if (left := self.pending.without(data.X)) is not self.pending:
            return planned(self.inner, left, planner).log_density(data, planner)
        return self.supposed.log_density(data, planner)

    def predict(
        self, Q: Array, component: int | None, include_noise: bool, client: Connection | None
    ) -> Prediction:
        prediction = self.supposed.predict(Q, component, include_noise, client)
        return with_mean(prediction, self.mean(Q, component, client))

    def mean(self, Q: Array, component: int | None, client: Connection | None) -> Array:
        return self.inner.mean(Q, component, client)

    def _shift(self, Q: Array) -> Array:
        return self.inner.mean(Q, None, None) - self.supposed.mean(Q, None, None)

    def covariance(self, Q: Array, Q2: Array | None, include_noise: bool) -> Array:
        return self.supposed.covariance(Q, Q2, include_noise)

    def cross_covariance(self, Q: Array, Q2: Array | None, include_noise: bool) -> Array:
        return self.supposed.cross_covariance(Q, Q2, include_noise)

    def draw(self, Q: Array, request: DrawRequest) -> Array:
        return self.supposed.draw(Q, request) + self._shift(Q)

    def functions(self, size: int, rng: np.random.Generator, source: FunctionSource) -> Functions:
        supposed = self.supposed.functions(size, rng, source)

        def evaluate(Q: Array, slopes: bool) -> Array:
            if not slopes:
                return supposed(Q, False) + self._shift(Q)[:, None]
            shift = self.inner.input_gradients(Q)[0] - self.supposed.input_gradients(Q)[0]
            return supposed(Q, True) + shift

        return evaluate

    def explain(self, Q: Array) -> tuple[Array, ...]:
        return self.supposed.explain(Q)

    def input_gradients(self, Q: Array) -> tuple[Array, Array]:
        return self.inner.input_gradients(Q)[0], self.supposed.input_gradients(Q)[1]

    def moments(self, Q: Array) -> Moments:
        return self.supposed.moments(Q)

    def response(self, Q: Array, exposure: Array | float) -> Prediction:
        """The mean of a class or a count depends on the latent variance, so it need not stay."""
        prediction = self.supposed.response(Q, exposure)
        if not self.model.likelihood.uses_noise:
            return prediction
        return with_mean(prediction, self.mean(Q, None, None))

    def leave_one_out(self, rows: Indices | slice) -> Prediction:
        return self.inner.leave_one_out(rows)


def all_points(latent: Latent) -> Observations:
    """The observed points and then the planned ones, whose values are not to be used."""
    observed, pending = latent.observed, latent.pending
    return observed._replace(Y=observed.Y[:, :0]).joined(pending) if pending else observed


def given_data(latent: Latent) -> Latent:
    """The distribution without its planned points."""
    return latent.inner if isinstance(latent, Planned) else latent
