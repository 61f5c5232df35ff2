"""What inference asks of a likelihood."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ... import _inputs
from ..._isa import core
from ..._kernels import Kernel
from ..._kernels.ranges import Range
from ..._parameters import LARGEST, SMALLEST, Fixed, Hyperparameter, Param, positive
from ..._types import Array, ArrayLike
from ..._value import Value
from ..observations import Observations
from ..sites import Marginals, Sites, Update

_BISECTIONS = 64
#: A ceiling on a log-normal quantity is never nearer than this to the mean of its logarithm.
LEAST_HEADROOM = 3.0

_Self = TypeVar("_Self", bound="Likelihood")


class Moments(NamedTuple):
    """The latent processes at some points. Each array is (processes, m, t)."""

    mean: Array
    var: Array
    #: What the mean of a count is multiplied by, or the number of trials. It broadcasts to (m, t).
    exposure: Array | float = 1.0


class Scalar(NamedTuple):
    """A positive parameter of a likelihood. A user may give a number, which is held, or a `Param`.

    If the user gives neither, it is held at its default until a fit frees it.
    """

    name: str
    default: float
    search_range: Range
    #: The least and the greatest value that a user may give.
    limits: tuple[float, float]

    def checked(self, given: float | Param | None) -> float | Param | None:
        """The user's argument, as it is kept."""
        if given is None:
            return None
        value = positive(given, self.name, zero_allowed=self.limits[0] == 0).value
        _inputs.number(value, self.name, *self.limits)
        return given if isinstance(given, Param) else value


class Likelihood(Value, abstract=True):
    """The distribution of an observation, given the latent function. Its methods serve the models.

    Below, `noise` is the model's: a float, or an array with an entry for each row in the methods
    that take data, and for each target in those that take moments. A likelihood either `uses_noise`
    itself, or leaves it to be a nugget of the latent function.
    """

    #: The core's rule for the update of its sites.
    family: core.Family
    #: Whether the errors are Gaussian, so that inference is exact and needs no sites.
    is_gaussian = False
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
    #: Whether an observation is a whole number.
    is_discrete = False
    #: The likelihood's parameters besides those of its `kernel`.
    scalars: tuple[Scalar, ...] = ()
    #: The checked argument for each of the `scalars`.
    _given: tuple[float | Param | None, ...] = ()

    def hyperparameters(self) -> list[Hyperparameter]:
        """The `scalars`, held ones too, followed by the hyperparameters of the `kernel`."""
        values = zip(self._scalar_values(), self._given, strict=True)
        scalars = [
            Hyperparameter(value, given if isinstance(given, Param) else Fixed(value))
            for value, given in values
        ]
        return scalars + (self.kernel.hyperparameters() if self.kernel else [])

    def labels(self) -> list[str]:
        """A readable name for each of the `hyperparameters`."""
        names = [scalar.name for scalar in self.scalars]
        return names + (self.kernel.labels() if self.kernel else [])

    def with_values(self: _Self, values: Array) -> _Self:
        """The same likelihood with new, unchecked numbers for all its `hyperparameters`."""
        if len(values) == 0:
            return self
        count = len(self.scalars)
        given = tuple(
            argument.changed(value=value / argument.factor)
            if isinstance(argument, Param)
            else argument
            for argument, value in zip(self._given, values[:count].tolist(), strict=True)
        )
        return self._changed(
            _given=given, kernel=self.kernel and self.kernel.with_values(values[count:])
        )

    def with_kernel(self: _Self, kernel: Kernel) -> _Self:
        """The same likelihood with another `kernel`."""
        return self._changed(kernel=kernel)

    def scalar_ranges(self, data: Observations) -> list[Range]:
        """Where a fit to these data searches for the logarithm of each of the `scalars`."""
        return [scalar.search_range for scalar in self.scalars]

    def for_fit(self: _Self, data: Observations, has_noise: bool) -> _Self:
        """The likelihood of a fit to these data, in which scalars that were left out are free."""
        given = tuple(
            Param(math.exp(scalar.search_range.smooth)) if argument is None else argument
            for scalar, argument in zip(self.scalars, self._given, strict=True)
        )
        return self._changed(_given=given) if None in self._given else self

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

    def for_offset(self, ratio: float) -> Likelihood:
        """The likelihood whose trend can cancel an offset of so many times the kernel's spread."""
        return self

    def calibrated(self, data: Observations, cavities: Callable[[], Moments]) -> Likelihood:
        """The likelihood with what its responses learn from a fit. Its sites are unaffected."""
        return self

    def initial_sites(self, data: Observations, noise: Array | float) -> Sites:
        """Where the iteration starts, for one target."""
        raise NotImplementedError

    def update(
        self, data: Observations, noise: Array | float, marginals: list[Marginals]
    ) -> Update:
        """The sites that these marginals call for."""
        factors = [process.regression.factor for process in marginals]
        arrays = [process.arrays() for process in marginals]
        for rows, factor in zip(arrays, factors, strict=True) if self.is_variational else ():
            rows.append(factor.unexplained_variances() + np.zeros(len(data.Y)))
        prior_variances: Array | float = 0.0
        if self.kernel is not None:
            X = factors[0].X
            prior_variances = factors[0].kernel.compiled(X.shape[1]).diagonal(X)
        count = len(self.scalars)
        values, precisions, correction, by_noise, noise_information, *by_scalar = core.update_sites(
            self.family,
            self._scalar_values()[0] if count else 0.0,
            data.Y,
            data.exposure,
            noise,
            prior_variances,
            np.array(arrays).swapaxes(0, 1),
        )
        gradient, information = np.repeat(np.array(by_scalar)[:, None], count, axis=1)
        update = Update(Sites(values, precisions), correction, 0.0, 0.0, gradient, information)
        if not self.uses_noise:
            return update
        return update._replace(by_noise=by_noise[0], noise_information=noise_information[0])

    def site_inflation(self, function: Marginals, noise: Array | float) -> float:
        """What multiplies the variances of the function's settled sites, for its predictions."""
        return 1.0

    def expected_site_variance(self, latent: Moments, noise: Array | float) -> Array:
        """(m, t): about that of an observation which is still to be made."""
        raise NotImplementedError

    def response_moments(self, latent: Moments, noise: Array | float) -> tuple[Array, Array]:
        """The mean and variance (m, t) of a new observation."""
        raise NotImplementedError

    def response_cdf(self, latent: Moments, noise: Array | float, y: Array) -> Array:
        """(m, t): the probability that a new observation is at most y, which is (m, t)."""
        raise NotImplementedError

    def response_quantile(self, latent: Moments, noise: Array | float, probability: float) -> Array:
        """(m, t): of a new observation."""
        raise NotImplementedError

    def draw_errors(self, latent: Array, noise: Array | float, rng: np.random.Generator) -> Array:
        """Observations less the function, given draws (processes, ...), if it `uses_noise`."""
        raise NotImplementedError

    def _arguments(self) -> dict[str, Any]:
        return {scalar.name: given for scalar, given in zip(self.scalars, self._given, strict=True)}

    def _scalar_values(self) -> list[float]:
        values = []
        for scalar, given in zip(self.scalars, self._given, strict=True):
            given = given.value * given.factor if isinstance(given, Param) else given
            values.append(scalar.default if given is None else given)
        return values

    def _changed(self: _Self, **attributes: Any) -> _Self:
        """An unchecked copy with these attributes."""
        copy = object.__new__(type(self))
        vars(copy).update(vars(self), **attributes)
        return copy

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


def log_normal_moment(mean: Array, var: Array, order: int, ceiling: float | None) -> Array:
    """log E[exp(order · f)] for a normal f, given that exp(f) stays below the ceiling.

    Where data bound f only from above, its variance is large, and the normal approximation has an
    upper tail that the data rule out. That tail would dominate the moment. The ceiling rises with
    the median, so that it never cuts off a rise that the model does predict.
    """
    from scipy.special import log_ndtr

    whole = order * mean + order**2 * var / 2
    if ceiling is None:
        return whole
    deviation = np.sqrt(np.maximum(var, 1e-100))
    z = np.maximum(math.log(ceiling) - mean, LEAST_HEADROOM) / deviation
    return np.asarray(whole + log_ndtr(z - order * deviation) - log_ndtr(z))


def optional_positive(value: float | None, name: str) -> float | None:
    """A checked argument that is a positive number, or None."""
    return None if value is None else _inputs.number(value, name, SMALLEST, LARGEST)
