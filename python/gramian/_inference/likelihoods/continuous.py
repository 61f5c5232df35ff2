"""Outliers and noise that varies: normal errors of unknown variance, by mean-field variation."""

from __future__ import annotations

import math
from functools import reduce
from operator import mul
from typing import Any, TypeVar

import numpy as np

from ..._inputs import GAP
from ..._isa import core
from ..._kernels import Categorical, Constant, Kernel, Matern, Warped, checked_kernel, for_schema
from ..._kernels.data_scales import DataScales
from ..._kernels.ranges import Range
from ..._parameters import LARGEST, SMALLEST, Param
from ..._types import Array
from ..observations import Observations
from ..sites import Marginals, Sites
from .base import (
    LEAST_HEADROOM,
    Likelihood,
    Moments,
    Scalar,
    bisect,
    normal_nodes,
    optional_positive,
)

_MAD_TO_DEVIATION = 1.4826
_GROSS = 5.0  # times the range of the bulk of y: a value beyond it sets no scale
#: The least mean slope of the errors' influence, as a share of their mean weight, that is believed.
#: Normal errors under one degree of freedom have 0.37.
LEAST_SLOPE = 0.3

_Self = TypeVar("_Self", bound="ScaleMixture")


class ScaleMixture(Likelihood, abstract=True):
    """y is the latent function plus a normal error, whose variance is itself uncertain."""

    uses_noise = is_variational = True
    #: The greatest variance of a new observation's error, unless that is near its typical one.
    ceiling: float | None

    def for_fit(self: _Self, data: Observations, has_noise: bool) -> _Self:
        """No error is expected to be much larger than the range of the data."""
        with np.errstate(over="ignore"):
            square = np.nanmax(np.square(data.Y - np.nanmedian(data.Y, axis=0)))
        return (
            super()
            .for_fit(data, has_noise)
            ._changed(ceiling=min(max(float(square), SMALLEST), LARGEST))
        )

    def typical_variance(self, latent_means: Array, noise: Array | float) -> Array:
        """That of an error, given the means (processes, ...) of the latent processes."""
        return np.asarray(noise + np.zeros_like(latent_means[0]))

    def variance_factors(self, latent: Moments) -> tuple[Array, Array]:
        """Nodes (..., k) and weights (k,) of a quadrature over the variance, in the typical one."""
        raise NotImplementedError

    def error_variances(self, latent: Moments, noise: Array | float) -> tuple[Array, Array]:
        """Nodes (m, t, k) and weights (k,) of a quadrature over an error's variance."""
        factors, weights = self.variance_factors(latent)
        return self._capped(self.typical_variance(latent.mean, noise)[..., None], factors), weights

    def _capped(self, typical: Array, factors: Array) -> Array:
        most = np.maximum(self.ceiling or math.inf, math.exp(LEAST_HEADROOM) * typical)
        return np.asarray(np.minimum(typical * factors, most))

    def _capped_moments(self, latent: Moments, noise: Array | float) -> tuple[Array, Array]:
        variances, weights = self.error_variances(latent, noise)
        return latent.mean[0], latent.var[0] + variances @ weights

    def response_cdf(self, latent: Moments, noise: Array | float, y: Array) -> Array:
        from scipy.special import ndtr

        variances, weights = self.error_variances(latent, noise)
        deviations = np.sqrt(latent.var[0][..., None] + variances)
        return np.asarray(ndtr((y - latent.mean[0])[..., None] / deviations) @ weights)

    def response_quantile(self, latent: Moments, noise: Array | float, probability: float) -> Array:
        from scipy.special import ndtr, ndtri

        variances, weights = self.error_variances(latent, noise)
        deviations, z = np.sqrt(latent.var[0][..., None] + variances), abs(ndtri(probability))
        # The mixture is symmetric, and its quantile lies between those of its components.
        ends = (
            np.log(z * deviations.min(axis=-1) + SMALLEST),
            np.log(z * deviations.max(axis=-1) + SMALLEST),
        )
        tail = min(probability, 1 - probability)
        logs = bisect(lambda x: -ndtr(-np.exp(x)[..., None] / deviations) @ weights, *ends, -tail)
        return np.asarray(latent.mean[0] + math.copysign(1, probability - 0.5) * np.exp(logs))


class StudentT(ScaleMixture):
    """Numbers with outliers. The errors follow Student's t, whose squared scale is the noise.

    Parameters
    ----------
    df : float or Param, optional
        The degrees of freedom. The fewer, the heavier the tails. A number is held. By default `fit`
        estimates it, from 1 up, and until then it is 4.
    ceiling : float, optional
        Each error is normal, given a variance of its own. For a new observation, that variance is
        at most this or 20 times the noise, so that its `var` is finite under any `df`. `fit` sets
        it to the square of the greatest distance of y from its median.
    sandwich : bool, optional
        Whether the function's variance allows for the doubt about which values are outliers, by
        Huber's sandwich rule. The mean and the evidence do not change. `fit` sets it to True.
    """

    family = core.Family.student
    scalars = (Scalar("df", 4.0, Range(0.0, math.log(100), math.log(4), math.log(4)), (0.5, 1e6)),)
    sandwich: bool | None

    def __init__(
        self,
        df: float | Param | None = None,
        *,
        ceiling: float | None = None,
        sandwich: bool | None = None,
    ) -> None:
        if not isinstance(sandwich, bool | None):
            raise TypeError(f"sandwich must be True, False or None, not {sandwich!r:.60}")
        vars(self).update(
            _given=(self.scalars[0].checked(df),),
            ceiling=optional_positive(ceiling, "ceiling"),
            sandwich=sandwich,
        )

    @property
    def df(self) -> float:
        """The degrees of freedom."""
        return self._scalar_values()[0]

    def for_fit(self, data: Observations, has_noise: bool) -> StudentT:
        return super().for_fit(data, has_noise)._changed(sandwich=self.sandwich is not False)

    def robust_weights(self, data: Observations) -> Array | None:
        """The bulk of y is four fifths of it, or else the half that is much nearer its median."""
        if len(data.Y) == 0:
            return None
        deviations = np.abs(data.Y - np.median(data.Y, axis=0))
        half, most = np.sort(deviations, axis=0)[[len(data.Y) // 2, len(data.Y) * 4 // 5]]
        limits = _GROSS * np.asarray(np.where((half > 0) & (most > _GROSS * half), half, most))
        is_gross = (limits > 0) & (deviations > limits)
        if not is_gross.any():
            return None
        weights = np.divide(limits, deviations, out=np.ones_like(deviations), where=is_gross)
        known = data.robust_weights()
        return np.asarray(weights.min(axis=1, keepdims=True) * (1 if known is None else known))

    def initial_sites(self, data: Observations, noise: Array | float) -> Sites:
        """As if the function were the median of y, so that it comes to follow only the majority."""
        y = data.Y.T
        deviations = np.abs(y - np.median(y))
        squares = deviations**2 + (_MAD_TO_DEVIATION * np.median(deviations)) ** 2
        return Sites(y, (self.df + 1) / (self.df * noise + squares))

    def site_inflation(self, function: Marginals, noise: Array | float) -> float:
        """The variance of a weighted mean whose weights depend on its errors, over the sites' own.

        An error r of weight w has the influence wr. That variance is the mean square of the
        influence over the square of its mean slope, where the sites take it for one over the mean
        weight. For errors that follow this distribution, the ratio is (df + 3) / (df + 1).
        """
        if not self.sandwich:
            return 1.0
        variances = function.site_variances
        weights = noise / variances
        standard_squares = variances * np.square(function.alpha)
        leverages = np.maximum(1 - variances / function.error_variances, 0.0)
        mean_square = np.average(standard_squares + leverages, weights=weights)
        slope = 1 - 2 / (self.df + 1) * np.average(standard_squares, weights=weights)
        return max(float(mean_square / max(slope, LEAST_SLOPE) ** 2), 1.0)

    def expected_site_variance(self, latent: Moments, noise: Array | float) -> Array:
        return np.full(latent.mean[0].shape, noise)

    def response_moments(self, latent: Moments, noise: Array | float) -> tuple[Array, Array]:
        if self.ceiling:
            return self._capped_moments(latent, noise)
        of_errors = noise * self.df / (self.df - 2) if self.df > 2 else math.inf
        return latent.mean[0], latent.var[0] + of_errors

    def variance_factors(self, latent: Moments) -> tuple[Array, Array]:
        """The trapezoidal rule in the logarithm of the gamma-distributed precision."""
        shape = self.df / 2
        step = 1 / math.sqrt(9 + 2 * shape)
        logs = np.arange(-20 / shape - 7 / math.sqrt(shape), min(7 / math.sqrt(shape), 5), step)
        weights = np.exp(shape * (logs - np.expm1(logs)))
        return np.exp(-logs), weights / weights.sum()

    def draw_errors(self, latent: Array, noise: Array | float, rng: np.random.Generator) -> Array:
        return np.asarray(np.sqrt(noise) * rng.standard_t(self.df, latent.shape[1:]))

    def _arguments(self) -> dict[str, Any]:
        return {**super()._arguments(), "ceiling": self.ceiling, "sandwich": self.sandwich}


class Heteroscedastic(ScaleMixture):
    """Numbers whose noise varies: its variance is the model's noise times exp(g), for a process g.

    Parameters
    ----------
    kernel : Kernel, optional
        That of g, which `fit` adjusts like the model's own. By default Matérn 5/2 with a variance
        of one, and each column's deviation for its length scale, times a `Categorical` for each
        column of categories. It takes gaps where the model's own kernel does.
    ceiling : float, optional
        The noise of a new observation is at most this or 20 times its median, however uncertain g
        is. `fit` sets it as for `StudentT`.
    """

    family = core.Family.varying_noise

    def __init__(self, kernel: Kernel | None = None, *, ceiling: float | None = None) -> None:
        vars(self).update(
            kernel=None if kernel is None else checked_kernel(kernel),
            ceiling=optional_positive(ceiling, "ceiling"),
        )

    def for_data(self, data: Observations) -> Likelihood:
        kernel = for_schema(self.kernel or _default_kernel(data), data.schema)
        return self if kernel is self.kernel else self.with_kernel(kernel)

    def initial_sites(self, data: Observations, noise: Array | float) -> Sites:
        """Those of g are at zero, with its Fisher information."""
        y, ones = data.Y[:, 0], np.ones(len(data.Y))
        return Sites(np.array([y, 0 * ones]), np.array([ones / noise, ones / 2]))

    def expected_site_variance(self, latent: Moments, noise: Array | float) -> Array:
        return np.asarray(noise * np.exp(latent.mean[1] - latent.var[1] / 2))

    def response_moments(self, latent: Moments, noise: Array | float) -> tuple[Array, Array]:
        if self.ceiling:
            return self._capped_moments(latent, noise)
        return latent.mean[0], latent.var[0] + noise * np.exp(latent.mean[1] + latent.var[1] / 2)

    def typical_variance(self, latent_means: Array, noise: Array | float) -> Array:
        return np.asarray(noise * np.exp(latent_means[1]))

    def variance_factors(self, latent: Moments) -> tuple[Array, Array]:
        nodes, weights = normal_nodes()
        return np.exp(np.sqrt(latent.var[1])[..., None] * nodes), weights

    def draw_errors(self, latent: Array, noise: Array | float, rng: np.random.Generator) -> Array:
        deviations = np.sqrt(np.minimum(noise * np.exp(latent[1]), self.ceiling or math.inf))
        return np.asarray(deviations * rng.standard_normal(latent.shape[1:]))

    def _arguments(self) -> dict[str, Any]:
        return {"kernel": self.kernel, "ceiling": self.ceiling}


def _default_kernel(data: Observations) -> Kernel:
    d = data.X.shape[1]
    if len(data.X) == 0:
        return 1.0 * Matern(nu=2.5)
    schema = data.schema
    gaps = schema.gap_columns
    parts: list[Kernel] = [
        Categorical(j, 0.5, gaps=j in gaps) for j in range(d) if schema.levels_of(j)
    ]
    if numeric := [j for j in range(d) if not schema.levels_of(j)]:
        parts.insert(0, _of_numbers(data.X, numeric if parts else None, gaps.issuperset(numeric)))
    return reduce(mul, parts[1:], 1.0 * parts[0])


def _of_numbers(X: Array, dims: list[int] | None, takes_gaps: bool) -> Kernel:
    """A Matérn kernel of these columns, whose length scales are their deviations."""
    columns = X if dims is None else X[:, dims]
    if not takes_gaps:
        return Matern(_deviations(columns), nu=2.5, dims=dims)
    fills = np.array([np.median(x[x != GAP]) if (x != GAP).any() else 0.0 for x in columns.T])
    marked = np.flatnonzero((columns == GAP).any(axis=0))
    filling = Warped(Constant(), dims, fills=fills, spreads=0 * fills, marked=marked.tolist())
    return filling.around(Matern(_deviations(filling.coordinates(X)), nu=2.5))


def _deviations(X: Array) -> Array:
    with np.errstate(all="ignore"):
        return np.asarray(np.exp(DataScales(X).deviation).clip(SMALLEST, LARGEST))
