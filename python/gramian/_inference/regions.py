"""Weighted means of the function over groups of queries, in memory that is linear in the queries.

=====  ===================================================================================
Q      (m, d): some queries
W      (m, g): each query's weight in each of g groups. Each column sums to one.
block  the Q and W of one large group, or of several small ones
=====  ===================================================================================
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from .. import _inputs
from .._matrices import product
from .._types import EPS, Array, ArrayLike, Indices
from .approximate import Approximate
from .gaussian import Gaussian
from .latent import Latent
from .mixed import Mixed
from .mixture import Mixture
from .planned import Planned
from .predictions import Prediction, TransformedPrediction, averaged, with_mean
from .transformed import Transformed

#: A block of several groups has at most so many queries. So has a strip of the prior covariance.
_BLOCK = 128
#: The side of the square tiles in which a posterior covariance is summed.
_TILE = 512


class Regions:
    """Queries in groups, which are numbered from zero. Each group has some weight."""

    def __init__(self, Q: Array, groups: Indices, weights: Array) -> None:
        rows = np.flatnonzero(weights)
        rows = rows[np.argsort(groups[rows], kind="stable")]
        self.Q, self._groups = Q[rows], groups[rows]
        self.sizes = np.bincount(self._groups)
        self._edges = np.r_[0, self.sizes.cumsum()]
        self._weights = weights[rows] / np.bincount(groups, weights)[self._groups]

    @classmethod
    def read(cls, Q: Array, groups: ArrayLike | None, weights: ArrayLike | None) -> Regions:
        """From checked queries, and a user's labels and weights."""
        if not (m := len(Q)):
            raise ValueError("Q is empty, so it has no average")
        labels, numbers = _inputs.distinct_labels(
            np.zeros(m) if groups is None else groups, "groups"
        )
        shares = np.ones(m) if weights is None else _inputs.floats(weights, "weights")
        for name, values in ("groups", numbers), ("weights", shares):
            if values.shape not in ((m,), (m, 1)):
                raise ValueError(f"{name} must have the shape ({m},), as Q has, not {values.shape}")
        if ((shares := shares.ravel()) < 0).any():
            raise ValueError(f"weights holds a negative one{_inputs.at(_inputs.first(shares < 0))}")
        if not (totals := np.bincount(numbers, shares)).all():
            where = "" if groups is None else f" in the group {labels[totals.argmin()]}"
            raise ValueError(f"the weights are all zero{where}, so there is no average")
        return cls(Q, numbers, shares)

    def means(self, values: Array) -> Array:
        """(groups, k), from k values at each row of `Q`."""
        return np.add.reduceat(self._weights[:, None] * values, self._edges[:-1])

    def blocks(self) -> Iterator[tuple[Array, Array]]:
        """Each block's Q and W, in the order of the groups."""
        first, edges = 0, self._edges
        while first < len(self.sizes):
            end = max(first + 1, int(edges.searchsorted(edges[first] + _BLOCK, "right")) - 1)
            rows = slice(edges[first], edges[end])
            is_member = self._groups[rows, None] == np.arange(first, end)
            yield self.Q[rows], is_member * self._weights[rows, None]
            first = end


def predict_average(latent: Latent, regions: Regions) -> Prediction:
    """The distribution of each group's mean. Its mean and variance are exact."""
    if isinstance(latent, Mixture):
        members, weights = latent.members()
        return averaged(list(weights), [predict_average(member, regions) for member in members])
    if isinstance(latent, Approximate):
        return predict_average(latent.inner, regions)
    mean = regions.means(latent.mean(regions.Q, None, None))
    if isinstance(latent, Planned):
        return with_mean(predict_average(latent.supposed, regions), mean)
    var = np.maximum(_variances(latent, regions), 0.0)
    if isinstance(latent, Transformed):
        return _log_normal(mean, var)
    return Prediction(mean, var)


def _log_normal(mean: Array, var: Array) -> Prediction:
    """The log-normal distribution with these moments, for a mean of values that are positive."""
    mean = np.maximum(mean, EPS * np.sqrt(var) + np.finfo(float).tiny)
    log_var = np.log1p(var / mean / mean)
    return TransformedPrediction.of("log", 0.0, Prediction(np.log(mean) - log_var / 2, log_var))


def _variances(latent: Latent, regions: Regions) -> Array:
    """(groups, t): the variance of each group's mean."""
    if isinstance(latent, Mixed):
        return latent.mixed([predict_average(part, regions).var for part in latent.parts], 2)
    if isinstance(latent, Gaussian) and _is_quicker_by_solves(latent, regions):
        return _by_solves(latent, regions)
    return np.concatenate([_by_tiles(latent, Q, W) for Q, W in regions.blocks()])


def _by_tiles(latent: Latent, Q: Array, W: Array) -> Array:
    """(g, t): the diagonal of WᵀCW, from tiles of the upper triangle of the covariance C."""
    total = np.zeros((latent.observed.Y.shape[1], W.shape[1]))
    tiles = [slice(first, first + _TILE) for first in range(0, len(Q), _TILE)]
    for k, rows in enumerate(tiles):
        for columns in tiles[k:]:
            is_diagonal = columns == rows
            C = latent.covariance(Q[rows], None if is_diagonal else Q[columns], False)
            for j, of_target in enumerate(np.moveaxis(C, -1, 0)):
                sums = W[rows] * product(np.ascontiguousarray(of_target), W[columns])
                total[j] += (1 if is_diagonal else 2) * sums.sum(axis=0)
    return total.T


def _is_quicker_by_solves(latent: Gaussian, regions: Regions) -> bool:
    """Whether `_by_solves` applies, and its kernel values at the data are not the greater cost."""
    factor = latent.regression.factor
    if not len(factor.X) or not (factor.is_exact or factor.inducing_points is not None):
        return False
    pairs_per_query = max(_BLOCK, np.square(regions.sizes).sum() / len(regions.Q))
    return factor.dense_arrays() is not None or len(factor.evaluator.points) < 4 * pairs_per_query


def _by_solves(latent: Gaussian, regions: Regions) -> Array:
    """(groups, t). A mean is a query whose kernel is the mean kernel, so it needs one solve."""
    regression, scales = latent.regression, latent.scales()
    factor, parts = regression.factor, []
    kernel, evaluator = factor.kernel, factor.plan.solver.evaluator
    for Q, W in regions.blocks():
        cross = evaluator(kernel, Q).cross_product(factor.evaluator.points, W)
        var = -np.einsum("ij,ij->j", cross, factor.weights(cross))
        for first in range(0, len(Q), _BLOCK):  # the upper triangle of the prior's, strip by strip
            rows, doubled = slice(first, first + _BLOCK), W[first:].copy()
            doubled[_BLOCK:] *= 2
            var += (W[rows] * evaluator(kernel, Q[first:]).cross_product(Q[rows], doubled)).sum(0)
        parts.append(var)
    var = np.maximum(np.concatenate(parts), 0.0)
    var += np.square(regions.means(regression.trend_root(regions.Q))).sum(axis=1)
    return np.outer(var, np.ones(regression.design.targets) if scales is None else scales)
