"""Vecchia's approximation: each point depends on its nearest earlier neighbours alone."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from ... import _inputs, _memory
from ..._isa import core
from ..._kernels import Custom, Kernel
from ..._types import EPS, Array, ArrayLike
from ..base import Factor, Mix, Plan, Problem, Solver
from ..distributed import Blocks, Connection, spans
from . import blocks as per_block
from .blocks import Block, OnDemand, Sets, Sums
from .neighbors import NOBODY, Indices, Space, by_region, column_weights

_ENTRIES_IN_A_BLOCK = 2**19  # of its sets
_ENTRIES_IN_A_BAND = 2**23  # of covariances between some errors and all the members

#: A fit that plans again often makes the same choices, and then neither searches nor sends again.
#: A plan keeps its problem alive, so the problem's id cannot pass to another.
_PLANS_IN_USE: WeakValueDictionary[tuple[Any, ...], Plan] = WeakValueDictionary()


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

    _distributes = True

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
            _adapts=weights is None,
        )

    def _arguments(self) -> dict[str, Any]:
        return {"neighbors": self.neighbors, "weights": self.weights, "breaks": self.breaks}

    def _plan(self, kernel: Kernel, problem: Problem) -> Plan:
        if any(isinstance(leaf, Custom) for leaf in kernel._leaves()):
            raise NotImplementedError(
                "the Vecchia solver cannot take a Custom kernel, which has no length scales and"
                " gives only whole matrices. Use solver=gm.Dense()"
            )
        X = problem.X
        if len(X) == 0:
            return partial(NoData, self, problem)
        ends = [*(row for row in self.breaks or () if row < len(X)), len(X)]
        weights = self.weights or column_weights(kernel, X[: ends[0]])
        key = id(problem), self, weights
        if (plan := _PLANS_IN_USE.get(key)) is None:
            layout = Layout(self.neighbors, weights, Space(weights, X[: ends[0]]))
            for end in ends:
                layout = layout.grown(X[:end])
            plan = _PLANS_IN_USE[key] = layout.plan(problem)
        return plan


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

    def plan(self, problem: Problem) -> Plan:
        solver = Vecchia(self.neighbors, weights=self.weights, breaks=self.ends[1:-1])
        blocks = Blocks(OnDemand(partial(Block.of, problem=problem), self.sets), problem.client)
        return partial(VecchiaFactor, solver, problem, self, blocks)


class NeighborFactor(Factor):
    """What a model with data shares with one without: its draws."""

    solver: Vecchia

    def _surroundings(self, Q: Array) -> tuple[Array, int]:
        """The queries in the space of the neighbours, and how many of the data each is given."""
        raise NotImplementedError

    def _nearest_data(self, Z: Array, count: int) -> Indices:
        raise NotImplementedError

    def _weighed(self, sets: Sets, Q: Array | None) -> tuple[Array, Array]:
        """The variance of each target, and its neighbours' weights."""
        block = Block.of(sets, self.problem._replace(B=self.problem.B[:, :0]), Q)
        return per_block.krige(block, self.kernel, self.noise, self.jitter, None, True)[1:]

    def draw(self, Q: Array, count: int, rng: np.random.Generator) -> Array | None:
        """In max-min order, each query given the data that predict it and its earlier queries."""
        n, m = len(self.problem.X), len(Q)
        if m == 0:
            return None
        (Z, observed), drawn = self._surroundings(Q), min(self.solver.neighbors, m - 1)
        _memory.require(m * (2 * drawn + 2 * count), "these draws")
        tree = core.NeighborTree(Z, 0)
        rows, places = tree.by_leaf(), tree.places()
        earlier, weights = np.empty((m, drawn), np.intp), np.empty((m, drawn))
        innovations = rng.standard_normal((count, m)).T
        for own in (rows[span] for span in _block_spans(m, observed + drawn)):
            earlier[own] = near = tree.nearest(Z[own], drawn, places[own])
            queries = np.where(near == NOBODY, NOBODY, n + near)
            sets = Sets.of(n + own, self._nearest_data(Z[own], observed), queries)
            variances, shares = self._weighed(sets, Q)
            weights[own] = shares[:, observed:]
            innovations[own] *= np.sqrt(variances)[:, None]
        return core.vecchia_propagate(np.argsort(places), earlier, weights, innovations).T


class NoData(NeighborFactor):
    """A prior, which is exact but for its draws."""

    def __init__(
        self, solver: Vecchia, problem: Problem, kernel: Kernel, noise: float, floor: float
    ) -> None:
        super().__init__(solver, kernel, noise, problem)
        c = problem.B.shape[1]
        self.jitter, self.logdet = floor, 0.0
        self.squares, self.cross = np.zeros(c), np.zeros((c, problem.shared))

    def _surroundings(self, Q: Array) -> tuple[Array, int]:
        return Space(self.solver.weights or column_weights(self.kernel, Q), Q)(Q), 0

    def _nearest_data(self, Z: Array, count: int) -> Indices:
        return np.empty((len(Z), 0), np.intp)

    def gradient(self, mix: Mix, weight: float) -> Array:
        return np.zeros(len(self.kernel._entries()) + 1)

    def predict(self, Q: Array, variance: bool, part: Kernel) -> tuple[Array, Array]:
        return np.zeros((len(Q), self.problem.B.shape[1])), part._compiled(Q.shape[1]).diagonal(Q)

    def covariance(self, Q: Array, Q2: Array | None) -> Array:
        return self.kernel._compiled(Q.shape[1]).gram(Q, Q2)

    def solve(self, R: Array) -> Array:
        return R.copy()

    def inverse_diagonal(self) -> Array:
        return np.empty(0)


class Errors(NamedTuple):
    """The errors of some predictions, as combinations of the queries and their neighbours."""

    members: Indices  # (r,): queries count from n
    combinations: tuple[core.Points, Indices, Array]  # the members, the sets and their weights
    variances: Array  # (k,)
    rounded: Array  # (k,): the sum of the variances of each combination's terms


class VecchiaFactor(NeighborFactor):
    """K⁻¹ = UᵀU, with a row of U for each set. Only sums over the rows are kept."""

    def __init__(
        self,
        solver: Vecchia,
        problem: Problem,
        layout: Layout,
        blocks: Blocks[Block],
        kernel: Kernel,
        noise: float,
        floor: float,
    ) -> None:
        super().__init__(solver, kernel, noise, problem)
        self._layout, self._blocks = layout, blocks
        self._solved: Array | None = None
        while True:
            arguments = kernel, noise, floor, problem.shared
            sums = blocks.sum(per_block.likelihood, *arguments, combine=Sums.joined)
            lowest, floor, self.logdet, self.squares, self.cross = sums
            if lowest == floor:
                break
        self.jitter = floor

    def gradient(self, mix: Mix, weight: float) -> Array:
        C = mix(np.eye(self.problem.B.shape[1]))
        return self._blocks.sum(per_block.gradient, self.kernel, self.noise, self.jitter, C, weight)

    def extended(self, solver: Solver, problem: Problem) -> Factor:
        """The new points come after the old, so the likelihoods differ by a conditional density."""
        return self._layout.grown(problem.X).plan(problem)(self.kernel, self.noise, 0.0)

    # Predictions: each query is kriged from its nearest data.

    def _surroundings(self, Q: Array) -> tuple[Array, int]:
        return self._layout.space(Q), min(2 * self.solver.neighbors, len(self.problem.X))

    def _nearest_data(self, Z: Array, count: int) -> Indices:
        return self._layout.tree.nearest(Z, count, None)  # type: ignore[no-any-return]

    def _query_sets(self, Z: Array, count: int, rows: Indices) -> Sets:
        return Sets.of(len(self.problem.X) + rows, self._nearest_data(Z[rows], count))

    def _query_blocks(self, Q: Array) -> tuple[list[Indices], OnDemand]:
        """Groups of queries, and for each a block with their nearest data."""
        Z, count = self._surroundings(Q)
        rows = by_region(Z)
        groups = [rows[span] for span in _block_spans(len(Q), count)]
        return groups, OnDemand(
            lambda own: Block.of(self._query_sets(Z, count, own), self.problem, Q), groups
        )

    def predict(self, Q: Array, variance: bool, part: Kernel) -> tuple[Array, Array]:
        return self.predict_on(None, Q, variance, part)

    def predict_on(
        self, client: Connection | None, Q: Array, variance: bool, part: Kernel
    ) -> tuple[Array, Array]:
        groups, items = self._query_blocks(Q)
        summand = None if part is self.kernel else part
        results = Blocks(items, client).map(
            per_block.krige, self.kernel, self.noise, self.jitter, summand, False
        )
        means, variances = np.empty((len(Q), self.problem.B.shape[1])), np.empty(len(Q))
        for own, result in zip(groups, results, strict=True):
            means[own], variances[own], _ = result
        return means, variances

    def predict_slopes(self, Q: Array) -> tuple[Array, Array]:
        """Each query keeps its neighbours as it moves."""
        slopes = np.empty((len(Q), self.problem.B.shape[1] + 1, Q.shape[1]))
        for own, block in zip(*self._query_blocks(Q), strict=True):
            slopes[own] = per_block.slopes(block, self.kernel, self.noise, self.jitter)
        return slopes[:, :-1].transpose(0, 2, 1), slopes[:, -1]

    def weights(self, Q: Array) -> Array:
        weights = np.zeros((len(self.problem.X), len(Q)))
        sets = self._query_sets(*self._surroundings(Q), np.arange(len(Q)))
        weights[sets.members[sets.local[:, :-1]].T, np.arange(len(Q))] = self._weighed(sets, Q)[1].T
        return weights

    def _errors(self, Q: Array) -> Errors:
        sets = self._query_sets(*self._surroundings(Q), np.arange(len(Q)))
        variances, shares = self._weighed(sets, Q)
        weights = np.column_stack([-shares, np.ones(len(Q))])
        block = Block.of(sets, self.problem._replace(B=self.problem.B[:, :0]), Q)
        rounded = np.einsum(
            "ki,ki,ki->k", weights, weights, self.prior_variance(block.X)[sets.local]
        )
        return Errors(
            sets.members, (block.points(self.kernel), sets.local, weights), variances, rounded
        )

    def covariance(self, Q: Array, Q2: Array | None) -> Array:
        """That of the predictions' errors under the exact kernel, so it agrees with `predict`."""
        b = self._errors(Q if Q2 is None else Q2)
        data = np.flatnonzero(b.members < len(self.problem.X))
        noise = np.zeros(len(b.members))
        noise[data] = self.total_noise(b.members[data])
        C, size = np.empty((len(Q), len(b.variances))), 1 + _ENTRIES_IN_A_BAND // (1 + len(noise))
        rows = by_region(self._layout.space(Q))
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
        for sets in self._layout.sets:
            variances, weights = self._weighed(sets, None)
            deviations = np.sqrt(variances + noise[sets.members[sets.local[:, -1]]])
            yield sets.members, _spread(sets, weights, 1 / np.where(deviations, deviations, np.inf))

    def _inverse_times(self, R: Array) -> Array:
        product = np.zeros(R.shape)
        for members, U in self._root():
            product[members] += U.T @ (U @ R[members])
        return product

    def solved(self) -> Array:
        if self._solved is None:
            self._solved = self._inverse_times(self.problem.B)
        return self._solved

    def solve(self, R: Array) -> Array:
        # Callers multiply this by the exact k*, which would not give this model's predictions.
        if self.solver.neighbors < len(self.problem.X) - 1:
            self.refuse("one set of weights for all queries")
        return self._inverse_times(R)

    def inverse_diagonal(self) -> Array:
        diagonal = np.zeros(len(self.problem.X))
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
