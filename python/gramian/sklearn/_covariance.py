"""An estimator's kernel over its points: its factors, gradients and predictions."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .. import _inputs, _memory
from .._errors import NotPositiveDefiniteError, warn
from .._inference.diagnostics import require_nonnegative_variance
from .._isa import core
from .._kernels import Kernel
from .._kernels.custom import CUSTOM_ROUNDING
from .._matrices import jitter_ceiling
from .._solvers import Factor, Noise, Plan
from .._solvers.dense import DenseFactor, DensePlan
from .._types import EPS, Array
from ._called import Inputs
from ._inputs import are_vectors
from ._structure import DENSE, cheapest_plan
from ._translation import translate

_DIAGONAL_TOLERANCE = 1e-4  # between diag(X) and kernel(X), which single precision would meet


class Covariance(NamedTuple):
    """k(X) + white I, at one `theta`."""

    plan: Plan
    kernel: Kernel
    white: float
    #: Takes the gradient by the kernel's hyperparameters and by `white` to that by `theta`.
    pull_back: Callable[[Array], Array]

    def factor(self, noise: Array, Y: Array) -> Factor:
        """The factor of the matrix with this noise added, for the targets Y."""
        return self._unless_overflow(self.plan.factor, self.kernel, Noise(self.white, noise), Y)  # type: ignore[no-any-return]

    def largest_variance(self) -> float:
        """The largest entry of the matrix's diagonal."""
        compiled = self.kernel.compiled(self.plan.X.shape[1])
        return float(self._unless_overflow(compiled.diagonal, self.plan.X).max()) + self.white

    def _unless_overflow(self, compute: Callable[..., Any], *arguments: Any) -> Any:
        """A search turns back from a variance that overflows, but not from a user's own error."""
        try:
            return compute(*arguments)
        except ValueError as error:
            if self.kernel.python_calls:
                raise
            raise NotPositiveDefiniteError(str(error)) from None


class KernelOnPoints:
    """A kernel of either kind, with its training points X and any queries Q.

    The attributes `X` and `Q` are the points as the core takes them: their coordinates, if they
    are vectors, and then their row numbers, if a part of the kernel has to be called.
    """

    def __init__(self, kernel: Any, X: Any, Q: Any = None) -> None:
        self._given, self._inputs = kernel, Inputs(X, Q)
        numeric = isinstance(kernel, Kernel) or (are_vectors(X) and (Q is None or are_vectors(Q)))
        self._translation = translate(kernel, X.shape[1] if numeric else 0, self._inputs)
        #: The kernel as it stands, and the white noise that its factors' predictions leave out.
        self.kernel, self.white = self._translation.kernel, self._translation.white
        self._calls = self.kernel.python_calls > 0 and not isinstance(kernel, Kernel)

        def points(inputs: Any, first: int) -> Array:
            vectors = _inputs.floats(inputs, "X") if numeric else np.empty((len(inputs), 0))
            return np.c_[vectors, first + np.arange(len(inputs))] if self._calls else vectors

        self.X, self.Q = points(X, 0), points(X[:0] if Q is None else Q, len(X))

    @cached_property
    def precision(self) -> float:
        """The machine epsilon of a called kernel: the coarsest of its inputs' and its results'."""
        if not self._calls:
            return EPS
        inputs = [points for points in (self._inputs.Q, self._inputs.X) if points is not None]
        types = [np.asarray(array).dtype for array in (*inputs, self._given(inputs[0][:1]))]
        return max([EPS, *(float(np.finfo(kind).eps) for kind in types if kind.kind == "f")])

    def plan(self, columns: int | None = None) -> Plan:
        """The cheapest exact plan for so many targets, or without a number the dense one."""
        if columns is None or self._calls:
            return DENSE.plan_within(self.kernel, self.X, jitter_ceiling(None, self.precision))
        return cheapest_plan(self.kernel, self.X, columns)

    def at(self, plan: Plan, theta: Array | None, with_gradient: bool) -> Covariance:
        """The covariance at `theta`, or without one that of the kernel as it stands."""
        self._inputs.wants_gradient = with_gradient
        if theta is None:
            return Covariance(plan, self._caching, self.white, np.asarray)
        values, white, pull_back = self._translation.at(theta)
        return Covariance(plan, self._caching.with_values(values), white, pull_back)

    @cached_property
    def _caching(self) -> Kernel:
        return self.kernel.caching()

    def restored(self, L: Array | None, alpha: Array) -> DenseFactor:
        """The factor that an estimator's fitted attributes stand for; without L, the prior."""
        cholesky = core.Cholesky() if L is None else core.Cholesky(np.ascontiguousarray(L, float))
        return DenseFactor.restored(DensePlan(DENSE, self.X), self.kernel, cholesky, alpha)

    def predict(self, factor: Factor, variance: bool) -> tuple[Array, Array]:
        """The means (m, t) at the queries, and if asked their variances, with any white noise."""
        mean, var = factor.predict(self.Q, variance, factor.kernel)
        if self._calls and not var.all():  # which may be the fault of the kernel's `diag` alone
            stated = factor.evaluator.variance(clamped := self.Q[var == 0])
            self._inputs.trusts_diag = False
            if not np.allclose(stated, factor.evaluator.variance(clamped), _DIAGONAL_TOLERANCE, 0):
                text = "kernel.diag(X) is not the diagonal of kernel(X), which is used in its place"
                warn(text, UserWarning)
                var = factor.predict(self.Q, True, factor.kernel)[1]
        return mean, self._checked(factor, var)

    def covariance(self, factor: Factor) -> Array:
        """The posterior covariance of the queries, with any white noise, as a new array."""
        (n, t), m = factor.solved().shape, len(self.Q)
        n *= isinstance(factor, DenseFactor)  # other factors check their own arrays
        _memory.require(m * (n + (1 + t) * m), f"the covariance of {m} points", "Ask for fewer")
        self._inputs.trusts_diag = False
        C = factor.covariance(self.Q, None)
        np.einsum("ii->i", C)[...] = self._checked(factor, np.maximum(C.diagonal(), 0))
        return C

    def _checked(self, factor: Factor, var: Array) -> Array:
        """Refuse zeros that show the kernel to be indefinite, and add the white noise."""
        if self.kernel.python_calls and not var.all():
            rounding = self.precision ** math.log(CUSTOM_ROUNDING, EPS)  # as many of its digits
            require_nonnegative_variance(factor, factor.kernel, self.Q, var, rounding)
        return var + self.white
