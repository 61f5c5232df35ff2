"""Pivoted Cholesky (Harbrecht, Peters and Schneider) on a sample, and the rank it will need."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..._kernels import Kernel
from ..._matrices import PIVOT_TOLERANCE
from ..._types import EPS, Array

#: The share of a variance that pivots may leave. It is an error here, so it is half the usual.
RESIDUAL_TOLERANCE = PIVOT_TOLERANCE / 2
#: Rows among which pivots are chosen, where all would be too many...
SAMPLE_ROWS = 16384
#: ...and those of the others that join them, since the first choice explained them worst.
WORST_ROWS = 4096

_GOLDEN = (5**0.5 - 1) / 2

# benchmarks/tuning/low_rank.py shows how well these forecast.
#: The mean residual, as a share of the variance, once the largest is within the tolerance.
_FINAL_RESIDUAL = 3 * EPS
#: A rank is forecast from this share of the most pivots allowed, on this many rows for each.
_TRIAL_SHARE, _ROWS_PER_PIVOT = 1 / 3, 3
#: A trial of more pivots than this follows a smaller one, which may err by the same factor.
_LARGE_TRIAL, _PRETRIAL_FACTOR = 128, 4
#: For a Gaussian kernel the exponent is 2 along a long line, and 1 / d in a small cube.
_LEAST_EXPONENT, _MOST_EXPONENT = 0.25, 2.0


def subsample(X: Any, count: int) -> Any:
    """About `count` rows, at multiples of the golden ratio: a stride could fall in with a grid."""
    if count >= len(X):
        return X
    rows = (np.arange(count) * _GOLDEN % 1 * len(X)).astype(np.intp)
    rows.sort()
    # The gaps between them are at least a third of their mean (the three-gap theorem).
    return X.take(rows if 3 * count < len(X) else np.unique(rows), axis=0)


def may_have_rank(kernel: Kernel, X: Array, most: int) -> bool:
    """Whether `most` pivots look enough for k(X, X), by a trial at a small share of their cost."""
    trial = int(_TRIAL_SHARE * most)
    if trial > _LARGE_TRIAL:
        rank = forecast_rank(kernel, X, trial // _PRETRIAL_FACTOR)
        if not most / _PRETRIAL_FACTOR < rank <= most * _PRETRIAL_FACTOR:
            return rank <= most
    return forecast_rank(kernel, X, trial) <= most


def forecast_rank(kernel: Kernel, X: Array, pivots: int) -> float:
    """The numerical rank of k(X, X), from how the residual of a sample falls over some pivots.

    Minus the logarithm of the mean residual is taken to be a + b rankᵖ, through its values after a
    quarter, a half and all of them.
    """
    sample = subsample(X, _ROWS_PER_PIVOT * pivots)
    compiled, rows = kernel.compiled(X.shape[1]), len(sample)
    _, F, residual, finished = compiled.select(sample, pivots, RESIDUAL_TOLERANCE, False)
    if finished:
        return len(F)
    taken = np.einsum("ij,ij->i", F, F / rows).tolist()
    left = float((residual / rows).sum())
    total, quarter, half, last = (
        math.log((left + sum(taken[rank:])) / (1 - rank / rows))
        for rank in (0, pivots // 4, pivots // 2, pivots)
    )
    earlier, later = quarter - half, half - last
    if later <= 0:
        return math.inf
    exponent = math.log2(later / earlier) if earlier > 0 else _MOST_EXPONENT
    exponent = min(max(exponent, _LEAST_EXPONENT), _MOST_EXPONENT)
    remaining = max(last - total - math.log(_FINAL_RESIDUAL), 0)
    return float(pivots * (1 + remaining / later * (1 - 2**-exponent)) ** (1 / exponent))
