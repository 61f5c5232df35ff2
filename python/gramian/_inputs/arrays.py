"""The Python edge: whatever users hold becomes a clean float64 array or a clear error."""

import math
import numbers
from typing import Any

import numpy as np

from .._isa import core
from .._types import EPS, Array, ArrayLike

_FLOAT64 = np.dtype(np.float64)
_UNMASKED = {list, tuple, float, int, np.ndarray, np.float64}
_DATE_TYPES = {"date", "datetime", "time", "timedelta", "datetime64", "timedelta64", "Period"}


def floats(value: ArrayLike, name: str) -> Array:
    """A finite, C-contiguous float64 array, which may share memory with `value`."""
    if core.is_clean(value):
        return value  # type: ignore[no-any-return]
    array = _convert(value, name)[0]
    if not core.is_clean(array):
        index = _first(~np.isfinite(array))
        raise ValueError(
            f"{name} holds {'NaN' if np.isnan(array[index]) else 'infinity'}{_at(index)}"
        )
    return array


def points(
    value: ArrayLike, name: str, d: int | None = None, other: str = "the model's data"
) -> Array:
    """Points as an (n, d) array. A `d` that is known comes from `other`."""
    array: Array = value if core.is_clean(value) else floats(value, name)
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
    if not hasattr(value, "columns"):
        return expected
    found = tuple(map(str, value.columns))
    if expected is not None and found != expected:
        pairs = zip((*found, None), (*expected, None), strict=False)
        index = next(i for i, (new, old) in enumerate(pairs) if new != old)
        raise ValueError(
            f"{name} has the columns {list(found)} where {list(expected)} were given before:"
            f" they first differ at index {index}"
        )
    return found


def variances(value: ArrayLike, name: str, n: int) -> Array:
    """One non-negative variance for each of n points, from one for all or one for each."""
    array = floats(value, name)
    if array.shape not in ((), (n,), (n, 1)):
        raise ValueError(
            f"{name} must be one variance, or one for each of {n} points, not shape {array.shape}"
        )
    if (array < 0).any():
        raise ValueError(f"{name} holds a negative variance{_at(_first(array < 0))}")
    return np.full(n, array.ravel())


def matrices(value: ArrayLike, stacked: bool = True) -> tuple[Array, float]:
    """Square matrices, and the precision they were held in. The core checks their entries."""
    if core.is_plain(value) or (
        isinstance(value, np.ndarray) and value.ndim == 2 and core.is_plain(value.T)
    ):
        array, eps = value, EPS
    else:
        array, held = _convert(value, "K")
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


def refuse_masked(value: ArrayLike, name: str) -> None:
    """Refuse masked entries, whose hidden values a conversion would let through."""
    listed = isinstance(value, (list, tuple))
    if (set(map(type, value)) if listed else {type(value)}) <= _UNMASKED:
        return
    for position, item in enumerate(value if listed else [value]):
        if isinstance(item, np.ndarray) and type(item) is not np.ndarray and np.ma.is_masked(item):
            index = (position,) * listed + _first(np.ma.getmaskarray(item))
            raise ValueError(f"{name} has a masked entry{_at(index)}. Drop or fill masked points")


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


def _convert(value: ArrayLike, name: str) -> tuple[Array, np.dtype[Any]]:
    if core.is_plain(value):
        return value, _FLOAT64
    refuse_masked(value, name)
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is not rectangular: its rows differ in length") from error
    if array.dtype.kind not in "fiub":
        _refuse_other_than_numbers(array, name)
    if array.itemsize <= 8 and array.dtype.kind != "O" and array.flags.aligned:
        return np.asarray(array, np.float64, "C"), array.dtype  # which cannot overflow
    try:
        with np.errstate(over="ignore", invalid="ignore"):
            return np.require(array, np.float64, ["C", "A"]), array.dtype
    except OverflowError as error:
        raise ValueError(f"{name} holds a number too large for float64") from error


def _refuse_other_than_numbers(array: np.ndarray[Any, Any], name: str) -> None:
    if array.dtype.kind == "c":
        raise TypeError(f"{name} holds complex numbers{_at(_first(array.imag != 0))}")
    kinds = set(map(type, array.flat)) if array.dtype.kind == "O" else {array.dtype.type}
    bad = {kind for kind in kinds if not _is_number(kind)}
    if not bad:
        return
    position, item = next(
        ((i, item) for i, item in enumerate(array.flat) if type(item) in bad), (0, None)
    )
    where = _at(tuple(map(int, np.unravel_index(position, array.shape)))) if array.size else ""
    kind = type(item) if type(item) in bad else bad.pop()
    if any(base.__name__ in _DATE_TYPES for base in kind.__mro__):
        raise TypeError(
            f"{name} holds dates or durations{where}, whose unit is ambiguous. Convert them to"
            " numbers first, such as days: (t - t0) / np.timedelta64(1, 'D')"
        )
    if item is None or kind.__name__ == "NAType":
        raise ValueError(f"{name} holds a missing value{where}")
    what = "text" if issubclass(kind, str | bytes) else f"a {kind.__name__}"
    raise TypeError(f"{name} must hold real numbers, but holds {what}{where}: {item!r:.60}")


def _is_number(kind: type) -> bool:
    real = issubclass(kind, numbers.Real | np.bool_) or kind.__name__ == "Decimal"
    return real and kind is not np.timedelta64


def _first(mask: np.ndarray[Any, Any]) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(np.argmax(mask), mask.shape))) if mask.size else ()


def _at(index: tuple[int, ...]) -> str:
    return f" at index {index[0] if len(index) == 1 else index}" if index else ""
