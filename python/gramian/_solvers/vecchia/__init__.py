"""Vecchia's approximation: each point depends on its nearest earlier neighbours alone."""

from .solver import Vecchia, sharper

__all__ = ["Vecchia", "sharper"]
