"""What the methods of a model return."""

from dataclasses import dataclass, field

import numpy as np

from .. import _inputs
from .._inference.latent import Latent
from .._inference.mixture import Mixture
from .._isa import core
from .._types import Array
from .._value import Record


@dataclass(slots=True, eq=False)
class Prediction(Record):
    """A distribution at each of m points: normal, or from an averaged model a mixture of those.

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
        return self._ends(-NormalDist().inv_cdf((1 - level) / 2))

    def _ends(self, z: float) -> tuple[Array, Array]:
        half = z * self.std
        return self.mean - half, self.mean + half


@dataclass(slots=True, eq=False)
class MixturePrediction(Prediction):
    """A `Prediction` that keeps the moments of each member, from which its quantiles follow."""

    weights: Array = field(repr=False)
    member_means: Array = field(repr=False)
    member_vars: Array = field(repr=False)

    def _ends(self, z: float) -> tuple[Array, Array]:
        count, shape = len(self.weights), self.member_means.shape[1:]
        each = self.member_means.reshape(count, -1), self.member_vars.reshape(count, -1)
        lower, upper = core.central_intervals(self.weights, *each, z)
        return lower.reshape(shape), upper.reshape(shape)


@dataclass(frozen=True, eq=False)
class Explanation(Record):
    """Where the variance at each of m queries comes from.

    ``explained + residual + noise`` is `prior`, and ``residual + noise + trend + hyperparameters``
    is the variance. All but `weights` have the shape of that variance. For an averaged model, all
    but the last are averages over its members.

    Attributes
    ----------
    weights : ndarray, shape (m, n)
        α = K⁻¹k*: how much each training point counts for each query. It is (m, n, t) for targets
        whose known variances differ in the units of their scales.
    prior : ndarray
        k**, the squared length of the query's feature vector φ.
    explained : ndarray
        k*ᵀK⁻¹k*, the part that the data account for.
    residual : ndarray
        ‖φ - Σ αᵢφᵢ‖², the part that the weighted training points do not reach.
    noise : ndarray
        Σ σᵢ²αᵢ², the noise and jitter that the weights let through.
    trend : ndarray
        What the uncertainty of an estimated trend adds.
    hyperparameters : ndarray
        What their uncertainty adds: the variance of the members' means. Zero for one model.
    """

    weights: Array
    prior: Array
    explained: Array
    residual: Array
    noise: Array
    trend: Array
    hyperparameters: Array

    def __setstate__(self, state: dict[str, Array]) -> None:
        """A pickle of format version 1 comes from one model."""
        vars(self).update(state, hyperparameters=np.zeros_like(state["trend"]))


@dataclass(frozen=True, eq=False)
class PredictionGradient(Record):
    """The derivatives of a prediction by the query point.

    Attributes
    ----------
    d_mean, d_var : ndarray, shape (m, d), or (m, d, t) for t targets
    """

    d_mean: Array
    d_var: Array


@dataclass(frozen=True, eq=False)
class TrendEstimate(Record):
    """The generalised least-squares estimate of a trend's p coefficients.

    A column that depends on earlier ones has a coefficient of zero, with no variance.

    Attributes
    ----------
    coef : ndarray, shape (p,), or (p, t) for t targets
        For ``"linear"``, the intercept and then a slope for each column.
    cov : ndarray, shape (p, p), or (p, p, t)
    """

    coef: Array
    cov: Array


def mixed(mixture: Mixture, means: Array, variances: Array) -> Prediction:
    """The prediction of a mixture, from the `stacked` moments of its members."""
    mean, var, means, variances = (
        shaped(each, mixture) for each in (*mixture.moments(means, variances), means, variances)
    )
    return MixturePrediction(mean, var, mixture.weights.copy(), means, variances)


def shaped(values: Array, latent: Latent) -> Array:
    """A finite result as users get it: without the targets' axis if y had none."""
    _inputs.representable(values)
    return values.squeeze(-1) if latent.observed.flat else values
