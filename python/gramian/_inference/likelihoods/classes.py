"""Classes, and successes out of trials, under a probit link."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ... import _inputs
from ..._isa import core
from ..._types import Array, ArrayLike
from ..observations import Observations
from ..sites import Sites
from .base import Likelihood, Moments, bisect, optional_positive
from .discrete import WEAKEST_SITE, Discrete, logit_beta_window, probability_below

_MOST_CLASSES = 1000
#: Of the normal prior on the logarithm of the sharpness, which keeps it finite without any error.
_SHARPNESS_DEVIATION = 0.5


class Probit(Discrete, abstract=True):
    """Each trial succeeds with the probability Φ(f)."""

    family = core.Family.successes

    def expected_site_variance(self, latent: Moments, noise: Array | float) -> Array:
        """One over the Fisher information, at the probability that is predicted."""
        return np.asarray(1 / _information(_probits(latent), latent.exposure))


class Bernoulli(Probit):
    """Two classes, as y of 0 and 1 or as booleans. The probability of 1 is Φ(f): a probit link.

    Parameters
    ----------
    trend_deviation : float, optional
        The prior deviation of each of a trend's terms. It is 10, unless `fit` needs more to cancel
        the offset of a `Linear` kernel.
    """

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

    def response_moments(self, latent: Moments, noise: Array | float) -> tuple[Array, Array]:
        from scipy.special import ndtr

        z = _probits(latent)
        return ndtr(z), ndtr(z) * ndtr(-z)

    def response_cdf(self, latent: Moments, noise: Array | float, y: Array) -> Array:
        return np.where(y < 1, (y >= 0) * (1 - self.response_moments(latent, noise)[0]), 1.0)

    def response_quantile(self, latent: Moments, noise: Array | float, probability: float) -> Array:
        return (1 - self.response_moments(latent, noise)[0] < probability).astype(float)


class Multiclass(Bernoulli):
    """Any labels. Each class has a latent function against the rest, under the same kernel.

    The probabilities are then raised to the power `sharpness`, and normalised. Results have a last
    axis in the order of the classes.

    Parameters
    ----------
    classes : sequence, optional
        The labels: text, numbers or booleans. By default those of the first y, sorted.
    sharpness : float, optional
        One by default. `fit` sets it so that the leave-one-out probabilities are calibrated.
    trend_deviation : float, optional
        As for `Bernoulli`.
    """

    classes: tuple[Any, ...] | None
    sharpness: float | None

    def __init__(
        self,
        classes: Sequence[Any] | None = None,
        *,
        sharpness: float | None = None,
        trend_deviation: float | None = None,
    ) -> None:
        super().__init__(trend_deviation=trend_deviation)
        vars(self).update(
            classes=None if classes is None else _checked(classes),
            sharpness=optional_positive(sharpness, "sharpness"),
        )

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
        likelihood = self if self.classes else self._changed(classes=_checked(seen.tolist()))
        places = {label: j for j, label in enumerate(likelihood.classes or ())}
        columns = np.array([places.get(label, -1) for label in seen.tolist()], np.intp)[codes]
        if len(new := np.flatnonzero(columns < 0)):
            raise ValueError(
                f"y holds {seen[codes[new[0]]].item()!r} at index {new[0]}, which is not among the"
                f" classes {list(places)}. Name them all at first, with Multiclass(classes=)"
            )
        return likelihood, (columns[:, None] == np.arange(len(places))).astype(float)

    def shown(self, y: Array) -> Any:
        return np.array(self.classes)[y.argmax(axis=1)]

    def calibrated(self, data: Observations, cavities: Callable[[], Moments]) -> Likelihood:
        """Temperature scaling (Guo and others), on each point's prediction from the others."""
        from scipy.optimize import minimize_scalar
        from scipy.special import log_ndtr, log_softmax

        logs = log_ndtr(_probits(cavities()))

        def loss(log_sharpness: float) -> float:
            fit = (data.Y * log_softmax(math.exp(log_sharpness) * logs, axis=1)).sum()
            return float((log_sharpness / _SHARPNESS_DEVIATION) ** 2 / 2 - fit)

        best = minimize_scalar(loss, bounds=(-3, 3), method="bounded")
        return self._changed(sharpness=math.exp(best.x))

    def response_moments(self, latent: Moments, noise: Array | float) -> tuple[Array, Array]:
        from scipy.special import log_ndtr, softmax

        probabilities = softmax((self.sharpness or 1.0) * log_ndtr(_probits(latent)), axis=-1)
        return probabilities, probabilities * (1 - probabilities)

    def _arguments(self) -> dict[str, Any]:
        return {"classes": self.classes, "sharpness": self.sharpness, **super()._arguments()}


class Binomial(Probit):
    """Successes out of trials, each of which has the probability Φ(f): a probit link.

    Calls that take y or give a response take the number of trials as ``exposure=``, which is one by
    default. The model's noise is the variance of an independent term in each row's f, which allows
    for overdispersion. `fit` estimates it, unless it is given.

    Parameters
    ----------
    trend_deviation : float, optional
        As for `Bernoulli`.
    """

    takes_exposure = True

    def check(self, data: Observations) -> None:
        self._refuse_uncountable(data)
        trials = _trials(np.reshape(data.exposure, (-1, 1)))
        self._refuse(data, trials < data.Y, "no more successes than the trials in exposure=")

    def initial_sites(self, data: Observations, noise: Array | float) -> Sites:
        """Each at its own likelihood's mode, with half a success and half a failure added."""
        from scipy.special import ndtri

        values = ndtri(np.minimum((data.Y.T + 0.5) / (data.exposure + 1), 1 - 1e-16))
        return Sites(values, _information(values, data.exposure))

    def response_moments(self, latent: Moments, noise: Array | float) -> tuple[Array, Array]:
        """Owen's T function gives the probability that two trials differ."""
        from scipy.special import ndtr, owens_t

        z, trials = _probits(latent), _trials(latent.exposure)
        within = 2 * owens_t(z, 1 / np.sqrt(1 + 2 * latent.var[0]))
        between = np.maximum(ndtr(z) * ndtr(-z) - within, 0.0)
        return trials * ndtr(z), trials * within + trials**2 * between

    def response_cdf(self, latent: Moments, noise: Array | float, y: Array) -> Array:
        """P(y ≤ k) is P(Φ(f) < B), for a beta variate B of the shapes k + 1 and trials - k."""
        from scipy.special import betainc, expit, log_ndtr, ndtr, ndtri

        counts = np.floor(y)
        a, b = np.maximum(counts + 1, 1), np.maximum(latent.exposure - counts, 1)
        low, high = (-np.sign(w) * ndtri(expit(-np.abs(w))) for w in logit_beta_window(a, b))
        below = probability_below(
            latent.mean[0],
            latent.var[0],
            (low, high),
            lambda w: betainc(b, a, ndtr(-w)),
            lambda w: (a - 1) * log_ndtr(w) + (b - 1) * log_ndtr(-w) - w**2 / 2,
        )
        return np.where(counts < latent.exposure, (counts >= 0) * below, 1.0)

    def response_quantile(self, latent: Moments, noise: Array | float, probability: float) -> Array:
        high = latent.exposure + np.zeros_like(latent.mean[0])
        cdf = partial(self.response_cdf, latent, noise)
        return bisect(cdf, np.full(high.shape, -1.0), high, probability, whole=True)


def _probits(latent: Moments) -> Array:
    """z for which Φ(z) is the mean of Φ(f)."""
    return np.asarray(latent.mean[0] / np.sqrt(1 + latent.var[0]))


def _information(f: Array, trials: Array | float) -> Array:
    """Fisher's, about f, or else that of the weakest site."""
    from scipy.special import log_ndtr

    each_trial = np.exp(-(f**2) - log_ndtr(f) - log_ndtr(-f)) / (2 * math.pi)
    return np.asarray(np.maximum(trials * each_trial, 1 / WEAKEST_SITE))


def _trials(exposure: Array | float) -> Array | float:
    if (is_fraction := np.ravel(exposure) % 1 != 0).any():
        raise ValueError(
            "under a Binomial likelihood exposure must hold whole numbers of trials, but holds"
            f" {np.ravel(exposure)[is_fraction][0]:g}{_inputs.at(_inputs.first(is_fraction))}"
        )
    return exposure


def _checked(classes: Sequence[Any]) -> tuple[Any, ...]:
    labels = tuple(_inputs.labels(classes, "classes").tolist())
    if not 0 < len(set(labels)) == len(labels) <= _MOST_CLASSES:
        raise ValueError(
            f"Multiclass takes from 1 to {_MOST_CLASSES} distinct classes, not {len(labels)}"
            f" labels of which {len(set(labels))} are distinct"
        )
    return labels
