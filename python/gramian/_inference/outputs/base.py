"""What the forms of inference for correlated outputs have in common."""

from __future__ import annotations

from abc import abstractmethod
from typing import NoReturn

import numpy as np

from ... import _memory
from ..._solvers import Connection
from ..._types import Array
from ..gaussian import Gaussian
from ..latent import Latent, Stage
from ..means import known_mean, known_mean_gradients
from ..model import Model
from ..observations import Observations


class Correlated(Latent):
    """The known mean and the noise of new observations are added here, to a subclass's results."""

    #: The models of one target that it rests on.
    inner: list[Gaussian]

    def __init__(self, model: Model, observed: Observations, pending: Observations | None) -> None:
        self.model, self.observed, self.pending = model, observed, pending
        self.t: int = observed.Y.shape[1]
        self.noise = model.output_noises(self.t)

    # What a subclass gives: the methods of `Latent`, without those

    @abstractmethod
    def _predict(
        self, Q: Array, component: int | None, client: Connection | None
    ) -> tuple[Array, Array]: ...

    @abstractmethod
    def _mean(self, Q: Array, component: int | None, client: Connection | None) -> Array: ...

    @abstractmethod
    def _covariance(self, Q: Array, Q2: Array | None) -> Array: ...

    @abstractmethod
    def _cross_covariance(self, Q: Array, Q2: Array | None) -> Array: ...

    @abstractmethod
    def _draw(self, Q: Array, count: int, rng: np.random.Generator, method: str) -> Array: ...

    @abstractmethod
    def _input_gradients(self, Q: Array) -> tuple[Array, Array]: ...

    @abstractmethod
    def _gradient(self, restricted: bool) -> Array:
        """It ends with each output's log noise."""

    def centred(self, data: Observations) -> Observations:
        """The data less the known mean."""
        return data._replace(Y=data.Y - self._known_mean(data.X)) if data.Y.size else data

    def _known_mean(self, X: Array, component: int | None = None) -> Array | float:
        return known_mean(self.model.mean, X, self.t) if component is None else 0.0

    def gradient(self, restricted: bool = False) -> Array:
        found, t = self._gradient(restricted), self.t
        return found if self.model.noises else np.append(found[:-t], found[-t:].sum())

    def predict(
        self, Q: Array, component: int | None, include_noise: bool, client: Connection | None
    ) -> tuple[Array, Array]:
        mean, var = self._predict(Q, component, client)
        return mean + self._known_mean(Q, component), var + include_noise * self.noise

    def mean(self, Q: Array, component: int | None, client: Connection | None) -> Array:
        return self._mean(Q, component, client) + self._known_mean(Q, component)

    def covariance(self, Q: Array, Q2: Array | None, include_noise: bool) -> Array:
        _memory.require(3 * self.t * len(Q) * len(Q if Q2 is None else Q2), "this covariance")
        C = self._covariance(Q, Q2)
        if include_noise:
            np.einsum("iit->it", C)[...] += self.noise
        return C

    def cross_covariance(self, Q: Array, Q2: Array | None, include_noise: bool) -> Array:
        C = self._cross_covariance(Q, Q2)
        if include_noise:
            np.einsum("itit->it", C)[...] += self.noise
        return C

    def draw(
        self,
        Q: Array,
        count: int,
        rng: np.random.Generator,
        method: str,
        include_noise: bool,
        y_var: Array | None,
    ) -> Array:
        draws = self._draw(Q, count, rng, method) + self._known_mean(Q)
        if include_noise or y_var is not None:
            known = 0.0 if y_var is None else y_var if y_var.ndim > 1 else y_var[:, None]
            draws += np.sqrt(include_noise * self.noise + known) * rng.standard_normal(draws.shape)
        return draws

    def input_gradients(self, Q: Array) -> tuple[Array, Array]:
        d_mean, d_var = self._input_gradients(Q)
        if callable(self.model.mean):
            d_mean = d_mean + known_mean_gradients(self.model.mean, Q)
        return d_mean, d_var

    def stages(self) -> list[Stage]:
        return [stage for each in self.inner for stage in each.stages()]

    def pathwise_groups(self, size: int, rng: np.random.Generator) -> NoReturn:
        raise NotImplementedError("sample_functions cannot serve an Outputs kernel. Use sample")

    def explain(self, Q: Array) -> NoReturn:
        raise NotImplementedError(
            "explain cannot serve an Outputs kernel, under which each output weighs the others"
        )
