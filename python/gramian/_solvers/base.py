"""What the models ask of a solver. A solver never sees a mean, a target or `theta`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import Any, NamedTuple, NoReturn, TypeAlias

import numpy as np

from .._isa import core
from .._kernels import Kernel
from .._matrices import eigh
from .._types import EPS, Array
from .._value import Value
from .distributed import Connection


class Problem(NamedTuple):
    """The data of a solver, which stay the same while a fit moves the kernel and the noise."""

    X: Array  # (n, d); n may be zero, for a prior
    y_var: Array  # (n,) added to the noise
    B: Array  # (n, c), the columns to solve for
    shared: int  # p: the last p columns of B are multiplied with all the others
    client: Connection | None = None  # for `Blocks`; only during the user's call


#: Factors one problem, given a kernel, a noise variance and the first rung of the jitter ladder.
Plan: TypeAlias = Callable[[Kernel, float, float], "Factor"]

#: A linear map of the columns of any matrix that has as many as B: M -> M C.
Mix: TypeAlias = Callable[[Array], Array]


class Solver(Value, ABC):
    """A way to factor Gram matrices."""

    #: Whether the choices in a plan depend on the kernel, so that a fit should plan again.
    _adapts = False
    #: Whether it uses `Problem.client`, and its factors have `predict_on`.
    _distributes = False

    @abstractmethod
    def _plan(self, kernel: Kernel, problem: Problem) -> Plan:
        """Make the choices that kernels near this one can share: an order, neighbours, points."""

    def _is_dense(self, kernel: Kernel, problem: Problem) -> bool:
        """Whether every factor of that plan is the dense one, which a fit makes within the core."""
        return False

    def _arguments(self) -> dict[str, Any]:
        return {}

    def _extend(self, factor: Factor, problem: Problem) -> Factor:
        """`Factor.extended`, for a factor of this solver's choosing."""
        return factor.extended(self, problem)

    def _draw(self, factor: Factor, Q: Array, count: int, rng: np.random.Generator) -> Array | None:
        """`Factor.draw`, likewise."""
        return factor.draw(Q, count, rng)

    def _connect(self, client: Any) -> AbstractContextManager[Connection | None]:
        """Borrow the user's `client=`, if there is one, for the length of a ``with`` block."""
        if client is None:
            return _LOCAL
        if not self._distributes:
            raise NotImplementedError(
                "only an approximate solver can use a Dask client. Leave out client=, or give the"
                " model solver=gm.Vecchia() or solver=gm.Inducing()"
            )
        return Connection(client)


_LOCAL = nullcontext()


class Factor(ABC):
    """K = k(X, X) + diag(noise + y_var), with jitter, ready for use. Safe to share between threads.

    Below, k* is k(X, Q) for checked queries Q (m, d), and k** their prior variance.
    """

    #: The share of each diagonal entry of K that was added to it.
    jitter: float
    #: log det K.
    logdet: float
    #: The diagonal of BᵀK⁻¹B, (c,).
    squares: Array
    #: The last p columns of BᵀK⁻¹B, (c, p).
    cross: Array
    #: Whether the likelihood is only a lower bound, so that a ratio of two is no density.
    is_bound = False
    #: For a factor of low rank: its points, and the mean prior variance that they leave at X.
    inducing_points: Array | None = None
    unexplained: float | None = None

    def __init__(self, solver: Solver, kernel: Kernel, noise: float, problem: Problem) -> None:
        #: A solver that would make the same choices again, on any machine.
        self.solver = solver
        self.kernel = kernel
        self.noise = noise
        self.problem = problem

    @abstractmethod
    def gradient(self, mix: Mix, weight: float) -> Array:
        """The gradient of -(weight log det K + trace(RᵀK⁻¹R)) / 2, where R = mix(B).

        It is by the logarithm of each of the kernel's entries, and lastly by the noise itself.
        """

    @abstractmethod
    def predict(self, Q: Array, variance: bool, part: Kernel) -> tuple[Array, Array]:
        """k*ᵀK⁻¹B (m, c), and if asked k** - k*ᵀK⁻¹k* (m,) within [0, k**], as new arrays.

        k* and k** are those of `part`: the kernel itself, or one of its summands.
        """

    @abstractmethod
    def covariance(self, Q: Array, Q2: Array | None) -> Array:
        """k(Q, Q2) - k*ᵀK⁻¹k*₂ as a new array; exactly symmetric without Q2."""

    # What a solver gives if it can.

    def predict_on(
        self, client: Connection | None, Q: Array, variance: bool, part: Kernel
    ) -> tuple[Array, Array]:
        """`predict`, with the queries shared among the workers of a cluster."""
        self.refuse("a prediction on a cluster")

    def solve(self, R: Array) -> Array:
        """K⁻¹R for R (n, k)."""
        self.refuse("a solve with K")

    def solved(self) -> Array:
        """K⁻¹B."""
        return self.solve(self.problem.B)

    def weights(self, Q: Array) -> Array:
        """K⁻¹k* (n, m): the share of each observation in each prediction."""
        return self.solve(self.gram(self.problem.X, Q))

    def explain(self, Q: Array) -> tuple[Array, Array, Array]:
        """The two results of `predict`, and the `weights`."""
        weights = self.weights(Q)  # which may refuse
        return *self.predict(Q, True, self.kernel), weights

    def mean_coefficients(self) -> Array:
        """The weights for `slopes` that make up k*ᵀK⁻¹B."""
        return self.solved()

    def variance_coefficients(self, Q: Array) -> Array:
        """The weights for `slopes` that make up k*ᵀK⁻¹k*, with a column for each query."""
        return self.solve(self.gram(self.problem.X, Q))

    def inverse_diagonal(self) -> Array:
        """The diagonal of K⁻¹."""
        self.refuse("the diagonal of K's inverse")

    def predict_slopes(self, Q: Array) -> tuple[Array, Array] | None:
        """By each query, of k*ᵀK⁻¹B (m, d, c) and -k*ᵀK⁻¹k* (m, d), if k* need not be formed."""
        return None

    def information(self, mix: Mix) -> Array | None:
        """The average information of the residuals mix(B), by the logarithm of each entry."""
        return None

    def draw(self, Q: Array, count: int, rng: np.random.Generator) -> Array | None:
        """Draws (count, m) of mean zero and `covariance(Q)`, if that need not be formed."""
        return None

    def extended(self, solver: Solver, problem: Problem) -> Factor:
        """The factor of a problem whose leading points are this one's, under the model's solver."""
        return solver._plan(self.kernel, problem)(self.kernel, self.noise, 0.0)

    def refuse(self, need: str) -> NoReturn:
        """Say that this solver cannot serve a call."""
        name = type(self.solver).__name__
        raise NotImplementedError(
            f"this call needs {need}, which the {name} solver does not give. Use solver=gm.Dense()"
        )

    # Arithmetic that is the same for every solver but the mirror.

    def gram(self, X: Array, Y: Array) -> Array:
        """k(X, Y)."""
        return self.kernel._compiled(X.shape[1]).gram(X, Y)

    def prior_variance(self, Q: Array) -> Array:
        """k**."""
        return self.kernel._compiled(Q.shape[1]).diagonal(Q)

    def slopes(self, Q: Array, shared: Array, own: Array | None) -> tuple[Array, Array]:
        """The derivatives by each query of sharedᵀk* (m, d, c), and of its own weights' (m, d).

        `shared` is (n, c), and `own` (n, m).
        """
        return self._points.input_gradients(Q, shared, own)

    @cached_property
    def _points(self) -> core.Points:
        """The points that `slopes` weighs."""
        points = self.problem.X if self.inducing_points is None else self.inducing_points
        return core.Points(self.kernel._compiled(points.shape[1]), points)

    def prior_slopes(self, Q: Array) -> Array:
        """(m, d): the derivative of k** by each query."""
        return self.kernel._compiled(Q.shape[1]).diagonal_input_gradients(Q)

    def colour(self, z: Array, C: Array, scale: Array, symmetric: bool) -> Array:
        """z M or z Lᵀ, for a covariance C whose rounding is judged by the variances `scale`."""
        if symmetric:
            return core.product(z, core.sqrt_psd(C, EPS, 1e-6, scale.max(initial=0), eigh))
        return core.colour(z, C, scale)

    def total_noise(self, rows: Any = slice(None)) -> Array:
        """All that these rows of K have on the diagonal beyond the kernel, jitter included."""
        noise: Array = self.noise + self.problem.y_var[rows]
        if self.jitter:
            noise += self.jitter * (noise + self.prior_variance(self.problem.X[rows]))
        return noise
