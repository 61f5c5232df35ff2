"""Kernels: immutable expressions that compile to the core's formulas, and describe themselves."""

from .algebra import ADDED_AMPLITUDE, Constant, Power, Product, Sum, checked_kernel, with_amplitudes
from .base import Kernel
from .categorical import Categorical, for_schema, with_levels
from .custom import Custom
from .leaf import Leaf
from .maps import Map, Rotated, Sphere
from .nonstationary import Linear
from .outputs import Outputs
from .per_target import PerTarget
from .periodic import SHO, Cosine, Periodic
from .seasonal import Seasonal
from .stationary import RBF, Matern, RationalQuadratic, Spherical
from .warped import Warped

__all__ = [
    "ADDED_AMPLITUDE",
    "RBF",
    "SHO",
    "Categorical",
    "Constant",
    "Cosine",
    "Custom",
    "Kernel",
    "Leaf",
    "Linear",
    "Map",
    "Matern",
    "Outputs",
    "PerTarget",
    "Periodic",
    "Power",
    "Product",
    "RationalQuadratic",
    "Rotated",
    "Seasonal",
    "Sphere",
    "Spherical",
    "Sum",
    "Warped",
    "checked_kernel",
    "for_schema",
    "with_amplitudes",
    "with_levels",
]
