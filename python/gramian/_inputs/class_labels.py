"""The labels of classes, as y holds them."""

import numpy as np

from .._types import ArrayLike, Indices
from .conversion import as_texts, at, finite, is_interval, refuse_masked
from .disguised import refuse_disguised
from .holders import Values, categorical_columns, unpack
from .levels import coded
from .schema import Schema


def labels(value: ArrayLike, name: str) -> Values:
    """A flat array of class labels: all text, all booleans, or all numbers."""
    return _plain(_column(value, name), name)


def distinct_labels(value: ArrayLike, name: str) -> tuple[Values, Indices]:
    """The distinct labels in sorted order, and each row's position among them.

    The intervals of `pandas.cut` become texts, but are sorted by their ends.
    """
    column = _column(value, name)
    plain = _plain(column, name)
    keys = column if len(column) and is_interval(column[0]) else plain
    _, first_rows, positions = np.unique(keys, return_index=True, return_inverse=True)
    return plain[first_rows], positions


def holds_classes(y: ArrayLike) -> bool:
    """Whether y is one column of text or of declared categories. Booleans are numbers.

    Text that spells numbers or dates is refused, unless it is declared.
    """
    held = unpack(y, "y")[0]
    array = held[0] if isinstance(held, list) and len(held) == 1 else held
    if isinstance(array, list) or array.shape[1:] not in ((), (1,)) or array.dtype.kind == "b":
        return False
    column = array.reshape(-1)
    if categorical_columns(y) or str(getattr(y, "dtype", "")) == "category":
        return True
    if (texts := as_texts(column, "y", at)) is None:
        return False
    codes, levels = coded(texts)
    refuse_disguised(codes[:, None], Schema(1, None, ("text",), (levels,)), (), "y")
    return True


def _column(value: ArrayLike, name: str) -> Values:
    refuse_masked(value, name)
    held = unpack(value, name)[0]
    array = held[0] if isinstance(held, list) and len(held) == 1 else np.asarray(held)
    if array.shape[1:] not in ((), (1,)):
        raise ValueError(f"{name} must hold one label for each point, not shape {np.shape(value)}")
    return array.reshape(-1)


def _plain(column: Values, name: str) -> Values:
    if column.dtype.kind in "Uiub":
        return column
    if (texts := as_texts(column, name, at)) is not None:
        return texts.astype(str)
    if column.dtype.kind == "O" and set(map(type, column)) in ({bool}, {int}, {bool, int}):
        return np.array(column.tolist())
    return finite(column, name).array
