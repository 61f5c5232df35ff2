"""Arguments that hold numbers alone: arrays, variances, matrices and scalars."""

import math
import numbers
from typing import Any

import numpy as np

from .._isa import core
from .._types import EPS, Array, ArrayLike
from .conversion import at, convert, finite, first
from .holders import UNLABELLED, Names, unpack


def floats(value: ArrayLike, name: str) -> Array:
    """A finite, C-contiguous float64 array, which may share memory with `value`."""
    if core.is_clean(value):
        return value  # type: ignore[no-any-return]
    return finite(value, name).array


def as_rows(array: Array, name: str, d: int | None, other: str) -> Array:
    """An array of points with shape (n, d). A `d` that is known comes from `other`."""
    if array.ndim == 2 and array.shape[1] == d:
        return array
    if array.ndim < 2:
        if d is not None and d > 1 and array.size > 0:
            raise ValueError(
                f"{name} is flat, with shape {array.shape}, but {other} has {d} columns."
                f" Pass shape (n, {d}), or [{name}] for one point"
            )
        return array.reshape(array.size, d or 1)
    if array.ndim > 2 or array.shape[1] == 0:
        raise ValueError(f"{name} must have shape (n, d) with d > 0, or (n,), not {array.shape}")
    if d is not None and array.shape[1] != d:
        raise ValueError(f"{name} has {array.shape[1]} columns, but {other} has {d}")
    return array


def column_names(
    value: ArrayLike, name: str, expected: tuple[str, ...] | None = None
) -> tuple[str, ...] | None:
    """The names of a data frame's columns, which must be the `expected` ones if there are any."""
    if isinstance(value, UNLABELLED):
        return expected
    return check_names(unpack(value, name)[1], name, expected)


def check_names(found: Names, name: str, expected: Names) -> Names:
    """The names of columns that were found, or else expected. They must agree if both are known."""
    if found is None:
        return expected
    if expected is not None and found != expected:
        pairs = zip((*found, None), (*expected, None), strict=False)
        index = next(i for i, (new, old) in enumerate(pairs) if new != old)
        raise ValueError(
            f"{name} has the columns {list(found)} where {list(expected)} were given before:"
            f" they first differ at index {index}"
        )
    return found


def variances(value: ArrayLike, name: str, n: int, t: int = 1) -> Array:
    """Non-negative variances of n points: (n,), or (n, t) if each of t > 1 targets has its own."""
    array = floats(value, name)
    shared = array.shape in ((), (n,), (n, 1))
    if not shared and (t < 2 or array.shape not in ((n, t), (1, t))):
        by_target = f", or have shape ({n}, {t}) or (1, {t})" if t > 1 else ""
        raise ValueError(
            f"{name} must be one variance, or one for each of {n} points{by_target}, not shape"
            f" {array.shape}"
        )
    if (array < 0).any():
        raise ValueError(f"{name} holds a negative variance{at(first(array < 0))}")
    return np.full(n, array.ravel()) if shared else np.full((n, t), array)


def matrices(value: ArrayLike, stacked: bool = True) -> tuple[Array, float]:
    """Square matrices, and the precision they were held in. The core checks their entries."""
    if core.is_plain(value) or (
        isinstance(value, np.ndarray) and value.ndim == 2 and core.is_plain(value.T)
    ):
        array, eps = value, EPS
    else:
        converted = convert(value, "K")
        array, held = converted.array, converted.held_as
        eps = float(np.finfo(held).eps) if held.itemsize < 8 and held.kind == "f" else EPS
    if not stacked and array.ndim > 2:
        raise ValueError(f"K must be one matrix, with shape (n, n), not {array.shape}")
    if array.ndim < 2 or array.shape[-1] != array.shape[-2]:
        raise ValueError(f"K must be square, with shape (n, n) or (..., n, n), not {array.shape}")
    return array, eps


def number(value: Any, name: str, least: float = -math.inf, most: float = math.inf) -> float:
    """One finite real number within limits."""
    if type(value) is not float or not math.isfinite(value):
        array = floats(value, name)
        if array.ndim > 0:
            raise ValueError(f"{name} must be one number, not an array of shape {array.shape}")
        value = float(array)
    _check_limits(value, name, least, most)
    return float(value)


def integer(value: Any, name: str, least: int = 0, most: float = math.inf) -> int:
    """One whole number within limits."""
    if type(value) is not int and (type(value) is bool or not isinstance(value, numbers.Integral)):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    _check_limits(int(value), name, least, most)
    return int(value)


def representable(result: Array) -> Array:
    """A result, unless finite inputs have overflowed on the way to it."""
    if core.is_clean(result) or np.isfinite(result).all():
        return result
    raise ValueError(
        "the result overflows float64: y or the points are too large for the kernel's amplitude"
        " and length scales. Change their units"
    )


def frozen(array: Array) -> Array:
    """The same array, made read-only."""
    array.setflags(write=False)
    return array


def _check_limits(value: float, name: str, least: float, most: float) -> None:
    if value < least:
        raise ValueError(f"{name} must be at least {least:g}, not {value}")
    if value > most:
        raise ValueError(f"{name} must be at most {most:g}, not {value}")
