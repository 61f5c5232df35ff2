"""Exact prior draws at queries that lie on a grid."""

from .sampler import grid_sampler

__all__ = ["grid_sampler"]
