"""The candidates for a table: a first model, and changes to it that are tried one at a time."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from .._inference.observations import Observations
from .._kernels import RBF, Categorical, Kernel, Matern, Product, Sum
from .._kernels.data_scales import DataScales
from .._kernels.indexed import entry_count
from .._parameters import LARGEST, SMALLEST, Param
from .._types import ArrayLike
from .candidate import Candidate
from .columns import Columns

# Columns get a full covariance between their levels while its entries, over all such columns, are
# at most so many, and have so many points each. See benchmarks/tuning/categories.py.
_MOST_ENTRIES, _POINTS_FOR_AN_ENTRY = 30, 4
#: With fewer points for each column, terms for single columns would fit noise.
_POINTS_FOR_A_TERM, _MOST_TERMS = 4, 100
#: Their many parameters gain some evidence by chance.
_LOG_PRIOR_OF_COVARIANCES = -0.5
#: Where classes are nearly separable, a smooth function has the higher evidence but is too sure.
_LOG_PRIOR_OF_SMOOTH_CLASSES = -0.5
#: Where the data say nothing, the mean of y grows as exp(v / 2) with the variance v of log y.
#: So a term's variance is at most this, or twice that of the data.
_MOST_LOG_VARIANCE = 4.0

_SMOOTHNESS = {
    math.inf: "very smooth (RBF)",
    2.5: "smooth (Matern 5/2)",
    1.5: "fairly rough (Matern 3/2)",
    0.5: "rough (Matern 1/2)",
}


class _Recipe(NamedTuple):
    """The choices that make a candidate."""

    transform: str | None
    is_warped: bool = False
    nu: float = 2.5
    #: Whether each column has a term to itself, beside the term for all of them together.
    is_additive: bool = False
    #: Whether the levels of a column have a whole covariance, or only one correlation.
    has_covariances: bool = False


def candidates(
    data: Observations, scales: DataScales, transforms: tuple[str | None, ...], has_classes: bool
) -> list[Candidate]:
    """The first candidate, from whose variants the others follow."""
    first = _Recipe(transforms[0], nu=0.5 if has_classes else 2.5)
    return [_Table(data, scales, transforms, has_classes).candidate(first, 0)]


class _Table:
    """Makes the candidates for one table."""

    def __init__(
        self,
        data: Observations,
        scales: DataScales,
        transforms: tuple[str | None, ...],
        has_classes: bool,
    ) -> None:
        self._has_classes = has_classes
        self._columns, self._transforms = Columns(data, scales), transforms
        n, d = data.X.shape
        has_logs = "log" in transforms and data.Y.min() > 0
        log_variance = float(np.log(data.Y).var(axis=0).max()) if has_logs else 0.0
        self._log_amplitude = Param(1.0, bounds=(None, max(_MOST_LOG_VARIANCE, 2 * log_variance)))
        self._can_add = 1 < d <= min(n / _POINTS_FOR_A_TERM, _MOST_TERMS)
        #: The categorical columns for whose covariances there is room, those with fewest first.
        self._tabled: list[int] = []
        room, counts = min(_MOST_ENTRIES, n // _POINTS_FOR_AN_ENTRY), self._columns.level_counts
        for j in sorted(counts, key=counts.__getitem__):
            room -= entry_count(counts[j], counts[j])
            self._tabled += [j] * (room >= 0 and counts[j] > 1)

    def candidate(self, recipe: _Recipe, steps_taken: int) -> Candidate:
        """That of a recipe, whose variants are the steps that are left."""
        variants = partial(self._variants, recipe, steps_taken)
        log_prior = _LOG_PRIOR_OF_COVARIANCES * recipe.has_covariances
        log_prior += _LOG_PRIOR_OF_SMOOTH_CLASSES * (self._has_classes and recipe.nu > 0.5)
        words, kernel = self._words(recipe), self._kernel(recipe)
        return Candidate(
            words,
            kernel,
            recipe.transform,
            log_prior=log_prior,
            variants=variants,
            is_bold=recipe.nu == math.inf,
        )

    def _variants(self, recipe: _Recipe, steps_taken: int) -> Iterator[Candidate]:
        has_numbers, vary = bool(self._columns.numeric), recipe._replace
        can_warp = has_numbers and self._columns.warped is not None
        can_take_logs = "log" in self._transforms and recipe.transform != "log"
        steps = [
            "sqrt" in self._transforms[1:] and vary(transform="sqrt"),
            can_take_logs and recipe.transform == "sqrt" and vary(transform="log"),
            can_warp and vary(is_warped=True),
            # A power law is a line only once both are drawn in.
            can_warp and can_take_logs and vary(transform="log", is_warped=True),
            has_numbers and vary(nu=2.5 if self._has_classes else 1.5),
            has_numbers and not self._has_classes and recipe.nu == 2.5 and vary(nu=math.inf),
            has_numbers and recipe.nu == 1.5 and vary(nu=0.5),
            has_numbers and self._can_add and vary(is_additive=True),
            self._tabled and vary(has_covariances=True),
        ]
        for position, step in enumerate(steps):
            if position >= steps_taken and isinstance(step, _Recipe):
                yield self.candidate(step, position + 1)

    def _words(self, recipe: _Recipe) -> str:
        parts = [_SMOOTHNESS[recipe.nu] if self._columns.numeric else "categories alone"]
        parts += ["with a term for each column"] * recipe.is_additive
        parts += ["on warped columns"] * recipe.is_warped
        parts += ["with covariances between levels"] * recipe.has_covariances
        return ", ".join(parts)

    def _kernel(self, recipe: _Recipe) -> Kernel:
        """A function of all columns together, plus an offset for each level and any other terms."""
        columns = self._columns
        categories = list(columns.level_counts)
        factors: list[Kernel] = [
            Categorical(j, None if recipe.has_covariances and j in self._tabled else 0.5, gaps=True)
            for j in categories
        ]
        fewest = 2 if recipe.is_additive or not columns.numeric else 3
        terms: list[Kernel] = [
            Categorical(j, 0, gaps=True) for j in categories if columns.level_counts[j] >= fewest
        ]
        if columns.numeric:
            coordinates = (recipe.is_warped and columns.warped) or columns.plain
            deviations = coordinates.deviations
            lengths = (2 * math.sqrt(len(deviations)) * deviations).clip(SMALLEST, LARGEST)
            factors.insert(0, coordinates.applied(_radial(recipe.nu, lengths)))
            if recipe.is_additive and coordinates.varying:
                singles = [
                    _radial(max(recipe.nu, 1.5), 2 * deviations[j], j) for j in coordinates.varying
                ]
                terms.append(coordinates.applied(Sum([self._sized(k, recipe) for k in singles])))
        elif len(factors) == 1:
            return factors[0]
        joint = Product(factors) if len(factors) > 1 else factors[0]
        joint = self._sized(joint, recipe)
        return Sum([joint, *terms]) if terms else joint

    def _sized(self, term: Kernel, recipe: _Recipe) -> Kernel:
        """A term of the numeric columns, with a bound on its variance if y needs one."""
        return self._log_amplitude * term if recipe.transform == "log" else term


def _radial(nu: float, lengths: ArrayLike, column: int | None = None) -> Kernel:
    return RBF(lengths, dims=column) if nu == math.inf else Matern(lengths, nu, dims=column)
