"""Rows at the same point, merged into their sufficient statistics above any solver.

A site's rows have noises v. Their mean, with weights w in proportion to 1 / v, is one observation
of noise 1 / Σ(1 / v), and their deviations from it are independent of the function. So with K̄ over
the sites, and W (n, sites) holding the weights, K⁻¹ = W K̄⁻¹ Wᵀ + D, where D is block diagonal and
does not depend on the kernel (Binois, Gramacy and Ludkovski, 2018).
"""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._isa import core
from .._kernels import Kernel
from .._types import Array, Indices
from .base import Plan, Solver
from .distributed import Connection
from .evaluator import Evaluator
from .factor import Factor, Noise, System
from .residuals import ResidualMap
from .select import Automatic
from .state_space import StateSpace, StateSpaceFactor

# Where merging changes only the time, it must repay its cost. See benchmarks/tuning/replicates.py.
_FEWEST_ROWS = 256
_LEAST_REPEATS = 0.25  # the share of rows that repeat an earlier one
_NANOSECONDS_PER_ROW = 60
#: With more columns, a triangular root of their deviations costs more than a fit saves by it.
_MOST_COMPRESSED_COLUMNS = 32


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


class Scatter(NamedTuple):
    """The sufficient statistics of some columns, under any noise that is the same in every row."""

    counts: Array  # (sites,)
    log_counts: float  # their sum
    means: Array  # (sites, c)
    #: Few rows, whose products of columns are those of the deviations from the means.
    root: Array

    @classmethod
    def of(cls, sites: DistinctPoints, R: Array) -> Scatter:
        merged = ReplicateStatistics.of(sites, np.ones(len(R)), R)
        is_narrow = R.shape[1] <= _MOST_COMPRESSED_COLUMNS
        root = merged.deviations
        root = np.asarray(np.linalg.qr(root, mode="r")) if is_narrow else root
        return cls(np.bincount(sites.of_row).astype(float), merged.logdet, merged.means, root)


class Merging(Solver, abstract=True):
    """A model's solver, given only the distinct points wherever that is the better way."""

    solver: Solver

    def __init__(self, solver: Solver) -> None:
        vars(self).update(solver=solver, adapts=solver.adapts, distributes=solver.distributes)

    def plan(
        self, kernel: Kernel, X: Array, client: Connection | None = None, head: Factor | None = None
    ) -> Plan:
        if isinstance(head, StateSpaceFactor) and (plan := head.continuation(X)):
            return plan
        solver, n, was_merged = self.solver, len(head.X) if head else 0, False
        if isinstance(head, MergedFactor):
            was_merged, had_jitter, head = True, head.jitter > 0, head.inner
        sites = DistinctPoints.of(X) if was_merged else self._worth_merging(kernel, X)
        if sites is None:
            return solver.plan(kernel, X, client, head if n else None)
        points = X[sites.first_row]
        if head is not None and n and solver.is_local:
            # A model that was stored with its repeats unmerged keeps its neighbours.
            if sites.of_row[:n].max() + 1 < len(head.X):
                return solver.plan(kernel, X, client, head)
            return MergedPlan(X, sites, solver.plan(kernel, points, client, head))
        # The head serves only if its points keep their noise, so none of them may gain a row.
        if head and was_merged and not had_jitter and (sites.of_row[n:] >= len(head.X)).all():
            return MergedPlan(X, sites, solver.plan(kernel, points, client, head), afresh=solver)
        return MergedPlan(X, sites, solver.for_rows(sites.first_row).plan(kernel, points, client))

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

    def _arguments(self) -> dict[str, Any]:
        return {"solver": self.solver}


class Merged(Solver):
    """The record, in a stored model, that this solver was given only the distinct points."""

    solver: Solver

    def __init__(self, solver: Solver) -> None:
        if not isinstance(solver, Solver):
            raise TypeError(f"solver must be a solver such as gm.Dense(), not {solver!r:.60}")
        vars(self)["solver"] = solver

    def plan(
        self, kernel: Kernel, X: Array, client: Connection | None = None, head: Factor | None = None
    ) -> Plan:
        sites = DistinctPoints.of(X)
        return MergedPlan(X, sites, self.solver.plan(kernel, X[sites.first_row], client))

    def choices(self) -> dict[str, Any]:
        return self.solver.choices()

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
        last_attempt: list[MergedFactor] = []
        variances = kernel.compiled(self.X.shape[1]).diagonal(self._inner.X)
        common, largest = system.noise.common, float(variances.max())

        def attempt(jitter: float) -> int | None:
            if jitter and self._afresh is not None:
                self._inner, self._afresh = self._afresh.plan(kernel, self._inner.X), None
            level = common + jitter * (common + largest)
            is_even = level > core.smallest_eigenvalue * largest and (
                not jitter or variances.min() == largest
            )
            if is_even and (scatter := self.arranged(system)) is not None:
                last_attempt[:] = [EvenlyMergedFactor(self, system, jitter, level, scatter)]
                return len(self.X) if last_attempt[0].inner.jitter else None
            noise = common + system.noise.known
            if jitter:
                noise += jitter * (noise + variances[sites.of_row])
            last_attempt[:] = [factor := MergedFactor(self, system, jitter, noise)]
            return len(noise) if factor.inner.jitter else _unresolved_row(sites, noise, variances)

        core.least_jitter(system.min_jitter, attempt)
        return last_attempt[0]

    def arrange(self, known: Array, B: Array) -> Scatter | None:
        return None if known.any() else Scatter.of(self.sites, B)

    def factor_sites(self, system: System, noise: Array, means: Array) -> tuple[MergedPlan, Factor]:
        """The factor of the sites, after the plan that would make it again."""
        inner = self._inner.factor(system.kernel, Noise(0, noise), means, system.n_basis)
        is_same = inner.plan is self._inner
        return self if is_same else MergedPlan(self.X, self.sites, inner.plan), inner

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

    def __init__(self, plan: MergedPlan, system: System, jitter: float, noise: Array) -> None:
        self._sites, self._row_noise, self.B = plan.sites, noise, system.B
        merged = self._merged
        within = merged.logdet, merged.deviations, merged.solved
        self._finish(plan, system, jitter, merged.noise, merged.means, within)

    @cached_property
    def _merged(self) -> ReplicateStatistics:
        return ReplicateStatistics.of(self._sites, self._row_noise, self.B)

    def _finish(
        self,
        plan: MergedPlan,
        system: System,
        jitter: float,
        noise: Array,
        means: Array,
        within: tuple[float, Array, Array],
    ) -> None:
        """Factor the sites, and add what lies `within` them: a log determinant, B and D B."""
        plan, inner = plan.factor_sites(system, noise, means)
        Factor.__init__(self, plan, system)
        self.inner, self.jitter = inner, jitter
        logdet, deviations, solved = within
        self.logdet = inner.logdet + logdet
        quad_diag, quad_basis = core.inner_products(deviations, solved, self.n_basis)
        self.quad_diag, self.quad_basis = inner.quad_diag + quad_diag, inner.quad_basis + quad_basis
        self.is_bound, self.inducing_points = inner.is_bound, inner.inducing_points
        self.unexplained, self.is_exact = inner.unexplained, inner.is_exact
        self.errors_per_point = inner.errors_per_point

    @property
    def size(self) -> int:
        return self.inner.size + 3 * self.B.size

    # Derivatives

    def gradient(
        self, residuals: ResidualMap, weight: float, each_noise: bool = False
    ) -> tuple[Array, Array]:
        by_kernel, by_site = self.inner.gradient(residuals, weight, True)
        merged, R = self._merged, residuals(self._merged.solved)
        # A row's noise acts through the deviations, its site's noise, and its site's mean. The last
        # cancels over a site's rows if their noises are equal.
        by_row = (np.einsum("ij,ij->i", R, R) - weight * merged.precision) / 2
        by_row += merged.weights**2 * by_site[self._sites.of_row]
        if each_noise or self.noise.known.any():
            by_row += np.einsum("ij,ij->i", R, self._to_rows(residuals(self.inner.solved())))
        if self.jitter:
            points = self.kernel.prepared(self.inner.X)
            by_kernel += points.pull_back_diagonal(self.jitter * self._sites.totals(by_row))
        return by_kernel, (1 + self.jitter) * (by_row if each_noise else by_row.sum(keepdims=True))

    def information(self, residual: ResidualMap, trend_root: Array) -> Array | None:
        """It takes every site's noise to move at the mean rate, as is so for equal replication."""
        if (information := self.inner.information(residual, trend_root)) is None:
            return None
        rate, within = self._noise_information(residual)
        information[-1] *= rate
        information[:, -1] *= rate
        information[-1, -1] += within
        return information

    def _noise_information(self, residual: ResidualMap) -> tuple[float, float]:
        """The mean rate of the sites' noises, and what the deviations say of the common noise."""
        merged, r = self._merged, residual(self._merged.solved)[:, 0]
        rate = np.square(merged.weights).sum() / len(merged.noise)
        return rate, (r * r / np.where(r, self._row_noise, 1.0)).sum() / 2

    # Solves

    def solved(self) -> Array:
        return self._merged.solved + self._to_rows(self.inner.solved())

    def solve(self, R: Array) -> Array:
        merged = ReplicateStatistics.of(self._sites, self._row_noise, R)
        return merged.solved + self._to_rows(self.inner.solve(merged.means))

    def inverse_diagonal(self) -> Array:
        merged, of_sites = self._merged, self.inner.inverse_diagonal()
        return merged.precision + merged.weights**2 * of_sites[self._sites.of_row]

    def unexplained_variances(self) -> Array:
        return self.inner.unexplained_variances()[self._sites.of_row]

    def _to_rows(self, M: Array) -> Array:
        """W M."""
        return self._merged.weights[:, None] * M[self._sites.of_row]

    # Weights are over all the rows if they are solves with K, and otherwise the inner factor's.

    @cached_property
    def evaluator(self) -> Evaluator:
        return super().evaluator if self.is_exact else self.inner.evaluator

    def weights(self, cross: Array) -> Array:
        return super().weights(cross) if self.is_exact else self.inner.weights(cross)

    def observe(self, f: Array, normals: Array) -> Array:
        return super().observe(f, normals) if self.is_exact else self.inner.observe(f, normals)

    def mean_weights(self) -> Array:
        return super().mean_weights() if self.is_exact else self.inner.mean_weights()

    def smooth(self, Q: Array, weights: Array, slopes: bool = False) -> Array:
        return (
            super().smooth(Q, weights, slopes)
            if self.is_exact
            else self.inner.smooth(Q, weights, slopes)
        )

    # Predictions and draws, which rest on the sites alone

    def predict(self, Q: Array, variance: bool, part: Kernel) -> tuple[Array, Array]:
        return self.inner.predict(Q, variance, part)

    def dense_arrays(self) -> tuple[core.Cholesky, core.Points, Array] | None:
        return self.inner.dense_arrays()

    def predict_on(
        self, client: Connection | None, Q: Array, variance: bool, part: Kernel
    ) -> tuple[Array, Array]:
        return self.inner.predict_on(client, Q, variance, part)

    def draw(self, Q: Array, count: int, rng: np.random.Generator) -> Array | None:
        return self.inner.draw(Q, count, rng)

    def covariance(self, Q: Array, Q2: Array | None) -> Array:
        return self.inner.covariance(Q, Q2)

    def explain(self, Q: Array) -> tuple[Array, Array, Array]:
        means, variances, weights = self.inner.explain(Q)
        return means, variances, self._to_rows(weights)

    def input_gradients(
        self, Q: Array, residuals: ResidualMap, basis_weights: Array | None
    ) -> tuple[Array, Array]:
        return self.inner.input_gradients(Q, residuals, basis_weights)


class EvenlyMergedFactor(MergedFactor):
    """The same for one noise `level` in every row. A step of a fit then reads only the sites."""

    def __init__(
        self, plan: MergedPlan, system: System, jitter: float, level: float, scatter: Scatter
    ) -> None:
        self._sites, self._level, self._scatter = plan.sites, level, scatter
        self._row_noise = np.broadcast_to(level, len(plan.X))
        self._solved_root = scatter.root / level
        logdet = (len(plan.X) - len(scatter.counts)) * math.log(level) + scatter.log_counts
        within = logdet, scatter.root, self._solved_root
        self._finish(plan, system, jitter, level / scatter.counts, scatter.means, within)

    def gradient(
        self, residuals: ResidualMap, weight: float, each_noise: bool = False
    ) -> tuple[Array, Array]:
        if each_noise:
            return super().gradient(residuals, weight, True)
        by_kernel, by_site = self.inner.gradient(residuals, weight, True)
        counts, squares = self._scatter.counts, np.square(residuals(self._solved_root)).sum()
        within = (squares - weight * (len(self.X) - len(counts)) / self._level) / 2
        totals = by_site / counts + within / len(counts)
        if self.jitter:
            by_kernel += self.kernel.prepared(self.inner.X).pull_back_diagonal(self.jitter * totals)
        return by_kernel, (1 + self.jitter) * totals.sum(keepdims=True)

    def _noise_information(self, residual: ResidualMap) -> tuple[float, float]:
        squares = np.square(residual(self._solved_root)[:, 0]).sum()
        return float((1 / self._scatter.counts).mean()), squares / self._level / 2
