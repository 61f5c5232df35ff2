"""What the methods of a model return."""

from dataclasses import dataclass

import numpy as np

from .. import _inputs
from .._inference.latent import Latent
from .._inference.predictions import Prediction as Prediction  # where old pickles look for it
from .._types import Array
from .._value import Record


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
        that have factors of their own. Under `Outputs` it is (m, n, t, t): how much each output
        at a training point counts for each output at a query.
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


def shaped(values: Array, latent: Latent) -> Array:
    """A finite result as users get it: without the targets' axis if y had none."""
    _inputs.representable(values)
    return values.squeeze(-1) if latent.observed.flat else values


def finished(prediction: Prediction, latent: Latent, is_finite: bool = True) -> Prediction:
    """A new prediction as users get it. Only a response may have moments that are not finite."""
    if is_finite:
        _inputs.representable(prediction.mean), _inputs.representable(prediction.var)
    if latent.observed.flat:
        prediction.mean, prediction.var = prediction.mean[:, 0], prediction.var[:, 0]
    return prediction
