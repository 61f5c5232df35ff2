"""Standard errors of fitted parameters, from the objective's curvature at them."""

from __future__ import annotations

import math
from collections.abc import Collection
from itertools import repeat
from typing import TypeAlias

import numpy as np

from .._inference.model import Model
from .._inference.observations import Observations
from .._inference.per_target import PerTargetModel
from .._solvers.select import exact_cost
from .._types import EPS, Array
from .multistart import Multistart
from .optimizer import Optimizer
from .outputs import searched
from .priors import NormalPrior
from .progress import Progress
from .space import MIN_JITTERS, SearchSpace

#: Differences of gradients take a factor for each parameter. Where those cost more than the first
#: of these, in nanoseconds, the average information serves for the Hessian if the solver gives it.
#: Beyond the second, they are not quick.
_INFORMATION_FROM, _SLOW_FROM = 1e7, 3e7
#: Of a difference of gradients: at most this, and at most a tenth of a standard error.
_STEP, _STEP_IN_ERRORS = 0.01, 0.1
_ATTEMPTS = 5

#: Whether the default priors apply, or the informative one in their place; or that for each part.
Priors: TypeAlias = "bool | NormalPrior | list[Priors]"


def standard_errors(
    model: Model,
    data: Observations,
    restricted: bool,
    default_priors: Priors,
    held: Collection[str],
    only_if_quick: bool,
) -> dict[str, float] | None:
    """In natural units, by the delta method. NaN for those `held`; infinite if undetermined.

    With `only_if_quick`, None where they would take several slow evaluations.
    """
    if isinstance(model, PerTargetModel):
        return _of_parts(model, data, restricted, default_priors, held, only_if_quick)
    assert not isinstance(default_priors, list)
    names = model.names()
    errors = np.full(len(names), math.nan)
    with np.errstate(all="ignore"):
        if len(data.X) and names:
            weights = None if model.kernel.has_outputs else model.likelihood.robust_weights(data)
            model, targets, scales = searched(model, data, None, weights)
            space = SearchSpace(model, targets, scales, default_priors)
            search = Multistart(
                targets, space, scales, restricted, Progress(False), None, is_precise=True
            )
            x = space.given.copy()
            if targets.searches_scales and model.scales:
                x[-len(model.scales) :] = np.log(model.scales) - targets.relative
            free = [i for i in range(len(x)) if i >= len(names) or names[i] not in held]
            optimizer = search.optimizer(search.n, x, MIN_JITTERS[-1])
            cost = len(x) * exact_cost(model.kernel, targets.data.X)
            information = optimizer.objective.curvature(x) if cost > _INFORMATION_FROM else None
            if information is not None:
                curvature = information[np.ix_(free, free)]
            elif only_if_quick and cost > _SLOW_FROM:
                return None
            else:
                curvature = _curvature(optimizer, x, free)
            if targets.searches_scales:  # only the differences of their logarithms act
                curvature[-data.Y.shape[1] :, -data.Y.shape[1] :] += 1
            named = [i for i in free if i < len(names)]
            errors[named] = _deviations(curvature)[: len(named)]
            units = [limits.unit for limits in space.ranges[: len(names)]]
            errors *= np.where(model.vector.is_real, units, model.vector.parameters)
            errors *= targets.parameter_units(model)
    return dict(zip(names, errors.tolist(), strict=True))


def _of_parts(
    model: PerTargetModel,
    data: Observations,
    restricted: bool,
    default_priors: Priors,
    held: Collection[str],
    only_if_quick: bool,
) -> dict[str, float] | None:
    """The `standard_errors` of each part, under the names that they have in the whole."""
    errors: dict[str, float] = {}
    priors = default_priors if isinstance(default_priors, list) else repeat(default_priors)
    parts = zip(model.prefixes(), model.models, model.split(data), priors, strict=False)
    for prefix, part, values, prior in parts:
        on_bounds = [name.removeprefix(prefix) for name in held]
        of_part = standard_errors(part, values, restricted, prior, on_bounds, only_if_quick)
        if of_part is None:
            return None
        errors |= {prefix + name: error for name, error in of_part.items()}
    return errors


def _curvature(optimizer: Optimizer, x: Array, free: list[int]) -> Array:
    """Minus the Hessian in the `free` arguments, by differences of gradients."""
    objective = optimizer.objective
    here, rows = objective.at(x, None, True)[1], np.zeros((len(free), len(x)))
    steps = np.where(x + _STEP > optimizer.high, -_STEP, _STEP)
    for row, i in zip(rows, free, strict=True):
        for _ in range(_ATTEMPTS):
            moved = x.copy()
            moved[i] += steps[i]
            row[:] = (here - objective.at(moved, None, True)[1]) / steps[i]
            if (size := abs(steps[i]) * math.sqrt(abs(row[i]))) <= _STEP_IN_ERRORS:
                break
            steps[i] *= _STEP_IN_ERRORS / (2 * size)
    return np.asarray(rows[:, free] + rows[:, free].T) / 2


def _deviations(curvature: Array) -> Array:
    """The roots of the inverse's diagonal; infinite along directions of no positive curvature."""
    units = np.sqrt(np.abs(curvature.diagonal()))
    units[units == 0] = 1
    values, vectors = np.linalg.eigh(curvature / units / units[:, None])
    curved = values > math.sqrt(EPS)
    variances = np.square(vectors[:, curved]) @ (1 / values[curved])
    is_flat = np.abs(vectors[:, ~curved]).max(axis=1, initial=0) > _STEP_IN_ERRORS
    return np.where(is_flat, math.inf, np.sqrt(variances) / units)
