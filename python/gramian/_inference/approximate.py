"""Inference under a likelihood that is not Gaussian: the Gaussian model, given the sites."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from .._solvers import Connection
from .._types import Array
from .gaussian import Gaussian, noise_slopes
from .latent import DrawRequest, Evidence, Functions, FunctionSource, Latent, Wrapper
from .likelihoods import GAUSSIAN
from .likelihoods.base import Moments
from .model import Model, outputs_of
from .noise import NoiseVariances
from .observations import Observations
from .planner import Planner
from .predictions import Prediction
from .problem import EXACT, Effort
from .regression import Derivatives, Regression
from .site_iteration import SiteIteration
from .sites import FixedPoint, LatentProcess, Marginals, Sites


class SiteProblem(SiteIteration):
    """One target's observations, under a likelihood that is not Gaussian."""

    def at(self, model: Model, effort: Effort = EXACT, start: Sites | None = None) -> Approximate:
        point = self.fixed_point(model, effort, start) if len(self._data.X) else None
        return Approximate(model, self._data, point, self.processes(model))


class Approximate(Wrapper):
    """One target, as the regression of each latent process on its sites at their fixed `point`.

    A prior has no such point. A trend is always integrated out.
    """

    def __init__(
        self,
        model: Model,
        observed: Observations,
        point: FixedPoint | None,
        processes: list[LatentProcess],
    ) -> None:
        self.model, self.observed = model, observed
        self.point, self._processes = point, processes
        self._regressions = (
            [f.design.regress(f.plan, f.kernel, f.nugget) for f in processes]
            if point is None
            else [marginals.regression for marginals in point.marginals]
        )

    @cached_property
    def inner(self) -> Latent:  # type: ignore[override]
        """The function given its sites, whose variances the likelihood may inflate.

        Their values then move away from the function by as much, so that its mean stays.
        """
        if self.point is None:
            return self._given_sites(self._regressions[0], 0.0)
        function, noise = self.point.marginals[0], self.model.noise_at(self.observed.X)
        if (inflation := self.model.likelihood.site_inflation(function, noise)) == 1:
            return self._given_sites(function.regression, function.site_variances)
        variances = inflation * function.site_variances
        values = function.site_values + (variances - function.site_variances) * function.alpha
        return self._given_sites(self._processes[0].regress(values, variances), variances)

    def _given_sites(self, regression: Regression, variances: Array | float) -> Gaussian:
        """The regression on sites of these variances, with a noise only if that is a nugget."""
        model = replace(self.model, likelihood=GAUSSIAN)
        if self.model.likelihood.uses_noise:
            model = replace(model, noise=NoiseVariances(), is_stacked=False)
        sites = regression.design.data._replace(y_var=self.observed.y_var + variances)
        return Gaussian(model, sites, regression)

    @cached_property
    def _others(self) -> list[Gaussian]:
        """The likelihood's own latent process, if it has one."""
        return [
            Gaussian(Model(regression.factor.kernel), regression.design.data, regression)
            for regression in self._regressions[1:]
        ]

    @cached_property
    def _log_evidence(self) -> float:
        return 0.0 if self.point is None else self.point.log_evidence()

    def evidence(self, restricted: bool) -> Evidence:
        return Evidence(self._log_evidence, self._derivatives)

    def _derivatives(self, scales: Array | None, with_information: bool) -> Derivatives:
        """The evidence is stationary in the sites, so these are the regressions' at fixed sites."""
        model, X = self.model, self.observed.X
        size = model.vector.parts["likelihood"].stop
        gradient, information = np.zeros(size), np.zeros((size, size))
        if self.point is None:
            return gradient, None
        update, noises = self.point.update, len(model.noise.hyperparameters())
        slopes = noise_slopes(model, X)
        if slopes is not None and model.likelihood.uses_noise:
            slopes = np.zeros_like(slopes)
        first, first_information = self._regressions[0].derivatives(
            None, True, with_information, slopes
        )
        outputs = outputs_of(X) if model.is_stacked else np.zeros(len(X), np.intp)
        of_likelihood = np.arange(len(first) - noises, len(first) + len(update.gradient))
        for total, by_row, by_scalar in (
            (gradient, update.by_noise, update.gradient),
            (np.einsum("ii->i", information), update.noise_information, update.information),
        ):
            by_noise = np.bincount(outputs, np.broadcast_to(by_row, len(X)), noises)
            total[of_likelihood] = np.concatenate([by_noise, by_scalar])
        blocks = [(slice(len(first)), first, first_information)]
        for regression in self._regressions[1:]:  # which has no noise
            second, curvature = regression.derivatives(None, True, with_information)
            curvature = None if curvature is None else curvature[:-1, :-1]
            blocks.append((slice(size + 1 - len(second), size), second[:-1], curvature))
        for positions, block_gradient, block_information in blocks:
            gradient[positions] += block_gradient
            if block_information is not None:
                information[positions, positions] += block_information
        return gradient, None if any(block[2] is None for block in blocks) else information

    def data_gradients(self, restricted: bool) -> tuple[Array, Array]:
        """Classes and counts cannot move, so the derivative by them is zero."""
        variances = 0.0 if self.point is None else self.point.marginals[0].site_variances
        by_y, by_variance = self._given_sites(self._regressions[0], variances).data_gradients(True)
        return by_y * self.model.likelihood.uses_noise, by_variance

    # More data

    def updated(self, data: Observations, planner: Planner) -> Latent:
        problem = SiteProblem(self.model, self.observed.joined(data), planner)
        return problem.at(self.model, start=self._continued(data))

    def _continued(self, data: Observations) -> Sites | None:
        """These sites, followed by those that the new points' predictions call for.

        A variational bound may have several maxima, of which the data alone must choose one, so its
        sites start afresh. So do those of data that are mostly new.
        """
        likelihood, m = self.model.likelihood, len(data.X)
        if self.point is None or likelihood.is_variational or not 0 < m <= len(self.observed.X):
            return None
        moments = self.moments(data.X)
        mean, var = moments.mean.ravel(), moments.var.ravel()
        cavities = Marginals(self._regressions[0], mean, np.zeros(m), np.zeros(m), var + data.y_var)
        added = likelihood.update(data, 0.0, [cavities]).sites
        return Sites(*np.concatenate([self.point.update.sites, added], axis=2))

    def supposing(self, data: Observations, planner: Planner) -> Latent:
        """The sites stay as they are, and each new point gets one of the expected precision."""
        mean, var, _ = self.moments(data.X)
        moments = Moments(mean, var, np.reshape(data.exposure, (-1, 1)))
        variances = self.model.likelihood.expected_site_variance(moments, self._noise_at(data.X))
        supposed = Approximate(self.model, self.observed, self.point, self._processes)
        sites = data._replace(y_var=data.y_var + variances[:, 0])
        supposed.inner = self.inner.supposing(sites, planner)
        return supposed

    def log_density(self, data: Observations, planner: Planner) -> float:
        """The ratio of two approximate evidences. Supposed points take no part."""
        basis = self._regressions[0].design.basis
        whole = SiteProblem(self.model, self.observed.joined(data), planner, basis)
        return (
            whole.at(self.model, start=self._continued(data)).log_evidence() - self.log_evidence()
        )

    # The function at queries

    def predict(
        self, Q: Array, component: int | None, include_noise: bool, client: Connection | None
    ) -> Prediction:
        prediction = self.inner.predict(Q, component, False, client)
        return prediction._with_errors(self._error_variance(Q)) if include_noise else prediction

    def mean(self, Q: Array, component: int | None, client: Connection | None) -> Array:
        return self.inner.mean(Q, component, client)

    def covariance(self, Q: Array, Q2: Array | None, include_noise: bool) -> Array:
        C = self.inner.covariance(Q, Q2, False)
        if include_noise:
            np.einsum("iit->it", C)[...] += self._error_variance(Q)
        return C

    def draw(self, Q: Array, request: DrawRequest) -> Array:
        if not request.include_noise:
            return self.inner.draw(Q, request)
        self._require_errors()
        request = request._replace(include_noise=False)
        draws = self.inner.draw(Q, request)
        others = [process.draw(Q, request._replace(y_var=None)) for process in self._others]
        return draws + self.model.likelihood.draw_errors(
            np.array([draws, *others]), self._noise_at(Q), request.rng
        )

    def functions(self, size: int, rng: np.random.Generator, source: FunctionSource) -> Functions:
        return self.inner.functions(size, rng, source)

    def input_gradients(self, Q: Array) -> tuple[Array, Array]:
        return self.inner.input_gradients(Q)

    # Observations

    def moments(self, Q: Array) -> Moments:
        predictions = [f.predict(Q, None, True, None) for f in (self.inner, *self._others)]
        return Moments(*np.array([(p.mean, p.var) for p in predictions]).swapaxes(0, 1))

    def cavities(self) -> Moments:
        if self.point is None:
            return self.moments(self.observed.X)
        cavities = np.array([marginals.cavity for marginals in self.point.marginals])
        return Moments(*cavities.swapaxes(0, 1)[..., None])

    def site_precisions(self) -> Array:
        return np.empty((0, 1)) if self.point is None else self.point.sites.precisions[:1].T

    def _noise_at(self, Q: Array) -> Array | float:
        """The noise variance, in a shape that broadcasts to (m, 1)."""
        noise: Array = self.model.noise_at(Q)
        return noise[:, None] if self.model.is_stacked else noise

    def _error_variance(self, Q: Array) -> Array:
        self._require_errors()
        moments = self.moments(Q)
        moments.var[0] = 0
        return self.model.likelihood.response_moments(moments, self._noise_at(Q))[1]

    def _require_errors(self) -> None:
        if not self.model.likelihood.uses_noise:
            raise ValueError(
                f"under a {type(self.model.likelihood).__name__} likelihood an observation is not"
                " the function plus noise. Leave out include_noise, or call predict_response"
            )
