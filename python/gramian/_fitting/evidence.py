"""The marginal likelihood of some data under any solver, as the core's objective asks for it."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._errors import ConvergenceError, NotPositiveDefiniteError
from .._inference.means import Mean
from .._inference.observations import Observations
from .._inference.regression import Design, Regression, zero_variance_points
from .._isa import core
from .._kernels import Kernel
from .._solvers import Noise, NotApplicableError, Plan, System
from .._types import Array
from .space import SearchSpace

_LARGE_SUBSET = 5000  # points, on which a dense evaluation takes seconds
_NEAR_ITERATE = 0.1  # the relative change in each hyperparameter


class Evaluation(NamedTuple):
    """A log likelihood, in the form of cpp/gramian/fitting/likelihood.hpp."""

    constant: float
    #: Takes the targets' scales. Gives the gradient by the transformed hyperparameters, and the
    #: average information or None.
    derivatives: Callable[[Array], tuple[Array, Array | None]]
    misfit: Array = np.empty(0)
    degrees: float = 0


class GaussianEvidence:
    """That of Gaussian data, as a function of the values of a search space.

    On a large subset of some `whole`, no time is spent on values that the whole would refuse.
    """

    def __init__(
        self,
        space: SearchSpace,
        mean: Mean,
        data: Observations,
        plan: Plan,
        whole: GaussianEvidence | None = None,
    ) -> None:
        self._whole = whole if len(data.X) > _LARGE_SUBSET else None
        self._space, self._plan, self._kernel = space, plan, space.kernel.caching()
        each = map(data.target, range(data.Y.shape[1])) if data.y_var.ndim > 1 else [data]
        self._designs = [Design(mean, own) for own in each]

    def renew_plan(self, kernel: Kernel) -> None:
        """Let the solver choose again, for the functions that are made from now on."""
        self._plan = self._plan.renewed(kernel)

    def residual(self, values: Array, min_jitter: float) -> Array:
        """`residual_of` the regression at these values."""
        return residual_of(self._regress(self._plan, self._designs[0], values, min_jitter))

    def _kernel_and_noise(self, design: Design, values: Array) -> tuple[Kernel, Noise]:
        parts = self._space.vector.parts
        kernel = self._kernel.with_values(values[parts["kernel"]].copy())
        return kernel, Noise(values[parts["noise"]].item(), design.data.y_var)

    def _regress(self, plan: Plan, design: Design, values: Array, min_jitter: float) -> Regression:
        kernel, noise = self._kernel_and_noise(design, values)
        return design.regress(plan, kernel, noise, min_jitter)

    def function(self, min_jitter: float, restricted: bool) -> core.LikelihoodFunction:
        """The core needs no help with one dense factor, if every point has some variance."""
        space, plan, kernel = self._space, self._plan, self._kernel
        design, *others = self._designs
        X, known = design.data.X, design.data.y_var
        if (
            plan.is_dense(kernel, design.B.shape[1])
            and not others
            and not zero_variance_points(kernel, X, Noise(space.noise.value, known))
        ):
            compiled = kernel.compiled(X.shape[1])
            return core.LikelihoodFunction(
                compiled, X, known, design.B, design.n_basis, min_jitter, restricted
            )

        def evaluate_one(design: Design, values: Array) -> Evaluation:
            return _gaussian(self._regress(plan, design, values, min_jitter), restricted)

        def evaluate(values: Array) -> Evaluation:
            if self._whole is not None:
                self._whole._require_affordable(values)
            if not others:
                return evaluate_one(design, values)
            scaled = values * np.exp(np.outer(space.log_scales(values), space.powers))
            return _summed(list(map(evaluate_one, self._designs, scaled)), space)

        return core.LikelihoodFunction(Trials(evaluate))

    def _require_affordable(self, values: Array) -> None:
        """Refuse what the solver would refuse as too large, if it can tell quickly."""
        design = self._designs[0]
        kernel, noise = self._kernel_and_noise(design, values)
        system = System(kernel, design.data.X, noise, design.B, design.n_basis, 0.0)
        self._plan.require_affordable(system)


class Trials:
    """Evaluations for a search, which are None where it must not go.

    That includes a trial step that is too large a problem, such as one to a short length scale.
    But a start that is refused, or a point next to the iterate, would keep the search from the
    optimum, so then the refusal stands.
    """

    def __init__(self, evaluate: Callable[[Array], Evaluation]) -> None:
        self._evaluate = evaluate
        #: The last values whose derivatives were asked for, or else the first that were served.
        self._iterate: Array | None = None

    def __call__(self, values: Array) -> Evaluation | None:
        try:
            found = self._evaluate(values)
        except (ConvergenceError, NotPositiveDefiniteError):
            return None
        except (MemoryError, NotApplicableError):
            if self._iterate is None or np.allclose(values, self._iterate, _NEAR_ITERATE, 0):
                raise
            return None
        if self._iterate is None:
            self._iterate = values

        def derivatives(scales: Array) -> tuple[Array, Array | None]:
            self._iterate = values
            return found.derivatives(scales)

        return Evaluation(found.constant, derivatives, found.misfit, found.degrees)


def residual_of(regression: Regression) -> Array:
    """(n,): what the posterior mean leaves of the first target."""
    data = regression.design.data
    return np.asarray(data.Y[:, 0] - regression.mean(data.X)[:, 0])


def _gaussian(regression: Regression, restricted: bool) -> Evaluation:
    degrees, logdet = regression.degrees_and_logdet(restricted)

    def derivatives(scales: Array) -> tuple[Array, Array | None]:
        return regression.gradient(scales, restricted), regression.information(scales)

    misfit = regression.misfit
    return Evaluation(-len(misfit) * logdet / 2, derivatives, misfit, degrees)


def _summed(each: list[Evaluation], space: SearchSpace) -> Evaluation:
    """Over targets whose amplitudes and noise are multiplied by their own scales."""
    t, size = len(each), len(space.powers)
    value = sum(
        own.constant + core.log_density(own.misfit, None, int(own.degrees), 0) for own in each
    )

    def derivatives(_: Array) -> tuple[Array, Array | None]:
        gradient, information, known = np.zeros(size), np.zeros((size, size)), True
        for own, by_scales in zip(each, np.eye(t) - 1 / t, strict=True):
            jacobian = np.eye(size - t, size)
            jacobian[:, space.vector.parts["scales"]] = np.outer(space.powers[:-t], by_scales)
            slope, curvature = own.derivatives(np.ones(1))
            gradient += slope @ jacobian
            if curvature is None:
                known = False
            else:
                information += jacobian.T @ curvature @ jacobian
        return gradient, information if known else None

    return Evaluation(value, derivatives)
