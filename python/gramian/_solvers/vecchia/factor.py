"""Vecchia's factor: the likelihood from the conditionals, and predictions by local kriging."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..._isa import core
from ..._kernels import Kernel
from ..._types import EPS, Array, Indices
from ..base import Plan
from ..distributed import Blocks, Connection
from ..draws import FEWEST_QUERIES, PriorSampler
from ..factor import EmptyFactor, Factor, System, contracted
from ..residuals import ResidualMap
from . import blocks as per_block
from .blocks import LazyBlocks, LikelihoodTerms, NeighborSets, SetBlock, block_spans
from .conditioning import Conditioning
from .draws import prior_sampler
from .neighbors import ABSENT, by_region

_ENTRIES_PER_BAND = 2**23  # of covariances between some errors and all the members


def _kriging_weights(factor: Factor, sets: NeighborSets, Q: Array | None) -> tuple[Array, Array]:
    """The variance of each target, and its neighbours' weights."""
    block = SetBlock.of(sets, (factor.X, factor.noise.known, factor.B[:, :0]), Q)
    return per_block.krige(block, factor.kernel, factor.noise.common, factor.jitter, None, True)[1:]


class PredictionErrors(NamedTuple):
    """The errors of some predictions, as combinations of the queries and their neighbours."""

    members: Indices  # (r,): queries count from n
    combinations: tuple[core.Points, Indices, Array]  # the members, the sets and their weights
    variances: Array  # (k,)
    term_variances: Array  # (k,): the sum of the variances of each combination's terms


class VecchiaPrior(EmptyFactor):
    """The prior, whose draws at many points are simulated."""

    def prior_sampler(self, Q: Array, count: int, rng: np.random.Generator) -> PriorSampler | None:
        return prior_sampler(self, np.arange(0), Q, count, rng)


class VecchiaFactor(Factor):
    """K⁻¹ = UᵀU, with a row of U for each set. Only sums over the rows are kept."""

    def __init__(self, plan: Plan, system: System, conditioning: Conditioning) -> None:
        super().__init__(plan, system)
        self.conditioning, min_jitter = conditioning, system.min_jitter
        self._blocks: Blocks[SetBlock] = plan.arranged(system)
        self._solved: Array | None = None
        self.is_exact = conditioning.neighbors >= len(self.X) - 1
        while True:
            arguments = self.kernel, self.noise.common, min_jitter, self.n_basis
            terms = self._blocks.sum(
                per_block.likelihood, *arguments, combine=LikelihoodTerms.joined
            )
            lowest, min_jitter, self.logdet, self.quad_diag, self.quad_basis = terms
            if lowest == min_jitter:
                break
        self.jitter = min_jitter

    def gradient(
        self, residuals: ResidualMap, weight: float, each_noise: bool = False
    ) -> tuple[Array, Array]:
        arguments = *self._parameters, residuals, weight, each_noise
        if not each_noise:
            return self._blocks.sum(per_block.gradient, *arguments)
        shares, by_noise = self._blocks.map(per_block.gradient, *arguments), np.zeros(len(self.X))
        for sets, (_, share) in zip(self.conditioning.sets, shares, strict=True):
            by_noise[sets.members] += share
        return np.sum([by_kernel for by_kernel, _ in shares], axis=0), by_noise

    def information(self, residual: ResidualMap, trend_root: Array) -> Array | None:
        """That of the conditionals, which leaves out the trend's small share."""
        return self._blocks.sum(per_block.information, *self._parameters, residual)

    @property
    def _parameters(self) -> tuple[Kernel, float, float]:
        return self.kernel, self.noise.common, self.jitter

    # Predictions: each query is kriged from its nearest data.

    def _search_arguments(self, Q: Array) -> tuple[Array, int]:
        """The queries' search coordinates, and how many of the data each is kriged from."""
        return self.conditioning.coordinates(Q), min(2 * self.conditioning.neighbors, len(self.X))

    def _nearest_data(self, Z: Array, count: int) -> Indices:
        return self.conditioning.tree.nearest(Z, count, None)  # type: ignore[no-any-return]

    def _query_sets(self, Z: Array, count: int, rows: Indices) -> NeighborSets:
        return NeighborSets.of(len(self.X) + rows, self._nearest_data(Z[rows], count))

    def data_near(self, Q: Array) -> Indices:
        """The rows of X on which the predictions at Q rest."""
        Z, count = self._search_arguments(Q)
        rows, used = by_region(Z), np.zeros(len(self.X), bool)
        for span in block_spans(len(Q), count):
            used[self._nearest_data(Z[rows[span]], count)] = True
        return np.flatnonzero(used)

    def _query_groups(self, Q: Array, B: Array) -> tuple[list[Indices], LazyBlocks]:
        """Groups of queries, and for each a block with their nearest data."""
        Z, count = self._search_arguments(Q)
        rows = by_region(Z)
        groups = [rows[span] for span in block_spans(len(Q), count)]

        def gather(group: Indices) -> SetBlock:
            return SetBlock.of(self._query_sets(Z, count, group), (self.X, self.noise.known, B), Q)

        return groups, LazyBlocks(gather, groups)

    def predict(self, Q: Array, variance: bool, part: Kernel) -> tuple[Array, Array]:
        return self.predict_on(None, Q, variance, part)

    def predict_on(
        self, client: Connection | None, Q: Array, variance: bool, part: Kernel
    ) -> tuple[Array, Array]:
        return self._krige(client, Q, self.B, None if part is self.kernel else part)

    # The weights of a local prediction differ from query to query, so the data stand in for them.

    def observe(self, f: Array, normals: Array) -> Array:
        return super().observe(f, normals) if self.is_exact else self._with_noise(f, normals)

    def mean_weights(self) -> Array:
        return self.solved() if self.is_exact else self.B

    def smooth(self, Q: Array, weights: Array, slopes: bool = False) -> Array:
        if self.is_exact:
            return super().smooth(Q, weights, slopes)
        return self._slopes(Q, weights)[0] if slopes else self._krige(None, Q, weights, None)[0]

    def prior_sampler(self, Q: Array, count: int, rng: np.random.Generator) -> PriorSampler | None:
        if len(Q) < FEWEST_QUERIES:
            return None
        return prior_sampler(self, self.data_near(Q), Q, count, rng)

    def _krige(
        self, client: Connection | None, Q: Array, B: Array, summand: Kernel | None
    ) -> tuple[Array, Array]:
        groups, items = self._query_groups(Q, B)
        results = Blocks(items, client).map(per_block.krige, *self._parameters, summand, False)
        means, variances = np.empty((len(Q), B.shape[1])), np.empty(len(Q))
        for group, result in zip(groups, results, strict=True):
            means[group], variances[group], _ = result
        return means, variances

    def input_gradients(
        self, Q: Array, residuals: ResidualMap, basis_weights: Array | None
    ) -> tuple[Array, Array]:
        return contracted(*self._slopes(Q, self.B), residuals, basis_weights)

    def _slopes(self, Q: Array, B: Array) -> tuple[Array, Array]:
        """Of k*ᵀK⁻¹B (m, d, c) and -k*ᵀK⁻¹k* (m, d). A query keeps its neighbours as it moves."""
        slopes = np.empty((len(Q), B.shape[1] + 1, Q.shape[1]))
        for rows, block in zip(*self._query_groups(Q, B), strict=True):
            slopes[rows] = per_block.input_gradients(block, *self._parameters)
        return slopes[:, :-1].transpose(0, 2, 1), slopes[:, -1]

    def explain(self, Q: Array) -> tuple[Array, Array, Array]:
        weights = np.zeros((len(self.X), len(Q)))
        sets = self._query_sets(*self._search_arguments(Q), np.arange(len(Q)))
        neighbors = sets.members[sets.local[:, :-1]]
        weights[neighbors.T, np.arange(len(Q))] = _kriging_weights(self, sets, Q)[1].T
        return *self.predict(Q, True, self.kernel), weights

    def _errors(self, Q: Array) -> PredictionErrors:
        sets = self._query_sets(*self._search_arguments(Q), np.arange(len(Q)))
        variances, kriging = _kriging_weights(self, sets, Q)
        weights = np.column_stack([-kriging, np.ones(len(Q))])
        block = SetBlock.of(sets, (self.X, self.noise.known, self.B[:, :0]), Q)
        priors = self.evaluator.variance(block.X)[sets.local]
        term_variances = np.einsum("ki,ki,ki->k", weights, weights, priors)
        combinations = block.points(self.kernel), sets.local, weights
        return PredictionErrors(sets.members, combinations, variances, term_variances)

    def covariance(self, Q: Array, Q2: Array | None) -> Array:
        """That of the predictions' errors under the exact kernel, so it agrees with `predict`."""
        b = self._errors(Q if Q2 is None else Q2)
        data = np.flatnonzero(b.members < len(self.X))
        noise = np.zeros(len(b.members))
        noise[data] = self.total_noise(b.members[data])
        C, size = np.empty((len(Q), len(b.variances))), 1 + _ENTRIES_PER_BAND // (1 + len(noise))
        rows = by_region(self.conditioning.coordinates(Q))
        for group in (rows[i : i + size] for i in range(0, len(Q), size)):
            a, same_point = self._errors(Q[group]), np.full(len(noise), ABSENT)
            _, j, k = np.intersect1d(a.members, b.members[data], True, True)
            same_point[data[k]] = j
            C[group] = core.vecchia_covariance(a.combinations, b.combinations, same_point, noise)
        if Q2 is None:
            C /= 2
            C += C.T
            # Extrapolating a smooth kernel takes large weights, which magnify rounding.
            np.fill_diagonal(C, b.variances + 4 * len(Q) ** 0.5 * EPS * b.term_variances)
        return C

    # The inverse of K, under the same approximation as the likelihood.

    def _inverse_root(self) -> Iterator[tuple[Indices, Any]]:
        """For each block, its members and its rows of U over them."""
        noise = self.total_noise()
        for sets in self.conditioning.sets:
            variances, weights = _kriging_weights(self, sets, None)
            deviations = np.sqrt(variances + noise[sets.members[sets.local[:, -1]]])
            scales = 1 / np.where(deviations, deviations, np.inf)
            yield sets.members, _factor_rows(sets, weights, scales)

    def solve(self, R: Array) -> Array:
        product = np.zeros(R.shape)
        for members, U in self._inverse_root():
            product[members] += U.T @ (U @ R[members])
        return product

    def solved(self) -> Array:
        if self._solved is None:
            self._solved = self.solve(self.B)
        return self._solved

    def inverse_diagonal(self) -> Array:
        diagonal = np.zeros(len(self.X))
        for members, U in self._inverse_root():
            diagonal[members] += np.bincount(U.indices, np.square(U.data), len(members))
        return diagonal


def _factor_rows(sets: NeighborSets, weights: Array, scales: Array) -> Any:
    """The sparse (k, r) matrix that takes each target less its conditional mean, times a scale."""
    from scipy.sparse import csr_array

    k, size = sets.local.shape
    entries = np.column_stack([-weights, np.ones(k)]) * scales[:, None]
    columns = np.maximum(sets.local, 0)  # an absent neighbour's weight is zero
    starts = size * np.arange(k + 1)
    return csr_array((entries.ravel(), columns.ravel(), starts), (k, len(sets.members)))
