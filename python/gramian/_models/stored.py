"""A latent function as a posterior's description holds it: data and choices, but no factor.

What is read may come from a file that anyone wrote. Keys that earlier versions lack are optional.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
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
from .._inference.per_target import PerTargetLatent, PerTargetModel, joined
from .._inference.planned import Planned, all_points, believed
from .._inference.planner import MISCOUNTED, Planner, Stage
from .._inference.prepared import infer
from .._inputs import Schema
from .._solvers import Solver
from .._types import Array, Indices


def stored_latent(latent: Latent) -> dict[str, Any]:
    """Its share of a posterior's arguments, in which the "members" are still models."""
    points = all_points(latent)
    versions = (latent.inner, latent.supposed) if isinstance(latent, Planned) else (latent,)
    stages = [model.stages() for version in versions for model in _single_models(version)]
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
    parts = _parts(versions[0])
    if averages := [part.members() for part in parts if isinstance(part, Mixture)]:
        stored["members"] = [member.model for members, _ in averages for member in members]
        stored["weights"] = np.concatenate([weights for _, weights in averages])
        stored["member_counts"] = tuple(len(_single_models(part)) - 1 for part in parts)
    return stored


def _parts(latent: Latent) -> Sequence[Latent]:
    """The distributions that may be averages: that of each part of `PerTarget`, or the whole."""
    return latent.parts if isinstance(latent, PerTargetLatent) else [latent]


def _single_models(latent: Latent) -> list[Latent]:
    """For each of the `_parts`, its most probable model and then any members."""
    return [
        model
        for part in _parts(latent)
        for model in ((part.inner, *part.members()[0]) if isinstance(part, Mixture) else (part,))
    ]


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
    model = model.for_data(observed)
    modes = model.models if isinstance(model, PerTargetModel) else [model]
    spans, weights = _averages(stored, len(members), len(modes))
    by_part = [[mode, *members[span]] for mode, span in zip(modes, spans, strict=True)]
    stages = _stages(stored, len(modes) + len(members), pending is not None)
    planners = [Planner(None, of_model) for of_model in stages]
    unused = iter(planners)

    def combined(make: Callable[[Any, Observations], Latent], data: Observations) -> Latent:
        """The whole, from what `make` gives for each of its single models in turn."""
        of_parts = model.split(data) if isinstance(model, PerTargetModel) else [data]

        def average(j: int) -> Latent:
            models = by_part[j]
            mode, *others = built(lambda k: make(models[k], of_parts[j]), len(models), "members")
            return Mixture(mode, others, weights[spans[j]]) if others else mode

        parts = built(average, len(modes))
        if not isinstance(model, PerTargetModel):
            return parts[0]
        is_observed = data is observed or not model.likelihood.is_gaussian
        return joined(model, observed if is_observed else observed.joined(data), parts)

    latent = combined(lambda one, data: infer(one.for_data(data), data, next(unused)), observed)
    if pending is not None:
        known, pending = iter(_single_models(latent)), pending._replace(schema=schema)
        values = believed(latent, pending)
        supposed = combined(lambda _, data: next(known).supposing(data, next(unused)), values)
        latent = Planned(latent, supposed, pending)
    if any(planner.stages_left for planner in planners):
        raise ValueError(MISCOUNTED)
    return latent


def _averages(stored: dict[str, Any], members: int, parts: int) -> tuple[list[slice], Array]:
    """Which of the members each part has, and the weights of all the members."""
    weights = _inputs.floats(stored.get("weights", ()), "weights")
    if weights.shape != (members,) or (weights < 0).any():
        raise ValueError("weights must hold a probability for each member")
    counts = stored.get("member_counts", [members] + [0] * (parts - 1))
    counts = [_inputs.integer(count, "member_counts") for count in counts]
    if len(counts) != parts or sum(counts) != members:
        raise ValueError("member_counts must say how many of the members each part has")
    spans = [slice(*ends) for ends in pairwise(accumulate(counts, initial=0))]
    if not all(math.isclose(weights[span].sum(), 1) for span in spans if len(weights[span])):
        raise ValueError("the weights must sum to one")
    return spans, weights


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
