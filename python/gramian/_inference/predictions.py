"""The distribution at each of some points: its moments, and its quantiles.

Inference gives every array a last axis for the targets. Before users see a prediction, its `mean`
and `var` lose that axis if y had none, and its other arrays keep it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from .. import _inputs
from .._isa import core
from .._parameters import SMALLEST
from .._types import EPS, Array
from .._value import Record
from .likelihoods import Likelihood
from .likelihoods.base import Moments, bisect
from .transforms import Normal, checked_transform

_MOST_STEPS = 200  # of the search for a quantile
_TOLERANCE = 1e-10  # of a quantile, in normal deviations


class Slopes(NamedTuple):
    """A mean and a variance (m, t), and their derivatives (m, d, t) by the queries."""

    mean: Array
    var: Array
    d_mean: Array
    d_var: Array


@dataclass(slots=True, eq=False)
class Prediction(Record):
    """A distribution at each of m points.

    It is normal for one model with Gaussian errors. Otherwise `interval` has its own quantiles.

    Attributes
    ----------
    mean, var : ndarray, shape (m,), or (m, t) for t targets
    """

    mean: Array
    var: Array

    @property
    def std(self) -> Array:
        """The standard deviation."""
        return np.sqrt(self.var)

    def interval(self, level: float = 0.95) -> tuple[Array, Array]:
        """Return the lower and upper ends of the central interval with this probability."""
        from statistics import NormalDist

        if not 0 < _inputs.number(level, "level") < 1:
            raise ValueError(
                f"level must be a probability between 0 and 1, such as 0.95, not {level}"
            )
        lower, upper = self._ends(-NormalDist().inv_cdf((1 - level) / 2))
        return lower.reshape(self.mean.shape), upper.reshape(self.mean.shape)

    def _ends(self, z: float) -> tuple[Array, Array]:
        """The quantiles whose probabilities are those of -z and z under a standard normal."""
        half = z * self.std
        return self.mean - half, self.mean + half

    def _cdf(self, values: Array) -> Array:
        """The probability of at most these values."""
        return _normal_cdf(values, self.mean, self.var)

    def _is_discrete(self) -> bool:
        return False

    def _with_errors(self, variances: Array) -> Prediction:
        """The prediction of the same quantity plus independent errors of these variances."""
        return Prediction(self.mean, self.var + variances)


@dataclass(slots=True, eq=False)
class Response(Prediction):
    """The prediction of new observations under a likelihood that is not Gaussian."""

    likelihood: Likelihood = field(repr=False)
    noise: Array | float = field(repr=False)
    latent_mean: Array = field(repr=False)
    latent_var: Array = field(repr=False)
    exposure: Array | float = field(default=1.0, repr=False)

    def _moments(self) -> Moments:
        return Moments(self.latent_mean, self.latent_var, self.exposure)

    def _ends(self, z: float) -> tuple[Array, Array]:
        quantile, tail = self.likelihood.response_quantile, _tail(z)
        moments = self._moments()
        return quantile(moments, self.noise, tail), quantile(moments, self.noise, 1 - tail)

    def _cdf(self, values: Array) -> Array:
        return self.likelihood.response_cdf(self._moments(), self.noise, values)

    def _is_discrete(self) -> bool:
        return self.likelihood.is_discrete


def response(likelihood: Likelihood, noise: Array | float, moments: Moments) -> Prediction:
    """The prediction of observations with these latent moments. Its variance may be infinite."""
    if likelihood.is_gaussian:
        return Prediction(moments.mean[0], moments.var[0])
    mean, var = likelihood.response_moments(moments, noise)
    return Response(mean, var, likelihood, noise, moments.mean, moments.var, moments.exposure)


@dataclass(slots=True, eq=False)
class TransformedPrediction(Prediction):
    """The prediction of E[y | f] for a normal f, where the transform of y is f plus a `noise`."""

    transform: Any = field(repr=False)
    noise: Array | float = field(repr=False)
    latent_mean: Array = field(repr=False)
    latent_var: Array = field(repr=False)

    @classmethod
    def of(cls, name: Any, noise: Array | float, f: Prediction) -> TransformedPrediction:
        """The prediction under the transform of this name."""
        transform, z = checked_transform(name), Normal(f.mean, f.var + noise)
        assert transform is not None
        return cls(
            transform.expected(z), transform.covariance(z, z, f.var), name, noise, f.mean, f.var
        )

    def _transform(self) -> Any:
        return checked_transform(self.transform)

    def _ends(self, z: float) -> tuple[Array, Array]:
        lower, upper = Prediction(self.latent_mean, self.latent_var)._ends(z)
        expected = self._transform().expected
        return expected(Normal(lower, self.noise)), expected(Normal(upper, self.noise))

    def _cdf(self, values: Array) -> Array:
        levels = self._transform().level(values, self.noise)
        return _normal_cdf(levels, self.latent_mean, self.latent_var)

    def _with_errors(self, variances: Array) -> Prediction:
        """For the quantiles, the errors are carried to the scale of f by the mean slope."""
        slope = self._transform().slopes(Normal(self.latent_mean, self.latent_var + self.noise))[0]
        widened = self.latent_var + variances / np.maximum(slope**2, EPS * variances + SMALLEST)
        return replace(self, var=self.var + variances, latent_var=widened)


@dataclass(slots=True, eq=False)
class ShiftedPrediction(Prediction):
    """Another prediction, moved so that it has this mean."""

    original: Prediction = field(repr=False)

    def _ends(self, z: float) -> tuple[Array, Array]:
        lower, upper = self.original._ends(z)
        shift = self.mean.reshape(lower.shape) - self.original.mean
        return lower + shift, upper + shift

    def _with_errors(self, variances: Array) -> Prediction:
        return with_mean(self.original._with_errors(variances), self.mean)


def with_mean(prediction: Prediction, mean: Array) -> Prediction:
    """The same distribution about another mean."""
    if type(prediction) is Prediction:
        return Prediction(mean, prediction.var)
    return ShiftedPrediction(mean, prediction.var, prediction)


@dataclass(slots=True, eq=False)
class ColumnPredictions(Prediction):
    """Predictions of any kinds, one for each target."""

    columns: Sequence[Prediction] = field(repr=False)

    def _ends(self, z: float) -> tuple[Array, Array]:
        lower, upper = zip(*(column._ends(z) for column in self.columns), strict=True)
        return np.hstack(lower), np.hstack(upper)

    def _with_errors(self, variances: Array) -> Prediction:
        by_target = np.broadcast_to(variances, self.var.shape).T[:, :, None]
        pairs = zip(self.columns, by_target, strict=True)
        return side_by_side([column._with_errors(errors) for column, errors in pairs])


def side_by_side(columns: Sequence[Prediction]) -> Prediction:
    """The prediction of several targets, from that of each."""
    mean, var = np.hstack([c.mean for c in columns]), np.hstack([c.var for c in columns])
    return ColumnPredictions(mean, var, columns)


@dataclass(slots=True, eq=False)
class MixturePrediction(Prediction):
    """A mixture of normal distributions, whose moments have a first axis for the members."""

    weights: Array = field(repr=False)
    member_means: Array = field(repr=False)
    member_vars: Array = field(repr=False)

    def _ends(self, z: float) -> tuple[Array, Array]:
        count = len(self.weights)
        means, variances = self.member_means.reshape(count, -1), self.member_vars.reshape(count, -1)
        lower, upper = core.central_intervals(self.weights, means, variances, z)
        return lower.reshape(self.member_means.shape[1:]), upper.reshape(
            self.member_means.shape[1:]
        )

    def _with_errors(self, variances: Array) -> Prediction:
        return replace(self, var=self.var + variances, member_vars=self.member_vars + variances)


@dataclass(slots=True, eq=False)
class AveragedPrediction(Prediction):
    """A mixture of predictions of any kinds.

    A part may hold several members along a first axis. Its weights then have that axis too.
    """

    weights: Sequence[Array] = field(repr=False)
    parts: Sequence[Prediction] = field(repr=False)

    def _cdf(self, values: Array) -> Array:
        pairs = zip(self.weights, self.parts, strict=True)
        return np.asarray(sum(np.tensordot(w, part._cdf(values), w.ndim) for w, part in pairs))

    def _is_discrete(self) -> bool:
        return self.parts[0]._is_discrete()

    def _ends(self, z: float) -> tuple[Array, Array]:
        """The searches start from the mean interval of the part of most weight."""
        weights, part = max(zip(self.weights, self.parts, strict=True), key=lambda p: p[0].sum())
        lower, upper = (
            np.tensordot(weights / weights.sum(), end, weights.ndim) for end in part._ends(z)
        )
        is_discrete = self._is_discrete()
        step = np.maximum((upper - lower) / 4, EPS * np.abs(upper) + SMALLEST)
        step = np.ceil(step) if is_discrete else step
        return (
            _quantile(self._cdf, _tail(z), lower, step, is_discrete),
            _quantile(self._cdf, 1 - _tail(z), upper, step, is_discrete),
        )

    def _with_errors(self, variances: Array) -> Prediction:
        return averaged(self.weights, [part._with_errors(variances) for part in self.parts])


def averaged(weights: Sequence[Array], parts: Sequence[Prediction]) -> Prediction:
    """The mixture of some predictions, whose parts are as in `AveragedPrediction`."""
    every = stacked(weights, 0)
    means, variances = stacked([p.mean for p in parts], 2), stacked([p.var for p in parts], 2)
    mean, var = core.mix_moments(every, means, variances, None, None)
    if all(type(part) is Prediction for part in parts):
        return MixturePrediction(mean, var, every.copy(), means, variances)
    # A response's moments may be infinite.
    return AveragedPrediction(mean, np.where(np.isnan(var), np.inf, var), weights, parts)


def stacked(arrays: Sequence[Array], ndim: int) -> Array:
    """Results of so many axes along a first axis for the members, which some may have already."""
    if len(arrays) == 1 and arrays[0].ndim > ndim:
        return arrays[0]
    return np.concatenate([array if array.ndim > ndim else array[None] for array in arrays])


def _tail(z: float) -> float:
    from statistics import NormalDist

    return NormalDist().cdf(-z)


def _normal_cdf(values: Array, mean: Array, var: Array) -> Array:
    from scipy.special import ndtr

    with np.errstate(over="ignore"):
        return np.asarray(ndtr((values - mean) / np.sqrt(var + SMALLEST)))


def _quantile(
    cdf: Callable[[Array], Array], probability: float, start: Array, step: Array, is_whole: bool
) -> Array:
    """The least values whose `cdf` reaches a probability, searched in steps from a start.

    Once bracketed, a continuous quantile is found by the Illinois method on the probit scale, on
    which a cdf is nearly a line.
    """
    from scipy.special import ndtri

    def excess(values: Array) -> Array:
        return np.asarray(ndtri(np.clip(cdf(values), SMALLEST, 1 - EPS)) - ndtri(probability))

    low, high = start - step, start + step
    below, above = excess(low), excess(high)
    for _ in range(_MOST_STEPS):
        if not ((down := below >= 0) | (up := above < 0)).any():
            break
        step = 4 * step
        trial = np.where(down, low - step, np.where(up, high + step, high))
        value = excess(trial)
        low, high = np.select([down, up], [trial, high], low), np.where(down, low, trial)
        below, above = np.select([down, up], [value, above], below), np.where(down, below, value)
    if is_whole:
        return bisect(cdf, low, high, probability, whole=True)
    best, is_open, last_side = high, np.ones(high.shape, bool), np.zeros(high.shape)
    for _ in range(_MOST_STEPS):
        trial = low + (high - low) * (below / np.minimum(below - above, -SMALLEST))
        # Zero is tried from both sides, since the square root gives it a probability of its own.
        trial = np.where((low < -SMALLEST) & (high >= 0), np.where(high > 0, 0, -SMALLEST), trial)
        value = excess(trial)
        side = np.where(value >= 0, 1.0, -1.0)
        shrink = np.where(side == last_side, 0.5, 1.0)
        low, below = np.where(side < 0, trial, low), np.where(side < 0, value, shrink * below)
        high, above = np.where(side > 0, trial, high), np.where(side > 0, value, shrink * above)
        is_met, last_side = np.abs(value) < _TOLERANCE, side
        best = np.where(is_open, np.where(is_met, trial, high), best)
        is_open &= ~is_met & (high - low > 4 * EPS * np.abs(high) + SMALLEST)
        if not is_open.any():
            break
    return best
