"""Counts, under a log link."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from ..._isa import core
from ..._kernels.ranges import Range
from ..._parameters import SMALLEST, Param
from ..._types import Array
from ..observations import Observations
from ..sites import Sites
from .base import Moments, Scalar, bisect, log_normal_moment, optional_positive
from .discrete import (
    LARGEST_COUNT,
    WEAKEST_SITE,
    Discrete,
    log_gamma_window,
    logit_beta_window,
    probability_below,
)

_DISPERSIONS = Range(math.log(1e-8), math.log(1e3), math.log(0.1), math.log(0.1))
#: Below this dispersion, the distribution function is Poisson's with a wider normal log rate.
_LEAST_DISPERSION = 1e-7


class Poisson(Discrete):
    """Counts, with the mean μ = exposure · exp(f) and the variance μ + dispersion · μ².

    Calls that take y or give a response take ``exposure=``, which is one by default. Any noise of
    the model is the variance of an independent term in each count's f.

    Parameters
    ----------
    dispersion : float or Param, optional
        That of a negative binomial distribution. Zero is Poisson's. A number is held. By default
        `fit` estimates it, unless the model has a noise, and until then it is zero.
    ceiling : float, optional
        A rate, for an exposure of one, that the mean and variance of a response take as the
        highest possible, unless it is within 20 times the median. `fit` sets it to the highest rate
        in the data.
    trend_deviation : float, optional
        As for `Bernoulli`.
    """

    family = core.Family.counts
    takes_exposure = True
    fits_noise = False  # a log-normal term would inflate the mean
    scalars = (Scalar("dispersion", 0.0, _DISPERSIONS, (0.0, 1e6)),)
    ceiling: float | None

    def __init__(
        self,
        dispersion: float | Param | None = None,
        *,
        ceiling: float | None = None,
        trend_deviation: float | None = None,
    ) -> None:
        super().__init__(trend_deviation=trend_deviation)
        vars(self).update(
            _given=(self.scalars[0].checked(dispersion),),
            ceiling=optional_positive(ceiling, "ceiling"),
        )

    @property
    def dispersion(self) -> float:
        """What multiplies the square of a count's mean in its variance."""
        return self._scalar_values()[0]

    def scalar_ranges(self, data: Observations) -> list[Range]:
        """Beside a smooth function, the dispersion starts as that of the counts about one rate.

        From too small a one, a search ends at a rough kernel that stands in for the dispersion.
        """
        exposure = np.broadcast_to(data.exposure, len(data.Y))[:, None]
        means = exposure / (exposure.sum() or 1.0) * data.Y.sum(axis=0)
        excess = (np.square(data.Y - means) - means).sum() / (np.square(means).sum() or 1.0)
        smooth = np.clip(math.log(max(excess, SMALLEST)), _DISPERSIONS.rough, _DISPERSIONS.high)
        return [_DISPERSIONS._replace(smooth=float(smooth))]

    def for_fit(self, data: Observations, has_noise: bool) -> Poisson:
        likelihood = self if has_noise else super().for_fit(data, has_noise)
        return likelihood._changed(ceiling=float(np.nanmax(_rates(data))))

    def check(self, data: Observations) -> None:
        self._refuse_uncountable(data)
        is_unexposed = np.reshape(data.exposure, (-1, 1)) == 0
        self._refuse(data, (data.Y > 0) & is_unexposed, "zero where the exposure is zero")

    def initial_sites(self, data: Observations, noise: Array | float) -> Sites:
        """Each near its own likelihood's mode."""
        rates = _rates(data)
        means = data.exposure * rates
        return Sites(
            np.log(rates), np.maximum(means / (1 + self.dispersion * means), 1 / WEAKEST_SITE)
        )

    def expected_site_variance(self, latent: Moments, noise: Array | float) -> Array:
        """One over the Fisher information, at the median rate."""
        logs = np.minimum(-_log_medians(latent), math.log(WEAKEST_SITE))
        return np.asarray(np.exp(logs) + self.dispersion)

    def response_moments(self, latent: Moments, noise: Array | float) -> tuple[Array, Array]:
        first, second = (
            log_normal_moment(latent.mean[0], latent.var[0], order, self.ceiling)
            for order in (1, 2)
        )
        excess = np.maximum(second - 2 * first, 0.0) + math.log1p(self.dispersion)
        with np.errstate(over="ignore", invalid="ignore"):
            mean = np.where(latent.exposure, latent.exposure * np.exp(first), 0.0)
            return mean, np.where(mean, mean + mean**2 * np.expm1(excess), 0.0)

    def response_cdf(self, latent: Moments, noise: Array | float, y: Array) -> Array:
        """P(y ≤ k) is P(μ < G) for a gamma variate G, or P(dispersion · μ < a beta's odds)."""
        from scipy.special import betainc, expit, gammaincc

        mean, var, a = _log_medians(latent), latent.var[0], np.floor(np.maximum(y, 0)) + 1
        if self.dispersion < _LEAST_DISPERSION:
            return np.asarray(
                (y >= 0)
                * probability_below(
                    mean,
                    var + self.dispersion,
                    log_gamma_window(a),
                    lambda w: gammaincc(a, np.exp(w)),
                    lambda w: a * ((log_ratio := w - np.log(a)) - np.expm1(log_ratio)),
                )
            )
        b = 1 / self.dispersion
        return np.asarray(
            (y >= 0)
            * probability_below(
                mean - math.log(b),
                var,
                logit_beta_window(a, b),
                lambda w: betainc(b, a, expit(-w)),
                lambda w: -(a + b) * np.log1p(np.exp(-np.abs(w))) + w * np.where(w < 0, a, -b),
            )
        )

    def response_quantile(self, latent: Moments, noise: Array | float, probability: float) -> Array:
        log_mean = np.minimum(_log_medians(latent) + 7 * np.sqrt(latent.var[0]), 100)
        high = np.ceil((2 + 40 * self.dispersion) * np.exp(log_mean)) + 50
        cdf = partial(self.response_cdf, latent, noise)
        return bisect(
            cdf, np.full(high.shape, -1.0), np.minimum(high, LARGEST_COUNT), probability, whole=True
        )

    def _arguments(self) -> dict[str, Any]:
        return {**super()._arguments(), "ceiling": self.ceiling}


def _rates(data: Observations) -> Array:
    """(t, n): each row's own rate, with half a count added, and the exposure that it would take."""
    counts, exposure = data.Y.T, data.exposure + np.zeros(len(data.Y))
    for_one_count = (exposure.sum() or 1.0) / (np.nansum(counts, axis=1, keepdims=True) + 0.5)
    return np.asarray((counts + 0.5) / (exposure + for_one_count / 2))


def _log_medians(latent: Moments) -> Array:
    """The logarithm of the median of each count's mean, which is finite without exposure too."""
    return np.asarray(latent.mean[0] + np.log(np.maximum(latent.exposure, 1e-300)))
