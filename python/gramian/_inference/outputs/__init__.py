"""Exact inference for correlated outputs, by way of `Gaussian` models of one target."""

from .latents import correlated

__all__ = ["correlated"]
