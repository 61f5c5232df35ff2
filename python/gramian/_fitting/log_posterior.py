"""The density that outside samplers explore."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from .._errors import NotPositiveDefiniteError
from .._inference.choose import latent_of
from .._inference.model import Model
from .._inference.observations import Observations
from .._types import Array, ArrayLike


class LogPosterior:
    """The log density of `theta` given some data, up to a constant: see `GP.log_posterior`.

    It can be pickled, and shared between threads.
    """

    def __init__(self, model: Model, data: Observations, restricted: bool) -> None:
        self._given = replace(model), data, restricted
        model = model.for_data(data)
        self._model = replace(model, kernel=model.kernel.caching())
        # What no theta would mend, such as a kernel for other columns, is refused now.
        with suppress(NotPositiveDefiniteError):
            latent_of(self._model, data, warns=False)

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
        (_, data, restricted), vector, gradient = self._given, self._model.vector, None
        if not (value := vector.log_prior(theta)) > -math.inf:
            return -math.inf, None
        # A ValueError is an overflow, or a matrix that is not positive definite.
        with np.errstate(all="ignore"), suppress(ValueError):
            model = self._model.with_parameters(vector.untransformed(theta))
            latent = latent_of(model, data, warns=False)
            value += latent.log_evidence(restricted)
            if with_gradient:
                gradient = vector.pull_back(latent.gradient(restricted))
                gradient += vector.prior_derivatives(theta, *vector.transformed_support)[1]
            if math.isfinite(value) and (gradient is None or np.isfinite(gradient).all()):
                return value, gradient
        return -math.inf, None
