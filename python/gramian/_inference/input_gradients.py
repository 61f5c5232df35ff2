"""The derivatives of a prediction by the query point."""

from __future__ import annotations

import numpy as np

from .._matrices import product
from .._types import Array
from .gaussian import Regression
from .means import known_slopes

_WEIGHTS_AT_ONCE = 2**19
_FEWEST_AT_ONCE = 384  # queries, which the threads must share


def mean_slopes(regression: Regression, Q: Array) -> Array:
    """(m, d, t): those of the mean."""
    return slopes(regression, Q, variance=False)[0]


def slopes(regression: Regression, Q: Array, variance: bool = True) -> tuple[Array, Array]:
    """Those of the mean (m, d, t) and, if asked, of the variance (m, d)."""
    factor, design = regression.factor, regression.design
    basis, t = design.basis, design.targets
    # The trend's share of the variance has twice this slope by the part of the basis unexplained.
    pull = product(regression.trend_root(Q), regression.root.T) if variance and basis else None
    if (known := factor.predict_slopes(Q)) is not None:
        columns, d_var = known
        d_mean = regression.residual(columns.reshape(Q.size, columns.shape[2])).reshape(*Q.shape, t)
        if pull is not None:
            d_var -= 2 * np.einsum("mdp,mp->md", columns[..., t:], pull)
    elif variance:
        d_mean, d_var = _by_coefficients(regression, Q, pull)
    else:
        d_mean, d_var = factor.slopes(Q, regression.residual(factor.mean_coefficients()), None)
    if basis and not basis.is_constant:
        rising = basis.slopes(Q)
        d_mean = d_mean + rising @ regression.coefficients
        if pull is not None:
            d_var += 2 * (rising @ pull[..., None])[..., 0]
    if callable(design.mean):
        d_mean = d_mean + known_slopes(design.mean, Q)
    if variance:
        d_var += factor.prior_slopes(Q)
    return d_mean, d_var


def _by_coefficients(regression: Regression, Q: Array, pull: Array | None) -> tuple[Array, Array]:
    """For a solver whose predictions weigh the kernel's values, a block of queries at a time."""
    factor, t = regression.factor, regression.design.targets
    coefficients = factor.mean_coefficients()
    step = max(_FEWEST_AT_ONCE, _WEIGHTS_AT_ONCE // (1 + len(coefficients)))
    if len(Q) > step:
        d_mean, d_var = np.empty((*Q.shape, t)), np.empty(Q.shape)
        for block in (slice(first, first + step) for first in range(0, len(Q), step)):
            own = None if pull is None else pull[block]
            d_mean[block], d_var[block] = _by_coefficients(regression, Q[block], own)
        return d_mean, d_var
    weights = factor.variance_coefficients(Q)
    if pull is not None:
        weights += product(coefficients[:, t:], pull.T)
    d_mean, d_var = factor.slopes(Q, regression.residual(coefficients), weights)
    d_var *= -2.0
    return d_mean, d_var
