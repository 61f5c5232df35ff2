"""The fit of a noise that varies, which must predict about as well as a constant noise does.

The evidence does not ensure that. A function that is flat but for a few peaks is more probable as
a constant with bursts of noise, and between repeated values the noise can fall to nothing. So each
fit's leave-one-out losses are held to those of a constant noise, which can make neither mistake.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._errors import ConvergenceError
from .._inference.likelihoods import GAUSSIAN
from .._inference.model import Model
from .._inference.noise import NoiseVariances
from .._parameters import SMALLEST
from .._types import Array
from .space import SearchSpace

Fit = Any  # the class of that name in fit.py, which imports this module

#: The fits to try in turn: the greatest variance of the noise's logarithm under the constant
#: noise's kernel, or None for a free fit; and how far its losses may exceed that noise's.
_ATTEMPTS = (None, 0.03), (2.0, 0.15), (0.1, 0.15)
_LEAST_VARIANCE = 0.005  # at which the noise is all but constant
_NEGLIGIBLE = 1e-6  # a squared error or a variance, as a share of the variance of y
#: A variance below this share of the mean squared error earns nothing more in the log loss, or a
#: few repeated values could pay for any number of misses.
_LEAST_CREDITED = 0.05


class Held(NamedTuple):
    """A fit whose kernel is to be kept, and the greatest variance of the noise's logarithm."""

    fit: Fit
    most_variance: float

    def bound(self, space: SearchSpace) -> None:
        """Narrow the space's bounds. Its free parameters begin with the kernel's."""
        parts = space.vector.parts
        of_likelihood = range(parts["likelihood"].start, parts["likelihood"].stop)
        for i, position in enumerate(space.vector.first_uses):
            if position < parts["kernel"].stop:
                space.low[i] = space.high[i] = self.fit.optimum.x[i]
            elif position in of_likelihood and space.is_variance[i]:
                most = space.ranges[i].smooth + math.log(self.most_variance)
                space.high[i] = min(max(most, space.low[i]), space.high[i])


def with_constant_noise(model: Model) -> Model:
    """The model with Gaussian errors, whose variance a fit is to estimate."""
    return replace(model, likelihood=GAUSSIAN, noise=NoiseVariances())


def searched(model: Model, fit_of: Callable[..., Fit]) -> Fit:
    """The freest fit of the model that predicts about as well as a constant noise does."""
    constant = fit_of(with_constant_noise(model)).search()
    n = len(constant.data.Y)
    if n <= constant.targets.coefficients + 1:
        return fit_of(model).search()
    # The allowance is for chance, and for the constant noise's advantage in squared errors.
    standard = _losses(constant) + 1 / math.sqrt(n)
    for most_variance, excess in _ATTEMPTS:
        fit = fit_of(model, held=most_variance and Held(constant, most_variance)).search()
        if (_losses(fit) <= standard + excess).all():
            return fit
    return fit_of(model, held=Held(constant, _LEAST_VARIANCE)).search()


def _losses(fit: Fit) -> Array:
    """Three losses of the leave-one-out predictions, each of which chance moves by about 1/√n.

    They are the logarithm of the mean squared error, the mean log loss of a normal distribution,
    and half the bias over the root mean squared error. Sites that do not settle make them infinite.
    """
    try:
        predictions = fit.conditioned(fit.best()).leave_one_out(slice(None))
    except ConvergenceError:
        return np.full(3, math.inf)
    least = _NEGLIGIBLE * np.nanvar(fit.data.Y, axis=0) + SMALLEST
    errors, variances = predictions.mean - fit.data.Y, predictions.var + least
    squares = np.square(errors)
    mean_squares = np.nanmean(squares, axis=0) + least
    log_losses = squares / variances + np.log(variances + _LEAST_CREDITED * mean_squares)
    biases = np.abs(np.nanmean(errors, axis=0)) / np.sqrt(mean_squares)
    return np.array([np.log(mean_squares).mean(), np.nanmean(log_losses) / 2, biases.mean() / 2])
