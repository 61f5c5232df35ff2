"""The model that needs no choices."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ._fitting.copies import find_copies
from ._fitting.fit import Settings
from ._inference.means import Mean
from ._inference.observations import observe, required
from ._kernels import Kernel, Matern
from ._kernels.data_scales import DataScales
from ._models.gp import GP, fitted
from ._models.posterior import Posterior
from ._parameters import LARGEST, SMALLEST, Param
from ._solvers import Solver
from ._types import ArrayLike, Seed


def fit(
    X: ArrayLike,
    y: ArrayLike,
    objective: str = "reml",
    restarts: int = 0,
    rng: Seed = 0,
    progress: bool | None = None,
    *,
    y_var: ArrayLike | None = None,
    kernel: Kernel | None = None,
    noise: float | Param | None = None,
    mean: Mean = None,
    solver: Solver | None = None,
    average: bool = True,
    client: Any = None,
) -> Posterior[GP]:
    """Fit a model that suits most data, in whatever units they come.

    It is a Matérn 5/2 kernel with a length scale for each column, a constant trend and noise,
    averaged over the posterior of these hyperparameters. Their priors let columns share a length,
    let a column have no effect, and let the data be exact. Rows that copy another count once.

    Parameters
    ----------
    X, y, objective, restarts, rng, progress, y_var, client
        As for `GP.fit`, but the objective is the restricted likelihood by default.
    kernel, noise, mean, solver : optional
        As for `GP`, in place of that part of the default model: ``noise=0`` declares the data
        exact. Free parameters without a prior of their own get the default ones.
    average : bool
        If False, give only the most probable model. With much data there is one model anyway.

    Returns
    -------
    Posterior
    """
    data, rows = observe(X, required(y), y_var), None
    if (copies := find_copies(data)) and not copies.are_coincidences():
        data, rows = copies
    n, d = data.X.shape
    with np.errstate(all="ignore"):
        scales = DataScales(data.X) if n else None
        if kernel is None:
            start = 2 * math.sqrt(d) * np.exp(scales.deviation) if scales else np.ones(d)
            kernel = Matern(start.clip(SMALLEST, LARGEST), nu=2.5)
    settings = Settings(
        objective,
        restarts,
        rng,
        progress,
        average,
        default_priors=True,
        copies=copies.number if copies else 0,
        copies_count_once=rows is not None,
        data_scales=scales,
    )
    return fitted(GP(kernel, noise, mean, solver), data, settings, client, rows)
