"""Predictions for targets that share a factor: they differ only in their values and their scale."""

from __future__ import annotations

import numpy as np

from .. import _inputs, _memory
from .._isa import core
from .._kernels import Kernel
from .._solvers import Connection
from .._types import EPS, Array
from .diagnostics import require_nonnegative_variance
from .regression import Regression


class Group:
    """Its methods are those of `Latent`, for these `targets`.

    Pending points follow the kriging believer: their y is imputed by the posterior mean, so only
    the variance changes.
    """

    def __init__(
        self,
        targets: slice,
        scales: Array | None,
        observed: Regression,
        with_pending: Regression,
    ) -> None:
        self.targets, self.scales = targets, scales
        #: Over the points that have a y. It gives the mean.
        self.observed = observed
        #: Over all points, and the same object if none is pending. It gives the variance.
        self.with_pending = with_pending

    def predict(
        self, Q: Array, component: int | None, include_noise: bool, client: Connection | None
    ) -> tuple[Array, Array]:
        whole = self.with_pending
        factor = whole.factor
        part = factor.kernel if component is None else self._summand(component)
        smoothed, var = factor.predict_on(client, Q, True, part)
        if part.python_calls:
            require_nonnegative_variance(factor, part, Q, var)
        mean = whole.moments(Q, smoothed, var, component is None)
        if self.observed is not whole:
            mean = self.mean(Q, component, client)
        if include_noise:
            var += factor.noise.common
        return mean, self._for_each_target(var)

    def mean(self, Q: Array, component: int | None, client: Connection | None) -> Array:
        part = self.observed.factor.kernel if component is None else self._summand(component)
        smoothed = self.observed.factor.predict_on(client, Q, False, part)[0]
        return self.observed.moments(Q, smoothed, None, component is None)

    def covariance(self, Q: Array, Q2: Array | None, include_noise: bool) -> Array:
        if Q2 is None:
            return self._for_each_target(self._own_covariance(Q, include_noise)[0])
        return self._for_each_target(self.with_pending.covariance(Q, Q2))

    def draw(
        self,
        Q: Array,
        count: int,
        rng: np.random.Generator,
        method: str,
        include_noise: bool,
        y_var: Array | None,
    ) -> Array:
        t = self.observed.design.targets
        if y_var is not None and y_var.ndim > 1:
            y_var = y_var[:, self.targets]
        # Known variances are in the covariance only if it is then the same for all the targets.
        joint = y_var is None or (y_var.ndim == 1 and self.scales is None)
        draws = self._centred_draws(
            Q, t * count, rng, method, include_noise, y_var if joint else None
        )
        draws = draws.reshape(t, count, len(Q)).transpose(1, 2, 0)
        if self.scales is not None:
            draws *= np.sqrt(self.scales)
        if y_var is not None and not joint:
            deviations = np.sqrt(y_var if y_var.ndim > 1 else y_var[:, None])
            draws += deviations * rng.standard_normal(draws.shape)
        draws += self.observed.mean(Q)
        return draws

    def leave_one_out(self) -> tuple[Array, Array]:
        errors, var = self.observed.leave_one_out()
        return self.observed.design.data.Y - errors, self._for_each_target(var)

    def explain(self, Q: Array) -> tuple[Array, ...]:
        whole, factor = self.with_pending, self.with_pending.factor
        _memory.require(3 * len(Q) * len(factor.X), "the matrix of weights", "Explain fewer points")
        smoothed, var, weights = factor.explain(Q)
        if factor.kernel.python_calls:
            require_nonnegative_variance(factor, factor.kernel, Q, var)
        prior, trend = factor.evaluator.variance(Q), np.zeros(len(Q))
        if whole.design.basis is not None:
            whole.moments(Q, smoothed, trend)
        noise = np.minimum(np.einsum("ij,ij,i->j", weights, weights, factor.total_noise()), var)
        parts = prior, np.maximum(prior - var, 0.0), var - noise, noise, trend, np.zeros(len(Q))
        return weights.T, *[self._for_each_target(part) for part in parts]

    def input_gradients(self, Q: Array) -> tuple[Array, Array]:
        d_mean, d_var = self.with_pending.input_gradients(Q, True)
        if self.observed is not self.with_pending:
            d_mean = self.observed.input_gradients(Q, False)[0]
        return d_mean, self._for_each_target(d_var)

    def alpha(self) -> Array:
        weights = self.observed.residual(self.observed.factor.solved())
        return weights / (1.0 if self.scales is None else self.scales)

    def trend(self) -> tuple[Array, Array]:
        basis = self.observed.design.basis
        assert basis is not None
        root = basis.to_raw @ self.observed.root
        return basis.to_raw @ self.observed.coefficients, self._for_each_target(root @ root.T)

    def predictive_density(self, X: Array, Y: Array, known: Array) -> float:
        """The log density of Y under `predict` and `covariance`, as a dense model of its own."""
        _memory.require(3 * len(X) ** 2, "their joint density", "Score fewer points at once")
        factor = self.with_pending.factor
        C = self.with_pending.covariance(X, None)
        np.einsum("ii->i", C)[...] += factor.noise.common + known
        L = core.cholesky(C, EPS, 1e-6, np.maximum(factor.evaluator.variance(X), C.diagonal()))[0]
        misfit = np.square(core.solve_lower(L, Y - self.observed.mean(X))).sum(axis=0)
        return core.log_density(misfit, self.scales, len(X), 2 * float(np.log(L.diagonal()).sum()))

    def _centred_draws(
        self,
        Q: Array,
        count: int,
        rng: np.random.Generator,
        method: str,
        include_noise: bool,
        known: Array | None,
    ) -> Array:
        """(count, m), of the unscaled process."""
        whole, factor = self.with_pending, self.with_pending.factor
        if method == "auto" and (draws := factor.draw(Q, count, rng)) is not None:
            if whole.design.basis is not None:
                U = whole.trend_root(Q)
                draws += core.product(rng.standard_normal((count, U.shape[1])), U.T)
            if include_noise or known is not None:
                noise = include_noise * factor.noise.common + (0 if known is None else known)
                draws += np.sqrt(noise) * rng.standard_normal(draws.shape)
            return draws
        advice = (
            "Draw at fewer points, or approximately: by sample_functions, or from a model with"
            " solver=gm.Vecchia()"
        )
        _memory.require(2 * len(Q) ** 2, f"a joint draw at {len(Q)} points", advice)
        C, scale = self._own_covariance(Q, include_noise)
        if known is not None:
            np.einsum("ii->i", C)[...] += known
        z = rng.standard_normal((count, len(Q)))
        return factor.correlate(z, C, np.maximum(scale, C.diagonal()), method == "sqrt")

    def _own_covariance(self, Q: Array, include_noise: bool) -> tuple[Array, Array]:
        """The covariance of Q with itself, and the variances that its rounding scales with."""
        factor = self.with_pending.factor
        if factor.kernel.python_calls:
            var = factor.predict(Q, True, factor.kernel)[1]
            require_nonnegative_variance(factor, factor.kernel, Q, var)
        C = self.with_pending.covariance(Q, None)
        diagonal = np.maximum(C.diagonal(), 0.0)
        scale = np.maximum(factor.evaluator.variance(Q), diagonal)
        diagonal += (len(factor.X) + len(Q)) * EPS * scale
        C.flat[:: len(C) + 1] = diagonal + factor.noise.common if include_noise else diagonal
        return C, scale

    def _summand(self, component: int) -> Kernel:
        summands = self.observed.factor.kernel.summands
        return summands[_inputs.integer(component, "component", -len(summands), len(summands) - 1)]

    def _for_each_target(self, variance: Array) -> Array:
        """A variance or covariance of the unscaled process, with an axis for the targets."""
        t = self.observed.design.targets
        if t == 1 and self.scales is None:
            return variance[..., None]
        _memory.require(variance.size * t, "this result, for every target,")
        return variance[..., None] * (np.ones(t) if self.scales is None else self.scales)
