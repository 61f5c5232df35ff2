"""Axes, panels, colours and text."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._extras import require

BLUE, ORANGE, RED, GREY = "#0072b2", "#e69f00", "#d55e00", "0.35"
DASHED = {"color": GREY, "ls": "--", "lw": 1}
#: For the user's text, in which a dollar sign starts no formula.
PLAIN = {"parse_math": False, "usetex": False}
#: More points than this are slow to draw as vectors, or to keep a legend away from.
MANY = 5000

_PANELS_IN_A_ROW = 3


def axes(ax: Any, size: tuple[float, float] | None = None) -> Any:
    """The user's axes, or those of a new figure."""
    if ax is None:
        return require("matplotlib.pyplot", "plot").subplots(figsize=size, layout="constrained")[1]
    if not isinstance(ax, require("matplotlib.axes", "plot").Axes):
        raise TypeError(f"ax must be one matplotlib Axes here, not a {type(ax).__name__}")
    return ax


def panels(ax: Any, count: int) -> tuple[Any, list[Any]]:
    """The value that a plotting function returns, and `count` axes to draw on."""
    if np.ndim(ax):
        if np.size(ax) != count:
            raise ValueError(f"this picture has {count} panel(s), but ax holds {np.size(ax)} axes")
        return ax, [axes(panel) for panel in np.ravel(ax)]
    rows = -(-count // _PANELS_IN_A_ROW)
    columns = -(-count // rows)
    ax = axes(ax, (4 + 2.8 * columns, 4 * rows))
    figure, places = ax.figure, [divmod(i, columns) for i in range(count)]
    if (cell := ax.get_subplotspec()) is not None:
        gap = None if figure.get_constrained_layout() else 0.4  # which finds the gap itself
        grid = cell.subgridspec(rows, columns, wspace=gap, hspace=gap)
        ax.set_subplotspec(grid[0])
        return ax, [ax, *(figure.add_subplot(grid[place]) for place in places[1:])]
    left, bottom, width, height = ax.get_position().bounds
    grid = figure.add_gridspec(
        rows, columns, left=left, right=left + width, bottom=bottom, top=bottom + height
    )
    grid.update(wspace=0.4, hspace=0.4)
    ax.set_position(grid[0].get_position(figure))
    return ax, [ax, *(figure.add_axes(grid[place].get_position(figure)) for place in places[1:])]


def legend(ax: Any, points: int) -> None:
    """Add a legend, in the emptiest corner if there are few enough points to find that."""
    ax.legend(loc="best" if points < MANY else "upper right", fontsize="small")


def marker_size(count: int) -> float:
    """The diameter, in points, of each of `count` dots."""
    return float(np.clip(40 / np.sqrt(count), 0.5, 4))


def dots(count: int) -> dict[str, Any]:
    """The style of so many dots."""
    return {"ls": "", "marker": "o", "ms": marker_size(count), "mew": 0, "rasterized": count > MANY}


def rug(ax: Any, x: Any, marker: str, **style: Any) -> None:
    """Marks along the foot of the axes."""
    ax.plot(x, np.full(len(x), 0.02), marker, transform=ax.get_xaxis_transform(), **style)


def bars(ax: Any, x: Any, low: Any, high: Any, **style: Any) -> None:
    """Vertical error bars, as one broken line. A huge one does not set the scale."""
    ends = np.column_stack([low, high, np.full(len(x), np.nan)]).ravel()
    line = require("matplotlib.lines", "plot").Line2D
    width = marker_size(len(x)) / 5
    ax.add_artist(line(np.repeat(x, 3), ends, lw=width, rasterized=len(x) > MANY, **style))
    middle, half = (low + high) / 2, np.nanmedian(high - low) / 2
    span = np.nanmin(middle) - half, np.nanmax(middle) + half
    ax.update_datalim([(0, end) for end in span], updatex=False)
