"""Finds a fit that takes noisy data for exact, and gives its candidates a least noise.

If most rows obey an exact rule, as when y is zero wherever a column is, each of them adds evidence
without limit as the noise falls. That pays for any misfit in the other rows, through which the
function then passes with wide swings. Leave-one-out predictions show it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .._fitting.fit import Fit
from .._inference.observations import Observations
from .._inference.transforms import Transform, checked_transform
from .._parameters import Param
from .._types import Array
from .candidate import Candidate

#: A noise below this share of y's variance counts as none. So does a median squared error below
#: this share of the mean one.
_NEGLIGIBLE = 1e-4
#: A mean squared error above this share of y's variance is too large for exact data.
_LARGE_ERROR = 0.25
#: The least noise, as a share of the mean squared error of the fit that overshoots.
_LEAST_NOISE = 0.1
#: The fit with a least noise is taken if it leaves at most this share of the earlier error.
_CLEAR_GAIN = 0.8


def error_if_overshooting(fit: Fit) -> float | None:
    """The mean squared leave-one-out error of a fit that overshoots, over the variance of y.

    Such a fit has no noise, and predicts most points exactly but the others very badly.
    """
    if fit.targets.flat or fit.data.Y.shape[1] > 1:
        return None
    model = fit.best()
    if model.noise.value > _NEGLIGIBLE * _modelled(fit.data, model.transform).var():
        return None
    errors = _squared_errors(fit)
    error = float(errors.mean())
    return error if error > _LARGE_ERROR and np.median(errors) < _NEGLIGIBLE * error else None


def with_least_noise(
    candidates: Sequence[Candidate], data: Observations, error: float
) -> Candidate:
    """The first candidate, whose variants are the others. Each has a noise that cannot vanish.

    The `error` is that of the fit that overshoots.
    """
    share = _LEAST_NOISE * min(error, 1.0)

    def bounded(candidate: Candidate) -> Candidate:
        variance = float(_modelled(data, checked_transform(candidate.transform)).var())
        noise = Param(variance, bounds=(share * variance, None))
        return replace(candidate, noise=noise, variants=lambda: remaining)

    remaining = map(bounded, candidates)
    return next(remaining)


def predicts_better(fit: Fit, error: float) -> bool:
    """Whether its leave-one-out error is clearly below that of the fit that overshoots."""
    return bool(_squared_errors(fit).mean() < _CLEAR_GAIN * error)


def _modelled(data: Observations, transform: Transform | None) -> Array:
    return data.Y if transform is None else transform.forward(data.Y)[0]


def _squared_errors(fit: Fit) -> Array:
    """Those of the leave-one-out predictions of the transformed y, over its variance."""
    latent = fit.conditioned(fit.best())
    Y = _modelled(fit.data, latent.model.transform)
    errors: Array = np.square((latent.cavities().mean[0] - Y) / Y.std())
    return errors
