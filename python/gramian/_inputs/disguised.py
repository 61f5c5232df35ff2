"""Numbers and dates that are held as text, as one odd entry in a CSV column leaves them."""

import re
from collections.abc import Collection

import numpy as np

from .._types import Array
from .schema import Schema

#: A column is refused if more than this share of its rows, or of its levels, read as one kind.
_NEARLY_ALL = 0.8
_FEW_LEVELS = 10

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_PATTERNS = {
    "date": rf"""(
        \d{{4}}[-/.]\d\d?[-/.]\d\d? | \d\d?[-/.]\d\d?[-/.](\d\d){{1,2}}  # 2024-03-01, 1/3/24
        | \d{{4}}[-/](0[1-9]|1[0-2]) | \d{{4}}[-\s]?q[1-4]               # 2024-03, 2024Q1
        | (\d\d?[-\s])?{_MONTH}[-\s](\d\d?,?\s)?(\d\d){{1,2}}            # 1 Mar 2024, Mar 1, 2024
    )([t\s]\d\d?:\d\d.*)?""",
    # A leading zero, as in 007 or a postal code, marks a label.
    "number": r"[-+\u2212]?[$€£¥]?(?!0\d)[.,]?\d+([.,'\s]\d+)*\.?(e[-+]?\d+)?\s?[%$€£¥]?",
}
_CONVERSIONS = {
    "date": "pandas.to_datetime or numpy.datetime64",
    "number": "pandas.to_numeric, or read the file with its decimal=, thousands= and na_values=",
}


def refuse_disguised(X: Array, schema: Schema, declared: Collection[int], name: str = "X") -> None:
    """Refuse a column of text that is nearly all numbers or dates, unless `declared` categories.

    Two levels are let through, since they give the same model under either reading. So are a few
    levels among which is a word, such as cylinders of "4", "6" and "rotary".
    """
    for j, levels in enumerate(schema.levels or ()):
        if not schema.is_text(j) or j in declared or len(levels) <= 2:
            continue
        readings = np.array([reading_of(str(level)) for level in levels])
        row_levels = X[:, j].astype(np.intp)
        for kind in _PATTERNS:
            matches = readings == kind
            if matches.sum() < 2 or max(matches.mean(), matches[row_levels].mean()) <= _NEARLY_ALL:
                continue
            odd_levels = np.array(levels, object)[~matches]
            if len(levels) <= _FEW_LEVELS and not all(map(_means_missing, odd_levels)):
                continue
            example, odd_entry = levels[matches.argmax()], ""
            if not matches.all():
                row = matches[row_levels].argmin()
                odd_entry = f", apart from {levels[row_levels[row]]!r:.40} at index {row}"
            place = f"{schema.column(j)} of X" if name == "X" else name
            raise ValueError(
                f"{place} holds {kind}s as text, such as {example!r:.40}"
                f"{odd_entry}. {conversion_advice(kind)}. To have them taken as categories"
                ' instead, declare the column so, as with .astype("category")'
            )


def _means_missing(text: str) -> bool:
    """Whether a text is one of the usual marks of a missing value."""
    letters = re.sub(r"\W", "", text).lower()
    return letters in ("", "na", "nan", "null", "none", "missing", "missingvalue", "unknown")


def reading_of(text: str) -> str:
    """What a text spells: a "date", a "number", or only "text"."""
    for kind, pattern in _PATTERNS.items():
        if re.fullmatch(pattern, text.strip()[:100], re.IGNORECASE | re.VERBOSE):
            return kind
    return "text"


def conversion_advice(kind: str) -> str:
    """A sentence that says how to turn texts into the dates or numbers that they spell."""
    return f"Convert them to {kind}s with {_CONVERSIONS[kind]}"
