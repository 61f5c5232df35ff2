"""Kernels: immutable expressions that compile to the core's formulas."""

from .expression import Constant, Kernel, Leaf, Power, Product, Sum, checked_kernel
from .leaves import RBF, SHO, Cosine, Custom, Linear, Matern, Periodic, RationalQuadratic, Spherical

__all__ = [
    "RBF",
    "SHO",
    "Constant",
    "Cosine",
    "Custom",
    "Kernel",
    "Leaf",
    "Linear",
    "Matern",
    "Periodic",
    "Power",
    "Product",
    "RationalQuadratic",
    "Spherical",
    "Sum",
    "checked_kernel",
]
