"""A kernel multiplied out: a sum of polynomials times products of stationary leaves."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple, TypeAlias

from .expression import MAX_LEAVES, Constant, Kernel, Leaf, Power, Product, Sum
from .leaves import Linear

_MOST_TERMS = 2**18

#: Coefficients by sorted factors. Factor j >= 0 is x[j] y[j], and ~i is the i-th stationary leaf.
_Polynomial: TypeAlias = dict[tuple[int, ...], float]


class Summand(NamedTuple):
    """The product of `leaves`, times the sum of variance m(x) m(y) over some monomials m."""

    leaves: list[Leaf]
    #: The variance for each monomial, which lists the columns that it multiplies.
    monomials: dict[tuple[int, ...], float]


def expanded(kernel: Kernel, d: int) -> list[Summand]:
    """The summands, each with different leaves, for points with d columns."""
    positions: dict[Leaf, int] = {}
    grouped: dict[tuple[int, ...], dict[tuple[int, ...], float]] = defaultdict(dict)
    for factors, variance in _expand(kernel, d, positions).items():
        stationary = tuple(factor for factor in factors if factor < 0)
        if variance > 0:
            grouped[stationary][factors[len(stationary) :]] = variance
    leaves = list(positions)
    return [Summand([leaves[~i] for i in key], monomials) for key, monomials in grouped.items()]


def _expand(kernel: Kernel, d: int, positions: dict[Leaf, int]) -> _Polynomial:
    if isinstance(kernel, Constant):
        return {(): kernel.value}
    if isinstance(kernel, Linear):
        return {(column,): 1.0 for column in kernel._columns(d)}
    if isinstance(kernel, Leaf):
        return {(~positions.setdefault(kernel, len(positions)),): 1.0}
    assert isinstance(kernel, Sum | Product | Power)
    result, *others = (_expand(part, d, positions) for part in kernel.parts)
    if isinstance(kernel, Power):
        base = result
        for bit in f"{kernel.exponent:b}"[1:]:
            result = _times(result, result, kernel)
            result = _times(result, base, kernel) if bit == "1" else result
    for other in others:
        if isinstance(kernel, Sum):
            result.update({key: result.get(key, 0.0) + value for key, value in other.items()})
        else:
            result = _times(result, other, kernel)
    return result


def _times(left: _Polynomial, right: _Polynomial, kernel: Kernel) -> _Polynomial:
    degree = max(map(len, left)) + max(map(len, right))
    if len(left) * len(right) > _MOST_TERMS or degree > MAX_LEAVES:
        raise NotImplementedError(
            f"sample_functions cannot serve the {type(kernel).__name__} {kernel!r:.200}: multiplied"
            f" out, it passes {_MOST_TERMS} terms or {MAX_LEAVES} factors in a term. Use sample"
        )
    result: _Polynomial = defaultdict(float)
    for first, a in left.items():
        for second, b in right.items():
            result[tuple(sorted(first + second))] += a * b
    return result
