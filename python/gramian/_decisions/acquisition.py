"""The worth of evaluating a point: the logarithm of its expected improvement, if it is feasible.

Logarithms keep a usable gradient where the improvement itself underflows (Ament and others, 2023).
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import erfcx, log_ndtr

from .._types import Array
from .surrogate import Surrogate

_LOG_ROOT_2PI = math.log(2 * math.pi) / 2
#: In deviations: a larger gain is as good as certain, and a larger shortfall would lose its digits.
_CERTAIN, _HOPELESS = 25.0, -1e6


def log_improvement(level: Array, mean: Array, variance: Array) -> tuple[Array, Array, Array]:
    """log E max(level - z, 0) for a normal z, and its derivatives by the mean and the variance."""
    gain = level - mean
    deviation = np.maximum(np.sqrt(variance), gain / _CERTAIN)
    score = np.maximum(gain / deviation, _HOPELESS)
    square = score * score
    mills_ratio = math.sqrt(math.pi / 2) * erfcx(score * -math.sqrt(0.5))
    # The second term is a lower bound of the first, and takes over where that cancels.
    over_density = deviation * np.maximum(1 + score * mills_ratio, 1 / (square + 3))
    value = np.log(over_density) - (square / 2 + _LOG_ROOT_2PI)
    return value, -mills_ratio / over_density, 0.5 / (deviation * over_density)


def log_probability(level: float, mean: Array, variance: Array) -> tuple[Array, Array, Array]:
    """log P(z < level) for a normal z, and its derivatives by the mean and the variance."""
    deviation = np.sqrt(variance)
    score = np.maximum((level - mean) / deviation, _HOPELESS)
    by_mean = -math.sqrt(2 / math.pi) / erfcx(np.minimum(score, _CERTAIN) * -math.sqrt(0.5))
    by_mean /= deviation
    return log_ndtr(score), by_mean, by_mean * score / (2 * deviation)


class Acquisition:
    """The log of the expected gain in hypervolume, times the probability that every limit holds.

    The gain is the volume that an outcome dominates within some boxes, given by their lower and
    upper corners on the aims' scales of z. For one aim there is one box, open below, and the gain
    is the ordinary improvement. Without aims, only the probability is left.

    The aims' variances are multiplied by `boldness`.
    """

    def __init__(
        self,
        aims: Sequence[Surrogate],
        boxes: tuple[Array, Array],
        limits: Sequence[Surrogate],
        boldness: float,
    ) -> None:
        self.surrogates = (*aims, *limits)
        self._aims, self._boldness = aims, boldness
        self._limits = [(limit, float(limit.warped(np.zeros(1))[0])) for limit in limits]
        self._box_count = len(boxes[0])
        #: For each aim: the corners' distinct finite levels, and each corner's place among them.
        self._levels = []
        for corners in np.concatenate(boxes).T:
            levels, places = np.unique(np.append(corners, -np.inf), return_inverse=True)
            self._levels.append((levels[1:], *(places[:-1] - 1).reshape(2, -1)))

    def __call__(self, U: Array, with_gradient: bool = False) -> tuple[Array, Array]:
        """The value at each point, and its gradient, which is zero unless it is asked for."""
        predictions = [surrogate.predict(U, with_gradient) for surrogate in self.surrogates]
        value, derivatives = self._log_gain(predictions) if self._aims else (np.zeros(len(U)), [])
        for (_, level), prediction in zip(
            self._limits, predictions[len(self._aims) :], strict=True
        ):
            term, by_mean, by_variance = log_probability(level, *prediction[:2])
            value = value + term
            derivatives.append((by_mean, by_variance))
        gradient = np.zeros(U.shape)
        if with_gradient:
            for (by_mean, by_variance), prediction in zip(derivatives, predictions, strict=True):
                gradient += by_mean[:, None] * prediction[2] + by_variance[:, None] * prediction[3]
        return value, gradient

    def _log_gain(
        self, predictions: Sequence[tuple[Array, ...]]
    ) -> tuple[Array, list[tuple[Array, Array]]]:
        """The log expected gain, and its derivatives by each aim's mean and variance.

        The aims are independent, so a box's expected volume is the product of its expected sides,
        and a side is the expected improvement on its upper end less that on its lower end.
        """
        sides = []
        for (levels, lower, upper), (mean, variance, *_) in zip(
            self._levels, predictions, strict=False
        ):
            value, by_mean, by_variance = log_improvement(
                levels[:, None], mean, self._boldness * variance
            )
            by_variance *= self._boldness
            if len(self._aims) == self._box_count == 1:
                return value[0], [(by_mean[0], by_variance[0])]
            lost = np.exp(np.minimum(value[lower] - value[upper], -1e-12)) * (lower >= 0)[:, None]
            slopes = ((by[upper] - lost * by[lower]) / (1 - lost) for by in (by_mean, by_variance))
            sides.append((value[upper] + np.log1p(-lost), *slopes))
        volumes = np.sum([side[0] for side in sides], axis=0)
        largest = volumes.max(axis=0)
        shares = np.exp(volumes - largest)
        total = shares.sum(axis=0)
        shares /= total
        derivatives = [((shares * a).sum(axis=0), (shares * b).sum(axis=0)) for _, a, b in sides]
        return largest + np.log(total), derivatives
