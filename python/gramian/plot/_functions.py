"""A model's draws, and its mean with its uncertainty."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import _inputs
from .._inference.likelihoods.base import Likelihood, Moments
from .._inference.predictions import averaged
from .._models.process import Process
from .._models.results import Prediction
from .._types import Array, ArrayLike, Seed
from . import _canvas, _maps
from ._canvas import GREY, MANY, PLAIN
from ._scene import Scene

_MOST_MAPS = 12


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
    """Plot draws from a model, with a posterior's data: curves on a line, or a map for each.

    Under a link they are probabilities or rates.

    Parameters
    ----------
    model : GP or Posterior
    Q : array_like, shape (m,), (m, 1) or (m, 2), optional
        Where to draw. A posterior does without: the default is a grid around its data.
    size, rng
        As in `GP.sample`. There can be twelve maps.
    target : int
        Which of several targets to show.
    ax : matplotlib.axes.Axes, or for maps `size` of them, optional
    **style
        For the lines, as `matplotlib.axes.Axes.plot` takes them; for maps, such as ``cmap``.

    Returns
    -------
    matplotlib.axes.Axes
        Or the sequence, if one was given.
    """
    scene = Scene(model, Q, target, 2)
    size = _inputs.integer(size, "size", 1, np.inf if scene.d == 1 else _MOST_MAPS)
    # Joint draws may cost the cube of their points, so they get not many more than the data.
    points = _in_order(scene.points(most=2000 + len(scene.X), side=50))
    draws, likelihood = model.sample(scene.query(points), size, rng), model._model.likelihood
    if not likelihood.uses_noise:
        latent = np.atleast_3d(draws)[None]
        draws = likelihood.response_moments(Moments(latent, np.zeros_like(latent)), 0.0)[0]
    draws = scene.of_target(draws, 2)
    if scene.d == 1:
        ax = _canvas.axes(ax)
        ax.plot(scene.shown(points[:, 0]), draws.T, **style)
        _draw_data(ax, scene, points[:, 0])
        return ax
    ax, panels = _canvas.panels(ax, size)
    if not {"norm", "vmin", "vmax"} & set(style):
        style["norm"] = _maps.shared_norm(draws, scene.y)
    for number, (panel, values) in enumerate(zip(panels, draws, strict=True), 1):
        artist = _maps.draw_map(panel, scene, points, values, **style)
        _maps.draw_data_points(panel, scene, artist)
        panel.set_title(f"draw {number}")
    _maps.colour_bar(panels[-1], artist, scene.y_name)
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

    On a line, data with known variances get error bars of one deviation.

    Parameters
    ----------
    model : Posterior or GP
    Q : array_like, shape (m,), (m, 1) or (m, 2), optional
        Where to predict; by default a grid around the data, which on a line is as fine as the
        kernel needs. On a plane, a grid or a part of one gives filled cells, and other points dots.
        A column of categories that holds one level does not count, and selects the data shown.
        So does a column that holds one number, if there would be more than two columns.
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
    scene = Scene(model, Q, target, 2)
    points = _in_order(scene.points(most=4000 + 4 * len(scene.X), side=100))
    prediction = _prediction(model, scene, points, include_noise)
    mean, std = scene.of_target(prediction.mean), scene.of_target(prediction.std)
    if scene.d == 1:
        low, high = map(scene.of_target, prediction.interval(level))
        ax, x, dense = _canvas.axes(ax), scene.shown(points[:, 0]), len(points) > MANY
        (line,) = ax.plot(x, mean, label="mean", **{"lw": 0.5} if dense else {})
        band = {"color": line.get_color(), "alpha": 0.2, "lw": 0, "rasterized": dense}
        ax.fill_between(x, low, high, label=f"{100 * level:g}% interval", **band)
        _draw_data(ax, scene, points[:, 0])
        _canvas.legend(ax, len(x) + len(scene.X))
        return ax
    ax, (left, right) = _canvas.panels(ax, 2)
    means = _maps.draw_map(left, scene, points, mean, norm=_maps.shared_norm(mean, scene.y))
    _maps.draw_data_points(left, scene, means)
    _maps.colour_bar(left, means, scene.y_name)
    left.set_title("mean")
    _maps.colour_bar(right, _maps.draw_map(right, scene, points, std, cmap="magma"))
    _maps.draw_data_points(right, scene)
    right.set_title("standard deviation")
    return ax


def _prediction(model: Process, scene: Scene, points: Array, include_noise: bool) -> Prediction:
    """What is shown, for every target. Under a link it is the probability or the rate."""
    query, likelihood = scene.query(points), model._model.likelihood
    if include_noise or likelihood.uses_noise:
        return model.predict_response(query) if include_noise else model.predict(query)
    points, latent = model._at(query)
    members, weights = latent.members()
    means, variances = np.concatenate([member.moments(points)[:2] for member in members], axis=1)
    function = averaged([weights], [Prediction(means, variances)])
    return _Linked(model.predict_response(query).mean, likelihood, function, scene)


class _Linked(Prediction, abstract=True):
    """A probability or a rate, whose quantiles are those of the latent function, through the link.

    Its deviation is half the width of the interval that one deviation has under a normal law.
    """

    def __init__(
        self, mean: Array, likelihood: Likelihood, latent: Prediction, scene: Scene
    ) -> None:
        self._likelihood, self._latent = likelihood, latent
        targets = np.arange(latent.mean.shape[-1])
        self._is_shown = targets == scene.of_target(targets, 0)
        lower, upper = self._ends(1.0)
        super().__init__(mean, np.square((upper - lower) / 2).reshape(mean.shape))

    def _ends(self, z: float) -> tuple[Array, Array]:
        """A class is least probable where its function is low, and the other classes' are high."""
        low, high = self._latent._ends(z)
        return self._at(low, high), self._at(high, low)

    def _at(self, shown: Array, others: Array) -> Array:
        latent = np.where(self._is_shown, shown, others)[None]
        return self._likelihood.response_moments(Moments(latent, np.zeros_like(latent)), 0.0)[0]


def _in_order(points: Array) -> Array:
    return np.sort(points, axis=0) if points.shape[1] == 1 else points


def _draw_data(ax: Any, scene: Scene, queries: Array) -> None:
    """Draw and label the data on a line. If the queries lie within them, draw only that stretch."""
    x, n = scene.X[:, 0], len(scene.y)
    shown = (x >= queries[0]) & (x <= queries[-1])
    if not (len(x) and x.min() < queries[0] and queries[-1] < x.max() and shown.any()):
        shown[:] = True
    rows, x = np.flatnonzero(shown[:n]), scene.shown(x)
    y, error = scene.y[rows], np.sqrt(scene.y_var[rows])
    if error.any():
        _canvas.bars(ax, x[rows], y - error, y + error, color=GREY, label="_error bars")
    if len(y):
        ax.plot(x[rows], y, color="black", label="data", **_canvas.dots(len(y)))
    if shown[n:].any():
        _canvas.rug(ax, x[n:][shown[n:]], "^", color=GREY, label="without y")
    scene.label(ax)
    ax.set_ylabel(scene.y_name or "y", **PLAIN)
