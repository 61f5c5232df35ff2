"""K as its Nyström approximation from points Z, plus the noise, inverted by Woodbury's identity.

With L Lᵀ = k(Z, Z), V = L⁻¹ k(Z, X) and N the noise, K is replaced by VᵀV + N. All follows from
S = V N⁻¹ Vᵀ and P = V N⁻¹ B, through A = I + S, the precision of the whitened values at Z.
"""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

import numpy as np

from ... import _memory
from ..._isa import core
from ..._kernels import Kernel
from ..._types import Array
from ..base import Plan
from ..distributed import Blocks, add
from ..factor import Factor, System, ToResiduals
from ..residuals import ResidualMap
from . import passes
from .passes import PassParameters, Rows, Statistics

#: How many m by m arrays a factor and its gradient hold at once, for m inducing points.
SQUARE_ARRAYS = 12


class NystromFactor(Factor):
    """What the variational and the low-rank solvers share. Each chooses Z, and calls `_factorize`.

    The gradient is that of Titsias' bound, whose log determinant includes `Statistics.trace`.
    """

    #: The share by which the diagonal of k(Z, Z) was raised.
    _ridge = 0.0
    #: A difference that is a smaller share of its terms is computed in a slower, safe way.
    _cancelled = 1e-7

    def __init__(self, plan: Plan, system: System) -> None:
        super().__init__(plan, system)
        self._blocks: Blocks[Rows] = plan.arranged(system)

    def _factorize(self, model: PassParameters, sums: Statistics) -> bool:
        """Finish the factor from the sums over all rows. Says whether their noise sufficed."""
        if sums.unresolved:
            return False
        S, inner, succeeded = core.inducing_factor_inner(sums.S, len(model.Z))
        if not succeeded:
            return False
        self._model, self._S, self._inner, self._prior = model, S, inner, sums.prior
        self.logdet = sums.logdet + 2 * math.fsum(map(math.log, inner.diagonal().tolist()))
        whitened, n_basis = core.solve_lower(inner, sums.P), self.n_basis
        values = self._whitened_mean = core.solve_upper(inner, whitened)
        self._beta = core.solve_upper(model.L, values)
        quad_diag, quad_basis = core.inner_products(whitened, whitened, n_basis)
        self.quad_diag, self.quad_basis = sums.quad_diag - quad_diag, sums.quad_basis - quad_basis
        if np.count_nonzero(self.quad_diag < self._cancelled * sums.quad_diag):
            misfit = self._blocks.sum(passes.misfit, model, self._beta, n_basis)
            penalty = core.inner_products(values, values, n_basis)
            self.quad_diag, self.quad_basis = add(misfit, penalty)
        return True

    @cached_property
    def _shrinkage(self) -> Array:
        """L⁻ᵀA⁻¹S. Unlike I - A⁻¹, A⁻¹S is small where the pivots of L are, to its last digits."""
        return core.solve_upper(self._model.L, core.solve(self._inner, self._S))

    def _woodbury_diagonal(self) -> Array:
        """That of (VᵀV + N)⁻¹."""
        z, root = self.kernel.prepared(self._model.Z), core.product(self._model.L, self._inner)
        noise = self.total_noise()
        leverage = core.inducing_explained_variances(z, root, self.X) / noise
        return (1 - leverage) / noise

    def gradient(self, to_residuals: ToResiduals, weight: float) -> Array:
        unit, by_points, arguments = self._adjoints(to_residuals, weight)
        total = self._blocks.sum(passes.gradient, *arguments)
        total[:-1] -= self.kernel.prepared(self._model.Z).pull_back(by_points) / 2
        return total / unit

    def noise_gradient(self, to_residuals: ToResiduals, weight: float) -> Array:
        unit, _, arguments = self._adjoints(to_residuals, weight)
        each = self._blocks.map(passes.pull_back, *arguments)
        return np.concatenate([by_noise for _, by_noise in each]) / unit

    def _adjoints(
        self, to_residuals: ToResiduals, weight: float
    ) -> tuple[float, Array, tuple[Any, ...]]:
        """The unit of the derivatives, those by k(Z, Z), and the arguments of `pull_back`."""
        model, S, L = self._model, self._S, self._model.L
        # Derivatives by a variance have its inverse for a unit. Half of that keeps them in range.
        unit = math.sqrt(self._prior) or 1.0
        residuals = ResidualMap.of(to_residuals, self, math.sqrt(unit))
        weight *= unit
        beta = residuals(self._beta)
        T = weight * self._shrinkage
        by_points = core.solve_upper(L, core.product(S, T.T)) + core.product(beta, beta.T)
        np.einsum("ii->i", by_points)[...] *= 1 + self._ridge

        # Far from singularity the rows need no solve with L, which is a fifth of all the work.
        direct = core.solve_upper(L, T.T)
        growth = (direct.diagonal() / weight * self.evaluator.variance(model.Z)).max(initial=0)
        adjoint = direct, beta, beta, False
        if self._cancelled * growth * (1 + S.trace() / (1 + len(self.X))) > 1:
            adjoint = T, residuals(self._whitened_mean), beta, True
        return unit, by_points, (model, residuals, weight, *adjoint)

    def predict(self, Q: Array, variance: bool, part: Kernel) -> tuple[Array, Array]:
        model = self._model._replace(kernel=part)
        return passes.predict(Q, model, self._inner, self._beta, variance)

    def covariance(self, Q: Array, Q2: Array | None) -> Array:
        model = self._model
        queries = len(Q) + (0 if Q2 is None else len(Q2))
        _memory.require(len(model.Z) * queries, "this covariance", "Ask for fewer points")
        first = model.kernel.prepared(Q)
        second = first if Q2 is None else model.kernel.prepared(Q2)
        z = model.kernel.prepared(model.Z)
        return core.inducing_covariance(z, model.L, self._inner, first, second)
