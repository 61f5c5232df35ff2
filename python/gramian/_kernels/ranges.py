"""Where the data put each kind of hyperparameter. All values are transformed: mostly logarithms."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from .._types import Array
from .data_scales import DataScales

DECADE = math.log(10)

# Found by benchmarks/tuning/search.py.
_TRIALS = 5
_HARMONICS = [math.log(k) for k in range(2, 7)], [-math.log(k) for k in range(2, 7)]


class Range(NamedTuple):
    """Bounds, and the values at which the kernel is as smooth and as rough as is worth a start."""

    low: float
    high: float
    smooth: float
    rough: float
    #: Starts to use in place of `smooth` and `rough`, best first.
    peaks: Sequence[float] = ()
    #: Rising values to try when it moves alone, the others staying as they are.
    trials: Sequence[float] = ()
    #: What to add to one optimum to come near another: for a period, its harmonics. Of each
    #: group, only the best is worth a search.
    offsets: Sequence[Sequence[float]] = ()
    #: The columns along which a smaller value makes the kernel vary faster.
    columns: Sequence[int] = ()
    #: Whether it is a length in the units of the columns, and so competes with other leaves'.
    is_length: bool = False
    #: Whether it is one length for columns whose spreads differ more than tenfold.
    mixed: bool = False
    #: Whether it is a variance, whose range the fit sets from those of y and the other summands.
    is_variance: bool = False
    #: For a real number, the change that matters about as much as one in a logarithm.
    unit: float = 1.0
    #: For a real number, the deviation of its default prior about `smooth`, in that unit.
    deviation: float = math.inf
    #: For an entry of a W on which the kernel depends only through W Wᵀ, its column.
    factor_column: int | None = None

    def divided(self, divisor: float, shift: float = 0.0) -> Range:
        """The range of x / divisor - shift, where this is the range of x."""
        low, high, smooth, rough = (x / divisor - shift for x in self[:4])
        return self._replace(
            low=min(low, high),
            high=max(low, high),
            smooth=smooth,
            rough=rough,
            peaks=[x / divisor - shift for x in self.peaks],
            trials=sorted(x / divisor - shift for x in self.trials),
            offsets=[[x / divisor for x in group] for group in self.offsets],
        )


VARIANCE = Range(0.0, 0.0, 0.0, 0.0, is_variance=True)
#: For a positive number without a unit, such as a shape or a quality factor.
UNITLESS = Range(-4 * DECADE, 6 * DECADE, 0.0, 0.0)


def around(x: float) -> Range:
    """The range about x of a hyperparameter about which the data say nothing."""
    return Range(x - DECADE, x + DECADE, x, x)


def length(scales: DataScales, served: list[int], d: int) -> Range:
    """The range of a length scale for the `served` columns, in a leaf that acts on d columns."""
    deviations = [scales.deviation[j] for j in served]
    widest = max(deviations)
    mean_square = sum(math.exp(2 * (deviation - widest)) for deviation in deviations) / len(served)
    smooth = widest + math.log(2 * math.sqrt(d * mean_square))
    packed, count = min(scales.packed_span[j] for j in served), math.log(len(scales.X))
    rough = min(packed - count / d, smooth - DECADE / 2)
    # While the other lengths are long, the points are as dense as they are along its own columns.
    shortest = min(packed - count / len(served) + math.log(2), rough)
    return Range(
        low=min(scales.least_gap[j] for j in served) - 2 * DECADE,
        high=max(scales.span[j] for j in served) + 5 * DECADE,
        smooth=smooth,
        rough=rough,
        trials=[shortest + (smooth - shortest) * i / (_TRIALS - 1) for i in range(_TRIALS)],
        columns=served,
        is_length=True,
        mixed=bool(widest - min(deviations) > DECADE),
    )


def damped_period(scales: DataScales, served: list[int], y: Array) -> Range:
    """The range of an oscillator's period, which starts at four lengths or a periodogram's peak."""
    of_length = length(scales, served, len(served))
    longer = of_length.divided(1.0, -math.log(4))
    return longer._replace(
        low=of_length.low, high=of_length.high, peaks=scales.periods(served[0], y)
    )


def period(scales: DataScales, served: list[int], y: Array, given: float) -> Range:
    """The range of the period of a kernel that repeats exactly."""
    # Below twice the least gap lie only aliases, unless the user knows better.
    low = scales.least_gap[served].min() + math.log(2)
    low = min(low, given - math.log(2)) if given > low - 2 * DECADE else low
    damped = damped_period(scales, served, y)
    return damped._replace(low=low, trials=(), offsets=_HARMONICS, is_length=False, mixed=False)
