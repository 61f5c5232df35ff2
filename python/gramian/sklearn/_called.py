"""The dense solver for a kernel that the core does not know, on inputs of any kind.

The kernel is called for its matrices. Neither it nor what it returns is ever written to.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from sklearn.gaussian_process.kernels import PairwiseKernel

from .. import _inputs
from .._errors import NotPositiveDefiniteError, warn
from .._isa import core
from .._solvers import Dense, Evaluator, Plan, System
from .._solvers.dense import NO_ROWS, DenseFactor, JitterRule
from .._types import EPS, Array
from ._theta import HYPERPARAMETERS, leaves

_ENTRIES_AT_ONCE = 2**18  # of k(Q, X), so that they stay in cache
_FEWEST_QUERIES_AT_ONCE = 256
_DIAGONAL_AT_ONCE = 128
_ASYMMETRY = float(np.finfo(np.float32).eps)  # a kernel may compute in single precision
_DIAGONAL_TOLERANCE = 1e-4  # between diag(X) and kernel(X), which single precision would meet


class CalledEvaluator(Evaluator):
    """Any white noise is part of k(Q) and of the variance, and not of k*."""

    kernel: Any

    def gram(self, Q: Any, Q2: Any) -> Array:
        if Q2 is None:
            return core.symmetric(_checked(self.kernel(Q), "kernel(X)", len(Q), len(Q)), _ASYMMETRY)
        return _checked(self.kernel(Q, Q2), "kernel(X, Y)", len(Q), len(Q2))

    def cross(self, Q: Any) -> Array:
        return self.gram(Q, self.points).T if len(self.points) else np.empty((0, len(Q)))

    def variance(self, Q: Any) -> Array:
        """From kernel(Q) itself."""
        found = np.empty(len(Q))
        for first in range(0, len(Q), _DIAGONAL_AT_ONCE):
            block = slice(first, first + _DIAGONAL_AT_ONCE)
            found[block] = self.gram(Q[block], None).diagonal()
        return found

    def stated_variance(self, Q: Any) -> Array:
        """From kernel.diag(Q), which is quicker, unless a `PairwiseKernel` checks each point."""
        unknown = [leaf for leaf in leaves(self.kernel) if type(leaf) not in HYPERPARAMETERS]
        if unknown and all(type(k) is PairwiseKernel and type(k.metric) is str for k in unknown):
            return self.variance(Q)
        return _checked(self.kernel.diag(Q), "kernel.diag(X)", len(Q))


class CalledDense(Dense, abstract=True):
    """The solver that a `CalledFactor` names."""

    evaluator = CalledEvaluator


_SOLVER = CalledDense()


class CalledPlan(Plan):
    """The points, with their `gram` matrix if they are to be factored."""

    def __init__(self, X: Any, gram: Any = None, rule: JitterRule = JitterRule()) -> None:  # noqa: B008
        super().__init__(_SOLVER, X)
        self.gram, self._rule = gram, rule

    def factor_system(self, system: System) -> CalledFactor:
        return CalledFactor(self, system, NO_ROWS, self._rule)


class CalledFactor(DenseFactor):
    """That of its plan's matrix. Its gradient is `gradient_weights`."""

    evaluator: CalledEvaluator

    def _prepare(self) -> None:
        """The core never sees the points."""

    def _factorize(self, head: core.Cholesky, rule: JitterRule) -> tuple[Any, ...]:
        _, _, noise, B, n_basis, min_jitter = self.system
        gram, self.plan = self.plan.gram, CalledPlan(self.X)  # the matrix is not kept
        if not (core.is_clean(gram) and math.isfinite(noise.common)):
            raise NotPositiveDefiniteError("its matrix holds NaN or infinity")
        return core.dense_factor_matrix(gram, noise, B, n_basis, min_jitter, rule)

    def predict(self, Q: Any, variance: bool, part: Any) -> tuple[Array, Array]:
        means, explained = np.empty((len(Q), self.solved().shape[1])), np.empty(len(Q))
        step = max(_FEWEST_QUERIES_AT_ONCE, _ENTRIES_AT_ONCE // (1 + len(self.X)))
        for first in range(0, len(Q), step):
            block = slice(first, first + step)
            cross = self.evaluator.cross(Q[block])
            means[block] = core.product(cross.T, self.solved())
            if variance:
                whitened = self.cholesky.solve_lower(cross)
                explained[block] = core.inner_products(whitened, whitened, 0)[0]
        return means, self._remaining(Q, explained) if variance else np.empty(0)

    def covariance(self, Q: Any, Q2: Any) -> Array:
        first = self.cholesky.solve_lower(self.evaluator.cross(Q))
        second = first if Q2 is None else self.cholesky.solve_lower(self.evaluator.cross(Q2))
        C = core.product(first.T, second)
        return np.subtract(self.evaluator.gram(Q, Q2), C, out=C)

    def _remaining(self, Q: Any, explained: Array) -> Array:
        """The variance. A negative one may be the fault of the kernel's `diag` alone."""
        prior = self.evaluator.stated_variance(Q)
        if (negative := prior < explained).any():
            actual = self.evaluator.variance(Q[negative])
            if not np.allclose(prior[negative], actual, rtol=_DIAGONAL_TOLERANCE, atol=0):
                warn(
                    "kernel.diag(X) is not the diagonal of kernel(X), which is used in its place",
                    UserWarning,
                )
                prior = self.evaluator.variance(Q)
        return np.maximum(prior - explained, 0)


def precision(kernel: Any, *inputs: Any) -> float:
    """The machine epsilon in which a kernel may compute: the coarsest of its inputs and results."""
    held = [np.asarray(each).dtype for each in (*inputs, kernel(inputs[0][:1]))]
    return max([EPS, *(float(np.finfo(each).eps) for each in held if each.kind == "f")])


def _checked(result: Any, name: str, *shape: int) -> Array:
    array = _inputs.floats(result, name)
    if array.shape != shape:
        raise ValueError(f"{name} has shape {array.shape}, not {shape}")
    return array
