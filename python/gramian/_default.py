"""The model that needs no choices."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from . import _inputs
from ._fitting.copies import find_copies
from ._fitting.fit import Settings
from ._inference.likelihoods import Likelihood
from ._inference.means import Mean
from ._inference.observations import Observations, required
from ._inference.reading import observe_for
from ._kernels import Categorical, Kernel, Matern, Product
from ._kernels.data_scales import DataScales
from ._kernels.indexed import entry_count
from ._models.gp import GP, fitted
from ._models.posterior import Posterior
from ._parameters import LARGEST, SMALLEST, Param
from ._solvers import Solver
from ._types import ArrayLike, Seed

# Columns get a full covariance between their levels while its entries, over all such columns, are
# at most so many, and have so many points each. See benchmarks/tuning/categories.py.
_MOST_ENTRIES, _POINTS_FOR_AN_ENTRY = 30, 4
#: A column is an identifier if it has more levels than the first, for more than this share of rows.
_FEW_LEVELS, _IDENTIFIER_SHARE = 4, 0.8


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
    noise: float | Param | Sequence[float | Param] | None = None,
    mean: Mean = None,
    solver: Solver | None = None,
    likelihood: Likelihood | None = None,
    exposure: ArrayLike | None = None,
    average: bool = True,
    client: Any = None,
) -> Posterior[GP]:
    """Fit a model that suits most data, in whatever units they come.

    It is a Matérn 5/2 kernel with a length scale for each column, a constant trend and noise,
    averaged over the posterior of these hyperparameters. Their priors let columns share a length,
    let a column have no effect, and let the data be exact. Rows that were pasted twice count once.
    Each column of text, categories or booleans multiplies it by a `Categorical`.

    Parameters
    ----------
    X, y, objective, restarts, rng, progress, y_var, exposure, client
        As for `GP.fit`, but the objective is the restricted likelihood by default.
    kernel, noise, mean, solver, likelihood : optional
        As for `GP`, in place of that part of the default model: ``noise=0`` declares the data
        exact. Free parameters without a prior of their own get the default ones.
    average : bool
        If False, give only the most probable model. With much data, or under a `likelihood`, there
        is one model anyway.

    Returns
    -------
    Posterior
    """
    given = GP(Matern() if kernel is None else kernel, noise, mean, solver, likelihood)._model
    model, data = observe_for(given, X, required(y), y_var, exposure, texts=kernel is None)
    rows = None
    if copies := find_copies(data, model.likelihood):
        data, rows = copies.counted, copies.rows
    with np.errstate(all="ignore"):
        scales = DataScales(data.X) if len(data.X) else None
        if kernel is None:
            data = _with_categories(data, _inputs.categorical_columns(X))
            model = replace(model, kernel=_default_kernel(data, scales))
    data = data._replace(schema=model.with_levels(data.X, data.schema))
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
    return fitted(GP, model.for_data(data), data, settings, client, rows)


def _with_categories(data: Observations, declared: list[int]) -> Observations:
    """The same, with levels for these columns as well as for text. An identifier is refused."""
    schema, n = data.schema, len(data.X)
    _inputs.refuse_disguised(data.X, schema, declared)
    for j in declared if n else ():
        schema = schema.with_levels(
            j, schema.levels_of(j) or tuple(np.unique(data.X[:, j]).tolist())
        )
    for j, levels in enumerate(schema.levels or ()):
        if len(levels) > max(_FEW_LEVELS, _IDENTIFIER_SHARE * n):
            raise ValueError(
                f"{schema.column(j)} of X has {len(levels)} different values in {n} rows, such as"
                f" {levels[0]!r:.40}, so it is an identifier, from which nothing can be learnt."
                " Drop it"
            )
    return data if schema is data.schema else data._replace(schema=schema)


def _default_kernel(data: Observations, scales: DataScales | None) -> Kernel:
    (n, d), schema = data.X.shape, data.schema
    counts = {j: len(levels) for j, levels in enumerate(schema.levels or ()) if levels}
    tables: dict[int, Kernel] = {}
    room = min(_MOST_ENTRIES, n // _POINTS_FOR_AN_ENTRY)
    for j in sorted(counts, key=counts.__getitem__):
        room -= entry_count(counts[j], counts[j])
        if room >= 0:
            tables[j] = Categorical(j)
        elif counts[j] > 2 or schema.is_text(j):  # for two numbers, a length is one correlation
            tables[j] = Categorical(j, 0.5)
    others = [j for j in range(d) if j not in tables]
    parts = [tables[j] for j in sorted(tables)]
    if others:
        start = 2 * math.sqrt(len(others)) * np.exp(scales.deviation) if scales else np.ones(d)
        dims = others if tables else None
        parts.insert(0, Matern(start[others].clip(SMALLEST, LARGEST), nu=2.5, dims=dims))
    return Product(parts) if len(parts) > 1 else parts[0]
