"""An estimator's kernel on the dense solver: computed in the core, or called."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from .. import _inputs, _memory
from .._inference.diagnostics import require_nonnegative_variance
from .._isa import core
from .._kernels import Kernel
from .._kernels.nonstationary import CUSTOM_ROUNDING
from .._solvers import Dense
from .._solvers.dense import NO_ROWS, DenseFactor, DensePlan, JitterRule
from .._types import EPS, Array
from ._called import CalledFactor, CalledPlan, precision
from ._covariance import CalledCovariance, CoreCovariance, Covariance
from ._gram import GramFunction, called_gram, gram_function
from ._inputs import are_vectors
from ._theta import check_size, leaves
from ._translation import Translation, translate

_ADVICE = "gramian.GP, with solver=gm.Vecchia() or gm.Inducing(), takes far more points"
_DENSE = Dense()
#: scikit-learn's default noise, 1e-10, is often under 1e-13 of the diagonal, and its fits go there.
#: Jitter would change their likelihood, so factors do without it while that noise survives.
_RULE = JitterRule(trusts_noise=True)


class Backend(ABC):
    """A kernel over the training points X, which may be none."""

    #: The white noise that its factors leave out of their predictions.
    white = 0.0

    @abstractmethod
    def at(self, theta: Array | None, with_gradient: bool) -> Covariance:
        """At `theta`, or else as the kernel stands. Its factors are dense."""

    @abstractmethod
    def restored(self, cholesky: core.Cholesky, alpha: Array) -> DenseFactor:
        """The factor that an estimator's fitted attributes stand for."""

    @abstractmethod
    def check_variance(self, factor: DenseFactor, Q: Any, var: Array) -> None:
        """Refuse zeros that show the kernel to be indefinite."""

    def precision(self, Q: Any) -> float:
        """The machine epsilon in which the kernel is computed."""
        return EPS

    def covariance(self, factor: DenseFactor, Q: Any) -> Array:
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

    def __init__(self, translation: Translation, X: Array) -> None:
        self._translation, self.white = translation, translation.white
        self._plan = DensePlan(_DENSE, X, NO_ROWS, _RULE)

    def at(self, theta: Array | None, with_gradient: bool) -> Covariance:
        n, d = self._plan.X.shape
        _memory.require(2 * n * (n + 500), "an estimator of so many points", _ADVICE)
        kernel = self._translation.kernel
        if theta is None:
            return CoreCovariance(self._plan, kernel, self.white, np.asarray)
        values, white, pull_back = self._translation.at(theta)
        kernel = _CompiledKernel(kernel.compiled(d).with_parameters(values), d)
        return CoreCovariance(self._plan, kernel, white, pull_back)

    def restored(self, cholesky: core.Cholesky, alpha: Array) -> DenseFactor:
        return DenseFactor.restored(self._plan, self._translation.kernel, cholesky, alpha)

    def check_variance(self, factor: DenseFactor, Q: Any, var: Array) -> None:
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
        _memory.require(arrays * len(X) ** 2, f"calling this kernel on {len(X)} points", _ADVICE)
        if theta is None:
            return CalledCovariance(self._kernel, X, called_gram(self._kernel, X), _RULE)
        self._root = self._root or gram_function(self._kernel, X, are_vectors(X))
        check_size(theta, self._root.size)
        return CalledCovariance(self._kernel, X, self._root.evaluate(theta, with_gradient), _RULE)

    def restored(self, cholesky: core.Cholesky, alpha: Array) -> DenseFactor:
        return CalledFactor.restored(self._plan, self._kernel, cholesky, alpha)

    def check_variance(self, factor: DenseFactor, Q: Any, var: Array) -> None:
        if not var.all():
            rounding = self.precision(Q) ** math.log(CUSTOM_ROUNDING, EPS)  # as many of its digits
            require_nonnegative_variance(factor, self._kernel, Q, var, rounding)

    def precision(self, Q: Any) -> float:
        return precision(self._kernel, Q, self._plan.X)


class _CompiledKernel(Kernel, abstract=True):
    """All that a dense factor needs. `with_values` would add a third to a small search's steps."""

    def __init__(self, compiled: core.Kernel, d: int) -> None:
        vars(self)["_cache"] = d, compiled
