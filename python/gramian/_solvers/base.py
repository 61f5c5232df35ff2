"""What the layers above ask of a solver: a plan for some points, and then factors from it."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import numpy as np

from .._isa import core
from .._kernels import Kernel
from .._matrices import eigh
from .._types import EPS, Array, Indices
from .._value import Value
from .distributed import Connection
from .draws import PriorSampler, low_rank_sampler, matheron
from .evaluator import Evaluator
from .factor import EmptyFactor, Factor, Noise, System

_LOCAL = nullcontext()
_CLIPPING = 1e-6  # the most negative eigenvalue of a covariance that is drawn from, relatively


@cache
def _grid_sampler() -> Callable[..., PriorSampler | None]:
    """Imported on first use."""
    from .grids import grid_sampler

    return grid_sampler


class NotApplicableError(ValueError):
    """An exact solver cannot serve this problem to rounding. The default then tries the next."""


class Solver(Value, ABC, abstract=True):
    """A way to factor Gram matrices. Its methods serve the models, not users."""

    #: Whether the choices in a plan depend on the kernel's values, so that a fit should renew it.
    adapts = False
    #: Whether its plans use a client, and it has `predict_on`.
    distributes = False
    #: Whether it may be given only the distinct points, with the means of their rows.
    merges_replicates = True
    #: Whether it conditions on a few near rows, which repeats would crowd out. Its `extend` then
    #: keeps only the geometry, so the leading points' noise may change.
    is_local = False
    #: How many standard normal numbers `observe` takes for each point.
    errors_per_point = 1
    #: That of a banded factor whose solves cost about as much as its own.
    bandwidth = math.inf
    #: What evaluates kernels for its factors.
    evaluator: type[Evaluator] = Evaluator

    @abstractmethod
    def plan(self, kernel: Kernel, X: Array, client: Connection | None = None) -> Plan:
        """Make the choices that kernels near this one can share: an order, neighbours, points."""

    def extend(self, factor: Factor, X: Array, client: Connection | None) -> Plan:
        """A plan for X, whose leading points are the factor's and keep its kernel and noise."""
        return self.plan(factor.kernel, X, client)

    def for_rows(self, rows: Indices) -> Solver:
        """The same solver for only these rising rows of the data, if its settings name rows."""
        return self

    # Draws

    def draw(self, factor: Factor, Q: Array, count: int, rng: np.random.Generator) -> Array | None:
        """Draws (count, m) of mean zero and `factor.covariance(Q)`, if that need not be formed."""
        if (sampler := self.prior_sampler(factor, Q, count, rng)) is None:
            return None
        return matheron(factor, sampler, Q, count, self.observe, self.errors_per_point)

    def prior_sampler(
        self, factor: Factor, Q: Array, count: int, rng: np.random.Generator
    ) -> PriorSampler | None:
        """The prior draws for Matheron's rule, if they are the cheaper way."""
        request = factor.kernel, factor.evaluator.points, Q, count, rng
        return _grid_sampler()(*request) or low_rank_sampler(*request, self.bandwidth)

    def observe(self, factor: Factor, f: Array, normals: Array) -> Array:
        """What `factor.smooth` would be given, had the data come from functions f (n, k)."""
        return f + np.sqrt(factor.total_noise())[:, None] * normals

    def correlate(self, z: Array, C: Array, scale: Array, symmetric: bool) -> Array:
        """z M or z Lᵀ, for a covariance C whose rounding is judged by the variances `scale`."""
        if symmetric:
            return core.product(z, core.sqrt_psd(C, EPS, _CLIPPING, scale.max(initial=0), eigh))
        return core.colour(z, C, scale)

    # Clusters

    def connect(self, client: Any) -> AbstractContextManager[Connection | None]:
        """Borrow the user's `client=`, if there is one, for the length of a ``with`` block."""
        if client is None:
            return _LOCAL
        if not self.distributes:
            raise NotImplementedError(
                "only an approximate solver can use a Dask client. Leave out client=, or give the"
                " model solver=gm.Vecchia() or solver=gm.Inducing()"
            )
        return Connection(client)

    def predict_on(
        self, client: Connection, factor: Any, Q: Array, variance: bool, part: Kernel
    ) -> tuple[Array, Array]:
        """`Factor.predict` for a factor of its own, with the queries shared among workers."""
        raise NotImplementedError

    def _arguments(self) -> dict[str, Any]:
        return {}


class ExactSolver(Solver, abstract=True):
    """One that gives the dense answer to rounding, so that the default may choose it."""

    @abstractmethod
    def cost(self, kernel: Kernel, X: Array, columns: int) -> float:
        """Rough nanoseconds for a factor with this many columns of B; infinite if it cannot serve.

        It depends on the points, the columns and the kernel alone, never on the machine. What only
        the attempt can show, `plan` or the plan's factor reports by `NotApplicableError`.
        """


class Plan(ABC):
    """A solver's geometry for some points. It serves any noise, any columns, and nearby kernels."""

    _arranged: tuple[Array, Array, Any] | None = None

    def __init__(self, solver: Solver, X: Array) -> None:
        #: A solver that would make the same choices again, on any machine.
        self.solver = solver
        self.X = X

    def factor(
        self, kernel: Kernel, noise: Noise, B: Array, n_basis: int = 0, min_jitter: float = 0.0
    ) -> Factor:
        """Factor K on the lowest rung of the jitter ladder that holds, from `min_jitter`."""
        system = System(kernel, self.X, noise, B, n_basis, min_jitter)
        return self.factor_system(system) if len(B) else EmptyFactor(self, system)

    @abstractmethod
    def factor_system(self, system: System) -> Factor:
        """`factor`, for one point or more."""

    def renewed(self, kernel: Kernel) -> Plan:
        """The plan for a kernel that has moved: this one, if its choices would be the same."""
        return self

    def is_dense(self, kernel: Kernel, columns: int) -> bool:
        """Whether all its factors are the dense one, which a fit then makes within the core."""
        return False

    def require_affordable(self, system: System) -> None:  # noqa: B027
        """Raise what `factor_system` would for a problem that is too large, if that is quick."""

    def arranged(self, system: System) -> Any:
        """`arrange` for a system, which is not repeated while its arrays are the same objects."""
        known, B, last = system.noise.known, system.B, self._arranged
        if last is None or last[0] is not known or last[1] is not B:
            last = self._arranged = known, B, self.arrange(known, B)
        return last[2]

    def arrange(self, known: Array, B: Array) -> Any:
        """The known noise and the columns as its factors read them: sorted, or in blocks."""
        return known, B
