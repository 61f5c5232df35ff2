"""What the models ask of inference: the latent function, given data."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from .._solvers import Connection, Solver
from .._types import Array, Indices
from .group import Group
from .model import Model
from .observations import Observations


class Stage(NamedTuple):
    """What it takes to make a factor again, on any machine."""

    jitter: float
    solver: Solver


class Latent(ABC):
    """The distribution of the latent function. A prior's is that given no data.

    Queries Q (m, d) are checked. Every result is a new array with a last axis for the t targets,
    in the targets' own units. A `component` is the index of a summand of the kernel.
    """

    model: Model
    observed: Observations
    #: Points whose values are still to come. They shrink the variance, and leave the mean.
    pending: Observations | None
    #: The sets of targets that share a factor, under `model`.
    groups: list[Group]

    @abstractmethod
    def log_evidence(self, restricted: bool = False) -> float:
        """The log marginal likelihood; if `restricted`, with any trend integrated out."""

    @abstractmethod
    def gradient(self, restricted: bool = False) -> Array:
        """Of `log_evidence`, by each of the model's transformed hyperparameters."""

    @abstractmethod
    def updated(self, data: Observations, client: Connection | None) -> Latent:
        """Given more observations, which take the place of pending points, or more of those."""

    @abstractmethod
    def log_density(self, data: Observations, client: Connection | None) -> float:
        """The joint predictive density of new observations."""

    @abstractmethod
    def predict(
        self, Q: Array, component: int | None, include_noise: bool, client: Connection | None
    ) -> tuple[Array, Array]:
        """The mean and the variance, each (m, t)."""

    @abstractmethod
    def mean(self, Q: Array, component: int | None, client: Connection | None) -> Array:
        """(m, t)."""

    @abstractmethod
    def covariance(self, Q: Array, Q2: Array | None, include_noise: bool) -> Array:
        """(m, k, t). Without Q2 it is symmetric, and can be factored."""

    @abstractmethod
    def draw(
        self,
        Q: Array,
        count: int,
        rng: np.random.Generator,
        method: str,
        include_noise: bool,
        y_var: Array | None,
    ) -> Array:
        """(count, m, t), as `GP.sample` defines them."""

    @abstractmethod
    def pathwise_groups(self, size: int, rng: np.random.Generator) -> list[tuple[Group, Indices]]:
        """For whole functions: each group that some are to be drawn from, and which ones."""

    @abstractmethod
    def leave_one_out(self) -> tuple[Array, Array]:
        """The mean and the variance, each (n, t), of each observation given the others."""

    @abstractmethod
    def explain(self, Q: Array) -> tuple[Array, ...]:
        """The fields of an `Explanation`. The weights are (m, n) if the targets share them."""

    @abstractmethod
    def input_gradients(self, Q: Array) -> tuple[Array, Array]:
        """By each query, of the mean and of the variance, each (m, d, t)."""

    @abstractmethod
    def alpha(self) -> Array:
        """(n, t): K⁻¹(y - mean)."""

    @abstractmethod
    def trend(self) -> tuple[Array, Array] | None:
        """The coefficients (p, t) and their covariance (p, p, t), if the mean is estimated."""

    def cross_covariance(self, Q: Array, Q2: Array | None, include_noise: bool) -> Array:
        """(m, t, k, t): `covariance`, between the targets too. By default they are independent."""
        own = self.covariance(Q, Q2, include_noise)
        m, k, t = own.shape
        C = np.zeros((m, t, k, t))
        np.einsum("itjt->ijt", C)[...] = own
        return C

    def joined(self, data: Observations) -> tuple[Observations, Observations | None]:
        """The observed and the pending points of `updated`."""
        if data.Y.shape[1]:
            return self.observed.joined(data), self._still_pending(data)
        pending = self.pending.joined(data) if self.pending else data
        return self.observed, pending if len(pending.X) else None

    def _still_pending(self, data: Observations) -> Observations | None:
        left = self.pending and self.pending.without(data.X)
        return left if left and len(left.X) else None

    def all_points(self) -> Observations:
        """The observed and then the pending ones, whose values are not to be used."""
        observed, pending = self.observed, self.pending
        return observed._replace(Y=observed.Y[:, :0]).joined(pending) if pending else observed

    def stages(self) -> list[Stage]:
        """For each group, that of the observed points, and then of all if some are pending."""
        return [
            Stage(each.factor.jitter, each.factor.plan.solver)
            for group in self.groups
            for each in (group.observed, group.with_pending)[: 1 + (self.pending is not None)]
        ]
