"""A model against its data, by leave-one-out predictions."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._models.posterior import Posterior
from .._types import Array
from . import _canvas
from ._canvas import BLUE, DASHED, MANY, PLAIN
from ._scene import Scene


def check(model: Posterior, *, level: float = 0.95, target: int = 0, ax: Any = None) -> Any:
    """Plot leave-one-out predictions, their standardised residuals, and the quantiles of those.

    Under a good model the predictions lie along the diagonal, the residuals show no pattern, and
    their quantiles stay near those of the standard normal distribution. Where a prediction is
    skewed or has heavy tails, the residual is the normal quantile of the observation's probability.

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
    from ._ticks import SpacedLocator

    counts = scene.y * model._latent.observed.exposure
    columns = counts, *map(scene.of_target, (loo.mean, loo.std, *loo.interval(level)))
    usable = np.isfinite(scene.y) & (columns[2] > 0)
    y, mean, std, low, high = (column[usable] for column in columns)
    if (n := len(y)) == 0:
        raise ValueError("check needs an observation whose leave-one-out variance is above zero")
    z, dots, tail = (y - mean) / std, _canvas.dots(n) | {"color": BLUE}, (1 - level) / 2
    if not model._model.likelihood.is_discrete:
        scores = ndtri(scene.of_target(_probabilities(model)))[usable]
        z = np.where(np.isfinite(scores), scores, z)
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
    for panel in predictions, residuals:
        panel.xaxis.set_major_locator(SpacedLocator())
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


def _probabilities(model: Posterior) -> Array:
    """(n, t): the probability of a value below each observation, plus half that of an equal one."""
    loo, Y = model._latent.leave_one_out(slice(None)), np.nan_to_num(model._latent.observed.Y)
    return model._by_row((loo._cdf(Y) + loo._cdf(np.nextafter(Y, -np.inf))) / 2)
