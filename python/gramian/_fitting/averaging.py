"""The members of an averaged model: draws from the posterior of its hyperparameters."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._solvers import Dense
from .._types import Array
from .multistart import Multistart
from .optimizer import Optimum

# benchmarks/calibration.py shows what more effort would gain.
_CHAINS, _DRAWS = 4, 8
#: Evaluations of the likelihood on this many points; fewer on more, and more on fewer.
_EVALUATIONS, _POINTS = 1000, 100
_EVALUATIONS_WITH_SITES = 160  # each of which takes several factors
_EVALUATIONS_FOR_A_PARAMETER = 400  # at most
_EVALUATIONS_FOR_A_DRAW = 8  # at least, or members would cost more than they add
_BURN_IN = 0.3  # of each chain
_SINGLE_SHARE = 0.5
#: From so many points for each parameter, or in all, there is one member.
_AMPLE_FOR_A_PARAMETER, _AMPLE = 100, 1000
_AMPLE_FOR_AN_APPROXIMATION = 200
#: Up to this many points no exact solver beats dense factors that are made within the core.
_FASTEST_IN_CORE = 400
_STRATUM = 31  # draws from which the middle one is taken


class Schedule(NamedTuple):
    """As in cpp/gramian/fitting/sampler.hpp."""

    chains: int
    draws: int
    burn_in: int
    interval: int
    single_share: float


class Draws(NamedTuple):
    """A row for each member."""

    x: Array
    #: The logarithm of a factor on each searched target's kernel and noise; zero if x has it all.
    log_scales: Array


def is_worthwhile(search: Multistart, degrees: int) -> bool:
    """Whether the data are few enough to leave the hyperparameters in doubt."""
    ample = min(_AMPLE_FOR_A_PARAMETER * len(search.space.low), _AMPLE)
    if search.solver.adapts:
        ample = min(ample, _AMPLE_FOR_AN_APPROXIMATION)
    return degrees > 0 and search.n < ample and not search.targets.flat


def draw(
    search: Multistart,
    mode: Optimum,
    floor: float,
    degrees: int,
    rng: np.random.Generator,
    share: float,
) -> Draws:
    """Draws about this `share` of the usual members, with that share of the usual effort.

    The overall scale is integrated out if it can be, and drawn afterwards.
    """
    space, is_dense = search.space, search.n <= _FASTEST_IN_CORE and not search.solver.adapts
    objective = search.optimizer(search.n, mode.x, floor, Dense() if is_dense else None).objective
    integrates = space.scalable and not any(
        each.param and each.param.bounds
        for each, power in zip(space.vector.all, space.powers, strict=True)
        if power
    )
    schedule = _schedule(search.n, len(mode.x), not space.model.likelihood.is_gaussian, share)
    x = objective.sample(mode.x, mode.curvature, integrates, schedule, int(rng.integers(2**62)))
    log_scales = np.zeros((len(x), search.targets.data.Y.shape[1]))
    if integrates or search.targets.profiles_scales:
        log_scales = -np.log(_stratified_chi_squared(degrees, log_scales.shape, rng) / degrees)
        common = log_scales.mean(axis=1, keepdims=True)
        log_scales -= common
        x += integrates * common * space.powers[space.vector.first_uses]
    return Draws(x, log_scales)


def _schedule(n: int, parameters: int, has_sites: bool, share: float) -> Schedule:
    ratio = _POINTS / n
    evaluations = _EVALUATIONS * ratio ** (1 if ratio > 1 else 1.5)
    if has_sites:
        evaluations = min(evaluations, _EVALUATIONS_WITH_SITES * ratio)
    chains = max(round(share * _CHAINS), 1)
    length = share * _CHAINS / chains  # of a chain, beside the usual one
    each = min(evaluations, _EVALUATIONS_FOR_A_PARAMETER * parameters) / _CHAINS
    draws = max(int(length * min(_DRAWS, max(round(each / _EVALUATIONS_FOR_A_DRAW), 2))), 1)
    each *= length
    interval = max(round((1 - _BURN_IN) * each / draws), 1)
    # A chain too short to move each parameter several times does better to move them together.
    single_share = min(_SINGLE_SHARE, each / (8 * parameters))
    return Schedule(chains, draws, round(_BURN_IN * each), interval, single_share)


def _stratified_chi_squared(
    degrees: int, shape: tuple[int, ...], rng: np.random.Generator
) -> Array:
    """Columns that each hold about evenly spaced quantiles, in random order."""
    ordered = np.sort(rng.chisquare(degrees, (shape[0] * _STRATUM, shape[1])), axis=0)
    return rng.permuted(ordered[_STRATUM // 2 :: _STRATUM], axis=0)
