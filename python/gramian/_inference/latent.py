"""What the models ask of inference: the distribution of the latent function, given data."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._isa import core
from .._solvers import Connection
from .._types import Array, Indices
from .likelihoods.base import Moments
from .model import Model
from .observations import Observations
from .planner import Planner, Stage
from .predictions import Prediction, response
from .regression import Derivatives, Regression

#: Whole functions. For queries Q it gives their values (size, m, 1, t), or if its second argument
#: is true their derivatives (size, m, d, t).
Functions: TypeAlias = Callable[[Array, bool], Array]
#: Makes so many `Functions` for a regression whose targets have these scales, or none.
FunctionSource: TypeAlias = Callable[[Regression, Any, int], Functions]


class Evidence(NamedTuple):
    """A log marginal likelihood, in the form of cpp/gramian/fitting/likelihood.hpp.

    It is `constant` - Σⱼ (misfit[j] / scales[j] + degrees log 2π scales[j]) / 2, so that a search
    can find the best scale of each Gaussian target without a new factor.
    """

    constant: float
    #: Takes the targets' scales or None, and whether the average information is wanted.
    derivatives: Callable[[Array | None, bool], Derivatives]
    misfit: Array = np.empty(0)
    degrees: int = 0

    def value(self, scales: Array | None = None) -> float:
        """The log marginal likelihood at these scales, which are one by default."""
        if not len(self.misfit):
            return self.constant
        return self.constant + core.log_density(self.misfit, scales, self.degrees, 0)

    def plus(self, term: float) -> Evidence:
        """The evidence with a term that depends on no hyperparameter, such as a Jacobian."""
        return Evidence(self.constant + term, *self[1:])


class DrawRequest(NamedTuple):
    """The checked arguments of `GP.sample`. `y_var` is (m, 1) or (m, t)."""

    size: int
    rng: np.random.Generator
    method: str
    include_noise: bool
    y_var: Array | None


class Latent(ABC):
    """The distribution of the latent function. A prior's is that given no data.

    Queries Q (m, d) are checked. Every result is a new array with a last axis for the t targets,
    in the targets' units. A `component` is the index of a summand of the kernel.
    """

    model: Model
    observed: Observations
    #: Points whose values are still to come. They shrink the variance, and leave the mean.
    pending: Observations | None = None

    @abstractmethod
    def regressions(self) -> list[tuple[Regression, Array | None]]:
        """Each regression that the distribution rests on, with the scales of its targets."""

    def stages(self) -> list[Stage]:
        """What a `Planner` needs to make each of the factors again."""
        factors = (regression.factor for regression, _ in self.regressions())
        return [Stage(factor.jitter, factor.plan.solver) for factor in factors]

    def members(self) -> tuple[Sequence[Latent], Array]:
        """The distributions that this one averages, and their weights; or else this one alone."""
        return [self], np.ones(1)

    # The evidence

    @abstractmethod
    def evidence(self, restricted: bool) -> Evidence:
        """The marginal likelihood; if `restricted`, with any trend integrated out.

        Its derivatives leave out the mean's parameters, which `evidence_of` adds.
        """

    def log_evidence(self, restricted: bool = False) -> float:
        """The value of the `evidence`."""
        return self.evidence(restricted).value(self.scales())

    def scales(self) -> Array | None:
        """The model's scales as an array."""
        return None if self.model.scales is None else np.array(self.model.scales)

    @abstractmethod
    def data_gradients(self, restricted: bool) -> tuple[Array, Array]:
        """The derivatives of `log_evidence` by y (n, t), and by y_var.

        The second is (n, t), or is (n, 1) for a y_var that is common to the targets.
        """

    @abstractmethod
    def alpha(self) -> Array:
        """(n, t): K⁻¹(y - mean), which is the derivative of `log_evidence` by the mean."""

    @abstractmethod
    def trend(self) -> tuple[Array, Array] | None:
        """The coefficients (p, t) and their covariance (p, p, t), if the mean is estimated."""

    # More data

    @abstractmethod
    def updated(self, data: Observations, planner: Planner) -> Latent:
        """The distribution given more observations."""

    def supposing(self, data: Observations, planner: Planner) -> Latent:
        """The distribution if observations at these points showed the function to be `data.Y`."""
        return self.updated(data, planner)

    @abstractmethod
    def log_density(self, data: Observations, planner: Planner) -> float:
        """The joint predictive density of new observations."""

    # The function at queries

    @abstractmethod
    def predict(
        self, Q: Array, component: int | None, include_noise: bool, client: Connection | None
    ) -> Prediction:
        """The distribution at each query."""

    @abstractmethod
    def mean(self, Q: Array, component: int | None, client: Connection | None) -> Array:
        """(m, t): the mean of `predict`."""

    @abstractmethod
    def covariance(self, Q: Array, Q2: Array | None, include_noise: bool) -> Array:
        """(m, k, t), within each target. Without Q2 it is symmetric, and can be factored."""

    def cross_covariance(self, Q: Array, Q2: Array | None, include_noise: bool) -> Array:
        """(m, t, k, t): `covariance`, between the targets too. By default they are independent."""
        within = self.covariance(Q, Q2, include_noise)
        m, k, t = within.shape
        C = np.zeros((m, t, k, t))
        np.einsum("itjt->ijt", C)[...] = within
        return C

    @abstractmethod
    def draw(self, Q: Array, request: DrawRequest) -> Array:
        """(size, m, t), as `GP.sample` defines them."""

    @abstractmethod
    def functions(self, size: int, rng: np.random.Generator, source: FunctionSource) -> Functions:
        """Whole functions, composed of those that the `source` draws for its regressions."""

    @abstractmethod
    def explain(self, Q: Array) -> tuple[Array, ...]:
        """The fields of an `Explanation`."""

    @abstractmethod
    def input_gradients(self, Q: Array) -> tuple[Array, Array]:
        """The derivatives of the mean and of the variance by each query, each (m, d, t)."""

    def untransformed(self, keeps_kernel: bool) -> Latent:
        """The function on the scale on which the process models it.

        Of an average, only members with the transform of `model` remain, and if it `keeps_kernel`
        only those that have its kernel too.
        """
        return self

    # Observations

    def moments(self, Q: Array) -> Moments:
        """The latent processes as the likelihood sees them, so with any noise that is normal."""
        prediction = self.predict(Q, None, True, None)
        return Moments(prediction.mean[None], prediction.var[None])

    @abstractmethod
    def cavities(self) -> Moments:
        """The `moments` of each observation, given all the others."""

    def site_precisions(self) -> Array:
        """(n, t): the precision of each observation's site, under a likelihood that has sites."""
        raise NotImplementedError

    def response(self, Q: Array, exposure: Array | float) -> Prediction:
        """The distribution of a new observation at each query."""
        mean, var, _ = self.moments(Q)
        moments = Moments(mean, var, np.reshape(exposure, (-1, 1)))
        return response(self.model.likelihood, self.model.noise.value, moments)

    def leave_one_out(self, rows: Indices | slice) -> Prediction:
        """The distribution of each of these observations, given all the others."""
        mean, var, _ = self.cavities()
        exposure = np.broadcast_to(self.observed.exposure, len(self.observed.X))[rows, None]
        moments = Moments(mean[:, rows], var[:, rows], exposure)
        return response(self.model.likelihood, self.model.noise.value, moments)


class Wrapper(Latent):
    """A distribution that describes the data as an `inner` one does, and may predict otherwise."""

    inner: Latent

    def regressions(self) -> list[tuple[Regression, Array | None]]:
        return self.inner.regressions()

    def evidence(self, restricted: bool) -> Evidence:
        return self.inner.evidence(restricted)

    def data_gradients(self, restricted: bool) -> tuple[Array, Array]:
        return self.inner.data_gradients(restricted)

    def alpha(self) -> Array:
        return self.inner.alpha()

    def trend(self) -> tuple[Array, Array] | None:
        return self.inner.trend()

    def explain(self, Q: Array) -> tuple[Array, ...]:
        return self.inner.explain(Q)

    def cavities(self) -> Moments:
        return self.inner.cavities()

    def site_precisions(self) -> Array:
        return self.inner.site_precisions()


def with_errors(draws: Array, variances: Array | None, rng: np.random.Generator) -> Array:
    """Draws (count, m, t), to which independent normal errors of any such variances are added."""
    if variances is not None:
        draws += np.sqrt(variances) * rng.standard_normal(draws.shape)
    return draws
