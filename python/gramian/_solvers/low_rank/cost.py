"""What a low-rank factor costs, in the nanoseconds of `ExactSolver.cost`.

benchmarks/tuning/low_rank.py measures the constants.
"""

from __future__ import annotations

import math

from ..._kernels import Kernel
from ..inducing.nystrom import KEPT_ENTRIES
from ..pivots import SAMPLE_ROWS

#: The most pivots ever taken, for which a factor and its gradient hold about 2 GB.
MOST_RANK = 4096
#: Pivots are chosen among all rows up to this many, and among a sample beyond.
SEARCHED_ROWS = 2 * SAMPLE_ROWS

#: The default searches only if it could save this long, of which a trial takes a twentieth.
LEAST_BUDGET = 400_000

_PER_FACTOR = 150_000
_PER_ENTRY, _PER_ENTRY_AND_LEAF, _PER_ENTRY_AND_COLUMN = 3.8, 1.5, 0.09  # of the n by r factor
_PER_SQUARE = 0.1  # of the rank, for each row
# The pass takes two operations for each, at the rate of a matrix product. The rest is the search.
_PASS_PER_SQUARE = 0.03

# Of a solve or a prediction that reads all rows: for each row and query, and also for each pivot.
_DIRECT_PER_ROW, _SOLVE_PER_ROW, _SOLVE_PER_ENTRY = 0.8, 6.0, 0.15
_PASSES_PER_SOLVE = 4


def of_factor(kernel: Kernel, n: int, columns: int, rank: int) -> float:
    """Choosing the pivots, and one pass over the rows."""
    linear, quadratic = _per_rank(kernel, n, columns)
    return _PER_FACTOR + rank * (linear + rank * quadratic)


def rank_within(budget: float, kernel: Kernel, n: int, columns: int) -> int:
    """The inverse of `of_factor`, up to `MOST_RANK`."""
    linear, quadratic = _per_rank(kernel, n, columns)
    root = math.sqrt(linear**2 + 4 * quadratic * max(budget - _PER_FACTOR, 0))
    return int(min((root - linear) / (2 * quadratic), MOST_RANK))


def of_direct_prediction(n: int, rank: int, queries: int, variance: bool) -> float:
    """By the dense formulas, with the factor's solves."""
    if not variance:
        return n * queries * _DIRECT_PER_ROW
    passes = _PASSES_PER_SOLVE if n * rank > KEPT_ENTRIES else 0
    each = _SOLVE_PER_ROW + _SOLVE_PER_ENTRY * rank
    return n * (queries * each + passes * rank * (_PER_ENTRY + _PASS_PER_SQUARE * rank))


def of_query_check(rank: int, queries: int) -> float:
    """Finding the residual at each query, which is half the work of a pass."""
    return queries * rank * (_PER_ENTRY + rank * _PASS_PER_SQUARE) / 2


def _per_rank(kernel: Kernel, n: int, columns: int) -> tuple[float, float]:
    per_entry = _PER_ENTRY + _PER_ENTRY_AND_LEAF * kernel.leaf_count
    searched = n if n <= SEARCHED_ROWS else SAMPLE_ROWS
    return (
        n * (per_entry + _PER_ENTRY_AND_COLUMN * columns),
        n * _PASS_PER_SQUARE + searched * (_PER_SQUARE - _PASS_PER_SQUARE),
    )
