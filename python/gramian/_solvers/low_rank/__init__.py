"""The exact solver for kernels of a low numerical rank."""

from .certificate import MOST_RESIDUAL
from .solver import FEWEST_FITTED, LEAST_FITTED, LowRank, most_rank

__all__ = ["FEWEST_FITTED", "LEAST_FITTED", "MOST_RESIDUAL", "LowRank", "most_rank"]
