"""Ticks for long numbers, such as map coordinates. Importing this needs matplotlib."""

from __future__ import annotations

from typing import Any

from matplotlib.ticker import MaxNLocator

_DIGIT, _GAP = 0.65, 1.5  # widths, in font sizes
_ASSUMED_WIDTH = 3  # of a label, by `get_tick_space`


class SpacedLocator(MaxNLocator):
    """As many ticks as their labels have room for, along a horizontal axis of any size."""

    def __init__(self) -> None:
        super().__init__(steps=[1, 2, 5, 10], min_n_ticks=1)

    def __call__(self) -> Any:
        axis: Any = self.axis
        room, formatter = _ASSUMED_WIDTH * axis.get_tick_space(), axis.get_major_formatter()
        for bins in range(8, 0, -1):
            self.set_params(nbins=bins)
            ticks = super().__call__()
            if bins * (_DIGIT * max(map(len, formatter.format_ticks(ticks))) + _GAP) <= room:
                break
        return ticks
