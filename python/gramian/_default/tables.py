"""The candidates for a table: a first model, and changes to it that are tried one at a time."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from .._inference.observations import Observations
from .._kernels import RBF, Categorical, Kernel, Matern, Product, Sum
from .._kernels.data_scales import DataScales
from .._kernels.indexed import entry_count
from .._parameters import LARGEST, SMALLEST, Param
from .._types import ArrayLike
from .candidate import Candidate
from .columns import Columns, Coordinates

# Columns get a full covariance between their levels while its entries, over all such columns, are
# at most so many, and have so many points each. See benchmarks/tuning/categories.py.
_MOST_ENTRIES, _POINTS_FOR_AN_ENTRY = 30, 4
#: The many entries of those covariances gain some evidence by chance.
_LOG_PRIOR_OF_COVARIANCES = -0.5
#: With fewer points for each column, terms for single columns would fit noise.
_POINTS_FOR_A_TERM, _MOST_TERMS = 4, 100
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
    #: The attribute of `Columns` that gives its coordinates.
    coordinates: Literal["plain", "warped", "logged"] = "plain"
    nu: float = 2.5
    #: Whether each column has a term to itself, beside the term for all of them together.
    is_additive: bool = False
    #: Whether the levels of a column have a whole covariance, or only one correlation.
    has_covariances: bool = False


def first_candidate(
    data: Observations, scales: DataScales, transforms: tuple[str | None, ...], has_classes: bool
) -> Candidate:
    """The first candidate, from whose variants the others follow."""
    first = _Recipe(transforms[0], nu=0.5 if has_classes else 2.5)
    return _Table(data, scales, transforms, has_classes).candidate(first, 0)


class _Table:
    """Makes the candidates for one table."""

    def __init__(
        self,
        data: Observations,
        scales: DataScales,
        transforms: tuple[str | None, ...],
        has_classes: bool,
    ) -> None:
        self._columns = Columns(data, scales)
        self._transforms, self._has_classes = transforms, has_classes
        n, d = len(data.X), len(self._columns.numeric) + len(self._columns.level_counts)
        has_logs = "log" in transforms and data.Y.min() > 0
        log_variance = float(np.log(data.Y).var(axis=0).max()) if has_logs else 0.0
        self._log_amplitude = Param(1.0, bounds=(None, max(_MOST_LOG_VARIANCE, 2 * log_variance)))
        self._can_add = 1 < d <= min(n / _POINTS_FOR_A_TERM, _MOST_TERMS)
        #: The columns whose levels may have a full covariance. Classes say too little to fit one.
        self._covarying = [] if has_classes else _with_room(self._columns.level_counts, n)
        self._tried: set[_Recipe] = set()

    def candidate(self, recipe: _Recipe, steps_taken: int, must_lead: bool = False) -> Candidate:
        """The candidate of a recipe, whose variants are the steps after the first so many."""
        self._tried.add(recipe)
        log_prior = _LOG_PRIOR_OF_COVARIANCES * recipe.has_covariances
        log_prior += _LOG_PRIOR_OF_SMOOTH_CLASSES * (self._has_classes and recipe.nu > 0.5)
        return Candidate(
            self._words(recipe),
            self._kernel(recipe),
            recipe.transform,
            log_prior=log_prior,
            variants=partial(self._variants, recipe, steps_taken),
            is_bold=recipe.nu == math.inf,
            must_lead=must_lead,
        )

    def _variants(self, recipe: _Recipe, steps_taken: int) -> Iterator[Candidate]:
        for position, (applies, step) in enumerate(self._steps(recipe), 1):
            if position > steps_taken and applies and step not in self._tried:
                # A warp or a covariance that gains nothing leaves nearly the same model.
                refined = recipe._replace(coordinates=step.coordinates)
                must_lead = step == refined._replace(has_covariances=step.has_covariances)
                yield self.candidate(step, position, must_lead)

    def _steps(self, recipe: _Recipe) -> list[tuple[bool, _Recipe]]:
        """The changes to the leading recipe, in the order of trial, and whether each applies."""
        changed, transform, nu = recipe._replace, recipe.transform, recipe.nu
        has_numbers = bool(self._columns.numeric)
        may_take_roots, may_take_logs = "sqrt" in self._transforms, "log" in self._transforms
        transform_steps = [
            (may_take_roots and transform != "sqrt", changed(transform="sqrt")),
            (may_take_logs and transform == "sqrt", changed(transform="log")),
        ]
        return [
            *transform_steps,
            (bool(self._columns.warped), changed(coordinates="warped")),
            # A power law is a line only in the logarithms of both y and the columns.
            (
                may_take_logs and bool(self._columns.logged),
                changed(transform="log", coordinates="logged"),
            ),
            (has_numbers, changed(nu=2.5 if self._has_classes else 1.5)),
            (has_numbers and nu == 2.5 and not self._has_classes, changed(nu=math.inf)),
            (nu == 1.5, changed(nu=0.5)),
            (has_numbers and self._can_add, changed(is_additive=True)),
            (bool(self._covarying), changed(has_covariances=True)),
            # The smoothness and the transform were chosen for a sum of fewer terms.
            (recipe.is_additive and nu == math.inf, changed(nu=2.5)),
            *((applies and recipe.is_additive, step) for applies, step in transform_steps),
        ]

    def _words(self, recipe: _Recipe) -> str:
        parts = [_SMOOTHNESS[recipe.nu] if self._columns.numeric else "categories alone"]
        parts += ["with a term for each column"] * recipe.is_additive
        parts += [f"on {recipe.coordinates} columns"] * (recipe.coordinates != "plain")
        parts += ["with covariances between levels"] * recipe.has_covariances
        return ", ".join(parts)

    def _kernel(self, recipe: _Recipe) -> Kernel:
        """A function of all columns together, plus an offset for each level and any other terms."""
        columns = self._columns
        categories = list(columns.level_counts)
        covarying = self._covarying if recipe.has_covariances else []
        factors: list[Kernel] = [
            Categorical(j, None if j in covarying else 0.5, gaps=True) for j in categories
        ]
        # A column of two levels needs no term of offsets unless every other column has a term.
        fewest = 2 if recipe.is_additive or not columns.numeric else 3
        terms: list[Kernel] = [
            Categorical(j, 0, gaps=True) for j in categories if columns.level_counts[j] >= fewest
        ]
        if columns.numeric:
            coordinates: Coordinates = getattr(columns, recipe.coordinates)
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


def _with_room(level_counts: dict[int, int], n: int) -> list[int]:
    """The columns for whose covariances n points have room, from that with the fewest levels up."""
    columns, room = [], min(_MOST_ENTRIES, n // _POINTS_FOR_AN_ENTRY)
    for j in sorted(level_counts, key=level_counts.__getitem__):
        room -= entry_count(level_counts[j], level_counts[j])
        if room >= 0 and level_counts[j] > 1:
            columns.append(j)
    return columns


def _radial(nu: float, lengths: ArrayLike, column: int | None = None) -> Kernel:
    return RBF(lengths, dims=column) if nu == math.inf else Matern(lengths, nu, dims=column)
