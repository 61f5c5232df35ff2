"""The targets' distribution, where each part has its own model, or its own average of models."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from ..._matrices import product
from ..._solvers import Connection
from ..._types import Array, Indices
from ..latent import DrawRequest, Evidence, Latent, with_errors
from ..mixed import Mixed, Separate, built
from ..model import Model
from ..observations import Observations
from ..planner import Planner
from ..predictions import Prediction, side_by_side
from ..problem import EXACT, Effort, Problem
from ..regression import Derivatives
from .components import Components
from .model import PerTargetModel

#: How many combinations of the parts' members stand for them all.
_MEMBERS = 32


def joined(model: PerTargetModel, data: Observations, parts: Sequence[Latent]) -> PerTargetLatent:
    """The distribution of these parts. It keeps the `model` if theirs are its own."""
    if any(part.model is not known for part, known in zip(parts, model.models, strict=True)):
        components, model = model.components, model.of(model.kernel, [p.model for p in parts])
        model.components = components
    return (PerTargetLatent if model.components is None else _OfComponents)(model, data, parts)


class PerTargetProblem(Problem):
    """A problem for each part."""

    def __init__(self, data: Observations, parts: Sequence[Problem]) -> None:
        self._data, self.parts = data, parts

    def at(self, model: Model, effort: Effort = EXACT) -> Latent:
        assert isinstance(model, PerTargetModel)
        parts = built(lambda j: self.parts[j].at(model.models[j], effort), len(self.parts))
        return joined(model, self._data, parts)


class PerTargetLatent(Separate):
    """Each part is a target."""

    model: PerTargetModel

    def members(self) -> tuple[Sequence[Latent], Array]:
        """A stratified sample of the combinations of the parts' members, which are too many."""
        averages = [part.members() for part in self.parts]
        if all(len(weights) == 1 for _, weights in averages):
            return super().members()
        rng, levels = np.random.default_rng(0), (np.arange(_MEMBERS) + 0.5) / _MEMBERS
        chosen = [
            [members[k] for k in np.searchsorted(np.cumsum(weights), rng.permutation(levels))]
            for members, weights in averages
        ]
        combinations = [joined(self.model, self.observed, row) for row in zip(*chosen, strict=True)]
        return combinations, np.full(_MEMBERS, 1 / _MEMBERS)

    def untransformed(self, keeps_kernel: bool) -> Latent:
        parts = [part.untransformed(keeps_kernel) for part in self.parts]
        return joined(self.model, self.observed, parts)

    def evidence(self, restricted: bool) -> Evidence:
        pairs = [(part.evidence(restricted), part.scales()) for part in self.parts]

        def derivatives(_: Array | None, with_information: bool) -> Derivatives:
            return np.concatenate([of.derivatives(scales, False)[0] for of, scales in pairs]), None

        return Evidence(sum(evidence.value(scales) for evidence, scales in pairs), derivatives)

    def _extended(self, data: Observations, extend: Callable[..., Latent]) -> list[Latent]:
        of_parts = self.model.split(data)
        return built(lambda j: extend(self.parts[j], of_parts[j]), len(self.parts))

    def updated(self, data: Observations, planner: Planner) -> Latent:
        parts = self._extended(data, lambda part, values: part.updated(values, planner))
        return joined(self.model, self.observed.joined(data), parts)

    def supposing(self, data: Observations, planner: Planner) -> Latent:
        parts = self._extended(data, lambda part, values: part.supposing(values, planner))
        is_gaussian = self.model.likelihood.is_gaussian
        observed = self.observed.joined(data) if is_gaussian else self.observed
        return joined(self.model, observed, parts)

    def log_density(self, data: Observations, planner: Planner) -> float:
        pairs = zip(self.parts, self.model.split(data), strict=True)
        return sum(part.log_density(values, planner) for part, values in pairs)

    def _combined(self, predictions: Sequence[Prediction], with_noise: bool) -> Prediction:
        return side_by_side(predictions)

    def predict(
        self, Q: Array, component: int | None, include_noise: bool, client: Connection | None
    ) -> Prediction:
        if component is not None:
            return Mixed.predict(self, Q, component, include_noise, client)
        predictions = [part.predict(Q, None, include_noise, client) for part in self.parts]
        return self._combined(predictions, include_noise)

    def response(self, Q: Array, exposure: Array | float) -> Prediction:
        return self._combined([part.response(Q, exposure) for part in self.parts], True)

    def leave_one_out(self, rows: Indices | slice) -> Prediction:
        return self._combined([part.leave_one_out(rows) for part in self.parts], True)


class _OfComponents(PerTargetLatent):
    """Each part is a component. What they leave of the targets counts as noise."""

    def __init__(self, model: PerTargetModel, data: Observations, parts: Sequence[Latent]) -> None:
        assert model.components is not None
        self._components: Components = model.components
        super().__init__(model, data, parts, model.components.loadings)

    def _known_mean(self, Q: Array, component: int | None = None) -> Array | float:
        return self._components.centre[None] if component is None else 0.0

    def _known_mean_gradients(self, Q: Array) -> Array | float:
        return 0.0

    def evidence(self, restricted: bool) -> Evidence:
        return super().evidence(restricted).plus(self._components.log_density(self.observed.Y))

    def _by_target(self, by_component: Sequence[Array]) -> Array:
        return product(np.hstack(by_component), self._components.projection.T)

    def alpha(self) -> Array:
        left = self._components.precision_weighted(self.observed.Y)
        return self._by_target([part.alpha() for part in self.parts]) + left

    def data_gradients(self, restricted: bool) -> tuple[Array, Array]:
        """Components take no y_var, so nothing depends on it."""
        by_y = self._by_target([part.data_gradients(restricted)[0] for part in self.parts])
        return by_y - self._components.precision_weighted(self.observed.Y), np.zeros(by_y.shape)

    def trend(self) -> tuple[Array, Array] | None:
        trend = super().trend()
        if trend is not None and isinstance(self.model.mean, str):
            trend[0][0] += self._components.centre
        return trend

    def log_density(self, data: Observations, planner: Planner) -> float:
        return super().log_density(data, planner) + self._components.log_density(data.Y)

    def _combined(self, predictions: Sequence[Prediction], with_noise: bool) -> Prediction:
        mean, var = self._mixed_moments((part.mean, part.var) for part in predictions)
        components = self._components
        return Prediction(mean + components.centre, var + with_noise * components.leftover)

    def covariance(self, Q: Array, Q2: Array | None, include_noise: bool) -> Array:
        C = super().covariance(Q, Q2, include_noise)
        if include_noise:
            np.einsum("iit->it", C)[...] += self._components.leftover
        return C

    def cross_covariance(self, Q: Array, Q2: Array | None, include_noise: bool) -> Array:
        C = super().cross_covariance(Q, Q2, include_noise)
        if include_noise:
            np.einsum("itit->it", C)[...] += self._components.leftover
        return C

    def draw(self, Q: Array, request: DrawRequest) -> Array:
        leftover = self._components.leftover if request.include_noise else None
        return with_errors(super().draw(Q, request), leftover, request.rng)
