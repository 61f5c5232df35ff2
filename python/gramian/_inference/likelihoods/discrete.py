"""Classes and counts, by expectation propagation (Minka)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ... import _inputs
from ..._isa import core
from ..._types import Array, ArrayLike
from ..observations import Observations
from ..sites import Marginals, Sites, Update
from .base import Likelihood, Moments, bisect, normal_nodes

#: A cavity is a difference of two variances, so a site's may pass its by no more than this.
_WEAKEST_SITE = 1e8
_LARGEST_COUNT = 2.0**53
_MOST_CLASSES = 1000


class Discrete(Likelihood, abstract=True):
    """One whose latent function is on the scale of a link."""

    trend_deviation = 10.0
    is_discrete = True

    def tilted(self, data: Observations, mean: Array, variance: Array) -> Array:
        """(4, n), as in cpp/gramian/likelihoods/tilted.hpp."""
        raise NotImplementedError

    def update(
        self, data: Observations, noise: Array | float, marginals: list[Marginals]
    ) -> Update:
        mean, variance = marginals[0].cavity
        log_normalisers, means, scores, precisions = self.tilted(data, mean, variance)
        precisions = np.maximum(precisions, 1 / _WEAKEST_SITE / np.maximum(variance, 1))
        sites = Sites((means + scores / precisions)[None], precisions[None])
        return Update(sites, float(log_normalisers.sum()) - marginals[0].cavity_log_density())


class Bernoulli(Discrete):
    """Two classes, as y of 0 and 1 or as booleans. The probability of 1 is Φ(f): a probit link."""

    fits_noise = False  # a nugget would only rescale the kernel

    def read(self, y: ArrayLike) -> tuple[Likelihood, ArrayLike]:
        try:
            return self, _inputs.read_targets(y)[0] if np.ndim(y) < 2 else y
        except TypeError as error:
            raise TypeError(f"{error}. Multiclass takes any labels") from None

    def check(self, data: Observations) -> None:
        self._refuse(data, (data.Y != 0) & (data.Y != 1), "0 or 1 (Multiclass takes any labels)")

    def initial_sites(self, data: Observations, noise: Array | float) -> Sites:
        """One step of Fisher scoring from f = 0."""
        return Sites(
            (2 * data.Y.T - 1) * math.sqrt(math.pi / 2), np.full(data.Y.T.shape, 2 / math.pi)
        )

    def tilted(self, data: Observations, mean: Array, variance: Array) -> Array:
        return core.tilted_probit(data.Y, mean, variance)

    def expected_site_variance(self, latent: Moments, noise: Array | float) -> Array:
        """One over the Fisher information, at the probability that is predicted."""
        from scipy.special import log_ndtr

        z = latent.mean[0] / np.sqrt(1 + latent.var[0])
        logs = log_ndtr(z) + log_ndtr(-z) + z**2 + math.log(2 * math.pi)
        return np.asarray(np.exp(np.minimum(logs, math.log(_WEAKEST_SITE))))

    def response_moments(self, latent: Moments, noise: Array | float) -> tuple[Array, Array]:
        from scipy.special import ndtr

        z = latent.mean[0] / np.sqrt(1 + latent.var[0])
        return ndtr(z), ndtr(z) * ndtr(-z)

    def response_cdf(self, latent: Moments, noise: Array | float, y: Array) -> Array:
        return np.where(y < 1, (y >= 0) * (1 - self.response_moments(latent, noise)[0]), 1.0)

    def response_quantile(self, latent: Moments, noise: Array | float, probability: float) -> Array:
        return (1 - self.response_moments(latent, noise)[0] < probability).astype(float)


class Multiclass(Bernoulli):
    """Any labels. Each class has a latent function against the rest, under the same kernel.

    The probabilities are then normalised. Results have a last axis in the order of the classes.

    Parameters
    ----------
    classes : sequence, optional
        The labels: text, numbers or booleans. By default those of the first y, sorted.
    """

    classes: tuple[Any, ...] | None

    def __init__(self, classes: Sequence[Any] | None = None) -> None:
        own = None if classes is None else tuple(_inputs.labels(classes, "classes").tolist())
        if own is not None and not 0 < len(set(own)) == len(own) <= _MOST_CLASSES:
            raise ValueError(
                f"Multiclass takes from 1 to {_MOST_CLASSES} distinct classes, not {len(own)}"
                f" labels of which {len(set(own))} are distinct"
            )
        vars(self)["classes"] = own

    @property
    def targets(self) -> int:
        if self.classes is None:
            raise ValueError(
                "the classes are unknown until there is a y: name them, with Multiclass(classes=)"
            )
        return len(self.classes)

    def read(self, y: ArrayLike) -> tuple[Likelihood, ArrayLike]:
        seen, codes = _inputs.distinct_labels(y, "y")
        if (
            not self.classes
            and seen.dtype.kind == "f"
            and (seen % 1).any()
            and len(seen) > max(2, len(codes) / 2)
        ):
            raise ValueError(
                f"y holds {len(seen)} different real numbers in {len(codes)} rows, which are no"
                " classes. Leave out likelihood=, or name them with Multiclass(classes=)"
            )
        own = self if self.classes else Multiclass(seen.tolist())
        places = {label: j for j, label in enumerate(own.classes or ())}
        columns = np.array([places.get(label, -1) for label in seen.tolist()], np.intp)[codes]
        if len(new := np.flatnonzero(columns < 0)):
            raise ValueError(
                f"y holds {seen[codes[new[0]]].item()!r} at index {new[0]}, which is not among the"
                f" classes {list(places)}. Name them all at first, with Multiclass(classes=)"
            )
        return own, (columns[:, None] == np.arange(len(places))).astype(float)

    def shown(self, y: Array) -> Any:
        return np.array(self.classes)[y.argmax(axis=1)]

    def response_moments(self, latent: Moments, noise: Array | float) -> tuple[Array, Array]:
        from scipy.special import log_ndtr, softmax

        probabilities = softmax(log_ndtr(latent.mean[0] / np.sqrt(1 + latent.var[0])), axis=-1)
        return probabilities, probabilities * (1 - probabilities)

    def _arguments(self) -> dict[str, Any]:
        return {"classes": self.classes}


class Poisson(Discrete):
    """Counts, with the mean exposure · exp(f): a log link.

    Calls that take y or give a response take ``exposure=``, which is one by default. The model's
    noise is the variance of an independent term in each count's f, which allows for overdispersion.
    `fit` estimates it, unless it is zero.
    """

    takes_exposure = True

    def check(self, data: Observations) -> None:
        Y = data.Y
        self._refuse(data, (Y < 0) | (Y > _LARGEST_COUNT) | (np.floor(Y) != Y), "counts")
        unexposed = np.reshape(data.exposure, (-1, 1)) == 0
        self._refuse(data, (Y > 0) & unexposed, "zero where the exposure is zero")

    def initial_sites(self, data: Observations, noise: Array | float) -> Sites:
        """Each at its own likelihood's mode, with half a count added."""
        counts, is_exposed = data.Y.T + 0.5, np.greater(data.exposure, 0)
        return Sites(
            np.where(is_exposed, np.log(counts) - _offset(data.exposure), 0.0),
            np.where(is_exposed, counts, 1 / _WEAKEST_SITE),
        )

    def tilted(self, data: Observations, mean: Array, variance: Array) -> Array:
        offset = _offset(data.exposure)
        found = core.tilted_poisson(data.Y, mean + offset, variance)
        found[1] -= offset
        return found

    def expected_site_variance(self, latent: Moments, noise: Array | float) -> Array:
        """One over the Fisher information, at the median rate."""
        log_rate = latent.mean[0] + _offset(latent.exposure)
        return np.asarray(np.exp(np.minimum(-log_rate, math.log(_WEAKEST_SITE))))

    def response_moments(self, latent: Moments, noise: Array | float) -> tuple[Array, Array]:
        with np.errstate(over="ignore"):
            rate = latent.exposure * np.exp(latent.mean[0] + latent.var[0] / 2)
            return rate, rate + rate**2 * np.expm1(latent.var[0])

    def response_cdf(self, latent: Moments, noise: Array | float, y: Array) -> Array:
        """P(y ≤ k) is P(f < log G) for a gamma variate G. The narrower of the two is integrated."""
        from scipy.special import ndtr, pdtr

        mean = (latent.mean[0] + _offset(latent.exposure))[..., None]
        deviation, (nodes, weights) = np.sqrt(latent.var[0])[..., None], normal_nodes()
        rates = np.exp(np.minimum(mean + deviation * nodes, 100))
        shape, found = np.floor(np.maximum(y, 0))[..., None] + 1, np.empty(y.shape)
        narrow = (deviation**2 * shape < 1)[..., 0]
        found[narrow] = pdtr(shape[narrow] - 1, rates[narrow]) @ weights
        shape, wide = shape[~narrow], ~narrow
        logs = (1.5 * nodes - 3) / np.sqrt(shape)  # of G over its mean; the left tail is long
        density = np.exp(shape * (logs - np.expm1(logs)))
        below = ndtr((np.log(shape) + logs - mean[wide]) / deviation[wide])
        found[wide] = (below * density).sum(axis=-1) / density.sum(axis=-1)
        return np.where(y < 0, 0.0, found)

    def response_quantile(self, latent: Moments, noise: Array | float, probability: float) -> Array:
        log_rate = latent.mean[0] + _offset(latent.exposure) + 7 * np.sqrt(latent.var[0])
        high = np.minimum(np.ceil(2 * np.exp(np.minimum(log_rate, 100))) + 50, _LARGEST_COUNT)
        cdf = partial(self.response_cdf, latent, noise)
        return bisect(cdf, np.full(high.shape, -1.0), high, probability, whole=True)


def _offset(exposure: Array | float) -> Array:
    """The logarithm of the exposure, which is finite at zero too."""
    return np.asarray(np.log(np.maximum(exposure, 1e-300)))
