"""The density that outside samplers explore."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from .._errors import ConvergenceError, raised_by_user
from .._inference.likelihoods import GAUSSIAN
from .._inference.model import Model
from .._inference.noise import NoiseVariances
from .._inference.observations import Observations
from .._inference.prepared import Prepared, evidence_of
from .._types import Array, ArrayLike


class LogPosterior:
    """The log density of `theta` given some data, up to a constant: see `GP.log_posterior`.

    It can be pickled, and shared between threads.
    """

    def __init__(self, model: Model, data: Observations, restricted: bool) -> None:
        if not isinstance(model.noise, NoiseVariances):
            model, data = _from_version_2(model, data)
        self._given, self._restricted = (model, data, restricted), restricted
        self._prepared = prepared_for_samplers(model, data)
        self._model = self._prepared.model

    def __call__(self, theta: ArrayLike) -> float:
        """Return the log density, which is minus infinity for an impossible `theta`."""
        theta = self._checked(theta)
        if (prior := self._model.vector.log_prior(theta)) > -math.inf and (
            results := likelihood_at(self._prepared, theta, self._restricted)
        ):
            return prior + float(results[0])
        return -math.inf

    def value_and_gradient(self, theta: ArrayLike) -> tuple[float, Array]:
        """Return the log density and its gradient, which is zero for an impossible `theta`."""
        theta, vector = self._checked(theta), self._model.vector
        if (prior := vector.log_prior(theta)) > -math.inf and (
            results := likelihood_at(self._prepared, theta, self._restricted, by_theta=True)
        ):
            gradient = results[1] + vector.prior_derivatives(theta, *vector.transformed_support)[1]
            if np.isfinite(gradient).all():
                return prior + float(results[0]), gradient
        return -math.inf, np.zeros(len(theta))

    def __reduce__(self) -> tuple[Any, ...]:
        return LogPosterior, self._given

    def _checked(self, theta: ArrayLike) -> Array:
        array = np.asarray(theta, float)
        require_theta_shape(self._model, array.shape)
        return array


def prepared_for_samplers(model: Model, data: Observations) -> Prepared:
    """The data, ready for `likelihood_at`, which takes any error for an impossible `theta`.

    So one evaluation here refuses what no `theta` would mend, such as a kernel for other columns.
    """
    prepared = Prepared(model.for_data(data).caching(), data)
    with suppress(ConvergenceError):
        prepared.under(prepared.model)
    return prepared


def require_theta_shape(model: Model, shape: tuple[int, ...]) -> None:
    """Refuse a `theta` that does not have one number for each free parameter."""
    if shape != (len(model.vector),):
        raise ValueError(f"theta has shape {shape}, but the parameters are {model.names()}")


def likelihood_at(
    prepared: Prepared,
    theta: Array,
    restricted: bool,
    data: Observations | None = None,
    by_theta: bool = False,
    by_y: bool = False,
    by_y_var: bool = False,
) -> list[Any] | None:
    """The log likelihood, and then the derivatives that are asked for; None if it is impossible.

    The `data` are other values at the prepared points.
    """
    model, vector = prepared.model, prepared.model.vector
    if not vector.allows(theta):
        return None
    try:
        with np.errstate(all="ignore"):
            values = vector.values_at(vector.untransformed(theta))
            latent = prepared.renewed(values).at(values, data=data)
            evidence, scales = evidence_of(latent, restricted), latent.scales()
            results: list[Any] = [evidence.value(scales)]
            if by_theta:
                results.append(vector.pull_back(evidence.derivatives(scales, False)[0]))
            if by_y_var or (by_y and not (model.likelihood.is_gaussian and not model.transform)):
                y_slopes, variance_slopes = latent.data_gradients(restricted)
                if latent.observed.y_var.ndim == 1:
                    variance_slopes = variance_slopes.sum(axis=1)
                results += [y_slopes] * by_y + [variance_slopes] * by_y_var
            elif by_y:
                results.append(-latent.alpha())
    except (ConvergenceError, ValueError) as error:  # an overflow, or an indefinite matrix
        if raised_by_user(error):
            raise
        return None
    is_finite = math.isfinite(results[0]) and all(np.isfinite(r).all() for r in results[1:])
    return results if is_finite else None


def _from_version_2(model: Any, data: Observations) -> tuple[Model, Observations]:
    """The model and data of a pickle of format version 2, whose fields were these in this order.

    The model had one noise or None, a likelihood or None, and any outputs' noises in the place of
    the transform. The data had the logarithm of the exposure.
    """
    variances = model.transform or (model.noise and (model.noise,)) or ()
    noise, likelihood = (
        NoiseVariances(variances, bool(model.transform)),
        model.likelihood or GAUSSIAN,
    )
    exposure = np.exp(data.exposure) if np.ndim(data.exposure) else 1.0
    model = replace(model, noise=noise, likelihood=likelihood, transform=None)
    return model, data._replace(exposure=exposure)
