"""Gaps and new levels in points: which a model admits, and the warning that it gives for them."""

from typing import Any

import numpy as np

from .._errors import ModelWarning, warn
from .._types import Array
from .conversion import at, first
from .levels import GAP, GAP_TEXT, Levels, listed, require_known
from .schema import Schema

REMEDY_FOR_GAPS = ". Drop or fill those rows"


def _gaps_in(schema: Schema, X: Array) -> Any:
    """(n, d): which entries of some points are gaps."""
    is_gap = X == GAP
    for j in filter(schema.is_text, range(schema.width)):
        is_gap[:, j] = X[:, j] == schema.codes(j, (GAP_TEXT,))[0]
    return is_gap


def checked_gaps(schema: Schema, X: Array, name: str) -> list[int]:
    """The columns in which the points have gaps, which must be among the `gap_columns`."""
    is_gap = _gaps_in(schema, X)
    columns: list[int] = np.flatnonzero(is_gap.any(axis=0)).tolist()
    if not schema.gap_columns.issuperset(columns):
        is_gap[:, list(schema.gap_columns)] = False
        index = first(is_gap)
        is_number = schema.kinds is None or schema.kinds[index[1]] == "number"
        what = "NaN" if is_number else "a missing value"
        raise ValueError(f"{name} holds {what}{at(index, schema.names)}{REMEDY_FOR_GAPS}")
    return columns


def admitting(schema: Schema, X: Array, texts: dict[int, Levels], name: str) -> Schema:
    """The schema of a model that has also met these points, which hold these `texts`.

    A new level, or a gap in a column that had none, is refused or gives a warning.
    """
    novel: dict[int, list[Any]] = {j: [GAP] for j in checked_gaps(schema, X, name)}
    for j, levels in enumerate(schema.levels or ()):
        if levels:
            held, known = texts.get(j) or np.unique(X[:, j]).tolist(), set(levels)
            if j not in schema.open_columns:
                require_known(held, levels, name, schema.column(j))
            novel[j] = [level for level in held if level not in known]
    notes, familiar = [], set(schema.familiar)
    for j, values in sorted(novel.items()):
        if j in schema.unread_columns:
            continue
        unfamiliar = [value for value in values if (j, value) not in familiar]
        familiar.update((j, value) for value in unfamiliar)
        if new := [value for value in unfamiliar if value not in (GAP, GAP_TEXT)]:
            notes.append(f"the new level{'s' * (len(new) > 1)} {listed(new)} in {schema.column(j)}")
        if len(new) < len(unfamiliar):
            notes.append(f"a gap in {schema.column(j)}, which had none")
    if not notes:
        return schema
    warn(
        f"{name} holds {'; '.join(notes)}. The model allows for what it does not know there"
        " with a wider interval",
        ModelWarning,
    )
    return schema._replace(familiar=frozenset(familiar))
