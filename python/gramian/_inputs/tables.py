"""Points and targets, whose columns must agree with a model's and whose rows with each other."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from .._isa import core
from .._types import Array, ArrayLike
from .arrays import as_rows, check_names
from .conversion import Converted, convert, require_finite, with_texts
from .disguised import conversion_advice
from .holders import UNLABELLED, Names, row_labels, unpack
from .levels import GAP, GAP_TEXT, Levels
from .novelties import REMEDY_FOR_GAPS, admitting
from .schema import Schema

_REMEDY_FOR_GAPS_IN_Y = (
    ". Drop those rows; or, where only some of several outputs are missing, multiply the kernel by"
    " gm.Outputs(t), under which NaN is a gap"
)


class CheckedPoints(NamedTuple):
    """What `read_points` gave, or points made like them. It takes them again as they are."""

    X: Array
    schema: Schema


@lru_cache  # since building a named tuple takes longer than checking a small array
def _unlabelled(width: int) -> Schema:
    return Schema(width, None, None)


def read_points(
    value: ArrayLike,
    name: str,
    like: Schema | None = None,
    other: str = "the model's data",
    texts: bool = False,
) -> tuple[Array, Schema]:
    """Points as a finite, C-contiguous (n, d) array, which may share memory with `value`.

    Dates and durations count in days. The columns must agree with `like`, the schema of `other`,
    which is then returned, with the names of these columns if it had none. Text and gaps are
    refused, unless `like` admits them, or `texts` is set and `with_levels` will check them next.
    """
    levels: dict[int, Levels] = {}
    if core.is_clean(value):
        rows = value[:, None] if value.ndim == 1 else value
        if rows.ndim == 2 and (width := rows.shape[1]):
            if like is None:
                return rows, _unlabelled(width)
            if like.width == width and like.kinds is None and like.levels is None:
                return rows, like
        converted = Converted(value)
    elif type(value) is CheckedPoints:
        return value
    elif like.levels or like.gap_columns if like else texts:
        try:
            converted, levels = with_texts(value, name)
        except TypeError:  # as for one row of numbers and texts, given flat
            if like and isinstance(entries := unpack(value, name)[0], np.ndarray):
                as_rows(entries, name, like.width, other)
            raise
    else:
        converted = convert(value, name, dates=True)
        require_finite(converted.array, name, converted.names, REMEDY_FOR_GAPS)
    array, names = converted.array, converted.names
    if like is None:
        array = as_rows(array, name, None, other)
        by_column = tuple(levels.get(j, ()) for j in range(array.shape[1])) if levels else None
        return array, Schema(array.shape[1], names, converted.kinds, by_column, converted.zones)
    if names is not None:
        check_names(names, name, like.names)
    array = as_rows(array, name, like.width, other)
    if names is not None and like.names is None:
        like = like._replace(names=names)
    if not len(array):
        return array, like
    # A column that holds nothing but gaps is of no kind.
    blank = [j for j in np.flatnonzero(array[0] == GAP).tolist() if (array[:, j] == GAP).all()]
    _check_kinds(converted, name, like, other, blank)
    for j in filter(like.is_text, blank):
        array[:, j], levels[j] = 0.0, (GAP_TEXT,)
    for j, held in levels.items():  # so the array is a new one
        array[:, j] = np.take(like.codes(j, held), array[:, j].astype(np.intp))
    return array, admitting(like, array, levels, name) if like.levels or like.gap_columns else like


def positions(
    chosen: Sequence[int | str], names: Sequence[str] | None, owner: str
) -> tuple[int, ...]:
    """The positions of some columns, which the `owner` gives by position or by name."""
    for name in chosen:
        if isinstance(name, str) and (names is None or names.count(name) != 1):
            have = "no column names" if names is None else f"the columns {list(names)}"
            raise ValueError(f"{owner}, but the points have {have}")
    columns = tuple((names or ()).index(key) if isinstance(key, str) else key for key in chosen)
    if len(set(columns)) < len(columns):
        raise ValueError(f"{owner}, which holds one column twice")
    return columns


def read_targets(
    y: ArrayLike, like: Names = None, gaps: bool = False, name: str = "y"
) -> tuple[Array, Names]:
    """y as floats of its own shape, and its columns' names: those of `like` if it has none.

    NaN is refused, unless there may be `gaps`.
    """
    if core.is_clean(y):
        return y, like
    array, names = convert(y, name)[:2]
    present = np.where(np.isnan(array), 0.0, array) if gaps else array
    require_finite(present, name, names, _REMEDY_FOR_GAPS_IN_Y)
    return array, check_names(names, name, like)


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


def _check_kinds(points: Converted, name: str, like: Schema, other: str, blank: list[int]) -> None:
    """Each column must be of the kind that it is in `other`, and have a time zone if that has."""
    given, expected = (kinds or ("number",) * like.width for kinds in (points.kinds, like.kinds))
    for j in (j for j in range(like.width) if given[j] != expected[j] and j not in blank):
        is_spelt = given[j] == "text" and expected[j] in ("number", "date")
        raise TypeError(
            f"{name} holds {given[j]}s in {like.column(j)}, where {other} has {expected[j]}s"
            + (f". {conversion_advice(expected[j])}" if is_spelt else "")
        )
    for j, (zone, known) in enumerate(zip(points.zones or (), like.zones or (), strict=False)):
        if known and not zone and j not in blank:
            raise TypeError(
                f"{name} holds dates without a time zone in {like.column(j)}, where {other} has the"
                f" zone {known!r:.60}. Say which zone they are in, as with .tz_localize(...)"
            )
        if zone and not known:
            raise TypeError(
                f"{name} holds dates with the time zone {zone!r:.60} in {like.column(j)}, where"
                f" {other} has none. Convert them to the same clock and drop the zone, as with"
                " .tz_convert(...).tz_localize(None)"
            )
