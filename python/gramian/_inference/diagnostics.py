"""Says when a model cannot hold its data, and names the remedy."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._errors import JitterWarning, ModelWarning, NotPositiveDefiniteError, warn
from .._kernels import Kernel
from .._kernels.custom import CUSTOM_ROUNDING
from .._solvers import Factor
from .._types import Array
from .observations import Observations
from .regression import Design, Regression

#: The share of a noise, or of the data's variance, that a jitter may reach without a word.
NEGLIGIBLE = 0.01
_QUERIES_AT_ONCE = 512
#: Data are too rough for a model if it takes this many times their variance to pass through them.
_OVERSHOOT = 1e4
_OFFSET = 10.0  # deviations, of the prior and of the data


def require_nonnegative_variance(
    factor: Factor, part: Kernel, Q: Array, var: Array, rounding: float = CUSTOM_ROUNDING
) -> None:
    """Refuse a variance that was clamped to zero from further below than rounding can reach.

    Only a user's function can be indefinite. A relative error δ = `rounding` in its entries moves
    the variance k** - k*ᵀw by at most δ (√k** + Σ |wᵢ| √kᵢᵢ)².
    """
    if len(clamped := np.flatnonzero(var == 0)) == 0:
        return
    evaluator = factor.plan.solver.evaluator(part, factor.evaluator.points)
    deviations = np.sqrt(np.abs(factor.evaluator.variance(evaluator.points)))
    for first in range(0, len(clamped), _QUERIES_AT_ONCE):
        rows = clamped[first : first + _QUERIES_AT_ONCE]
        cross, prior = evaluator.cross(Q[rows]), evaluator.variance(Q[rows])
        weights = factor.weights(cross)
        exact = prior - np.einsum("ij,ij->j", cross, weights)
        reach = np.sqrt(np.abs(prior)) + np.einsum("i,ij->j", deviations, np.abs(weights))
        if len(wrong := np.flatnonzero(exact < -rounding * reach**2)):
            i = wrong[0]
            raise NotPositiveDefiniteError(
                f"the variance at query {rows[i]} is {exact[i]:.3g}, of a prior variance of"
                f" {prior[i]:.3g}, which rounding cannot explain: the kernel is not positive"
                " semidefinite, or is not computed in float64. Use a valid covariance function"
            )


def warn_if_jitter_exceeds_noise(factor: Factor) -> None:
    """For a noise that is positive, but too small for float64 to resolve."""
    if factor.jitter == 0:
        return
    noise = factor.noise.common + factor.noise.known
    added = factor.total_noise() - noise
    if len(swamped := np.flatnonzero((noise > 0) & (added > NEGLIGIBLE * noise))):
        i = swamped[0]
        warn(
            f"float64 cannot resolve a noise variance of {noise[i]:.3g} beside this kernel: a"
            f" jitter of {added[i]:.3g} had to be added to it. Raise the noise above"
            f" {added[i] / NEGLIGIBLE:.3g}, lower the amplitude, or use noise=0 to interpolate",
            JitterWarning,
        )


def warn_if_dropped(design: Design) -> None:
    """For a trend that the points do not determine."""
    if design.basis is not None and (dropped := design.basis.dropped()):
        warn(
            f"the trend leaves out {design.basis.described(dropped, design.data.schema.names)},"
            " which at these points are combinations of earlier ones to rounding. Their"
            " coefficients are zero, with no variance. Remove them, or add points that tell them"
            " apart. PolynomialTrend(degree, dims) takes only the columns that you choose, and"
            " will centre X before taking its powers",
            ModelWarning,
        )


def warn_if_contradicted(regression: Regression, scales: Array | None) -> None:
    """For data that a model with Gaussian errors rules out."""
    design, factor = regression.design, regression.factor
    # The misfit is chi-squared with n degrees of freedom, if the data come from the model.
    n, misfit = len(factor.X), regression.misfit if scales is None else regression.misfit / scales
    if (largest := max(misfits := misfit.tolist())) < n + 5 * math.sqrt(2 * n) + _OFFSET**2:
        return
    j = misfits.index(largest)
    unit = 1.0 if scales is None else math.sqrt(scales[j])
    if design.basis is not None and largest <= _OVERSHOOT * n:
        return
    trusted = _trusted(design.data)
    residual = regression.residual(design.B)[trusted, j] / unit
    prior = math.sqrt((factor.evaluator.variance(factor.X) + factor.total_noise())[trusted].max())
    size = float(np.abs(residual).max())
    if not prior or not size:
        return
    offset, spread = float(np.mean(residual / size)) * size, float(np.std(residual / size)) * size
    if design.basis is None and len(residual) > 1 and abs(offset) > _OFFSET * max(prior, spread):
        warn(
            f"y lies {offset * unit:.3g} from the model's mean, where the model allows about"
            f" {prior * unit:.3g}, so predictions fall back towards that mean with false"
            ' confidence. Pass mean="constant", or the offset as the mean',
            ModelWarning,
        )
    else:
        noise_free = factor.jitter > 0 or factor.noise.common + factor.noise.known.min() == 0
        category = JitterWarning if noise_free else ModelWarning
        warn_if_too_rough(largest / n, size / prior, category)


def _trusted(data: Observations) -> Any:
    """Selects the rows whose known errors do not mark them as bad measurements."""
    weights = data.robust_weights()
    return slice(None) if weights is None else weights[:, 0] == 1


def warn_if_too_rough(mean_misfit: float, size: float, category: type[Warning]) -> None:
    """For a misfit rᵀK⁻¹r / n far beyond what residuals of this `size`, in deviations, explain."""
    if math.sqrt(mean_misfit / _OVERSHOOT) > max(1.0, size):
        warn(
            "the data are far too rough for this kernel with so little noise, so the mean"
            " overshoots and the intervals are too narrow. Give the model more noise, or a shorter"
            " or rougher kernel, or let fit choose them",
            category,
        )
