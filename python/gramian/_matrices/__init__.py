"""Gram matrices, and what can be done with a symmetric matrix.

Released pickles name `Cholesky` and `Selection` as members of this package.
"""

from .diagnosis import spectrum
from .factors import Cholesky, cholesky, jitter_ceiling
from .gram_matrix import checked_pair, gram
from .products import product
from .roots import clipping_rtol, eigh, sqrt_psd
from .selection import PIVOT_TOLERANCE, Selection, affordable_rank, greedy, select_points

__all__ = [
    "PIVOT_TOLERANCE",
    "Cholesky",
    "Selection",
    "affordable_rank",
    "checked_pair",
    "cholesky",
    "clipping_rtol",
    "eigh",
    "gram",
    "greedy",
    "jitter_ceiling",
    "product",
    "select_points",
    "spectrum",
    "sqrt_psd",
]
