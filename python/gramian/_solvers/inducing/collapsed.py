"""Titsias' collapsed bound for given inducing points Z, in the notation of `nystrom`.

The trace of N⁻¹ (k(X, X) - VᵀV) is added to the log determinant of VᵀV + N.
"""

from __future__ import annotations

import numpy as np

from ... import _memory
from ..._isa import core
from ..._kernels import Kernel
from ..._matrices import greedy
from ..._types import EPS, Array
from ..base import Plan
from ..distributed import Blocks, Connection, spans
from ..factor import System
from ..pivots import RESIDUAL_TOLERANCE
from . import passes
from .nystrom import SQUARE_ARRAYS, NystromFactor
from .passes import BLOCK_ROWS, PassParameters, Statistics

#: About the rounding of k(Z, Z), by which its diagonal is raised so that VᵀV stays below k(X, X).
_RIDGE = 2 * EPS
#: What is added at Z is left unexplained at X, so it is only this share of the jitter there...
_RIDGE_PER_JITTER = 0.01
#: ...beyond the first rung of the ladder.
_FIRST_RUNG = 1e-12
#: The most jitter with which S is factored for a draw.
_MOST_JITTER = 1e-6
#: Numbers of candidates whose whole Gram matrix is cheap to try.
_WORTH_CHECKING = range(128, 4096)


class CollapsedFactor(NystromFactor):
    """The bound for those `candidates` that the others do not explain to rounding.

    K's own inverse would answer for a model that the predictions do not come from, so all that
    needs it is refused.
    """

    is_bound = True
    inducing_points: Array
    unexplained: float

    def __init__(self, plan: Plan, system: System, candidates: Array) -> None:
        super().__init__(plan, system)
        if not self.noise.is_positive():
            raise ValueError(
                "the Inducing solver needs a positive noise at every point, since its bound divides"
                " by it. Give the model a noise, or let fit estimate one. To interpolate, use"
                " solver=gm.Dense() or gm.Vecchia()"
            )
        self.inducing_points = _independent(self.kernel, candidates)
        m = len(self.inducing_points)
        _memory.require(SQUARE_ARRAYS * m * m, f"a model of {m} inducing points", "Use fewer")
        self.jitter = core.least_jitter(system.min_jitter, self._attempt)

    def _attempt(self, jitter: float) -> int | None:
        """Factor on one rung of the ladder, or return the pivot at which that failed."""
        Z = self.inducing_points
        self._ridge = _RIDGE + _RIDGE_PER_JITTER * max(jitter - _FIRST_RUNG, 0)
        L, pivot = core.inducing_factor(self.kernel.prepared(Z), self._ridge)
        if pivot is not None:
            return pivot
        model = PassParameters(self.kernel, self.noise.common, jitter, Z, L)
        sums = Statistics(*self._blocks.sum(passes.statistics, model, len(self.X), self.n_basis))
        if not self._factorize(model, sums):
            return len(Z)
        self.logdet += sums.trace
        self.unexplained = sums.unexplained
        return None

    def predict_on(
        self, client: Connection, Q: Array, variance: bool, part: Kernel
    ) -> tuple[Array, Array]:
        """`predict`, with the queries shared among the workers of a cluster."""
        queries = Blocks([Q[span] for span in spans(len(Q), BLOCK_ROWS)], client)
        model = self._model._replace(kernel=part)
        parts = queries.map(passes.predict, model, self._inner, self._beta, variance)
        means, variances = map(np.concatenate, zip(*parts, strict=True))
        return means, variances

    def cavity_terms(self) -> tuple[Array, Array]:
        residuals = self.B - passes.fitted(self.X, self._model, self._beta)
        return residuals / self.total_noise()[:, None], self._woodbury_diagonal()

    def unexplained_variances(self) -> Array:
        z = self.kernel.prepared(self._model.Z)
        explained = core.inducing_explained_variances(z, self._model.L, self.X)
        return np.maximum(self.evaluator.variance(self.X) - explained, 0.0)

    def weights(self, cross: Array) -> Array:
        return core.product(self._shrinkage, core.solve_lower(self._model.L, cross))

    def smooth(self, Q: Array, R: Array) -> Array:
        """R stands for the statistics P of other columns, as `simulated_statistics` gives them."""
        beta = core.solve_upper(self._model.L, core.solve(self._inner, R))
        return passes.fitted(Q, self._model, beta)

    def simulated_statistics(self, f: Array, normals: Array) -> Array:
        """P for data from functions f at Z: S L⁻¹ f(Z), plus errors of variance S."""
        model, S, m = self._model, self._S, len(self._S)
        errors = core.product(core.cholesky(S, EPS, _MOST_JITTER, None)[0], normals[:m])
        ridge = np.sqrt(self._ridge * self.evaluator.variance(model.Z))[:, None]
        return core.product(S, core.solve_lower(model.L, ridge * normals[m:] + f)) + errors

    def _mean_weights(self) -> Array:
        return self._beta


def _independent(kernel: Kernel, candidates: Array) -> Array:
    """The points that the others do not explain to rounding."""
    m = len(candidates)
    # Taking them one by one is several times slower than seeing that all are needed.
    if m in _WORTH_CHECKING and core.inducing_are_independent(kernel.prepared(candidates)):
        return candidates
    return candidates.take(greedy(kernel, candidates, m, RESIDUAL_TOLERANCE).indices, axis=0)
