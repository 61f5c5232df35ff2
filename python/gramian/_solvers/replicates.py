"""Rows at the same point, merged into their sufficient statistics above any solver.

A site's rows have noises v. Their mean, with weights w in proportion to 1 / v, is one observation
of noise 1 / Σ(1 / v), and their deviations from it are independent of the function. So with K̄ over
the sites, and W (n, sites) holding the weights, K⁻¹ = W K̄⁻¹ Wᵀ + D, where D is block diagonal and
does not depend on the kernel (Binois, Gramacy and Ludkovski, 2018).
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from .._isa import core
from .._kernels import Kernel
from .._types import Array, Indices
from .base import Plan, Solver
from .distributed import Connection
from .factor import Factor, Noise, System, ToResiduals
from .select import Automatic
from .state_space import StateSpace

# Where merging changes only the time, it must repay its cost. See benchmarks/tuning/replicates.py.
_FEWEST_ROWS = 256
_LEAST_REPEATS = 0.25  # the share of rows that repeat an earlier one
_NANOSECONDS_PER_ROW = 60


class DistinctPoints(NamedTuple):
    """The sites, numbered as they first appear."""

    of_row: Indices  # (n,)
    first_row: Indices  # (sites,)

    @classmethod
    def of(cls, X: Array) -> DistinctPoints:
        return cls(*core.number_sites(X))

    def totals(self, values: Array) -> Array:
        """(sites,): the sums of (n,) values."""
        return np.asarray(np.bincount(self.of_row, values), float)


class ReplicateStatistics(NamedTuple):
    """Some columns R under some noises, split into what lies between the sites and within them."""

    logdet: float  # of K, less that of K̄
    noise: Array  # (sites,)
    means: Array  # (sites, c): WᵀR
    weights: Array  # (n,): w
    precision: Array  # (n,): the diagonal of D
    deviations: Array  # (n, c)
    solved: Array  # (n, c): D R

    @classmethod
    def of(cls, sites: DistinctPoints, noise: Array, R: Array) -> ReplicateStatistics:
        return cls(*core.merge_replicates(sites.of_row, len(sites.first_row), noise, R))


class Merging(Solver, abstract=True):
    """A model's solver, given only the distinct points wherever that is the better way."""

    solver: Solver

    def __init__(self, solver: Solver) -> None:
        vars(self).update(solver=solver, adapts=solver.adapts, distributes=solver.distributes)

    def plan(self, kernel: Kernel, X: Array, client: Connection | None = None) -> Plan:
        if (sites := self._worth_merging(kernel, X)) is None:
            return self.solver.plan(kernel, X, client)
        solver = self.solver.for_rows(sites.first_row)
        return MergedPlan(X, sites, solver.plan(kernel, X[sites.first_row], client))

    def extend(self, factor: Factor, X: Array, client: Connection | None) -> Plan:
        solver, n, head = self.solver, len(factor.X), _of_sites(factor)
        if n == 0:
            return self.plan(factor.kernel, X, client)
        sites = self._worth_merging(factor.kernel, X) if head is factor else DistinctPoints.of(X)
        # A local model that was stored with its repeats unmerged keeps its neighbours.
        if sites is None or (solver.is_local and sites.of_row[:n].max() + 1 < len(head.X)):
            return solver.extend(factor, X, client)
        points, old = X[sites.first_row], len(head.X)
        same_noise = head is not factor and not factor.jitter and (sites.of_row[n:] >= old).all()
        if solver.is_local:
            return MergedPlan(X, sites, solver.extend(head, points, client))
        if same_noise:
            return MergedPlan(X, sites, solver.extend(head, points, client), afresh=solver)
        return MergedPlan(X, sites, solver.plan(factor.kernel, points, client))

    def _worth_merging(self, kernel: Kernel, X: Array) -> DistinctPoints | None:
        solver, n = self.solver, len(X)
        if solver.is_local:
            sites = DistinctPoints.of(X)
            return sites if len(sites.first_row) < n else None
        if n < _FEWEST_ROWS or not solver.merges_replicates or not core.sample_has_repeats(X):
            return None
        # A Kalman filter can take less time for a row than merging does.
        may_filter = isinstance(solver, Automatic | StateSpace)
        per_row = StateSpace().cost(kernel, X, 1) / n if may_filter else math.inf
        if (least := max(_LEAST_REPEATS, _NANOSECONDS_PER_ROW / per_row)) >= 1:
            return None
        sites = DistinctPoints.of(X)
        return sites if n - len(sites.first_row) >= least * n else None

    # The function has the same distribution given the sites' means as given all the rows.

    def draw(self, factor: Factor, Q: Array, count: int, rng: np.random.Generator) -> Array | None:
        return self.solver.draw(_of_sites(factor), Q, count, rng)

    def correlate(self, z: Array, C: Array, scale: Array, symmetric: bool) -> Array:
        return self.solver.correlate(z, C, scale, symmetric)

    def predict_on(
        self, client: Connection, factor: Factor, Q: Array, variance: bool, part: Kernel
    ) -> tuple[Array, Array]:
        return self.solver.predict_on(client, _of_sites(factor), Q, variance, part)

    def _arguments(self) -> dict[str, Any]:
        return {"solver": self.solver}


class Merged(Solver):
    """The record, in a stored model, that this solver was given only the distinct points."""

    solver: Solver

    def __init__(self, solver: Solver) -> None:
        if not isinstance(solver, Solver):
            raise TypeError(f"solver must be a solver such as gm.Dense(), not {solver!r:.60}")
        vars(self)["solver"] = solver

    def plan(self, kernel: Kernel, X: Array, client: Connection | None = None) -> Plan:
        sites = DistinctPoints.of(X)
        return MergedPlan(X, sites, self.solver.plan(kernel, X[sites.first_row], client))

    def _arguments(self) -> dict[str, Any]:
        return {"solver": self.solver}


class MergedPlan(Plan):
    """Another solver's plan for the sites.

    If that extends a factor without jitter, `afresh` is the solver for any that needs some.
    """

    def __init__(
        self, X: Array, sites: DistinctPoints, inner: Plan, afresh: Solver | None = None
    ) -> None:
        super().__init__(Merged(inner.solver), X)
        self.sites, self._inner, self._afresh = sites, inner, afresh

    def factor_system(self, system: System) -> Factor:
        """Jitter is a share of each row's own diagonal entry, so it is added here, not within."""
        kernel, sites = system.kernel, self.sites
        found: list[tuple[Factor, Array, ReplicateStatistics]] = []
        variances = kernel.compiled(self.X.shape[1]).diagonal(self._inner.X)

        def attempt(jitter: float) -> int | None:
            noise = system.noise.common + system.noise.known
            if jitter:
                noise += jitter * (noise + variances[sites.of_row])
                if self._afresh is not None:
                    self._inner, self._afresh = self._afresh.plan(kernel, self._inner.X), None
            merged = ReplicateStatistics.of(sites, noise, system.B)
            inner = self._inner.factor(kernel, Noise(0, merged.noise), merged.means, system.n_basis)
            found[:] = [(inner, noise, merged)]
            return len(noise) if inner.jitter else _unresolved_row(sites, noise, variances)

        jitter = core.least_jitter(system.min_jitter, attempt)
        inner = found[0][0]
        plan = self if inner.plan is self._inner else MergedPlan(self.X, sites, inner.plan)
        return MergedFactor(plan, system, jitter, *found[0])

    def require_affordable(self, system: System) -> None:
        kernel, _, noise, B, n_basis, min_jitter = system
        merged = ReplicateStatistics.of(self.sites, noise.common + noise.known, B)
        self._inner.require_affordable(
            System(kernel, self._inner.X, Noise(0, merged.noise), merged.means, n_basis, min_jitter)
        )

    def renewed(self, kernel: Kernel) -> Plan:
        inner = self._inner.renewed(kernel)
        return self if inner is self._inner else MergedPlan(self.X, self.sites, inner)


def _unresolved_row(sites: DistinctPoints, noise: Array, variances: Array) -> int | None:
    """One of two rows at a site whose noises are lost in rounding, so that K is singular."""
    if noise.min() > core.smallest_eigenvalue * variances.max():
        return None
    variances = variances[sites.of_row]
    lost = (noise <= core.smallest_eigenvalue * variances) & (variances > 0)
    rows = np.flatnonzero(lost & (sites.totals(lost.astype(float)) > 1)[sites.of_row])
    return int(rows[-1]) if len(rows) else None


class MergedFactor(Factor):
    """The factor of all the rows, from that of the sites. The jitter is in their noise."""

    def __init__(
        self,
        plan: MergedPlan,
        system: System,
        jitter: float,
        inner: Factor,
        noise: Array,
        merged: ReplicateStatistics,
    ) -> None:
        super().__init__(plan, system)
        self.inner, self.jitter = inner, jitter
        self._sites, self._row_noise, self._merged = plan.sites, noise, merged
        self.logdet = inner.logdet + merged.logdet
        quad_diag, quad_basis = core.inner_products(merged.deviations, merged.solved, self.n_basis)
        self.quad_diag, self.quad_basis = inner.quad_diag + quad_diag, inner.quad_basis + quad_basis
        self.is_bound, self.inducing_points = inner.is_bound, inner.inducing_points
        self.unexplained = inner.unexplained

    # Derivatives

    def gradient(self, to_residuals: ToResiduals, weight: float) -> Array:
        gradient, by_site = self.inner.gradient_and_noise_gradient(to_residuals, weight)
        by_row = self._by_row(to_residuals, weight, by_site)
        # Equal noises leave the weights, and so the means, as they are.
        if self.noise.known.any():
            by_row += self._through_means(to_residuals)
        gradient[-1] = (1 + self.jitter) * by_row.sum()
        if self.jitter:
            points = self.kernel.prepared(self.inner.X)
            gradient[:-1] += points.pull_back_diagonal(self.jitter * self._sites.totals(by_row))
        return gradient

    def noise_gradient(self, to_residuals: ToResiduals, weight: float) -> Array:
        by_row = self._by_row(to_residuals, weight, self.inner.noise_gradient(to_residuals, weight))
        return (1 + self.jitter) * (by_row + self._through_means(to_residuals))

    def _by_row(self, to_residuals: ToResiduals, weight: float, by_site: Array) -> Array:
        """The gradient by each row's noise, through the deviations and through its site's noise."""
        merged, R = self._merged, to_residuals(self._merged.solved)
        within = (np.einsum("ij,ij->i", R, R) - weight * merged.precision) / 2
        return np.asarray(within + merged.weights**2 * by_site[self._sites.of_row])

    def _through_means(self, to_residuals: ToResiduals) -> Array:
        inner, merged = self.inner, self._merged
        if inner.is_bound:  # which has no solve, but K̄⁻¹B is its misfit over the noise
            misfit = inner.B - inner.predict(inner.X, False, self.kernel)[0]
            solved = misfit / merged.noise[:, None]
        else:
            solved = inner.solved()
        pair = to_residuals(merged.solved), self._to_rows(to_residuals(solved))
        return np.asarray(np.einsum("ij,ij->i", *pair))

    def information(self, to_residual: ToResiduals, trend_root: Array) -> Array | None:
        """It takes every site's noise to move at the mean rate, as is so for equal replication."""
        if (information := self.inner.information(to_residual, trend_root)) is None:
            return None
        merged, r = self._merged, to_residual(self._merged.solved)[:, 0]
        rate = np.square(merged.weights).sum() / len(merged.noise)
        information[-1] *= rate
        information[:, -1] *= rate
        information[-1, -1] += (r * r / np.where(r, self._row_noise, 1.0)).sum() / 2
        return information

    # Solves

    def solved(self) -> Array:
        return self._merged.solved + self._to_rows(self.inner.solved())

    def solve(self, R: Array) -> Array:
        merged = ReplicateStatistics.of(self._sites, self._row_noise, R)
        return merged.solved + self._to_rows(self.inner.solve(merged.means))

    def inverse_diagonal(self) -> Array:
        return self._diagonal_of_rows(self.inner.inverse_diagonal())

    def cavity_terms(self) -> tuple[Array, Array]:
        solved, diagonal = self.inner.cavity_terms()
        return self._merged.solved + self._to_rows(solved), self._diagonal_of_rows(diagonal)

    def unexplained_variances(self) -> Array:
        return self.inner.unexplained_variances()[self._sites.of_row]

    def _diagonal_of_rows(self, of_sites: Array) -> Array:
        merged = self._merged
        return merged.precision + merged.weights**2 * of_sites[self._sites.of_row]

    def weights(self, cross: Array) -> Array:
        if self.inducing_points is not None:
            return self.inner.weights(cross)
        return self.solve(cross)

    def _to_rows(self, M: Array) -> Array:
        """W M."""
        return self._merged.weights[:, None] * M[self._sites.of_row]

    # Predictions, which rest on the sites alone

    def predict(self, Q: Array, variance: bool, part: Kernel) -> tuple[Array, Array]:
        return self.inner.predict(Q, variance, part)

    def covariance(self, Q: Array, Q2: Array | None) -> Array:
        return self.inner.covariance(Q, Q2)

    def explain(self, Q: Array) -> tuple[Array, Array, Array]:
        means, variances, weights = self.inner.explain(Q)
        return means, variances, self._to_rows(weights)

    def input_gradients(
        self, Q: Array, to_residuals: ToResiduals, basis_weights: Array | None
    ) -> tuple[Array, Array]:
        return self.inner.input_gradients(Q, to_residuals, basis_weights)


def _of_sites(factor: Factor) -> Factor:
    return factor.inner if isinstance(factor, MergedFactor) else factor
