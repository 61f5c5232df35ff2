"""K = K₁ + V Vᵀ, ready for solves. The core factors K₁: the noise, local and crossed terms.

V (n, r) holds the features of the common terms, and A = I + VᵀK₁⁻¹V is their precision.
"""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._isa import core
from ..._kernels.level_terms import LevelTerm
from ..._matrices import product
from ..._types import Array
from ..base import TooLittleNoiseError
from ..factor import System
from ..groupings import Grouping
from ..woodbury import refinement_steps, with_isolated_rows_solved
from .layout import Layout

#: How many n by r arrays a factor and its gradient hold at once.
COMMON_ARRAYS = 5
#: Pivots whose last had this share of its variance left, while the next had only rounding, have
#: found an exact rank. They then serve any query, whether or not they explain it.
_EXACT_RANK_SHARE = 1e-6


class Term(NamedTuple):
    """A term of the kernel, on the data."""

    form: LevelTerm
    grouping: Grouping
    gram: core.LevelGram

    @property
    def is_truncated(self) -> NDArray[np.bool_]:
        """For each level, whether its pivots leave a residual, at the size of rounding."""
        return self.gram.last_shares() < _EXACT_RANK_SHARE


class Solution(NamedTuple):
    """K⁻¹R (n, c), and its products with the features of K₁ (unknowns, c) and with V (r, c)."""

    alpha: Array
    weights: Array
    common_weights: Array


class GroupedMatrix:
    """The factors of K₁ and A, on the lowest rung of the jitter ladder that holds."""

    def __init__(self, system: System, layout: Layout, terms: list[Term]) -> None:
        self.system, self.layout, self.terms = system, layout, terms
        #: The terms of K₁ in the core's order, and those of V.
        self.grouped = [terms[i] for i in (*layout.local, *layout.crossed)]
        self.common = [term for term in terms if not term.form.columns]
        n, d = system.X.shape
        features = [term.gram.values().reshape(n, -1) for term in self.common]
        self.V = features[0] if len(features) == 1 else np.hstack([np.empty((n, 0)), *features])
        self._variances = system.kernel.compiled(d).diagonal(system.X)
        # Jitter within the blocks is the dense solver's only if the blocks are all of K.
        is_block_diagonal = len(layout.local) == len(terms)
        if is_block_diagonal and (system.noise.common or self._variances.all()):
            self.jitter = core.least_jitter(system.min_jitter, self._attempt)
        elif self._attempt(system.min_jitter) is None:
            self.jitter = system.min_jitter
        else:
            raise TooLittleNoiseError(
                "the noise is too small for gm.Grouped(): the matrix of some group is singular to"
                " within rounding. Raise the noise, or use solver=gm.Dense()"
            )

    def _attempt(self, jitter: float) -> int | None:
        """Factor on one rung of the ladder, or return the row at which that failed."""
        layout, V = self.layout, self.V
        noise = self.system.noise.common + self.system.noise.known
        diagonal = noise + self._variances
        if jitter:
            noise += jitter * diagonal
        grams, blocks = [term.gram for term in self.grouped], layout.blocks.compiled
        self.elimination = core.Elimination(blocks, grams, len(layout.local), noise, diagonal)
        if (row := self.elimination.breakdown) is not None:
            return row
        self.logdet = self.elimination.logdet
        if V.size:
            self._solved_V, self.weights_of_V = self.elimination.solve(V)
            rank = V.shape[1]
            triangle = product(V.T, self._solved_V)[np.tril_indices(rank)]
            # `inner` is the Cholesky factor of A.
            S, self.inner, succeeded = core.inducing_factor_inner(triangle, rank)
            if not succeeded:
                return len(V) - 1
            self.logdet += 2 * float(np.log(self.inner.diagonal()).sum())
            self._condition = 1 + float(S.trace())
        return None

    def solve(self, R: Array) -> Solution:
        """By Woodbury's identity, refined until the common weights are Vᵀ alpha."""
        alpha, weights = self.elimination.solve(R)
        common_weights = np.zeros((self.V.shape[1], R.shape[1]))
        for _ in range(1 + refinement_steps(self._condition) if self.V.size else 0):
            step = core.solve(self.inner, product(self.V.T, alpha) - common_weights)
            alpha -= product(self._solved_V, step)
            common_weights += step
        if self.V.size:
            weights -= product(self.weights_of_V, common_weights)
        return Solution(alpha, weights, common_weights)

    @cached_property
    def crossed_inverse(self) -> Array:
        """The posterior covariance of the crossed features, under K₁."""
        return self.elimination.crossed_inverse()

    @cached_property
    def selected_inverse(self) -> tuple[list[Array], Array, Array]:
        """K₁⁻¹ times the features of each of the `grouped` terms, in their pattern.

        Then the diagonal of K₁⁻¹, and the larger one from which it is a difference.
        """
        return self.elimination.selected_inverse(self.crossed_inverse)

    @cached_property
    def downdate(self) -> Array:
        """F (n, r), for which K⁻¹ = K₁⁻¹ - F Fᵀ."""
        return core.solve_lower(self.inner, self._solved_V.T).T if self.V.size else self.V

    def inverse_diagonal(self, repaired: bool) -> Array:
        """That of K⁻¹. Unless `repaired`, an isolated row's is only right beside 1 / noise."""
        F, (_, diagonal, uncancelled) = self.downdate, self.selected_inverse
        diagonal = diagonal.copy()
        if repaired and self.layout.crossed:
            condition = float((self._variances * uncancelled).max())
            diagonal = with_isolated_rows_solved(
                diagonal, uncancelled, condition, lambda R: self.elimination.solve(R)[0]
            )
        if not F.size:
            return diagonal
        difference = diagonal - np.einsum("ij,ij->i", F, F)
        condition = self._condition if repaired else 0.0
        return with_isolated_rows_solved(
            difference, diagonal, condition, lambda R: self.solve(R).alpha
        )

    def pull_back(self, alpha: Array, weight: float) -> Array:
        """By the kernel's hyperparameters, half the sum of (alpha alphaᵀ - weight K⁻¹) ∘ ∂k."""
        F, gradient = self.downdate, np.zeros(len(self.system.kernel.hyperparameters()))

        def add(term: Term, columns: Array, solved: Array) -> None:
            by_term = term.gram.pull_back(columns, weight, solved).tolist()
            for (position, slope), value in zip(term.form.sources, by_term, strict=True):
                gradient[position] += slope * value

        with_common = np.hstack([alpha, weight**0.5 * F]) if F.size else alpha
        for term, solved in zip(self.grouped, self.selected_inverse[0], strict=True):
            add(term, with_common, solved)
        if F.size:
            solved_V = core.solve_upper(self.inner, F.T).T
            for term, columns in zip(self.common, self.common_columns(), strict=True):
                add(term, alpha, solved_V[:, columns])
        return gradient

    def derivative_products(self, v: Array) -> Array:
        """(n, parameters): each derivative of k(X, X), times v."""
        products = np.zeros((len(self.system.kernel.hyperparameters()), len(v)))
        for term in self.terms:
            by_term = term.gram.derivative_products(v).T
            for (position, slope), row in zip(term.form.sources, by_term, strict=True):
                products[position] += slope * row
        return products.T

    def common_columns(self) -> list[slice]:
        """Those of V that each common term has."""
        ends = np.cumsum([0, *(term.gram.features for term in self.common)]).tolist()
        return list(map(slice, ends, ends[1:]))
