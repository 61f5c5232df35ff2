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
from ..residuals import ResidualMap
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

    Its solves are with VᵀV + N, the matrix that its predictions come from.
    """

    is_exact, is_bound, errors_per_point = False, True, 2
    inducing_points: Array
    unexplained: float

    def __init__(self, plan: Plan, system: System, candidates: Array) -> None:
        super().__init__(plan, system)
        if not self.noise.is_positive():
            raise ValueError(
                "the Inducing solver needs a positive noise at every point, since its bound divides"
                " by it. Give the model a noise, or let fit estimate one. To interpolate, leave"
                " out solver=, or use gm.Dense()"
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
        self, client: Connection | None, Q: Array, variance: bool, part: Kernel
    ) -> tuple[Array, Array]:
        if client is None:
            return self.predict(Q, variance, part)
        queries = Blocks([Q[span] for span in spans(len(Q), BLOCK_ROWS)], client)
        model = self._model._replace(kernel=part)
        parts = queries.map(passes.predict, model, self._inner, self._beta, variance)
        means, variances = map(np.concatenate, zip(*parts, strict=True))
        return means, variances

    def information(self, residual: ResidualMap, trend_root: Array) -> None:
        return None

    def solved(self) -> Array:
        return (self.B - self.smooth(self.X, self._beta)) / self._noise

    def unexplained_variances(self) -> Array:
        z = self.kernel.prepared(self._model.Z)
        explained = core.inducing_explained_variances(z, self._model.L, self.X)
        return np.maximum(self.evaluator.variance(self.X) - explained, 0.0)

    def weights(self, cross: Array) -> Array:
        return core.product(self._shrinkage, core.solve_lower(self._model.L, cross))

    def explain(self, Q: Array) -> tuple[Array, Array, Array]:
        whitened = core.solve_lower(self._model.L, self.evaluator.cross(Q))
        weights = self.smooth(self.X, self._weights_of(whitened)) / self._noise
        return *self.predict(Q, True, self.kernel), weights

    def observe(self, f: Array, normals: Array) -> Array:
        """Data from functions f at Z have the statistics P = S L⁻¹f, plus errors of variance S."""
        model, S, m = self._model, self._S, len(self._S)
        errors = core.product(core.cholesky(S, EPS, _MOST_JITTER, None)[0], normals[:m])
        ridge = np.sqrt(self._ridge * self.evaluator.variance(model.Z))[:, None]
        whitened = core.solve_lower(model.L, ridge * normals[m:] + f)
        return self._weights_of(core.product(S, whitened) + errors)

    def mean_weights(self) -> Array:
        return self._beta

    def _weights_of(self, P: Array) -> Array:
        """L⁻ᵀA⁻¹P: the weights at Z of columns with these statistics."""
        return core.solve_upper(self._model.L, core.solve(self._inner, P))


def _independent(kernel: Kernel, candidates: Array) -> Array:
    """The points that the others do not explain to rounding."""
    m = len(candidates)
    # Taking them one by one is several times slower than seeing that all are needed.
    if m in _WORTH_CHECKING and core.inducing_are_independent(kernel.prepared(candidates)):
        return candidates
    return candidates.take(greedy(kernel, candidates, m, RESIDUAL_TOLERANCE).indices, axis=0)
