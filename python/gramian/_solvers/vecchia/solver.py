"""Vecchia's approximation: each point depends on its nearest earlier neighbours alone."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ... import _inputs, _memory
from ..._isa import core
from ..._kernels import Kernel
from ..._types import EPS, Array, ArrayLike, Indices
from ..base import Plan, Solver
from ..distributed import Blocks, Connection, spans
from ..factor import Factor, System, ToResiduals, contracted
from . import blocks as per_block
from .blocks import Block, OnDemand, Sets, Sums
from .neighbors import NOBODY, Space, by_region, column_weights

_ENTRIES_IN_A_BLOCK = 2**19  # of its sets
_ENTRIES_IN_A_BAND = 2**23  # of covariances between some errors and all the members


class Vecchia(Solver):
    """An approximate solver for maps and moderate dimensions, in O(n log n) time and O(n) memory.

    The points are put in max-min order, from coarse to fine, and each is conditioned on its nearest
    earlier ones. Distance is measured in the kernel's length scales. A prediction is made only
    once, so it is given twice as many neighbours. With n neighbours this is the dense model.

    Parameters
    ----------
    neighbors : int
        How many each point is conditioned on. The time grows as the square, and later the cube.
    weights : sequence of float, optional
        What to multiply each column by when seeking neighbours. By default one over its length
        scale, which a fit keeps up to date.
    breaks : sequence of int, optional
        Rows at which a later batch of data begins. Each batch is ordered after the earlier ones,
        as it is when a posterior is conditioned on it.
    """

    distributes = True

    neighbors: int
    weights: tuple[float, ...] | None
    breaks: tuple[int, ...] | None

    def __init__(
        self,
        neighbors: int = 30,
        *,
        weights: ArrayLike | None = None,
        breaks: Sequence[int] | None = None,
    ) -> None:
        given = [] if breaks is None else np.ravel(breaks).tolist()
        rows = sorted({_inputs.integer(row, "breaks", 1) for row in given})
        vars(self).update(
            neighbors=_inputs.integer(neighbors, "neighbors", 1),
            weights=None if weights is None else _checked_weights(weights),
            breaks=tuple(rows) or None,
            adapts=weights is None,
        )

    def _arguments(self) -> dict[str, Any]:
        return {"neighbors": self.neighbors, "weights": self.weights, "breaks": self.breaks}

    def plan(self, kernel: Kernel, X: Array, client: Connection | None = None) -> Plan:
        kernel.inverse_lengths(np.zeros((1, X.shape[1])), np.zeros(X.shape[1]))  # or refuses
        if len(X) == 0:
            return VecchiaPlan(self, X, None, None, None)
        ends = [*(row for row in self.breaks or () if row < len(X)), len(X)]
        weights = self.weights or column_weights(kernel, X[: ends[0]])
        layout = Layout(self.neighbors, weights, Space(weights, X[: ends[0]]))
        for end in ends:
            layout = layout.grown(X[:end])
        return layout.plan(X, client, self if self.adapts else None)

    def extend(self, factor: Factor, X: Array, client: Connection | None) -> Plan:
        """The new points come after the old, so the likelihoods differ by a conditional density."""
        if not isinstance(factor, VecchiaFactor):
            return self.plan(factor.kernel, X, client)
        return factor.layout.grown(X).plan(X, client, None)

    def predict_on(
        self, client: Connection, factor: VecchiaFactor, Q: Array, variance: bool, part: Kernel
    ) -> tuple[Array, Array]:
        return factor.predict_on(client, Q, variance, part)

    def draw(self, factor: Factor, Q: Array, count: int, rng: np.random.Generator) -> Array | None:
        """In max-min order, each query given the data that predict it and its earlier queries."""
        n, m = len(factor.X), len(Q)
        if m == 0:
            return None
        if isinstance(factor, VecchiaFactor):
            Z, observed = factor.surroundings(Q)
        else:
            Z, observed = Space(self.weights or column_weights(factor.kernel, Q), Q)(Q), 0
        drawn = min(self.neighbors, m - 1)
        _memory.require(m * (2 * drawn + 2 * count), "these draws")
        tree = core.NeighborTree(Z, 0)
        rows, places = tree.by_leaf(), tree.places()
        earlier, weights = np.empty((m, drawn), np.intp), np.empty((m, drawn))
        innovations = rng.standard_normal((count, m)).T
        for own in (rows[span] for span in _block_spans(m, observed + drawn)):
            earlier[own] = near = tree.nearest(Z[own], drawn, places[own])
            data = (
                [factor.nearest_data(Z[own], observed)] if isinstance(factor, VecchiaFactor) else []
            )
            sets = Sets.of(n + own, *data, np.where(near == NOBODY, NOBODY, n + near))
            variances, shares = _kriging_weights(factor, sets, Q)
            weights[own] = shares[:, observed:]
            innovations[own] *= np.sqrt(variances)[:, None]
        return core.vecchia_propagate(np.argsort(places), earlier, weights, innovations).T


def _checked_weights(weights: ArrayLike) -> tuple[float, ...]:
    array = _inputs.floats(weights, "weights")
    if array.ndim != 1 or not len(array) or (array < 0).any():
        raise ValueError(f"weights must hold a number from zero for each column, not {weights!r}")
    return tuple(array.tolist())


def _block_spans(targets: int, neighbors: int) -> list[slice]:
    """Blocks of targets with this many neighbours each, if their factors have room."""
    need = 8 * (core.num_threads() + 1) * neighbors**2
    _memory.require(need, f"conditioning on {neighbors} neighbours", "Use fewer neighbors")
    return spans(targets, 1 + _ENTRIES_IN_A_BLOCK // (neighbors + 1))


class Layout(NamedTuple):
    """The choices of a plan: who is conditioned on whom, batch after batch."""

    neighbors: int
    weights: tuple[float, ...]
    space: Space
    ends: tuple[int, ...] = (0,)
    sets: tuple[Sets, ...] = ()
    tree: Any = None  # over all the points

    def grown(self, X: Array) -> Layout:
        """With the later rows of X as one more batch. The earlier rows keep their neighbours."""
        first, count = self.ends[-1], min(self.neighbors, len(X) - 1)
        if first == len(X):
            return self
        purpose = f"a model of {len(X)} points with {count} neighbours"
        _memory.require((len(X) - first) * (count + 8), purpose, "Use fewer neighbors")
        blocks = _block_spans(len(X) - first, count)
        Z = self.space(X)
        tree = core.NeighborTree(Z, first)
        rows, places = tree.by_leaf(), tree.places()
        rows = rows[rows >= first]
        sets = (
            Sets.of(own, tree.nearest(Z.take(own, axis=0), count, places[own]))
            for own in (rows[span] for span in blocks)
        )
        return self._replace(ends=(*self.ends, len(X)), sets=(*self.sets, *sets), tree=tree)

    def plan(self, X: Array, client: Connection | None, chooser: Vecchia | None) -> Plan:
        solver = Vecchia(self.neighbors, weights=self.weights, breaks=self.ends[1:-1])
        return VecchiaPlan(solver, X, self, client, chooser)


class VecchiaPlan(Plan):
    """The conditioning sets, which a `chooser` finds again if a kernel weighs columns otherwise."""

    def __init__(
        self,
        solver: Vecchia,
        X: Array,
        layout: Layout | None,
        client: Connection | None,
        chooser: Vecchia | None,
    ) -> None:
        super().__init__(solver, X)
        self._layout, self._client, self._chooser = layout, client, chooser

    def factor_system(self, system: System) -> Factor:
        assert self._layout is not None
        return VecchiaFactor(self, system, self._layout)

    def renewed(self, kernel: Kernel) -> Plan:
        if self._chooser is None or (layout := self._layout) is None:
            return self
        same = column_weights(kernel, self.X[: layout.ends[1]]) == layout.weights
        return self if same else self._chooser.plan(kernel, self.X, self._client)

    def arrange(self, known: Array, B: Array) -> Blocks[Block]:
        assert self._layout is not None
        gather = partial(Block.of, arrays=(self.X, known, B))
        return Blocks(OnDemand(gather, self._layout.sets), self._client)


def _kriging_weights(factor: Factor, sets: Sets, Q: Array | None) -> tuple[Array, Array]:
    """The variance of each target, and its neighbours' weights."""
    block = Block.of(sets, (factor.X, factor.noise.known, factor.B[:, :0]), Q)
    return per_block.krige(block, factor.kernel, factor.noise.common, factor.jitter, None, True)[1:]


class Errors(NamedTuple):
    """The errors of some predictions, as combinations of the queries and their neighbours."""

    members: Indices  # (r,): queries count from n
    combinations: tuple[core.Points, Indices, Array]  # the members, the sets and their weights
    variances: Array  # (k,)
    rounded: Array  # (k,): the sum of the variances of each combination's terms


class VecchiaFactor(Factor):
    """K⁻¹ = UᵀU, with a row of U for each set. Only sums over the rows are kept."""

    def __init__(self, plan: VecchiaPlan, system: System, layout: Layout) -> None:
        super().__init__(plan, system)
        self.layout, floor = layout, system.min_jitter
        self._blocks: Blocks[Block] = plan.arranged(system)
        self._solved: Array | None = None
        while True:
            arguments = self.kernel, self.noise.common, floor, self.n_basis
            sums = self._blocks.sum(per_block.likelihood, *arguments, combine=Sums.joined)
            lowest, floor, self.logdet, self.quad_diag, self.quad_basis = sums
            if lowest == floor:
                break
        self.jitter = floor

    def gradient(self, to_residuals: ToResiduals, weight: float) -> Array:
        C = to_residuals(np.eye(self.B.shape[1]))
        return self._blocks.sum(
            per_block.gradient, self.kernel, self.noise.common, self.jitter, C, weight
        )

    # Predictions: each query is kriged from its nearest data.

    def surroundings(self, Q: Array) -> tuple[Array, int]:
        return self.layout.space(Q), min(2 * self.layout.neighbors, len(self.X))

    def nearest_data(self, Z: Array, count: int) -> Indices:
        return self.layout.tree.nearest(Z, count, None)  # type: ignore[no-any-return]

    def _query_sets(self, Z: Array, count: int, rows: Indices) -> Sets:
        return Sets.of(len(self.X) + rows, self.nearest_data(Z[rows], count))

    def _query_groups(self, Q: Array) -> tuple[list[Indices], OnDemand]:
        """Groups of queries, and for each a block with their nearest data."""
        Z, count = self.surroundings(Q)
        rows = by_region(Z)
        groups = [rows[span] for span in _block_spans(len(Q), count)]
        return groups, OnDemand(
            lambda own: Block.of(
                self._query_sets(Z, count, own), (self.X, self.noise.known, self.B), Q
            ),
            groups,
        )

    def predict(self, Q: Array, variance: bool, part: Kernel) -> tuple[Array, Array]:
        return self.predict_on(None, Q, variance, part)

    def predict_on(
        self, client: Connection | None, Q: Array, variance: bool, part: Kernel
    ) -> tuple[Array, Array]:
        groups, items = self._query_groups(Q)
        summand = None if part is self.kernel else part
        results = Blocks(items, client).map(
            per_block.krige, self.kernel, self.noise.common, self.jitter, summand, False
        )
        means, variances = np.empty((len(Q), self.B.shape[1])), np.empty(len(Q))
        for own, result in zip(groups, results, strict=True):
            means[own], variances[own], _ = result
        return means, variances

    def input_gradients(
        self, Q: Array, to_residuals: ToResiduals, basis_weights: Array | None
    ) -> tuple[Array, Array]:
        """Each query keeps its neighbours as it moves."""
        slopes = np.empty((len(Q), self.B.shape[1] + 1, Q.shape[1]))
        for own, block in zip(*self._query_groups(Q), strict=True):
            slopes[own] = per_block.slopes(block, self.kernel, self.noise.common, self.jitter)
        return contracted(
            slopes[:, :-1].transpose(0, 2, 1), slopes[:, -1], to_residuals, basis_weights
        )

    def explain(self, Q: Array) -> tuple[Array, Array, Array]:
        weights = np.zeros((len(self.X), len(Q)))
        sets = self._query_sets(*self.surroundings(Q), np.arange(len(Q)))
        weights[sets.members[sets.local[:, :-1]].T, np.arange(len(Q))] = _kriging_weights(
            self, sets, Q
        )[1].T
        return *self.predict(Q, True, self.kernel), weights

    def _errors(self, Q: Array) -> Errors:
        sets = self._query_sets(*self.surroundings(Q), np.arange(len(Q)))
        variances, shares = _kriging_weights(self, sets, Q)
        weights = np.column_stack([-shares, np.ones(len(Q))])
        block = Block.of(sets, (self.X, self.noise.known, self.B[:, :0]), Q)
        rounded = np.einsum(
            "ki,ki,ki->k", weights, weights, self.evaluator.variance(block.X)[sets.local]
        )
        return Errors(
            sets.members, (block.points(self.kernel), sets.local, weights), variances, rounded
        )

    def covariance(self, Q: Array, Q2: Array | None) -> Array:
        """That of the predictions' errors under the exact kernel, so it agrees with `predict`."""
        b = self._errors(Q if Q2 is None else Q2)
        data = np.flatnonzero(b.members < len(self.X))
        noise = np.zeros(len(b.members))
        noise[data] = self.total_noise(b.members[data])
        C, size = np.empty((len(Q), len(b.variances))), 1 + _ENTRIES_IN_A_BAND // (1 + len(noise))
        rows = by_region(self.layout.space(Q))
        for own in (rows[i : i + size] for i in range(0, len(Q), size)):
            a, twins = self._errors(Q[own]), np.full(len(noise), NOBODY)
            _, j, k = np.intersect1d(a.members, b.members[data], True, True)
            twins[data[k]] = j
            C[own] = core.vecchia_covariance(a.combinations, b.combinations, twins, noise)
        if Q2 is None:
            C /= 2
            C += C.T
            # Extrapolating a smooth kernel takes large weights, which magnify rounding.
            np.fill_diagonal(C, b.variances + 4 * len(Q) ** 0.5 * EPS * b.rounded)
        return C

    # The inverse of K, under the same approximation as the likelihood.

    def _root(self) -> Iterator[tuple[Indices, Any]]:
        """For each block, its members and its rows of U over them."""
        noise = self.total_noise()
        for sets in self.layout.sets:
            variances, weights = _kriging_weights(self, sets, None)
            deviations = np.sqrt(variances + noise[sets.members[sets.local[:, -1]]])
            yield sets.members, _spread(sets, weights, 1 / np.where(deviations, deviations, np.inf))

    def _inverse_times(self, R: Array) -> Array:
        product = np.zeros(R.shape)
        for members, U in self._root():
            product[members] += U.T @ (U @ R[members])
        return product

    def solved(self) -> Array:
        if self._solved is None:
            self._solved = self._inverse_times(self.B)
        return self._solved

    def solve(self, R: Array) -> Array:
        # Callers multiply this by the exact k*, which would not give this model's predictions.
        if self.layout.neighbors < len(self.X) - 1:
            self.refuse("one set of weights for all queries")
        return self._inverse_times(R)

    def inverse_diagonal(self) -> Array:
        diagonal = np.zeros(len(self.X))
        for members, U in self._root():
            diagonal[members] += np.bincount(U.indices, np.square(U.data), len(members))
        return diagonal


def _spread(sets: Sets, weights: Array, scales: Array) -> Any:
    """The sparse (k, r) matrix that takes each target less its conditional mean, times a scale."""
    from scipy.sparse import csr_array

    k, size = sets.local.shape
    entries = np.column_stack([-weights, np.ones(k)]) * scales[:, None]
    columns = np.maximum(sets.local, 0)  # nobody's weight is zero
    starts = size * np.arange(k + 1)
    return csr_array((entries.ravel(), columns.ravel(), starts), (k, len(sets.members)))
