"""The values and labels in data frames, series and labelled arrays.

Narwhals is imported only when something other than a list or a NumPy array arrives.
"""

import sys
from typing import Any, TypeAlias

import numpy as np

from .._types import ArrayLike

#: Values of any dtype, as their holder had them.
Values: TypeAlias = "np.ndarray[Any, Any]"
Names: TypeAlias = tuple[str, ...] | None

UNLABELLED = (np.ndarray, list, tuple, float, int, np.generic, type(None))


def unpack(value: ArrayLike, name: str) -> tuple["Values | list[Values]", Names]:
    """The values as one array, or as a table's columns if not all are numbers; and column names.

    A table is never converted whole unless it holds numbers alone, since polars would then turn a
    date into a count of its own unit. Dates with a time zone come out in UTC, or keep their zone.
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
    if nw.dependencies.is_polars_series(value):
        if value.dtype != nw.dependencies.get_polars().Struct:
            return value.to_numpy(), None
        value = value.struct.unnest()
    held = nw.from_native(_as_table(value), pass_through=True)
    if isinstance(held, nw.LazyFrame):
        return unpack(held.collect().to_native(), name)
    if not isinstance(held, nw.DataFrame):
        return _array(value, name), None
    columns = [column.to_numpy() for column in held.iter_columns()]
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
        columns = [nw.from_native(each.iloc[:1], series_only=True) for _, each in value.items()]
        dtypes = [each.dtype for each in columns]
    else:
        held = nw.from_native(_as_table(value), pass_through=True, allow_series=True)
        if isinstance(held, nw.DataFrame | nw.LazyFrame):
            dtypes = held.collect_schema().dtypes()
        else:
            dtypes = [held.dtype] if isinstance(held, nw.Series) else []
    return [j for j, dtype in enumerate(dtypes) if dtype in (nw.Boolean, nw.Categorical, nw.Enum)]


def _as_table(value: ArrayLike) -> Any:
    """Narwhals reads Arrow's tables, but not its batches."""
    arrow = sys.modules.get("pyarrow")
    return arrow.table(value) if arrow and isinstance(value, arrow.RecordBatch) else value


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
    if getattr(column.dtype, "tz", None) is not None:
        return np.asarray(column.array.tz_convert(None))
    return np.asarray(column.to_numpy())


def _stacked(columns: list[Values]) -> "Values | list[Values]":
    numeric = all(column.dtype.kind in "fiub" for column in columns)
    return np.column_stack(columns) if numeric else columns


def _array(value: ArrayLike, name: str) -> Values:
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is not rectangular: its rows differ in length") from error
    if array.dtype.kind in "OMm" and isinstance(value, (list, tuple)):
        # NumPy's common dtype can make a duration of an integer, or an integer of a date.
        return np.array(_scalars(value), dtype=object)
    return array


def _scalars(value: Any) -> Any:
    """Nested lists of the entries, each of its own type."""
    if isinstance(value, (list, tuple)):
        return list(map(_scalars, value))
    if isinstance(value, np.generic) or not hasattr(value, "__array__"):
        return value
    array = np.asarray(value)
    return list(map(_scalars, array)) if array.ndim else array[()]
