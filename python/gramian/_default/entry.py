"""`gramian.fit`: from a user's arguments to checked data, and to the candidates that suit them."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from .. import _inputs
from .._errors import ModelWarning, warn
from .._fitting.copies import find_copies
from .._fitting.fit import Settings
from .._fitting.priors import NormalPrior
from .._fitting.progress import Progress
from .._fitting.report import FitReport
from .._inference.latent import Latent
from .._inference.likelihoods import Bernoulli, Likelihood, Multiclass
from .._inference.means import Mean
from .._inference.model import Model
from .._inference.observations import Observations, required
from .._inference.reading import observe_for
from .._kernels import Kernel, Matern, PerTarget
from .._kernels.data_scales import DataScales
from .._models.gp import GP, fitted
from .._models.posterior import Posterior, diagnosed
from .._parameters import Param
from .._solvers import Solver
from .._types import ArrayLike, Seed
from . import dates, tables, targets
from .candidate import Candidate, plausible_transforms
from .columns import identifiers
from .contest import Contest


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
    transform: str | None = "auto",
    average: bool = True,
    client: Any = None,
) -> Posterior[GP]:
    """Fit a model to a table as it comes, with nothing to choose.

    It tries smooth, rough and additive kernels, skewed columns as they are and warped, and y, its
    square root and its logarithm. The result averages those that the data support, and with few
    data also their hyperparameters. Its print says what was chosen.

    If X is one column of dates, y is a series. Its model has a trend that can bend, and those of
    the daily, weekly and yearly seasons that the data show. Each of several targets has a model of
    its own, and many that move together have one for each of their principal components.

    X may hold numbers, dates, text, categories and gaps. A y of text or categories is classes.
    A column that only names the rows is left out, with a warning, and rows that copy another count
    once. Where no exact solver is quick, the fit approximates, and its print says how.

    Parameters
    ----------
    X, y, objective, restarts, rng, progress, y_var, exposure, client
        As for `GP.fit`, but the objective is the restricted likelihood by default.
    kernel, noise, mean, solver, likelihood : optional
        As for `GP`, in place of that part of every model that is tried: ``noise=0`` declares the
        data exact. Free parameters without a prior of their own get the default ones.
    transform : {"auto", None, "sqrt", "log"}
        What the process models of y. "auto" tries them, unless a kernel, noise, mean, likelihood or
        `y_var` is given. All results are in the units of y.
    average : bool
        If False, give only the most probable model.

    Returns
    -------
    Posterior
    """
    if likelihood is None and _inputs.holds_classes(y):
        likelihood = Multiclass()
    is_auto = isinstance(transform, str) and transform == "auto"
    given_transform = None if is_auto else transform
    stand_in = Matern() if kernel is None else kernel
    given = GP(stand_in, noise, mean, solver, likelihood, transform=given_transform)._model
    given, data = observe_for(given, X, required(y), y_var, exposure, texts=kernel is None)
    if kernel is None:
        data = _with_categories(data, _inputs.categorical_columns(X))
    settings = Settings(objective, restarts, rng, progress, average, True).checked(given)
    if len(data.X) == 0 or isinstance(kernel, PerTarget):
        unfitted = given if kernel else replace(given, kernel=Matern(np.ones(data.X.shape[1]), 2.5))
        data = data._replace(schema=unfitted.with_levels(data.X, data.schema))
        return fitted(GP, unfitted.for_data(data), data, settings, client)

    def model_of(candidate: Candidate) -> Model:
        own_noise = candidate.noise if noise is None else noise
        own_mean = candidate.mean if mean is None else mean
        parts = GP(candidate.kernel, own_noise, own_mean, solver, transform=candidate.transform)
        return replace(parts._model, likelihood=given.likelihood)

    rows = None
    if copies := find_copies(data, given.likelihood):
        data, rows = copies.counted, copies.rows
        settings = settings._replace(copies=copies.number, copies_count_once=rows is not None)
    if kernel is None:
        _warn_of_identifiers(data)
    tries_transforms = is_auto and all(a is None for a in (kernel, noise, mean, likelihood, y_var))

    def choose(data: Observations) -> tuple[Latent, FitReport]:
        """The average of the best candidates for these data, whose targets share a kernel."""
        priors: bool | NormalPrior = True
        with np.errstate(all="ignore"):
            scales = DataScales(data.X)
            transforms = plausible_transforms(data) if tries_transforms else (given_transform,)
            if kernel is not None:
                first = Candidate("", given.kernel, given_transform)
            elif dates.is_series(data):
                first, priors = dates.first_candidate(data, transforms)
            else:
                are_classes = isinstance(likelihood, Bernoulli | Multiclass)
                first = tables.first_candidate(data, scales, transforms, are_classes)
        model = model_of(first)
        data = data._replace(schema=model.with_levels(data.X, data.schema))
        if (model := model.for_data(data)).likelihood.kernel is not None:
            # A noise that varies reads the columns too.
            data = data._replace(schema=model.with_levels(data.X, data.schema))
        chosen = settings._replace(
            rng=np.random.default_rng(rng), data_scales=scales, default_priors=priors
        )
        return Contest(lambda c: model_of(c).for_data(data), data, chosen, lent, bar).run(first)

    with given.chosen_solver.connect(client) as lent, closing(Progress(progress)) as bar:
        if kernel is None and targets.are_separable(given, data):
            latent, report = targets.fit_targets(given, data, choose)
            report = report._replace(evaluations=bar.evaluations)
        else:
            latent, report = choose(data)
    return Posterior(GP._of(latent.model), diagnosed(latent), report, rows)


def _with_categories(data: Observations, declared: list[int]) -> Observations:
    """The data with levels for the `declared` columns too.

    A declared column of two numbers stays numeric, since its length scale is one correlation.
    """
    schema = data.schema
    _inputs.refuse_disguised(data.X, schema, declared)
    for j in declared:
        if not schema.is_text(j) and len(values := np.unique(data.X[:, j])) > 2:
            schema = schema.with_levels(j, tuple(values.tolist()))
    return data if schema is data.schema else data._replace(schema=schema)


def _warn_of_identifiers(data: Observations) -> None:
    """Say which columns the default kernel leaves out. A table that has no others is refused."""
    schema, columns = data.schema, identifiers(data)
    for j in columns:
        levels = schema.levels_of(j)
        finding = (
            f"{schema.column(j)} of X has {len(levels)} different values in {len(data.X)} rows,"
            f" such as {levels[0]!r:.40}, so it is an identifier, from which nothing can be learnt"
        )
        if len(columns) == schema.width:
            raise ValueError(f"{finding}. X needs a column of another kind")
        warn(f"{finding}. The model leaves it out", ModelWarning)
