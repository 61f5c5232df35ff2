"""Ticks for long numbers, such as map coordinates. Importing this needs matplotlib."""

from __future__ import annotations

from typing import Any

from matplotlib.ticker import MaxNLocator

_DIGIT, _GAP = 0.64, 0.8  # widths, in font sizes


class SpacedLocator(MaxNLocator):
    """As many ticks as their labels have room for, along a horizontal axis of any size."""

    def __init__(self) -> None:
        super().__init__(steps=[1, 2, 5, 10], min_n_ticks=1)

    def __call__(self) -> Any:
        axis: Any = self.axis
        font = axis.majorTicks[0].label1.get_fontsize() * axis.figure.dpi / 72
        low, high = axis.get_view_interval()
        for bins in range(8, 0, -1):
            self.set_params(nbins=bins)
            ticks = super().__call__()
            digits = max(map(len, axis.get_major_formatter().format_ticks(ticks)))
            spacing = (ticks[1] - ticks[0]) / abs(high - low) * axis.axes.bbox.width
            if spacing >= font * (_DIGIT * digits + _GAP):
                break
        return ticks
