"""Points and targets, whose columns must agree with a model's and whose rows with each other."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from .._isa import core
from .._types import Array, ArrayLike
from .arrays import as_rows, check_names
from .conversion import Kinds, convert, finite, refuse_masked, require_finite, with_texts
from .holders import UNLABELLED, Names, row_labels, unpack
from .levels import Levels, require_known


class Schema(NamedTuple):
    """What a model remembers of its columns."""

    width: int
    names: tuple[str, ...] | None
    kinds: tuple[str, ...] | None  # "number", "date", "duration" or "text"; None if all are numbers
    #: For each column, the only values that it may hold, or none. Points hold a text's position.
    levels: tuple[Levels, ...] | None = None

    def column(self, j: int) -> str:
        """A column, for a message."""
        return f"column {self.names[j] if self.names else j!r}"

    def is_text(self, j: int) -> bool:
        """Whether a column held text."""
        return self.kinds is not None and self.kinds[j] == "text"

    def levels_of(self, j: int) -> Levels:
        """Those of one column; empty if it is not categorical."""
        return self.levels[j] if self.levels else ()

    def with_levels(self, j: int, levels: Levels) -> "Schema":
        """The same, in which one column has these."""
        each = (levels if i == j else self.levels_of(i) for i in range(self.width))
        return self._replace(levels=tuple(each))

    def codes(self, j: int, levels: Levels) -> tuple[float, ...]:
        """The numbers that stand for some of a column's levels in the points."""
        require_known(levels, self.levels_of(j), "X", self.column(j))
        if not self.is_text(j):
            return levels
        positions = {level: float(i) for i, level in enumerate(self.levels_of(j))}
        return tuple(map(positions.__getitem__, levels))

    def refuse_text(self, columns: Iterable[int], user: str) -> None:
        """For something that would take the positions of texts for numbers."""
        for j in filter(self.is_text, columns):
            raise TypeError(
                f"{user} would act on {self.column(j)}, which holds text. Choose the other columns"
                " with dims=, and leave that one to Categorical"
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
    which is then returned, with the names of these columns if it had none. Text is refused,
    unless `texts` is set or `like` has levels.
    """
    levels: dict[int, Levels] = {}
    if core.is_clean(value):
        rows = value[:, None] if value.ndim == 1 else value
        if rows.ndim == 2 and (width := rows.shape[1]):
            if like is None:
                return rows, _unlabelled(width)
            if like.width == width and like.kinds is None and like.levels is None:
                return rows, like
        array, names, kinds = value, None, None
    elif type(value) is CheckedPoints:
        return value
    elif like.levels if like else texts:
        array, names, kinds, levels = with_texts(value, name)
    else:
        array, names, kinds = finite(value, name, dates=True)
    if like is None:
        array = as_rows(array, name, None, other)
        each = tuple(levels.get(j, ()) for j in range(array.shape[1])) if levels else None
        return array, Schema(array.shape[1], names, kinds, each)
    if names is not None:
        check_names(names, name, like.names)
    array = as_rows(array, name, like.width, other)
    if names is not None and like.names is None:
        like = like._replace(names=names)
    if kinds != like.kinds and len(array):
        raise _kind_error(kinds, name, like, other)
    for j, known in enumerate(like.levels or ()):
        if known:
            require_known(
                levels.get(j) or np.unique(array[:, j]).tolist(), known, name, like.column(j)
            )
        if j in levels:  # so the array is a new one
            array[:, j] = np.take(like.codes(j, levels[j]), array[:, j].astype(np.intp))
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


def read_targets(
    y: ArrayLike, like: Names = None, gaps: bool = False, name: str = "y"
) -> tuple[Array, Names]:
    """y as floats of its own shape, and its columns' names: those of `like` if it has none.

    NaN is refused, unless there may be `gaps`.
    """
    if core.is_clean(y):
        return y, like
    array, names, _, _ = convert(y, name)
    require_finite(np.where(np.isnan(array), 0.0, array) if gaps else array, name, names)
    return array, check_names(names, name, like)


def labels(value: ArrayLike, name: str) -> Any:
    """A flat array of class labels: all text, all booleans, or all numbers."""
    refuse_masked(value, name)
    held = unpack(value, name)[0]
    array = held[0] if isinstance(held, list) and len(held) == 1 else np.asarray(held)
    if array.shape[1:] not in ((), (1,)):
        raise ValueError(f"{name} must hold one label for each point, not shape {np.shape(value)}")
    array = array.reshape(-1)
    if array.dtype.kind in "Uiub":
        return array
    if array.dtype.kind == "O" and len(array):
        is_text = [isinstance(item, str) for item in array]
        if any(is_text) and not all(is_text):
            i = is_text.index(False)
            raise ValueError(f"{name} holds {array[i]!r:.60} among text labels, at index {i}")
        if all(is_text) or all(isinstance(item, bool | int) for item in array):
            return np.array(array.tolist())
    return finite(array, name)[0]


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
        f"{name} holds {found[j]}s in {like.column(j)}, where {other} has {expected[j]}s"
    )
