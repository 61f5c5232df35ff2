"""Pictures that hold a fitted model against its data."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import _variogram
from .._inference.means import is_trend
from .._kernels import Kernel, Sphere
from .._models.posterior import Posterior
from .._types import Array
from . import _canvas
from ._canvas import BLUE, DASHED, MANY, ORANGE, PLAIN
from ._scene import Scene

_DIRECTIONS, _LAGS = 64, 200


def check(model: Posterior, *, level: float = 0.95, target: int = 0, ax: Any = None) -> Any:
    """Plot leave-one-out predictions, their standardised residuals, and the quantiles of those.

    Under a good model the predictions lie along the diagonal, the residuals show no pattern, and
    their quantiles stay near those of the standard normal distribution.

    Parameters
    ----------
    model : Posterior
    level : float
        The probability within the bars, the dashed lines and the band.
    target : int
        Which of several targets to show.
    ax : matplotlib.axes.Axes, or three of them, optional

    Returns
    -------
    matplotlib.axes.Axes
        Or the three, if three were given.
    """
    from scipy.special import betaincinv, ndtri

    scene, loo = Scene.of_data(model, None, target, "check"), model.loo()
    counts = scene.y * np.exp(model._latent.observed.offset)
    columns = counts, *map(scene.own, (loo.mean, loo.std, *loo.interval(level)))
    usable = np.isfinite(scene.y) & (columns[2] > 0)
    y, mean, std, low, high = (each[usable] for each in columns)
    if (n := len(y)) == 0:
        raise ValueError("check needs an observation whose leave-one-out variance is above zero")
    z, dots, tail = (y - mean) / std, _canvas.dots(n) | {"color": BLUE}, (1 - level) / 2
    name = scene.y_name or "value"

    ax, (predictions, residuals, quantiles) = _canvas.panels(ax, 3)
    _canvas.bars(predictions, y, low, high, color=BLUE, alpha=0.3)
    predictions.plot(y, mean, label="predictions", **dots)
    predictions.axline((y[0], y[0]), slope=1, **DASHED)
    predictions.set_xlabel(f"observed {name}", **PLAIN)
    predictions.set_ylabel(f"predicted {name}", **PLAIN)
    predictions.set_title(f"leave one out: RMSE {np.sqrt(np.mean(np.square(y - mean))):.3g}")

    residuals.plot(mean, z, label="residuals", **dots)
    for end in ndtri([tail, 1 - tail]):
        residuals.axhline(end, **DASHED)
    residuals.set_xlabel(f"predicted {name}", **PLAIN)
    inside = np.mean((low <= y) & (y <= high))
    residuals.set(
        ylabel="standardised residual", title=f"{inside:.0%} in {100 * level:g}% intervals"
    )

    # The i-th of n uniform numbers has a beta distribution.
    normal, ranks = ndtri((np.arange(n) + 0.5) / n), np.geomspace(1, (n + 1) / 2, 40)
    ranks = np.concatenate([ranks, n + 1 - ranks[::-1]])
    band = (ndtri(betaincinv(ranks, n + 1 - ranks, p)) for p in (tail, 1 - tail))
    quantiles.fill_between(ndtri((ranks - 0.5) / n), *band, color=BLUE, alpha=0.15, lw=0)
    quantiles.plot(normal, np.sort(z), label="quantiles", **dots | {"ms": 3 if n > MANY else 4})
    quantiles.axline((0, 0), slope=1, **DASHED)
    quantiles.set(xlabel="normal quantile", ylabel="standardised residual", title="quantiles")
    return ax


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
