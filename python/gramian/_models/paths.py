"""Functions drawn from a prior of mean zero, as sums of random waves times monomials.

Pickles of format version 1 hold these two classes, by their names and attributes.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .. import _memory
from .._isa import core
from .._kernels import Kernel
from .._kernels.embedding import Embedding, embedded, for_random_features, pulled_back
from .._kernels.spectral import Summand, expanded, random_waves
from .._types import Array

# Functions that share their frequencies. Evaluating the waves then costs less than weighting them,
# and since each such group has its own, the moments of many functions converge to the kernel's.
_SHARED = 64


class Paths:
    """`count` functions, whose waves have their phases measured from `origin`."""

    #: The kernel's input maps. The waves are functions of the points that these embed.
    _maps: tuple[Embedding, ...] = ()

    def __init__(
        self,
        kernel: Kernel,
        origin: Array,
        count: int,
        waves: int,
        depth: float,
        rng: np.random.Generator,
    ) -> None:
        kernel, self._maps = for_random_features(kernel, len(origin))
        origin = embedded(origin[None], self._maps)[0]
        d = len(origin)
        summands = expanded(kernel, d)
        sets = -(-count // _SHARED)
        _memory.require(
            sum(
                count * len(monomials) * (2 * waves if leaves else 1)
                + bool(leaves) * sets * waves * (3 * d + 8)
                for leaves, monomials in summands
            ),
            "this number of functions",
            "Draw fewer at a time, or lower waves=",
        )
        self.origin, self._count = origin, count
        self._terms = [_Term(summand, d, count, (sets, waves), depth, rng) for summand in summands]
        #: How many numbers are held for each query, or with slopes for each of its coordinates.
        self.breadth = (count + 1) * max((len(s.monomials) for s in summands), default=1)

    def describe(self) -> tuple[Any, ...]:
        """The arguments of `restore`."""
        terms = [(term._monomials, term._frequencies, term._weights) for term in self._terms]
        return self.origin, self._count, self.breadth, terms, self._maps

    @classmethod
    def restore(
        cls, origin: Array, count: int, breadth: int, terms: Any, maps: tuple[Embedding, ...]
    ) -> Paths:
        """The same functions again."""
        paths = object.__new__(cls)
        paths.origin, paths._count, paths.breadth, paths._terms = origin, count, breadth, []
        paths._maps = maps
        for monomials, frequencies, weights in terms:
            term = object.__new__(_Term)
            term._monomials = list(map(list, monomials))
            term._frequencies, term._weights = frequencies, weights
            paths._terms.append(term)
        return paths

    def __call__(self, Q: Array, slopes: bool) -> Array:
        """The values (count, 1, m), or the derivatives (count, d, m)."""
        Q = embedded(Q, self._maps)
        total = np.zeros((self._count, Q.shape[1] if slopes else 1, len(Q)))
        centred = Q - self.origin
        for term in self._terms:
            term.add(Q, centred, slopes, total)
        return pulled_back(total, Q, self._maps) if slopes else total


class _Term:
    """The sum over some monomials of each times its own stationary function, or its own number."""

    def __init__(
        self,
        summand: Summand,
        d: int,
        count: int,
        shape: tuple[int, int],
        depth: float,
        rng: np.random.Generator,
    ) -> None:
        self._monomials = [list(columns) for columns in summand.monomials]
        self._frequencies: Array | None = None
        deviations = np.sqrt(list(summand.monomials.values()))
        if not summand.leaves:
            self._weights = rng.standard_normal((count, len(deviations))) * deviations
            return
        frequencies, shares = random_waves(summand.leaves, d, shape, depth, rng)
        weights = rng.standard_normal((count, len(deviations), 2 * shape[1]))
        for i, share in enumerate(shares):
            weights[i * _SHARED : (i + 1) * _SHARED] *= np.outer(deviations, share.repeat(2) ** 0.5)
        self._frequencies = frequencies.reshape(-1, d)
        self._weights = weights.reshape(-1, 2 * shape[1])

    def add(self, Q: Array, centred: Array, slopes: bool, total: Array) -> None:
        """Add to the result of `Paths`."""
        if self._frequencies is None:
            factors = self._factors(Q, slopes).reshape(len(self._monomials), -1)
            total += core.product(self._weights, factors).reshape(total.shape)
        elif self._monomials == [[]]:
            total += self._waves(centred, slopes)[:, 0]
        else:
            total += np.einsum(
                "skcm,kcm->scm", self._waves(centred, slopes), self._factors(Q, False)
            )
            if slopes:
                waves = self._waves(centred, False)
                total += np.einsum("skcm,kcm->scm", waves, self._factors(Q, True))

    def _waves(self, Q: Array, slopes: bool) -> Array:
        """(count, monomials, 1 or d, m)."""
        assert self._frequencies is not None
        k = len(self._monomials)
        sums = core.sum_fourier_features(self._frequencies, self._weights, k * _SHARED, Q, slopes)
        return sums.reshape(len(sums) // k, k, Q.shape[1] if slopes else 1, len(Q))

    def _factors(self, Q: Array, slopes: bool) -> Array:
        """(monomials, 1 or d, m): their values, or their derivatives."""
        factors = np.zeros((len(self._monomials), Q.shape[1] if slopes else 1, len(Q)))
        for row, columns in zip(factors, self._monomials, strict=True):
            if not slopes:
                row[0] = math.prod(Q.T[columns])
                continue
            for i, column in enumerate(columns):
                row[column] += math.prod(Q.T[columns[:i] + columns[i + 1 :]])
        return factors
