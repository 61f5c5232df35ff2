"""A factor of K = k(X, X) + diag(noise): the solves that the layers above ask for.

A factor never sees a mean, a target or `theta`. It is given columns B = [Y, H], of which the last
`n_basis` are a trend's basis. For checked queries Q (m, d), k* is k(X, Q) and k** their variance.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from .._isa import core
from .._kernels import Kernel
from .._matrices import eigh, product
from .._types import EPS, Array
from .distributed import Connection
from .draws import PriorSampler, low_rank_sampler
from .evaluator import Evaluator
from .groupings import level_sampler
from .residuals import ResidualMap
from .state_form import sequential_sampler

_CLIPPING = 1e-6  # the most negative eigenvalue of a covariance that is drawn from, relatively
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
    #: Whether it stands for K itself, so that every prediction is k*ᵀ times a solve.
    is_exact = True
    #: Whether the likelihood is only a lower bound, so that a ratio of two is no density.
    is_bound = False
    #: For a variational factor: its points, and the mean prior variance that they leave at X.
    inducing_points: Array | None = None
    unexplained: float | None = None
    #: How many standard normal numbers `observe` takes for each of the evaluator's points.
    errors_per_point = 1
    #: That of a banded factor whose solves cost about as much as its own.
    bandwidth = math.inf

    def __init__(self, plan: Any, system: System) -> None:
        #: The `Plan` that made it.
        self.plan = plan
        self.system = system
        self.kernel, self.X, self.noise, self.B, self.n_basis, _ = system

    @cached_property
    def evaluator(self) -> Evaluator:
        """The kernel, from the points on which predictions rest: X, or the inducing points."""
        support = self.X if self.inducing_points is None else self.inducing_points
        evaluator: Evaluator = self.plan.solver.evaluator(self.kernel, support)
        return evaluator

    @property
    def size(self) -> int:
        """Roughly how many float64 numbers it holds."""
        return self.B.size

    # What every solver gives

    @abstractmethod
    def gradient(
        self, residuals: ResidualMap, weight: float, each_noise: bool = False
    ) -> tuple[Array, Array]:
        """The gradient of -(weight log det K + trace(RᵀK⁻¹R)) / 2, where R = residuals(B).

        The first part is by the kernel's transformed hyperparameters. The second is by the common
        noise itself (1,), or by `each_noise` (n,).
        """

    @abstractmethod
    def predict(self, Q: Array, variance: bool, part: Kernel) -> tuple[Array, Array]:
        """k*ᵀK⁻¹B (m, c), and if asked k** - k*ᵀK⁻¹k* (m,) within [0, k**], as new arrays.

        k* and k** are those of `part`: the kernel itself, or one of its summands.
        """

    @abstractmethod
    def covariance(self, Q: Array, Q2: Array | None) -> Array:
        """k(Q, Q2) - k*ᵀK⁻¹k*₂ as a new array; exactly symmetric without Q2."""

    @abstractmethod
    def solve(self, R: Array) -> Array:
        """K⁻¹R for R (n, k). An approximation answers for the matrix that it has in place of K."""

    @abstractmethod
    def inverse_diagonal(self) -> Array:
        """The diagonal of the K⁻¹ that `solve` applies."""

    # What follows from those, unless a solver has a better way

    def solved(self) -> Array:
        """K⁻¹B."""
        return self.solve(self.B)

    def unexplained_variances(self) -> Array:
        """(n,): what the diagonal of a variational factor's matrix lacks of K's."""
        return np.zeros(len(self.X))

    def with_columns(self, B: Array) -> Factor:
        """The factor of the same K, for other columns."""
        factor: Factor = self.plan.factor(self.kernel, self.noise, B, self.n_basis, self.jitter)
        return factor

    def predict_on(
        self, client: Connection | None, Q: Array, variance: bool, part: Kernel
    ) -> tuple[Array, Array]:
        """`predict`, with the queries shared among a cluster's workers if the solver can."""
        return self.predict(Q, variance, part)

    def weights(self, cross: Array) -> Array:
        """The w, over the evaluator's points, for which k** - crossᵀw is the variance."""
        return self.solve(cross)

    def explain(self, Q: Array) -> tuple[Array, Array, Array]:
        """The two results of `predict`, and each observation's weight in each prediction (n, m)."""
        return *self.predict(Q, True, self.kernel), self.solve(self.evaluator.cross(Q))

    def input_gradients(
        self, Q: Array, residuals: ResidualMap, basis_weights: Array | None
    ) -> tuple[Array, Array]:
        """By each query, of k*ᵀK⁻¹R (m, d, t), and of -k*ᵀK⁻¹(k* + 2 H w) (m, d).

        w is the query's row of `basis_weights` (m, n_basis). Without them the second is skipped.
        """
        solved, evaluator = self.mean_weights(), self.evaluator
        common = residuals(solved)
        if basis_weights is None:
            return evaluator.cross_gradients(Q, common, None)
        parts = []
        for block in self._query_blocks(len(Q)):
            by_query = self._variance_weights(queries := Q[block])
            if self.n_basis:
                by_query += product(solved[:, -self.n_basis :], basis_weights[block].T)
            parts.append(evaluator.cross_gradients(queries, common, by_query))
        d_mean, d_var = (
            parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
        )
        return d_mean, -2.0 * d_var

    def dense_arrays(self) -> tuple[core.Cholesky, core.Points, Array] | None:
        """If `predict` is the core's dense one: its factor, its points and their K⁻¹B."""
        return None

    def total_noise(self, rows: Any = slice(None)) -> Array:
        """All that these rows of K have on the diagonal beyond the kernel, jitter included."""
        noise: Array = self.noise.common + self.noise.known[rows]
        if self.jitter:
            noise += self.jitter * (noise + self.evaluator.variance(self.X[rows]))
        return noise

    # Curvature

    def derivative_products(self, v: Array) -> Array:
        """(n, parameters + 1): ∂K v by each hyperparameter and the common noise, if it has them."""
        raise NotImplementedError

    @property
    def has_derivatives(self) -> bool:
        """Whether it gives `derivative_products`."""
        return type(self).derivative_products is not Factor.derivative_products

    def information(self, residual: ResidualMap, trend_root: Array) -> Array | None:
        """The average information VᵀPV / 2 (Gilmour, Thompson and Cullis), or None if unknown.

        V is the `derivative_products` of K⁻¹r, for one residual r. P is K⁻¹ less the trend's share,
        K⁻¹H U Uᵀ HᵀK⁻¹, for the `trend_root` U.
        """
        if not self.has_derivatives:
            return None
        V = self.derivative_products(residual(self.solved())[:, 0])
        return self.information_of(V, trend_root)

    def information_of(self, V: Array, trend_root: Array) -> Array:
        """`information`, from its V."""
        solved_basis = self.solved()[:, self.B.shape[1] - self.n_basis :]
        along = product(product(V.T, solved_basis), trend_root)
        twice = product(V.T, self.solve(V)) - along @ along.T
        return np.asarray(twice + twice.T) / 4

    # Draws. By Matheron's rule, a function f from the prior, less the posterior mean of noisy data
    # simulated from f, has the posterior's covariance.

    def observe(self, f: Array, normals: Array) -> Array:
        """The weights for `smooth`, had the data come from k functions with these values.

        f is at the evaluator's points, and `normals` has `errors_per_point` times as many rows.
        """
        return self.solve(self._with_noise(f, normals))

    def mean_weights(self) -> Array:
        """The weights for which `smooth` gives the means of `predict`."""
        return self.solved()

    def smooth(self, Q: Array, weights: Array, slopes: bool = False) -> Array:
        """The posterior means (m, k) that these weights stand for, or their slopes (m, d, k)."""
        if slopes:
            return self.evaluator.cross_gradients(Q, weights, None)[0]
        return self.evaluator.cross_product(Q, weights)

    def prior_sampler(self, Q: Array, count: int, rng: np.random.Generator) -> PriorSampler | None:
        """Prior draws at the evaluator's points and Q, if that beats forming the covariance."""
        request = self.kernel, self.evaluator.points, Q, count, rng
        return (
            sequential_sampler(*request)
            or _grid_sampler()(*request)
            or level_sampler(*request, self.bandwidth)
            or low_rank_sampler(*request, self.bandwidth)
        )

    def draw(self, Q: Array, count: int, rng: np.random.Generator) -> Array | None:
        """Draws (count, m) of mean zero and `covariance(Q)`; None if that had better be formed."""
        if (sampler := self.prior_sampler(Q, count, rng)) is None:
            return None
        n, batches = len(self.evaluator.points), []
        for first in range(0, count, sampler.batch):
            size = min(sampler.batch, count - first)
            # How many numbers the prior takes may differ between machines, so it is drawn last.
            normals = sampler.rng.standard_normal((self.errors_per_point * n, size))
            prior = sampler.draw(size)
            if n > 0:
                prior[n:] -= self._simulated_mean(Q, prior[:n], normals)
            batches.append(prior[n:].T)
        if len(batches) == 1:
            return np.ascontiguousarray(batches[0])
        return np.concatenate([np.empty((0, len(Q))), *batches])

    def correlate(self, z: Array, C: Array, scale: Array, symmetric: bool) -> Array:
        """z M or z Lᵀ, for a covariance C whose rounding is judged by the variances `scale`."""
        if symmetric:
            return core.product(z, core.sqrt_psd(C, EPS, _CLIPPING, scale.max(initial=0), eigh))
        return core.colour(z, C, scale)

    # For subclasses

    def _simulated_mean(self, Q: Array, f: Array, normals: Array) -> Array:
        return self.smooth(Q, self.observe(f, normals))

    def _with_noise(self, f: Array, normals: Array) -> Array:
        return f + np.sqrt(self.total_noise())[:, None] * normals

    def _split(
        self, gradient: Array, residuals: ResidualMap, weight: float, each_noise: bool
    ) -> tuple[Array, Array]:
        """`gradient`, from one that the core gave by the hyperparameters and the common noise."""
        if not each_noise:
            return gradient[:-1], gradient[-1:]
        squares = np.square(residuals(self.solved())).sum(axis=1)
        return gradient[:-1], (1 + self.jitter) / 2 * (squares - weight * self.inverse_diagonal())

    def _variance_weights(self, Q: Array) -> Array:
        return self.weights(self.evaluator.cross(Q))

    def _query_blocks(self, m: int) -> list[slice]:
        if m <= _FEWEST_QUERIES_AT_ONCE:
            return [slice(None)]
        step = max(_FEWEST_QUERIES_AT_ONCE, _WEIGHTS_AT_ONCE // (1 + len(self.evaluator.points)))
        return [slice(first, first + step) for first in range(0, m, step)]


@cache
def _grid_sampler() -> Callable[..., PriorSampler | None]:
    """Imported on first use."""
    from .grids import grid_sampler

    return grid_sampler


def contracted(
    d_columns: Array, d_var: Array, residuals: ResidualMap, basis_weights: Array | None
) -> tuple[Array, Array]:
    """`Factor.input_gradients`, from those of k*ᵀK⁻¹B (m, d, c) and of -k*ᵀK⁻¹k* (m, d)."""
    m, d, c = d_columns.shape
    d_mean = residuals(d_columns.reshape(m * d, c))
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

    def gradient(
        self, residuals: ResidualMap, weight: float, each_noise: bool = False
    ) -> tuple[Array, Array]:
        return np.zeros(len(self.kernel.hyperparameters())), np.zeros(0 if each_noise else 1)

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
