"""Standard errors of fitted parameters, from the objective's curvature at them."""

from __future__ import annotations

import math
from collections.abc import Collection

import numpy as np

from .._inference.model import Model
from .._inference.observations import Observations
from .._types import EPS, Array
from .multistart import Multistart
from .optimizer import Optimizer
from .outputs import searched
from .progress import Progress
from .space import MIN_JITTERS, SearchSpace

#: Beyond so many parameters, or this product of them and n³, differences of dense gradients take
#: too long, and the average information serves for the Hessian where the solver gives it.
_MANY_PARAMETERS, _MUCH_WORK = 50, 5e10
#: Of a difference of gradients: at most this, and at most a tenth of a standard error.
_STEP, _STEP_IN_ERRORS = 0.01, 0.1
_ATTEMPTS = 5


def standard_errors(
    model: Model, data: Observations, restricted: bool, default_priors: bool, held: Collection[str]
) -> dict[str, float]:
    """In natural units, by the delta method. NaN for those `held`; infinite if undetermined."""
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
            curvature = _curvature(optimizer, x, free, search.n)
            if targets.searches_scales:  # only the differences of their logarithms act
                curvature[-data.Y.shape[1] :, -data.Y.shape[1] :] += 1
            own = [i for i in free if i < len(names)]
            errors[own] = _deviations(curvature)[: len(own)]
            units = [each.unit for each in space.ranges[: len(names)]]
            errors *= np.where(model.vector.is_real, units, model.vector.parameters)
            errors *= targets.parameter_units(model)
    return dict(zip(names, errors.tolist(), strict=True))


def _curvature(optimizer: Optimizer, x: Array, free: list[int], n: int) -> Array:
    """Minus the Hessian in the `free` arguments."""
    objective = optimizer.objective
    is_large = len(x) > _MANY_PARAMETERS or len(x) * n**3 > _MUCH_WORK
    if is_large and (information := objective.curvature(x)) is not None:
        return information[np.ix_(free, free)]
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
