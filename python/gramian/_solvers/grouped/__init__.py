"""The exact solver for grouped data.

The kernel is a sum of terms, each zero between the levels of some columns. One grouping of the rows
is chosen as the *blocks*, and the terms are then of three kinds:

local     Its levels lie within the blocks, so it adds to a block-diagonal matrix.
crossed   Its levels cut across the blocks. It has a few features for each level.
common    It has no levels, and must have a low rank.

The core eliminates the first two, and Woodbury's identity adds the third.
"""

from .solver import Grouped

__all__ = ["Grouped"]
