"""The semivariogram of the data, under the curve that a model implies."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _inputs, _variogram
from .._inference.latent import Latent
from .._inference.means import is_trend
from .._models.posterior import Posterior
from .._types import Array
from . import _canvas
from ._canvas import BLUE, ORANGE, PLAIN, RED
from ._scene import Scene

_PATHS, _LAGS = 64, 200  # over which the model's curve is averaged, and along each
_COLOURS = BLUE, RED, "#009e73", "#cc79a7", ORANGE, "#56b4e9"
_MARKERS = "os^vD"
_HALF_TURN = np.arange(180.0)


def variogram(
    model: Posterior,
    bins: int = 15,
    cutoff: float | None = None,
    angle: float | Sequence[float] | None = None,
    tolerance: float = 22.5,
    *,
    target: int = 0,
    ax: Any = None,
) -> Any:
    """Plot the semivariogram of the data, less any trend, under the curve that the model implies.

    Distance is measured over the columns that the kernel acts on, or under `Sphere` by the chord.
    Under a `transform`, the semivariance is that of the transformed y.

    Parameters
    ----------
    model : Posterior
    bins, cutoff, tolerance
        As in `gramian.variogram`. Each curve is the model's average over the `tolerance`.
    angle : float or sequence of float, optional
        The directions to show, on a map. By default, if the model depends on the direction, they
        are that of its longest range and the one across it. With more than two columns, a band
        shows how the model's curve varies with the direction.
    target : int
        Which of several targets to show.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    scene = Scene.of_data(model, None, target, "variogram")
    if scene.schema.levels or scene.kernel.has_outputs:
        raise NotImplementedError(
            "a variogram has no curve for a Categorical or Outputs kernel. Use plot.check"
        )
    if not (likelihood := model._model.likelihood).is_gaussian:
        raise NotImplementedError(
            f"a variogram has no curve under {type(likelihood).__name__}. Use plot.check"
        )
    field, columns = _Field(model._latent, scene), _columns(scene)
    radius = scene.sphere.radius if scene.sphere else None

    def estimate(direction: float | None) -> _variogram.Variogram:
        points = field.X[:, columns]
        return _variogram.variogram(points, field.y, bins, cutoff, direction, tolerance, radius)

    overall = estimate(None)
    if not overall.count.any():
        raise ValueError("no two points lie within the cutoff. Give a larger cutoff=")
    lags = 1.05 * np.nanmax(overall.distance) * np.linspace(0, 1, _LAGS) ** 2
    curves = field.semivariances(lags, None)
    depends_on_direction = np.ptp(curves, axis=0).max() > 1e-6 * curves.max()
    if angle is None and depends_on_direction and len(columns) == 2:
        longest = field.semivariances(lags[::10], _HALF_TURN).sum(axis=1).argmin()
        angle = [_HALF_TURN[longest], _HALF_TURN[longest - 90]]

    ax = _canvas.axes(ax)
    if angle is None:
        _scatter(ax, overall, overall.count.max(), color=BLUE, label="data")
        ax.plot(lags, curves.mean(axis=0), color=ORANGE, label="model")
        if depends_on_direction:
            band = {"color": ORANGE, "alpha": 0.2, "lw": 0, "label": "model, by direction"}
            ax.fill_between(lags, curves.min(axis=0), curves.max(axis=0), **band)
    else:
        directions = _inputs.floats(angle, "angle").ravel().tolist()
        if not directions:
            raise ValueError("angle holds no direction to plot")
        estimates = list(map(estimate, directions))
        most_pairs = max(of_direction.count.max() for of_direction in estimates)
        for i, direction in enumerate(directions):
            colour, marker = _COLOURS[i % len(_COLOURS)], _MARKERS[i % len(_MARKERS)]
            sector = direction + tolerance * np.linspace(-1, 1, 2 * _PATHS + 1)[1::2]
            name = f"at {direction:g}°"
            _scatter(
                ax, estimates[i], most_pairs, color=colour, marker=marker, label=f"data {name}"
            )
            curve = field.semivariances(lags, sector).mean(axis=0)
            ax.plot(lags, curve, color=colour, label=f"model {name}")
    in_days = all(scene.kinds[j] in ("date", "duration") for j in columns)
    ax.set(xlabel="distance" + " (days)" * in_days, xlim=(0, None), ylim=(0, None))
    subject = scene.y_name
    if transform := model._model.transform:
        subject = f"{transform.name}({subject or 'y'})"
    ax.set_ylabel("semivariance" + f" of {subject}" * bool(subject), **PLAIN)
    ax.legend(loc="lower right", fontsize="small")
    return ax


def _scatter(ax: Any, estimate: _variogram.Variogram, most_pairs: int, **style: Any) -> None:
    """A marker for each bin that holds pairs, whose area grows with their number."""
    filled = estimate.count > 0
    areas = 10 + 50 * estimate.count[filled] / max(most_pairs, 1)
    ax.scatter(estimate.distance[filled], estimate.gamma[filled], areas, zorder=3, **style)


def _columns(scene: Scene) -> list[int]:
    """The columns over which distance is measured."""
    used = scene.kernel.used_columns(scene.d) or list(range(scene.d))
    if scene.sphere and len(used) > 2:
        raise ValueError(
            "a variogram has one distance, but this kernel acts on other columns beside those of"
            " its Sphere. Use plot.check"
        )
    return list(scene.sphere.columns(scene.d)) if scene.sphere else sorted(used)


class _Field:
    """One target's data less its trend, and its models, on the scale of any transform."""

    def __init__(self, latent: Latent, scene: Scene) -> None:
        self._scene, self._columns = scene, _columns(scene)
        self._members, self._weights = latent.untransformed(keeps_kernel=False).members()
        latent = latent.untransformed(keeps_kernel=True)
        data, mean = latent.observed, latent.model.mean
        data = data.rows(np.flatnonzero((data.X != _inputs.GAP).all(axis=1)))
        self.X, self.y = data.X, scene.of_target(data.Y)
        self._known_noise = (
            data.y_var if data.y_var.ndim == 1 else scene.of_target(data.y_var)
        ).mean()
        if mean != "constant" and (is_trend(mean) or callable(mean)):
            summands = range(len(latent.model.kernel.summands))
            random_part = sum(latent.mean(data.X, i, None) for i in summands)
            self.y = self.y - scene.of_target(latent.mean(data.X, None, None) - random_part)

    def semivariances(self, lags: Array, angles: Array | None) -> Array:
        """(paths, lags): half the prior variance of an observation's change along each path.

        There is a path for each of the `angles`, or else some that head for other data points.
        """
        paths = self._paths(lags, angles)
        total = np.full(paths.shape[:2], self._known_noise)
        for weight, member in zip(self._weights, self._members, strict=True):
            model = member.model
            kernel = model.kernel.compiled(paths.shape[2])
            scale = self._scene.of_target(np.array(model.scales), 0) if model.scales else 1.0
            for curve, path in zip(total, paths, strict=True):
                variances = kernel.diagonal(path)
                change = (variances[0] + variances) / 2 - kernel.gram(path[:1], path)[0]
                curve += weight * scale * (change + model.noise.value)
        return total

    def _paths(self, lags: Array, angles: Array | None) -> Array:
        """(paths, lags, d): the points at each lag along lines that start at random data points."""
        rng, sphere, columns = np.random.default_rng(0), self._scene.sphere, self._columns
        count = _PATHS if angles is None else len(angles)
        starts = self.X[rng.integers(len(self.X), size=count)]
        if angles is None:
            headings = (self.X[rng.integers(len(self.X), size=count)] - starts)[:, columns]
            headings[~headings.any(axis=1)] = rng.standard_normal(len(columns))
            headings /= np.hypot.reduce(headings, axis=1, keepdims=True)
        else:
            headings = np.c_[np.cos(np.radians(angles)), np.sin(np.radians(angles))]
        paths = starts[:, None].repeat(len(lags), axis=1)
        if sphere is None:
            paths[..., columns] += lags[:, None] * headings[:, None]
        else:
            arcs = 2 * np.arcsin(np.minimum(lags / (2 * sphere.radius), 1))
            paths[..., columns] = _great_circles(starts[:, columns], headings, arcs)
        return paths


def _great_circles(starts: Array, headings: Array, arcs: Array) -> Array:
    """(paths, arcs, 2): the longitudes and latitudes reached along unit headings (east, north)."""
    longitude, latitude = np.radians(starts).T[..., None]
    east, north = headings.T[..., None] * np.sin(arcs)
    outward = np.cos(arcs) * np.cos(latitude) - north * np.sin(latitude)
    upward = np.cos(arcs) * np.sin(latitude) + north * np.cos(latitude)
    reached = longitude + np.arctan2(east, outward), np.arctan2(upward, np.hypot(east, outward))
    return np.asarray(np.degrees(np.stack(reached, axis=2)))
