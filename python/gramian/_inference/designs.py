"""Chooses the observations that most lower a variance that is summed over some candidates."""

from __future__ import annotations

import numpy as np

from .. import _memory
from .._types import Array, Indices
from .latent import Latent

#: Of more candidates than this, a random sample stands for all.
_MOST_CANDIDATES = 4096
#: No observation counts as more precise than this share of the greatest variance, so that the
#: rounding errors of a candidate with no variance are never taken for information.
_LEAST_NOISE = 1e-10
_ROWS_AT_ONCE = 32


def select_points(latent: Latent, Q: Array, count: int) -> Indices:
    """So many distinct rows of Q, each the best given those before it (Cohn, 1996).

    An observation at j takes C[:, j]² / (C[j, j] + noise) from the variances, where C is the
    covariance. Each target's variances count as shares of their sum, so that units do not matter.
    """
    var = latent.predict(Q, None, False, None).var
    totals = np.maximum(var.sum(axis=0), np.finfo(float).tiny)
    pool, importance = _sample((var / totals).sum(axis=1), max(_MOST_CANDIDATES, 2 * count))
    _memory.require(2 * len(totals) * len(pool) ** 2, "the candidates' covariance")
    noise = (_noise(latent, Q[pool], var[pool]) / totals).T
    noise = np.maximum(noise, _LEAST_NOISE * (var.max(axis=0) / totals)[:, None] + 1e-300)
    C = np.ascontiguousarray(np.moveaxis(latent.covariance(Q[pool], None, False), -1, 0))
    C /= totals[:, None, None]

    chosen: list[int] = []
    squares, observed_part = np.empty(noise.shape), np.zeros(noise.shape)
    for _ in range(count):
        for first in range(0, len(pool), _ROWS_AT_ONCE):  # one pass over C, while it is in cache
            rows = slice(first, first + _ROWS_AT_ONCE)
            C[:, rows] -= observed_part[:, rows, None] * observed_part[:, None]
            squares[:, rows] = np.square(C[:, rows]) @ importance
        observation_var = np.maximum(np.einsum("tii->ti", C), 0.0) + noise
        gains = (squares / observation_var).sum(axis=0)
        gains[chosen] = -np.inf
        chosen.append(best := int(gains.argmax()))
        observed_part = C[:, best] / np.sqrt(observation_var[:, best, None])
    return pool[np.array(chosen, np.intp)]


def _sample(sizes: Array, count: int) -> tuple[Indices, Array]:
    """At most so many rows, and the weights that make a sum over them stand for one over all.

    A row is drawn in proportion to its size, by priority sampling (Duffield, Lund and Thorup).
    """
    if len(sizes) <= count:
        return np.arange(len(sizes)), np.ones(len(sizes))
    sizes = sizes + 1e-12
    priorities = sizes / (1 - np.random.default_rng(0).random(len(sizes)))
    order = np.argsort(-priorities)
    rows = np.sort(order[:count])
    return rows, np.maximum(1, priorities[order[count]] / sizes[rows])


def _noise(latent: Latent, Q: Array, var: Array) -> Array:
    """(m, t): the variance with which an observation would show the function, of variance `var`."""
    likelihood = latent.model.likelihood
    if likelihood.is_gaussian:
        return latent.predict(Q, None, True, None).var - var
    moments = latent.moments(Q)
    return np.asarray(
        moments.var[0] - var + likelihood.expected_site_variance(moments, latent.model.noise.value)
    )
