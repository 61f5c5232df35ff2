"""A factor of K = k(X, X) + diag(noise): the solves that the layers above ask for.

A factor never sees a mean, a target or `theta`. It is given columns B = [Y, H], of which the last
`n_basis` are a trend's basis. For checked queries Q (m, d), k* is k(X, Q) and k** their variance.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple, NoReturn, TypeAlias

import numpy as np

from .._isa import core
from .._kernels import Kernel
from .._matrices import product
from .._types import Array
from .evaluator import Evaluator

#: A linear map M -> M C of any matrix with as many columns as B, which takes B to residuals.
ToResiduals: TypeAlias = Callable[[Array], Array]

_WEIGHTS_AT_ONCE = 2**19
_FEWEST_QUERIES_AT_ONCE = 384  # which the threads must share


class Noise(NamedTuple):
    """The variance at each point is `common` + `known`. Only the first moves in a plain fit."""

    common: float
    known: Array  # (n,)

    def is_positive(self) -> bool:
        """Whether every point has some."""
        return self.common > 0 or bool(self.known.all())


class System(NamedTuple):
    """What is factored and solved for."""

    kernel: Kernel
    X: Array  # (n, d); n may be zero, for a prior
    noise: Noise
    B: Array  # (n, c)
    n_basis: int
    #: The first rung of the jitter ladder.
    min_jitter: float


class Factor(ABC):
    """K with jitter, ready for use. It is safe to share between threads."""

    #: The share of each diagonal entry of K that was added to it.
    jitter: float
    #: log det K.
    logdet: float
    #: The diagonal of BᵀK⁻¹B, (c,).
    quad_diag: Array
    #: The last `n_basis` columns of BᵀK⁻¹B, (c, n_basis).
    quad_basis: Array
    #: Whether the likelihood is only a lower bound, so that a ratio of two is no density.
    is_bound = False
    #: For a variational factor: its points, and the mean prior variance that they leave at X.
    inducing_points: Array | None = None
    unexplained: float | None = None

    def __init__(self, plan: Any, system: System) -> None:
        #: The `Plan` that made it.
        self.plan = plan
        self.system = system
        self.kernel, self.X, self.noise, self.B, self.n_basis, _ = system

    @cached_property
    def evaluator(self) -> Evaluator:
        """The kernel, from the points on which predictions rest: X, or the inducing points."""
        support = self.X if self.inducing_points is None else self.inducing_points
        found: Evaluator = self.plan.solver.evaluator(self.kernel, support)
        return found

    # What every solver gives

    @abstractmethod
    def gradient(self, to_residuals: ToResiduals, weight: float) -> Array:
        """The gradient of -(weight log det K + trace(RᵀK⁻¹R)) / 2, where R = to_residuals(B).

        It is by each of the kernel's transformed hyperparameters, then by the common noise itself.
        """

    @abstractmethod
    def predict(self, Q: Array, variance: bool, part: Kernel) -> tuple[Array, Array]:
        """k*ᵀK⁻¹B (m, c), and if asked k** - k*ᵀK⁻¹k* (m,) within [0, k**], as new arrays.

        k* and k** are those of `part`: the kernel itself, or one of its summands.
        """

    @abstractmethod
    def covariance(self, Q: Array, Q2: Array | None) -> Array:
        """k(Q, Q2) - k*ᵀK⁻¹k*₂ as a new array; exactly symmetric without Q2."""

    # What a solver gives if it can

    def solve(self, R: Array) -> Array:
        """K⁻¹R for R (n, k)."""
        self.refuse("a solve with K")

    def inverse_diagonal(self) -> Array:
        """The diagonal of K⁻¹."""
        self.refuse("the diagonal of K's inverse")

    def derivative_products(self, v: Array) -> Array:
        """(n, parameters + 1): each derivative of K, as in `gradient`, times a vector (n,)."""
        self.refuse("the derivatives of K")

    def continuation(self, X: Array) -> Any:
        """A `Plan` for X, which begins with its points, whose work does not grow with their number.

        Its factor has the same kernel and noise, and is that quick if B too begins with its own.
        """
        return None

    # What follows from those, unless a solver has a better way

    def solved(self) -> Array:
        """K⁻¹B."""
        return self.solve(self.B)

    def cavity_terms(self) -> tuple[Array, Array]:
        """`solved` and `inverse_diagonal`, for the matrix that a bound has in place of K."""
        return self.solved(), self.inverse_diagonal()

    def unexplained_variances(self) -> Array:
        """(n,): what the diagonal of that matrix lacks of K's."""
        return np.zeros(len(self.X))

    def with_columns(self, B: Array) -> Factor:
        """The factor of the same K, for other columns."""
        found: Factor = self.plan.factor(self.kernel, self.noise, B, self.n_basis, self.jitter)
        return found

    def smooth(self, Q: Array, R: Array) -> Array:
        """k*ᵀK⁻¹R (m, k), for other columns than B."""
        weights, blocks = self.solve(R), self._query_blocks(len(Q))
        return np.concatenate([product(self.evaluator.cross(Q[b]).T, weights) for b in blocks])

    def weights(self, cross: Array) -> Array:
        """The w, over the evaluator's points, for which k** - crossᵀw is the variance."""
        return self.solve(cross)

    def explain(self, Q: Array) -> tuple[Array, Array, Array]:
        """The two results of `predict`, and each observation's weight in each prediction (n, m)."""
        weights = self.solve(self.evaluator.cross(Q))  # which may refuse
        return *self.predict(Q, True, self.kernel), weights

    def noise_gradient(self, to_residuals: ToResiduals, weight: float) -> Array:
        """(n,): as `gradient`, but by the noise of each point."""
        squares = np.square(to_residuals(self.solved())).sum(axis=1)
        return np.asarray((1 + self.jitter) / 2 * (squares - weight * self.inverse_diagonal()))

    def gradient_and_noise_gradient(
        self, to_residuals: ToResiduals, weight: float
    ) -> tuple[Array, Array]:
        """Both, which may share their work."""
        return self.gradient(to_residuals, weight), self.noise_gradient(to_residuals, weight)

    def information(self, to_residual: ToResiduals, trend_root: Array) -> Array | None:
        """The average information VᵀPV / 2 (Gilmour, Thompson and Cullis), ordered as `gradient`.

        V holds each ∂K K⁻¹r, for one residual r. P is K⁻¹ less the trend's share,
        K⁻¹H U Uᵀ HᵀK⁻¹, for the `trend_root` U. None if the solver cannot give it.
        """
        if not self.has_derivatives:
            return None
        V = self.derivative_products(to_residual(self.solved())[:, 0])
        return self.information_of(V, trend_root)

    @property
    def has_derivatives(self) -> bool:
        """Whether it gives `derivative_products`."""
        return type(self).derivative_products is not Factor.derivative_products

    def information_of(self, V: Array, trend_root: Array) -> Array:
        """`information`, from its V."""
        along = product(
            product(V.T, self.solved()[:, self.B.shape[1] - self.n_basis :]), trend_root
        )
        twice = product(V.T, self.solve(V)) - along @ along.T
        return np.asarray(twice + twice.T) / 4

    def input_gradients(
        self, Q: Array, to_residuals: ToResiduals, basis_weights: Array | None
    ) -> tuple[Array, Array]:
        """By each query, of k*ᵀK⁻¹R (m, d, t), and of -k*ᵀK⁻¹(k* + 2 H w) (m, d).

        w is the query's row of `basis_weights` (m, n_basis). Without them the second is skipped.
        """
        solved, evaluator = self._mean_weights(), self.evaluator
        common = to_residuals(solved)
        if basis_weights is None:
            return evaluator.cross_gradients(Q, common, None)
        parts = []
        for block in self._query_blocks(len(Q)):
            own = self._variance_weights(queries := Q[block])
            if self.n_basis:
                own += product(solved[:, -self.n_basis :], basis_weights[block].T)
            parts.append(evaluator.cross_gradients(queries, common, own))
        d_mean, d_var = (
            parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
        )
        return d_mean, -2.0 * d_var

    def total_noise(self, rows: Any = slice(None)) -> Array:
        """All that these rows of K have on the diagonal beyond the kernel, jitter included."""
        noise: Array = self.noise.common + self.noise.known[rows]
        if self.jitter:
            noise += self.jitter * (noise + self.evaluator.variance(self.X[rows]))
        return noise

    def refuse(self, need: str) -> NoReturn:
        """Say that this solver cannot serve a call."""
        name = type(self.plan.solver).__name__
        raise NotImplementedError(
            f"this call needs {need}, which the {name} solver does not give. Use solver=gm.Dense()"
        )

    def _mean_weights(self) -> Array:
        return self.solved()

    def _variance_weights(self, Q: Array) -> Array:
        return self.weights(self.evaluator.cross(Q))

    def _query_blocks(self, m: int) -> list[slice]:
        if m <= _FEWEST_QUERIES_AT_ONCE:
            return [slice(None)]
        step = max(_FEWEST_QUERIES_AT_ONCE, _WEIGHTS_AT_ONCE // (1 + len(self.evaluator.points)))
        return [slice(first, first + step) for first in range(0, m, step)]


def contracted(
    d_columns: Array, d_var: Array, to_residuals: ToResiduals, basis_weights: Array | None
) -> tuple[Array, Array]:
    """`Factor.input_gradients`, from those of k*ᵀK⁻¹B (m, d, c) and of -k*ᵀK⁻¹k* (m, d)."""
    m, d, c = d_columns.shape
    d_mean = to_residuals(d_columns.reshape(m * d, c))
    if basis_weights is not None and (p := basis_weights.shape[1]):
        d_var -= 2 * np.einsum("mdp,mp->md", d_columns[..., -p:], basis_weights)
    return d_mean.reshape(m, d, d_mean.shape[1]), d_var


class EmptyFactor(Factor):
    """That of no points, under any solver: the prior."""

    logdet = 0.0

    def __init__(self, plan: Any, system: System) -> None:
        super().__init__(plan, system)
        self.jitter = system.min_jitter
        self.quad_diag, self.quad_basis = core.inner_products(self.B, self.B, self.n_basis)

    def gradient(self, to_residuals: ToResiduals, weight: float) -> Array:
        return np.zeros(len(self.kernel.hyperparameters()) + 1)

    def predict(self, Q: Array, variance: bool, part: Kernel) -> tuple[Array, Array]:
        evaluator = self.plan.solver.evaluator(part, self.X)
        var = np.maximum(evaluator.variance(Q), 0.0) if variance else np.empty(0)
        return np.zeros((len(Q), self.B.shape[1])), var

    def covariance(self, Q: Array, Q2: Array | None) -> Array:
        return self.evaluator.gram(Q, Q2)

    def solve(self, R: Array) -> Array:
        return R.copy()

    def inverse_diagonal(self) -> Array:
        return np.empty(0)
