"""Settles one target's sites under any hyperparameters, by any solver or within the core."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from functools import partial
from typing import cast

import numpy as np

from .. import _memory
from .._isa import core
from .._solvers import Noise, System
from .._types import Array
from .gaussian import noise_of
from .means import Basis
from .model import Model
from .observations import Observations
from .planner import Planner
from .problem import Effort, Problem
from .regression import Design
from .sites import MOST_SWEEPS, TOLERANCE, FixedPoint, LatentProcess, Settling, Sites, iterate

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


class SiteIteration(Problem):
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
        self._trials: deque[tuple[Array, Sites]] = planner.history(
            _KEPT_SITES // (1 + len(data.X)) + 2
        )
        self._last_evidence: float | None = None
        self._best_evidence: float | None = None

    def fixed_point(self, model: Model, effort: Effort, start: Sites | None) -> FixedPoint:
        """Where the sites settle. They have variances, so they need no least jitter."""
        likelihood, data = model.likelihood, self._data
        if effort.is_trial:
            x = np.log(model.values, out=model.values.copy(), where=model.values > 0)
            if self._trials:
                distances = np.square([earlier for earlier, _ in self._trials] - x).sum(axis=1)
                start = self._trials[int(distances.argmin())][1]
        noise = model.noise_at(data.X)
        start = start or likelihood.initial_sites(data, noise)
        if not effort.is_rough and len(data.X) <= _FEW_POINTS and self._is_dense():
            settling = Settling(likelihood.is_variational, TOLERANCE, MOST_SWEEPS)
            evidence = self._in_core(model, [(self, start)], settling, is_precise=True)
            settled = evidence.settled(model.values[: model.vector.parts["likelihood"].stop])
            start = start if settled is None else Sites(*settled)
        point = iterate(
            self.processes(model),
            partial(likelihood.update, data, noise),
            start,
            likelihood.is_variational,
            _ROUGH_TOLERANCE if effort.is_rough else TOLERANCE,
            _ROUGH_SWEEPS if effort.is_rough else MOST_SWEEPS,
            rival=self._best_evidence if effort.is_rough else None,
        )
        if effort.is_trial:
            self._trials.append((x, point.update.sites))
            self._last_evidence = point.log_evidence()
        return point

    def compiled_sites(
        self, is_rough: bool, others: Sequence[Problem] = ()
    ) -> core.LikelihoodFunction | None:
        """The core iterates the sites itself, with one Gram matrix for all the targets."""
        model, problems = self._model, cast("list[SiteIteration]", [self, *others])
        # The core keeps a Gram matrix and two trials' factors, without asking the memory guard.
        size = len(self._plans) * (1 + 2 * len(problems)) * len(self._data.X) ** 2
        if size > _memory.CHECKED_FROM or not self._is_dense():
            return None
        if any((problem._data.y_var != self._data.y_var).any() for problem in problems):
            return None
        settling = Settling(model.likelihood.is_variational, TOLERANCE, MOST_SWEEPS)
        if is_rough:
            settling = settling._replace(tolerance=_ROUGH_TOLERANCE, most_sweeps=_ROUGH_SWEEPS)
        starts = [(p, model.likelihood.initial_sites(p._data, _FIRST_NOISE)) for p in problems]
        return self._in_core(model, starts, settling, not is_rough).function()

    def _is_dense(self) -> bool:
        """Whether the core's dense sweeps can serve. On few points they replace any exact plan."""
        any_plan = self._model.solver is None and len(self._data.X) <= _FEW_POINTS
        kernels = self._model.kernel, self._model.likelihood.kernel
        return not self._model.is_stacked and all(
            any_plan or plan.is_dense(kernel, design.B.shape[1])
            for plan, kernel, design in zip(self._plans, kernels, self._designs, strict=False)
            if kernel is not None
        )

    def _in_core(
        self,
        model: Model,
        starts: list[tuple[SiteIteration, Sites]],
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

    def require_affordable(self, model: Model) -> None:
        """Judged by the first sites."""
        data = self._data
        start = model.likelihood.initial_sites(data, model.noise_at(data.X))
        for process, precisions in zip(self.processes(model), start.precisions, strict=True):
            design, noise = process.design, process.noise_with(1 / precisions)
            system = System(process.kernel, data.X, noise, design.B, design.n_basis, 0.0)
            process.plan.require_affordable(system)

    def mark_best(self) -> None:
        self._best_evidence = self._last_evidence

    def processes(self, model: Model) -> list[LatentProcess]:
        """The function, and then any process of the likelihood's own."""
        data, second = self._data, model.likelihood.kernel
        nugget = Noise(0.0, data.y_var) if model.likelihood.uses_noise else noise_of(model, data)
        processes = [LatentProcess(self._designs[0], self._plans[0], model.kernel, nugget)]
        if second is not None:
            none = Noise(0.0, np.zeros(len(data.X)))
            processes.append(LatentProcess(self._designs[1], self._plans[1], second, none))
        return processes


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
