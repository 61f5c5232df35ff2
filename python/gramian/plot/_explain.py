"""Where a posterior's variance comes from, and which data carry a prediction."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import _inputs
from .._models.posterior import Posterior
from .._types import Array, ArrayLike
from . import _canvas, _maps
from ._canvas import BLUE, DASHED, GREY, ORANGE, RED
from ._scene import Scene

_PARTS = {
    "explained": "#bcd8ea",
    "residual": ORANGE,
    "noise": RED,
    "trend": "#009e73",
    "hyperparameters": "#cc79a7",
}
_MOST_BARS = 20
_WEIGHTS_AT_ONCE = 2**23
_STAR = {"color": "black", "mec": "white", "mew": 0.5, "ms": 12, "label": "query"}


def explain(
    model: Posterior,
    Q: ArrayLike | None = None,
    *,
    query: int | None = None,
    part: str = "explained",
    target: int = 0,
    ax: Any = None,
) -> Any:
    """Plot the split of the variance at each query, and the weights that carry one of them.

    Parameters
    ----------
    model : Posterior
    Q : array_like, shape (m, d) or (m,), optional
        The queries. On a line or a plane the default is a grid around the data. More than twenty
        on a plane give a map of one `part`.
    query : int, optional
        The row of Q whose weights to show; by default the middle one.
    part : {"explained", "residual", "noise", "trend", "hyperparameters"}
        The part of the `Explanation` that a map shows.
    target : int
        Which of several targets to show.
    ax : matplotlib.axes.Axes, or a pair of them, optional

    Returns
    -------
    matplotlib.axes.Axes
        Or the pair, if a pair was given.
    """
    scene = Scene.of_data(model, Q, target, "explain")
    if Q is None and scene.d > 2:
        raise ValueError("Q is needed unless the points lie on a line or a plane: pass the queries")
    if part not in _PARTS:
        raise ValueError(f"part must be one of {list(_PARTS)}, not {part!r}")
    points = scene.points(most=2000, side=60)
    m = len(points)
    on_map = scene.d == 2 and m > _MOST_BARS
    middle = _most_central(points) if on_map else m // 2
    row = middle if query is None else _inputs.integer(query, "query", -m, m - 1) % m
    parts = _parts(model, scene, points)
    weights = model.explain(scene.query(points[[row]])).weights[0]
    if weights.ndim == 3:  # of correlated outputs, each output's own values are shown
        weights = np.einsum("ntt->nt", weights)
    weights = weights if weights.ndim == 1 else scene.of_target(weights)

    ax, (split, of_weights) = _canvas.panels(ax, 2)
    if on_map:
        _maps.colour_bar(split, _maps.draw_map(split, scene, points, parts[part], cmap="cividis"))
        _maps.draw_data_points(split, scene)
        split.plot(*_maps.shown(scene, points[[row]]), "*", **_STAR)
        split.set_title(f"variance: {part}")
        of_weights.set(xlim=split.get_xlim(), ylim=split.get_ylim())
    else:
        _draw_split(split, scene, points, parts, row)
    _draw_weights(of_weights, scene, points[[row]], weights)
    return ax


def _most_central(points: Array) -> int:
    offsets = (points - points.mean(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-300)
    return int(np.square(offsets).sum(axis=1).argmin())


def _parts(model: Posterior, scene: Scene, points: Array) -> dict[str, Array]:
    """The parts of the variance, by blocks of queries: each has a weight for every observation."""
    step, blocks = 1 + _WEIGHTS_AT_ONCE // len(scene.X), []
    for first in range(0, len(points), step):
        explanation = model.explain(scene.query(points[first : first + step]))
        blocks.append([scene.of_target(getattr(explanation, name)) for name in _PARTS])
    return dict(zip(_PARTS, np.concatenate(blocks, axis=1), strict=True))


def _draw_split(ax: Any, scene: Scene, points: Array, parts: dict[str, Array], row: int) -> None:
    parts = {name: part for name, part in parts.items() if part.any() or name == "residual"}
    m, colours = len(points), [_PARTS[name] for name in parts]
    if scene.d == 1 and m > _MOST_BARS:
        order, x = points[:, 0].argsort(kind="stable"), scene.shown(points[:, 0])
        layers = [part[order] for part in parts.values()]
        ax.stackplot(x[order], layers, labels=list(parts), colors=colours, lw=0)
        ax.axvline(x[row], **DASHED)
        _canvas.rug(ax, scene.shown(scene.X[:, 0]), "|", color="black")
        ax.margins(x=0)
        scene.label(ax)
    else:
        edges, base = np.arange(m + 1) - 0.5, np.zeros(m)
        for (name, part), colour in zip(parts.items(), colours, strict=True):
            ax.stairs(base + part, edges, baseline=base, fill=True, color=colour, label=name)
            base = base + part
        ax.axvline(row, **DASHED)
        ax.locator_params(axis="x", integer=True, min_n_ticks=1)
        ax.set_xlabel("query")
    ax.set(title="split of the variance", ylabel="variance")
    ax.legend(loc="lower center", ncols=3, borderaxespad=1.5, columnspacing=1, fontsize="small")


def _draw_weights(ax: Any, scene: Scene, query: Array, weights: Array) -> None:
    X, colours = scene.X, np.where(weights < 0, RED, BLUE)
    ax.set_title("weights of the training points")
    if scene.d == 1:
        x = scene.shown(X[:, 0])
        ax.axhline(0, color=GREY, lw=0.5)
        ax.vlines(x, 0, weights, colors=colours)
        ax.scatter(x, weights, s=_canvas.marker_size(len(X)) ** 2, c=colours)
        ax.axvline(scene.shown(query[:, 0])[0], label="query", **DASHED)
        ax.set_ylabel("weight")
        scene.label(ax)
    elif scene.d == 2:
        areas = 3 + 250 * np.abs(weights) / (np.abs(weights).max() or 1)
        ax.scatter(*_maps.shown(scene, X), s=areas, c=colours, alpha=0.7, lw=0)
        ax.plot([], [], "o", color=BLUE, label="positive")
        ax.plot([], [], "o", color=RED, label="negative")
        ax.plot(*_maps.shown(scene, query), "*", **_STAR)
        _maps.frame(ax, scene, np.vstack([X, query]))
    else:
        top = np.argsort(-np.abs(weights), kind="stable")[:_MOST_BARS]
        ax.bar(range(len(top)), weights[top], color=colours[top])
        ax.set_xticks(range(len(top)), top, rotation=90)
        ax.set(xlabel="row of X, by size of weight", ylabel="weight")
        return
    _canvas.legend(ax, len(X))
