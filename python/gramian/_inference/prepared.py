"""From a model and checked data to the latent function, for one set of values or for many."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from .._isa import core
from .._matrices import product
from .._types import Array
from .approximate import SiteProblem
from .gaussian import GaussianProblem, share_a_factor
from .latent import Evidence, Latent
from .mixed import SeparateProblem
from .model import Model
from .observations import Observations
from .per_target import PerTargetModel, PerTargetProblem
from .planner import Planner
from .problem import EXACT, Effort, Problem
from .regression import Derivatives
from .transformed import TransformedProblem, transformed


def infer(model: Model, data: Observations, planner: Planner | None = None) -> Latent:
    """The latent function of a model that has come from `Model.for_data`."""
    return _problem(model, data, planner or Planner()).at(model)


def _problem(model: Model, data: Observations, planner: Planner) -> Problem:
    """The wrappers, from the outside in: parts, a transform, outputs or targets, and sites."""
    if isinstance(model, PerTargetModel):
        pairs = zip(model.models, model.split(data), strict=True)
        return PerTargetProblem(data, [_problem(*pair, planner) for pair in pairs])
    if model.transform is not None:
        inner = replace(model, transform=None)
        return TransformedProblem(
            data, _problem(inner, transformed(model.transform, data), planner)
        )
    if model.kernel.has_outputs:
        from .outputs import OutputsProblem

        return OutputsProblem(model, data, planner)
    t, is_gaussian = data.Y.shape[1], model.likelihood.is_gaussian
    if model.scales is not None and len(model.scales) != t:
        raise ValueError(f"there are {len(model.scales)} scales, but y has {t} target(s)")
    if t == 1 or (is_gaussian and share_a_factor(model, data) and planner.stages_left != t):
        return (GaussianProblem if is_gaussian else SiteProblem)(model, data, planner)
    model.likelihood.check(data)
    parts = [_problem(model.target(j, t), data.target(j), planner) for j in range(t)]
    return SeparateProblem(data, parts)


class Prepared:
    """A model and its data, with the work done that the hyperparameters' values do not change.

    The plans suit the model's own values, or else those that they are `planned_for`.
    """

    def __init__(
        self,
        model: Model,
        data: Observations,
        planner: Planner | None = None,
        planned_for: Array | None = None,
    ) -> None:
        self.model, self.data, self._planner = model, data, planner or Planner()
        planned = model if planned_for is None else model.with_values(planned_for)
        self.problem = _problem(planned, data, self._planner)

    def at(self, values: Array, effort: Effort = EXACT, data: Observations | None = None) -> Latent:
        """The latent function under these `Model.values`, and perhaps other y at the same X."""
        return self.under(self.model.with_values(values), effort, data)

    def under(
        self, model: Model, effort: Effort = EXACT, data: Observations | None = None
    ) -> Latent:
        """As `at`, for the model with other values or scales."""
        if data is None and not model.has_mean_parameters:
            return self.problem.at(model, effort)
        return _problem(model, data or self.data, self._planner.again(False)).at(model, effort)

    def renewed(self, values: Array) -> Prepared:
        """The same, with plans that suit these values if the solver's choices depend on them."""
        if not self.model.chosen_solver.adapts:
            return self
        return Prepared(self.model, self.data, self._planner.again(True), values)

    def compiled(self, restricted: bool, effort: Effort) -> core.LikelihoodFunction | None:
        """The evidence as a function that the core evaluates alone, if it can."""
        if self.model.has_mean_parameters:
            return None
        if not self.model.likelihood.is_gaussian:
            return self.problem.compiled_sites(effort.is_rough)
        return self.problem.compiled(restricted, effort.min_jitter)


def evidence_of(latent: Latent, restricted: bool) -> Evidence:
    """`Latent.evidence`, with derivatives by all the model's hyperparameters."""
    evidence = latent.evidence(restricted)
    if not latent.model.has_mean_parameters:
        return evidence

    def derivatives(scales: Array | None, with_information: bool) -> Derivatives:
        gradient, information = evidence.derivatives(scales, with_information)
        by_mean, of_mean = mean_derivatives(latent, scales, information is not None)
        if information is None or of_mean is None:
            return np.concatenate([gradient, by_mean]), None
        # In expectation the mean's parameters carry no information about the covariance's.
        information = np.pad(information, (0, len(by_mean)))
        information[len(gradient) :, len(gradient) :] = of_mean
        return np.concatenate([gradient, by_mean]), information

    return evidence._replace(derivatives=derivatives)


def mean_derivatives(latent: Latent, scales: Array | None, with_information: bool) -> Derivatives:
    """The derivatives of the evidence by the mean's parameters: Jᵀ alpha, and JᵀK⁻¹J."""
    mean: Any = latent.model.mean
    alpha, own_scales = latent.alpha(), latent.scales()
    precisions = np.ones(alpha.shape[1]) / (1.0 if scales is None else scales)
    jacobian = mean.jacobian(latent.observed.X)
    jacobian = np.broadcast_to(jacobian, (*alpha.shape, jacobian.shape[2]))
    rescaling = precisions * (1.0 if own_scales is None else own_scales)
    gradient = np.einsum("it,t,itp->p", alpha, rescaling, jacobian)
    (regression, _), *others = latent.regressions()
    if not with_information or others or len(regression.factor.X) != len(alpha):
        return gradient, None
    columns = (np.ascontiguousarray(jacobian[:, j]) for j in range(len(precisions)))
    terms = [product(J.T, regression.factor.solve(J)) for J in columns]
    return gradient, np.tensordot(precisions, terms, 1)
