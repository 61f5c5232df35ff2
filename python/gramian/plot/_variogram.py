"""The semivariogram of the data, under the curve that a model implies."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import _variogram
from .._inference.means import is_trend
from .._kernels import Kernel, Sphere
from .._models.posterior import Posterior
from .._types import Array
from . import _canvas
from ._canvas import BLUE, ORANGE, PLAIN
from ._scene import Scene

_DIRECTIONS, _LAGS = 64, 200


def variogram(
    model: Posterior,
    bins: int = 15,
    cutoff: float | None = None,
    *,
    target: int = 0,
    ax: Any = None,
) -> Any:
    """Plot the semivariogram of the data, less any trend, under the curve that the model implies.

    Distance is measured over the columns that the kernel acts on, or under `Sphere` by the chord.
    Where the curve depends on the direction, a band shows its range.

    Parameters
    ----------
    model : Posterior
    bins, cutoff
        As in `gramian.variogram`.
    target : int
        Which of several targets to show.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    scene = Scene.of_data(model, None, target, "variogram")
    if scene.kernel.has_levels or scene.kernel.has_outputs:
        raise NotImplementedError(
            "a variogram has no curve for a Categorical or Outputs kernel. Use plot.check"
        )
    if (likelihood := model._model.likelihood) is not None:
        raise NotImplementedError(
            f"a variogram has no curve under {type(likelihood).__name__}. Use plot.check"
        )
    rows = np.flatnonzero(np.isfinite(scene.y))
    X, columns = scene.X[rows], _columns(scene)
    places = scene.sphere.coordinates(X) if scene.sphere else X[:, columns]
    found = _variogram.variogram(places, _less_trend(model, scene)[rows], bins, cutoff)
    filled = found.count > 0
    if not filled.any():
        raise ValueError("no two points lie within the cutoff. Give a larger cutoff=")
    lags = 1.05 * found.distance[filled].max() * np.linspace(0, 1, _LAGS) ** 2
    paths = _paths(X, places, lags, columns, scene.sphere)
    curves = scene.y_var[rows].mean() + sum(
        weight * _semivariances(member, paths, target)
        for weight, member in zip(model.weights, model.members, strict=True)
    )

    ax = _canvas.axes(ax)
    areas = 10 + 50 * found.count[filled] / found.count.max()
    ax.scatter(found.distance[filled], found.gamma[filled], areas, BLUE, label="data", zorder=3)
    ax.plot(lags, curves.mean(axis=0), color=ORANGE, label="model")
    if np.ptp(curves, axis=0).max() > 1e-6 * curves.max():
        band = {"color": ORANGE, "alpha": 0.2, "lw": 0, "label": "model, by direction"}
        ax.fill_between(lags, curves.min(axis=0), curves.max(axis=0), **band)
    in_days = all(scene.kinds[j] in ("date", "duration") for j in columns)
    ax.set(xlabel="distance" + " (days)" * in_days, xlim=(0, None), ylim=(0, None))
    ax.set_ylabel("semivariance" + f" of {scene.y_name}" * bool(scene.y_name), **PLAIN)
    ax.legend(loc="lower right", fontsize="small")
    return ax


def _columns(scene: Scene) -> list[int]:
    """Those over which distance is measured."""
    used = scene.kernel.used_columns(scene.d) or list(range(scene.d))
    if scene.sphere and len(used) > 2:
        raise ValueError(
            "a variogram has one distance, but this kernel acts on other columns beside those of"
            " its Sphere. Use plot.check"
        )
    return list(scene.sphere.columns(scene.d)) if scene.sphere else used


def _less_trend(model: Posterior, scene: Scene) -> Array:
    """y, less what the model's mean adds to the summands' own, unless that is constant."""
    mean = model._model.mean
    if mean == "constant" or not (is_trend(mean) or callable(mean)):
        return scene.y
    sites = scene.query(scene.X[: len(scene.y)])
    summands = (model.predict_mean(sites, component=i) for i in range(len(scene.kernel.summands)))
    return scene.y - scene.own(model.predict_mean(sites) - sum(summands))


def _paths(
    X: Array, places: Array, lags: Array, columns: list[int], sphere: Sphere | None
) -> Array:
    """(directions, lags, d): the points at each lag from some sites, on the way to others."""
    rng = np.random.default_rng(0)
    starts = rng.integers(len(X), size=_DIRECTIONS)
    start = places[starts]
    ways = places[rng.integers(len(X), size=_DIRECTIONS)] - start
    ways[~ways.any(axis=1)] = rng.standard_normal(places.shape[1])
    if sphere:
        start = start / sphere.radius
        ways -= start * (ways * start).sum(axis=1, keepdims=True)
    ways /= np.hypot.reduce(ways, axis=1, keepdims=True)
    paths = X[starts, None].repeat(len(lags), axis=1)
    if sphere is None:
        paths[..., columns] += lags[:, None] * ways[:, None]
        return paths
    arcs = 2 * np.arcsin(np.minimum(lags / (2 * sphere.radius), 1))[:, None]
    x, y, z = np.moveaxis(np.cos(arcs) * start[:, None] + np.sin(arcs) * ways[:, None], 2, 0)
    paths[..., columns] = np.degrees(np.stack([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))], 2))
    return paths


def _semivariances(member: Posterior, paths: Array, target: int) -> Array:
    """(directions, lags): half the prior variance of an observation's change along each path."""
    model = member._model
    kernel: Kernel = model.kernel
    compiled, rows = kernel.compiled(paths.shape[2]), []
    for path in paths:
        variances = compiled.diagonal(path)
        rows.append((variances[0] + variances) / 2 - compiled.gram(path[:1], path)[0])
    scale = model.scales[target] if model.scales else 1.0
    return np.asarray((np.array(rows) + model.noise_variance) * scale)
