"""Inference under a likelihood that is not Gaussian: the Gaussian model, given the sites."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import cast

import numpy as np

from .._isa import core
from .._solvers import Connection, Noise
from .._types import Array
from .gaussian import Gaussian, noise_of, noise_slopes
from .latent import Evidence, Functions, FunctionSource, Latent, Wrapper
from .likelihoods import GAUSSIAN
from .likelihoods.base import Moments
from .means import Basis
from .model import Model, outputs_of
from .noise import NoiseVariances
from .observations import Observations
from .planner import Planner
from .predictions import Prediction
from .problem import EXACT, Effort, Problem
from .regression import Derivatives, Design, Regression
from .sites import (
    MOST_SWEEPS,
    TOLERANCE,
    FixedPoint,
    LatentProcess,
    Marginals,
    Settling,
    Sites,
    iterate,
)

#: The evidence is stationary in the sites, so in a search its error is about the square of this.
_ROUGH_TOLERANCE = 0.01
#: Hyperparameters that need more sweeps are far from the optimum, or from where the sites started.
_ROUGH_SWEEPS = 100
#: How many sites of a search's earlier evaluations are kept for one target.
_KEPT_SITES = 100_000
#: On so few points, Python's calls cost more than a dense sweep within the core.
_FEW_POINTS = 250
#: The noise for which a search's first sites are made, where y is of size one.
_FIRST_NOISE = 0.1


class SiteProblem(Problem):
    """One target's observations. A trial starts from the sites of the nearest earlier one."""

    def __init__(
        self, model: Model, data: Observations, planner: Planner, basis: Basis | None = None
    ) -> None:
        likelihood, solver, self._data = model.likelihood, model.chosen_solver, data
        self._model = model
        likelihood.check(data)
        require_support(model, fits=False)
        # Only measurements have an offset to take out, and only theirs is in the latent's units.
        zeros = data._replace(Y=np.zeros_like(data.Y))
        values = data if likelihood.uses_noise else zeros
        weights = likelihood.robust_weights(values)
        self._designs = [Design(model.mean, values, basis, likelihood.trend_deviation, weights)]
        self._plans = [planner.plan(solver, model.kernel, data.X)[0]]
        if likelihood.kernel is not None:
            self._designs.append(Design(None, zeros))
            self._plans.append(solver.plan(likelihood.kernel, data.X, planner.client))
        #: The transformed hyperparameters of the latest trials, and the sites that each reached.
        self._trials: deque[tuple[Array, Sites]] = deque(
            maxlen=_KEPT_SITES // (1 + len(data.X)) + 2
        )
        self._last_evidence: float | None = None
        self._best_evidence: float | None = None

    def at(self, model: Model, effort: Effort = EXACT, start: Sites | None = None) -> Approximate:
        """Sites have variances, so they need no least jitter."""
        likelihood, data, processes = model.likelihood, self._data, self._processes(model)
        if len(data.X) == 0:
            priors = [
                each.design.regress(each.plan, each.kernel, each.nugget) for each in processes
            ]
            return Approximate(model, data, None, priors)
        if effort.is_trial:
            x = np.log(model.values, out=model.values.copy(), where=model.values > 0)
            if self._trials:
                distances = np.square([earlier for earlier, _ in self._trials] - x).sum(axis=1)
                start = self._trials[int(distances.argmin())][1]
        noise = model.noise_at(data.X)
        start = start or likelihood.initial_sites(data, noise)
        if (
            not effort.is_rough
            and len(data.X) <= _FEW_POINTS
            and self._is_dense(model.solver is None)
        ):
            settling = Settling(likelihood.is_variational, TOLERANCE, MOST_SWEEPS)
            evidence = self._in_core(model, [(self, start)], settling, is_precise=True)
            settled = evidence.settled(model.values[: _count_without_mean(model)])
            start = start if settled is None else Sites(*settled)
        point = iterate(
            processes,
            partial(likelihood.update, data, noise),
            start,
            likelihood.is_variational,
            _ROUGH_TOLERANCE if effort.is_rough else TOLERANCE,
            _ROUGH_SWEEPS if effort.is_rough else MOST_SWEEPS,
            rival=self._best_evidence if effort.is_rough else None,
        )
        latent = Approximate(model, data, point, [each.regression for each in point.marginals])
        if effort.is_trial:
            self._trials.append((x, point.update.sites))
            self._last_evidence = latent.log_evidence()
        return latent

    def compiled_sites(
        self, is_rough: bool, others: Sequence[Problem] = ()
    ) -> core.LikelihoodFunction | None:
        """The core iterates the sites itself, with one Gram matrix for all the targets."""
        model, problems = self._model, cast("list[SiteProblem]", [self, *others])
        if not self._is_dense() or any((p._data.y_var != self._data.y_var).any() for p in problems):
            return None
        settling = Settling(model.likelihood.is_variational, TOLERANCE, MOST_SWEEPS)
        if is_rough:
            settling = settling._replace(tolerance=_ROUGH_TOLERANCE, most_sweeps=_ROUGH_SWEEPS)
        starts = [(p, model.likelihood.initial_sites(p._data, _FIRST_NOISE)) for p in problems]
        return self._in_core(model, starts, settling, not is_rough).function()

    def _is_dense(self, any_plan: bool = False) -> bool:
        """Whether the core's dense sweeps can serve, for these plans unless `any_plan` will do."""
        kernels = self._model.kernel, self._model.likelihood.kernel
        return not self._model.is_stacked and all(
            any_plan or plan.is_dense(kernel, design.B.shape[1])
            for plan, kernel, design in zip(self._plans, kernels, self._designs, strict=False)
            if kernel is not None
        )

    def _in_core(
        self,
        model: Model,
        starts: list[tuple[SiteProblem, Sites]],
        settling: Settling,
        is_precise: bool,
    ) -> core.SiteEvidence:
        """The evidence of some targets at these points, each with the sites that it starts from."""
        data, design, likelihood = self._data, self._designs[0], model.likelihood
        kernels = [kernel for kernel in (model.kernel, likelihood.kernel) if kernel is not None]
        targets = [
            (problem._data.Y, problem._designs[0].data.Y - problem._designs[0].B[:, :1], start)
            for problem, start in starts
        ]
        return core.SiteEvidence(
            likelihood.family,
            [kernel.compiled(data.X.shape[1]) for kernel in kernels],
            data.X,
            data.y_var,
            data.exposure,
            design.B[:, 1:],
            design.prior_precision,
            targets,
            settling,
            is_precise,
        )

    def mark_best(self) -> None:
        self._best_evidence = self._last_evidence

    def _processes(self, model: Model) -> list[LatentProcess]:
        data, second = self._data, model.likelihood.kernel
        nugget = Noise(0.0, data.y_var) if model.likelihood.uses_noise else noise_of(model, data)
        processes = [LatentProcess(self._designs[0], self._plans[0], model.kernel, nugget)]
        if second is not None:
            none = Noise(0.0, np.zeros(len(data.X)))
            processes.append(LatentProcess(self._designs[1], self._plans[1], second, none))
        return processes


class Approximate(Wrapper):
    """One target, as the regression of each latent process on its sites at their fixed `point`.

    A prior has no such point. A trend is always integrated out.
    """

    def __init__(
        self,
        model: Model,
        observed: Observations,
        point: FixedPoint | None,
        regressions: list[Regression],
    ) -> None:
        self.model, self.observed = model, observed
        self.point, self._regressions = point, regressions

    @cached_property
    def inner(self) -> Latent:  # type: ignore[override]
        """The function given its sites, with a noise only if that is a nugget."""
        model, regression = replace(self.model, likelihood=GAUSSIAN), self._regressions[0]
        if self.model.likelihood.uses_noise:
            model = replace(model, noise=NoiseVariances(), is_stacked=False)
        sites = regression.design.data
        if self.point is not None:
            variances = self.point.marginals[0].site_variances
            sites = sites._replace(y_var=self.observed.y_var + variances)
        return Gaussian(model, sites, regression)

    @cached_property
    def _others(self) -> list[Gaussian]:
        """The likelihood's own latent process, if it has one."""
        return [
            Gaussian(Model(each.factor.kernel), each.design.data, each)
            for each in self._regressions[1:]
        ]

    @cached_property
    def _log_evidence(self) -> float:
        return 0.0 if self.point is None else self.point.log_evidence()

    def evidence(self, restricted: bool) -> Evidence:
        return Evidence(self._log_evidence, self._derivatives)

    def _derivatives(self, scales: Array | None, with_information: bool) -> Derivatives:
        """The evidence is stationary in the sites, so these are the regressions' at fixed sites."""
        model, X, size = self.model, self.observed.X, _count_without_mean(self.model)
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
        by_y, by_variance = self.inner.data_gradients(True)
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
        supposed = Approximate(self.model, self.observed, self.point, self._regressions)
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
        draws = self.inner.draw(Q, count, rng, method, False, y_var)
        if not include_noise:
            return draws
        others = [process.draw(Q, count, rng, method, False, None) for process in self._others]
        return draws + self.model.likelihood.draw_errors(
            np.array([draws, *others]), self._noise_at(Q), rng
        )

    def functions(self, size: int, rng: np.random.Generator, source: FunctionSource) -> Functions:
        return self.inner.functions(size, rng, source)

    def input_gradients(self, Q: Array) -> tuple[Array, Array]:
        return self.inner.input_gradients(Q)

    # Observations

    def moments(self, Q: Array) -> Moments:
        predictions = [each.predict(Q, None, True, None) for each in (self.inner, *self._others)]
        return Moments(*np.array([(each.mean, each.var) for each in predictions]).swapaxes(0, 1))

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


def _count_without_mean(model: Model) -> int:
    """How many of the model's values belong to its kernel, noise and likelihood."""
    return int(model.vector.parts["likelihood"].stop)


def require_support(model: Model, fits: bool) -> None:
    """Refuse what a model with sites cannot have. One that `fits` may lack a noise."""
    name, has_noise = type(model.likelihood).__name__, np.all(model.noise.value > 0)
    if model.likelihood.uses_noise and not (has_noise or (fits and not model.noise.given)):
        raise ValueError(
            f"a {name} likelihood needs a positive noise. Give the model one, or leave it out and"
            " let fit estimate it"
        )
    if model.scales is not None:
        raise ValueError(f"a {name} likelihood takes no scales")
