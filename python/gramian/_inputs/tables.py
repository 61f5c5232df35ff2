"""Points and targets, whose columns must agree with a model's and whose rows with each other."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from .._isa import core
from .._types import Array, ArrayLike
from .arrays import as_rows, check_names
from .conversion import Kinds, finite
from .holders import UNLABELLED, Names, row_labels


class Schema(NamedTuple):
    """What a model remembers of its columns."""

    width: int
    names: tuple[str, ...] | None
    kinds: tuple[str, ...] | None  # "number", "date" or "duration"; None if all are numbers


class CheckedPoints(NamedTuple):
    """What `read_points` gave, or points made like them. It takes them again as they are."""

    X: Array
    schema: Schema


@lru_cache  # since building a named tuple takes longer than checking a small array
def _unlabelled(width: int) -> Schema:
    return Schema(width, None, None)


def read_points(
    value: ArrayLike, name: str, like: Schema | None = None, other: str = "the model's data"
) -> tuple[Array, Schema]:
    """Points as a finite, C-contiguous (n, d) array, which may share memory with `value`.

    Dates and durations count in days. The columns must agree with `like`, the schema of `other`,
    which is then returned, with the names of these columns if it had none.
    """
    if core.is_clean(value):
        rows = value[:, None] if value.ndim == 1 else value
        if rows.ndim == 2 and (width := rows.shape[1]):
            if like is None:
                return rows, _unlabelled(width)
            if like.width == width and like.kinds is None:
                return rows, like
        array, names, kinds = value, None, None
    elif type(value) is CheckedPoints:
        return value
    else:
        array, names, kinds = finite(value, name, dates=True)
    if like is None:
        array = as_rows(array, name, None, other)
        return array, Schema(array.shape[1], names, kinds)
    if names is not None:
        check_names(names, name, like.names)
    array = as_rows(array, name, like.width, other)
    if names is not None and like.names is None:
        like = like._replace(names=names)
    if kinds != like.kinds and len(array):
        raise _kind_error(kinds, name, like, other)
    return array, like


def positions(
    chosen: Sequence[int | str], names: Sequence[str] | None, owner: str
) -> tuple[int, ...]:
    """Those of some columns, which the `owner` gives by position or by name."""
    for name in chosen:
        if isinstance(name, str) and (names is None or names.count(name) != 1):
            have = "no column names" if names is None else f"the columns {list(names)}"
            raise ValueError(f"{owner}, but the points have {have}")
    found = tuple((names or ()).index(each) if isinstance(each, str) else each for each in chosen)
    if len(set(found)) < len(found):
        raise ValueError(f"{owner}, which holds one column twice")
    return found


def read_targets(y: ArrayLike, like: Names = None) -> tuple[Array, Names]:
    """y as floats of its own shape, and its columns' names: those of `like` if it has none."""
    if core.is_clean(y):
        return y, like
    array, names, _ = finite(y, "y")
    return array, check_names(names, "y", like)


def check_aligned(**arguments: ArrayLike) -> None:
    """Refuse two arguments whose rows have the same labels in different orders."""
    indexes = {}
    for name, value in arguments.items():
        if not isinstance(value, UNLABELLED) and (index := row_labels(value)) is not None:
            indexes[name] = index
    if len(indexes) < 2:
        return
    for one, another in combinations(indexes, 2):
        if _is_reordering(indexes[one], indexes[another]):
            raise ValueError(
                f"the index of {another} holds the labels of {one}'s in another order, but rows are"
                f" matched by position. Put them in one order, as with {another}.loc[{one}.index]"
                f" (in xarray, {another}.reindex_like({one})), or pass {another}.to_numpy() if the"
                " positions are right"
            )


def _is_reordering(one: Any, another: Any) -> bool:
    if len(one) != len(another) or one.equals(another):
        return False
    codes = one.append(another).factorize()[0].reshape(2, -1)
    return not np.array_equal(*codes) and np.array_equal(*np.sort(codes))


def _kind_error(kinds: Kinds, name: str, like: Schema, other: str) -> TypeError:
    found, expected = (each or ("number",) * like.width for each in (kinds, like.kinds))
    j = next(j for j in range(like.width) if found[j] != expected[j])
    return TypeError(
        f"{name} holds {found[j]}s in column {like.names[j] if like.names else j!r}, where {other}"
        f" has {expected[j]}s"
    )
