"""Pictures of spectra, samples and posteriors, which need the ``plot`` extra.

Each function draws on ``ax``, or on a new figure without it, and returns it. A picture of two
panels halves the space of ``ax``, which keeps the first; a pair of axes takes one panel each.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from . import _inputs, _matrices
from ._extras import require
from ._models.posterior import Posterior
from ._models.process import Process
from ._spectrum import Spectrum
from ._types import Array, ArrayLike, Seed

__all__ = ["explain", "posterior", "samples", "spectrum"]

_BLUE, _ORANGE, _RED, _GREY = "#0072b2", "#e69f00", "#d55e00", "0.35"
_PARTS = {
    "explained": "#bcd8ea",
    "residual": _ORANGE,
    "noise": _RED,
    "trend": "#009e73",
    "hyperparameters": "#cc79a7",
}
_DASHED = {"color": _GREY, "ls": "--", "lw": 1}
_MOST_BARS = 20


def spectrum(K: ArrayLike | Spectrum, *, ax: Any = None, **style: Any) -> Any:
    """Plot the magnitudes of the eigenvalues on a log axis, with the clipping threshold.

    Negative eigenvalues are crosses. Any that are exactly zero have no place on the axis.

    Parameters
    ----------
    K : array_like of shape (n, n), or Spectrum
    ax : matplotlib.axes.Axes, optional
    **style
        For the markers of the positive eigenvalues, as `matplotlib.axes.Axes.plot` takes them.

    Returns
    -------
    matplotlib.axes.Axes
    """
    found = K if isinstance(K, Spectrum) else _matrices.spectrum(K)
    values, ax = found.eigenvalues, _axes(ax)
    index, positive, negative = np.arange(1, len(values) + 1), values > 0, values < 0
    ax.plot(index[positive], values[positive], ".", **{"label": "positive", **style})
    if negative.any():
        label = f"negative ({found.n_negative})"
        ax.plot(index[negative], -values[negative], "x", color=_RED, ms=4, mew=0.8, label=label)
    if found.threshold > 0:
        ax.axhline(found.threshold, label="clipping threshold", **_DASHED)
        ax.set_yscale("log")
    ax.set(xlabel="index", ylabel="|eigenvalue|")
    ax.legend(loc="upper right", fontsize="small")
    return ax


def samples(
    model: Process,
    Q: ArrayLike | None = None,
    size: int = 5,
    rng: Seed = None,
    *,
    target: int = 0,
    ax: Any = None,
    **style: Any,
) -> Any:
    """Plot draws from a model on a line, with a posterior's data.

    Parameters
    ----------
    model : GP or Posterior
    Q : array_like, shape (m,) or (m, 1), optional
        Where to draw. A posterior does without: the default spans its data.
    size, rng
        As in `GP.sample`.
    target : int
        Which of several targets to show.
    ax : matplotlib.axes.Axes, optional
    **style
        For the lines, as `matplotlib.axes.Axes.plot` takes them.

    Returns
    -------
    matplotlib.axes.Axes
    """
    points, names = _queries(model, Q, 1)
    draws = _of_target(model.sample(points, _inputs.integer(size, "size", 1), rng), 2, target)
    ax = _axes(ax)
    ax.plot(points[:, 0], draws.T, **style)
    _draw_data(ax, model, target)
    _label(ax, names)
    return ax


def posterior(
    model: Process,
    Q: ArrayLike | None = None,
    *,
    level: float = 0.95,
    include_noise: bool = False,
    target: int = 0,
    ax: Any = None,
) -> Any:
    """Plot the mean and a band on a line, or maps of the mean and the deviation on a plane.

    Parameters
    ----------
    model : Posterior or GP
    Q : array_like, shape (m,), (m, 1) or (m, 2), optional
        Where to predict; by default a grid around the data. On a plane, a grid or a part of one
        gives filled cells, and other points give dots.
    level : float
        The probability within the band.
    include_noise : bool
        As in `GP.predict`.
    target : int
        Which of several targets to show.
    ax : matplotlib.axes.Axes, or for maps a pair of them, optional

    Returns
    -------
    matplotlib.axes.Axes
        Or the pair, if a pair was given.
    """
    points, names = _queries(model, Q, 2)
    found = model.predict(points, include_noise=include_noise)
    mean, std, low, high = (
        _of_target(values, 1, target) for values in (found.mean, found.std, *found.interval(level))
    )
    if points.shape[1] == 1:
        ax, x, label = _axes(ax), points[:, 0], f"{100 * level:g}% interval"
        (line,) = ax.plot(x, mean, label="mean")
        ax.fill_between(x, low, high, color=line.get_color(), alpha=0.2, lw=0, label=label)
        _draw_data(ax, model, target)
        _label(ax, names)
        _legend(ax, len(x) + _count(model))
        return ax
    ax, panels = _two_panels(ax)
    maps = ("mean", mean, "viridis"), ("standard deviation", std, "magma")
    for panel, (title, values, colours) in zip(panels, maps, strict=True):
        panel.figure.colorbar(_draw_map(panel, points, values, colours), ax=panel)
        _draw_data(panel, model, target)
        _label(panel, names)
        panel.set_title(title)
    return ax


def explain(
    model: Posterior,
    Q: ArrayLike | None = None,
    *,
    query: int | None = None,
    target: int = 0,
    ax: Any = None,
) -> Any:
    """Plot the split of the variance at each query, and the weights that carry one of them.

    Parameters
    ----------
    model : Posterior
    Q : array_like, shape (m, d) or (m,), optional
        The queries. On a line the default spans the data.
    query : int, optional
        The row of Q whose weights to show; by default the middle one.
    target : int
        Which of several targets to show.
    ax : matplotlib.axes.Axes, or a pair of them, optional

    Returns
    -------
    matplotlib.axes.Axes
        Or the pair, if a pair was given.
    """
    if not isinstance(model, Posterior) or _count(model) == 0:
        raise TypeError("explain needs a posterior that has data: call condition or fit first")
    if Q is None and model.X.shape[1] > 1:
        raise ValueError("Q is needed unless the points lie on a line: pass the queries to explain")
    points, names = _queries(model, Q, None)
    given, m = points if Q is None else model._at(Q)[0], len(points)
    row = m // 2 if query is None else _inputs.integer(query, "query", -m, m - 1) % m
    along_line = points.shape[1] == 1 and m > _MOST_BARS
    found = model.explain(points if along_line else given)
    parts = {name: _of_target(getattr(found, name), 1, target) for name in _PARTS}
    parts = {name: part for name, part in parts.items() if part.any() or name == "residual"}

    ax, (split, carriers) = _two_panels(ax)
    colours = [_PARTS[name] for name in parts]
    if along_line:
        split.stackplot(points[:, 0], *parts.values(), labels=list(parts), colors=colours, lw=0)
        split.axvline(given[row, 0], **_DASHED)
        _draw_rug(split, model.X[:, 0], "|", color="black")
        split.margins(x=0)
        _label(split, names)
    else:
        edges, base = np.arange(m + 1) - 0.5, np.zeros(m)
        for (name, part), colour in zip(parts.items(), colours, strict=True):
            split.stairs(base + part, edges, baseline=base, fill=True, color=colour, label=name)
            base = base + part
        split.axvline(row, **_DASHED)
        split.locator_params(axis="x", integer=True, min_n_ticks=1)
        split.set_xlabel("query")
    split.set(title="split of the variance", ylabel="variance")
    split.legend(loc="lower center", ncols=3, borderaxespad=1.5, columnspacing=1, fontsize="small")
    _draw_weights(carriers, model.X, given[row], model.explain(given[[row]]).weights[0], names)
    return ax


def _queries(model: Process, Q: ArrayLike | None, most: int | None) -> tuple[Array, list[str]]:
    """Checked points of at most so many columns, in order if on a line; and the columns' names."""
    if not isinstance(model, Process):
        raise TypeError(f"model must be a GP or a Posterior, not a {type(model).__name__}")
    if Q is not None:
        points = model._at(Q)[0]
    elif isinstance(model, Posterior) and _count(model):
        points = model.X
    else:
        raise ValueError("Q is needed for a model without data: pass the points at which to plot")
    m, d = points.shape
    if m == 0:
        raise ValueError("Q holds no points to plot")
    if most is not None and d > most:
        raise ValueError(f"this plot takes points with at most {most} column(s), not {d}")
    if Q is None:
        low, high = points.min(axis=0), points.max(axis=0)
        margin = np.where(high > low, high - low, np.where(low == 0, 10, np.abs(low))) / 10
        lines = np.linspace(low - margin, high + margin, 400 if d == 1 else 80).T
        points = np.stack(np.meshgrid(*lines), axis=-1).reshape(-1, d)
    names = _inputs.column_names(Q, "Q", model._schema and model._schema.names)
    default = ["x"] if d == 1 else [f"column {j}" for j in range(d)]
    return np.sort(points, axis=0) if d == 1 else points, list(names or default)


def _count(model: Process) -> int:
    return len(model.X) if isinstance(model, Posterior) else 0


def _of_target(values: Array, ndim: int, target: int) -> Array:
    """One target's values, which have `ndim` axes."""
    each = values if values.ndim > ndim else values[..., None]
    return each[..., _inputs.integer(target, "target", -each.shape[-1], each.shape[-1] - 1)]


def _axes(ax: Any, size: tuple[float, float] | None = None) -> Any:
    if ax is None:
        return require("matplotlib.pyplot", "plot").subplots(figsize=size, layout="constrained")[1]
    if not isinstance(ax, require("matplotlib.axes", "plot").Axes):
        raise TypeError(f"ax must be one matplotlib Axes here, not a {type(ax).__name__}")
    return ax


def _two_panels(ax: Any) -> tuple[Any, list[Any]]:
    """What to return, and the two axes to draw on."""
    if np.shape(ax) == (2,):
        return ax, [_axes(panel) for panel in ax]
    ax = _axes(ax, (10, 4))
    if (cell := ax.get_subplotspec()) is not None:
        # A constrained layout finds the gap itself.
        halves = cell.subgridspec(1, 2, wspace=None if ax.figure.get_constrained_layout() else 0.4)
        ax.set_subplotspec(halves[0])
        return ax, [ax, ax.figure.add_subplot(halves[1])]
    left, _, right = ax.get_position().splitx(0.42, 0.58)
    ax.set_position(left)
    return ax, [ax, ax.figure.add_axes(right.bounds)]


def _label(ax: Any, names: list[str]) -> None:
    """The names of columns are the user's text, in which a dollar sign starts no formula."""
    for setter, name in zip((ax.set_xlabel, ax.set_ylabel), names, strict=False):
        setter(name, parse_math=False, usetex=False)


def _legend(ax: Any, points: int) -> None:
    """Looking for the emptiest corner is slow among many points."""
    ax.legend(loc="best" if points < 5000 else "upper right", fontsize="small")


def _draw_data(ax: Any, model: Process, target: int) -> None:
    if not isinstance(model, Posterior) or _count(model) == 0:
        return
    X, y = model.X, _of_target(model.y, 1, target)
    size = float(np.clip(40 / np.sqrt(len(X)), 0.5, 4))
    dots = {"ls": "", "marker": "o", "ms": size, "rasterized": len(X) > 5000}
    if X.shape[1] == 2:
        ax.plot(*X.T, mfc="white", mec="black", mew=size / 8, scalex=False, scaley=False, **dots)
        return
    if len(y):
        ax.plot(X[: len(y), 0], y, color="black", mew=0, label="data", **dots)
    if len(y) < len(X):
        _draw_rug(ax, X[len(y) :, 0], "^", color=_GREY, label="without y")


def _draw_rug(ax: Any, x: Array, marker: str, **style: Any) -> None:
    foot = ax.get_xaxis_transform()
    ax.plot(x, np.full(len(x), 0.02), marker, transform=foot, **style)


def _draw_map(ax: Any, points: Array, values: Array, colours: str) -> Any:
    (x, across), (y, up) = (np.unique(column, return_inverse=True) for column in points.T)
    if min(len(x), len(y)) < 2 or len(x) * len(y) > min(10, len(points) / 2) * len(points):
        artist = ax.scatter(*points.T, c=values, s=min(60, 6e4 / len(points)), cmap=colours, lw=0)
    else:
        cells = np.full((len(y), len(x)), np.nan)
        cells[up, across] = values
        artist = ax.pcolormesh(x, y, cells, shading="nearest", cmap=colours, rasterized=True)
    ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim())  # data beyond the map must not widen it
    return artist


def _draw_weights(ax: Any, X: Array, query: Array, weights: Array, names: list[str]) -> None:
    colours = np.where(weights < 0, _RED, _BLUE)
    ax.set_title("weights of the training points")
    if X.shape[1] == 1:
        ax.axhline(0, color=_GREY, lw=0.5)
        ax.vlines(X[:, 0], 0, weights, colors=colours)
        ax.scatter(X[:, 0], weights, s=16, c=colours)
        ax.axvline(query[0], label="query", **_DASHED)
        ax.set_ylabel("weight")
    elif X.shape[1] == 2:
        areas = 3 + 250 * np.abs(weights) / (np.abs(weights).max() or 1)
        ax.scatter(*X.T, s=areas, c=colours, alpha=0.7, lw=0)
        ax.plot([], [], "o", color=_BLUE, label="positive")
        ax.plot([], [], "o", color=_RED, label="negative")
        ax.plot(*query, "*", color="black", ms=11, label="query")
    else:
        top = np.argsort(-np.abs(weights), kind="stable")[:_MOST_BARS]
        ax.bar(range(len(top)), weights[top], color=colours[top])
        ax.set_xticks(range(len(top)), top, rotation=90)
        ax.set(xlabel="row of X, by size of weight", ylabel="weight")
        return
    _label(ax, names)
    _legend(ax, len(X))
