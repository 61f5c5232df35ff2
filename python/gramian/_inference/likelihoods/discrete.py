"""What classes and counts share. Their sites come from expectation propagation (Minka)."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from ..._types import Array
from ..observations import Observations
from .base import Likelihood, optional_positive

#: The variance of a site that says nothing.
WEAKEST_SITE = 1e8
LARGEST_COUNT = 2.0**53

_TREND_DEVIATION = 10.0
_REACH = 5.5  # deviations, beyond which a normal distribution has 2e-8 of its mass
_NODES = 32


class Discrete(Likelihood, abstract=True):
    """A likelihood of whole numbers, whose latent function is on the scale of a link."""

    is_discrete = True

    def __init__(self, *, trend_deviation: float | None = None) -> None:
        deviation = optional_positive(trend_deviation, "trend_deviation")
        vars(self)["trend_deviation"] = deviation or _TREND_DEVIATION

    def for_offset(self, ratio: float) -> Likelihood:
        return self._changed(trend_deviation=max(self.trend_deviation, _TREND_DEVIATION * ratio))

    def _arguments(self) -> dict[str, Any]:
        deviation = None if self.trend_deviation == _TREND_DEVIATION else self.trend_deviation
        return {**super()._arguments(), "trend_deviation": deviation}

    def _refuse_uncountable(self, data: Observations) -> None:
        Y = data.Y
        self._refuse(data, (Y < 0) | (Y > LARGEST_COUNT) | (np.floor(Y) != Y), "counts")


def probability_below(
    mean: Array,
    var: Array,
    window: tuple[Array, Array],
    survival: Callable[[Array], Any],
    log_density: Callable[[Array], Array],
) -> Array:
    """P(f < W), for a normal f and an independent threshold W that lies within the window.

    Only where their ranges overlap is there anything to integrate, so one Gauss-Legendre rule
    resolves both, whichever is the narrower. W's log density may lack its constant.
    """
    from scipy.special import ndtr

    deviation, (nodes, weights) = np.sqrt(np.maximum(var, 1e-100)), _legendre()
    low, high = (np.clip(mean + reach * deviation, *window) for reach in (-_REACH, _REACH))
    thresholds = low + np.multiply.outer((nodes + 1) / 2, high - low)
    logs = log_density(thresholds)
    densities = np.exp(logs - logs.max(axis=0))
    below = np.tensordot(weights, densities * ndtr((thresholds - mean) / deviation), 1)
    beyond = survival(high)
    return np.asarray(
        beyond + (survival(low) - beyond) * below / np.tensordot(weights, densities, 1)
    )


def log_gamma_window(shape: Array | float) -> tuple[Array, Array]:
    """Where the logarithm of a gamma variate lies, but for about 1e-7 of its mass."""
    spread = 15 / shape + 5 / np.sqrt(shape)
    return np.log(shape) - spread, np.log(shape) + np.log1p(spread)


def logit_beta_window(a: Array, b: Array | float) -> tuple[Array, Array]:
    """The same for a beta variate's logit, which is the logarithm of a ratio of gamma variates."""
    (a_low, a_high), (b_low, b_high) = log_gamma_window(a), log_gamma_window(b)
    return a_low - b_high, a_high - b_low


@cache
def _legendre() -> tuple[Array, Array]:
    nodes, weights = np.polynomial.legendre.leggauss(_NODES)
    return nodes, weights
