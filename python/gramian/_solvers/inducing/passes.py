"""What a pass over the data computes for each block of rows, here or on a cluster.

The notation is that of `nystrom`.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..._isa import core
from ..._kernels import Kernel
from ..._types import Array
from ..distributed import Blocks, Connection, spans
from ..residuals import ResidualMap

BLOCK_ROWS = 16384


class Rows(NamedTuple):
    """A block of the data."""

    X: Array
    known: Array
    B: Array


class Statistics(NamedTuple):
    """The sufficient statistics of some rows, which add up over blocks."""

    quad_diag: Array  # and `quad_basis`: of BᵀN⁻¹B
    quad_basis: Array
    S: Array  # its lower triangle, row by row
    P: Array
    logdet: float  # of N
    trace: float  # of N⁻¹ (k(X, X) - VᵀV)
    prior: float  # the mean of k(x, x), each block giving its share
    unexplained: float  # the same of k(x, x) - vᵀv
    unresolved: int  # rows whose noise is lost in rounding


class PassParameters(NamedTuple):
    """What is the same for every block."""

    kernel: Kernel
    noise: float
    jitter: float
    Z: Array
    L: Array

    def variances(self, rows: Rows) -> tuple[Array, Array]:
        """Each row's prior variance, and its noise with jitter."""
        prior = self.kernel.compiled(rows.X.shape[1]).diagonal(rows.X)
        noise = rows.known + self.noise
        if self.jitter:
            noise += self.jitter * (noise + prior)
        return prior, noise


def in_blocks(rows: Rows, client: Connection | None) -> Blocks[Rows]:
    """The rows, cut up for the passes."""
    X, known, B = rows
    return Blocks([Rows(X[s], known[s], B[s]) for s in spans(len(X), BLOCK_ROWS)], client)


def statistics(rows: Rows, model: PassParameters, n: int, n_basis: int) -> Statistics:
    """Those of a block, among n rows in all."""
    return statistics_and_variances(rows, model, n, n_basis)[0]


def statistics_and_variances(
    rows: Rows, model: PassParameters, n: int, n_basis: int
) -> tuple[Statistics, Array, Array]:
    """Also k(x, x) and vᵀv for each row."""
    prior, noise = model.variances(rows)
    # A rung that is going to fail must not overflow first.
    resolved = np.maximum(noise, core.smallest_eigenvalue * prior)
    z, whitened = model.kernel.prepared(model.Z), rows.B / np.sqrt(resolved)[:, None]
    quad_diag, quad_basis = core.inner_products(whitened, whitened, n_basis)
    sums = core.inducing_sums(z, model.L, rows.X, rows.B, prior, noise, resolved, 1 / max(n, 1))
    return Statistics(quad_diag, quad_basis, *sums[:-1]), prior, sums[-1]


def misfit(rows: Rows, model: PassParameters, beta: Array, n_basis: int) -> tuple[Array, Array]:
    """`quad_diag` and `quad_basis` of RᵀN⁻¹R, for the residuals R = B - k(X, Z) beta."""
    residual = rows.B - fitted(rows.X, model, beta)
    residual /= np.sqrt(model.variances(rows)[1])[:, None]
    return core.inner_products(residual, residual, n_basis)


def pull_back(
    rows: Rows,
    each_noise: bool,
    model: PassParameters,
    residuals: ResidualMap,
    weight: float,
    *adjoint: Any,
) -> tuple[Array, Any]:
    """The gradient through k(Z, X) and k(x, x), and by the noise. See the core for `adjoint`.

    That by `each_noise` is in a list, so that a sum over blocks joins them.
    """
    prior, noise = model.variances(rows)
    z, R = model.kernel.prepared(model.Z), residuals(rows.B)
    by_cross, residual_squares, explained = core.inducing_pull_back_rows(
        z, model.L, rows.X, R, noise, *adjoint
    )
    by_noise = (residual_squares + (weight * (prior / noise - 1) - explained) / noise) / 2
    by_prior = model.jitter * by_noise - weight / 2 / noise
    by_kernel = by_cross + model.kernel.prepared(rows.X).pull_back_diagonal(by_prior)
    by_noise *= 1 + model.jitter
    return by_kernel, [by_noise] if each_noise else by_noise.sum(keepdims=True)


def noise_information(
    rows: Rows, model: PassParameters, residual: ResidualMap, beta: Array
) -> tuple[float, Array, Array]:
    """αᵀN⁻¹α, k(Z, X) N⁻¹α and BᵀN⁻¹α, for the column α = N⁻¹ (residual(B) - k(X, Z) beta)."""
    noise = model.variances(rows)[1][:, None]
    alpha = (residual(rows.B) - fitted(rows.X, model, beta)) / noise
    weighted = alpha / noise
    projected = core.inducing_cross_product(model.kernel.prepared(rows.X), model.Z, weighted)
    return float((alpha * weighted).sum()), projected, np.einsum("ic,ik->ck", rows.B, weighted)


def fitted(Q: Array, model: PassParameters, beta: Array) -> Array:
    """k(Q, Z) beta."""
    return core.inducing_cross_product(model.kernel.prepared(model.Z), Q, beta)


def predict(
    Q: Array, model: PassParameters, inner: Array, beta: Array, variance: bool
) -> tuple[Array, Array]:
    """`Factor.predict`, given the Cholesky factor `inner` of A."""
    return core.inducing_predict(model.kernel.prepared(model.Z), model.L, inner, Q, beta, variance)
