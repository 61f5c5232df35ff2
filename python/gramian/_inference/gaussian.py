"""Exact inference under Gaussian noise, for targets that share one factor."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .. import _inputs, _memory
from .._isa import core
from .._kernels import Kernel
from .._solvers import Connection, Inducing, Noise, System
from .._types import EPS, Array
from .diagnostics import require_nonnegative_variance
from .latent import DrawRequest, Evidence, Functions, FunctionSource, Latent, with_errors
from .likelihoods.base import Moments
from .mixed import Separate
from .model import Model, outputs_of
from .observations import Observations
from .planner import Planner
from .predictions import Prediction
from .problem import EXACT, Effort, Problem
from .regression import Derivatives, Design, Regression, zero_variance_points


class GaussianProblem(Problem):
    """One plan and one design."""

    def __init__(self, model: Model, data: Observations, planner: Planner) -> None:
        self._model, self._data = model, data
        self._plan, self._least_jitter = planner.plan(model.chosen_solver, model.kernel, data.X)
        self._design = Design(model.mean, data)

    def at(self, model: Model, effort: Effort = EXACT) -> Gaussian:
        noise, jitter = noise_of(model, self._data), max(effort.min_jitter, self._least_jitter)
        regression = self._design.regress(self._plan, model.kernel, noise, jitter)
        return Gaussian(model, self._data, regression if effort.is_trial else regression.refined())

    def compiled(self, restricted: bool, min_jitter: float) -> core.LikelihoodFunction | None:
        """The core makes dense factors itself, if every point has some variance."""
        model, X, design = self._model, self._data.X, self._design
        noise = noise_of(model, self._data)
        if (
            model.is_stacked
            or not self._plan.is_dense(model.kernel, design.B.shape[1])
            or zero_variance_points(model.kernel, X, noise)
        ):
            return None
        kernel = model.kernel.compiled(X.shape[1])
        return core.LikelihoodFunction(
            kernel, X, noise.known, design.B, design.n_basis, min_jitter, restricted
        )

    def require_affordable(self, model: Model) -> None:
        design, noise = self._design, noise_of(model, self._data)
        system = System(model.kernel, self._data.X, noise, design.B, design.n_basis, 0.0)
        self._plan.require_affordable(system)


def noise_of(model: Model, data: Observations) -> Noise:
    """The noise of a model at its data, in the units of the factor."""
    if model.is_stacked:
        return Noise(0.0, data.y_var + model.noise_at(data.X))
    known = data.y_var if model.scales is None else data.y_var / model.scales[0]
    return Noise(model.noise.value, known)


def noise_slopes(model: Model, X: Array) -> Array | None:
    """(n, t): the derivative of each stacked point's noise by the logarithm of each output's."""
    return np.diag(model.noise.value)[outputs_of(X)] if model.is_stacked else None


def share_a_factor(model: Model, data: Observations) -> bool:
    """Whether the targets' known variances are the same, in the units of their scales."""
    differ = data.y_var.ndim > 1 or (model.scales is not None and data.y_var.any())
    return data.Y.shape[1] == 1 or not differ


class Gaussian(Latent):
    """One regression. Target j has the covariance scales[j] (k + noise) + y_var."""

    def __init__(self, model: Model, observed: Observations, regression: Regression) -> None:
        self.model, self.observed, self.regression = model, observed, regression
        self._factor, self._scales = regression.factor, self.scales()

    def regressions(self) -> list[tuple[Regression, Array | None]]:
        return [(self.regression, self._scales)]

    def evidence(self, restricted: bool) -> Evidence:
        regression = self.regression
        degrees, logdet = regression.degrees_and_logdet(restricted)
        if restricted:  # under a basis that is orthonormal over all the points (Harville, 1974)
            logdet -= regression.design.basis_logdet()

        def derivatives(scales: Array | None, with_information: bool) -> Derivatives:
            slopes = noise_slopes(self.model, self.observed.X)
            return regression.derivatives(scales, restricted, with_information, slopes)

        misfit = regression.misfit
        return Evidence(-len(misfit) * logdet / 2, derivatives, misfit, degrees)

    def data_gradients(self, restricted: bool) -> tuple[Array, Array]:
        by_noise = self.regression.noise_gradients(restricted, self._scales)
        return -self.alpha(), by_noise / (1.0 if self._scales is None else self._scales)

    def alpha(self) -> Array:
        weights = self.regression.residual(self._factor.solved())
        return weights / (1.0 if self._scales is None else self._scales)

    def trend(self) -> tuple[Array, Array] | None:
        if (basis := self.regression.design.basis) is None:
            return None
        root = basis.to_raw @ self.regression.root
        return basis.to_raw @ self.regression.coefficients, self._for_each_target(root @ root.T)

    # More data

    def updated(self, data: Observations, planner: Planner) -> Latent:
        joined = self.observed.joined(data)
        if share_a_factor(self.model, data):
            return self._extended(self.model, joined, planner)
        return self._separated(joined, planner)

    def supposing(self, data: Observations, planner: Planner) -> Latent:
        """Inducing points stay, and the new points join them, but at most double their number.

        A fresh choice among all the points could raise the variance, or leave it at the new ones.
        """
        if not self._factor.is_bound or (points := self._factor.inducing_points) is None:
            return self.updated(data, planner)
        model = replace(self.model, solver=Inducing(np.r_[points, data.X[: len(points)]]))
        return Gaussian(model, self.observed, self.regression).updated(data, planner)

    def _separated(self, data: Observations, planner: Planner) -> Separate:
        """The distribution given data that begin with its own, with a factor for each target."""
        model, t = self.model, data.Y.shape[1]
        parts = [self._extended(model.target(j, t), data.target(j), planner) for j in range(t)]
        return Separate(model, data, parts)

    def _extended(
        self, model: Model, data: Observations, planner: Planner, keeps_basis: bool = False
    ) -> Gaussian:
        """The distribution given data that begin with its own, from the factor that it has."""
        earlier, head = self.regression.design, self._factor if len(self.observed.X) else None
        plan, jitter = planner.plan(model.chosen_solver, model.kernel, data.X, head)
        design = earlier.extended(data) if plan.continues else None
        if design is None:
            basis = earlier.basis if keeps_basis else None
            design = Design(model.mean, data, basis, earlier.prior_deviation)
        regression = design.regress(plan, model.kernel, noise_of(model, data), jitter)
        return Gaussian(model, data, regression.refined())

    def log_density(self, data: Observations, planner: Planner) -> float:
        if not share_a_factor(self.model, data):
            return self._separated(self.observed, planner).log_density(data, planner)
        before, factor = self.regression, self._factor
        if factor.is_bound:
            return self._dense_log_density(data)
        after = self._extended(self.model, self.observed.joined(data), planner, True).regression
        if after.factor.jitter != factor.jitter:
            plan = after.factor.plan.solver.plan(factor.kernel, factor.X)
            before = before.design.regress(plan, factor.kernel, factor.noise, after.factor.jitter)
        # The restricted likelihood integrates the trend out, as the predictive density does.
        earlier = before.log_likelihood(self._scales, True)
        if earlier == -np.inf:
            raise ValueError(
                "the model's own data differ from its mean at a point of no variance, so it"
                " gives no density to further data. Give it some noise"
            )
        return after.log_likelihood(self._scales, True) - earlier

    def _dense_log_density(self, data: Observations) -> float:
        """The log density under `mean` and `covariance`, since a ratio of two bounds is none."""
        X, noise = data.X, noise_of(self.model, data)
        _memory.require(3 * len(X) ** 2, "their joint density", "Score fewer points at once")
        C = self.regression.covariance(X, None)
        np.einsum("ii->i", C)[...] += noise.common + noise.known
        scale = np.maximum(self._factor.evaluator.variance(X), C.diagonal())
        L = core.cholesky(C, EPS, 1e-6, scale)[0]
        misfit = np.square(core.solve_lower(L, data.Y - self.regression.mean(X))).sum(axis=0)
        return core.log_density(misfit, self._scales, len(X), 2 * float(np.log(L.diagonal()).sum()))

    # The function at queries

    def predict(
        self, Q: Array, component: int | None, include_noise: bool, client: Connection | None
    ) -> Prediction:
        part = self._summand(component)
        smoothed, var = self._factor.predict_on(client, Q, True, part)
        if part.python_calls:
            require_nonnegative_variance(self._factor, part, Q, var)
        mean = self.regression.moments(Q, smoothed, var, component is None)
        if include_noise:
            var += self.model.noise_at(Q)
        return Prediction(mean, self._for_each_target(var))

    def mean(self, Q: Array, component: int | None, client: Connection | None) -> Array:
        smoothed = self._factor.predict_on(client, Q, False, self._summand(component))[0]
        return self.regression.moments(Q, smoothed, None, component is None)

    def covariance(self, Q: Array, Q2: Array | None, include_noise: bool) -> Array:
        if Q2 is None:
            return self._for_each_target(self._square_covariance(Q, include_noise)[0])
        return self._for_each_target(self.regression.covariance(Q, Q2))

    def draw(self, Q: Array, request: DrawRequest) -> Array:
        count, rng, method, include_noise, y_var = request
        t, common = self.regression.design.targets, None
        # Known variances join the covariance only if it is then the same for all the targets.
        if y_var is not None and y_var.shape[1] == 1 and self._scales is None:
            common, y_var = y_var[:, 0], None
        draws = self._centred_draws(Q, t * count, rng, method, include_noise, common)
        draws = draws.reshape(t, count, len(Q)).transpose(1, 2, 0)
        if self._scales is not None:
            draws *= np.sqrt(self._scales)
        draws += self.regression.mean(Q)
        return with_errors(draws, y_var, rng)

    def functions(self, size: int, rng: np.random.Generator, source: FunctionSource) -> Functions:
        return source(self.regression, self._scales, size)

    def explain(self, Q: Array) -> tuple[Array, ...]:
        factor = self._factor
        _memory.require(3 * len(Q) * len(factor.X), "the matrix of weights", "Explain fewer points")
        smoothed, var, weights = factor.explain(Q)
        if factor.kernel.python_calls:
            require_nonnegative_variance(factor, factor.kernel, Q, var)
        prior, trend = factor.evaluator.variance(Q), np.zeros(len(Q))
        if self.regression.design.basis is not None:
            self.regression.moments(Q, smoothed, trend)
        noise = np.minimum(np.einsum("ij,ij,i->j", weights, weights, factor.total_noise()), var)
        parts = prior, np.maximum(prior - var, 0.0), var - noise, noise, trend, np.zeros(len(Q))
        return weights.T, *[self._for_each_target(part) for part in parts]

    def input_gradients(self, Q: Array) -> tuple[Array, Array]:
        d_mean, d_var = self.regression.input_gradients(Q, True)
        return d_mean, self._for_each_target(d_var)

    def cavities(self) -> Moments:
        errors, var = self.regression.leave_one_out()
        return Moments((self.observed.Y - errors)[None], self._for_each_target(var)[None])

    def _centred_draws(
        self,
        Q: Array,
        count: int,
        rng: np.random.Generator,
        method: str,
        include_noise: bool,
        known: Array | None,
    ) -> Array:
        """(count, m): draws of the unscaled process, less its mean."""
        if method == "auto" and (draws := self._factor.draw(Q, count, rng)) is not None:
            if self.regression.design.basis is not None:
                U = self.regression.trend_root(Q)
                draws += core.product(rng.standard_normal((count, U.shape[1])), U.T)
            if include_noise:
                known = self.model.noise_at(Q) + (0 if known is None else known)
            return with_errors(draws, known, rng)
        advice = (
            "Draw at fewer points, or approximately: by sample_functions, or, if the model has no"
            " random effects, with solver=gm.Vecchia()"
        )
        _memory.require(2 * len(Q) ** 2, f"a joint draw at {len(Q)} points", advice)
        C, scale = self._square_covariance(Q, include_noise)
        if known is not None:
            np.einsum("ii->i", C)[...] += known
        z = rng.standard_normal((count, len(Q)))
        return self._factor.correlate(z, C, np.maximum(scale, C.diagonal()), method == "sqrt")

    def _square_covariance(self, Q: Array, include_noise: bool) -> tuple[Array, Array]:
        """The covariance of Q with itself, and the variances that its rounding scales with."""
        factor = self._factor
        if factor.kernel.python_calls:
            var = factor.predict(Q, True, factor.kernel)[1]
            require_nonnegative_variance(factor, factor.kernel, Q, var)
        C = self.regression.covariance(Q, None)
        diagonal = np.maximum(C.diagonal(), 0.0)
        scale = np.maximum(factor.evaluator.variance(Q), diagonal)
        diagonal += (len(factor.X) + len(Q)) * EPS * scale
        C.flat[:: len(C) + 1] = diagonal + self.model.noise_at(Q) if include_noise else diagonal
        return C, scale

    def _summand(self, component: int | None) -> Kernel:
        """One summand of the kernel, or the whole of it."""
        if component is None:
            return self._factor.kernel
        summands = self._factor.kernel.summands
        return summands[_inputs.integer(component, "component", -len(summands), len(summands) - 1)]

    def _for_each_target(self, variance: Array) -> Array:
        """A variance or covariance of the unscaled process, with an axis for the targets."""
        t = self.regression.design.targets
        if t == 1 and self._scales is None:
            return variance[..., None]
        _memory.require(variance.size * t, "this result, for every target,")
        return variance[..., None] * (np.ones(t) if self._scales is None else self._scales)
