"""Values on a plane, and the points of the data."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._extras import require
from .._types import Array
from ._canvas import MANY, PLAIN, dots, marker_size
from ._scene import Scene

_LEAST_FILLED = 0.1  # the share of a grid's cells that points must fill, to be drawn as cells


def shared_norm(*values: Array) -> Any:
    """One scale of colours for all of these."""
    joined = np.concatenate([array.ravel() for array in values])
    return require("matplotlib.colors", "plot").Normalize(np.nanmin(joined), np.nanmax(joined))


def draw_map(ax: Any, scene: Scene, points: Array, values: Array, **style: Any) -> Any:
    """Filled cells for a grid or a part of one, and dots for other points."""
    (x, across), (y, up) = (np.unique(column, return_inverse=True) for column in points.T)
    m = len(points)
    if min(len(x), len(y)) < 2 or m < max(_LEAST_FILLED, 2 / m) * len(x) * len(y):
        artist = ax.scatter(*shown(scene, points), c=values, s=min(60, 6e4 / m), lw=0, **style)
    else:
        cells = np.full((len(y), len(x)), np.nan)
        cells[up, across] = values
        sides = scene.shown(x, 0), scene.shown(y, 1)
        artist = ax.pcolormesh(*sides, cells, shading="nearest", rasterized=True, **style)
    ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim())  # data beyond the map must not widen it
    frame(ax, scene, points)
    return artist


def frame(ax: Any, scene: Scene, points: Array) -> None:
    """The aspect, ticks and labels of a map of these points."""
    ax.set_aspect(scene.aspect(points))
    scene.label(ax)
    for name, kind in zip("xy", scene.kinds, strict=True):
        if kind not in ("date", "text"):
            ax.ticklabel_format(axis=name, useOffset=False, scilimits=(-4, 8))


def colour_bar(ax: Any, artist: Any, label: str | None = None) -> None:
    """Add a colour bar beside a map, as tall as the map."""
    bar = ax.figure.colorbar(artist, cax=ax.inset_axes((1.04, 0, 0.05, 1)))
    bar.set_label(label or "", **PLAIN)


def draw_data_points(ax: Any, scene: Scene, colours: Any = None) -> None:
    """Draw the data's points, in a map's `colours` by their values, or else in white."""
    if (n := len(scene.X)) == 0:
        return
    plain, size = np.full(n, True), marker_size(n)
    if colours is not None:
        rows = np.flatnonzero(np.isfinite(scene.y))
        plain[rows] = False
        ax.scatter(
            *shown(scene, scene.X[rows]),
            c=scene.y[rows],
            s=(1.5 * size) ** 2,
            norm=colours.norm,
            cmap=colours.cmap,
            edgecolors="black",
            linewidths=size / 8 * (n < MANY),
            rasterized=n > MANY,
        )
    style = dots(n) | {"mfc": "white", "mec": "black", "mew": size / 8}
    ax.plot(*shown(scene, scene.X[plain]), **style)


def shown(scene: Scene, points: Array) -> tuple[Any, Any]:
    """Both columns, as matplotlib takes them."""
    return scene.shown(points[:, 0], 0), scene.shown(points[:, 1], 1)
