"""Titsias' variational approximation, by the values at some inducing points."""

from .solver import Inducing

__all__ = ["Inducing"]
