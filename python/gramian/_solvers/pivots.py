"""Pivoted Cholesky (Harbrecht, Peters and Schneider) on a sample, and the rank it will need."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._isa import core
from .._kernels import Kernel
from .._matrices import PIVOT_TOLERANCE
from .._types import Array

#: The share of a variance that pivots may leave. It is an error here, so it is half the usual.
RESIDUAL_TOLERANCE = PIVOT_TOLERANCE / 2
#: Rows among which pivots are chosen, where all would be too many...
SAMPLE_ROWS = 16384
#: ...and those of the others that join them, since the first choice explained them worst.
WORST_ROWS = 4096

#: Kernels of at most this smoothness have no low numerical rank.
_ROUGH = 2
_GOLDEN = (5**0.5 - 1) / 2

#: A rank is forecast from this share of the most pivots allowed, and from no fewer than these.
_TRIAL_SHARE, _LEAST_TRIAL = 1 / 3, 8
#: A trial of more pivots than this follows a smaller one, which may err by the same factor.
_LARGE_TRIAL, _PRETRIAL_FACTOR = 96, 4


def is_rough(kernel: Kernel) -> bool:
    """Whether its eigenvalues fall too slowly for a low numerical rank on any points."""
    return kernel.smoothness <= _ROUGH


def subsample(X: Any, count: int) -> Any:
    """About `count` rows, at multiples of the golden ratio: a stride could fall in with a grid."""
    if count >= len(X):
        return X
    places = np.arange(count) * _GOLDEN % 1
    return X[np.unique((places * len(X)).astype(np.intp))]


def may_have_rank(kernel: Kernel, X: Array, most: int) -> bool:
    """Whether `most` pivots look enough for k(X, X), by a trial at a small share of their cost."""
    trial = max(int(_TRIAL_SHARE * most), _LEAST_TRIAL)
    if trial > _LARGE_TRIAL:
        rank = forecast_rank(kernel, X, trial // _PRETRIAL_FACTOR)
        if not most / _PRETRIAL_FACTOR < rank <= most * _PRETRIAL_FACTOR:
            return rank <= most
    return forecast_rank(kernel, X, trial) <= most


def forecast_rank(kernel: Kernel, X: Array, pivots: int) -> float:
    """The numerical rank of k(X, X), from how the residual of a sample falls over some pivots."""
    return core.forecast_rank(kernel.compiled(X.shape[1]), X, pivots, RESIDUAL_TOLERANCE)
