"""The mirror: the same results from the textbook formulas, in NumPy and SciPy.

It is slow, and meant to be read and to check the compiled core against.
"""

from .kernels import gram
from .likelihoods import approximate, response_moments
from .matrices import cholesky, spectrum, sqrt_psd
from .solver import GP, Textbook

__all__ = [
    "GP",
    "Textbook",
    "approximate",
    "cholesky",
    "gram",
    "response_moments",
    "spectrum",
    "sqrt_psd",
]
