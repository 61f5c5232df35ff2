"""The model that needs no choices."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ._inference.observations import observe, required
from ._kernels import Matern
from ._models.gp import GP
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
) -> Posterior:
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
    from ._fitting.columns import Columns
    from ._fitting.fit import fit_model

    data = observe(X, required(y), y_var)
    n, d = data.X.shape
    with np.errstate(all="ignore"):
        columns = Columns(data.X) if n else None
        medians = 2 * math.sqrt(d) * np.exp(columns.deviation) if columns else np.ones(d)
    model = GP(Matern(medians.clip(SMALLEST, LARGEST), nu=2.5), solver=solver)
    return fit_model(
        model, data, objective, restarts, rng, progress, client, columns, _LENGTH_DEVIATION
    )
