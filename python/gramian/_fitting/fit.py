"""A whole fit: from a model and its data to the fitted values, and a report."""

from __future__ import annotations

import math
from contextlib import closing, suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .. import _inputs
from .._errors import ConvergenceError, JitterWarning, warn
from .._inference.approximate import require_support
from .._inference.dispatch import infer
from .._inference.latent import Latent
from .._inference.means import is_trend
from .._inference.mixture import Mixture
from .._inference.model import Model
from .._inference.observations import Observations
from .._kernels.data_scales import DataScales
from .._parameters import LARGEST, SMALLEST
from .._solvers import Connection
from .._types import Array, Seed
from . import averaging
from .multistart import Multistart
from .outputs import searched
from .progress import Progress
from .report import FitReport
from .space import SearchSpace

#: Data whose noise is below this share of their variance count as exact.
_EXACT = 1e-6


class Settings(NamedTuple):
    """The arguments of `GP.fit`, and what the default model adds to them."""

    objective: str
    restarts: int
    rng: Seed
    progress: bool | None
    average: bool
    default_priors: bool
    #: For the report: how many rows copied another, and whether they have been left out.
    copies: int = 0
    copies_count_once: bool = False
    data_scales: DataScales | None = None


def is_restricted(objective: str) -> bool:
    """Checks a user's ``objective=``."""
    if objective not in ("ml", "reml"):
        raise ValueError(f"objective must be 'ml' or 'reml', not {objective!r}")
    return objective == "reml"


def fit_model(
    model: Model, data: Observations, settings: Settings, client: Connection | None
) -> tuple[Latent, FitReport]:
    """The latent function under the best hyperparameters or their average, and a report."""
    weights = model.likelihood.robust_weights(data) if model.likelihood else None
    fits = [_fit(model, data, settings, client, weights)]
    if weights is None:
        return fits[0]
    # Far values may be gross errors or a tall peak, and a search finds each only in its own units.
    with suppress(ConvergenceError, ValueError):
        fits.append(_fit(model, data, settings, client, None))
    return max(fits, key=lambda each: each[0].log_evidence())


def _fit(
    model: Model,
    data: Observations,
    settings: Settings,
    client: Connection | None,
    weights: Array | None,
) -> tuple[Latent, FitReport]:
    """One search, in the units that these `Targets` weights give y."""
    objective, restricted = settings.objective, is_restricted(settings.objective)
    restarts = _inputs.integer(settings.restarts, "restarts")
    if settings.average not in (True, False):
        raise TypeError(f"average must be True or False, not {settings.average!r}")
    rng, is_gaussian = np.random.default_rng(settings.rng), model.likelihood is None
    if not is_gaussian:
        require_support(model, client, fits=True)
        objective, restricted = "reml", True
    with closing(Progress(settings.progress)) as progress, np.errstate(all="ignore"):
        if len(data.X) == 0:
            return infer(model, data), FitReport(True, objective, 0, 0)
        mean = "constant" if model.mean is None else model.mean
        model, targets, data_scales = searched(model, mean, data, settings.data_scales, weights)
        space = SearchSpace(model, targets, data_scales, settings.default_priors)
        search = Multistart(model, targets, space, data_scales, restricted, progress, client)
        optimum, floor = search.run(restarts, rng)
        x = search.with_jitter_as_noise(optimum.x, floor)
        best = replace(space.model, mean=mean)
        best = _model_at(best, space, x, _target_scales(search, optimum.x, floor))
        degrees, members = search.n - restricted * targets.coefficients, []
        if settings.average and is_gaussian and averaging.is_worthwhile(search, degrees):
            draws = averaging.draw(search, optimum, floor, degrees, rng)
            for own, logs in zip(*draws, strict=True):
                scales = _target_scales(search, own, floor, logs)
                raised = search.with_jitter_as_noise(own, floor)
                members.append(_model_at(best, space, raised, scales))
    best, *members = map(targets.restored, [best, *members])
    latent = _resolved(best, data, client) if is_gaussian else infer(best, data)

    names = np.array(best.names(), object)
    lower, upper = (mask[: len(names)] for mask in space.on_bounds(optimum.x))
    # The jitter, of the search or of the model, is then at least half of the noise.
    jitters = [
        i
        for i in space.noise_indices
        if latent.model is not best
        or x[i] - optimum.x[i] > math.log(2)
        or (lower[i] and not space.vector.free[i].param)
    ]
    if is_jitter := is_gaussian and _warn_if_unresolved(latent, targets.flat, bool(jitters)):
        lower[jitters] = False
    if members:
        each = [_resolved(member, data, client, warns=False) for member in members]
        latent = Mixture(latent, each, np.full(len(each), 1 / len(each)))
    return latent, FitReport(
        optimum.converged,
        objective,
        optimum.value + targets.log_jacobian(restricted),
        progress.evaluations,
        tuple(names[lower]),
        tuple(names[upper]),
        tuple(name for name, each in zip(names, space.ranges, strict=False) if each.mixed),
        is_jitter,
        settings.default_priors,
        settings.copies,
        settings.copies_count_once,
    )


def _model_at(like: Model, space: SearchSpace, x: Array, scales: tuple[float, ...] | None) -> Model:
    own = like if scales is None else replace(like, scales=scales)
    return own.with_parameters(space.parameters(x)[: len(like.vector)])


def _target_scales(
    search: Multistart, x: Array, floor: float, drawn: Array | float = 0.0
) -> tuple[float, ...] | None:
    targets, logs = search.targets, search.targets.relative.copy()
    if targets.profiles_scales:
        best = search.optimizer(search.n, x, floor).objective.scales(x)
        logs[targets.searched] += np.log(best) + drawn
    elif targets.searches_scales:
        logs += search.space.log_scales(search.space.values_at(x))
    else:
        return None
    return tuple(np.clip(np.exp(logs), SMALLEST, LARGEST).tolist())


def _resolved(
    model: Model, data: Observations, client: Connection | None, warns: bool = True
) -> Latent:
    """Conditions the fitted model. A free noise that float64 cannot resolve is raised first."""
    noise = model.noise
    latent = infer(model, data, None, client, warns=warns and not (noise and noise.is_free))
    factors = [group.observed.factor for group in latent.groups]
    if noise is None or not noise.is_free or not any(factor.jitter for factor in factors):
        return latent
    resolved = max(float((each.total_noise() - each.noise.known).max()) for each in factors)
    raised = noise.with_value(min(resolved, noise.limits[1] * noise.factor))
    return infer(replace(model, noise=raised), data, None, client, warns=warns)


def _warn_if_unresolved(latent: Latent, is_flat: bool, noise_is_jitter: bool) -> bool:
    """Whether jitter stands in for a noise, beside which the data's detail is not negligible."""
    group = latent.groups[0]
    factor, design = group.observed.factor, group.observed.design
    if is_flat or not (noise_is_jitter or factor.jitter):
        return False
    noise = float(factor.total_noise().min()) * (1.0 if group.scales is None else group.scales[0])
    y = design.B[:, 0]
    size = float(np.abs(y).max())
    if not size or math.sqrt(noise / _EXACT) <= size * float(np.std(y / size)):
        return False
    if not noise_is_jitter and factor.noise.common + factor.noise.known.min() > 0:
        return False
    remedy = (
        "Give the model a noise, a rougher kernel, or a trend that takes up the smooth part"
        if is_trend(design.mean)
        else 'Leave the offset of y to a trend, with mean="constant"'
    )
    warn(
        f"float64 resolves no variance below {noise:.3g} beside the fitted kernel, so that jitter"
        f" acts as the noise, and finer detail in y is lost. {remedy}",
        JitterWarning,
    )
    return noise_is_jitter
