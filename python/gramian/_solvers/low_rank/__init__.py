"""The exact solver for kernels of a low numerical rank."""

from .cost import LEAST_BUDGET
from .solver import LowRank, LowRankPlan

__all__ = ["LEAST_BUDGET", "LowRank", "LowRankPlan"]
