"""The levels of a categorical column: its distinct texts, or numbers."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from .._types import Array
from .holders import Values

#: All are texts, or all are floats.
Levels: TypeAlias = tuple[Any, ...]

#: The number that stands for a gap in the points, which are always finite. It is too small to be
#: anyone's measurement. cpp/gramian/kernels/maps/warp.cpp has the same constant.
GAP = float.fromhex("-0x1.5a5a5a5a5a5a5p-1000")
#: The level that a gap is in a column of text.
GAP_TEXT = "<missing value>"

_SHOWN = 8  # levels in a message


def coded(texts: Values) -> tuple[Array, Levels]:
    """The position of each text among the distinct ones, and those in sorted order."""
    items = texts.ravel().tolist()
    levels = sorted(set(items))
    positions = {level: float(i) for i, level in enumerate(levels)}
    codes = np.fromiter(map(positions.__getitem__, items), float, len(items))
    return codes.reshape(texts.shape), tuple(map(str.__str__, levels))


def new_code(text: str) -> float:
    """The number in (-1, 0) that stands for a text that is not among a model's levels.

    It depends on the text alone, so separate calls agree on which new levels are the same.
    """
    from hashlib import blake2b

    digest = blake2b(text.encode(errors="surrogatepass"), digest_size=6).digest()
    return -(int.from_bytes(digest, "big") + 0.5) / 2**48


def listed(levels: Sequence[Any]) -> str:
    """The first few levels, for a message."""
    shown = ", ".join(f"{level!r:.40}" for level in levels[:_SHOWN])
    return shown + ", ..." * (len(levels) > _SHOWN)


def checked_levels(given: Any) -> Levels:
    """Those that a user names, or that a file holds."""
    items = [] if isinstance(given, str) or np.ndim(given) != 1 else list(given)
    if all(isinstance(each, str) for each in items):
        levels: Levels = tuple(map(str.__str__, items))
    elif all(isinstance(each, int | float | np.integer | np.floating | np.bool_) for each in items):
        levels = tuple(map(float, items)) if np.isfinite(items).all() else ()
    else:
        levels = ()
    if not levels or len(set(levels)) < len(levels):
        raise ValueError(
            f"levels must be distinct texts or distinct finite numbers, not {given!r:.200}"
        )
    return levels


def require_known(found: Sequence[Any], levels: Levels, name: str, column: str) -> None:
    """Refuse the first level that is not among those of a model."""
    known = set(levels)
    for level in found:
        if level not in known:
            raise ValueError(
                f"{name} holds the level {level!r:.60} in {column}, which the model has never seen."
                f" Its levels are {listed(levels)}"
            )
