"""The progress of an optimisation."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._decisions import pareto
from .._decisions.tables import read_results
from .._types import Array, ArrayLike
from . import _canvas
from ._canvas import BLUE, GREY, ORANGE, RED

#: Positive values get a logarithmic axis if the greatest is this many times the least.
_WIDE_RATIO = 30.0


def progress(results: Any, *, constraints: ArrayLike | None = None, ax: Any = None) -> Any:
    """Plot each run's result with the best so far, or for two aims the Pareto front.

    Parameters
    ----------
    results : scipy.optimize.OptimizeResult, or array_like of shape (n,) or (n, 2)
        What `gramian.minimize` returned, or the y that `gramian.suggest` takes.
    constraints : array_like of shape (n,) or (n, k), optional
        As in `gramian.suggest`. A result of `gramian.minimize` brings its own.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    if isinstance(results, Mapping) and "y" in results:
        constraints = results.get("constraints") if constraints is None else constraints
        results = results["y"]
    aims = read_results(results, "results")
    if not len(aims) or aims.shape[1] not in (1, 2):
        raise ValueError(f"progress needs some runs of one or two aims, not shape {aims.shape}")
    has_value = np.isfinite(aims).all(axis=1)
    is_feasible = has_value & (read_results(constraints, "constraints", len(aims)) <= 0).all(axis=1)
    ax, numbers = _canvas.axes(ax), np.arange(1.0, len(aims) + 1)
    points = aims if aims.shape[1] == 2 else np.column_stack([numbers, aims])

    dots = _canvas.dots(len(points))
    ax.plot(*points[is_feasible].T, color=BLUE, label="runs", **dots)
    if (is_infeasible := has_value & ~is_feasible).any():
        ax.plot(*points[is_infeasible].T, color=GREY, alpha=0.4, label="infeasible", **dots)
    # The records of one aim are the Pareto front of the run's number and its value.
    best = points[is_feasible][pareto.front(points[is_feasible])]
    if aims.shape[1] == 2:
        ax.step(*best.T, where="post", color=ORANGE, label="Pareto front")
        ax.set(xlabel="first aim", ylabel="second aim", xscale=_scale(aims[has_value, 0]))
    else:
        line = np.vstack([best, [len(aims), best[-1, 1]]]) if len(best) else best
        ax.step(*line.T, where="post", color=ORANGE, label="best so far")
        if not has_value.all():
            _canvas.rug(ax, numbers[~has_value], "x", color=RED, label="failed")
        ax.set(xlabel="run", ylabel="result")
        ax.locator_params(axis="x", integer=True)
    ax.set_yscale(_scale(aims[has_value, -1]))
    _canvas.legend(ax, len(points))
    return ax


def _scale(values: Array) -> str:
    return "log" if len(values) and 0 < _WIDE_RATIO * values.min() < values.max() else "linear"
