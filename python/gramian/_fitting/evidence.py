"""The evidence of some data, as the core's objective asks for it."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._errors import ConvergenceError, NotPositiveDefiniteError, raised_by_user
from .._inference.latent import Evidence, Latent
from .._inference.mixed import Separate, summed
from .._inference.observations import Observations
from .._inference.planner import Planner
from .._inference.prepared import Prepared, evidence_of, mean_derivatives
from .._inference.problem import Effort
from .._inference.regression import Derivatives
from .._isa import core
from .._solvers import NotApplicableError
from .._types import Array
from .space import SearchSpace

_LARGE_SUBSET = 5000  # points, on which a dense evaluation takes seconds
_NEAR_ITERATE = 0.1  # the relative change in each hyperparameter


class SearchedEvidence:
    """The evidence as a function of the values of a search space.

    The plans suit the values `planned_for`. On a large subset of some `whole`, no time is spent on
    values that the whole would refuse. Unless the evidence `is_precise`, as differences of
    gradients need, sites settle only as far as a search needs.
    """

    def __init__(
        self,
        space: SearchSpace,
        data: Observations,
        planner: Planner,
        planned_for: Array | None = None,
        whole: SearchedEvidence | None = None,
        is_precise: bool = False,
    ) -> None:
        self._space, self._is_precise = space, is_precise
        self._whole = whole if len(data.X) > _LARGE_SUBSET else None
        self._size = space.vector.parts["scales"].start
        values = None if planned_for is None else planned_for[: self._size]
        self._prepared = Prepared(space.model.caching(), data, planner, values)
        self._highest = -math.inf

    def renew_plans(self, values: Array) -> None:
        """Let the solver choose again, for the functions that are made from now on."""
        self._prepared = self._prepared.renewed(values[: self._size])

    def residuals(self, values: Array, min_jitter: float) -> Array:
        """(n, t): what the posterior mean leaves of y, or under sites each observation's score."""
        data = self._prepared.data
        try:
            latent = self._latent(self._prepared, values, min_jitter)
        except ConvergenceError:
            return 0 * data.Y
        if latent.model.likelihood.is_gaussian:
            return data.Y - latent.mean(data.X, None, None)
        return np.where(np.isnan(data.Y), np.nan, latent.alpha())

    def function(self, min_jitter: float, restricted: bool) -> core.LikelihoodFunction:
        """The core's own function if it has one, or else one that calls back."""
        prepared, effort = self._prepared, Effort(min_jitter, True, not self._is_precise)
        if (compiled := prepared.compiled(restricted, effort)) is not None:
            return compiled

        def evaluate(values: Array) -> Evidence:
            if self._whole is not None:
                whole = self._whole._prepared
                whole.problem.require_affordable(whole.model.with_values(values[: self._size]))
            latent = self._latent(prepared, values, min_jitter)
            if isinstance(latent, Separate) and len(values) > self._size:
                return _with_searched_scales(latent, self._space, restricted)
            evidence = evidence_of(latent, restricted)
            if evidence.constant > self._highest:
                self._highest = evidence.constant
                prepared.problem.mark_best()
            return evidence

        return core.LikelihoodFunction(Trials(evaluate, prepared.model.has_mean_parameters))

    def _latent(self, prepared: Prepared, values: Array, min_jitter: float) -> Latent:
        model = prepared.model.with_values(values[: self._size])
        if len(values) > self._size:
            model = replace(model, scales=tuple(np.exp(self._space.log_scales(values)).tolist()))
        return prepared.under(model, Effort(min_jitter, True, not self._is_precise))


class Trials:
    """Evaluations for a search, which are None where it must not go.

    That includes a trial step that is too large a problem, such as one to a short length scale.
    But a start that is refused, or a point next to the iterate, would keep the search from the
    optimum, so then the refusal stands. If the model `has_mean_parameters`, values at which the
    mean is not finite are ruled out too.
    """

    def __init__(self, evaluate: Callable[[Array], Evidence], has_mean_parameters: bool) -> None:
        self._evaluate, self._has_mean_parameters = evaluate, has_mean_parameters
        #: The last values whose derivatives were asked for, or else the first that were served.
        self._iterate: Array | None = None

    def __call__(self, values: Array) -> Evidence | None:
        try:
            evidence = self._evaluate(values)
        except (ConvergenceError, MemoryError, ValueError) as error:
            if raised_by_user(error) or not self._rules_out(error, values):
                raise
            return None
        if self._iterate is None:
            self._iterate = values

        def derivatives(scales: Array | None, with_information: bool = True) -> Derivatives:
            self._iterate = values
            return evidence.derivatives(scales if len(evidence.misfit) else None, with_information)

        return Evidence(evidence.constant, derivatives, evidence.misfit, evidence.degrees)

    def _rules_out(self, error: Exception, values: Array) -> bool:
        if isinstance(error, MemoryError | NotApplicableError):
            return not (
                self._iterate is None or np.allclose(values, self._iterate, _NEAR_ITERATE, 0)
            )
        return self._has_mean_parameters or isinstance(
            error, ConvergenceError | NotPositiveDefiniteError
        )


def _with_searched_scales(latent: Separate, space: SearchSpace, restricted: bool) -> Evidence:
    """The evidence, with derivatives by the targets' log scales too, which sum to zero.

    To raise a target's scale is to raise its amplitudes and its noise.
    """
    pairs = [(part.evidence(restricted), part.scales()) for part in latent.parts]
    t, size, parts = len(pairs), len(space.powers), space.vector.parts

    def derivatives(_: Array | None, with_information: bool) -> Derivatives:
        terms: list[Derivatives] = []
        for (evidence, scale), by_scales in zip(pairs, np.eye(t) - 1 / t, strict=True):
            gradient, information = evidence.derivatives(scale, with_information)
            jacobian = np.eye(len(gradient), size)
            jacobian[:, parts["scales"]] = np.outer(space.powers[: len(gradient)], by_scales)
            information = None if information is None else jacobian.T @ information @ jacobian
            terms.append((gradient @ jacobian, information))
        gradient, information = summed(terms)
        if "mean" not in parts:
            return gradient, information
        gradient[parts["mean"]] = mean_derivatives(latent, latent.scales(), False)[0]
        return gradient, None

    return Evidence(sum(evidence.value(scale) for evidence, scale in pairs), derivatives)
