"""The values and labels in data frames, series and labelled arrays.

Narwhals is imported only when something other than a list or a NumPy array arrives.
"""

import sys
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from .._types import ArrayLike

#: Values of any dtype, as their holder had them.
Values: TypeAlias = "np.ndarray[Any, Any]"
Names: TypeAlias = tuple[str, ...] | None

UNLABELLED = (np.ndarray, list, tuple, float, int, np.generic, type(None))

_USE_A_FRAME = "Pass a data frame, such as pandas.DataFrame({name}), or an array of shape (n, d)"


def unpack(value: ArrayLike, name: str) -> tuple["Values | list[Values]", Names]:
    """The values as one array, or as a table's columns if not all are numbers; and column names.

    A table is never converted whole unless it holds numbers alone, since polars would then turn a
    date into a count of its own unit. `zones_in` gives the time zones of a column that comes out.
    """
    if isinstance(value, UNLABELLED):
        return _array(value, name), None
    import narwhals.stable.v2 as nw

    if nw.dependencies.is_pandas_dataframe(value):
        # Narwhals refuses repeated names, and takes several times as long over a small frame.
        names = tuple(map(str, value.columns.tolist()))
        dtypes = set(value.dtypes.to_numpy())
        if all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in dtypes):
            return value.to_numpy(np.result_type(bool, *dtypes)), names
        return _stacked([_pandas_column(column) for _, column in value.items()]), names
    if nw.dependencies.is_pandas_series(value) or nw.dependencies.is_pandas_index(value):
        return _pandas_column(value), None
    if _is_xarray(value):
        labels = _coordinates(value, 1)
        return value.to_numpy(), None if labels is None else tuple(map(str, labels))
    if nw.dependencies.is_polars_series(value) and value.dtype == sys.modules["polars"].Struct:
        value = value.struct.unnest()
    held = _in_narwhals(value)
    if isinstance(held, nw.LazyFrame):
        raise TypeError(
            f"{name} is a lazy frame, whose rows may come in another order each time that it is"
            " evaluated. Evaluate it once, with .collect() or Dask's .compute(), and take X and y"
            " from the result"
        )
    if isinstance(held, nw.Series):
        return _narwhals_column(held), None
    if not isinstance(held, nw.DataFrame):
        return _array(value, name), None
    columns = list(map(_narwhals_column, held.iter_columns()))
    for label, column in zip(held.columns, columns, strict=True):
        if column.ndim > 1:
            raise TypeError(f"{name} holds several values in each row of column {label!r}")
    return _stacked(columns) if columns else np.empty(held.shape), tuple(map(str, held.columns))


def categorical_columns(value: ArrayLike) -> list[int]:
    """The positions of the columns that a table declares to hold categories or booleans."""
    if isinstance(value, UNLABELLED):
        return []
    import narwhals.stable.v2 as nw

    if nw.dependencies.is_pandas_dataframe(value):  # whose names may repeat
        dtypes = [_in_narwhals(column.iloc[:1]).dtype for _, column in value.items()]
    else:
        held = _in_narwhals(value)
        if isinstance(held, nw.DataFrame):
            dtypes = held.collect_schema().dtypes()
        else:
            dtypes = [held.dtype] if isinstance(held, nw.Series) else []
    return [j for j, dtype in enumerate(dtypes) if dtype in (nw.Boolean, nw.Categorical, nw.Enum)]


def zones_in(dates: Values) -> set[str]:
    """The names of the time zones in an unpacked column of dates; "" for a date without one."""
    if dates.dtype.kind == "O":
        return {str(getattr(date, "tzinfo", None) or "") for date in dates.flat}
    return {(dates.dtype.metadata or {}).get("zone", "")}


def _in_narwhals(value: ArrayLike) -> Any:
    """A Narwhals frame or series, or else the value itself."""
    import narwhals.stable.v2 as nw

    if arrow := sys.modules.get("pyarrow"):  # Narwhals reads only Arrow's chunked containers
        if isinstance(value, arrow.RecordBatch):
            value = arrow.table(value)
        elif isinstance(value, arrow.Array):
            value = arrow.chunked_array([value])
    return nw.from_native(value, pass_through=True, allow_series=True)


def row_labels(value: ArrayLike) -> Any:
    """The pandas index that labels the rows, or None."""
    import narwhals.stable.v2 as nw

    if nw.dependencies.is_pandas_index(value):
        # Whole numbers could be the points 0, 1, 2, ... and match a default index by chance.
        return None if value.dtype.kind in "iu" else value
    if nw.dependencies.is_pandas_dataframe(value) or nw.dependencies.is_pandas_series(value):
        return value.index
    return _coordinates(value, 0) if _is_xarray(value) else None


def _is_xarray(value: ArrayLike) -> bool:
    return "xarray" in sys.modules and isinstance(value, sys.modules["xarray"].DataArray)


def _coordinates(value: Any, axis: int) -> Any:
    labelled = value.ndim > axis and value.dims[axis] in value.xindexes
    return value.get_index(value.dims[axis]) if labelled else None


def _pandas_column(column: Any) -> Values:
    """A Series or an Index. Dates are converted together, since a `Timestamp` each is slow."""
    if column.dtype.type.__name__ == "Period":
        return np.asarray(column.array.to_timestamp())
    if (zone := getattr(column.dtype, "tz", None)) is not None:
        return _with_zone(np.asarray(column.array.tz_convert(None)), zone)
    if hasattr(column.dtype, "pyarrow_dtype"):
        return _arrow_column(column.array.__arrow_array__())
    return np.asarray(column.to_numpy())


def _narwhals_column(column: Any) -> Values:
    if column.implementation.is_pyarrow():
        return _arrow_column(column.to_native())
    return _with_zone(column.to_numpy(), getattr(column.dtype, "time_zone", None))


def _arrow_column(chunks: Any) -> Values:
    """A dictionary is decoded first, since Arrow's own conversion makes a level of each null."""
    if sys.modules["pyarrow"].types.is_dictionary(chunks.type):
        chunks = chunks.cast(chunks.type.value_type)
    return _with_zone(chunks.to_numpy(), getattr(chunks.type, "tz", None))


def _with_zone(in_utc: Values, zone: object) -> Values:
    """NumPy's dates have no time zone, so the name of any travels in their dtype's metadata."""
    if zone is None:
        return in_utc
    marked: Values = in_utc.view(np.dtype(in_utc.dtype.str, metadata={"zone": str(zone)}))
    return marked


def _stacked(columns: list[Values]) -> "Values | list[Values]":
    numeric = all(column.dtype.kind in "fiub" for column in columns)
    return np.column_stack(columns) if numeric else columns


def _array(value: ArrayLike, name: str) -> Values:
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is not rectangular: its rows differ in length") from error
    if array.dtype.names:
        raise TypeError(f"{name} is a structured array. {_USE_A_FRAME.format(name=name)}")
    if array.dtype.kind == "O" and array.size and isinstance(array.flat[0], Mapping):
        what = "a list of dicts" if array.ndim else "a dict"
        raise TypeError(f"{name} is {what}. {_USE_A_FRAME.format(name=name)}")
    if array.dtype.kind in "OMmU" and isinstance(value, (list, tuple)):
        # NumPy's common dtype can make a duration of an integer, or a text of NaN.
        return np.array(_scalars(value), dtype=object)
    return array.astype(object) if array.dtype.kind == "T" else array  # StringDType may hold gaps


def _scalars(value: Any) -> Any:
    """Nested lists of the entries, each of its own type."""
    if isinstance(value, (list, tuple)):
        return list(map(_scalars, value))
    if isinstance(value, np.generic) or not hasattr(value, "__array__"):
        return value
    array = np.asarray(value)
    return list(map(_scalars, array)) if array.ndim else array[()]
