"""A latent function as a posterior's description holds it: data and choices, but no factor.

What is read may come from a file that anyone wrote. Keys that earlier versions lack are optional.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from .. import _inputs
from .._inference.latent import Latent
from .._inference.mixed import built
from .._inference.mixture import Mixture
from .._inference.model import Model
from .._inference.observations import Observations, observe
from .._inference.planned import Planned, all_points, believed
from .._inference.planner import MISCOUNTED, Planner, Stage
from .._inference.prepared import infer
from .._inputs import Schema
from .._solvers import Solver
from .._types import Array, Indices


def stored_latent(latent: Latent) -> dict[str, Any]:
    """Its share of a posterior's arguments."""
    points = all_points(latent)
    versions = (latent.inner, latent.supposed) if isinstance(latent, Planned) else (latent,)
    stages = [model.stages() for version in versions for model in _mode_and_members(version)]
    jitters, solvers = zip(*(stage for of_model in stages for stage in of_model), strict=True)
    stored: dict[str, Any] = {
        "X": points.X,
        "y": latent.observed.y(),
        "y_var": points.y_var,
        "columns": points.schema.names,
        "kinds": points.schema.kinds,
        "levels": points.schema.levels,
        "zones": points.schema.zones,
        "globes": points.schema.globes,
        "targets": latent.observed.target_names,
        "jitters": jitters,
        "solvers": solvers,
        "factor_counts": tuple(map(len, stages)),
    }
    if not latent.model.likelihood.is_gaussian:
        stored["likelihood"], stored["exposure"] = latent.model.likelihood, points.exposure
    if isinstance(versions[0], Mixture):
        stored["weights"] = versions[0].weights
    return stored


def _mode_and_members(latent: Latent) -> list[Latent]:
    return [latent.inner, *latent.members()[0]] if isinstance(latent, Mixture) else [latent]


def latent_from(model: Model, members: list[Model], stored: dict[str, Any]) -> Latent:
    """The latent function of a model and any members, factored from the stored choices."""
    observed, pending = _data(stored, model.kernel.has_outputs)
    if not model.likelihood.is_gaussian:
        if not isinstance(stored["likelihood"], type(model.likelihood)):
            raise TypeError("likelihood must be of the prior's kind")
        model = replace(model, likelihood=stored["likelihood"])
    schema = model.with_levels(stored["X"], observed.schema)
    observed = observed._replace(schema=schema)
    if stored.get("member_parameters") is not None:
        members = _members_of_version_2(model.for_data(observed), stored)
    models = [each.for_data(observed) for each in (model, *members)]
    weights, count = _weights(stored, len(members)), len(models)
    planners = [Planner(None, each) for each in _stages(stored, count, pending is not None)]

    def combined(make: Callable[[int], Latent]) -> Latent:
        mode, *others = built(make, count, "members")
        return Mixture(mode, others, weights) if others else mode

    latent = combined(lambda k: infer(models[k], observed, planners[k]))
    if pending is not None:
        known, pending = _mode_and_members(latent), pending._replace(schema=schema)
        values = believed(latent, pending)
        supposed = combined(lambda k: known[k].supposing(values, planners[count + k]))
        latent = Planned(latent, supposed, pending)
    if any(planner.stages_left for planner in planners):
        raise ValueError(MISCOUNTED)
    return latent


def _weights(stored: dict[str, Any], members: int) -> Array:
    weights = _inputs.floats(stored.get("weights", ()), "weights")
    if weights.shape != (members,) or (weights < 0).any():
        raise ValueError("weights must hold a probability for each member")
    if members and not math.isclose(weights.sum(), 1):
        raise ValueError("the weights must sum to one")
    return weights


def rows_from(stored: dict[str, Any], observations: int) -> Indices | None:
    """For each of the user's rows, the observation that it is."""
    if stored.get("rows") is None:
        return None
    rows = np.asarray(stored["rows"])
    if rows.ndim != 1 or not np.array_equal(np.unique(rows), np.arange(observations)):
        raise ValueError("rows must name each observation, and nothing else")
    return rows.astype(np.intp)


def _members_of_version_2(model: Model, stored: dict[str, Any]) -> list[Model]:
    """Members that differ from the model only in their parameters and scales."""
    parameters = _inputs.floats(stored["member_parameters"], "member_parameters")
    vector = model.vector
    if parameters.shape[1:] != (len(vector),) or not parameters.size:
        raise ValueError("member_parameters must have a column for each free parameter")
    if (parameters[:, ~vector.is_real] <= 0).any():
        raise ValueError("member_parameters must be positive")
    models = list(map(model.with_parameters, parameters))
    if model.scales is None:
        return models
    scales = _inputs.floats(stored["member_scales"], "member_scales")
    if scales.shape != (len(models), len(model.scales)) or (scales <= 0).any():
        raise ValueError("member_scales must hold a positive number for each member and target")
    return [
        replace(each, scales=tuple(own)) for each, own in zip(models, scales.tolist(), strict=True)
    ]


def _data(stored: dict[str, Any], gaps: bool) -> tuple[Observations, Observations | None]:
    """The observations, and the rows of X beyond y."""
    X, y, y_var, columns = (stored[key] for key in ("X", "y", "y_var", "columns"))
    kinds, zones, targets = map(stored.get, ("kinds", "zones", "targets"))
    if np.ndim(X) != 2 or np.shape(y_var)[:1] != (len(X),):
        raise ValueError("X must have shape (n, d), and y_var shape (n,) or (n, t)")
    n, d = len(y), np.shape(X)[1]
    observed = observe(X[:n], y, y_var[:n], gaps=gaps)
    counts = {"columns": d, "kinds": d, "zones": d, "targets": observed.Y.shape[1]}
    for key, count in counts.items():
        if (names := stored.get(key)) is not None and (
            type(names) is not tuple or list(map(type, names)) != [str] * count
        ):
            raise ValueError(f"{key} must hold one name for each column")
    pending = observe(X[n:], None, y_var[n:], observed)
    if (levels := stored.get("levels")) is not None:
        if len(levels) != d:
            raise ValueError("levels must hold a sequence for each column")
        levels = tuple(each and _inputs.checked_levels(each) for each in levels)
    exposure = stored.get("exposure", 1.0)
    if "log_exposure" in stored:  # as format version 2 has it
        exposure = np.exp(_inputs.floats(stored["log_exposure"], "log_exposure"))
    if np.ndim(exposure):
        exposure = _inputs.variances(exposure, "exposure", len(X), 1).reshape(len(X))
        observed = observed._replace(exposure=exposure[:n])
        pending = pending._replace(exposure=exposure[n:])
    globes = tuple(
        tuple(_inputs.integer(j, "globes", 0, d - 1) for j in (longitude, latitude))
        for longitude, latitude in stored.get("globes", ())
    )
    schema = Schema(d, columns, kinds, levels, zones, globes=globes)
    labels: dict[str, Any] = {"schema": schema, "target_names": targets}
    return observed._replace(**labels), pending._replace(**labels) if len(pending.X) else None


def _stages(stored: dict[str, Any], models: int, has_pending: bool) -> list[list[Stage]]:
    """The stages of each model given the data, and then of each with any planned points."""
    jitters, solvers, counts = stored["jitters"], stored["solvers"], stored.get("factor_counts")
    if len(jitters) != len(solvers) or not all(isinstance(s, Solver) for s in solvers):
        raise TypeError(MISCOUNTED)
    stages = [
        Stage(_inputs.number(j, "jitter", 0, 1), s) for j, s in zip(jitters, solvers, strict=True)
    ]
    if counts is None:  # Before version 3, a factor with planned points followed that without.
        stages = stages[::2] + stages[1::2] if has_pending else stages
        counts = [len(stages) // (models * (1 + has_pending))] * (models * (1 + has_pending))
    counts = [_inputs.integer(count, "factor_counts") for count in counts]
    if sum(counts) != len(stages) or len(counts) != models * (1 + has_pending):
        raise ValueError(MISCOUNTED)
    return [stages[first:last] for first, last in pairwise(accumulate(counts, initial=0))]
