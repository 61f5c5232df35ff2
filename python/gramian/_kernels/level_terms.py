"""A kernel written as a sum of terms, each of which is zero between the levels of some columns."""

from __future__ import annotations

import itertools
from typing import NamedTuple

from .algebra import Constant, Product, Sum
from .base import Kernel
from .categorical import Categorical

_MOST_TERMS = 64  # of one product, multiplied out


class LevelTerm(NamedTuple):
    """`kernel` between points that agree in all the `columns`, and zero between any others."""

    columns: tuple[int, ...]
    kernel: Kernel
    #: For each of its transformed hyperparameters, the position of the one of the whole kernel on
    #: which it depends, and its derivative by that one.
    sources: tuple[tuple[int, float], ...]
    #: The position of the whole kernel's summand to which it belongs.
    summand: int = 0


def level_terms(kernel: Kernel, d: int) -> list[LevelTerm]:
    """The terms for points with d columns. The list is empty if no term would have any columns."""
    if not kernel.has_levels:
        return []
    cached = vars(kernel).get("_level_terms")
    if cached is None or cached[0] is not kernel.compiled(d):
        terms, first = list[LevelTerm](), 0
        for i, summand in enumerate(kernel.summands):
            terms += [term._replace(summand=i) for term in _expanded(summand, d, first)]
            first += len(summand.hyperparameters())
        cached = vars(kernel)["_level_terms"] = kernel.compiled(d), terms
    return cached[1] if any(term.columns for term in cached[1]) else []


def has_random_effects(kernel: Kernel) -> bool:
    """Whether it adds a term that has levels to any other term."""
    if isinstance(kernel, Product):
        return any(map(has_random_effects, kernel.parts))
    return isinstance(kernel, Sum) and kernel.has_levels


def _expanded(kernel: Kernel, d: int, first: int) -> list[LevelTerm]:
    """The terms of a part whose hyperparameters start at position `first`."""
    if isinstance(kernel, Categorical) and not kernel.size and kernel.covariance is not None:
        columns, odds = tuple(kernel.columns(d)), kernel.hyperparameters()[0].value
        shared, separate = odds / (1 + odds), 1 / (1 + odds)
        within = LevelTerm(columns, Constant(separate), ((first, -shared),))
        return [within, LevelTerm((), Constant(shared), ((first, separate),))] if odds else [within]
    if kernel.has_levels and isinstance(kernel, Sum | Product):
        by_part, start = [], first
        for part in kernel.parts:
            by_part.append(_expanded(part, d, start))
            start += len(part.hyperparameters())
        if isinstance(kernel, Sum):
            terms = list(itertools.chain(*by_part))
        else:
            choices = itertools.islice(itertools.product(*by_part), _MOST_TERMS + 1)
            terms = list(map(_product, choices))
        is_multiplied_out = isinstance(kernel, Sum) or len(terms) <= _MOST_TERMS
        if is_multiplied_out and any(term.columns for term in terms):
            return terms
    positions = range(first, first + len(kernel.hyperparameters()))
    return [LevelTerm((), kernel, tuple((position, 1.0) for position in positions))]


def _product(factors: tuple[LevelTerm, ...]) -> LevelTerm:
    return LevelTerm(
        tuple(sorted({column for factor in factors for column in factor.columns})),
        Product([factor.kernel for factor in factors]),
        tuple(source for factor in factors for source in factor.sources),
    )
