"""A scikit-learn kernel that the core does not know, as a `Custom` kernel of row numbers.

Its inputs may be of any kind, and a white noise within it belongs to k(X) but not to k(X, X). So
the core is given each input's row number: those of the training points, and then of the queries.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.gaussian_process.kernels import PairwiseKernel

from .._isa import core
from .._kernels import Custom, Kernel
from .._types import Array
from ._theta import SklearnTheta

_ASYMMETRY = float(np.finfo(np.float32).eps)  # a kernel may compute in single precision


@dataclass
class Inputs:
    """What the called parts of one kernel share."""

    X: Any
    #: The queries. They are None during a fit, and only then do the parts have parameters.
    Q: Any
    #: Whether a gradient will follow the next matrix, so that one call should give both.
    wants_gradient: bool = False
    #: Whether variances may come from the kernel's `diag`, which users sometimes get wrong.
    trusts_diag: bool = True

    def at(self, numbers: Array) -> Any:
        """The inputs with these row numbers, which are all training points or all queries."""
        rows = numbers[:, 0].astype(np.intp)
        return self.X[rows] if rows[0] < len(self.X) else self.Q[rows - len(self.X)]

    def custom(self, kernel: Any, column: int) -> Kernel:
        """The kernel, for points that have their row numbers in this column."""
        called = _Called(kernel, self)
        if not len(called.theta):
            return Custom(called, column)
        return Custom(called, column, theta=np.zeros(len(called.theta))).with_values(called.theta)


class _Called:
    """The function of a `Custom` kernel. The user's kernel is never written to."""

    def __init__(self, kernel: Any, inputs: Inputs) -> None:
        self._inputs, self._kernel, self.theta = inputs, kernel, np.empty(0)
        self._derivatives: Array | None = None  # at the present `theta`
        if inputs.Q is None:
            self._kernel = clone(kernel)
            self._parameters = SklearnTheta(self._kernel)
            self.theta = self._parameters.values

    def _at(self, theta: Array | None) -> Any:
        if theta is not None and not np.array_equal(theta, self.theta):
            self._parameters.assigned(theta)
            self.theta, self._derivatives = theta, None
        return self._kernel

    def __call__(self, rows: Array, columns: Array, theta: Array | None = None) -> Any:
        kernel, inputs = self._at(theta), self._inputs
        if not np.array_equal(rows, columns):
            return kernel(inputs.at(rows), inputs.at(columns))
        if inputs.wants_gradient and theta is not None and len(rows) == len(inputs.X):
            K, self._derivatives = kernel(inputs.X, eval_gradient=True)
        else:
            K = kernel(inputs.at(rows))
        K = np.ascontiguousarray(K, dtype=float)
        is_valid = K.shape == (len(rows), len(rows)) and core.is_clean(K)
        return core.symmetric(K, _ASYMMETRY) if is_valid else K  # `Custom` says what is wrong

    def jacobian(self, rows: Array, columns: Array, theta: Array | None = None) -> dict[str, Any]:
        """A dense factor asks for it only over all the training points."""
        kernel = self._at(theta)
        derivatives, self._derivatives = self._derivatives, None
        if theta is not None and derivatives is None:
            derivatives = kernel(self._inputs.X, eval_gradient=True)[1]
        return {} if theta is None else {"theta": derivatives}

    @property
    def diagonal(self) -> Callable[..., Any] | None:
        """By the kernel's `diag`, unless that is a `PairwiseKernel`'s loop over the points."""
        is_slow = type(self._kernel) is PairwiseKernel and type(self._kernel.metric) is str
        if is_slow or not self._inputs.trusts_diag:
            return None
        return lambda rows, theta=None: self._at(theta).diag(self._inputs.at(rows))
