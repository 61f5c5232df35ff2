"""What a method of drawing on a grid is asked for, what it gives, and the units of its cost."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..._types import Array
from .axes import Axis

# Nanoseconds, from benchmarks/tuning/grid_draws.py: a flop of a product and of a pivoted Cholesky
# factor, and a normal number.
PER_FLOP, PER_PIVOTING_FLOP, PER_NORMAL = 0.015, 0.1, 10.0


class Request(NamedTuple):
    """Draws at any points X, and then at queries Q on these axes."""

    X: Array
    Q: Array
    axes: list[Axis]
    draws: int


class Field(NamedTuple):
    """The draws of one term of a kernel."""

    #: Takes a stream and a count, and gives a new (n + m, count).
    draw: Callable[[np.random.Generator, int], Array]
    #: How many numbers it holds for each draw.
    numbers: int
