"""Correlated outputs: rotated to independent targets where they allow it, or else stacked."""

from .problem import OutputsProblem

__all__ = ["OutputsProblem"]
