"""An estimator's kernel over its training points: computed in the core, or called."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from .. import _inputs, _memory
from .._inference.diagnostics import require_nonnegative_variance
from .._isa import core
from .._kernels import Kernel
from .._kernels.custom import CUSTOM_ROUNDING
from .._solvers import Factor, Plan
from .._solvers.dense import DenseFactor, DensePlan
from .._types import EPS, Array
from ._called import CalledFactor, CalledPlan, precision
from ._covariance import CalledCovariance, CoreCovariance, Covariance
from ._gram import GramFunction, called_gram, gram_function
from ._inputs import are_vectors
from ._structure import ADVICE, DENSE, RULE, cheapest_plan
from ._theta import check_size, leaves
from ._translation import Translation, translate


class Backend(ABC):
    """A kernel over the training points X, which may be none."""

    #: The white noise that its factors leave out of their predictions.
    white = 0.0
    #: The rest of it, if the core computes it.
    kernel: Kernel | None = None

    @abstractmethod
    def at(self, theta: Array | None, with_gradient: bool) -> Covariance:
        """At `theta`, or else as the kernel stands."""

    def use_structure(self, columns: int) -> None:  # noqa: B027
        """From now on, let any exact solver make its factors. Until then they are dense."""

    @abstractmethod
    def restored(self, cholesky: core.Cholesky, alpha: Array) -> DenseFactor:
        """The factor that an estimator's fitted attributes stand for."""

    @abstractmethod
    def check_variance(self, factor: Factor, Q: Any, var: Array) -> None:
        """Refuse zeros that show the kernel to be indefinite."""

    def precision(self, Q: Any) -> float:
        """The machine epsilon in which the kernel is computed."""
        return EPS

    def covariance(self, factor: Factor, Q: Any) -> Array:
        """k(Q) less what X explains of it, with any white noise, as a new array."""
        C = factor.covariance(Q, None)
        var = np.maximum(C.diagonal(), 0)
        self.check_variance(factor, Q, var)
        np.einsum("ii->i", C)[...] = var + self.white
        return C


def backend_for(kernel: Any, X: Any, Q: Any = None) -> Backend:
    """The faster backend that can serve the training points and the queries."""
    numeric = isinstance(kernel, Kernel) or (are_vectors(X) and (Q is None or are_vectors(Q)))
    translation = translate(kernel, X.shape[1]) if numeric else None
    return (
        CoreBackend(translation, _inputs.floats(X, "X"))
        if translation
        else CalledBackend(kernel, X)
    )


class CoreBackend(Backend):
    """A kernel that the core knows."""

    kernel: Kernel
    _plan: Plan | None = None

    def __init__(self, translation: Translation, X: Array) -> None:
        self._translation, self._X = translation, X
        self.kernel, self.white = translation.kernel, translation.white

    def use_structure(self, columns: int) -> None:
        self._plan = cheapest_plan(self.kernel, self._X, columns)

    def at(self, theta: Array | None, with_gradient: bool) -> Covariance:
        kernel, d = self.kernel, self._X.shape[1]
        plan = self._plan = self._plan or DENSE.plan(kernel, self._X)
        if theta is None:
            return CoreCovariance(plan, kernel, self.white, np.asarray)
        values, white, pull_back = self._translation.at(theta)
        if type(plan) is DensePlan:
            kernel = _CompiledKernel(kernel.compiled(d).with_parameters(values), d)
        else:
            kernel = kernel.with_values(values)
        return CoreCovariance(plan, kernel, white, pull_back)

    def restored(self, cholesky: core.Cholesky, alpha: Array) -> DenseFactor:
        return DenseFactor.restored(DensePlan(DENSE, self._X), self.kernel, cholesky, alpha)

    def check_variance(self, factor: Factor, Q: Any, var: Array) -> None:
        if factor.kernel.python_calls:
            require_nonnegative_variance(factor, factor.kernel, _inputs.floats(Q, "X"), var)


class CalledBackend(Backend):
    """Any scikit-learn kernel, on any inputs."""

    def __init__(self, kernel: Any, X: Any) -> None:
        self._kernel, self._plan = kernel, CalledPlan(X)
        self._root: GramFunction | None = None

    def at(self, theta: Array | None, with_gradient: bool) -> Covariance:
        X, arrays = self._plan.X, 1 + 2 * len(leaves(self._kernel))
        arrays += with_gradient * (0 if theta is None else len(theta))
        _memory.require(arrays * len(X) ** 2, f"calling this kernel on {len(X)} points", ADVICE)
        if theta is None:
            return CalledCovariance(self._kernel, X, called_gram(self._kernel, X), RULE)
        self._root = self._root or gram_function(self._kernel, X, are_vectors(X))
        check_size(theta, self._root.size)
        return CalledCovariance(self._kernel, X, self._root.evaluate(theta, with_gradient), RULE)

    def restored(self, cholesky: core.Cholesky, alpha: Array) -> DenseFactor:
        return CalledFactor.restored(self._plan, self._kernel, cholesky, alpha)

    def check_variance(self, factor: Factor, Q: Any, var: Array) -> None:
        if not var.all():
            rounding = self.precision(Q) ** math.log(CUSTOM_ROUNDING, EPS)  # as many of its digits
            require_nonnegative_variance(factor, self._kernel, Q, var, rounding)

    def precision(self, Q: Any) -> float:
        return precision(self._kernel, Q, self._plan.X)


class _CompiledKernel(Kernel, abstract=True):
    """All that a dense factor needs. `with_values` would add a third to a small search's steps."""

    def __init__(self, compiled: core.Kernel, d: int) -> None:
        vars(self)["_cache"] = d, compiled
