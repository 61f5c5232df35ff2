"""Where the data put each kind of hyperparameter. All values are transformed: mostly logarithms."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from .._types import Array
from .data_scales import DataScales

DECADE = math.log(10)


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
    #: Whether it is one length for columns whose spreads differ more than tenfold.
    mixed: bool = False
    #: Whether it is a variance, whose range the fit sets from those of y and the other summands.
    is_variance: bool = False
    #: For a real number, the change that matters about as much as one in a logarithm.
    unit: float = 1.0


VARIANCE = Range(0.0, 0.0, 0.0, 0.0, is_variance=True)
#: For a positive number without a unit, such as a shape or a quality factor.
UNITLESS = Range(-4 * DECADE, 6 * DECADE, 0.0, 0.0)


def around(x: float) -> Range:
    """For a hyperparameter about which the data say nothing."""
    return Range(x - DECADE, x + DECADE, x, x)


def length(scales: DataScales, served: list[int], d: int) -> Range:
    """For a length scale of the `served` columns, in a leaf that acts on d."""
    deviations = [scales.deviation[j] for j in served]
    widest = max(deviations)
    mean_square = sum(math.exp(2 * (each - widest)) for each in deviations) / len(served)
    smooth = widest + math.log(2 * math.sqrt(d * mean_square))
    neighbour = min(scales.packed_span[j] for j in served) - math.log(len(scales.X)) / d
    return Range(
        low=min(scales.least_gap[j] for j in served) - 2 * DECADE,
        high=max(scales.span[j] for j in served) + 5 * DECADE,
        smooth=smooth,
        rough=min(neighbour, smooth - DECADE / 2),
        is_length=True,
        mixed=bool(widest - min(deviations) > DECADE),
    )


def damped_period(scales: DataScales, served: list[int], y: Array) -> Range:
    """For a period that is also the kernel's length: four lengths, or a periodogram's peaks."""
    own = length(scales, served, len(served))
    smooth, rough = own.smooth + math.log(4), own.rough + math.log(4)
    return own._replace(smooth=smooth, rough=rough, peaks=scales.periods(served[0], y))


def period(scales: DataScales, served: list[int], y: Array, given: float) -> Range:
    """For the period of a kernel that repeats exactly."""
    # Below twice the least gap lie only aliases, unless the user knows better.
    low = scales.least_gap[served].min() + math.log(2)
    low = min(low, given - math.log(2)) if given > low - 2 * DECADE else low
    return damped_period(scales, served, y)._replace(low=low, is_length=False, mixed=False)
