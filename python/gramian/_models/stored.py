"""A latent function as a posterior's description holds it: data and choices, but no factor.

What is read may come from a file that anyone wrote. Keys that version 1 lacks are optional.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from .. import _inputs, _memory
from .._inference.dispatch import infer
from .._inference.latent import Latent, Stage
from .._inference.mixture import Mixture
from .._inference.model import Model
from .._inference.observations import Observations, observe
from .._inputs import Schema
from .._solvers import Dense, Solver
from .._solvers.replicates import DistinctPoints, Merged
from .._types import Indices


def stored_latent(latent: Latent) -> dict[str, Any]:
    """Its share of a posterior's arguments."""
    points, (jitters, solvers) = latent.all_points(), zip(*latent.stages(), strict=True)
    stored: dict[str, Any] = {
        "X": points.X,
        "y": latent.observed.y(),
        "y_var": points.y_var,
        "columns": points.schema.names,
        "kinds": points.schema.kinds,
        "levels": points.schema.levels,
        "zones": points.schema.zones,
        "targets": latent.observed.target_names,
        "jitters": jitters,
        "solvers": solvers,
    }
    if latent.model.likelihood is not None:
        stored["likelihood"], stored["exposure"] = latent.model.likelihood, points.exposure
    if isinstance(latent, Mixture):
        models = [each.model for each in latent.members]
        stored["weights"] = latent.weights
        stored["member_parameters"] = np.array([each.vector.parameters for each in models])
        stored["member_scales"] = latent.model.scales and np.array([each.scales for each in models])
    return stored


def latent_from(model: Model, stored: dict[str, Any]) -> Latent:
    """Factors again, from the stored jitters and choices."""
    observed, pending = _data(stored, model.kernel.has_outputs)
    stages = _stages(stored["jitters"], stored["solvers"])
    if model.likelihood is not None:
        if not isinstance(stored["likelihood"], type(model.likelihood)):
            raise TypeError("likelihood must be of the prior's kind")
        model = replace(model, likelihood=stored["likelihood"])
    schema = model.with_levels(stored["X"], observed.schema)
    observed, pending = (
        observed._replace(schema=schema),
        pending and pending._replace(schema=schema),
    )
    model = model.for_data(observed)
    if stored.get("weights") is None:
        return infer(model, observed, pending, stages=stages)
    models = [model, *_members(model, stored)]
    weights = _inputs.floats(stored["weights"], "weights")
    if weights.shape != (len(models) - 1,) or (weights < 0).any():
        raise ValueError("weights must hold a probability for each member")
    if not math.isclose(weights.sum(), 1):
        raise ValueError("the weights must sum to one")
    each, left = divmod(len(stages), len(models))
    if left or not each:
        raise ValueError("there must be one jitter and one solver for each factor")
    sites = len(DistinctPoints.of(observed.X).first_row)
    rows = {Dense(): len(stored["X"]), Merged(Dense()): sites}
    entries = sum(rows.get(stage.solver, 0) ** 2 / 2 for stage in stages)
    _memory.require(entries, "the factors of this model's members")
    mode, *members = (
        infer(own, observed, pending, stages=stages[k * each : (k + 1) * each], warns=k == 0)
        for k, own in enumerate(models)
    )
    return Mixture(mode, members, weights)


def rows_from(stored: dict[str, Any], observations: int) -> Indices | None:
    """For each of the user's rows, the observation that it is."""
    if stored.get("rows") is None:
        return None
    rows = np.asarray(stored["rows"])
    if rows.ndim != 1 or not np.array_equal(np.unique(rows), np.arange(observations)):
        raise ValueError("rows must name each observation, and nothing else")
    return rows.astype(np.intp)


def _members(model: Model, stored: dict[str, Any]) -> list[Model]:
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
    schema = Schema(d, columns, kinds, levels, zones)
    labels: dict[str, Any] = {"schema": schema, "target_names": targets}
    return observed._replace(**labels), pending._replace(**labels) if len(pending.X) else None


def _stages(jitters: Any, solvers: Any) -> list[Stage]:
    if len(jitters) != len(solvers) or not all(isinstance(s, Solver) for s in solvers):
        raise TypeError("there must be one jitter and one solver for each factor")
    return [
        Stage(_inputs.number(j, "jitter", 0, 1), s) for j, s in zip(jitters, solvers, strict=True)
    ]
