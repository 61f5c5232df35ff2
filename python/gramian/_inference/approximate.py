"""Inference under a likelihood that is not Gaussian: the Gaussian model, given the sites."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from .._solvers import Connection, Noise, Plan
from .._types import Array
from .gaussian import Gaussian
from .group import Group
from .latent import Stage
from .likelihoods import Likelihood
from .likelihoods.base import Moments
from .means import Basis, Mean, mean_of_target
from .model import Model
from .observations import Observations
from .regression import Design, Regression
from .sites import TOLERANCE, FixedPoint, LatentProcess, Sites, iterate


class SiteProblem:
    """One target's observations, ready to be approximated under any hyperparameters."""

    def __init__(
        self, likelihood: Likelihood, mean: Mean, data: Observations, basis: Basis | None = None
    ) -> None:
        self._likelihood, self.data = likelihood, data
        # Only measurements have an offset to take out, and only theirs is in the latent's units.
        values = data if likelihood.uses_noise else data._replace(Y=np.zeros_like(data.Y))
        weights = likelihood.robust_weights(values)
        self._designs = [Design(mean, values, basis, likelihood.trend_deviation, weights)]
        if likelihood.kernel is not None:
            self._designs.append(Design(None, data._replace(Y=np.zeros_like(data.Y))))

    def solve(
        self,
        model: Model,
        plans: Sequence[Plan],
        start: Sites | None = None,
        tolerance: float = TOLERANCE,
        most_sweeps: int | None = None,
        rival: float | None = None,
    ) -> FixedPoint:
        """Iterate the sites, with a plan for each of the model's kernels."""
        likelihood, data, noise = self._likelihood, self.data, model.noise_variance
        nugget = Noise(0.0 if likelihood.uses_noise else noise, data.y_var)
        processes = [LatentProcess(self._designs[0], plans[0], model.kernel, nugget)]
        if model.second_kernel is not None:
            none = Noise(0.0, np.zeros(len(data.X)))
            processes.append(LatentProcess(self._designs[1], plans[1], model.second_kernel, none))
        start = start or likelihood.initial_sites(data, noise)
        return iterate(
            processes,
            partial(likelihood.update, data, noise),
            start,
            likelihood.is_variational,
            tolerance,
            most_sweeps,
            rival=rival,
        )


def gradient_at(point: FixedPoint) -> Array:
    """Of the evidence. That is stationary in the sites, so this is the Gaussian one at them."""
    first, *others = (each.regression.gradient(None, True) for each in point.marginals)
    first[-1] += np.sum(point.update.by_noise)
    return np.concatenate([first, *(own[:-1] for own in others)])


def information_at(point: FixedPoint) -> Array | None:
    """The average information at fixed sites, ordered as `gradient_at`, if the solver gives it."""
    first, *others = (each.regression.information(np.ones(1)) for each in point.marginals)
    if first is None:
        return None
    first[-1, -1] += np.sum(point.update.noise_information)
    for own in others:
        if own is None:
            return None
        size, first = len(first), np.pad(first, (0, len(own) - 1))
        first[size:, size:] = own[:-1, :-1]
    return first


class Approximate(Gaussian):
    """Each target has sites of its own. They are always iterated from the likelihood's start.

    So the answer depends on the data alone, not on the order of updates. A trend is integrated out.
    """

    likelihood: Likelihood

    def __init__(
        self,
        model: Model,
        observed: Observations,
        pending: Observations | None = None,
        client: Connection | None = None,
        *,
        stages: Sequence[Stage] | None = None,
        basis: Basis | None = None,
    ) -> None:
        assert model.likelihood is not None
        self.likelihood = model.likelihood
        self.likelihood.check(observed)
        require_support(model, client, fits=False)
        self._basis = basis
        self._points: list[FixedPoint] = []
        self._second: Regression | None = None
        super().__init__(model, observed, pending, stages=stages, separate=True)

    def _group(self, targets: slice, earlier: Gaussian | None, client: Connection | None) -> Group:
        model, likelihood, data = self.model, self.likelihood, self._own(self.observed, targets)
        mean = mean_of_target(model.mean, targets.start or 0, self.observed.Y.shape[1])
        common = 0.0 if likelihood.uses_noise else model.noise_variance
        plans = [self._plan(data.X)]
        if model.second_kernel is not None:
            plans.append(model.chosen_solver.plan(model.second_kernel, data.X))
        if len(data.X):
            point = SiteProblem(likelihood, mean, data, self._basis).solve(model, plans)
            self._points.append(point)
            observed, *second = (each.regression for each in point.marginals)
        else:
            noise, kernel = Noise(common, data.y_var), model.second_kernel
            observed = Design(mean, data).regress(plans[0], model.kernel, noise)
            second = [Design(None, data).regress(plans[1], kernel, noise)] if kernel else []
        self._second = second[0] if second else None
        group = Group(targets, None, observed, observed)
        if self.pending is None:
            return group
        planned = self._own(self.pending, targets)
        predicted = group.predict(planned.X, None, False, None)
        latent = self._moments(planned.X, *predicted, planned.exposure)
        variances = likelihood.expected_site_variance(latent, model.noise_variance)[:, 0]
        imputed = planned._replace(Y=observed.mean(planned.X), y_var=planned.y_var + variances)
        sites = observed.design.data.joined(imputed)
        design = Design(mean, sites, None, likelihood.trend_deviation)
        whole = design.regress(self._plan(sites.X), model.kernel, Noise(common, sites.y_var))
        return Group(targets, None, observed, whole)

    def _plan(self, X: Array) -> Plan:
        stage = None if self._stored is None else next(self._stored)
        return (stage.solver if stage else self.model.chosen_solver).plan(self.model.kernel, X)

    def log_evidence(self, restricted: bool = True) -> float:
        return sum(point.log_evidence() for point in self._points)

    def gradient(self, restricted: bool = True) -> Array:
        return sum(map(gradient_at, self._points), np.zeros(len(self.model.vector.all)))

    def updated(self, data: Observations, client: Connection | None) -> Gaussian:
        return Approximate(self.model, *self.joined(data), client)

    def log_density(self, data: Observations, client: Connection | None) -> float:
        """The ratio of two approximate evidences. Pending points take no part."""
        basis = self.groups[0].observed.design.basis
        whole = Approximate(self.model, self.observed.joined(data), None, client, basis=basis)
        return whole.log_evidence() - self.log_evidence()

    # New observations

    def moments(self, Q: Array, exposure: Array | float = 1.0) -> Moments:
        """Of all the latent processes, as the likelihood sees them: with the nugget."""
        return self._moments(Q, *super().predict(Q, None, True, None), exposure)

    def _moments(self, Q: Array, mean: Array, var: Array, exposure: Array | float) -> Moments:
        each = [(mean, var)]
        if (second := self._second) is not None:
            smoothed, own = second.factor.predict(Q, True, second.factor.kernel)
            each.append((smoothed, own[:, None]))
        means, variances = np.array(each).transpose(1, 0, 2, 3)
        return Moments(means, variances, np.reshape(exposure, (-1, 1)))

    def cavities(self) -> Moments:
        """`moments` at each observed point, without its own sites."""
        shape = 2, 1 + (self._second is not None), *self.observed.Y.shape
        found = np.empty(shape)
        for j, point in enumerate(self._points):
            found[..., j] = np.array([each.cavity for each in point.marginals]).transpose(1, 0, 2)
        exposure = np.broadcast_to(self.observed.exposure, len(self.observed.X))
        return Moments(found[0], found[1], exposure[:, None])

    def site_precisions(self) -> Array:
        """(n, t)."""
        each = [point.sites.precisions[0] for point in self._points]
        return np.reshape(each, self.observed.Y.shape[::-1]).T

    def _error_variance(self, Q: Array) -> Array:
        self._require_errors()
        latent = self.moments(Q)
        latent.var[0] = 0
        return self.likelihood.response_moments(latent, self.model.noise_variance)[1]

    def _require_errors(self) -> None:
        if not self.likelihood.uses_noise:
            raise ValueError(
                f"under a {type(self.likelihood).__name__} likelihood an observation is not the"
                " function plus noise. Leave out include_noise, or call predict_response"
            )

    def predict(
        self, Q: Array, component: int | None, include_noise: bool, client: Connection | None
    ) -> tuple[Array, Array]:
        mean, var = super().predict(Q, component, False, client)
        return mean, var + self._error_variance(Q) if include_noise else var

    def covariance(self, Q: Array, Q2: Array | None, include_noise: bool) -> Array:
        C = super().covariance(Q, Q2, False)
        if include_noise:
            np.einsum("iit->it", C)[...] += self._error_variance(Q)
        return C

    def draw(
        self,
        Q: Array,
        count: int,
        rng: np.random.Generator,
        method: str,
        include_noise: bool,
        y_var: Array | None,
    ) -> Array:
        if include_noise:
            self._require_errors()
        latent = [super().draw(Q, count, rng, method, False, y_var)]
        if not include_noise:
            return latent[0]
        if (second := self._second) is not None:
            group = Group(slice(None), None, second, second)
            latent.append(group.draw(Q, count, rng, method, False, None))
        errors = self.likelihood.draw_errors(np.array(latent), self.model.noise_variance, rng)
        return latent[0] + errors


def require_support(model: Model, client: Connection | None, fits: bool) -> None:
    """Refuse what a model with a likelihood cannot have. One that `fits` may lack a noise."""
    assert model.likelihood is not None
    name, has_noise = type(model.likelihood).__name__, model.noise_variance > 0
    if model.likelihood.uses_noise and not (has_noise or (fits and model.noise is None)):
        raise ValueError(
            f"a {name} likelihood needs a positive noise. Give the model one, or leave it out and"
            " let fit estimate it"
        )
    if model.solver is not None and model.solver.is_local:
        raise NotImplementedError(
            f"the {type(model.solver).__name__} solver cannot take a {name} likelihood, since it"
            " approximates the noisy response and not the latent function. Leave out solver=, or"
            " use gm.Inducing()"
        )
    if client is not None:
        raise NotImplementedError(
            f"a {name} likelihood cannot use a Dask client. Leave out client="
        )
    if model.scales is not None:
        raise ValueError(f"a {name} likelihood takes no scales")
