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

#: A noise, or a median squared error, below this share of its yardstick counts as none.
_NEGLIGIBLE = 1e-4
#: A mean squared error above this share of y's variance is too large for exact data.
_LARGE_ERROR = 0.25
#: The least noise, as a share of that mean squared error.
_LEAST_NOISE = 0.1
#: The fit with a least noise is taken if it leaves at most this share of that error.
_CLEAR_GAIN = 0.8


def overshoots(fit: Fit) -> bool:
    """Whether it has no noise and predicts most points exactly, but the others very badly."""
    if fit.targets.flat or fit.data.Y.shape[1] > 1:
        return False
    model = fit.best()
    if model.noise.value > _NEGLIGIBLE * _modelled(fit.data, model.transform).var():
        return False
    errors = _squared_errors(fit)
    return bool(errors.mean() > _LARGE_ERROR and np.median(errors) < _NEGLIGIBLE * errors.mean())


def with_least_noise(candidates: Sequence[Candidate], overshot: Fit) -> Candidate:
    """The first candidate, whose variants are the others. Each has a noise that cannot vanish."""
    share = _LEAST_NOISE * min(float(_squared_errors(overshot).mean()), 1.0)

    def bounded(candidate: Candidate) -> Candidate:
        variance = float(_modelled(overshot.data, checked_transform(candidate.transform)).var())
        noise = Param(variance, bounds=(share * variance, None))
        return replace(candidate, noise=noise, variants=lambda: remaining)

    remaining = map(bounded, candidates)
    return next(remaining)


def predicts_better(fit: Fit, overshot: Fit) -> bool:
    return bool(_squared_errors(fit).mean() < _CLEAR_GAIN * _squared_errors(overshot).mean())


def _modelled(data: Observations, transform: Transform | None) -> Array:
    return data.Y if transform is None else transform.forward(data.Y)[0]


def _squared_errors(fit: Fit) -> Array:
    """Those of the leave-one-out predictions of the transformed y, over its variance."""
    latent = fit.conditioned(fit.best())
    Y = _modelled(fit.data, latent.model.transform)
    errors: Array = np.square((latent.cavities().mean[0] - Y) / Y.std())
    return errors
