"""Correlated outputs as a mixture of independent targets. See `rotation` for the symbols."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..._matrices import product
from ..._types import Array
from ..latent import Evidence, Latent
from ..likelihoods.base import Moments
from ..mixed import Mixed
from ..model import Model
from ..observations import Observations
from ..planner import Planner
from ..regression import Derivatives
from .rotation import Rotation
from .stacked import StackedProblem, with_common_noise


def is_complete(data: Observations) -> bool:
    """Whether the data have neither gaps nor known variances."""
    return not data.y_var.any() and not np.isnan(data.Y).any()


class Rotated(Mixed):
    """A regression on n points for each of the rotated outputs."""

    def __init__(
        self, model: Model, observed: Observations, parts: Sequence[Latent], rotation: Rotation
    ) -> None:
        super().__init__(model, observed, parts, rotation.inverse)
        self._rotation = rotation

    def _stacked(self, data: Observations, planner: Planner) -> Latent:
        """The distribution given these data in the stacked form, which takes gaps and y_var."""
        return StackedProblem(self.model, data, planner).at(self.model)

    def evidence(self, restricted: bool) -> Evidence:
        parts = [part.evidence(restricted) for part in self.parts]
        regressions = [regression for regression, _ in self.regressions()]

        def derivatives(scales: Array | None, with_information: bool) -> Derivatives:
            scale = 1.0 if scales is None else scales[0]
            by_output = self._rotation.derivatives(regressions, scale, restricted, with_information)
            return with_common_noise(by_output, self.model, len(parts))

        constant = sum(part.constant for part in parts) + parts[0].degrees * self._rotation.logdet
        misfit = np.sum([part.misfit for part in parts], axis=0)
        return Evidence(constant, derivatives, misfit, sum(part.degrees for part in parts))

    def data_gradients(self, restricted: bool) -> tuple[Array, Array]:
        """The derivative by a variance is half of alpha squared, less a diagonal of an inverse."""
        alpha, T = self.alpha(), self._rotation.T
        inverse = [
            part.alpha() ** 2 - 2 * part.data_gradients(restricted)[1] for part in self.parts
        ]
        return -alpha, (alpha**2 - product(np.hstack(inverse), np.square(T.T))) / 2

    def alpha(self) -> Array:
        return product(np.hstack([part.alpha() for part in self.parts]), self._rotation.T.T)

    def updated(self, data: Observations, planner: Planner) -> Latent:
        joined = self.observed.joined(data)
        if not is_complete(data):
            return self._stacked(joined, planner)
        pairs = zip(self.parts, self._rotation.rotated(data), strict=True)
        parts = [part.updated(target, planner) for part, target in pairs]
        return Rotated(self.model, joined, parts, self._rotation)

    def log_density(self, data: Observations, planner: Planner) -> float:
        if not is_complete(data):
            return self._stacked(self.observed, planner).log_density(data, planner)
        pairs = zip(self.parts, self._rotation.rotated(data), strict=True)
        total = sum(part.log_density(target, planner) for part, target in pairs)
        return total + len(data.X) * self._rotation.logdet

    def explain(self, Q: Array) -> tuple[Array, ...]:
        weights, *variances = super().explain(Q)
        between = self._rotation.T.T[:, :, None] * self._rotation.inverse[:, None]
        return np.tensordot(weights, between, 1), *variances

    def cavities(self) -> Moments:
        """Each value is left out alone, so the other outputs at its point help to predict it."""
        variances = np.hstack([part.cavities().var[0] for part in self.parts])
        with np.errstate(divide="ignore"):  # a value of no variance is predicted exactly
            var = 1 / np.einsum("ij,sj->is", 1 / variances, np.square(self._rotation.T))
        return Moments((self.observed.Y - self.alpha() * var)[None], var[None])
