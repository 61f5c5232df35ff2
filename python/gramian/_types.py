"""Names for types that many modules use."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = "np.ndarray[Any, np.dtype[np.float64]]"
Indices: TypeAlias = "np.ndarray[Any, np.dtype[np.signedinteger[Any]]]"
#: Anything that holds numbers: an array, a list, a data frame.
ArrayLike: TypeAlias = Any
#: Whatever `numpy.random.default_rng` takes.
Seed: TypeAlias = Any
#: One node of a kernel as the core receives it: kind, children, parameters, columns, constants.
Term: TypeAlias = tuple[str, int, int, Sequence[int], Sequence[float]]

EPS = 2.0**-52
