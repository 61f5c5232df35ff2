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
        self._model = model.for_data(data).caching()
        self._prepared = Prepared(self._model, data)
        # One evaluation refuses what no theta would mend, such as a kernel for other columns.
        with suppress(ConvergenceError):
            self._prepared.under(self._model)

    def __call__(self, theta: ArrayLike) -> float:
        """Return the log density, which is minus infinity for an impossible `theta`."""
        return self._at(self._checked(theta), False)[0]

    def value_and_gradient(self, theta: ArrayLike) -> tuple[float, Array]:
        """Return the log density and its gradient, which is zero for an impossible `theta`."""
        checked = self._checked(theta)
        value, gradient = self._at(checked, True)
        return value, np.zeros(len(checked)) if gradient is None else gradient

    def __reduce__(self) -> tuple[Any, ...]:
        return LogPosterior, self._given

    def _checked(self, theta: ArrayLike) -> Array:
        array = np.asarray(theta, float)
        if array.shape != (len(self._model.vector),):
            raise ValueError(
                f"theta has shape {array.shape}, but the parameters are {self._model.names()}"
            )
        return array

    def _at(self, theta: Array, with_gradient: bool) -> tuple[float, Array | None]:
        vector, gradient = self._model.vector, None
        if not (prior := vector.log_prior(theta)) > -math.inf:
            return -math.inf, None
        try:
            with np.errstate(all="ignore"):
                values = vector.values_at(vector.untransformed(theta))
                latent = self._prepared.renewed(values).at(values)
                evidence, scales = evidence_of(latent, self._restricted), latent.scales()
                value = prior + evidence.value(scales)
                if with_gradient:
                    gradient = vector.pull_back(evidence.derivatives(scales, False)[0])
                    gradient += vector.prior_derivatives(theta, *vector.transformed_support)[1]
        except (ConvergenceError, ValueError) as error:  # an overflow, or an indefinite matrix
            if raised_by_user(error):
                raise
            return -math.inf, None
        is_finite = math.isfinite(value) and (gradient is None or np.isfinite(gradient).all())
        return (value, gradient) if is_finite else (-math.inf, None)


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
