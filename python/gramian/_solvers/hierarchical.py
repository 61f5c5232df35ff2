"""The hierarchical solver: recursive skeletonisation along a line."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from .. import _memory
from .._errors import NotPositiveDefiniteError
from .._isa import core
from .._kernels import Kernel
from .._kernels.scale_mixtures import factors_of
from .._types import EPS, Array
from .base import ExactSolver, NotApplicableError, Plan, TooLittleNoiseError
from .distributed import Connection
from .factor import Factor, System, contracted
from .line import Line
from .pivots import subsample
from .residuals import ResidualMap

# These were measured by benchmarks/tuning/hierarchical.py.
LEAF_SIZE = 64
#: Compressing a cluster of a points takes as long as this many times a³ flops of a dense factor.
COMPRESSION_COST = 15.0
#: With fewer points than this, no level of compression pays.
_FEWEST_POINTS = 450
# Nanoseconds.
_PER_CALL, _PER_POINT, _PER_POINT_AND_LEAF, _PER_POINT_AND_COLUMN = 1e5, 600.0, 350.0, 15.0
#: A periodic kernel gains so many harmonics for each unit of `peak_sharpness`, from the two of a
#: cosine. Each adds the second number to the rank.
_HARMONICS_PER_SHARPNESS, _RANK_PER_HARMONIC = 24.0, 10.0
#: Each point that is left once the clusters span a period costs this times the squared rank. The
#: limit lets this solver take whatever is too large for the dense one.
_PER_POINT_AND_SQUARED_RANK, _MOST_PER_POINT = 2.0, 1.7e6
#: So many points are left for each of the kernel's shortest length scales.
_POINTS_PER_LENGTH = 3.0
_SAMPLE_POINTS = 512  # among which the kernel's reach is measured

#: A kernel of a greater `peak_sharpness` has a rank of thousands.
_MOST_SHARPNESS = 200.0
#: Queries may lie this share of the data's span beyond them, before K is compressed anew.
_MARGIN = 0.5
#: The margin then grows by whole powers of this, so that few calls need it.
_MARGIN_STEP = 16.0
#: Distances are measured up to this, and their sums must not overflow.
_FARTHEST = 1e306


class Hierarchical(ExactSolver):
    """The exact solver for any smooth kernel on a line, in time and memory linear in the points.

    It serves every kernel but `Spherical` and `Custom`, and their sums, products and powers, all
    acting on the same column. A model without a solver takes it by itself where it is the faster,
    so name it only to insist on it. It adds no jitter, and refuses a matrix that might need some.
    """

    def plan(
        self, kernel: Kernel, X: Array, client: Connection | None = None, head: Factor | None = None
    ) -> Plan:
        if (column := _column_of(kernel, X.shape[1])) is None:
            raise NotApplicableError(
                f"gm.Hierarchical() cannot serve {kernel!r:.200} on these points. It needs kernels"
                " that are smooth away from zero, as Spherical and Custom are not, all on one and"
                " the same column. Leave out solver=, or use gm.Dense()"
            )
        return HierarchicalPlan(self, X, column)

    def cost(self, kernel: Kernel, X: Array, columns: int) -> float:
        least, column = self.least_cost(kernel, X, columns), _column_of(kernel, X.shape[1])
        if least == math.inf or column is None or not kernel.peak_sharpness():
            return least
        return least + _cost_of_harmonics(kernel, X, column)

    def least_cost(self, kernel: Kernel, X: Array, columns: int) -> float:
        """The cost without that of a periodic kernel's harmonics."""
        if len(X) < _FEWEST_POINTS or _column_of(kernel, X.shape[1]) is None:
            return math.inf
        if kernel.peak_sharpness() > _MOST_SHARPNESS:
            return math.inf
        per_point = _PER_POINT + _PER_POINT_AND_LEAF * kernel.leaf_count
        return _PER_CALL + len(X) * (per_point + _PER_POINT_AND_COLUMN * columns)


def _cost_of_harmonics(kernel: Kernel, X: Array, column: int) -> float:
    """The ranks of summands add. Each is at most the number of points within its reach."""
    sample = subsample(X, _SAMPLE_POINTS)
    extents, rank, left = np.ptp(sample, axis=0), 0.0, 0.0
    for term in kernel.summands:
        # The harmonics of factors multiply.
        peaks = filter(None, (factor.peak_sharpness() for factor in factors_of(term)))
        harmonics = [max(2, _HARMONICS_PER_SHARPNESS * sharpness - 4) for sharpness in peaks]
        if not harmonics:
            continue
        envelope = [factor for factor in factors_of(term) if not factor.peak_sharpness()]
        reach = np.ones(len(sample), bool)
        for factor in envelope:
            row = np.abs(factor.compiled(X.shape[1]).gram(sample[len(sample) // 2, None], sample))
            reach &= row[0] > EPS * row.max()
        rank += min(_RANK_PER_HARMONIC * math.prod(harmonics), len(X) * reach.mean())
        left += _POINTS_PER_LENGTH * extents[column] * term.inverse_lengths(sample, extents)[column]
    left = min(len(X), left)
    return float(left * min(_PER_POINT_AND_SQUARED_RANK * min(rank, left) ** 2, _MOST_PER_POINT))


def _column_of(kernel: Kernel, d: int) -> int | None:
    """The one column on which the kernel depends, if it can be served."""
    if not kernel.is_smooth_off_zero:
        return None
    columns = kernel.used_columns(d) if d > 1 else [0]
    return max(columns, default=0) if len(columns) <= 1 else None


class HierarchicalPlan(Plan):
    """The points in the order of their line."""

    def __init__(self, solver: Hierarchical, X: Array, column: int) -> None:
        super().__init__(solver, X)
        self.column = column
        self.line = Line(X[:, column])

    def factor_system(self, system: System) -> Factor:
        return HierarchicalFactor(self, system)

    def arrange(self, known: Array, B: Array) -> tuple[Array, Array]:
        return self.line.sorted(known), self.line.sorted(B)

    def compress(self, system: System, parts: tuple[Kernel, ...], margin: float) -> Compressed:
        """K, with skeletons that also serve these kernels, and queries within the margin."""
        kernel, times = system.kernel, self.line.times
        low, high = times.item(0) - margin, times.item(-1) + margin
        if not max(-low, high) < _FARTHEST:
            raise NotApplicableError(
                "gm.Hierarchical() cannot serve times so near to overflow. Use solver=gm.Dense()"
            )
        if (sharpness := kernel.peak_sharpness()) > _MOST_SHARPNESS:
            raise NotApplicableError(
                f"the peaks of {kernel!r:.200} are too narrow for gm.Hierarchical() to compress it"
                " to rounding level. Use solver=gm.Dense()"
            )
        known, B = self.arranged(system)
        try:
            tree = core.Skeletonisation(
                kernels=[each.compiled(self.X.shape[1]) for each in (kernel, *parts)],
                times=times,
                noise=known + system.noise.common,
                jitter=system.min_jitter,
                low=low,
                high=high,
                sharpness=sharpness,
                leaf_size=LEAF_SIZE,
                compression_cost=COMPRESSION_COST,
                reserve=self._reserve,
            )
        except NotPositiveDefiniteError:
            raise TooLittleNoiseError(
                "the noise is too small for gm.Hierarchical(): the matrix is singular to within the"
                " rounding of its compression. Raise the noise, or use solver=gm.Dense()"
            ) from None
        return Compressed(tree, B, parts, margin)

    def _reserve(self, numbers: float) -> None:
        advice = "Pass solver=gm.Vecchia()"
        _memory.require(numbers, f"a hierarchical model of {len(self.X)} points", advice)


class Compressed:
    """K = F Fᵀ with the sorted columns B, and what its skeletons serve."""

    def __init__(
        self, tree: core.Skeletonisation, B: Array, parts: tuple[Kernel, ...], margin: float
    ) -> None:
        self.tree, self.parts, self.margin = tree, parts, margin
        self.whitened = tree.whiten(B)

    @cached_property
    def solved(self) -> Array:
        """K⁻¹B, followed by the equivalent weights on the skeletons of each level."""
        return self.tree.unwhiten(self.whitened)

    def solve(self, R: Array) -> Array:
        """The same for other sorted columns."""
        return self.tree.unwhiten(self.tree.whiten(R))


class HierarchicalFactor(Factor):
    """K is compressed again, once, for a component or for queries far beyond the data."""

    bandwidth = 1000

    def __init__(
        self, plan: HierarchicalPlan, system: System, like: Compressed | None = None
    ) -> None:
        super().__init__(plan, system)
        self._line, self._column = plan.line, plan.column
        if like is None:
            span = plan.line.times.item(-1) - plan.line.times.item(0)
            self._near = plan.compress(system, (), _MARGIN * span)
        else:
            self._near = Compressed(like.tree, plan.arranged(system)[1], like.parts, like.margin)
        self._wider = self._near
        self.jitter, self.logdet = system.min_jitter, self._near.tree.logdet()
        white = self._near.whitened
        self.quad_diag, self.quad_basis = core.inner_products(white, white, self.n_basis)

    def with_columns(self, B: Array) -> Factor:
        return HierarchicalFactor(self.plan, self.system._replace(B=B), self._near)

    def solved(self) -> Array:
        return self._line.unsorted(self._near.solved[: len(self.X)])

    def solve(self, R: Array) -> Array:
        return self._line.unsorted(self._near.solve(self._line.sorted(R))[: len(self.X)])

    def gradient(
        self, residuals: ResidualMap, weight: float, each_noise: bool = False
    ) -> tuple[Array, Array]:
        gradient = self._near.tree.gradient(residuals(self._near.solved), weight)
        return self._split(gradient, residuals, weight, each_noise)

    def derivative_products(self, v: Array) -> Array:
        return self._line.unsorted(self._near.tree.derivative_products(self._line.sorted(v)))

    def inverse_diagonal(self) -> Array:
        return self._line.unsorted(self._near.tree.inverse_diagonal())

    def predict(self, Q: Array, variance: bool, part: Kernel) -> tuple[Array, Array]:
        queries = Line(Q[:, self._column])
        compressed = self._serving(queries, component=part is not self.kernel)
        mean, var = compressed.tree.predict(
            part.compiled(Q.shape[1]), queries.times, compressed.solved, variance
        )
        return queries.unsorted(mean), queries.unsorted(var) if variance else var

    def _simulated_mean(self, Q: Array, f: Array, normals: Array) -> Array:
        queries = Line(Q[:, self._column])
        compressed, compiled = self._serving(queries), self.kernel.compiled(Q.shape[1])
        solved = compressed.solve(self._line.sorted(self._with_noise(f, normals)))
        return queries.unsorted(compressed.tree.predict(compiled, queries.times, solved, False)[0])

    def input_gradients(
        self, Q: Array, residuals: ResidualMap, basis_weights: Array | None
    ) -> tuple[Array, Array]:
        queries, variance = Line(Q[:, self._column]), basis_weights is not None
        compressed = self._serving(queries)
        of_means, of_variances = compressed.tree.input_gradients(
            queries.times, compressed.solved, variance
        )
        d_columns, d_var = np.zeros((*Q.shape, self.B.shape[1])), np.zeros(Q.shape)
        d_columns[:, self._column] = queries.unsorted(of_means)
        if variance:
            d_var[:, self._column] = queries.unsorted(of_variances)
        return contracted(d_columns, d_var, residuals, basis_weights)

    def covariance(self, Q: Array, Q2: Array | None) -> Array:
        rows = Line(Q[:, self._column])
        columns = rows if Q2 is None else Line(Q2[:, self._column])
        tree, m, m2 = self._serving(rows, columns).tree, len(rows.times), len(columns.times)
        path = sum(size for size, _ in tree.shape())
        _memory.require(2 * m * m2 + (m + m2) * path, "this covariance", "Ask for fewer points")
        C = rows.unsorted(tree.covariance(rows.times, None if Q2 is None else columns.times))
        return columns.unsorted(C, axis=1)

    def _serving(self, *queries: Line, component: bool = False) -> Compressed:
        """Which one depends on this call alone, so that earlier calls cannot change its bits."""
        first, last = self._line.times.item(0), self._line.times.item(-1)
        ends = [each.times.item(i) for each in queries if len(each.times) for i in (0, -1)]
        needed, margin = max((max(first - t, t - last) for t in ends), default=0), self._near.margin
        if needed > margin:
            margin = _MARGIN_STEP ** math.ceil(math.log(min(needed, _FARTHEST), _MARGIN_STEP))
        parts = self.kernel.summands if component else ()
        for known in self._near, self._wider:
            if (known.margin, known.parts) == (margin, parts):
                return known
        wider: Compressed = self.plan.compress(self.system, parts, margin)
        self._wider = wider
        return wider
