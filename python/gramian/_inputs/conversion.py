"""Values of every kind become float64 here, or are refused with their place."""

import datetime
import numbers
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from .._isa import core
from .._types import Array, ArrayLike
from .dates import array_in_days, scalar_in_days
from .holders import Names, Values, unpack
from .levels import Levels, coded

#: "number", "date", "duration" or "text" for each column, or None if all are numbers.
Kinds: TypeAlias = tuple[str, ...] | None

_UNMASKED = {list, tuple, float, int, np.ndarray, np.float64}


def convert(
    value: ArrayLike, name: str, dates: bool = False
) -> tuple[Array, Names, Kinds, np.dtype[Any]]:
    """A C-contiguous array, its columns' names and kinds, and the dtype that it was held in.

    Dates and durations count in days if `dates` is set, and are refused otherwise.
    """
    refuse_masked(value, name)
    held, names = unpack(value, name)
    if isinstance(held, list):
        array, kinds = _by_column(held, name, names, dates)
    elif held.dtype.kind in "fiub":
        return _float64(held, name), names, None, held.dtype
    elif held.dtype.kind == "O" and held.ndim == 2 and held.size:
        array, kinds = _by_column(list(held.T), name, names, dates)
    else:
        array, kind = _to_numbers(held, name, partial(at, names=names), dates)
        kinds = (kind,) * (held.shape[1] if held.ndim == 2 else 1)
    return array, names, None if set(kinds) <= {"number"} else kinds, array.dtype


def finite(value: ArrayLike, name: str, dates: bool = False) -> tuple[Array, Names, Kinds]:
    """As `convert`, and NaN and infinity are refused."""
    array, names, kinds, _ = convert(value, name, dates)
    return require_finite(array, name, names), names, kinds


def require_finite(array: Array, name: str, names: Names) -> Array:
    """The same array, unless it holds NaN or infinity."""
    if not core.is_clean(array):
        index = first(~np.isfinite(array))
        what = "NaN" if np.isnan(array[index]) else "infinity"
        raise ValueError(f"{name} holds {what}{at(index, names)}")
    return array


def with_texts(value: ArrayLike, name: str) -> tuple[Array, Names, Kinds, dict[int, Levels]]:
    """As `finite` with dates, and a column of text becomes positions among its levels."""
    refuse_masked(value, name)
    held, names = unpack(value, name)
    is_flat = False
    if not isinstance(held, list):
        if held.dtype.kind not in "OUT" or held.ndim > 2 or not held.size:
            return *finite(value, name, dates=True), {}
        if isinstance(value, list | tuple) and held.dtype.kind == "U":
            held = np.array(value, object)  # NumPy has made text of any numbers beside it
        is_flat = held.ndim < 2
        held = [held.ravel()] if is_flat else list(held.T)
    levels = {}
    for j, column in enumerate(held):
        if any(type(item).__name__ == "Interval" for item in column[:1]):  # from pandas.cut
            column = np.array([str(item) if item == item else None for item in column], object)
        if column.dtype.kind in "OUT" and _begins_with_text(column):
            if not all(issubclass(kind, str) for kind in set(map(type, column))):
                i, item = next(pair for pair in enumerate(column) if not isinstance(pair[1], str))
                if _kind_of(type(item)) == "missing" or item != item:
                    raise ValueError(f"{name} holds a missing value{at((i, j), names)}")
                raise TypeError(f"{name} holds {item!r:.60} among texts{at((i, j), names)}")
            held[j], levels[j] = coded(column)
    array, others = _by_column(held, name, names, True)
    kinds = tuple("text" if j in levels else kind for j, kind in enumerate(others))
    array = require_finite(array[:, 0] if is_flat else array, name, names)
    return array, names, None if set(kinds) == {"number"} else kinds, levels


def _begins_with_text(column: Values) -> bool:
    """Whether its first entry that is not missing is a text."""
    present = (item for item in column if _kind_of(type(item)) != "missing")
    numbers = (float, np.floating)
    return isinstance(next((v for v in present if not isinstance(v, numbers) or v == v), 0), str)


def refuse_masked(value: ArrayLike, name: str) -> None:
    """Refuse masked entries, whose hidden values a conversion would let through."""
    listed = isinstance(value, (list, tuple))
    if (set(map(type, value)) if listed else {type(value)}) <= _UNMASKED:
        return
    for position, item in enumerate(value if listed else [value]):
        if isinstance(item, np.ndarray) and type(item) is not np.ndarray and np.ma.is_masked(item):
            index = (position,) * listed + first(np.ma.getmaskarray(item))
            raise ValueError(f"{name} has a masked entry{at(index)}. Drop or fill masked points")


def first(mask: Values) -> tuple[int, ...]:
    """The index of the first true entry."""
    return tuple(map(int, np.unravel_index(np.argmax(mask), mask.shape))) if mask.size else ()


def at(index: tuple[int, ...], names: Names = None) -> str:
    """An entry's place, for a message."""
    place = f" at index {index[0] if len(index) == 1 else index}" if index else ""
    return f"{place}, in column {names[index[1]]!r}" if names and len(index) > 1 else place


def _by_column(
    columns: list[Values], name: str, names: Names, dates: bool
) -> tuple[Array, tuple[str, ...]]:
    def place(column: int, row: tuple[int, ...]) -> str:
        return at((*row, column), names)

    arrays, kinds = zip(
        *(_to_numbers(values, name, partial(place, j), dates) for j, values in enumerate(columns)),
        strict=True,
    )
    return np.column_stack(arrays), kinds


def _to_numbers(
    values: Values, name: str, place: Callable[[tuple[int, ...]], str], dates: bool
) -> tuple[Array, str]:
    """Values that are all of one kind as numbers, and that kind."""
    if values.size == 0:
        kind = _kind_of(values.dtype.type) if values.dtype.kind in "Mm" else "number"
        return np.empty(values.shape), kind
    if values.dtype.kind == "c":
        raise TypeError(f"{name} holds complex numbers{place(first(values.imag != 0))}")
    objects = values.dtype.kind == "O"
    found = set(map(_kind_of, set(map(type, values.flat)) if objects else {values.dtype.type}))
    if found == {"number"}:
        return _float64(values, name), "number"
    kind = found.pop()
    if found or not dates or kind not in ("date", "duration"):
        raise _refusal(values, name, place, dates)
    if (missing := values != values).any():  # NaT
        raise ValueError(f"{name} holds a missing value{place(first(missing))}")
    flat = values.ravel()
    days = [scalar_in_days(item, name) for item in flat] if objects else array_in_days(flat, name)
    return np.reshape(days, values.shape), kind


def _kind_of(scalar: type) -> str:
    if scalar.__name__ in ("NoneType", "NAType", "NaTType"):
        return "missing"
    if issubclass(scalar, datetime.date | np.datetime64) or scalar.__name__ == "Period":
        return "date"
    if issubclass(scalar, datetime.timedelta | np.timedelta64):
        return "duration"
    if issubclass(scalar, numbers.Real | np.bool_) or scalar.__name__ == "Decimal":
        return "number"
    return "text" if issubclass(scalar, str | bytes) else "other"


def _refusal(
    values: Values, name: str, place: Callable[[tuple[int, ...]], str], dates: bool
) -> Exception:
    """The error for the first entry that cannot be read, or is not of the first entry's kind."""
    expected = _kind_of(type(values.flat[0]))
    if not dates or expected not in ("date", "duration"):
        expected = "number"
    index, item = next(
        (index, item) for index, item in np.ndenumerate(values) if _kind_of(type(item)) != expected
    )
    kind, where = _kind_of(type(item)), place(index)
    if kind == "missing" or (kind == "number" and item != item):
        return ValueError(f"{name} holds a missing value{where}")
    if kind in ("text", "other"):
        what = "text" if kind == "text" else f"a {type(item).__name__}"
        wanted = "real number" if expected == "number" else expected
        hint = ". Only a Categorical kernel takes text" * (dates and kind == "text")
        return TypeError(f"{name} must hold {wanted}s, but holds {what}{where}: {item!r:.60}{hint}")
    if dates:
        return TypeError(f"{name} holds a {kind} among {expected}s{where}")
    return TypeError(
        f"{name} holds dates or durations{where}, but must hold numbers. Convert them to a unit of"
        " your choice, such as days: (t - t0) / np.timedelta64(1, 'D')"
    )


def _float64(array: Values, name: str) -> Array:
    if array.itemsize <= 8 and array.dtype.kind != "O" and array.flags.aligned:
        return np.asarray(array, np.float64, "C")  # which cannot overflow
    try:
        with np.errstate(over="ignore", invalid="ignore"):
            return np.require(array, np.float64, ["C", "A"])
    except OverflowError as error:
        raise ValueError(f"{name} holds a number too large for float64") from error
