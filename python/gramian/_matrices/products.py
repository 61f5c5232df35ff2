"""Matrix products that leave BLAS's threads asleep."""

from __future__ import annotations

from .._isa import core
from .._types import Array

_LARGEST_FOR_NUMPY = 4096  # multiplications: too few for BLAS to use its threads


def product(a: Array, b: Array) -> Array:
    """a b. NumPy is quicker at small products, but for a large one it would wake its threads."""
    return a.dot(b) if a.size * b.shape[1] < _LARGEST_FOR_NUMPY else core.product(a, b)
