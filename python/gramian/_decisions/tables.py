"""Converts users' spaces and tables of runs to points of the unit cube, and back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Sized
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .. import _inputs
from .._inputs.conversion import convert
from .._inputs.holders import Values
from .._types import Array, ArrayLike
from .dimensions import Choices, read_dimension
from .planner import Runs
from .space import Space


class UserSpace:
    """A space as a user gives it: a sequence of dimensions, or a mapping from their names."""

    def __init__(self, given: Any) -> None:
        if hasattr(given, "lb") and hasattr(given, "ub"):  # SciPy's Bounds
            given = np.column_stack([given.lb, given.ub])
        if isinstance(given, np.ndarray) and given.shape[1:] == (2,):
            given = list(map(tuple, given.tolist()))
        if isinstance(given, str | range) or not isinstance(given, Mapping | Sequence):
            raise TypeError(
                "space must be a list with an entry for each input, such as [(0, 1), range(5)], or"
                f" a dict from names to such entries, not {given!r:.80}"
            )
        if not given:
            raise ValueError("space is empty: it needs an entry for each input")
        entries = given if isinstance(given, Mapping) else dict(enumerate(given))
        self.is_named, self.keys = isinstance(given, Mapping), list(entries)
        self.space = Space([read_dimension(entries[key], f"space[{key!r}]") for key in entries])

    def read_runs(
        self, X: ArrayLike, y: ArrayLike, constraints: ArrayLike, pending: ArrayLike
    ) -> Runs:
        """Check and encode. A row outside a distribution's support has no place, so is left out."""
        if (X is None) != (y is None):
            raise ValueError("X and y must be given together, or both be None")
        _inputs.check_aligned(X=X, y=y, constraints=constraints)
        U, waiting = self._encode(X, "X"), self._encode(pending, "pending")
        aims = read_results(y, "y", len(U))
        if len(U) and not aims.shape[1]:
            raise ValueError("y has no columns")
        limits = read_results(constraints, "constraints", len(U))
        kept = np.isfinite(U).all(axis=1)
        return Runs(U[kept], aims[kept], limits[kept], waiting[np.isfinite(waiting).all(axis=1)])

    def _encode(self, table: ArrayLike, name: str) -> Array:
        encoded = []
        for key, dimension, column in zip(
            self.keys, self.space.dimensions, self.columns(table, name), strict=True
        ):
            label = f"column {key!r} of {name}"
            if not isinstance(dimension, Choices):
                column = _inputs.floats(column, label)
                if column.ndim != 1:
                    raise ValueError(f"{label} must hold one number for each run")
            try:
                encoded.append(dimension.encode(column))
            except (TypeError, ValueError) as error:
                raise ValueError(f"in {label}, {error}") from None
        if len(set(map(len, encoded))) > 1:
            raise ValueError(f"the columns of {name} differ in length")
        return np.column_stack(encoded)

    def columns(self, table: ArrayLike, name: str) -> list[Any]:
        """The column of each input. Under a named space, a table's other columns are ignored."""
        width = len(self.keys)
        if table is None or (isinstance(table, Sequence | Mapping) and not table):
            return [[]] * width
        labelled = _labelled_columns(table, name)
        if labelled is not None and self.is_named:
            if missing := [key for key in self.keys if key not in labelled]:
                raise ValueError(f"{name} lacks the columns {missing}, which the space names")
            return [labelled[key] for key in self.keys]
        columns = _positional_columns(table, name) if labelled is None else list(labelled.values())
        if len(columns) != width and any(map(len, columns)):
            raise ValueError(
                f"{name} has {len(columns)} column(s), but the space has {width} input(s)."
                " Give a row for each run"
            )
        return columns if len(columns) == width else [[]] * width

    def decode(self, U: Array) -> list[Values]:
        """The column of values of each input."""
        return [kind.decode(U[:, j]) for j, kind in enumerate(self.space.dimensions)]

    def holder(self, columns: list[Values], like: ArrayLike = None) -> Any:
        """The columns in the same kind of holder as another table, if there is one."""
        labels = None if like is None else _labelled_columns(like, "X")
        is_blank = like is None or (isinstance(like, Sequence | Mapping) and not like)
        if labels is None and not (is_blank and self.is_named):
            rows = as_rows(columns)
            if isinstance(like, Sequence):
                rows = as_rows(columns, object)
                return (rows[:, 0] if like and _is_flat(like) else rows).tolist()
            return rows[:, 0] if np.ndim(like) == 1 and len(columns) == 1 else rows
        keys = list(labels) if labels and not self.is_named else self.keys
        by_key = dict(zip(keys, columns, strict=True))
        by_key = {key: by_key[key] for key in labels or by_key if key in by_key} | by_key
        if like is None or isinstance(like, Mapping):
            return by_key
        if isinstance(like, Sequence):
            records = as_rows(list(by_key.values()), object).tolist()
            return [dict(zip(by_key, record, strict=True)) for record in records]
        if nw.dependencies.is_pandas_dataframe(like):
            return type(like)(by_key).infer_objects()
        lists: dict[Any, Any] = {key: column.tolist() for key, column in by_key.items()}
        return nw.from_dict(lists, backend=nw.get_native_namespace(like)).to_native()


def as_rows(columns: list[Values], dtype: Any = None) -> Values:
    """One array: of numbers if every column holds them, or else of objects."""
    if dtype is None and all(column.dtype.kind in "fiu" for column in columns):
        return np.column_stack(columns)
    return np.column_stack([column.astype(object) for column in columns])


def read_results(given: ArrayLike, name: str, count: int | None = None) -> Array:
    """(runs, outputs), which may hold NaN and infinity. There must be `count` runs, if given."""
    if given is None:
        return np.empty((count or 0, 0))
    results = convert(given, name)[0]
    if results.ndim not in (1, 2) or count not in (None, len(results)):
        runs = "each run" if count is None else f"each of the {count} runs"
        raise ValueError(f"{name} must have a row for {runs}, not shape {results.shape}")
    return results[:, None] if results.ndim == 1 else results


def _labelled_columns(table: ArrayLike, name: str) -> dict[Any, Any] | None:
    """The columns of a data frame, a dict or a list of dicts; None for anything else."""
    if isinstance(table, Mapping):
        if not all(
            np.iterable(column) and not isinstance(column, str) for column in table.values()
        ):
            raise TypeError(f"{name} is a dict, so each of its values must be a column of values")
        return dict(table)
    if isinstance(table, Sequence):
        if not table or not all(isinstance(row, Mapping) for row in table):
            return None
        return {
            key: [row[key] for row in table] for key in table[0] if all(key in r for r in table)
        }
    if nw.dependencies.is_pandas_dataframe(table):
        return {key: column.to_numpy() for key, column in table.items()}
    frame = nw.from_native(table, pass_through=True, eager_only=True)
    if isinstance(frame, nw.DataFrame):
        return {column.name: column.to_list() for column in frame.iter_columns()}
    return None


def _is_flat(rows: Sequence[Any]) -> bool:
    return isinstance(rows[0], str) or not np.iterable(rows[0])


def _positional_columns(table: ArrayLike, name: str) -> list[Any]:
    if isinstance(table, Sequence):
        if _is_flat(table):
            return [table]
        if not all(isinstance(row, Sized) and len(row) == len(table[0]) for row in table):
            raise ValueError(f"{name} is not rectangular: its rows differ in length")
        return [list(column) for column in zip(*table, strict=True)]
    _inputs.refuse_masked(table, name)
    array = np.asarray(table)
    if array.ndim not in (1, 2):
        raise ValueError(f"{name} must have a row for each run, not shape {array.shape}")
    return [array] if array.ndim == 1 else list(array.T)
