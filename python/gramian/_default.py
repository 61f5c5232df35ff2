"""The model that needs no choices."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ._fitting.fit import Settings
from ._inference.observations import observe, required
from ._kernels import Matern
from ._kernels.data_scales import DataScales
from ._models.gp import GP, fitted
from ._models.posterior import Posterior
from ._parameters import LARGEST, SMALLEST
from ._solvers import Solver
from ._types import ArrayLike, Seed

_LENGTH_DEVIATION = 1.7


def fit(
    X: ArrayLike,
    y: ArrayLike,
    objective: str = "reml",
    restarts: int = 0,
    rng: Seed = 0,
    progress: bool | None = None,
    *,
    y_var: ArrayLike | None = None,
    solver: Solver | None = None,
    client: Any = None,
) -> Posterior[GP]:
    """Fit a model that suits most data, in whatever units they come.

    It is a Matérn 5/2 kernel with a length scale for each column, a constant trend and noise. Each
    length scale has a weak log-normal prior, with a median of 2√d deviations of its column and
    σ = 1.7, which keeps the intervals honest when there are few points. A few wild values do not
    inflate that deviation.

    Parameters
    ----------
    X, y, objective, restarts, rng, progress, y_var, client
        As for `GP.fit`, but the objective is the restricted likelihood by default.
    solver : Solver, optional
        As for `GP`.

    Returns
    -------
    Posterior
    """
    data = observe(X, required(y), y_var)
    n, d = data.X.shape
    with np.errstate(all="ignore"):
        scales = DataScales(data.X) if n else None
        medians = 2 * math.sqrt(d) * np.exp(scales.deviation) if scales else np.ones(d)
    prior = GP(Matern(medians.clip(SMALLEST, LARGEST), nu=2.5), solver=solver)
    settings = Settings(objective, restarts, rng, progress, scales, _LENGTH_DEVIATION)
    return fitted(prior, data, settings, client)
