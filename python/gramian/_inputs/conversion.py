"""Values of every kind become float64 here, or are refused with their place."""

from __future__ import annotations

import datetime
import numbers
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._isa import core
from .._types import Array, ArrayLike
from .dates import array_in_days, scalar_in_days
from .disguised import conversion_advice, reading_of
from .holders import Names, Values, unpack, zones_in
from .levels import GAP, GAP_TEXT, Levels, coded

#: "number", "date", "duration" or "text" for each column, or None if all are numbers.
Kinds: TypeAlias = tuple[str, ...] | None

#: Words for a message, from the index of an entry.
_Place: TypeAlias = Callable[[tuple[int, ...]], str]

_UNMASKED = {list, tuple, float, int, np.ndarray, np.float64}


class Converted(NamedTuple):
    """A C-contiguous float64 array, and what its holder said of its columns."""

    array: Array
    names: Names = None
    kinds: Kinds = None
    zones: tuple[str, ...] | None = None  # as in `Schema`
    held_as: np.dtype[Any] = np.dtype(np.float64)


class _Column(NamedTuple):
    """Values of one kind, as numbers."""

    array: Array
    kind: str
    zone: str = ""


def convert(value: ArrayLike, name: str, dates: bool = False) -> Converted:
    """Dates and durations count in days if `dates` is set, and are refused otherwise."""
    refuse_masked(value, name)
    held, names = unpack(value, name)
    if isinstance(held, list):
        columns = _by_column(held, name, names, dates)
    elif held.dtype.kind in "fiub":
        return Converted(_float64(held, name), names, None, None, held.dtype)
    elif held.dtype.kind == "O" and held.ndim == 2 and held.size:
        columns = _by_column(list(held.T), name, names, dates)
    else:
        whole = _to_numbers(held, name, partial(at, names=names), dates)
        return _described(whole.array, names, [whole] * (held.shape[1] if held.ndim == 2 else 1))
    return _described(np.column_stack([column.array for column in columns]), names, columns)


def finite(value: ArrayLike, name: str, dates: bool = False) -> Converted:
    """As `convert`, and NaN and infinity are refused."""
    converted = convert(value, name, dates)
    require_finite(converted.array, name, converted.names)
    return converted


def require_finite(array: Array, name: str, names: Names, remedy_for_nan: str = "") -> Array:
    """The same array, unless it holds NaN or infinity."""
    if not core.is_clean(array):
        index = first(~np.isfinite(array))
        if np.isnan(array[index]):
            raise ValueError(f"{name} holds NaN{at(index, names)}{remedy_for_nan}")
        raise ValueError(f"{name} holds infinity{at(index, names)}")
    return array


def with_texts(value: ArrayLike, name: str) -> tuple[Converted, dict[int, Levels]]:
    """As `finite` with dates, and a column of text becomes positions among its levels.

    A gap becomes `GAP`, or among texts the level `GAP_TEXT`.
    """
    refuse_masked(value, name)
    held, names = unpack(value, name)
    is_flat = False
    if not isinstance(held, list):
        if held.dtype.kind in "fiub":
            return Converted(_with_gaps(_float64(held, name), name, names), names), {}
        if held.ndim > 2 or not held.size:
            return finite(value, name, dates=True), {}
        is_flat = held.ndim < 2
        held = [held.ravel()] if is_flat else list(held.T)
    levels, columns = {}, []
    for j, entries in enumerate(held):
        filled, is_gap = _without_gaps(entries)
        place = partial(_at_row, j, names)
        if (texts := as_texts(filled, name, place)) is not None:
            codes, levels[j] = coded(np.where(is_gap, GAP_TEXT, texts))
            columns.append(_Column(codes, "text"))
        else:
            column = _to_numbers(filled, name, place, True)
            columns.append(column._replace(array=np.where(is_gap, np.nan, column.array)))
    array = columns[0].array if is_flat else np.column_stack([column.array for column in columns])
    return _described(_with_gaps(array, name, names), names, columns), levels


def _without_gaps(column: Values) -> tuple[Values, Values]:
    """A column in which a neighbour stands in for each missing object or date, and their mask."""
    is_gap = np.isnat(column) if column.dtype.kind in "Mm" else np.zeros(len(column), bool)
    if column.dtype.kind == "O" and set(map(type, column)) != {str}:
        is_gap = np.fromiter(map(_is_missing, column), bool, len(column))
    if not is_gap.any():
        return column, is_gap
    if is_gap.all():
        return np.zeros(len(column)), is_gap
    filled = column.copy()
    filled[is_gap] = column[[is_gap.argmin()]]
    return filled, is_gap


def _with_gaps(array: Array, name: str, names: Names) -> Array:
    """An array with `GAP` for each NaN. Infinity is refused."""
    if core.is_clean(array):
        return array
    return require_finite(np.where(np.isnan(array), GAP, array), name, names)


def as_texts(column: Values, name: str, place: _Place) -> Values | None:
    """A column of texts, or None if its first entry that is present is of another kind.

    The intervals of `pandas.cut` become the texts that they print as.
    """
    if column.dtype.kind != "O":
        return column if column.dtype.kind == "U" else None
    leading = next((item for item in column if not _is_missing(item)), None)
    if is_interval(leading):
        column = np.array([str(item) if is_interval(item) else item for item in column], object)
    elif not isinstance(leading, str):
        return None
    if not all(issubclass(kind, str) for kind in set(map(type, column))):
        i, item = next(pair for pair in enumerate(column) if not isinstance(pair[1], str))
        if _is_missing(item):
            raise ValueError(f"{name} holds a missing value{place((i,))}")
        raise TypeError(f"{name} holds {item!r:.60} among texts{place((i,))}")
    return column


def is_interval(item: object) -> bool:
    """Whether an entry is one of pandas' intervals."""
    return type(item).__name__ == "Interval"


def _is_missing(item: object) -> bool:
    kind = _kind_of(type(item))
    return kind == "missing" or (kind == "number" and item != item)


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


def _at_row(column: int, names: Names, row: tuple[int, ...]) -> str:
    return at((*row, column), names)


def _described(array: Array, names: Names, columns: list[_Column]) -> Converted:
    kinds = tuple(column.kind for column in columns)
    zones = tuple(column.zone for column in columns) if "date" in kinds else None
    return Converted(array, names, None if set(kinds) <= {"number"} else kinds, zones)


def _by_column(columns: list[Values], name: str, names: Names, dates: bool) -> list[_Column]:
    return [
        _to_numbers(values, name, partial(_at_row, j, names), dates)
        for j, values in enumerate(columns)
    ]


def _to_numbers(values: Values, name: str, place: _Place, dates: bool) -> _Column:
    """Values that are not all of one kind are refused."""
    if values.size == 0:
        kind = _kind_of(values.dtype.type) if values.dtype.kind in "Mm" else "number"
        return _Column(np.empty(values.shape), kind, min(zones_in(values), default=""))
    if values.dtype.kind == "c":
        raise TypeError(f"{name} holds complex numbers{place(first(values.imag != 0))}")
    objects = values.dtype.kind == "O"
    kinds = set(map(_kind_of, set(map(type, values.flat)) if objects else {values.dtype.type}))
    if kinds == {"number"}:
        return _Column(_float64(values, name), "number")
    kind = kinds.pop()
    if kinds or not dates or kind not in ("date", "duration"):
        raise _refusal(values, name, place, dates)
    if (missing := values != values).any():  # NaT
        raise ValueError(f"{name} holds a missing value{place(first(missing))}")
    if len(zones := zones_in(values)) > 1 and "" in zones:
        index = first(np.vectorize(lambda date: not getattr(date, "tzinfo", None))(values))
        raise TypeError(
            f"{name} holds a date without a time zone{place(index)}, among dates with one"
        )
    flat = values.ravel()
    days = [scalar_in_days(item, name) for item in flat] if objects else array_in_days(flat, name)
    return _Column(np.reshape(days, values.shape), kind, min(zones))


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


def _refusal(values: Values, name: str, place: _Place, dates: bool) -> Exception:
    """The error for the first entry that cannot be read, or is not of the first entry's kind."""
    expected = _kind_of(type(values.flat[0]))
    if not dates or expected not in ("date", "duration"):
        expected = "number"
    index, item = next(
        (index, item) for index, item in np.ndenumerate(values) if _kind_of(type(item)) != expected
    )
    kind, where = _kind_of(type(item)), place(index)
    if _is_missing(item):
        return ValueError(f"{name} holds a missing value{where}")
    if kind in ("text", "other"):
        what = "text" if kind == "text" else f"a {type(item).__name__}"
        wanted = "real number" if expected == "number" else expected
        hint = ""
        if dates and isinstance(item, str):
            reading = reading_of(item)
            hint = f". {conversion_advice(reading)}" if reading != "text" else ""
            hint += ". Only a Categorical kernel takes text"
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
