"""A model of a transform of y, with every result in y's units. See `transforms` for the symbols."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from .._solvers import Connection
from .._types import EPS, Array, Indices
from .latent import DrawRequest, Evidence, Functions, FunctionSource, Latent, Wrapper, with_errors
from .model import Model
from .observations import Observations
from .planner import Planner
from .predictions import Prediction, Slopes, TransformedPrediction
from .problem import EXACT, Effort, Problem
from .transforms import Normal, Transform


def transformed(transform: Transform, data: Observations) -> Observations:
    """The observations of z. Known variances are carried to its scale by the delta method."""
    Z, slopes = transform.forward(data.Y)
    if not data.y_var.any():
        return data._replace(Y=Z)
    y_var = data.y_var.reshape(len(Z), -1) * np.nan_to_num(slopes) ** 2
    return data._replace(Y=Z, y_var=y_var if Z.shape[1] > 1 else y_var[:, 0])


def log_jacobian(transform: Transform, Y: Array) -> float:
    """What the log density of these values of y has beyond that of their z. Gaps add nothing."""
    return float(np.nansum(np.log(transform.forward(Y)[1])))


def transformed_slopes(transform: Transform, noise: Array | float, f: Slopes) -> Slopes:
    """The moments of h and their derivatives by the queries, from those of f."""
    z = Normal(f.mean, f.var + noise)
    d_mean, d_var = (
        by_mean[..., None, :] * f.d_mean + by_variance[..., None, :] * f.d_var
        for by_mean, by_variance in (transform.slopes(z), transform.variance_slopes(z, f.var))
    )
    return Slopes(transform.expected(z), transform.covariance(z, z, f.var), d_mean, d_var)


class TransformedProblem(Problem):
    """The `inner` problem is that of the `transformed` data."""

    def __init__(self, data: Observations, inner: Problem) -> None:
        self._data, self.parts = data, [inner]

    def at(self, model: Model, effort: Effort = EXACT) -> Transformed:
        inner = replace(model, transform=None)
        inner.values = model.values
        return Transformed(model, self._data, self.parts[0].at(inner, effort))


class Transformed(Wrapper):
    """The function h(f) = E[y | f], where `inner` is the distribution of f."""

    def __init__(self, model: Model, observed: Observations, inner: Latent) -> None:
        assert model.transform is not None
        self.model, self.observed, self.inner = model, observed, inner
        self._transform, self._noise = model.transform, model.noise_of_targets()

    def untransformed(self, keeps_kernel: bool) -> Latent:
        return self.inner

    @cached_property
    def _log_jacobian(self) -> float:
        return log_jacobian(self._transform, self.observed.Y)

    def evidence(self, restricted: bool) -> Evidence:
        return self.inner.evidence(restricted).plus(self._log_jacobian)

    def data_gradients(self, restricted: bool) -> tuple[Array, Array]:
        by_z, by_variance = self.inner.data_gradients(restricted)
        Y, slopes = self.observed.Y, self._transform.forward(self.observed.Y)[1]
        bends = (self._transform.power - 1) / np.where(Y > 0, Y, np.inf)  # d log(slope) / dy
        by_known = by_variance * slopes**2
        known = self.observed.y_var.reshape(len(Y), -1)
        return by_z * slopes + bends * (1 + 2 * known * by_known), by_known

    def updated(self, data: Observations, planner: Planner) -> Latent:
        inner = self.inner.updated(transformed(self._transform, data), planner)
        return Transformed(self.model, self.observed.joined(data), inner)

    def supposing(self, data: Observations, planner: Planner) -> Latent:
        """Another model of an average may propose a value that h cannot take: f's mean serves."""
        levels, median = (
            self._transform.level(data.Y, self._noise),
            self.inner.mean(data.X, None, None),
        )
        levels = np.where(np.isfinite(levels), levels, median)
        possible = np.maximum(self._transform.expected(Normal(levels, self._noise)), EPS**4)
        supposed = transformed(self._transform, data._replace(Y=possible))._replace(Y=levels)
        observed = self.observed.joined(data._replace(Y=possible))
        return Transformed(self.model, observed, self.inner.supposing(supposed, planner))

    def log_density(self, data: Observations, planner: Planner) -> float:
        jacobian = log_jacobian(self._transform, self.observed.joined(data).Y) - self._log_jacobian
        return self.inner.log_density(transformed(self._transform, data), planner) + jacobian

    def _normal(self, Q: Array, client: Connection | None = None) -> Normal:
        prediction = self.inner.predict(Q, None, True, client)
        return Normal(prediction.mean, prediction.var)

    def predict(
        self, Q: Array, component: int | None, include_noise: bool, client: Connection | None
    ) -> Prediction:
        latent = self.inner.predict(Q, None, include_noise, client)
        noise = 0.0 if include_noise else self._noise
        return TransformedPrediction.of(self._transform.name, noise, latent)

    def mean(self, Q: Array, component: int | None, client: Connection | None) -> Array:
        return self._transform.expected(self._normal(Q, client))

    def covariance(self, Q: Array, Q2: Array | None, include_noise: bool) -> Array:
        first = self._normal(Q)
        second = first if Q2 is None else self._normal(Q2)
        C = self.inner.covariance(Q, Q2, include_noise)
        C = self._transform.covariance(Normal(*(a[:, None] for a in first)), second, C)
        if Q2 is None:  # each entry is rounded anew, and the result must still have a factor
            C = (C + C.swapaxes(0, 1)) / 2
            np.einsum("iit->it", C)[...] *= 1 + 4 * len(Q) * EPS
        return C

    def cross_covariance(self, Q: Array, Q2: Array | None, include_noise: bool) -> Array:
        first = self._normal(Q)
        second = first if Q2 is None else self._normal(Q2)
        C = self.inner.cross_covariance(Q, Q2, include_noise)
        return self._transform.covariance(Normal(*(a[..., None, None] for a in first)), second, C)

    def draw(self, Q: Array, request: DrawRequest) -> Array:
        draws = self.inner.draw(Q, request._replace(y_var=None))
        z = Normal(draws, 0.0 if request.include_noise else self._noise)
        return with_errors(self._transform.expected(z), request.y_var, request.rng)

    def functions(self, size: int, rng: np.random.Generator, source: FunctionSource) -> Functions:
        latent = self.inner.functions(size, rng, source)

        def evaluate(Q: Array, slopes: bool) -> Array:
            z = Normal(latent(Q, False), self._noise)
            if slopes:
                return self._transform.slopes(z)[0] * latent(Q, True)
            return self._transform.expected(z)

        return evaluate

    def input_gradients(self, Q: Array) -> tuple[Array, Array]:
        f = self.inner.predict(Q, None, False, None)
        latent = Slopes(f.mean, f.var, *self.inner.input_gradients(Q))
        return transformed_slopes(self._transform, self._noise, latent)[2:]

    def response(self, Q: Array, exposure: Array | float) -> Prediction:
        return self.predict(Q, None, True, None)

    def leave_one_out(self, rows: Indices | slice) -> Prediction:
        return TransformedPrediction.of(self._transform.name, 0.0, self.inner.leave_one_out(rows))
