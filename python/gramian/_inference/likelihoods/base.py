"""What inference asks of a likelihood."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ... import _inputs
from ..._kernels import Kernel
from ..._types import Array, ArrayLike
from ..._value import Value
from ..observations import Observations
from ..sites import Marginals, Sites, Update

_BISECTIONS = 64


class Moments(NamedTuple):
    """The latent processes at some points. Each array is (processes, m, t)."""

    mean: Array
    var: Array


class Likelihood(Value, ABC, abstract=True):
    """The distribution of an observation, given the latent function. Its methods serve the models.

    Below, `noise` is the model's. A likelihood either `uses_noise` itself, or leaves it to be a
    nugget of the latent function.
    """

    #: Whether y is a measurement in the units of the latent function, with an error of its own.
    uses_noise = False
    #: Whether `fit` estimates a noise that the user left out.
    fits_noise = True
    #: Whether its evidence is a lower bound, which the sites maximise.
    is_variational = False
    #: Whether it takes ``exposure=``.
    takes_exposure = False
    #: The prior deviation of each of a trend's terms. A flat prior would leave the posterior
    #: improper for one class alone, or counts that are all zero.
    trend_deviation = math.inf
    #: That of a second latent process, of mean zero, if there is one.
    kernel: Kernel | None = None

    @property
    def targets(self) -> int | None:
        """How many latent functions it has, if y does not say."""
        return None

    def read(self, y: ArrayLike) -> tuple[Likelihood, ArrayLike]:
        """Itself with whatever it learns from the first y, and y as numbers."""
        return self, y

    def shown(self, y: Array) -> Any:
        """The inverse of `read`."""
        return y

    def check(self, data: Observations) -> None:
        """Refuse observations that it cannot have produced."""

    def robust_weights(self, data: Observations) -> Array | None:
        """(n, 1): in place of the data's own, if it may take some values for gross errors."""
        return None

    def for_data(self, data: Observations) -> Likelihood:
        """Itself for these columns, with whatever it derives from the first points."""
        return self

    def with_kernel(self, kernel: Kernel) -> Likelihood:
        """The same, with another `kernel`."""
        raise NotImplementedError

    @abstractmethod
    def initial_sites(self, data: Observations, noise: float) -> Sites:
        """Where the iteration starts, for one target."""

    @abstractmethod
    def update(self, data: Observations, noise: float, marginals: list[Marginals]) -> Update:
        """The sites that these marginals call for."""

    @abstractmethod
    def expected_site_variance(self, latent: Moments, noise: float) -> Array:
        """(m, t): about that of an observation which is still to be made."""

    @abstractmethod
    def response_moments(self, latent: Moments, noise: float) -> tuple[Array, Array]:
        """The mean and variance (m, t) of a new observation."""

    @abstractmethod
    def response_quantile(self, latent: Moments, noise: float, probability: float) -> Array:
        """(m, t): of a new observation."""

    def draw_errors(self, latent: Array, noise: float, rng: np.random.Generator) -> Array:
        """Observations less the function, given draws (processes, ...), if it `uses_noise`."""
        raise NotImplementedError

    def _arguments(self) -> dict[str, Any]:
        return {}

    def _refuse(self, data: Observations, wrong: Any, wanted: str) -> None:
        if wrong.any():
            index = _inputs.first(wrong[:, 0] if data.flat else wrong)
            raise ValueError(
                f"under a {type(self).__name__} likelihood y must hold {wanted}, but holds"
                f" {data.Y[wrong][0]:g}{_inputs.at(index)}"
            )


def bisect(
    cdf: Callable[[Array], Array], low: Array, high: Array, probability: float, whole: bool = False
) -> Array:
    """The least x in (low, high], perhaps a `whole` one, whose `cdf` reaches the probability."""
    for _ in range(_BISECTIONS):
        middle = np.floor(low / 2 + high / 2) if whole else low / 2 + high / 2
        if not (open_ := (low < middle) & (middle < high)).any():
            break
        reached = cdf(np.where(open_, middle, high)) >= probability
        low, high = np.where(open_ & ~reached, middle, low), np.where(open_ & reached, middle, high)
    return high


def normal_nodes() -> tuple[Array, Array]:
    """Nodes and weights of the trapezoidal rule for an expectation over a standard normal."""
    nodes = np.linspace(-7, 7, 71)
    weights = np.exp(-(nodes**2) / 2)
    return nodes, weights / weights.sum()
