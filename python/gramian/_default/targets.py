"""Several targets: a model for each, or for each principal component of those that covary."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._fitting.per_target import joined_fits
from .._fitting.report import FitReport
from .._inference.latent import Latent
from .._inference.likelihoods import Heteroscedastic, Multiclass
from .._inference.model import Model
from .._inference.observations import Observations
from .._kernels import Kernel, PerTarget
from .._matrices import product
from .._types import Array

#: Chooses and fits the model of the data's targets, which then share a kernel.
Chooser: TypeAlias = Callable[[Observations], tuple[Latent, FitReport]]

#: Up to so many targets are always fitted alone. More than the second share a kernel, unless
#: components describe them.
_FEW_TARGETS, _MOST_ALONE = 10, 64
#: A target moves with another if their correlation is above this in size.
_MOVES_WITH = 0.7
#: Components are added until there are so many, or they leave this share of the variance, or so
#: many in a row are unpredictable: their leave-one-out errors keep this share of their variance.
_MOST_COMPONENTS, _NEGLIGIBLE_SHARE, _UNPREDICTABLE_RUN, _UNPREDICTABLE_SHARE = 32, 1e-8, 2, 0.9


def are_separable(given: Model, data: Observations) -> bool:
    """Whether there are several targets, and nothing that the user has `given` ties them."""
    is_tied = (
        isinstance(given.likelihood, Multiclass | Heteroscedastic)
        or isinstance(given.mean, tuple)
        or callable(given.mean)
        or any(parameter.name for parameter in given.vector.free)
    )
    return data.Y.shape[1] > 1 and not is_tied


def _may_mix(given: Model, data: Observations) -> bool:
    """Whether all that the user has `given` holds for any linear combination of the targets."""
    in_units = given.transform or given.noise.value or isinstance(given.mean, float)
    return given.likelihood.is_gaussian and not (in_units or data.y_var.any())


def fit_targets(given: Model, data: Observations, choose: Chooser) -> tuple[Latent, FitReport]:
    """The model of several targets that `are_separable`."""
    n, t = data.Y.shape
    if t > _FEW_TARGETS and n > 2 and _may_mix(given, data):
        centre, deviations = data.Y.mean(axis=0), data.Y.std(axis=0)
        standardised = (data.Y - centre) / np.where(deviations > 0, deviations, 1.0)
        is_alone = _moves_alone(standardised) if t <= _MOST_ALONE else np.zeros(t, bool)
        standardised[:, is_alone] = centre[is_alone] = 0.0
        scores, singular, axes = np.linalg.svd(standardised, full_matrices=False)
        if _has_low_rank(singular, n - 1, t - int(is_alone.sum())):
            fits = _fit_components(data, scores * np.sqrt(n), singular, choose)
            k = len(fits)
            loadings = singular[:k, None] / np.sqrt(n) * axes[:k] * deviations
            loadings[:, is_alone] = 0.0
            left = np.square(singular[k:, None] * axes[k:]).sum(axis=0) / max(n - 1 - k, 1)
            leftover = np.where(is_alone, 0.0, left * deviations**2)
            fits += [choose(data.target(j)) for j in np.flatnonzero(is_alone).tolist()]
            loadings = np.r_[loadings, np.flatnonzero(is_alone)[:, None] == np.arange(t)]
            return joined_fits(PerTarget(_kernels(fits), loadings, centre, leftover), data, fits)
    if t > _MOST_ALONE:
        return choose(data)
    fits = [choose(data.target(j)) for j in range(t)]
    return joined_fits(PerTarget(_kernels(fits)), data, fits)


def _kernels(fits: list[tuple[Latent, FitReport]]) -> list[Kernel]:
    return [latent.model.kernel for latent, _ in fits]


def _moves_alone(standardised: Array) -> NDArray[np.bool_]:
    """For each target that varies, whether it moves with no other."""
    correlations = product(standardised.T, standardised) / len(standardised)
    return np.asarray((np.abs(correlations) > _MOVES_WITH).sum(axis=0) == 1)


def _has_low_rank(singular: Array, rows: int, targets: int) -> bool:
    """Whether many targets have most of their variance in components that stand out from noise.

    Those are above the threshold of Gavish and Donoho (2014) for an unknown level of noise.
    """
    if targets <= _FEW_TARGETS:
        return False
    singular, aspect = singular[: min(rows, targets)], min(rows, targets) / max(rows, targets)
    threshold = np.polyval([0.56, -0.95, 1.82, 1.43], aspect) * np.median(singular)
    return bool(np.square(singular[singular > threshold]).sum() > np.square(singular).sum() / 2)


def _fit_components(
    data: Observations, scores: Array, singular: Array, choose: Chooser
) -> list[tuple[Latent, FitReport]]:
    """The fits of the leading components, whose `scores` have unit variance."""
    remaining = np.cumsum(np.square(singular)[::-1])[::-1]
    count = min(_MOST_COMPONENTS, int((remaining > _NEGLIGIBLE_SHARE * remaining[0]).sum()))
    of_components, fits, run = data._replace(Y=scores), [], 0
    for j in range(count):
        fits.append(choose(of_components.target(j)))
        errors = fits[-1][0].leave_one_out(slice(None)).mean[:, 0] - scores[:, j]
        run = run + 1 if np.mean(np.square(errors)) > _UNPREDICTABLE_SHARE else 0
        if run == _UNPREDICTABLE_RUN:
            break
    return fits
