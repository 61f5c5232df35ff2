"""Correlated outputs as one stacked target, or where they allow it as t independent ones."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._kernels import outputs
from ..._matrices import product
from ..._parameters import Hyperparameter
from ..._solvers import Connection, Hierarchical, Solver, StateSpace
from ..._solvers.base import ExactSolver
from ..._types import Array
from ..gaussian import Gaussian
from ..latent import Stage
from ..means import is_trend
from ..model import Model
from ..observations import Observations
from ..regression import zero_variance_points
from . import stacking
from .base import Correlated
from .rotation import Rotation


def correlated(
    model: Model,
    observed: Observations,
    pending: Observations | None = None,
    client: Connection | None = None,
    *,
    earlier: Correlated | None = None,
    stages: Sequence[Stage] | None = None,
    warns: bool = True,
) -> Correlated:
    """The latent function under a kernel with `Outputs`. The arguments are those of `Gaussian`."""
    t, solver = observed.Y.shape[1], model.solver
    # Stored stages say which form was taken, since rounding may decide that on another machine.
    is_stacked = t > 1 and stages is not None and len(stages) == 1 + (pending is not None)
    is_plain = is_complete(observed) and (pending is None or is_complete(pending))
    if is_plain and is_exact(solver) and not is_stacked:
        values = np.array([each.value for each in model.kernel.hyperparameters()])
        if parts := outputs.separated(model.kernel):
            rotation = Rotation(parts, values, model.output_noises(t), observed.X)
            if rotation.exists:
                before = earlier if isinstance(earlier, Separable) else None
                return Separable(model, observed, pending, rotation, before, stages, warns)
    require_stackable(solver)
    inner = earlier.inner[0] if isinstance(earlier, Stacked) else None
    return Stacked(model, observed, pending, client, earlier=inner, stages=stages, warns=warns)


def is_exact(solver: Solver | None) -> bool:
    """Only then is the answer for rotated outputs that for the outputs themselves."""
    return solver is None or isinstance(solver, ExactSolver)


def require_stackable(solver: Solver | None) -> None:
    """Refuse a solver that cannot take a column for the outputs."""
    if isinstance(solver, StateSpace | Hierarchical):
        raise ValueError(
            f"the {type(solver).__name__} solver serves only one Outputs factor times a kernel of"
            " the line, without gaps or y_var, and with some noise if the outputs' covariance is"
            " singular. Use solver=gm.Dense(), or for many points gm.Vecchia()"
        )


def is_complete(data: Observations) -> bool:
    """Whether there are neither gaps nor known variances."""
    return not data.y_var.any() and not np.isnan(data.Y).any()


class _Updatable(Correlated):
    """More data may call for the other form."""

    def updated(self, data: Observations, client: Connection | None) -> Correlated:
        observed, pending = self.joined(data)
        earlier = self if len(self.observed.X) else None
        return correlated(self.model, observed, pending, client, earlier=earlier)


class Stacked(_Updatable):
    """One problem with a row for each value. Outputs are put in like units for the solver."""

    def __init__(
        self,
        model: Model,
        observed: Observations,
        pending: Observations | None,
        client: Connection | None,
        **options: Any,
    ) -> None:
        super().__init__(model, observed, pending)
        kernel, self._units = model.kernel, np.ones(self.t)
        if outputs.follows_units(kernel):
            roots = np.hstack([leaf.root() for leaf in kernel.leaves() if leaf.has_outputs])
            self._units = np.where(roots.any(axis=1), np.hypot.reduce(np.abs(roots), axis=1), 1.0)
        kernel = outputs.on_stacked_points(kernel, observed.X.shape[1])
        self._trend = stacking.stacked_trend(model.mean, observed)
        solver = stacking.stacked_solver(model.solver, self.t)
        own = Model(outputs.in_units(kernel, self._units), None, self._trend, solver)
        planned = pending and self._stacked(pending)
        self._one = Gaussian(own, self._stacked(observed), planned, client, **options)
        self.inner, self.groups = [self._one], self._one.groups

    def _stacked(self, data: Observations) -> Observations:
        return stacking.stacked(self.centred(data), self._units, self.noise)

    def _points(self, Q: Array) -> Array:
        return stacking.stacked_points(Q, self.t)

    def _by_output(self, values: Array, power: int) -> Array:
        return values.reshape(-1, self.t) * self._units**power

    def _log_units(self, data: Observations) -> float:
        """The Jacobian of stacked data. A value of no variance has no density to transform."""
        factor = self.groups[0].observed.factor
        exact = zero_variance_points(factor.kernel, data.X, factor.noise._replace(known=data.y_var))
        return float(np.log(self._units)[np.delete(stacking.outputs_of(data.X), exact)].sum())

    def log_evidence(self, restricted: bool = False) -> float:
        total = self._one.log_evidence(restricted) - self._log_units(self._one.observed)
        if restricted and (basis := self.groups[0].observed.design.basis):
            logs = np.log(self._units).repeat(len(basis.to_raw) // self.t)
            total += float(np.delete(logs, basis.dropped()).sum())
        return total

    def _gradient(self, restricted: bool) -> Array:
        noise = self.noise / self._units / self._units
        found = stacking.gradient(self.groups[0].observed, noise, 1.0, restricted)
        found[: -self.t] /= outputs.hyperparameter_units(self.model.kernel, self._units)
        return found

    def log_density(self, data: Observations, client: Connection | None) -> float:
        _, pending = self.joined(data)
        given = self
        if pending is not self.pending:
            given = Stacked(self.model, self.observed, pending, client)
        own = self._stacked(data)
        return given._one.log_density(own, client) - self._log_units(own)

    def _predict(
        self, Q: Array, component: int | None, client: Connection | None
    ) -> tuple[Array, Array]:
        mean, var = self._one.predict(self._points(Q), component, False, client)
        return self._by_output(mean, 1), self._by_output(var, 2)

    def _mean(self, Q: Array, component: int | None, client: Connection | None) -> Array:
        return self._by_output(self._one.mean(self._points(Q), component, client), 1)

    def _covariance(self, Q: Array, Q2: Array | None) -> Array:
        def of(points: Array, j: int) -> Array:
            return np.column_stack([points, np.full(len(points), float(j))])

        each = [
            self._one.covariance(of(Q, j), None if Q2 is None else of(Q2, j), False)
            for j in range(self.t)
        ]
        return np.asarray(np.concatenate(each, axis=-1) * self._units**2)

    def _cross_covariance(self, Q: Array, Q2: Array | None) -> Array:
        C = self._one.covariance(self._points(Q), None if Q2 is None else self._points(Q2), False)
        C = C.reshape(len(Q), self.t, len(Q if Q2 is None else Q2), self.t)
        C *= np.outer(self._units, self._units)[:, None]
        return C

    def _draw(self, Q: Array, count: int, rng: np.random.Generator, method: str) -> Array:
        draws = self._one.draw(self._points(Q), count, rng, method, False, None)
        return draws.reshape(count, len(Q), self.t) * self._units

    def _input_gradients(self, Q: Array) -> tuple[Array, Array]:
        d_mean, d_var = (
            each[:, :-1, 0].reshape(len(Q), self.t, Q.shape[1]).swapaxes(1, 2)
            for each in self._one.input_gradients(self._points(Q))
        )
        return d_mean * self._units, d_var * self._units**2

    def leave_one_out(self) -> tuple[Array, Array]:
        """A gap is predicted from all the observations."""
        data, seen = self.observed, ~np.isnan(self.observed.Y)
        given = self if self.pending is None else Stacked(self.model, data, None, None)
        mean, var = np.empty((2, *seen.shape))
        gaps = ~seen.all(axis=1)
        mean[gaps], var[gaps] = given.predict(data.X[gaps], None, True, None)
        if data.y_var.any():
            var[gaps] += data.y_var.reshape(len(seen), -1)[gaps]
        own, units = self._one.leave_one_out(), self._units[seen.nonzero()[1]]
        mean[seen] = data.Y[seen] + (own[0] - self._one.observed.Y)[:, 0] * units
        var[seen] = own[1][:, 0] * units**2
        return mean, var

    def alpha(self) -> Array:
        weights = np.zeros(self.observed.Y.shape)
        weights[~np.isnan(self.observed.Y)] = self._one.alpha()[:, 0]
        return weights / self._units

    def trend(self) -> tuple[Array, Array] | None:
        if self._trend is None or (found := self._one.trend()) is None:
            return None
        assert isinstance(self._trend.basis, stacking.OutputBasis)
        to_raw, t = self._trend.basis.shared.to_raw, self.t
        p = to_raw.shape[1]
        covariance = np.einsum("ai,titj,bj->abt", to_raw, found[1].reshape(t, p, t, p), to_raw)
        return to_raw @ found[0].reshape(t, p).T * self._units, covariance * self._units**2


class Separable(_Updatable):
    """A problem of n points for each of the rotated outputs."""

    def __init__(
        self,
        model: Model,
        observed: Observations,
        pending: Observations | None,
        rotation: Rotation,
        earlier: Separable | None,
        stages: Sequence[Stage] | None,
        warns: bool,
    ) -> None:
        super().__init__(model, observed, pending)
        self._rotation, count = rotation, 1 + (pending is not None)
        if stages is not None and len(stages) != count * self.t:
            raise ValueError("there must be one jitter and one solver for each factor")
        trend = model.mean if is_trend(model.mean) else None
        planned = pending and pending._replace(y_var=np.zeros(len(pending.X)))
        self.inner = [
            Gaussian(
                Model(rotation.kernels[j], Hyperparameter(rotation.noises[j]), trend, model.solver),
                own,
                planned,
                earlier=earlier.inner[j] if earlier else None,
                stages=None if stages is None else stages[count * j : count * (j + 1)],
                warns=warns,
            )
            for j, own in enumerate(rotation.rotated(self.centred(observed)))
        ]
        self.groups = [each.groups[0] for each in self.inner]

    def _mixed(self, each: Sequence[Array], power: int = 1) -> Array:
        """The outputs' values from the rotated ones', or with a power of two their variances."""
        joined = np.concatenate(each, axis=-1)
        mixed = product(joined.reshape(-1, self.t), self._rotation.inverse**power)
        return mixed.reshape(joined.shape)

    def _moments(self, each: Sequence[Any]) -> tuple[Array, Array]:
        means, variances = zip(*each, strict=True)
        return self._mixed(means), self._mixed(variances, 2)

    def log_evidence(self, restricted: bool = False) -> float:
        degrees = self.groups[0].observed.degrees_and_logdet(restricted)[0]
        total = sum(each.log_evidence(restricted) for each in self.inner)
        return total + degrees * self._rotation.logdet

    def _gradient(self, restricted: bool) -> Array:
        each = [group.observed for group in self.groups]
        return self._rotation.derivatives(each, 1.0, restricted, False)[0]

    def log_density(self, data: Observations, client: Connection | None) -> float:
        self.joined(data)  # refuses other outputs
        if not is_complete(data):
            require_stackable(self.model.solver)
            stacked = Stacked(self.model, self.observed, self.pending, client)
            return stacked.log_density(data, client)
        pairs = zip(self.inner, self._rotation.rotated(self.centred(data)), strict=True)
        total = sum(each.log_density(own, client) for each, own in pairs)
        return total + len(data.X) * self._rotation.logdet

    def _predict(
        self, Q: Array, component: int | None, client: Connection | None
    ) -> tuple[Array, Array]:
        return self._moments([each.predict(Q, component, False, client) for each in self.inner])

    def _mean(self, Q: Array, component: int | None, client: Connection | None) -> Array:
        return self._mixed([each.mean(Q, component, client) for each in self.inner])

    def _covariance(self, Q: Array, Q2: Array | None) -> Array:
        return self._mixed([each.covariance(Q, Q2, False) for each in self.inner], 2)

    def _cross_covariance(self, Q: Array, Q2: Array | None) -> Array:
        C = np.zeros((len(Q), self.t, len(Q if Q2 is None else Q2), self.t))
        for each, row in zip(self.inner, self._rotation.inverse, strict=True):
            C += each.covariance(Q, Q2, False)[:, None] * np.outer(row, row)[:, None]
        return C

    def _draw(self, Q: Array, count: int, rng: np.random.Generator, method: str) -> Array:
        return self._mixed([each.draw(Q, count, rng, method, False, None) for each in self.inner])

    def _input_gradients(self, Q: Array) -> tuple[Array, Array]:
        return self._moments([each.input_gradients(Q) for each in self.inner])

    def leave_one_out(self) -> tuple[Array, Array]:
        """Each value is left out alone, so the other outputs at its point help to predict it."""
        variances = np.hstack([each.leave_one_out()[1] for each in self.inner])
        with np.errstate(divide="ignore"):  # a value of no variance is predicted exactly
            var = 1 / np.einsum("ij,sj->is", 1 / variances, np.square(self._rotation.T))
        return self.observed.Y - self.alpha() * var, var

    def alpha(self) -> Array:
        return product(np.hstack([each.alpha() for each in self.inner]), self._rotation.T.T)

    def trend(self) -> tuple[Array, Array] | None:
        each = [own.trend() for own in self.inner]
        return None if each[0] is None else self._moments(each)
