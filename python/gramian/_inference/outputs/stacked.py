"""Correlated outputs as one target, with a row for each value, under any likelihood and solver."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ... import _memory
from ..._kernels import outputs
from ..._solvers import Connection, Hierarchical, StateSpace
from ..._types import Array
from ..approximate import SiteProblem
from ..gaussian import GaussianProblem
from ..latent import DrawRequest, Evidence, Functions, FunctionSource, Latent, Wrapper
from ..likelihoods.base import Moments
from ..means import Trend
from ..model import Model, outputs_of
from ..observations import Observations
from ..planner import Planner
from ..predictions import Prediction
from ..problem import EXACT, Effort, Problem
from ..regression import Derivatives, zero_variance_points
from . import stacking

#: Those of the outputs, and those of the kernel's hyperparameters that follow from them.
Units = tuple[Array, Array]


class StackedProblem(Problem):
    """The solver is given each output in the unit of its prior deviation."""

    def __init__(self, model: Model, data: Observations, planner: Planner) -> None:
        if isinstance(model.solver, StateSpace | Hierarchical):
            raise ValueError(
                f"the {type(model.solver).__name__} solver serves only one Outputs factor times a"
                " kernel of the line, with Gaussian errors, without gaps or y_var, and with some"
                " noise if the outputs' covariance is singular. Leave out solver="
            )
        (d, t), kernel = (data.X.shape[1], data.Y.shape[1]), model.kernel
        self._data, self._units = data, np.ones(t)
        if model.likelihood.uses_noise and outputs.follows_units(kernel):
            roots = np.hstack([leaf.root() for leaf in kernel.leaves() if leaf.has_outputs])
            self._units = np.where(roots.any(axis=1), np.hypot.reduce(np.abs(roots), axis=1), 1.0)
        self._template = replace(
            model.map_kernels(lambda kernel: outputs.on_stacked_points(kernel, d)),
            noise=model.noise.for_each_output(t),
            mean=stacking.stacked_mean(model.mean, data, self._units),
            solver=stacking.stacked_solver(model.solver, t),
            is_stacked=True,
        )
        self._kernel_units = outputs.hyperparameter_units(kernel, self._units)
        kind = GaussianProblem if model.likelihood.is_gaussian else SiteProblem
        self.parts = [kind(self._inner(model), stacking.stacked(data, self._units), planner)]

    def _inner(self, model: Model) -> Model:
        """The stacked model with the hyperparameters of `model`."""
        first, values = len(self._kernel_units), model.values
        last = first + len(model.noise.hyperparameters())
        noises = values[first:last] / self._units / self._units
        of_likelihood = values[last : last + len(model.likelihood.hyperparameters())]
        return self._template.with_values(
            np.concatenate([values[:first] / self._kernel_units, noises, of_likelihood])
        )

    def at(self, model: Model, effort: Effort = EXACT) -> Stacked:
        inner = self.parts[0].at(self._inner(model), effort)
        return Stacked(model, self._data, inner, (self._units, self._kernel_units))


def with_common_noise(derivatives: Derivatives, model: Model, t: int) -> Derivatives:
    """Derivatives by the noises of t outputs, as those by the model's noise if it has only one."""
    if model.noise.by_output:
        return derivatives
    (gradient, information), first = derivatives, len(model.kernel.hyperparameters())
    edges = np.delete(np.arange(len(gradient)), slice(first + 1, first + t))
    if information is not None:
        information = np.add.reduceat(np.add.reduceat(information, edges), edges, axis=1)
    return np.add.reduceat(gradient, edges), information


class Stacked(Wrapper):
    """The outputs, where `inner` is the distribution of their stacked values in some `units`."""

    def __init__(self, model: Model, observed: Observations, inner: Latent, units: Units) -> None:
        self.model, self.observed, self.inner = model, observed, inner
        self._units, self._kernel_units = units
        self._t = len(self._units)

    def _wrapping(self, observed: Observations, inner: Latent) -> Stacked:
        return Stacked(self.model, observed, inner, (self._units, self._kernel_units))

    def _points(self, Q: Array) -> Array:
        return stacking.stacked_points(Q, self._t)

    def _by_output(self, values: Array, power: int) -> Array:
        """(m, t): values at the stacked points of m queries, in the outputs' units to a power."""
        return values.reshape(-1, self._t) * self._units**power

    def _by_observation(self, values: Array, power: int) -> Array:
        """(n, t): the same for a value of each observation, with zero in the gaps."""
        table = np.zeros(self.observed.Y.shape)
        table[~np.isnan(self.observed.Y)] = values[:, 0]
        return self._by_output(table, power)

    def _log_units(self, rows: Observations) -> float:
        """The Jacobian of stacked data. A value of no variance has no density to transform."""
        factor = self.regressions()[0][0].factor
        noise = factor.noise._replace(known=rows.y_var + self.inner.model.noise_at(rows.X))
        exact = zero_variance_points(factor.kernel, rows.X, noise)
        logs = np.log(self._units)[outputs_of(rows.X)]
        logs[exact] = 0
        return float(logs.sum())

    def evidence(self, restricted: bool) -> Evidence:
        inner = self.inner.evidence(restricted).plus(-self._log_units(self.inner.observed))
        basis = self.regressions()[0][0].design.basis
        if basis and (restricted or not self.model.likelihood.is_gaussian):
            logs = np.log(self._units).repeat(len(basis.to_raw) // self._t)
            inner = inner.plus(float(np.delete(logs, basis.dropped()).sum()))

        def derivatives(scales: Array | None, with_information: bool) -> Derivatives:
            gradient, information = inner.derivatives(scales, with_information)
            units = np.ones(len(gradient))
            units[: len(self._kernel_units)] = self._kernel_units
            information = None if information is None else information / units / units[:, None]
            return with_common_noise((gradient / units, information), self.model, self._t)

        return inner._replace(derivatives=derivatives)

    def data_gradients(self, restricted: bool) -> tuple[Array, Array]:
        by_y, by_variance = self.inner.data_gradients(restricted)
        return self._by_observation(by_y, -1), self._by_observation(by_variance, -2)

    def alpha(self) -> Array:
        return self._by_observation(self.inner.alpha(), -1)

    def trend(self) -> tuple[Array, Array] | None:
        if (basis := self._output_basis()) is None or (inner := self.inner.trend()) is None:
            return None
        to_raw, t, p = basis.shared.to_raw, self._t, basis.shared.to_raw.shape[1]
        covariance = np.einsum("ai,titj,bj->abt", to_raw, inner[1].reshape(t, p, t, p), to_raw)
        return to_raw @ inner[0].reshape(t, p).T * self._units, covariance * self._units**2

    def _output_basis(self) -> stacking.OutputBasis | None:
        mean = self.inner.model.mean
        return mean.basis if isinstance(mean, Trend) else None  # type: ignore[return-value]

    # More data

    def updated(self, data: Observations, planner: Planner) -> Latent:
        return self._extended(self.inner.updated, data, planner)

    def supposing(self, data: Observations, planner: Planner) -> Latent:
        if self.model.likelihood.is_gaussian:
            return self._extended(self.inner.supposing, data, planner)
        inner = self.inner.supposing(stacking.stacked(data, self._units), planner)
        return self._wrapping(self.observed, inner)

    def _extended(
        self,
        extend: Callable[[Observations, Planner], Latent],
        data: Observations,
        planner: Planner,
    ) -> Latent:
        """It starts again if the trend's basis, from the earlier points, does not serve these."""
        joined, basis = self.observed.joined(data), self._output_basis()
        if len(self.observed.X) == 0 or (basis is not None and not basis.shared.suits(joined.X)):
            return StackedProblem(self.model, joined, planner).at(self.model)
        inner = extend(stacking.stacked(data, self._units), planner)
        return self._wrapping(joined, inner)

    def log_density(self, data: Observations, planner: Planner) -> float:
        rows = stacking.stacked(data, self._units)
        return self.inner.log_density(rows, planner) - self._log_units(rows)

    # The function at queries

    def predict(
        self, Q: Array, component: int | None, include_noise: bool, client: Connection | None
    ) -> Prediction:
        inner = self.inner.predict(self._points(Q), component, include_noise, client)
        return Prediction(self._by_output(inner.mean, 1), self._by_output(inner.var, 2))

    def mean(self, Q: Array, component: int | None, client: Connection | None) -> Array:
        return self._by_output(self.inner.mean(self._points(Q), component, client), 1)

    def covariance(self, Q: Array, Q2: Array | None, include_noise: bool) -> Array:
        _memory.require(3 * self._t * len(Q) * len(Q if Q2 is None else Q2), "this covariance")
        first, second = self._points(Q), None if Q2 is None else self._points(Q2)
        blocks = [
            self.inner.covariance(
                first[j :: self._t].copy(),
                None if second is None else second[j :: self._t].copy(),
                include_noise,
            )
            for j in range(self._t)
        ]
        return np.asarray(np.concatenate(blocks, axis=-1) * self._units**2)

    def cross_covariance(self, Q: Array, Q2: Array | None, include_noise: bool) -> Array:
        second = None if Q2 is None else self._points(Q2)
        C = self.inner.covariance(self._points(Q), second, include_noise)
        C = C.reshape(len(Q), self._t, len(Q if Q2 is None else Q2), self._t)
        C *= np.outer(self._units, self._units)[:, None]
        return C

    def draw(self, Q: Array, request: DrawRequest) -> Array:
        if (y_var := request.y_var) is not None:
            request = request._replace(y_var=(y_var / self._units / self._units).reshape(-1, 1))
        draws = self.inner.draw(self._points(Q), request)
        return draws.reshape(request.size, len(Q), self._t) * self._units

    def functions(self, size: int, rng: np.random.Generator, source: FunctionSource) -> Functions:
        inner = self.inner.functions(size, rng, source)

        def evaluate(Q: Array, slopes: bool) -> Array:
            width = Q.shape[1] if slopes else 1
            values = inner(self._points(Q), slopes)[:, :, :width]
            return values.reshape(size, len(Q), self._t, width).swapaxes(2, 3) * self._units

        return evaluate

    def explain(self, Q: Array) -> tuple[Array, ...]:
        """The weights are (m, n, t, t), of each observed output in each predicted one."""
        rows, *variances = self.inner.explain(self._points(Q))
        (m, t), points = (len(Q), self._t), self.regressions()[0][0].factor.X
        # Supposed points follow the observed ones, and have every output.
        seen = ~np.isnan(self.observed.Y)
        seen = np.r_[seen, np.ones(((len(points) - seen.sum()) // t, t), bool)]
        weights = np.zeros((m, t, *seen.shape))
        weights[:, :, seen] = rows.reshape(m, t, len(points))
        weights = weights.transpose(0, 2, 3, 1) * (self._units / self._units[:, None])
        return weights, *(self._by_output(variance, 2) for variance in variances)

    def input_gradients(self, Q: Array) -> tuple[Array, Array]:
        d_mean, d_var = (
            stacked[:, :-1, 0].reshape(len(Q), self._t, Q.shape[1]).swapaxes(1, 2)
            for stacked in self.inner.input_gradients(self._points(Q))
        )
        return d_mean * self._units, d_var * self._units**2

    # Observations

    def moments(self, Q: Array) -> Moments:
        """Only the first process is in the outputs' units."""
        mean, var = (
            a.reshape(len(a), len(Q), self._t) for a in self.inner.moments(self._points(Q))[:2]
        )
        mean[0] *= self._units
        var[0] *= self._units**2
        return Moments(mean, var)

    def cavities(self) -> Moments:
        """A gap is predicted from all the observations."""
        data, seen, inner = self.observed, ~np.isnan(self.observed.Y), self.inner.cavities()
        mean, var = np.empty((2, len(inner.mean), *seen.shape))
        gaps = ~seen.all(axis=1)
        mean[:, gaps], var[:, gaps], _ = self.moments(data.X[gaps])
        var[0, gaps] += np.reshape(data.y_var.T, (-1, len(seen))).T[gaps]
        units = np.ones((len(mean), seen.sum()))
        units[0] = self._units[seen.nonzero()[1]]
        mean[:, seen], var[:, seen] = inner.mean[..., 0] * units, inner.var[..., 0] * units**2
        return Moments(mean, var)

    def site_precisions(self) -> Array:
        return self._by_observation(self.inner.site_precisions(), -2)
