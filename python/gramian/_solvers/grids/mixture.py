"""Draws of a Matérn or rational quadratic kernel, as a sum of RBF fields that go axis by axis.

Unlike an embedding this needs no padding, however long the length scales, and data may lie between
the lines, which need not be evenly spaced.
"""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from ..._kernels import Kernel
from ..._kernels.scale_mixtures import ScaleMixture, scale_mixture
from ..._types import Array
from ..draws import rank_within
from .request import PER_FLOP, PER_NORMAL, PER_PIVOTING_FLOP, Field, Request
from .separable import separable_field

#: Points this many length scales apart are independent under an RBF kernel, to rounding.
_INDEPENDENT = 9.0
#: The rank of an RBF kernel on a line is about the first, plus the second for each length scale.
_LEAST_RANK, _RANK_PER_LENGTH = 8, 2.7
# Nanoseconds: for each component, and for each of its values in a draw.
_PER_COMPONENT, _PER_VALUE = 3e5, 6.0


def mixture_field(kernel: Kernel, request: Request) -> tuple[float, Field] | None:
    """The nanoseconds that the draws would take, and the field, which has done no work yet."""
    X, Q, axes, count = request
    (n, d), m = X.shape, len(Q)
    if (mixture := scale_mixture(kernel, d)) is None:
        return None
    columns = kernel.used_columns(d)
    coordinates = [np.unique(np.append(axes[j].lines, X[:, j])) for j in range(d)]
    sizes = np.array([len(axes[j].lines) + n for j in columns])
    if any(rank_within(math.inf, size) < size for size in sizes.tolist()):
        return None
    extents = np.array([np.ptp(along) for along in coordinates])
    rates = mixture.radial.inverse_lengths(Q[:1], extents)
    gaps = [np.diff(coordinates[j]).min(initial=math.inf) * rates[j] for j in np.flatnonzero(rates)]
    mixture = _with_white_noise_merged(mixture, min(gaps) / _INDEPENDENT)

    ranks = _LEAST_RANK + _RANK_PER_LENGTH * np.outer(1 / mixture.stretches, rates * extents)
    ranks = np.minimum(ranks[:, columns], sizes)
    normals = ranks.prod(axis=1)
    flops = 2 * (n * normals + math.prod((sizes - n).tolist()) * ranks.mean(axis=1))
    per_draw = PER_NORMAL * normals + PER_FLOP * flops + _PER_VALUE * m
    roots = _PER_COMPONENT + PER_PIVOTING_FLOP * np.square(ranks) @ sizes / 2
    numbers = int(2 * normals.max() + n * ranks[0, 1:].prod()) + 4 * m
    cost = float((roots + count * per_draw).sum())
    return cost, Field(partial(_draw, mixture, request), numbers)


def _with_white_noise_merged(mixture: ScaleMixture, shortest: float) -> ScaleMixture:
    """Components of any stretch up to the `shortest` are all the same white noise."""
    first = max(int(np.searchsorted(mixture.stretches, shortest, side="right")) - 1, 0)
    weights = np.append(mixture.weights[: first + 1].sum(), mixture.weights[first + 1 :])
    return mixture._replace(weights=weights, stretches=mixture.stretches[first:])


def _draw(mixture: ScaleMixture, request: Request, rng: np.random.Generator, size: int) -> Array:
    """The roots of all the components together would be large, so each batch makes them afresh."""
    X, Q, _, _ = request
    total = np.zeros((size, len(X) + len(Q))).T
    for weight, stretch in zip(mixture.weights.tolist(), mixture.stretches.tolist(), strict=True):
        field = separable_field(weight * mixture.component(stretch, Q.shape[1]), request, math.inf)
        if field is None:
            raise MemoryError("the factors of this grid's axes do not fit. Draw at fewer points")
        total += field.draw(rng, size)
    return total
