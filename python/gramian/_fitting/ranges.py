"""Where the data put each hyperparameter that shapes a kernel. All values are logarithms."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .._kernels import SHO, Kernel, Periodic
from .._kernels.expression import Leaf
from .._parameters import is_free, value_of
from .._types import Array
from .columns import Columns

DECADE = math.log(10)
_VERY_DIFFERENT = math.log(10)  # spreads of columns


class Range(NamedTuple):
    """Bounds, and the values at which the kernel is as smooth and as rough as is worth a start."""

    low: float
    high: float
    smooth: float
    rough: float
    #: Starts to use instead, best first.
    peaks: Sequence[float] = ()
    #: Whether it is a length in the units of the columns, and so competes with other leaves'.
    is_length: bool = False
    #: Whether it is one length for columns of very different spread.
    mixed: bool = False


def ranges(kernel: Kernel, columns: Columns, y: Array) -> Iterator[Range]:
    """One for each of the kernel's entries. Those of its constants are placeholders."""
    vary = columns.vary.tolist()
    for leaf in kernel._leaves():
        own = list(leaf._columns(len(vary)))
        varying = [j for j in own if vary[j]]
        for name, given in leaf._parameters.items():
            entries = given if isinstance(given, tuple) else (given,)
            for i, entry in enumerate(entries):
                served = varying if len(entries) == 1 else [own[i]] * vary[own[i]]
                value = math.log(value_of(entry) or 1.0)
                if not served or not is_free(entry):
                    yield Range(value - DECADE, value + DECADE, value, value)
                elif name == "period":
                    yield _period(leaf, columns, served, value, y)
                elif name == "length_scale" and not isinstance(leaf, Periodic):
                    yield _length(columns, served, len(varying))
                else:
                    yield _UNITLESS.get(name, _ANY_UNITLESS)


_ANY_UNITLESS = Range(-4 * DECADE, 6 * DECADE, 0.0, 0.0)
_UNITLESS = {"length_scale": Range(-4 * DECADE, 5 * DECADE, math.log(2), math.log(0.3))}


def _length(columns: Columns, served: list[int], d: int) -> Range:
    """A length scale for the `served` columns, in a leaf that acts on d."""
    deviations = [columns.deviation[j] for j in served]
    widest = max(deviations)
    mean_square = sum(math.exp(2 * (each - widest)) for each in deviations) / len(served)
    smooth = widest + math.log(2 * math.sqrt(d * mean_square))
    neighbour = min(columns.packed_span[j] for j in served) - math.log(len(columns.X)) / d
    return Range(
        low=min(columns.least_gap[j] for j in served) - 2 * DECADE,
        high=max(columns.span[j] for j in served) + 5 * DECADE,
        smooth=smooth,
        rough=min(neighbour, smooth - DECADE / 2),
        is_length=True,
        mixed=bool(widest - min(deviations) > _VERY_DIFFERENT),
    )


def _period(leaf: Leaf, columns: Columns, served: list[int], given: float, y: Array) -> Range:
    length = _length(columns, served, len(served))
    peaks = columns.periods(served[0], y)
    smooth, rough = length.smooth + math.log(4), length.rough + math.log(4)
    if isinstance(leaf, SHO):
        return length._replace(smooth=smooth, rough=rough, peaks=peaks)
    # Below twice the least gap lie only aliases, unless the user knows better.
    low = columns.least_gap[served].min() + math.log(2)
    low = min(low, given - math.log(2)) if given > low - 2 * DECADE else low
    return Range(low, length.high, smooth, rough, peaks)
