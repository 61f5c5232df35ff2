"""The exact solver for kernels of a low numerical rank."""

from .solver import LowRank

__all__ = ["LowRank"]
