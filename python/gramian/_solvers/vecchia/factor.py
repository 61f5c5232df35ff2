"""Vecchia's factor: the likelihood from the conditionals, and predictions by local kriging.

The symbols are those of `blocks`.
"""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ... import _memory
from ..._isa import core
from ..._kernels import Kernel
from ..._matrices import product
from ..._types import EPS, Array, Indices
from ..base import Plan
from ..distributed import Blocks, Connection
from ..draws import FEWEST_QUERIES, PriorSampler
from ..factor import EmptyFactor, Factor, System, contracted
from ..residuals import ResidualMap
from . import blocks as per_block
from .blocks import (
    BlockModel,
    Kriging,
    LazyBlocks,
    LikelihoodTerms,
    LongRangePosterior,
    NeighborSets,
    SetBlock,
    block_spans,
)
from .conditioning import NEIGHBORS_OF_A_QUERY, Conditioning
from .draws import prior_sampler
from .long_range import LongRange
from .neighbors import ABSENT, by_region

_ENTRIES_PER_BAND = 2**23  # of covariances between some errors and all the members
_KEPT_ENTRIES = 2**25  # of U and W, from the first pass for the solves


class PredictionErrors(NamedTuple):
    """The errors of some predictions, as combinations of the queries and their neighbours."""

    members: Indices  # (r,): queries count from n
    combinations: tuple[core.Points, Indices, Array]  # the members, the sets and their weights
    kriging: Kriging
    term_variances: Array  # (k,): the sum of the variances of each combination's terms


class VecchiaPrior(EmptyFactor):
    """The prior, whose draws at many points are simulated."""

    def prior_sampler(self, Q: Array, count: int, rng: np.random.Generator) -> PriorSampler | None:
        return prior_sampler(self, np.arange(0), Q, count, rng)


class VecchiaFactor(Factor):
    """K is taken as V Vᵀ + (UᵀU)⁻¹. Until a solve needs U, only sums over its rows are kept."""

    #: The distribution of u given B, if there is a long range.
    _posterior: LongRangePosterior | None = None
    _solved: Array | None = None

    def __init__(
        self, plan: Plan, system: System, conditioning: Conditioning, long_range: LongRange | None
    ) -> None:
        super().__init__(plan, system)
        self.conditioning, self._long_range = conditioning, long_range
        self.is_exact = conditioning.neighbors >= len(self.X) - 1 and long_range is None
        self._blocks: Blocks[SetBlock] = plan.arranged(system)
        width = conditioning.neighbors + (len(long_range.Z) if long_range else 0)
        keep = self.plan.expects_solves and len(self.X) * width <= _KEPT_ENTRIES
        # Each block takes the least jitter that it can. The pass is repeated until they all agree.
        lowest, self.jitter = -1.0, system.min_jitter
        while lowest < self.jitter:
            self._model = BlockModel(self.kernel, self.noise.common, self.jitter, long_range)
            lowest, self.jitter, sums, self._kept = self._blocks.sum(
                per_block.likelihood,
                self._model,
                self.n_basis,
                keep,
                combine=LikelihoodTerms.joined,
            )
        self._model = self._model._replace(jitter=self.jitter)
        self.logdet, self.quad_diag, self.quad_basis, *of_long_range = sums
        if of_long_range:
            self._add_long_range(*of_long_range)

    def _add_long_range(self, S: Array, P: Array) -> None:
        """By Woodbury's identity, from S = WᵀW and P = WᵀU B."""
        root = core.inducing_factor_inner(S[np.tri(len(S), dtype=bool)], len(S))[1]
        whitened = core.solve_lower(root, P)
        quad_diag, quad_basis = core.inner_products(whitened, whitened, self.n_basis)
        self.logdet += 2 * float(np.log(root.diagonal()).sum())
        self.quad_diag = np.maximum(self.quad_diag - quad_diag, 0.0)
        self.quad_basis = self.quad_basis - quad_basis
        self._posterior = LongRangePosterior(core.solve_upper(root, whitened), root)

    def gradient(
        self, residuals: ResidualMap, weight: float, each_noise: bool = False
    ) -> tuple[Array, Array]:
        arguments = self._model, self._posterior, residuals, weight, each_noise
        by_kernel, by_noise, by_root = self._blocks.sum(per_block.gradient, *arguments)
        if self._long_range:
            by_kernel = by_kernel + self._long_range.pull_back_root(np.asarray(by_root))
        return by_kernel, self._totals(by_noise) if each_noise else by_noise

    def information(self, residual: ResidualMap, trend_root: Array) -> Array | None:
        """The information of the conditionals, which leaves out the trend's small share."""
        return self._blocks.sum(per_block.information, self._model, residual)

    def _totals(self, shares: list[Array]) -> Array:
        """(n,): the sum of each block's values for its members."""
        totals = np.zeros(len(self.X))
        for sets, share in zip(self.conditioning.sets, shares, strict=True):
            totals[sets.members] += share
        return totals

    # The inverse of K, under the same approximation as the likelihood.

    @cached_property
    def _inverse_root(self) -> list[tuple[NeighborSets, Array]]:
        """Each block's sets, and its rows of U."""
        self.plan.expects_solves = True
        rows = [U for U, _ in self._kept] or self._blocks.map(per_block.inverse_root, self._model)
        return list(zip(self.conditioning.sets, rows, strict=True))

    def _solve_remainder(self, R: Array) -> Array:
        """UᵀU R."""
        R, solved = np.ascontiguousarray(R), np.zeros(R.shape)
        for block, U in self._inverse_root:
            sets = block.in_rows()
            whitened = core.vecchia_sparse_product(sets, U, R)
            core.vecchia_add_transposed_product(sets, U, whitened, solved)
        return solved

    def _long_range_means(self, R: Array) -> Array:
        """(m, k): the posterior mean of u, given other columns than B."""
        if self._long_range is None or self._posterior is None:
            return R[:0]
        P = self._long_range.transposed_times(self.X, self._solve_remainder(R))
        return core.solve(self._posterior.root, P)

    def _less_long_range(self, R: Array, means: Array) -> Array:
        return R - self._long_range.times(self.X, means) if self._long_range else R

    def solve(self, R: Array) -> Array:
        return self._solve_remainder(self._less_long_range(R, self._long_range_means(R)))

    def solved(self) -> Array:
        if self._solved is None:
            means = self._posterior.means if self._posterior else self.B[:0]
            self._solved = self._solve_remainder(self._less_long_range(self.B, means))
        return self._solved

    def inverse_diagonal(self) -> Array:
        squares = [
            per_block.member_totals(local, np.square(U), len(members))
            for (members, local), U in self._inverse_root
        ]
        diagonal = self._totals(squares)
        if self._long_range and self._posterior:
            shape = len(self.X), len(self._long_range.Z)
            _memory.require(shape[0] * shape[1], "leaving out each point", "Use fewer inducing")
            solved_V, kept, self._kept = np.zeros(shape), self._kept, []
            for i, (sets, U) in enumerate(self._inverse_root):
                if not kept or (W := kept[i][1]) is None:
                    V = self._long_range.member_rows(self.X, *sets)
                    W = core.vecchia_sparse_product(sets.local, U, V)
                core.vecchia_add_transposed_product(sets.in_rows(), U, W, solved_V)
            diagonal -= core.inducing_solved_squares(self._posterior.root, solved_V)
        return diagonal

    # Predictions: each query is kriged from its nearest data.

    def _search_arguments(self, Q: Array) -> tuple[Array, int]:
        """The queries' search coordinates, and how many of the data each is kriged from."""
        count = min(NEIGHBORS_OF_A_QUERY * self.conditioning.neighbors, len(self.X))
        return self.conditioning.coordinates(Q), count

    def _nearest_data(self, Z: Array, count: int) -> Indices:
        return self.conditioning.tree.nearest(Z, count, None)  # type: ignore[no-any-return]

    def _query_sets(self, Z: Array, count: int, rows: Indices) -> NeighborSets:
        return NeighborSets.of(len(self.X) + rows, self._nearest_data(Z[rows], count))

    def _data_behind(self, Q: Array) -> Indices:
        """The rows of X on which the predictions at Q rest."""
        if self._long_range:
            return np.arange(len(self.X))
        Z, count = self._search_arguments(Q)
        rows, used = by_region(Z), np.zeros(len(self.X), bool)
        for span in block_spans(len(Q), count):
            used[self._nearest_data(Z[rows[span]], count)] = True
        return np.flatnonzero(used)

    def _query_groups(self, Q: Array, B: Array, slopes: bool) -> tuple[list[Indices], LazyBlocks]:
        """Groups of queries, and for each a block with their nearest data."""
        Z, count = self._search_arguments(Q)
        m = len(self._long_range.Z) if self._long_range else 0
        explained_entries = count**2 // 2 if m else 0
        slope_entries = Q.shape[1] * (count + m) if slopes else 0
        numbers = 1 + explained_entries + slope_entries
        rows = by_region(Z)
        groups = [rows[span] for span in block_spans(len(Q), count, numbers)]

        def gather(group: Indices) -> SetBlock:
            sets = self._query_sets(Z, count, group)
            return SetBlock.of(sets, (self.X, self.noise.known, B), Q)

        return groups, LazyBlocks(gather, groups)

    def predict(self, Q: Array, variance: bool, part: Kernel) -> tuple[Array, Array]:
        return self.predict_on(None, Q, variance, part)

    def predict_on(
        self, client: Connection | None, Q: Array, variance: bool, part: Kernel
    ) -> tuple[Array, Array]:
        if self._long_range:
            self._long_range.forget()  # a factor that predicts seldom passes over the data again
        summand = None if part is self.kernel else part
        means, var = self._krige(client, Q, self.B, self._posterior, summand)
        if variance and self._long_range:
            np.minimum(var, part.compiled(Q.shape[1]).diagonal(Q), out=var)
        return means, var

    def _krige(
        self,
        client: Connection | None,
        Q: Array,
        B: Array,
        posterior: LongRangePosterior | None,
        summand: Kernel | None = None,
    ) -> tuple[Array, Array]:
        groups, items = self._query_groups(Q, B, False)
        results = Blocks(items, client).map(per_block.predict, self._model, posterior, summand)
        means, variances = np.empty((len(Q), B.shape[1])), np.empty(len(Q))
        for group, result in zip(groups, results, strict=True):
            means[group], variances[group] = result
        return means, variances

    def input_gradients(
        self, Q: Array, residuals: ResidualMap, basis_weights: Array | None
    ) -> tuple[Array, Array]:
        return contracted(*self._slopes(Q, self.B, self._posterior), residuals, basis_weights)

    def _slopes(
        self, Q: Array, B: Array, posterior: LongRangePosterior | None
    ) -> tuple[Array, Array]:
        """Of k*ᵀK⁻¹B (m, d, c) and -k*ᵀK⁻¹k* (m, d). A query keeps its neighbours as it moves."""
        d_means, d_var = np.empty((*Q.shape, B.shape[1])), np.empty(Q.shape)
        for group, block in zip(*self._query_groups(Q, B, True), strict=True):
            d_means[group], d_var[group] = per_block.input_gradients(block, self._model, posterior)
        return d_means, d_var

    def _errors(self, Q: Array) -> PredictionErrors:
        sets = self._query_sets(*self._search_arguments(Q), np.arange(len(Q)))
        block = SetBlock.of(sets, (self.X, self.noise.known, self.B), Q)
        kriging = per_block.krige(block, self._model, self._posterior, with_weights=True)
        weights = per_block.error_weights(kriging.weights)
        priors = self.evaluator.variance(block.X)[sets.local]
        term_variances = np.einsum("ki,ki,ki->k", weights, weights, priors)
        combinations = self.kernel.prepared(block.X), sets.local, weights
        return PredictionErrors(sets.members, combinations, kriging, term_variances)

    def explain(self, Q: Array) -> tuple[Array, Array, Array]:
        members, (_, local, _), (means, variances, local_weights, left), _ = self._errors(Q)
        weights = np.zeros((len(self.X), len(Q)))
        if self._long_range and self._posterior and left is not None:
            by_long_range = core.solve(self._posterior.root, left.T)
            weights = self._solve_remainder(self._long_range.times(self.X, by_long_range))
        weights[members[local[:, :-1]].T, np.arange(len(Q))] += local_weights.T
        return means, variances, weights

    def covariance(self, Q: Array, Q2: Array | None) -> Array:
        """The covariance of the local errors under the exact kernel, so it agrees with `predict`.

        Their part in the long range has the posterior covariance A⁻¹ in place of the prior's.
        """
        b = self._errors(Q if Q2 is None else Q2)
        data = np.flatnonzero(b.members < len(self.X))
        noise = np.zeros(len(b.members))
        noise[data] = self.total_noise(b.members[data])
        if self._posterior and (left := b.kriging.left) is not None:
            learnt = left.T - core.solve(self._posterior.root, left.T)
        C = np.empty((len(Q), len(b.term_variances)))
        rows = by_region(self.conditioning.coordinates(Q))
        size = 1 + _ENTRIES_PER_BAND // (1 + len(noise))
        for band in (rows[i : i + size] for i in range(0, len(Q), size)):
            a, same_point = self._errors(Q[band]), np.full(len(noise), ABSENT)
            _, j, k = np.intersect1d(a.members, b.members[data], True, True)
            same_point[data[k]] = j
            C[band] = core.vecchia_covariance(a.combinations, b.combinations, same_point, noise)
            if a.kriging.left is not None:
                C[band] -= product(a.kriging.left, learnt)
        if Q2 is None:
            C /= 2
            C += C.T
            # Extrapolating a smooth kernel takes large weights, which magnify rounding.
            np.fill_diagonal(C, b.kriging.variances + 4 * len(Q) ** 0.5 * EPS * b.term_variances)
        return C

    # Draws. The weights of a local prediction differ from query to query, so `smooth` is given the
    # data themselves, followed by the means of u.

    def observe(self, f: Array, normals: Array) -> Array:
        if self.is_exact:
            return super().observe(f, normals)
        data = self._with_noise(f, normals)
        return np.vstack([data, self._long_range_means(data)]) if self._long_range else data

    def mean_weights(self) -> Array:
        if self.is_exact:
            return self.solved()
        return np.vstack([self.B, self._posterior.means]) if self._posterior else self.B

    def smooth(self, Q: Array, weights: Array, slopes: bool = False) -> Array:
        if self.is_exact:
            return super().smooth(Q, weights, slopes)
        n = len(self.X)
        data = weights[:n]
        posterior = self._posterior._replace(means=weights[n:]) if self._posterior else None
        if slopes:
            return self._slopes(Q, data, posterior)[0]
        return self._krige(None, Q, data, posterior)[0]

    def prior_sampler(self, Q: Array, count: int, rng: np.random.Generator) -> PriorSampler | None:
        if len(Q) < FEWEST_QUERIES:
            return None
        return prior_sampler(self, self._data_behind(Q), Q, count, rng)
