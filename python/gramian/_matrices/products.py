"""Matrix products that leave BLAS's threads asleep."""

from __future__ import annotations

from .._isa import core
from .._types import Array

_LARGEST_FOR_NUMPY = 4096  # multiplications; BLAS libraries do this many on the calling thread


def product(a: Array, b: Array) -> Array:
    """a b. NumPy is quicker to call, but for a large product it would wake its own threads."""
    return a.dot(b) if a.size * b.shape[1] < _LARGEST_FOR_NUMPY else core.product(a, b)
