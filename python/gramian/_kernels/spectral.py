"""Random Fourier features (Rahimi and Recht), with importance sampling of the spectrum's tail.

With frequencies f and weights w, k(x, y) is the mean of Σ w cos(2π f·(x - y)).

Frequencies that are drawn from the spectrum itself never reach the far tail, yet among close data
the whole posterior variance lies there. So each is made from stratified tail probabilities, of
which about half are spread evenly over the decades, and weighted to undo that.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from .._types import Array
from .base import Kernel
from .leaf import Leaf

#: Radians in a length scale. Faster waves are slowed to this, or their phases would have no digits.
FASTEST = 1e9
#: Past this nu or alpha, or this squared inverse length of a periodic kernel, a spectrum is normal.
NEARLY_NORMAL = 1e7

#: The variance for each monomial, which lists the columns that it multiplies.
MonomialVariances: TypeAlias = dict[tuple[int, ...], float]


class Summand(NamedTuple):
    """The product of `leaves`, times the sum of variance m(x) m(y) over some monomials m."""

    leaves: list[Leaf]
    monomials: MonomialVariances


def require_spectrum(kernel: Kernel) -> None:
    """Refuse a kernel with a leaf whose spectrum is unknown."""
    for leaf in reversed(list(kernel.nested_leaves())):  # so a map is not blamed for its leaves
        if not (leaf.has_spectrum or leaf.has_levels or leaf.has_outputs):
            remedy = "Use sample, at all the points that you need at once"
            leaf.refuse("sample_functions", "has no known spectrum", remedy)


def expanded(kernel: Kernel, d: int) -> list[Summand]:
    """The kernel multiplied out into summands, each with different stationary leaves."""
    positions: dict[Leaf, int] = {}
    grouped: dict[tuple[int, ...], MonomialVariances] = defaultdict(dict)
    for factors, variance in kernel.expansion(d, positions).items():
        stationary = tuple(factor for factor in factors if factor < 0)
        if variance > 0:
            grouped[stationary][factors[len(stationary) :]] = variance
    leaves = list(positions)
    return [Summand([leaves[~i] for i in key], monomials) for key, monomials in grouped.items()]


def random_waves(
    leaves: Sequence[Leaf], d: int, shape: tuple[int, int], depth: float, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Frequencies (sets, waves, d) and weights (sets, waves) for a product of stationary leaves.

    The spectrum is covered evenly down to the tail probability `depth`.
    """
    variables = sum(leaf.spectral_variables(d) for leaf in leaves)
    # With this share of each variable in its tail, no weight is more than twice the mean.
    deep = 1 - 0.5 ** (1 / max(variables, 1))
    weights, decades = np.ones(shape), 1 - math.log(depth)

    def tails() -> Iterator[Array]:
        for v in _spread_evenly(variables, shape, rng):
            height = decades * np.minimum(v / deep, 1)
            tail = depth * np.where(height < 1, height, np.exp(height - 1))
            u = np.clip(np.where(v < deep, tail, (v - deep) / (1 - deep)), 1e-30, 1 - 1e-16)
            weights[...] /= 1 - deep + deep / (decades * np.maximum(u, depth))
            yield u

    frequencies, source = np.zeros((*shape, d)), tails()
    for leaf in leaves:
        columns = list(leaf.columns(d))
        frequencies[..., columns] += leaf.frequencies((*shape, len(columns)), source, rng)
    return frequencies, weights / weights.sum(axis=1, keepdims=True)


def _spread_evenly(
    variables: int, shape: tuple[int, int], rng: np.random.Generator
) -> Iterator[Array]:
    """Each coordinate of uniform points that, within a set, leave no gaps in the unit cube.

    They lie on a randomly shifted lattice, whose steps are powers of a generalised golden ratio,
    and are jittered, since evenly spaced frequencies would make the functions repeat.
    """
    ratio, (sets, count) = 2.0, shape
    for _ in range(30):
        ratio = (1 + ratio) ** (1 / max(variables, 2))
    for j in range(variables):
        lattice = np.arange(count) * (ratio**-j if j else 1 / count)
        yield (lattice + rng.random((sets, 1)) + rng.random(shape) / count) % 1
