"""The kernel of a season: a cycle with finitely many harmonics."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np

from .. import _inputs
from .._parameters import Param, positive
from .._types import Array
from .clock import clock_changes
from .data_scales import DataScales
from .leaf import Dims
from .periodic import Cyclic
from .ranges import DECADE, Range

_DECAY = Range(low=-2 * DECADE, high=DECADE, smooth=math.log(3), rough=math.log(0.5))
#: The time of a dense evaluation grows with the highest order.
_HIGHEST_ORDER = 10_000


class Seasonal(Cyclic):
    """k = sum of w_j cos(2 pi j difference / period) over some harmonics j, on one column.

    The weights w_j are in proportion to j^-decay, and sum to one. Its functions repeat exactly and
    average zero over a period; multiply it by a long `Matern` to let their shape drift. Unlike
    `Periodic` it suits `StateSpace`, where each harmonic adds two numbers to the state.

    Parameters
    ----------
    period : float or Param
        In the units of the column, which for dates are days.
    harmonics : int or a sequence of int
        How many, from the first, or which ones. Half the number of points in a period allows
        every shape.
    decay : float or Param
        The greater, the smoother the shape.
    zone : str, optional
        For dates, a time zone such as ``"Europe/London"``. The season then follows that zone's
        clock through its changes between 1900 and 2100, as people's habits do.
    dims : int or str, optional
        The column to act on.
    """

    formula = "seasonal"
    max_columns = 1
    takes_coordinates = False
    is_smooth_off_zero = False  # to `Hierarchical`, which cannot bound the rank of many harmonics
    #: The orders j, rising.
    harmonics: tuple[int, ...]
    zone: str | None

    def __init__(
        self,
        period: float | Param = 1.0,
        harmonics: int | Sequence[int] = 6,
        decay: float | Param = 1.0,
        *,
        zone: str | None = None,
        dims: Dims = None,
    ) -> None:
        super().__init__(dims, period=positive(period, "period"), decay=positive(decay, "decay"))
        vars(self).update(harmonics=_checked_orders(harmonics), zone=zone)
        if self.clock_changes():
            vars(self).update(is_stationary=False, is_even=False, smoothness=0)

    @property
    def decay(self) -> float:
        """The power by which the harmonics' variances fall."""
        return float(self.values()["decay"])

    def clock_changes(self) -> tuple[tuple[float, float], ...]:
        """Each time at which its clock changes, and the clock's offset from then on."""
        return () if self.zone is None else clock_changes(self.zone)

    def constants(self) -> Sequence[float]:
        return (len(self.harmonics), *self.harmonics, *chain.from_iterable(self.clock_changes()))

    def can_vanish(self) -> bool:
        return False

    def search_range(
        self, name: str, given: float, scales: DataScales, served: list[int], y: Array
    ) -> Range:
        return _DECAY if name == "decay" else super().search_range(name, given, scales, served, y)

    def inverse_lengths(self, sample: Array, extents: Array) -> Array:
        typical_order = math.sqrt(float((self._weights() * np.square(self.harmonics)).sum()))
        return super().inverse_lengths(sample, extents) * typical_order

    def frequencies(
        self, shape: tuple[int, int, int], tails: Iterator[Array], rng: np.random.Generator
    ) -> Array:
        beyond = np.cumsum(self._weights()[::-1])
        orders = np.take(self.harmonics[::-1], np.searchsorted(beyond, next(tails)), mode="clip")
        return np.asarray(rng.choice([-1.0, 1.0], shape) * orders[..., None] / self.period)

    def _weights(self) -> Array:
        weights = np.divide(self.harmonics, self.harmonics[0]) ** -self.decay
        return np.asarray(weights / weights.sum())

    def _arguments(self) -> dict[str, Any]:
        given, count = super()._arguments(), len(self.harmonics)
        harmonics = count if self.harmonics[-1] == count else self.harmonics
        return {"period": given["period"], "harmonics": harmonics, **given, "zone": self.zone}


def _checked_orders(harmonics: Any) -> tuple[int, ...]:
    given = [_inputs.integer(order, "harmonics") for order in np.atleast_1d(harmonics).tolist()]
    if (
        not given
        or len(set(given)) < len(given)
        or not 1 <= min(given) <= max(given) <= _HIGHEST_ORDER
    ):
        raise ValueError(
            f"harmonics must be a number from 1 to {_HIGHEST_ORDER}, or different such numbers,"
            f" not {harmonics!r:.60}"
        )
    return tuple(sorted(given) if np.ndim(harmonics) else range(1, given[0] + 1))
