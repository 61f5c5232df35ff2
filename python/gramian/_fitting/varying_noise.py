"""The fit of a noise that varies, which must not take the signal for noise.

The evidence often prefers to: a function that is flat but for a few peaks is more probable as a
constant with bursts of noise than under a stationary kernel. A constant noise cannot make that
mistake, so its leave-one-out errors are the standard that a fit must nearly meet.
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
from .space import SearchSpace

Fit = Any  # as in fit.py, which imports this module

#: The fits to try in turn: the greatest variance of the noise's logarithm under the constant
#: noise's kernel, or None for a free fit; and the share by which its squared errors may be larger.
_ATTEMPTS = (None, 0.03), (2.0, 0.15), (0.1, 0.15)
_LEAST_VARIANCE = 0.005  # at which the noise is all but constant
_NEGLIGIBLE = 1e-6  # a squared error, as a share of the variance of y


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


def searched(model: Model, fit_of: Callable[..., Fit]) -> Fit:
    """The freest fit of the model that predicts about as well as a constant noise does."""
    constant = fit_of(replace(model, likelihood=GAUSSIAN, noise=NoiseVariances())).search()
    Y = constant.data.Y
    if len(Y) <= constant.targets.coefficients + 1:
        return fit_of(model).search()
    standard = _squared_error(constant) + _NEGLIGIBLE * np.nanvar(Y, axis=0).mean()
    for most_variance, excess in _ATTEMPTS:
        fit = fit_of(model, held=most_variance and Held(constant, most_variance)).search()
        # The last term allows for chance, and for the constant noise's advantage in its own score.
        if _squared_error(fit) <= standard * (1 + excess + 1 / math.sqrt(len(Y))):
            return fit
    return fit_of(model, held=Held(constant, _LEAST_VARIANCE)).search()


def _squared_error(fit: Fit) -> float:
    """The mean square of the leave-one-out errors; infinite if the sites do not settle."""
    try:
        predictions = fit.conditioned(fit.best()).leave_one_out(slice(None))
    except ConvergenceError:
        return math.inf
    return float(np.nanmean(np.square(predictions.mean - fit.data.Y)))
