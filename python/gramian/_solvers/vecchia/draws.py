"""Prior draws for Matheron's rule, in time linear in the number of points.

The kernel is multiplied out, and each term is drawn by itself: exactly where that is cheap, along
a line or from a low rank, and otherwise by sequential Gaussian simulation, with neighbours that are
near under that term. That rests on the screening effect; a term without it is a sum of waves.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple, TypeAlias

import numpy as np

from ... import _memory
from ..._isa import core
from ..._kernels import Kernel
from ..._kernels.embedding import embedded, gap_deviations, unfolded
from ..._kernels.leaf import Leaf
from ..._kernels.spectral import MonomialVariances, expanded, random_waves
from ..._types import Array, Indices
from ..draws import PriorSampler, draw_from_root, low_rank_root, own_seed
from ..factor import Factor
from ..grids import grid_sampler
from ..state_form import sequential_sampler
from .blocks import BlockModel, NeighborSets, SetBlock, block_spans, krige
from .neighbors import ABSENT, SearchCoordinates, column_weights

#: Takes a count, and gives that many draws (points, count).
Draw: TypeAlias = Callable[[int], Array]

_NUMBERS_AT_ONCE = 2**24  # in one batch of draws
#: Draws that involve at most this many queries and data come quickly from their covariance.
_FEW_POINTS = 1024
#: Rough nanoseconds of sequential simulation, for each neighbour of a point. A draw adds one more.
_DRAW_PER_NEIGHBOR = 200


# benchmarks/tuning/vecchia_draws.py measures the errors behind these.
#: A pivoted Cholesky factor of this rank costs about as much as the conditionals do.
_LOW_RANK = 400
#: In this many columns screening is weak, and in more it fails.
_MOST_COLUMNS = 3
#: The waves in a draw, the most sets of them in a call, and the share of the variance they miss.
_WAVES, _FREQUENCY_SETS, _LEAST_TAIL = 2048, 64, 1e-14
#: A point's squared distance from the earlier ones is multiplied by a random number from 1 to this.
_ORDER_SPREAD = 2.0
#: From this smoothness on, screening is weak, and a point is given twice the neighbours...
_SMOOTH = 2.0
#: ...and below this share of noise, kriging would magnify the errors that are left.
_LITTLE_NOISE = 0.05


class SequentialRoot(NamedTuple):
    """A sparse inverse Cholesky factor of a covariance: each point's regression on earlier ones."""

    order: Indices  # (n,)
    neighbors: Indices  # (n, k)
    weights: Array  # (n, k)
    deviations: Array  # (n,), of the innovations

    @classmethod
    def of(cls, kernel: Kernel, X: Array, count: int) -> SequentialRoot:
        """With `count` neighbours for each point."""
        n, count = len(X), min(count, len(X) - 1)
        _memory.require(n * (2 * count + 8), f"a draw at {n} points", "Use fewer neighbors")
        Z = SearchCoordinates(column_weights(kernel, X), X)(X)
        order = _coarse_to_fine(Z)
        tree, arrays = core.NeighborTree(Z[order], n), (X, np.zeros(n), X[:, :0])
        root = cls(order, np.empty((n, count), np.intp), np.empty((n, count)), np.empty(n))
        places, rows = tree.by_leaf(), np.append(order, ABSENT)
        for span in block_spans(n, count):
            targets = order[places[span]]
            root.neighbors[targets] = near = rows[tree.nearest(Z[targets], count, places[span])]
            block = SetBlock.of(NeighborSets.of(targets, near), arrays)
            _, variances, root.weights[targets], _ = krige(
                block, BlockModel(kernel), with_weights=True
            )
            root.deviations[targets] = np.sqrt(variances)
        return root

    def correlate(self, normals: Array) -> Array:
        """Draws (n, count), from as many standard normal numbers."""
        innovations = normals * self.deviations[:, None]
        return core.vecchia_propagate(self.order, self.neighbors, self.weights, innovations)


class Simulation(NamedTuple):
    """What the choice of a method depends on, beside the kernel and the points."""

    neighbors: int
    draws: int
    noise: float  # the least at any of the data; infinite for a prior
    rng: np.random.Generator


def prior_sampler(
    factor: Factor, near: Indices, Q: Array, count: int, rng: np.random.Generator
) -> PriorSampler | None:
    """`Factor.prior_sampler`, at the queries and at only the rows `near` them."""
    n, m, neighbors = len(factor.X), len(Q), factor.plan.solver.neighbors
    if len(near) + m <= _FEW_POINTS:
        return None
    budget = (len(near) + m) * neighbors * (_DRAW_PER_NEIGHBOR + count)
    if exact := grid_sampler(factor.kernel, factor.X, Q, count, rng, budget):
        return exact
    X, needed = np.vstack([factor.X, Q]) if n else Q, np.append(near, n + np.arange(m))
    _memory.require(2 * count * m, "these draws", "Draw fewer at a time")
    noise = float(factor.total_noise(near).min()) if n else np.inf
    return simulated(factor.kernel, X, needed, Simulation(neighbors, count, noise, rng))


def simulated(kernel: Kernel, X: Array, needed: Indices, simulation: Simulation) -> PriorSampler:
    """At the `needed` rows of X; the others are left zero."""
    rng, points = np.random.default_rng(own_seed(simulation.rng)), X[needed]
    gaps, deviations = gap_deviations(kernel, points)
    gap_sites = core.number_sites(points[gaps])[0]
    kernel, maps = unfolded(kernel, X.shape[1])
    points, simulation = embedded(points, maps), simulation._replace(rng=rng)
    terms = [_term(*each, points, simulation) for each in _terms(kernel, points.shape[1])]

    def draw(size: int) -> Array:
        total = np.zeros((len(X), size))
        total[needed] = sum(term(size) for term in terms)
        normals = rng.standard_normal((len(gaps), size))
        total[needed[gaps]] += deviations[:, None] * normals[gap_sites]
        return total

    return PriorSampler(draw, rng, 1 + _NUMBERS_AT_ONCE // len(X))


def _terms(kernel: Kernel, d: int) -> list[tuple[Kernel | None, MonomialVariances]]:
    """The kernel as a sum of products, each of stationary leaves, if any, and of a polynomial."""
    try:
        summands = expanded(kernel, d)
    except NotImplementedError as error:
        raise NotImplementedError(
            f"Vecchia cannot draw from {kernel!r:.200}, which has too many terms once it is"
            ' multiplied out. Pass method="cholesky"'
        ) from error
    return [(reduce(operator.mul, leaves) if leaves else None, rest) for leaves, rest in summands]


def _term(
    kernel: Kernel | None, monomials: MonomialVariances, X: Array, simulation: Simulation
) -> Draw:
    """The sum of each monomial times its own field, or without a kernel its own number."""
    _memory.require(2 * len(monomials) * len(X), "a draw from this polynomial kernel")
    F = np.array([v**0.5 * X[:, list(columns)].prod(axis=1) for columns, v in monomials.items()])
    if kernel is None:
        return partial(draw_from_root, F, simulation.rng)
    site, first = core.number_sites(X[:, kernel.used_columns(X.shape[1])])
    variance = float(np.square(F).sum(axis=0).max()) or 1.0
    field = _field(kernel, X[first], simulation._replace(noise=simulation.noise / variance))
    return lambda size: reduce(np.add, (row[:, None] * field(size)[site] for row in F))


def _field(kernel: Kernel, X: Array, simulation: Simulation) -> Draw:
    """At distinct points, by the first method that serves."""
    neighbors, count, _, rng = simulation
    if (along := sequential_sampler(kernel, X[:0], X, count, rng)) is not None:
        return along.draw
    if (root := low_rank_root(kernel, [X], len(X) * _LOW_RANK**2)) is not None:
        return partial(draw_from_root, root, rng)
    if _needs_waves(kernel, X.shape[1], simulation.noise):
        return _from_waves(list(kernel.leaves()), X, simulation)
    is_weak = kernel.smoothness >= _SMOOTH or len(kernel.used_columns(X.shape[1])) >= _MOST_COLUMNS
    sparse = SequentialRoot.of(kernel, X, 2 * neighbors if is_weak else neighbors)
    return lambda size: sparse.correlate(rng.standard_normal((len(X), size)))


def _needs_waves(kernel: Kernel, d: int, noise: float) -> bool:
    """Whether near points fail to screen a point from far ones, as closely as the draws need."""
    leaves = list(kernel.leaves())
    if not all(leaf.has_spectrum and leaf.is_stationary for leaf in leaves):
        return False
    if any(leaf.oscillates for leaf in leaves) or len(kernel.used_columns(d)) > _MOST_COLUMNS:
        return True
    return kernel.smoothness >= _SMOOTH and noise < _LITTLE_NOISE


def _from_waves(leaves: list[Leaf], X: Array, simulation: Simulation) -> Draw:
    """By random Fourier features. The frequencies are renewed, so the covariance has no bias."""
    rng, shared = simulation.rng, 1 + simulation.draws // _FREQUENCY_SETS
    d, centred = X.shape[1], X - (X.min(axis=0) / 2 + X.max(axis=0) / 2)

    def batch(size: int) -> Array:
        frequencies, shares = random_waves(leaves, d, (1, _WAVES), _LEAST_TAIL, rng)
        weights = rng.standard_normal((size, 2 * _WAVES)) * np.sqrt(shares[0].repeat(2))
        return core.sum_fourier_features(frequencies[0], weights, size, centred, False).T

    return lambda size: np.hstack([batch(min(shared, size - i)) for i in range(0, size, shared)])


def _coarse_to_fine(Z: Array) -> Indices:
    """The max-min order, shuffled among points that are about equally far from the earlier ones.

    On a grid such points would otherwise come row by row, each extrapolated from the last, and the
    errors would grow without bound.
    """
    tree = core.NeighborTree(Z, 0)
    rows, places, gaps = tree.by_leaf(), tree.places(), np.empty(len(Z))
    nearest = tree.nearest(Z[rows], 1, places[rows])[:, 0]
    gaps[rows] = np.where(nearest == ABSENT, np.inf, np.square(Z[rows] - Z[nearest]).sum(axis=1))
    gaps *= np.random.default_rng(0).uniform(1, _ORDER_SPREAD, len(Z))
    return np.argsort(-gaps, kind="stable")
